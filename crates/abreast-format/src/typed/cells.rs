//! Picks the named fields out of a block of packed rows, a column at a time.

use abreast_core::Timestamp;

use super::schema::{RowSchema, ValueKind};
use super::write::sized;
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
    Each(Vec<Cell>),
}

impl TypedCells {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell {
        match self {
            TypedCells::Same(cell) => *cell,
            TypedCells::Each(cells) => cells[row],
        }
    }
}

impl PackedBlock {
    /// Returns `None` if the block is text.
    pub fn of(block: &Block) -> Option<Self> {
        let schema = RowSchema::of_record(&block.bytes).filter(|_| block.is_packed())?;
        let mut end = 0;
        let next_row = |_| {
            let start = end;
            end += PackedRow { schema, bytes: &block.bytes[start..] }.size();
            ByteRange::new(start, end)
        };
        Some(PackedBlock { schema, ranges: (0..block.lines as usize).map(next_row).collect() })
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
        let values = self.value_ranges(bytes, column);
        TypedCells::Each(match self.schema.columns[column].kind {
            ValueKind::Text => {
                values.map(|value| value.map_or(NULL, |range| Cell { range, form: CellForm::Text })).collect()
            }
            ValueKind::Json => values.map(|value| json_cell(bytes, value)).collect(),
            kind => {
                let mut texts = Vec::new();
                let write_cell = |(row, value): (usize, Option<ByteRange>)| {
                    let Some(value) = value.filter(|_| is_wanted(row)) else { return NULL };
                    let start = bytes.len() + texts.len();
                    let form = write_fixed(&mut texts, kind, value.slice(bytes));
                    Cell::new(start, bytes.len() + texts.len(), form)
                };
                let cells = values.enumerate().map(write_cell).collect();
                bytes.reserve_exact(texts.len());
                bytes.extend_from_slice(&texts);
                cells
            }
        })
    }

    /// Returns where in the block each row's value is, unless it is null.
    #[inline(always)]
    fn value_ranges(&self, bytes: &[u8], column: usize) -> impl Iterator<Item = Option<ByteRange>> {
        let (schema, place) = (self.schema, self.schema.columns[column].place);
        self.ranges.iter().map(move |range| {
            let row = PackedRow { schema, bytes: range.slice(bytes) };
            (!row.is_null(column)).then(|| row.range_at(place).relocated(0, range.start as usize))
        })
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
                Some(values.map(|value| time(i64::from_le_bytes(sized(value?)), unit_nanos)).collect())
            }
            ValueKind::Date if style.zone.is_none() => {
                let day = |value: &[u8]| time(i32::from_le_bytes(sized(value)).into(), 86_400_000_000_000);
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
        for (row, &range) in self.ranges.iter().enumerate() {
            let line = block.first_line + row as u64;
            if let Some(fast_path_fields) = fast_path_fields
                && visitor.is_ready_for_fast_path()
                && visitor.try_fast_path(
                    range,
                    line,
                    #[inline(always)]
                    |nth| fast_path_fields[nth].get(row).plain(&block.bytes),
                )
            {
                continue;
            }
            for (cell, field) in cells.iter_mut().zip(fields) {
                *cell = field.get(row);
            }
            visitor.record(range, line, &cells);
        }
    }
}

/// Returns the cell of a value that is packed as JSON.
pub(crate) fn json_cell(bytes: &[u8], value: Option<ByteRange>) -> Cell {
    let Some(ByteRange { start, end }) = value else { return NULL };
    let parsed = Parser::new(&bytes[..end as usize], start as usize, false).value(1);
    // Should a library have written something that is not JSON, it still counts as a text.
    parsed.unwrap_or(Cell { range: ByteRange { start, end }, form: CellForm::Text })
}
