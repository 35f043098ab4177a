//! Records whose values keep their types, such as the rows of Parquet.
//!
//! Printing such a row as text and parsing it again would take most of a job's time. So it is *packed* instead, into
//! a compact string of bytes that travels wherever a record's text does:
//!
//! | Part | Bytes |
//! | --- | --- |
//! | Header | The byte `0xFE`, and the number of the row's [`RowSchema`] in three bytes |
//! | Nulls | One bit for each column |
//! | Values of fixed size | Each in little-endian order, or zeros if it is null |
//! | Texts | Each after its length, which is one byte, or else `0xFF` and four bytes |
//!
//! A packed row *means* exactly what its JSON does, and [`record_text`] gives that JSON. Every rule about fields is
//! defined on text alone. Code that looks at a packed row directly is a shortcut, and tests check that it agrees with
//! the text.
//!
//! No readable record starts with `0xFE`, because that byte does not occur in UTF-8. So a record shows by itself
//! whether it is packed. A schema's number means nothing to another process, so a packed row is never stored.

mod append;
mod cells;
mod pack;
mod parse;
mod row;
mod schema;
mod selection;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use append::RowAppender;
pub(crate) use cells::{PackedBlock, TypedCells, json_cell};
pub use pack::RowPacker;
pub(crate) use parse::ValueParser;
pub(crate) use row::{PackedRow, push_with_length, split_after_length};
pub use schema::{RowSchema, TooManySchemas, ValueKind};
pub(crate) use selection::{FixedColumns, TextColumns};
pub(crate) use write::write_fixed;
pub use write::{write_big_decimal, write_fixed_as_json, write_float, write_hex, write_uuid};

use crate::annotated::RecordParts;
use crate::{Block, Layout};

/// The first byte of every packed row.
pub(crate) const PACKED_MARK: u8 = 0xFE;

/// Returns a readable record's text as it came. That is the record itself, unless it is packed or has added fields.
#[inline]
pub fn record_text(record: &[u8]) -> Cow<'_, [u8]> {
    let record = RecordParts::of(record).own();
    match PackedRow::of(record) {
        None => Cow::Borrowed(record),
        Some(row) => Cow::Owned(row.to_json()),
    }
}

/// Consecutive packed rows of one schema.
#[derive(Debug)]
pub struct PackedRows {
    bytes: Vec<u8>,
    count: usize,
}

impl PackedRows {
    /// Returns the number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Returns the size of the rows in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the rows that follow these. Gives them back if they have another schema.
    pub fn try_append(&mut self, later: PackedRows) -> Result<(), PackedRows> {
        let schema_of = |rows: &PackedRows| RowSchema::of_record(&rows.bytes).map(std::ptr::from_ref);
        if schema_of(self) != schema_of(&later) {
            return Err(later);
        }
        self.bytes.extend_from_slice(&later.bytes);
        self.count += later.count;
        Ok(())
    }

    /// Makes a block in which each row counts as one line. The layout's syntax must be JSON Lines.
    pub fn into_block(self, first_line: u64, layout: Arc<Layout>) -> Block {
        Block { bytes: self.bytes, first_line, lines: self.count as u64, layout }
    }
}

impl Block {
    /// Whether the block has packed rows instead of text.
    pub fn is_packed(&self) -> bool {
        self.bytes.first() == Some(&PACKED_MARK) && self.layout.syntax.table().is_none()
    }

    /// Returns the block with any packed rows written as JSON Lines.
    pub fn as_text(&self) -> Cow<'_, Block> {
        let Some(packed) = PackedBlock::of(self) else { return Cow::Borrowed(self) };
        let mut bytes = Vec::with_capacity(3 * self.bytes.len());
        for row in packed.rows(&self.bytes) {
            row.write_json(&mut bytes);
            bytes.push(b'\n');
        }
        Cow::Owned(Block { bytes, layout: Arc::clone(&self.layout), ..*self })
    }

    /// As [`as_text`](Self::as_text), but consumes the block.
    pub fn into_text(self) -> Block {
        if self.is_packed() { self.as_text().into_owned() } else { self }
    }
}
