//! CSV as RFC 4180 has it, and a stated reading of what it forbids.
//!
//! A quote opens a quoted field only at the start of the field, and only if it is closed right before
//! a delimiter or the end of a row; spaces around the quotes do not count. Any other quote is a
//! character like the rest. So a stray quote never swallows the rows after it.

mod grid;
mod masks;
mod rows;
mod write;

pub(crate) use grid::{Grid, GridRows};
pub(crate) use rows::{Row, Rows, last_row_end};
pub(crate) use write::write_field;

use crate::cell::{Cell, Form};
use crate::text::{Extent, is_space};

/// The value of the field at `extent`.
#[inline(always)]
pub(crate) fn cell(bytes: &[u8], extent: Extent) -> Cell {
    match extent.of(bytes) {
        [first, ..] if *first == b'"' || is_space(*first) => quoted_cell(bytes, extent),
        _ => Cell { extent, form: Form::Text },
    }
}

#[inline]
fn quoted_cell(bytes: &[u8], extent: Extent) -> Cell {
    let literal = Cell { extent, form: Form::Text };
    let quoted = extent.trimmed(bytes);
    let [b'"', inner @ .., b'"'] = quoted.of(bytes) else { return literal };
    let extent = Extent { start: quoted.start + 1, end: quoted.end - 1 };
    if !has_quote(inner) {
        return Cell { extent, form: Form::Text };
    }
    let mut runs_of_quotes = inner.split(|&byte| byte != b'"');
    if runs_of_quotes.all(|run| run.len() % 2 == 0) {
        Cell { extent, form: Form::CsvEscaped }
    } else {
        literal
    }
}

#[inline]
fn has_quote(text: &[u8]) -> bool {
    memchr::memchr(b'"', text).is_some()
}

/// Undoubles the quotes.
pub(crate) fn unescape(raw: &[u8]) -> Vec<u8> {
    let mut is_second = false;
    let is_kept = |&byte: &u8| {
        let was_second = std::mem::take(&mut is_second);
        is_second = byte == b'"' && !was_second;
        !was_second
    };
    raw.iter().copied().filter(is_kept).collect()
}
