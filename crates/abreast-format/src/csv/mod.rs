//! Reads and writes CSV according to RFC 4180, with a fixed rule for the quotes that the RFC forbids.
//!
//! A quote opens a quoted field only if it is at the start of the field, and is closed right before a
//! delimiter or the end of a row. Spaces around the quotes are ignored. Any other quote is an ordinary
//! character, as in `5" disk`, so a stray quote never swallows the rows after it.
//!
//! Exports write `="00417"` so that a spreadsheet keeps the zeros. Such a field has the value `00417`.

mod grid;
mod line_correction;
mod masks;
mod rows;
mod unquoted_row;
mod write;

pub(crate) use grid::{Grid, GridRow, GridRows};
pub(crate) use line_correction::{read_line_correction, write_line_correction};
pub(crate) use rows::{CsvRow, RowReader, last_row_end};
pub(crate) use unquoted_row::UnquotedRow;
pub(crate) use write::write_field;

use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::text::is_space;

/// Returns the value of the field at `range`, without its quotes if it has any.
#[inline(always)]
pub(crate) fn cell(bytes: &[u8], range: ByteRange) -> Cell {
    match range.slice(bytes) {
        [first, ..] if *first == b'"' || is_space(*first) => quoted_cell(bytes, range),
        [b'=', b'"', ..] => text_of_formula(bytes, range, 1).unwrap_or(Cell { range, form: CellForm::Text }),
        _ => Cell { range, form: CellForm::Text },
    }
}

/// Returns the text of a formula such as `="00417"`, in which each quote is written `quotes` times.
#[cold]
fn text_of_formula(bytes: &[u8], range: ByteRange, quotes: usize) -> Option<Cell> {
    let quote = &b"\"\""[..quotes];
    let text = range.slice(bytes).strip_prefix(b"=")?.strip_prefix(quote)?.strip_suffix(quote)?;
    let start = range.start as usize + 1 + quotes;
    (!has_quote(text)).then(|| Cell::new(start, start + text.len(), CellForm::Text))
}

/// Handles a field that may be quoted. If its quotes are not well formed, they are part of the value.
#[inline]
fn quoted_cell(bytes: &[u8], range: ByteRange) -> Cell {
    let literal = Cell { range, form: CellForm::Text };
    let quoted = range.trimmed(bytes);
    let [b'"', inner @ .., b'"'] = quoted.slice(bytes) else { return literal };
    let range = ByteRange { start: quoted.start + 1, end: quoted.end - 1 };
    if !has_quote(inner) {
        return Cell { range, form: CellForm::Text };
    }
    let mut runs_of_quotes = inner.split(|&byte| byte != b'"');
    if runs_of_quotes.all(|run| run.len() % 2 == 0) {
        text_of_formula(bytes, range, 2).unwrap_or(Cell { range, form: CellForm::CsvEscaped })
    } else {
        literal
    }
}

#[inline]
fn has_quote(text: &[u8]) -> bool {
    memchr::memchr(b'"', text).is_some()
}

/// Replaces each doubled quote with a single one.
pub(crate) fn unescape(raw: &[u8]) -> Vec<u8> {
    let mut skips_next = false;
    let is_kept = |&byte: &u8| {
        let is_skipped = skips_next;
        skips_next = byte == b'"' && !is_skipped;
        !is_skipped
    };
    raw.iter().copied().filter(is_kept).collect()
}
