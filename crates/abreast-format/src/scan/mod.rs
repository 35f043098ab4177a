//! Walks the records of a block, whatever its syntax, and picks out the named fields.
//!
//! There are two tiers. The careful one reads anything. The quick one takes only records that are as
//! regular as most are, for jobs that read single fields, and leaves every other to the careful one.

mod documents;
mod tables;

use std::borrow::Cow;

use crate::cell::Cell;
use crate::json::{self, Invalid, MAX_DEPTH};
use crate::text::Extent;
use crate::{Block, MAX_FIELDS, Syntax, csv};

/// Why a record cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The row's fields do not fit the header.
    #[error("the row has {found} field{}, not {expected}", if *found == 1 { "" } else { "s" })]
    Ragged {
        /// How many fields the row has.
        found: usize,
        /// How many columns the partition has.
        expected: usize,
    },
    /// A quoted field has no end.
    #[error("a quote opens on this line and is never closed")]
    OpenQuote,
    /// The bytes are not text.
    #[error("the record is not valid UTF-8; --encoding can name another encoding")]
    NotText,
    /// The bytes are not a JSON object or array.
    #[error("invalid JSON: expected {expected} at byte {byte} of the record")]
    Json {
        /// What should have come.
        expected: &'static str,
        /// Where, from 1.
        byte: usize,
    },
    /// The record nests too deeply.
    #[error("the JSON nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// The record has too many members.
    #[error("the record has more than the limit of {MAX_FIELDS} fields")]
    TooWide,
    /// The header comes again with its columns in another order. No later row can be trusted.
    #[error("the header comes again with its columns in another order; pass the files apart, not joined")]
    HeaderChanged,
    /// A message is no record.
    #[error("{0}")]
    Message(Box<str>),
}

/// The fault of JSON that is invalid after so many bytes.
pub(crate) fn json_fault(invalid: Invalid, position: usize) -> Fault {
    match invalid {
        Invalid::Expected(expected) => Fault::Json { expected, byte: position + 1 },
        Invalid::TooDeep => Fault::TooDeep,
        Invalid::TooWide => Fault::TooWide,
    }
}

/// Takes the records of a block.
pub(crate) trait Visitor {
    /// `cells` has the value of each field asked for.
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]);

    fn unreadable(&mut self, text: Extent, line: u64, fault: Fault);

    /// The fields that [`quick`](Self::quick) reads, if the job is simple enough for it.
    fn quick_fields(&self) -> Option<[usize; 3]>;

    /// Whether [`quick`](Self::quick) may be called; only the careful tier can change that.
    fn is_ready_for_quick(&self) -> bool {
        true
    }

    /// Does what [`record`](Self::record) would, or else nothing and returns false. `plain(n)` is the
    /// text of quick field `n`, if that is not empty and has nothing to trim or unescape.
    fn quick(&mut self, text: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool;
}

#[inline]
pub(crate) fn scan(block: &Block, names: &[String], visitor: &mut impl Visitor) {
    match &block.layout.syntax {
        Syntax::Csv(table) => tables::scan(block, table, names, visitor),
        Syntax::Json(framing) => documents::scan(block, *framing, names, visitor),
    }
}

pub(crate) fn is_text(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

/// Every field of one readable record, with its name.
pub(crate) fn all_fields<'a>(syntax: &'a Syntax, record: &'a [u8]) -> Vec<(Cow<'a, [u8]>, Cell)> {
    match syntax {
        Syntax::Csv(table) => {
            let mut rows = csv::Rows::of(record, table);
            rows.next_row();
            let names = table.columns.iter().map(|name| Cow::Borrowed(name.as_bytes()));
            names.enumerate().map(|(index, name)| (name, rows.cell(index))).collect()
        }
        Syntax::Json(_) => nested_fields(record, 0),
    }
}

/// The members of the valid JSON object or array at `start`, with their names.
pub(crate) fn nested_fields(bytes: &[u8], start: u32) -> Vec<(Cow<'_, [u8]>, Cell)> {
    json::members_of(bytes, start).into_iter().map(|member| (member.name.text(bytes), member.value)).collect()
}

/// Of several fields with one name, the last counts. They come in order of their names.
pub(crate) fn last_of_each_name(mut fields: Vec<(Cow<'_, [u8]>, Cell)>) -> Vec<(Cow<'_, [u8]>, Cell)> {
    fields.reverse();
    fields.sort_by(|(one, _), (other, _)| one.cmp(other));
    fields.dedup_by(|(one, _), (other, _)| one == other);
    fields
}

/// The named fields of one readable record.
pub(crate) fn named_fields(syntax: &Syntax, record: &[u8], names: &[String]) -> Vec<Cell> {
    match syntax {
        Syntax::Csv(table) => {
            let mut rows = csv::Rows::of(record, table);
            rows.next_row();
            names
                .iter()
                .map(|name| table.column(name).map_or_else(Cell::default, |column| rows.cell(column)))
                .collect()
        }
        Syntax::Json(_) => {
            let members = json::members_of(record, 0);
            names.iter().map(|name| json::find(record, &members, name.as_bytes())).collect()
        }
    }
}
