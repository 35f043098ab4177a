//! The values that may have been read otherwise than they were meant. A job counts them in its warnings.

use serde::{Deserialize, Serialize};

use crate::number::DecimalMark;
use crate::text::excerpt;

/// Why a value is doubtful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Doubt {
    /// It had to be a number.
    NotANumber,
    /// It is a number only under the other decimal mark. This one is the partition's.
    ContradictsMark(DecimalMark),
    /// It is a number such as `1,250`, and nothing has settled the decimal mark.
    MarkAssumed,
    /// It is a number or a calculation with more than 38 digits.
    TooManyDigits,
    /// It is a calculation that divides by zero.
    DivisionByZero,
    /// It had to be a whole number.
    NotWhole,
    /// It had to be a condition.
    NotTrueOrFalse,
    /// It was compared with another text by `<` or the like, and their numbers are in another order.
    OrderedAsText,
    /// It is a quoted field whose lines look like whole rows.
    SwallowedRows,
    /// It is a time whose zone has an abbreviation with several meanings.
    AmbiguousZone,
    /// It had to be an amount, and has more than 27 digits before the point or more than 30 after it.
    TooLongForAmount,
    /// It stands in a change event for a large value that has not changed, and that the database did not send.
    UnavailableValue,
}

/// One doubtful value in a block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DoubtfulValue {
    /// Why it is doubtful.
    pub doubt: Doubt,
    /// The field that has the value or is derived from it. It is empty if there is no such field.
    pub field: String,
    /// The flag that made the job read the value in this way, if any did.
    pub flag: &'static str,
    /// The start of the value's text.
    pub text: String,
    /// The line of the value's record.
    pub line: u64,
    /// How many of the block's records before this one were readable and passed `--filter`.
    pub records_before: usize,
}

impl DoubtfulValue {
    /// A value that no field or flag is named for.
    pub(crate) fn new(doubt: Doubt, text: &[u8], line: u64, records_before: usize) -> Self {
        DoubtfulValue { doubt, field: String::new(), flag: "", text: excerpt(text), line, records_before }
    }
}
