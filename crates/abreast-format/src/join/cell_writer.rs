//! Writes the cells of one output row in a format that has columns.

use super::binary_rows::{LENGTH_BYTES, Tag};
use super::{OutputFormat, OutputStyle};
use crate::cell::{Cell, CellForm};
use crate::csv::write_field;
use crate::decimal::Decimal;
use crate::json::{write_compact, write_seconds, write_string};
use crate::text::trim;
use crate::typed::push_with_length;

/// How cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellFormat {
    Csv {
        escapes_formulas: bool,
    },
    /// For a workbook, and for Parquet that is staged on disk. Each member is named by its column's index, as in `{"0":"a","1":2.5}`.
    Json,
    /// For Parquet, as [binary rows](super::binary_rows).
    Binary,
}

impl CellFormat {
    /// Returns the format that a style has unless binary rows are asked for.
    pub fn of(style: OutputStyle) -> Self {
        match style.format {
            OutputFormat::Csv => CellFormat::Csv { escapes_formulas: style.escape_formulas },
            _ => CellFormat::Json,
        }
    }
}

pub(crate) struct CellWriter<'a> {
    out: &'a mut Vec<u8>,
    format: CellFormat,
    row_start: usize,
    /// The number of cells written so far.
    count: usize,
}

impl<'a> CellWriter<'a> {
    #[inline(always)]
    pub fn new(out: &'a mut Vec<u8>, format: CellFormat) -> Self {
        CellWriter { row_start: out.len(), out, format, count: 0 }
    }

    /// Writes what comes before a cell, and returns the buffer for the cell itself.
    #[inline(always)]
    fn start_cell(&mut self) -> &mut Vec<u8> {
        match self.format {
            CellFormat::Csv { .. } if self.count > 0 => self.out.push(b','),
            CellFormat::Json => {
                self.out.extend_from_slice(if self.count == 0 { b"{\"" } else { b",\"" });
                self.out.extend_from_slice(itoa::Buffer::new().format(self.count).as_bytes());
                self.out.extend_from_slice(b"\":");
            }
            CellFormat::Binary if self.count == 0 => self.out.extend_from_slice(&[0; LENGTH_BYTES]),
            _ => {}
        }
        self.count += 1;
        self.out
    }

    #[inline(always)]
    fn start_binary_cell(&mut self, tag: u8) -> &mut Vec<u8> {
        self.start_cell().push(tag);
        self.out
    }

    /// Writes one or more cells that are in the format already: a row of CSV, or a packed record among binary cells.
    #[inline(always)]
    pub fn verbatim(&mut self, cells: &[u8]) {
        self.start_cell().extend_from_slice(cells);
    }

    pub fn text(&mut self, text: &[u8]) {
        match self.format {
            CellFormat::Csv { escapes_formulas: true } if is_formula(text) => {
                write_field(self.start_cell(), &[b"'", text].concat());
            }
            CellFormat::Csv { .. } => write_field(self.start_cell(), text),
            CellFormat::Json => write_string(self.start_cell(), &String::from_utf8_lossy(text)),
            CellFormat::Binary => push_with_length(self.start_binary_cell(Tag::TEXT), text),
        }
    }

    /// Writes a JSON value, for a Parquet column whose type is not text.
    pub fn typed(&mut self, json: &[u8]) {
        match self.format {
            CellFormat::Binary => push_with_length(self.start_binary_cell(Tag::JSON), json),
            _ => write_compact(self.start_cell(), json),
        }
    }

    pub fn null(&mut self) {
        let cell: &[u8] = match self.format {
            CellFormat::Csv { .. } => b"",
            CellFormat::Json => b"null",
            CellFormat::Binary => &[Tag::NULL],
        };
        self.start_cell().extend_from_slice(cell);
    }

    pub fn optional_text(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.text(text.as_bytes()),
            None => self.null(),
        }
    }

    /// Writes true or false.
    pub fn flag(&mut self, is_set: bool) {
        let word: &[u8] = if is_set { b"true" } else { b"false" };
        if let CellFormat::Csv { .. } = self.format { self.verbatim(word) } else { self.typed(word) }
    }

    pub fn integer(&mut self, number: u64) {
        match self.format {
            CellFormat::Binary => {
                self.start_binary_cell(Tag::INTEGER).extend_from_slice(&number.to_le_bytes())
            }
            _ => self.start_cell().extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline(always)]
    pub fn seconds(&mut self, nanos: i128) {
        match self.format {
            CellFormat::Binary => {
                self.start_binary_cell(Tag::SECONDS).extend_from_slice(&nanos.to_le_bytes())
            }
            _ => write_seconds(self.start_cell(), nanos),
        }
    }

    /// Ends the row. A row without cells writes nothing.
    #[inline(always)]
    pub fn end(self) {
        match self.format {
            _ if self.count == 0 => {}
            CellFormat::Csv { .. } => self.out.push(b'\n'),
            CellFormat::Json => self.out.extend_from_slice(b"}\n"),
            CellFormat::Binary => {
                let (length, cells) = self.out[self.row_start..].split_at_mut(LENGTH_BYTES);
                length.copy_from_slice(&(cells.len() as u32).to_le_bytes());
            }
        }
    }
}

/// Writes a field of `record`. Unless its column `is_typed`, it becomes text.
pub(crate) fn write_cell(cells: &mut CellWriter<'_>, cell: Cell, record: &[u8], is_typed: bool) {
    match cell.form {
        CellForm::Absent | CellForm::Null => cells.null(),
        _ if is_typed => cells.typed(cell.json_range().slice(record)),
        CellForm::Object | CellForm::Array => {
            let mut compact = Vec::new();
            write_compact(&mut compact, cell.range.slice(record));
            cells.text(&compact);
        }
        // An escape can stand for an unpaired surrogate, which is not valid UTF-8 and has to be replaced.
        CellForm::JsonEscaped => cells.text(String::from_utf8_lossy(&cell.text(record)).as_bytes()),
        _ => cells.text(&cell.text(record)),
    }
}

/// Whether a spreadsheet might run the text as a formula. A signed number such as `-5` is not a formula.
/// Leading white space is ignored, because some spreadsheets skip it.
fn is_formula(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]) && Decimal::parse(trim(text)).is_none()
}
