//! Turns the text that PostgreSQL's `COPY` and MySQL's `INTO OUTFILE` write into CSV.
//!
//! These formats escape with a backslash, and write null as `\N`. In PostgreSQL's, a quote is an ordinary character.

use std::fmt;
use std::str::FromStr;

use abreast_core::InvalidValue;

use super::{LeftOutLines, Rewriter, without_ending};
use crate::CsvLayout;
use crate::csv::write_line_correction;

/// The database whose text dump a table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// `postgres`: the text format of `COPY`. Its `t` and `f` equal true and false.
    Postgres,
    /// `mysql`: what `SELECT … INTO OUTFILE` and `mysql --batch` write.
    MySql,
}

impl FromStr for Dialect {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "postgres" => Ok(Dialect::Postgres),
            "mysql" => Ok(Dialect::MySql),
            _ => Err(InvalidValue::new(format!("'{text}' is not a dialect: choose postgres or mysql"))),
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Dialect::Postgres { "postgres" } else { "mysql" })
    }
}

/// Whether an odd number of backslashes comes right before this offset.
fn is_escaped(bytes: &[u8], position: usize) -> bool {
    bytes[..position].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Returns how many leading bytes are whole rows.
pub(super) fn last_row_end(bytes: &[u8]) -> usize {
    memchr::memrchr_iter(b'\n', bytes).find(|&end| !is_escaped(bytes, end)).map_or(0, |end| end + 1)
}

pub(super) fn rewrite(
    rewriter: &Rewriter,
    table: &CsvLayout,
    dialect: Dialect,
    mut bytes: &[u8],
    left_out: &mut LeftOutLines,
) -> Vec<u8> {
    let mut out = Vec::with_capacity(bytes.len() + bytes.len() / 8);
    let mut value = Vec::new();
    while !bytes.is_empty() {
        let end = memchr::memchr_iter(b'\n', bytes).find(|&end| !is_escaped(bytes, end));
        let (line, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
        bytes = rest;
        let row = without_ending(line);
        let is_skipped = rewriter.skips(line);
        left_out.skipped += u64::from(is_skipped);
        // `\.` ends the data of `COPY`.
        if is_skipped || row == b"\\." || (row.is_empty() && table.columns.len() > 1) {
            out.extend(line.iter().filter(|&&byte| byte == b'\n'));
            continue;
        }
        let row_start = out.len();
        let mut fields = Fields { rest: Some(row), delimiter: table.delimiter, dialect, was_null: false };
        let mut count = 0;
        while fields.read_next(&mut value) {
            out.extend((count > 0).then_some(table.delimiter));
            // A row of empty fields would be taken for a blank line, so its first is quoted.
            let is_blank_first = count == 0 && value.trim_ascii().is_empty();
            write_field(
                &mut out,
                &value,
                table.delimiter,
                is_blank_first || (value.is_empty() && !fields.was_null),
            );
            count += 1;
        }
        if rewriter.has_short_rows {
            out.resize(out.len() + table.columns.len().saturating_sub(count), table.delimiter);
        }
        let escaped_lines = crate::count_lines(&out[row_start..]) - crate::count_lines(row);
        out.push(b'\n');
        if escaped_lines > 0 {
            write_line_correction(&mut out, escaped_lines as u32);
        }
    }
    out
}

fn write_field(out: &mut Vec<u8>, value: &[u8], delimiter: u8, must_quote: bool) {
    if !must_quote && !value.iter().any(|&byte| byte == delimiter || matches!(byte, b'"' | b'\r' | b'\n')) {
        return out.extend_from_slice(value);
    }
    out.push(b'"');
    for &byte in value {
        out.extend((byte == b'"').then_some(byte));
        out.push(byte);
    }
    out.push(b'"');
}

/// The fields of one row.
struct Fields<'a> {
    /// `None` after the last field.
    rest: Option<&'a [u8]>,
    delimiter: u8,
    dialect: Dialect,
    /// Whether the last field was `\N`. It is written as nothing, and the empty text in quotes.
    was_null: bool,
}

impl Fields<'_> {
    /// Puts the next field's value in `value`, and returns false if there is no next field.
    fn read_next(&mut self, value: &mut Vec<u8>) -> bool {
        let Some(rest) = self.rest else { return false };
        let ends_field = |position: usize| rest.get(position).is_none_or(|&byte| byte == self.delimiter);
        let unescaped = |byte: u8| memchr::memchr_iter(byte, rest).filter(|&at| !is_escaped(rest, at));
        // MySQL encloses fields only on request, and that nearly always goes with another delimiter than the tab.
        let may_be_quoted =
            self.dialect == Dialect::MySql && self.delimiter != b'\t' && rest.starts_with(b"\"");
        let closing_quote = may_be_quoted.then(|| unescaped(b'"').skip(1).find(|&at| ends_field(at + 1)));
        let (text, end) = match closing_quote.flatten() {
            Some(quote) => (&rest[1..quote], quote + 1),
            None => {
                let end = unescaped(self.delimiter).next().unwrap_or(rest.len());
                (&rest[..end], end)
            }
        };
        self.rest = rest.get(end + 1..);
        value.clear();
        self.was_null = text == b"\\N";
        if !self.was_null {
            self.unescape(text, value);
        }
        true
    }

    fn unescape(&self, mut text: &[u8], value: &mut Vec<u8>) {
        while let Some(backslash) = memchr::memchr(b'\\', text).filter(|&at| at + 1 < text.len()) {
            value.extend_from_slice(&text[..backslash]);
            let escape = &text[backslash + 1..];
            let (byte, length) = match (escape[0], self.dialect) {
                (b'b', _) => (0x08, 1),
                (b'n', _) => (b'\n', 1),
                (b'r', _) => (b'\r', 1),
                (b't', _) => (b'\t', 1),
                (b'0', Dialect::MySql) => (0, 1),
                (b'Z', Dialect::MySql) => (0x1A, 1),
                (b'f', Dialect::Postgres) => (0x0C, 1),
                (b'v', Dialect::Postgres) => (0x0B, 1),
                (b'0'..=b'7', Dialect::Postgres) => leading_number(escape, 8, 3),
                (b'x', Dialect::Postgres) if escape.get(1).is_some_and(u8::is_ascii_hexdigit) => {
                    let (byte, digits) = leading_number(&escape[1..], 16, 2);
                    (byte, 1 + digits)
                }
                (other, _) => (other, 1),
            };
            value.push(byte);
            text = &escape[length..];
        }
        value.extend_from_slice(text);
    }
}

/// Returns the byte that the leading digits stand for, and how many digits that is.
fn leading_number(text: &[u8], radix: u32, max_digits: usize) -> (u8, usize) {
    let digits = text.iter().take(max_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (number, count) = digits.fold((0, 0), |(number, count), digit| (number * radix + digit, count + 1));
    (number as u8, count)
}
