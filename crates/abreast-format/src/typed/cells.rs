//! Picks the named fields out of a block of packed rows, a column at a time.

use abreast_core::Timestamp;

use super::schema::{Column, Place, RowSchema, ValueKind};
use super::write::as_array;
use super::{PackedRow, write_fixed};
use crate::Block;
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::json::{self, Parser};
use crate::scan::RecordVisitor;
use crate::time::{TimeStyle, usable_time};

const NULL: Cell = Cell { range: ByteRange { start: 0, end: 0 }, form: CellForm::Null };

/// Where the rows of a packed block are.
pub(crate) struct PackedBlock {
    pub schema: &'static RowSchema,
    ranges: Vec<ByteRange>,
}

/// One field's cell in each row of a block.
pub(crate) enum TypedCells {
    Same(Cell),
    /// The cells are those of a column of texts, which are read from the rows as they are needed.
    Texts {
        column: usize,
        texts_before: usize,
    },
    Each(Vec<Cell>),
}

impl TypedCells {
    /// Returns the cell of the row with this `index`, which is at `start` in its block.
    #[inline(always)]
    fn get(&self, index: usize, row: PackedRow<'_>, start: usize) -> Cell {
        match *self {
            TypedCells::Same(cell) => cell,
            TypedCells::Texts { column, .. } if row.is_null(column) => NULL,
            TypedCells::Texts { texts_before, .. } => Cell {
                range: row.range_at(Place::Text { texts_before }).relocated(0, start),
                form: CellForm::Text,
            },
            TypedCells::Each(ref cells) => cells[index],
        }
    }
}

impl PackedBlock {
    /// Returns `None` if the block is text.
    pub fn of(block: &Block) -> Option<Self> {
        let schema = RowSchema::of_block(block)?;
        let mut ranges = vec![ByteRange::default(); block.lines as usize];
        let mut start = 0;
        for range in &mut ranges {
            let end = PackedRow::end_of(schema, &block.bytes, start);
            *range = ByteRange::new(start, end);
            start = end;
        }
        Some(PackedBlock { schema, ranges })
    }

    /// `bytes` are those of the block.
    #[inline(always)]
    pub fn rows<'a>(&self, bytes: &'a [u8]) -> impl ExactSizeIterator<Item = PackedRow<'a>> {
        let schema = self.schema;
        self.ranges.iter().map(move |range| PackedRow { schema, bytes: range.slice(bytes) })
    }

    /// Returns a field's value in each row, as its JSON would give it. The texts of numbers and times are appended
    /// to the block's `bytes`.
    pub fn cells(&self, bytes: &mut Vec<u8>, name: &str) -> TypedCells {
        self.cells_where(bytes, name, |_| true)
    }

    /// Whether the field is a column of numbers, booleans or times.
    pub fn has_fixed_size(&self, name: &str) -> bool {
        self.schema.column(name).is_some_and(|column| self.schema.columns[column].kind.fixed_size().is_some())
    }

    /// As [`cells`](Self::cells), for a caller that looks only at whether a row has the field.
    pub fn presence(&self, bytes: &mut Vec<u8>, name: &str) -> TypedCells {
        if self.schema.column(name).is_some() { TypedCells::Same(NULL) } else { self.cells(bytes, name) }
    }

    /// As [`cells`](Self::cells), but a number or a time is given as null unless `is_wanted` accepts its row.
    #[inline]
    pub fn cells_where(
        &self,
        bytes: &mut Vec<u8>,
        name: &str,
        is_wanted: impl Fn(usize) -> bool,
    ) -> TypedCells {
        let Some(column) = self.schema.column(name) else { return self.nested_cells(bytes, name) };
        let Column { kind, place, .. } = self.schema.columns[column];
        let mut cells = Vec::new();
        match place {
            Place::Text { texts_before } if kind == ValueKind::Text => {
                return TypedCells::Texts { column, texts_before };
            }
            Place::Text { .. } => {
                cells.extend(self.value_ranges(bytes, column).map(|value| json_cell(bytes, value)))
            }
            Place::Fixed { .. } => {
                let mut texts = Vec::with_capacity(16 * self.ranges.len());
                cells.resize(self.ranges.len(), NULL);
                for (row, (cell, value)) in cells.iter_mut().zip(self.value_ranges(bytes, column)).enumerate()
                {
                    let Some(value) = value.filter(|_| is_wanted(row)) else { continue };
                    let start = bytes.len() + texts.len();
                    let form = write_fixed(&mut texts, kind, value.slice(bytes));
                    *cell = Cell::new(start, bytes.len() + texts.len(), form);
                }
                bytes.reserve_exact(texts.len());
                bytes.extend_from_slice(&texts);
            }
        }
        TypedCells::Each(cells)
    }

    /// Returns where in the block each row's value is, unless it is null.
    #[inline(always)]
    fn value_ranges(&self, bytes: &[u8], column: usize) -> impl Iterator<Item = Option<ByteRange>> {
        let (schema, place) = (self.schema, self.schema.columns[column].place);
        self.ranges.iter().map(
            #[inline(always)]
            move |range| {
                let row = PackedRow { schema, bytes: &bytes[range.start as usize..] };
                (!row.is_null(column)).then(|| row.range_at(place).relocated(0, range.start as usize))
            },
        )
    }

    /// Follows a dotted path into the nested columns. As in JSON, the last dot is tried first.
    fn nested_cells(&self, bytes: &[u8], path: &str) -> TypedCells {
        let mut cells = vec![Cell::default(); self.ranges.len()];
        for (dot, _) in path.rmatch_indices('.') {
            let is_json = |&column: &usize| self.schema.columns[column].kind == ValueKind::Json;
            let Some(column) = self.schema.column(&path[..dot]).filter(is_json) else { continue };
            for (cell, value) in cells.iter_mut().zip(self.value_ranges(bytes, column)) {
                let outer = json_cell(bytes, value);
                if cell.form == CellForm::Absent && outer.is_nested() {
                    let members = json::members_of(bytes, outer.range.start);
                    *cell = json::find(bytes, &members, &path.as_bytes()[dot + 1..]);
                }
            }
        }
        TypedCells::Each(cells)
    }

    /// Returns each row's time, if the fields are one column whose times need not be read from their text. A row has
    /// `None` if its time is not usable, and only its text can say why.
    pub fn times(
        &self,
        bytes: &[u8],
        fields: &[String],
        style: &TimeStyle,
    ) -> Option<Vec<Option<Timestamp>>> {
        let [name] = fields else { return None };
        let column = self.schema.column(name).filter(|_| style.format.is_none())?;
        let values = self.value_ranges(bytes, column).map(|range| Some(range?.slice(bytes)));
        let time = |count: i64, unit_nanos: i64| usable_time(count.checked_mul(unit_nanos)?);
        match self.schema.columns[column].kind {
            ValueKind::Timestamp { places, is_utc } if is_utc || style.zone.is_none() => {
                let unit_nanos = 10_i64.pow(9 - u32::from(places));
                Some(values.map(|value| time(i64::from_le_bytes(as_array(value?)), unit_nanos)).collect())
            }
            ValueKind::Date if style.zone.is_none() => {
                let day = |value: &[u8]| time(i32::from_le_bytes(as_array(value)).into(), 86_400_000_000_000);
                Some(values.map(|value| day(value?)).collect())
            }
            _ => None,
        }
    }

    /// Passes each row to `visitor`, as [`scan`](crate::scan::scan) does for text. `fields` has the cells of each name.
    #[inline]
    pub fn scan(&self, block: &Block, fields: &[TypedCells], visitor: &mut impl RecordVisitor) {
        let fast_path_fields = visitor.fast_path_fields().map(|indices| indices.map(|index| &fields[index]));
        let mut cells = vec![Cell::default(); fields.len()];
        let mut index = 0;
        loop {
            if let Some(fast_path_fields) = fast_path_fields.filter(|_| visitor.is_ready_for_fast_path()) {
                index = self.scan_fast_path(block, index, fast_path_fields, visitor);
            }
            let Some(&range) = self.ranges.get(index) else { return };
            let row = PackedRow { schema: self.schema, bytes: range.slice(&block.bytes) };
            for (cell, field) in cells.iter_mut().zip(fields) {
                *cell = field.get(index, row, range.start as usize);
            }
            visitor.record(range, block.first_line + index as u64, &cells);
            index += 1;
        }
    }

    /// Passes the rows from `first` on to the visitor's fast path, and returns the index of the first that needs the
    /// general path. The function is not inlined, so that its loop has the registers to itself.
    #[inline(never)]
    fn scan_fast_path(
        &self,
        block: &Block,
        first: usize,
        fields: [&TypedCells; 3],
        visitor: &mut impl RecordVisitor,
    ) -> usize {
        let (schema, bytes, first_line) = (self.schema, &block.bytes[..], block.first_line);
        for (&range, index) in self.ranges[first..].iter().zip(first..) {
            let start = range.start as usize;
            let row = PackedRow { schema, bytes: &bytes[start..] };
            let is_taken = visitor.try_fast_path(
                range,
                first_line + index as u64,
                #[inline(always)]
                |nth| fields[nth].get(index, row, start).plain(bytes),
            );
            if !is_taken {
                return index;
            }
        }
        self.ranges.len()
    }
}

/// Returns the cell of a value that is packed as JSON.
pub(crate) fn json_cell(bytes: &[u8], value: Option<ByteRange>) -> Cell {
    let Some(ByteRange { start, end }) = value else { return NULL };
    let parsed = Parser::new(&bytes[..end as usize], start as usize, false).value(1);
    // Should a library have written something that is not JSON, it still counts as a text.
    parsed.unwrap_or(Cell { range: ByteRange { start, end }, form: CellForm::Text })
}
