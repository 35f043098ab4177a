//! What the pushed join and the pushed diff have in common.

use abreast_core::Side;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, ErrorKind, Result};
use crate::source::{Input, empty_table};

/// Of one side, so many fields are known to have had dates or timestamps. Others compare as text.
pub const MAX_TIME_FIELDS: usize = 64;

/// Some records of one side.
#[derive(Clone, Debug)]
pub struct Lines {
    /// Their side.
    pub side: Side,
    /// A record of JSON on each line that is not blank. Every line has its line feed.
    pub text: Vec<u8>,
    /// The number of the first line. Rows and differences name a record by its line.
    pub first_line: u64,
    /// The fields whose values were dates or timestamps.
    pub time_fields: Vec<String>,
}

impl Lines {
    /// The time fields of its side, if it adds to those that are known.
    pub(crate) fn more_time_fields(&self, known: &[String]) -> Option<Vec<String>> {
        let new = self.time_fields.iter().filter(|name| !known.contains(name));
        let new = Vec::from_iter(new.take(MAX_TIME_FIELDS.saturating_sub(known.len())).cloned());
        (!new.is_empty()).then(|| [known, &new].concat())
    }
}

pub(crate) fn make_pushed(input: &mut Input) {
    input.table = Some(empty_table());
}

pub(crate) fn check_size(input: &Input, lines: &Lines) -> Result<()> {
    let limit = input.max_record_size;
    let is_too_long = |record: &[u8]| record.len() > limit.as_usize();
    if is_too_long(&lines.text) && lines.text.split(|&byte| byte == b'\n').any(is_too_long) {
        let problem = format!("a record is longer than the limit of {limit}; --max-record-size raises it");
        return Err(Error::new(ErrorKind::Input, format!("{} side: {problem}", lines.side)));
    }
    // Offsets within a block have 32 bits, and it holds the texts that are made from its records too.
    if lines.text.len() > 1 << 30 {
        return Err(Error::new(ErrorKind::Input, "one batch of records is longer than the limit of 1 GiB"));
    }
    Ok(())
}

pub(crate) fn has_ended(side: Side) -> Error {
    Error::new(ErrorKind::Input, format!("{side} side: it has ended, and takes no more records"))
}

/// A snapshot is its totals as JSON, which can gain members, and then its records.
pub(crate) fn snapshot(totals: &impl Serialize, records: &impl Serialize) -> Vec<u8> {
    let totals = serde_json::to_string(totals).expect("totals are plain data");
    postcard::to_stdvec(&(totals, records)).expect("records are plain data")
}

pub(crate) fn open_snapshot<'a, T: DeserializeOwned, R: serde::Deserialize<'a>>(
    bytes: &'a [u8],
) -> Result<(T, R)> {
    let (totals, records): (&str, R) = postcard::from_bytes(bytes).map_err(|_| damaged())?;
    Ok((serde_json::from_str(totals).map_err(|_| damaged())?, records))
}

pub(crate) fn damaged() -> Error {
    Error::new(ErrorKind::State, "the snapshot is damaged")
}
