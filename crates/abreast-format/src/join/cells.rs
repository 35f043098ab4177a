//! The cells of one row of a table, as CSV or as the JSON Lines that Parquet is made from.

use crate::csv::write_field;
use crate::decimal::Decimal;
use crate::json::{write_compact, write_seconds, write_string};
use crate::text::trim;

use super::{OutputFormat, Style};

pub(super) struct Cells<'a> {
    out: &'a mut Vec<u8>,
    is_csv: bool,
    escapes_formulas: bool,
    count: usize,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub fn new(out: &'a mut Vec<u8>, style: Style) -> Self {
        Cells {
            out,
            is_csv: style.format == OutputFormat::Csv,
            escapes_formulas: style.escape_formulas,
            count: 0,
        }
    }

    /// Writes what comes before a cell.
    #[inline(always)]
    fn next(&mut self) -> &mut Vec<u8> {
        if !self.is_csv {
            self.out.extend_from_slice(if self.count == 0 { b"{\"" } else { b",\"" });
            self.out.extend_from_slice(itoa::Buffer::new().format(self.count).as_bytes());
            self.out.extend_from_slice(b"\":");
        } else if self.count > 0 {
            self.out.push(b',');
        }
        self.count += 1;
        self.out
    }

    /// One or more cells of CSV, as they stand.
    #[inline(always)]
    pub fn verbatim(&mut self, csv: &[u8]) {
        self.next().extend_from_slice(csv);
    }

    pub fn text(&mut self, text: &[u8]) {
        if !self.is_csv {
            write_string(self.next(), &String::from_utf8_lossy(text));
        } else if self.escapes_formulas && is_formula(text) {
            write_field(self.next(), &[b"'", text].concat());
        } else {
            write_field(self.next(), text);
        }
    }

    /// A JSON value, for a column of Parquet that has a type other than text.
    pub fn typed(&mut self, json: &[u8]) {
        write_compact(self.next(), json);
    }

    pub fn nothing(&mut self) {
        let text: &[u8] = if self.is_csv { b"" } else { b"null" };
        self.next().extend_from_slice(text);
    }

    pub fn optional_text(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.text(text.as_bytes()),
            None => self.nothing(),
        }
    }

    pub fn integer(&mut self, number: u64) {
        self.next().extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline(always)]
    pub fn seconds(&mut self, nanos: i128) {
        write_seconds(self.next(), nanos);
    }

    #[inline(always)]
    pub fn end(self) {
        if self.count > 0 {
            self.out.extend((!self.is_csv).then_some(b'}'));
            self.out.push(b'\n');
        }
    }
}

/// Whether a spreadsheet might run it. Some skip white space before they look.
fn is_formula(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]) && Decimal::parse(trim(text)).is_none()
}
