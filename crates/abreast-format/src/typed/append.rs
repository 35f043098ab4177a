//! Packs rows one after another, which is how a database gives its values.

use super::PackedRows;
use super::row::LONG_LENGTH;
use super::schema::{HEADER_BYTES, Place, RowSchema};

/// Each row must get every column that is packed as a text, in their order.
pub(crate) struct RowAppender {
    schema: &'static RowSchema,
    rows: PackedRows,
    row_start: usize,
}

impl RowAppender {
    pub fn new(schema: &'static RowSchema) -> Self {
        RowAppender { schema, rows: PackedRows { bytes: Vec::new(), count: 0 }, row_start: 0 }
    }

    #[inline]
    pub fn start_row(&mut self) {
        let bytes = &mut self.rows.bytes;
        self.row_start = bytes.len();
        bytes.extend_from_slice(&self.schema.header);
        bytes.resize(self.row_start + self.schema.fixed_size, 0);
        self.rows.count += 1;
    }

    /// Sets the value of a column whose kind has the value's size.
    #[inline(always)]
    pub fn set_fixed(&mut self, column: usize, value: &[u8]) {
        match self.schema.columns[column].place {
            Place::Fixed { start, size } if size == value.len() => {
                self.rows.bytes[self.row_start + start..][..value.len()].copy_from_slice(value);
            }
            place => panic!("a value of {} bytes does not fit {place:?}", value.len()),
        }
    }

    /// Adds the next text, which `write` appends. Returns what that returns.
    #[inline(always)]
    pub fn add_text_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let bytes = &mut self.rows.bytes;
        bytes.push(LONG_LENGTH);
        let start = bytes.len();
        let result = write(bytes);
        match bytes.len() - start {
            length if length < usize::from(LONG_LENGTH) => bytes[start - 1] = length as u8,
            length => drop(bytes.splice(start..start, (length as u32).to_le_bytes())),
        }
        result
    }

    #[inline]
    pub fn add_null(&mut self, column: usize) {
        self.rows.bytes[self.row_start + HEADER_BYTES + column / 8] |= 1 << (column % 8);
        if let Place::Text { .. } = self.schema.columns[column].place {
            self.rows.bytes.push(0);
        }
    }

    pub fn finish(self) -> PackedRows {
        self.rows
    }
}
