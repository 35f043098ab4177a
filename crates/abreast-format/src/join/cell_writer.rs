//! Writes the cells of one output row, either as CSV or as the JSON Lines from which Parquet is made.
//!
//! In the JSON, each member is named by its column's index, as in `{"0":"a","1":2.5}`.

use crate::csv::write_field;
use crate::decimal::Decimal;
use crate::json::{write_compact, write_seconds, write_string};
use crate::text::trim;

use super::{OutputFormat, OutputStyle};

pub(super) struct CellWriter<'a> {
    out: &'a mut Vec<u8>,
    is_csv: bool,
    escapes_formulas: bool,
    /// The number of cells written so far.
    count: usize,
}

impl<'a> CellWriter<'a> {
    #[inline(always)]
    pub fn new(out: &'a mut Vec<u8>, style: OutputStyle) -> Self {
        CellWriter {
            out,
            is_csv: style.format == OutputFormat::Csv,
            escapes_formulas: style.escape_formulas,
            count: 0,
        }
    }

    /// Writes the delimiter or member name that comes before a cell, and returns the buffer for its value.
    #[inline(always)]
    fn start_cell(&mut self) -> &mut Vec<u8> {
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

    /// Writes one or more cells that are already valid CSV.
    #[inline(always)]
    pub fn verbatim(&mut self, csv: &[u8]) {
        self.start_cell().extend_from_slice(csv);
    }

    pub fn text(&mut self, text: &[u8]) {
        if !self.is_csv {
            write_string(self.start_cell(), &String::from_utf8_lossy(text));
        } else if self.escapes_formulas && is_formula(text) {
            write_field(self.start_cell(), &[b"'", text].concat());
        } else {
            write_field(self.start_cell(), text);
        }
    }

    /// Writes a JSON value, for a Parquet column whose type is not text.
    pub fn typed(&mut self, json: &[u8]) {
        write_compact(self.start_cell(), json);
    }

    pub fn null(&mut self) {
        let text: &[u8] = if self.is_csv { b"" } else { b"null" };
        self.start_cell().extend_from_slice(text);
    }

    pub fn optional_text(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.text(text.as_bytes()),
            None => self.null(),
        }
    }

    pub fn integer(&mut self, number: u64) {
        self.start_cell().extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline(always)]
    pub fn seconds(&mut self, nanos: i128) {
        write_seconds(self.start_cell(), nanos);
    }

    /// Ends the row. A row without cells writes nothing.
    #[inline(always)]
    pub fn end(self) {
        if self.count > 0 {
            if !self.is_csv {
                self.out.push(b'}');
            }
            self.out.push(b'\n');
        }
    }
}

/// Whether a spreadsheet might run the text as a formula. A signed number such as `-5` is not a formula.
/// Leading white space is ignored, because some spreadsheets skip it.
fn is_formula(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]) && Decimal::parse(trim(text)).is_none()
}
