//! Cuts a stream of bytes between records, so that the pieces can be parsed apart.

use serde::{Deserialize, Serialize};

use crate::json::{Framer, MAX_DEPTH};
use crate::{Framing, Syntax, Table, csv};

/// Why the rest of an input cannot be split into records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// A missing or extra comma or bracket in a top-level array.
    #[error("the top-level JSON array has a missing or extra comma or bracket here")]
    BrokenArray,
    /// More follows a top-level array.
    #[error("more follows the top-level JSON array; if each line is a record, pass --input-format jsonl")]
    AfterArray,
    /// The input ends inside a top-level array.
    #[error("the input ends before its top-level JSON array does; it may have been cut short")]
    UnclosedArray,
    /// The input ends inside a record that may span lines.
    #[error("the input ends inside the JSON record that starts here; it may have been cut short")]
    UnclosedRecord,
    /// A record that may span lines nests too deeply.
    #[error("the JSON here nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
}

/// Finds the cuts in one partition.
#[derive(Clone, Debug)]
pub struct Cutter(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Rows(Table),
    Lines,
    Values(Framer),
}

/// What a cutter knows of the bytes before its last cut.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CutterState(Option<Framer>);

impl Cutter {
    /// What it takes to go on from the last cut.
    pub fn state(&self) -> CutterState {
        CutterState(if let Rule::Values(framer) = self.0 { Some(framer) } else { None })
    }

    /// Goes on from a cut of the same partition.
    pub fn resume(&mut self, state: CutterState) {
        state.0.into_iter().for_each(|framer| self.0 = Rule::Values(framer));
    }

    /// A cutter for what follows the header.
    pub fn new(syntax: &Syntax) -> Self {
        Cutter(match syntax {
            Syntax::Csv(table) => Rule::Rows(table.clone()),
            Syntax::Json(Framing::Lines | Framing::Messages) => Rule::Lines,
            Syntax::Json(framing) => Rule::Values(Framer::new(*framing == Framing::Array)),
        })
    }

    /// How many of the bytes are whole records; they make a block, and the next call gets the rest.
    /// An error is about the very start of the bytes. Where the cuts fall never changes the records.
    pub fn cut(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, Malformed> {
        Ok(match &mut self.0 {
            Rule::Values(framer) => framer.cut(bytes, is_last)?,
            _ if is_last => bytes.len(),
            Rule::Rows(table) => csv::last_row_end(bytes, table).unwrap_or(0),
            Rule::Lines => memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1),
        })
    }
}
