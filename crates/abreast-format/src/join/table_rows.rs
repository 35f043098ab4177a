//! Writes a join's rows with fixed columns, for CSV and Parquet.
//!
//! A record whose columns are exactly those of the output is copied without being parsed again, if it is CSV and so
//! is the output, or if it is packed and the output is binary.

use std::collections::HashMap;
use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{Side, Sides};

use super::cell_writer::{CellFormat, CellWriter};
use super::encoder::{RejectedRow, records};
use super::{OutputFormat, OutputStream, OutputStyle, RecordView, UnknownMember};
use crate::annotated::RecordParts;
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::csv::RowReader;
use crate::json::write_compact;
use crate::scan::nested_fields;
use crate::typed::{
    PackedRow, RowSchema, ValueKind, json_cell, record_text, write_fixed, write_fixed_as_json,
};
use crate::{Origin, Syntax};

/// One side's columns in the output.
#[derive(Clone, Debug, Default)]
pub struct SideColumns {
    /// The names of the columns.
    pub names: Vec<String>,
    /// For each column, whether it takes JSON values with their type, instead of as text.
    pub is_typed: Vec<bool>,
}

/// What a column of the output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnContent {
    /// The column with this index among the side's [`SideColumns`].
    Field(Side, usize),
    /// Text that abreast adds, such as a source or a reason.
    Text,
    /// A line number.
    Line,
    /// An exact number of seconds.
    Seconds,
}

/// The names and contents of a stream's columns.
pub type Header = Vec<(String, ColumnContent)>;

/// How one partition's records map to the output columns of its side.
#[derive(Debug)]
enum Projection {
    /// The record is CSV with the output's columns and dialect, and is copied as it is.
    Verbatim,
    /// The record is CSV. For each output column, this has the index of the partition's column, if any.
    Columns(Vec<Option<usize>>),
    /// The record is JSON or packed, and its members are matched to the columns by name.
    Members,
}

#[derive(Clone, Debug)]
pub(super) struct TableRowWriter {
    style: OutputStyle,
    pub format: CellFormat,
    origins: Arc<[Origin]>,
    /// One projection for each partition.
    projections: Arc<[Projection]>,
    columns: Arc<Sides<SideColumns>>,
    /// The index of each side's output columns by name.
    column_numbers: Arc<Sides<HashMap<String, usize>>>,
    /// For each side, the latest schema that had exactly the output's columns.
    fitting_schemas: Sides<Option<&'static RowSchema>>,
    /// A buffer for the offsets of CSV fields, reused from row to row.
    scratch: Vec<u32>,
    /// A buffer for the text of a packed value.
    value_text: Vec<u8>,
}

impl TableRowWriter {
    pub fn new(style: OutputStyle, origins: &Arc<[Origin]>, columns: Sides<SideColumns>) -> Self {
        let may_copy = style.format == OutputFormat::Csv && !style.escape_formulas;
        let project = |origin: &Origin| match (&origin.layout.syntax, &columns[origin.side].names) {
            (Syntax::Json(_), _) => Projection::Members,
            (Syntax::Csv(table), names)
                if may_copy && table.delimiter == b',' && !table.padded && table.columns == *names =>
            {
                Projection::Verbatim
            }
            (Syntax::Csv(table), names) => Projection::Columns(table.numbers_among(names)),
        };
        TableRowWriter {
            style,
            format: CellFormat::of(style),
            fitting_schemas: Sides::default(),
            origins: Arc::clone(origins),
            projections: origins.iter().map(project).collect(),
            column_numbers: Arc::new(Sides::from_fn(|side| {
                columns[side].names.iter().cloned().zip(0..).collect()
            })),
            columns: Arc::new(columns),
            scratch: Vec::new(),
            value_text: Vec::new(),
        }
    }

    pub fn header(&self, OutputStream { kind, side }: OutputStream) -> Header {
        let is_pair = matches!(kind, Kind::Matched | Kind::Mismatched | Kind::Corrected);
        let side = side.unwrap_or(if kind == Kind::Pending { Side::Left } else { Side::Right });
        let sides = if is_pair { &Side::BOTH[..] } else { &[side] };
        let named = |side: Side, name: &str| if is_pair { format!("{side}_{name}") } else { name.to_owned() };
        let fields = |&side: &Side| {
            self.columns[side]
                .names
                .iter()
                .enumerate()
                .map(move |(number, name)| (named(side, name), ColumnContent::Field(side, number)))
        };
        let mut header: Header = sides.iter().flat_map(fields).collect();
        let mut added = Header::new();
        if is_pair {
            added.push(("delay".to_owned(), ColumnContent::Seconds));
        }
        if shows_corrects(kind) {
            added.push(("corrects".to_owned(), ColumnContent::Text));
        }
        if self.shows_fields(kind) {
            added.push(("fields".to_owned(), ColumnContent::Text));
        }
        if self.style.shows_position(kind) {
            for &side in sides {
                added.push((named(side, "source"), ColumnContent::Text));
                added.push((named(side, "line"), ColumnContent::Line));
            }
        }
        if kind == Kind::Late {
            added.push(("late_by".to_owned(), ColumnContent::Seconds));
        }
        // If the input has a column of the same name, the added column gets a prefix, as in `abreast_line`.
        for (mut name, content) in added {
            while header.iter().any(|(taken, _)| *taken == name) {
                name.insert_str(0, "abreast_");
            }
            header.push((name, content));
        }
        header
    }

    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        fields: &str,
    ) -> Result<(), Box<UnknownMember>> {
        let mut cells = CellWriter::new(out, self.format);
        for (side, record) in records(row) {
            let record = RecordView { text: RecordParts::of(record.text).own(), ..record };
            if let Projection::Verbatim = self.projections[record.partition as usize] {
                cells.verbatim(record.text);
            } else if let Some(packed) = PackedRow::of(record.text)
                && self.fits_columns(side, packed.schema)
            {
                self.write_packed(&mut cells, side, packed);
            } else {
                self.write_projected(&mut cells, record)?;
            }
        }
        if let Some(delay) = row.delay {
            cells.seconds(delay.as_nanos().into());
        }
        if shows_corrects(row.kind) {
            cells.optional_text(row.corrects.map(Kind::name));
        }
        if self.shows_fields(row.kind) {
            cells.optional_text(row.disagrees.then_some(fields));
        }
        if self.style.shows_position(row.kind) {
            for (_, record) in records(row) {
                cells.text(self.origins[record.partition as usize].name.as_bytes());
                cells.integer(record.line);
            }
        }
        if let Some(late_by) = row.late_by {
            cells.seconds(late_by.as_nanos() as i128);
        }
        cells.end();
        Ok(())
    }

    #[inline(always)]
    fn shows_fields(&self, kind: Kind) -> bool {
        self.style.compares && matches!(kind, Kind::Mismatched | Kind::Corrected)
    }

    /// Whether a schema has exactly the side's columns in the output, and at least one.
    #[inline(always)]
    fn fits_columns(&mut self, side: Side, schema: &'static RowSchema) -> bool {
        if self.fitting_schemas[side] != Some(schema) {
            let names = &self.columns[side].names;
            if names.is_empty() || !schema.columns.iter().map(|column| &column.name).eq(names) {
                return false;
            }
            self.fitting_schemas[side] = Some(schema);
        }
        true
    }

    /// Writes a record that [fits the columns](Self::fits_columns).
    #[inline]
    fn write_packed(&mut self, cells: &mut CellWriter<'_>, side: Side, record: PackedRow<'_>) {
        if self.format == CellFormat::Binary {
            return cells.verbatim(record.bytes);
        }
        let text = &mut self.value_text;
        let columns = record.schema.kinds().zip(&self.columns[side].is_typed);
        for (value, (kind, &is_typed)) in record.values().zip(columns) {
            text.clear();
            match (value, kind) {
                (None, _) => cells.null(),
                (Some(value), ValueKind::Text) => cells.text(value),
                (Some(json), ValueKind::Json) => {
                    write_cell(cells, json_cell(json, Some(ByteRange::new(0, json.len()))), json, is_typed);
                }
                (Some(value), _) if is_typed => {
                    write_fixed_as_json(text, kind, value);
                    cells.typed(text);
                }
                (Some(value), _) => {
                    write_fixed(text, kind, value);
                    cells.text(text);
                }
            }
        }
    }

    fn write_projected(
        &mut self,
        cells: &mut CellWriter<'_>,
        record: RecordView<'_>,
    ) -> Result<(), Box<UnknownMember>> {
        let partition = record.partition as usize;
        let text = &*record_text(record.text);
        let Origin { side, layout, .. } = &self.origins[partition];
        if let (Projection::Columns(columns), Syntax::Csv(table)) =
            (&self.projections[partition], &layout.syntax)
        {
            let mut rows = RowReader::reuse(std::mem::take(&mut self.scratch), text, table);
            rows.next_row();
            for column in columns {
                write_cell(cells, column.map(|column| rows.cell(column)).unwrap_or_default(), text, false);
            }
            self.scratch = rows.into_buffer();
            return Ok(());
        }
        let mut values = vec![Cell::default(); self.columns[*side].names.len()];
        for (name, cell) in nested_fields(text, 0) {
            let name = String::from_utf8_lossy(&name);
            let Some(&column) = self.column_numbers[*side].get(&*name) else {
                return Err(Box::new(UnknownMember {
                    partition,
                    line: record.line,
                    name: name.into_owned(),
                }));
            };
            values[column] = cell;
        }
        for (value, &is_typed) in values.into_iter().zip(&self.columns[*side].is_typed) {
            write_cell(cells, value, text, is_typed);
        }
        Ok(())
    }
}

fn write_cell(cells: &mut CellWriter<'_>, cell: Cell, record: &[u8], is_typed: bool) {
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

fn shows_corrects(kind: Kind) -> bool {
    matches!(kind, Kind::Corrected | Kind::Superseded)
}

pub(super) fn rejected_header() -> Header {
    let content = |name| if name == "line" { ColumnContent::Line } else { ColumnContent::Text };
    ["side", "source", "line", "reason", "text", "hex"].map(|name| (name.to_owned(), content(name))).into()
}

pub(super) fn write_rejected(mut cells: CellWriter<'_>, rejected: &RejectedRow<'_>) {
    let RejectedRow { side, source, line, reason, text, hex } = *rejected;
    cells.text(side.name().as_bytes());
    cells.text(source.as_bytes());
    cells.integer(line);
    cells.text(reason.as_bytes());
    cells.text(text.as_bytes());
    cells.optional_text(hex);
    cells.end();
}
