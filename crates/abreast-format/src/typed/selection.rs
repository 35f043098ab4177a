//! Reads the same columns from one packed row after another, with less work for each than asking the row would take.

use std::ops::Range;

use super::PackedRow;
use super::row::text_at;
use super::schema::{HEADER_BYTES, Place, RowSchema};
use crate::byte_range::ByteRange;

/// Some columns of fixed size.
pub(crate) struct FixedColumns {
    /// Where their values are in a row. Those that follow each other share a range.
    ranges: Vec<Range<usize>>,
    /// A row's bits for nulls, with only those of these columns set.
    null_mask: Vec<u8>,
}

impl FixedColumns {
    pub fn new(schema: &RowSchema, columns: &[usize]) -> Self {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut null_mask = vec![0; schema.columns.len().div_ceil(8)];
        for &column in columns {
            let Place::Fixed { start, size } = schema.columns[column].place else {
                panic!("column {column} has no fixed size");
            };
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end += size,
                _ => ranges.push(start..start + size),
            }
            null_mask[column / 8] |= 1 << (column % 8);
        }
        FixedColumns { ranges, null_mask }
    }

    /// Returns the bytes of the values in order, several at a time. A null is all zeros.
    #[inline(always)]
    pub fn adjacent_values<'a>(&self, row: PackedRow<'a>) -> impl Iterator<Item = &'a [u8]> {
        self.ranges.iter().map(move |range| &row.bytes[range.clone()])
    }

    #[inline(always)]
    pub fn is_any_null(&self, row: PackedRow<'_>) -> bool {
        row.bytes[HEADER_BYTES..].iter().zip(&self.null_mask).any(|(nulls, mask)| nulls & mask != 0)
    }
}

/// Some columns of texts.
pub(crate) struct TextColumns {
    /// The index of each among all the texts of a row.
    indices: Vec<usize>,
    /// Where all the texts of the latest row are.
    ranges: Vec<ByteRange>,
}

impl TextColumns {
    pub fn new(schema: &RowSchema, columns: &[usize]) -> Self {
        let index_of = |&column: &usize| match schema.columns[column].place {
            Place::Text { texts_before } => texts_before,
            Place::Fixed { .. } => panic!("column {column} has a fixed size"),
        };
        let ranges = vec![ByteRange::default(); schema.text_count];
        TextColumns { indices: columns.iter().map(index_of).collect(), ranges }
    }

    /// Returns the texts in order. A null is empty.
    #[inline(always)]
    pub fn of<'a>(&mut self, row: PackedRow<'a>) -> impl Iterator<Item = &'a [u8]> {
        let mut position = row.schema.fixed_size;
        for range in &mut self.ranges {
            *range = text_at(row.bytes, position);
            position = range.end as usize;
        }
        let ranges = &self.ranges;
        self.indices.iter().map(move |&index| ranges[index].slice(row.bytes))
    }
}
