//! Rows under a header. A CSV record whose columns are the output's goes out as the bytes that came in.

use std::collections::HashMap;
use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{Side, Sides};

use super::cells::Cells;
use super::encoder::{Rejected, records};
use super::{OutputFormat, Stream, Style, UnknownMember, View};
use crate::cell::{Cell, Form};
use crate::csv::Rows;
use crate::json::write_compact;
use crate::scan::nested_fields;
use crate::{Origin, Syntax};

/// One side's columns in the output.
#[derive(Clone, Debug, Default)]
pub struct SideColumns {
    /// Their names.
    pub names: Vec<String>,
    /// For each, whether it takes JSON values as they are, and not their text.
    pub is_typed: Vec<bool>,
}

/// What a column of the output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A side's column with this number.
    Field(Side, usize),
    /// Text of ours.
    Text,
    /// A line number.
    Line,
    /// An exact number of seconds.
    Seconds,
}

/// The names and contents of a stream's columns.
pub type Header = Vec<(String, Content)>;

/// How one partition's records become the columns of its side.
#[derive(Debug)]
enum Projection {
    Verbatim,
    /// For each column of the output, the partition's column.
    Columns(Vec<Option<usize>>),
    Members,
}

#[derive(Clone, Debug)]
pub(super) struct TableRows {
    style: Style,
    origins: Arc<[Origin]>,
    projections: Arc<[Projection]>,
    columns: Arc<Sides<SideColumns>>,
    column_numbers: Arc<Sides<HashMap<String, usize>>>,
    scratch: Vec<u32>,
}

impl TableRows {
    pub fn new(style: Style, origins: &Arc<[Origin]>, columns: Sides<SideColumns>) -> Self {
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
        TableRows {
            style,
            origins: Arc::clone(origins),
            projections: origins.iter().map(project).collect(),
            column_numbers: Arc::new(Sides::from_fn(|side| {
                columns[side].names.iter().cloned().zip(0..).collect()
            })),
            columns: Arc::new(columns),
            scratch: Vec::new(),
        }
    }

    pub fn header(&self, Stream { kind, side }: Stream) -> Header {
        let is_pair = matches!(kind, Kind::Matched | Kind::Mismatched | Kind::Corrected);
        let side = side.unwrap_or(if kind == Kind::Pending { Side::Left } else { Side::Right });
        let sides = if is_pair { &Side::BOTH[..] } else { &[side] };
        let named = |side: Side, name: &str| if is_pair { format!("{side}_{name}") } else { name.to_owned() };
        let fields = |&side: &Side| {
            self.columns[side]
                .names
                .iter()
                .enumerate()
                .map(move |(number, name)| (named(side, name), Content::Field(side, number)))
        };
        let mut header: Header = sides.iter().flat_map(fields).collect();
        let mut ours = Vec::from_iter(is_pair.then(|| ("delay".to_owned(), Content::Seconds)));
        ours.extend(shows_corrects(kind).then(|| ("corrects".to_owned(), Content::Text)));
        ours.extend(self.shows_fields(kind).then(|| ("fields".to_owned(), Content::Text)));
        if self.style.shows_position(kind) {
            ours.extend(sides.iter().flat_map(|&side| {
                [(named(side, "source"), Content::Text), (named(side, "line"), Content::Line)]
            }));
        }
        ours.extend((kind == Kind::Late).then(|| ("late_by".to_owned(), Content::Seconds)));
        for (mut name, content) in ours {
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
        row: &Row<View<'_>, View<'_>>,
        fields: &str,
    ) -> Result<(), Box<UnknownMember>> {
        let mut cells = Cells::new(out, self.style);
        for (_, record) in records(row) {
            match self.projections[record.partition as usize] {
                Projection::Verbatim => cells.verbatim(record.text),
                _ => self.write_projected(&mut cells, record)?,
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

    fn write_projected(&mut self, cells: &mut Cells<'_>, record: View<'_>) -> Result<(), Box<UnknownMember>> {
        let (partition, text) = (record.partition as usize, record.text);
        let Origin { side, layout, .. } = &self.origins[partition];
        if let (Projection::Columns(columns), Syntax::Csv(table)) =
            (&self.projections[partition], &layout.syntax)
        {
            let mut rows = Rows::reuse(std::mem::take(&mut self.scratch), text, table);
            rows.next_row();
            for column in columns {
                write_cell(cells, column.map(|column| rows.cell(column)).unwrap_or_default(), text, false);
            }
            self.scratch = rows.into_memory();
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
        values
            .into_iter()
            .zip(&self.columns[*side].is_typed)
            .for_each(|(value, &is_typed)| write_cell(cells, value, text, is_typed));
        Ok(())
    }
}

fn write_cell(cells: &mut Cells<'_>, cell: Cell, record: &[u8], is_typed: bool) {
    match cell.form {
        Form::Absent | Form::Null => cells.nothing(),
        _ if is_typed => cells.typed(cell.as_json().of(record)),
        Form::Object | Form::Array => {
            let mut compact = Vec::new();
            write_compact(&mut compact, cell.extent.of(record));
            cells.text(&compact);
        }
        // Half a surrogate pair is not text.
        Form::JsonEscaped => cells.text(String::from_utf8_lossy(&cell.text(record)).as_bytes()),
        _ => cells.text(&cell.text(record)),
    }
}

fn shows_corrects(kind: Kind) -> bool {
    matches!(kind, Kind::Corrected | Kind::Superseded)
}

pub(super) fn rejected_header() -> Header {
    let content = |name| if name == "line" { Content::Line } else { Content::Text };
    ["side", "source", "line", "reason", "text", "hex"].map(|name| (name.to_owned(), content(name))).into()
}

pub(super) fn write_rejected(mut cells: Cells<'_>, rejected: &Rejected<'_>) {
    let Rejected { side, source, line, reason, text, hex } = *rejected;
    [side.name(), source].into_iter().for_each(|text| cells.text(text.as_bytes()));
    cells.integer(line);
    [Some(reason), Some(text), hex].into_iter().for_each(|text| cells.optional_text(text));
    cells.end();
}
