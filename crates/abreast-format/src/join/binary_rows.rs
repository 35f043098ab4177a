//! A binary form of rows, from which the columns of Parquet are made without any text in between.
//!
//! A row is its length as a `u32`, and then its cells. A cell is a [`Tag`] and a value, or else a whole
//! [packed record](crate::typed), which stands for a cell in each of its columns. The bytes are read back by the same
//! process, and are never stored.

use crate::byte_range::ByteRange;
use crate::cell::CellForm;
use crate::excerpt;
use crate::json::write_string_bytes;
use crate::text::append_bytes;
use crate::typed::{
    PackedRow, ValueKind, ValueParser, json_cell, split_after_length, write_fixed, write_fixed_as_json,
};

/// The size of the length in front of a row.
pub(super) const LENGTH_BYTES: usize = size_of::<u32>();

/// The first byte of a cell.
pub(super) struct Tag;

impl Tag {
    pub const NULL: u8 = 0;
    /// A text follows, after its length.
    pub const TEXT: u8 = 1;
    /// A JSON value follows, after its length.
    pub const JSON: u8 = 2;
    /// An `i64` follows.
    pub const INTEGER: u8 = 3;
    /// An `i128` of nanoseconds follows.
    pub const SECONDS: u8 = 4;
}

/// Returns the size of the first of some binary rows, or `None` if there is none.
#[inline]
pub fn first_binary_row_size(rows: &[u8]) -> Option<usize> {
    Some(LENGTH_BYTES + u32::from_le_bytes(*rows.first_chunk()?) as usize)
}

/// The error for a value that its column's type cannot hold.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the value '{value}' does not fit the type of its column")]
#[non_exhaustive]
pub struct UnfitValue {
    /// The index of the column.
    pub column: usize,
    /// The start of the value.
    pub value: String,
}

/// The values that one column has in some rows.
#[derive(Debug)]
#[non_exhaustive]
pub struct ColumnValues {
    /// How the values are written.
    pub kind: ValueKind,
    /// The values, one after another. A null of fixed size is all zeros, and any other null is empty.
    pub bytes: Vec<u8>,
    /// Where each value ends, if the kind has no fixed size.
    pub ends: Vec<usize>,
    /// The rows in which the value is null.
    pub nulls: Vec<usize>,
}

impl ColumnValues {
    #[inline(always)]
    fn push_own_kind(&mut self, value: &[u8]) {
        append_bytes(&mut self.bytes, value);
        self.end_value();
    }

    #[inline(always)]
    fn end_value(&mut self) {
        if matches!(self.kind, ValueKind::Text | ValueKind::Json) {
            self.ends.push(self.bytes.len());
        }
    }

    fn push_null(&mut self, row: usize) {
        self.bytes.resize(self.bytes.len() + self.kind.fixed_size().unwrap_or(0), 0);
        self.end_value();
        self.nulls.push(row);
    }

    /// Converts a value by way of its text. If it does not fit, the error has the start of that text.
    #[inline(never)]
    fn push_other_kind(
        &mut self,
        kind: ValueKind,
        value: &[u8],
        parser: &mut ValueParser,
    ) -> Result<(), String> {
        match (kind, self.kind) {
            (ValueKind::Text, ValueKind::Json) => write_string_bytes(&mut self.bytes, value),
            (_, ValueKind::Json) => write_fixed_as_json(&mut self.bytes, kind, value),
            (ValueKind::Text, _) => {
                parser.parse_written(self.kind, value, &mut self.bytes).ok_or_else(|| excerpt(value))?
            }
            (ValueKind::Json, _) => {
                let cell = json_cell(value, Some(ByteRange::new(0, value.len())));
                debug_assert_ne!(cell.form, CellForm::Null, "a null is written as a null cell");
                return self.push(ValueKind::Text, &cell.text(value), parser);
            }
            (_, ValueKind::Text) => {
                write_fixed(&mut self.bytes, kind, value);
            }
            _ => {
                let mut text = Vec::new();
                write_fixed(&mut text, kind, value);
                return self.push(ValueKind::Text, &text, parser);
            }
        }
        self.end_value();
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, kind: ValueKind, value: &[u8], parser: &mut ValueParser) -> Result<(), String> {
        if kind != self.kind {
            return self.push_other_kind(kind, value, parser);
        }
        self.push_own_kind(value);
        Ok(())
    }
}

/// Splits binary rows into columns.
pub struct ColumnSplitter {
    columns: Vec<ColumnValues>,
    row_count: usize,
    parser: ValueParser,
}

impl ColumnSplitter {
    /// Creates a splitter for rows that have a cell for each of these columns.
    pub fn new(kinds: impl Iterator<Item = ValueKind>) -> Self {
        let empty = |kind| ColumnValues { kind, bytes: Vec::new(), ends: Vec::new(), nulls: Vec::new() };
        ColumnSplitter { columns: kinds.map(empty).collect(), row_count: 0, parser: ValueParser::default() }
    }

    /// Returns the columns of the rows so far.
    pub fn columns(&self) -> &[ColumnValues] {
        &self.columns
    }

    /// Returns the number of rows so far.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Forgets the rows so far.
    pub fn clear(&mut self) {
        for ColumnValues { bytes, ends, nulls, .. } in &mut self.columns {
            bytes.clear();
            ends.clear();
            nulls.clear();
        }
        self.row_count = 0;
    }

    /// Adds one whole binary row.
    pub fn push(&mut self, row: &[u8]) -> Result<(), UnfitValue> {
        let mut rest = &row[LENGTH_BYTES..];
        let mut column = 0;
        while let Some((&tag, after_tag)) = rest.split_first() {
            let (kind, (value, after_value)) = match tag {
                Tag::NULL => {
                    self.columns[column].push_null(self.row_count);
                    (rest, column) = (after_tag, column + 1);
                    continue;
                }
                Tag::TEXT => (ValueKind::Text, split_after_length(after_tag)),
                Tag::JSON => (ValueKind::Json, split_after_length(after_tag)),
                Tag::INTEGER => (ValueKind::Int, after_tag.split_at(size_of::<i64>())),
                Tag::SECONDS => (ValueKind::Decimal { scale: 9 }, after_tag.split_at(size_of::<i128>())),
                _ => {
                    let record = PackedRow::of(rest).expect("a cell without a tag is a packed record");
                    self.push_record(column, record)?;
                    (rest, column) = (&rest[record.size()..], column + record.schema.columns.len());
                    continue;
                }
            };
            self.columns[column]
                .push(kind, value, &mut self.parser)
                .map_err(|value| UnfitValue { column, value })?;
            (rest, column) = (after_value, column + 1);
        }
        debug_assert_eq!(column, self.columns.len());
        self.row_count += 1;
        Ok(())
    }

    #[inline(always)]
    fn push_record(&mut self, first_column: usize, record: PackedRow<'_>) -> Result<(), UnfitValue> {
        let columns = self.columns.iter_mut().enumerate().skip(first_column);
        for ((value, kind), (column, values)) in record.values().zip(record.schema.kinds()).zip(columns) {
            match value {
                Some(value) => {
                    values
                        .push(kind, value, &mut self.parser)
                        .map_err(|value| UnfitValue { column, value })?;
                }
                None => values.push_null(self.row_count),
            }
        }
        Ok(())
    }
}
