//! Writes a join's rows with fixed columns, for CSV, Parquet and a workbook.
//!
//! A record whose columns are exactly those of the output is copied without being parsed again, if it is CSV and so
//! is the output, or if it is packed and the output is binary.

use std::collections::HashMap;
use std::sync::Arc;

use abreast_core::join::Row;
use abreast_core::{Amount, Side, Sides};

use super::added_columns::{AddedColumn, AddedValues, added_columns};
use super::cell_writer::{CellFormat, CellWriter, write_cell};
use super::encoder::{RejectedRow, records};
use super::{OutputFormat, OutputStream, OutputStyle, RecordView, RowDetails, RowExtras, UnknownMember};
use crate::annotated::RecordParts;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::compare::RecordRef;
use crate::csv::RowReader;
use crate::money::AmountReader;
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
    /// A line number, or another whole number.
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

/// How one side's amounts get into a workbook.
#[derive(Clone, Debug)]
struct SheetAmount {
    reader: AmountReader,
    /// The side's column that has the amount. A derived or nested amount has none, and is added as a column instead.
    column: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct TableRowWriter {
    style: OutputStyle,
    extras: RowExtras,
    pub format: CellFormat,
    /// The columns after the records' own, for each stream by its index.
    added_columns: Arc<[Vec<AddedColumn>]>,
    /// Set for a workbook, in which amounts are numbers however the input writes them.
    amounts: Option<Sides<SheetAmount>>,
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
    pub fn new(
        style: OutputStyle,
        extras: RowExtras,
        origins: &Arc<[Origin]>,
        columns: Sides<SideColumns>,
    ) -> Self {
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
        let money = extras.money.as_ref().filter(|_| style.format == OutputFormat::Xlsx);
        let amounts = money.map(|money| {
            Sides::from_fn(|side| {
                let is_amount = |name: &String| name.eq_ignore_ascii_case(&money.amount[side]);
                let column = columns[side].names.iter().position(is_amount);
                SheetAmount { reader: money.reader(side), column: column.filter(|_| !money.is_derived[side]) }
            })
        });
        let adds_amount =
            Sides::from_fn(|side| amounts.as_ref().is_some_and(|each| each[side].column.is_none()));
        let mut added = vec![Vec::new(); OutputStream::COUNT];
        for (stream, _) in style.files() {
            added[stream.index()] = added_columns(stream, style, &extras, adds_amount);
        }
        TableRowWriter {
            style,
            extras,
            added_columns: added.into(),
            amounts,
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

    pub fn header(&self, stream: OutputStream) -> Header {
        let mut header = Header::new();
        for &side in stream.sides() {
            for (number, name) in self.columns[side].names.iter().enumerate() {
                header.push((stream.column_name(side, name), ColumnContent::Field(side, number)));
            }
        }
        // If the input has a column of the same name, the added column gets a prefix, as in `abreast_line`.
        for column in &self.added_columns[stream.index()] {
            let (mut name, content) = column.name_and_content(stream);
            while header.iter().any(|(taken, _)| *taken == name) {
                name.insert_str(0, "abreast_");
            }
            header.push((name, content));
        }
        header
    }

    pub fn flag_columns(&self, stream: OutputStream) -> Vec<usize> {
        let field_count: usize = stream.sides().iter().map(|&side| self.columns[side].names.len()).sum();
        let added = (field_count..).zip(&self.added_columns[stream.index()]);
        added.filter(|(_, column)| column.is_flag()).map(|(index, _)| index).collect()
    }

    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        details: RowDetails<'_>,
    ) -> Result<(), Box<UnknownMember>> {
        let mut cells = CellWriter::new(out, self.format);
        let mut amounts = Sides::new(None, None);
        for (side, whole) in records(row) {
            let record = RecordView { text: RecordParts::of(whole.text).own(), ..whole };
            if let Projection::Verbatim = self.projections[record.partition as usize] {
                cells.verbatim(record.text);
            } else if let Some(sheet_amounts) = &mut self.amounts {
                let SheetAmount { reader, column } = &mut sheet_amounts[side];
                let layout = &self.origins[record.partition as usize].layout;
                amounts[side] = reader.amount(RecordRef { layout, text: whole.text });
                let amount_cell = column.zip(amounts[side]);
                self.write_projected(&mut cells, record, amount_cell)?;
            } else if let Some(packed) = PackedRow::of(record.text)
                && self.fits_columns(side, packed.schema)
            {
                self.write_packed(&mut cells, side, packed);
            } else {
                self.write_projected(&mut cells, record, None)?;
            }
        }
        let side = if row.left.is_some() { Side::Left } else { Side::Right };
        let stream = self.style.stream_under(row.kind, side, self.extras.has_revisions);
        match (&self.added_columns[stream.index()][..], row.delay) {
            // These are nearly all the rows of most joins.
            ([AddedColumn::Delay], Some(delay)) => cells.seconds(delay.as_nanos().into()),
            (columns, _) => {
                let values = AddedValues {
                    row,
                    details,
                    style: self.style,
                    extras: &self.extras,
                    origins: &self.origins,
                    amounts: &amounts,
                };
                values.write(&mut cells, columns);
            }
        }
        cells.end();
        Ok(())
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

    /// `amount_cell` has the index of a column to write as a number, and that number.
    fn write_projected(
        &mut self,
        cells: &mut CellWriter<'_>,
        record: RecordView<'_>,
        amount_cell: Option<(usize, Amount)>,
    ) -> Result<(), Box<UnknownMember>> {
        let partition = record.partition as usize;
        let text = &*record_text(record.text);
        let Origin { side, layout, .. } = &self.origins[partition];
        let mut write_column = |column: usize, cell: Cell, is_typed: bool| match amount_cell {
            Some((amount_column, amount)) if amount_column == column => {
                cells.typed(amount.to_string().as_bytes())
            }
            _ => write_cell(cells, cell, text, is_typed),
        };
        if let (Projection::Columns(columns), Syntax::Csv(table)) =
            (&self.projections[partition], &layout.syntax)
        {
            let mut rows = RowReader::reuse(std::mem::take(&mut self.scratch), text, table);
            rows.next_row();
            for (column, own_column) in columns.iter().enumerate() {
                write_column(column, own_column.map(|own| rows.cell(own)).unwrap_or_default(), false);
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
        for (column, (value, &is_typed)) in values.into_iter().zip(&self.columns[*side].is_typed).enumerate()
        {
            write_column(column, value, is_typed);
        }
        Ok(())
    }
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
