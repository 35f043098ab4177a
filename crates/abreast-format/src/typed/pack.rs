//! Packs rows a column at a time, which is how columnar formats give their values.

use super::PackedRows;
use super::row::LONG_LENGTH;
use super::schema::{HEADER_BYTES, Place, RowSchema};
use crate::text::copy_bytes;

/// Fills in rows whose sizes are known.
///
/// Each method takes one column, with a value for every row. The columns of texts must be given in their order.
#[derive(Debug)]
pub struct RowPacker {
    schema: &'static RowSchema,
    bytes: Vec<u8>,
    starts: Vec<u32>,
    /// Where each row's next text goes.
    text_positions: Vec<u32>,
}

impl RowPacker {
    /// Returns how much a text of this length adds to the [fixed size](RowSchema::fixed_size) of its row.
    #[inline(always)]
    pub fn text_size(length: usize) -> usize {
        length + if length < usize::from(LONG_LENGTH) { 1 } else { 5 }
    }

    /// Starts rows of these sizes, which together must be less than 4 GiB.
    pub fn new(schema: &'static RowSchema, sizes: &[usize]) -> Self {
        let total: usize = sizes.iter().sum();
        assert!(u32::try_from(total).is_ok(), "a block is limited to 4 GiB");
        let mut bytes = vec![0; total];
        let mut end = 0;
        let start_row = |size: &usize| {
            let start = end;
            bytes[start..start + HEADER_BYTES].copy_from_slice(&schema.header);
            end += size;
            start as u32
        };
        let starts: Vec<u32> = sizes.iter().map(start_row).collect();
        let text_positions = starts.iter().map(|start| start + schema.fixed_size as u32).collect();
        RowPacker { schema, bytes, starts, text_positions }
    }

    /// Sets the values of a column whose kind has the fixed size `N`.
    #[inline]
    pub fn set_fixed<const N: usize>(&mut self, column: usize, values: impl Iterator<Item = [u8; N]>) {
        let offset = match self.schema.columns[column].place {
            Place::Fixed { start, size } if size == N => start,
            place => panic!("a value of {N} bytes does not fit {place:?}"),
        };
        let bytes = &mut self.bytes[..];
        for (&start, value) in self.starts.iter().zip(values) {
            let position = start as usize + offset;
            bytes[position..position + N].copy_from_slice(&value);
        }
    }

    /// Sets the values of the next column of texts. A null must be given as an empty text.
    #[inline]
    pub fn add_texts<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>) {
        let bytes = &mut self.bytes[..];
        for (position, text) in self.text_positions.iter_mut().zip(texts) {
            let size = Self::text_size(text.len());
            let (length, room) = bytes[*position as usize..][..size].split_at_mut(size - text.len());
            if let [short_length] = length {
                *short_length = text.len() as u8;
            } else {
                length[0] = LONG_LENGTH;
                length[1..].copy_from_slice(&(text.len() as u32).to_le_bytes());
            }
            copy_bytes(room, text);
            *position += size as u32;
        }
    }

    /// Makes a column null in these rows. Call it after the column's values have been set.
    pub fn set_nulls(&mut self, column: usize, rows: impl Iterator<Item = usize>) {
        // Whatever a null had is cleared, so that equal rows have equal bytes.
        let cleared = match self.schema.columns[column].place {
            Place::Fixed { start, size } => start..start + size,
            Place::Text { .. } => 0..0,
        };
        for row in rows {
            let row = &mut self.bytes[self.starts[row] as usize..];
            row[HEADER_BYTES + column / 8] |= 1 << (column % 8);
            row[cleared.clone()].fill(0);
        }
    }

    /// Returns the rows.
    pub fn finish(self) -> PackedRows {
        let ends = self.starts.iter().skip(1).copied().chain([self.bytes.len() as u32]);
        debug_assert!(ends.zip(&self.text_positions).all(|(end, &reached)| end == reached));
        PackedRows { bytes: self.bytes, count: self.starts.len() }
    }
}
