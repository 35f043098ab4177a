//! Rows as CSV. A record whose columns are the output's goes out as the bytes that came in.

use std::collections::HashMap;
use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{Side, Sides};

use super::encoder::{Rejected, records};
use super::{Stream, Style, UnknownMember, View};
use crate::cell::Cell;
use crate::csv::{Rows, write_field};
use crate::json::{write_compact, write_seconds};
use crate::scan::nested_fields;
use crate::{Origin, Syntax};

pub(super) const REJECTED_HEADER: &[u8] = b"side,source,line,reason,text,hex\n";

/// How one partition's records become the columns of its side.
#[derive(Debug)]
enum Projection {
    Verbatim,
    /// For each column of the output, the partition's column.
    Columns(Vec<Option<usize>>),
    Members,
}

#[derive(Clone, Debug)]
pub(super) struct CsvRows {
    style: Style,
    origins: Arc<[Origin]>,
    projections: Arc<[Projection]>,
    columns: Arc<Sides<Vec<String>>>,
    column_numbers: Arc<Sides<HashMap<String, usize>>>,
    scratch: Vec<u32>,
}

impl CsvRows {
    pub fn new(style: Style, origins: &Arc<[Origin]>, columns: &Sides<Vec<String>>) -> Self {
        let project = |origin: &Origin| match &origin.layout.syntax {
            Syntax::Json(_) => Projection::Members,
            Syntax::Csv(table)
                if table.delimiter == b',' && !table.padded && table.columns == columns[origin.side] =>
            {
                Projection::Verbatim
            }
            Syntax::Csv(table) => Projection::Columns(table.numbers_among(&columns[origin.side])),
        };
        CsvRows {
            style,
            origins: Arc::clone(origins),
            projections: origins.iter().map(project).collect(),
            columns: Arc::new(columns.clone()),
            column_numbers: Arc::new(Sides::from_fn(|side| columns[side].iter().cloned().zip(0..).collect())),
            scratch: Vec::new(),
        }
    }

    pub fn header(&self, Stream { kind, side }: Stream) -> Vec<u8> {
        let is_pair = matches!(kind, Kind::Matched | Kind::Corrected);
        let side = side.unwrap_or(if kind == Kind::Pending { Side::Left } else { Side::Right });
        let sides = if is_pair { &Side::BOTH[..] } else { &[side] };
        let named = |side: Side, name: &str| if is_pair { format!("{side}_{name}") } else { name.to_owned() };
        let mut names: Vec<String> = sides
            .iter()
            .flat_map(|&side| self.columns[side].iter().map(move |name| named(side, name)))
            .collect();
        let mut ours = Vec::from_iter(is_pair.then(|| "delay".to_owned()));
        ours.extend(shows_corrects(kind).then(|| "corrects".to_owned()));
        if self.style.shows_position(kind) {
            ours.extend(sides.iter().flat_map(|&side| [named(side, "source"), named(side, "line")]));
        }
        ours.extend((kind == Kind::Late).then(|| "late_by".to_owned()));
        for mut name in ours {
            while names.contains(&name) {
                name.insert_str(0, "abreast_");
            }
            names.push(name);
        }
        let mut header = Vec::new();
        names.iter().for_each(|name| write_text(&mut header, name.as_bytes()));
        end_row(&mut header);
        header
    }

    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<View<'_>, View<'_>>,
    ) -> Result<(), Box<UnknownMember>> {
        for (_, record) in records(row) {
            if let Projection::Verbatim = self.projections[record.partition as usize] {
                out.extend_from_slice(record.text);
                out.push(b',');
            } else {
                self.write_projected(out, record)?;
            }
        }
        if let Some(delay) = row.delay {
            write_seconds(out, delay.as_nanos().into());
            out.push(b',');
        }
        if shows_corrects(row.kind) {
            write_text(out, row.corrects.map_or("", Kind::name).as_bytes());
        }
        if self.style.shows_position(row.kind) {
            for (_, record) in records(row) {
                write_text(out, self.origins[record.partition as usize].name.as_bytes());
                write_text(out, itoa::Buffer::new().format(record.line).as_bytes());
            }
        }
        if let Some(late_by) = row.late_by {
            write_seconds(out, late_by.as_nanos() as i128);
            out.push(b',');
        }
        end_row(out);
        Ok(())
    }

    fn write_projected(&mut self, out: &mut Vec<u8>, record: View<'_>) -> Result<(), Box<UnknownMember>> {
        let (partition, text) = (record.partition as usize, record.text);
        let Origin { side, layout, .. } = &self.origins[partition];
        if let (Projection::Columns(columns), Syntax::Csv(table)) =
            (&self.projections[partition], &layout.syntax)
        {
            let mut rows = Rows::reuse(std::mem::take(&mut self.scratch), text, table);
            rows.next_row();
            for column in columns {
                write_text(out, &column.map(|column| rows.cell(column)).unwrap_or_default().text(text));
            }
            self.scratch = rows.into_memory();
            return Ok(());
        }
        let mut cells = vec![Cell::default(); self.columns[*side].len()];
        for (name, cell) in nested_fields(text, 0) {
            let name = String::from_utf8_lossy(&name);
            let Some(&column) = self.column_numbers[*side].get(&*name) else {
                return Err(Box::new(UnknownMember {
                    partition,
                    line: record.line,
                    name: name.into_owned(),
                }));
            };
            cells[column] = cell;
        }
        for cell in cells {
            if cell.is_nested() {
                let mut compact = Vec::new();
                write_compact(&mut compact, cell.extent.of(text));
                write_text(out, &compact);
            } else {
                write_text(out, String::from_utf8_lossy(&cell.text(text)).as_bytes());
            }
        }
        Ok(())
    }
}

fn shows_corrects(kind: Kind) -> bool {
    matches!(kind, Kind::Corrected | Kind::Superseded)
}

/// Every field is followed by a comma, and the last of these becomes the end of the row.
fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    write_field(out, text);
    out.push(b',');
}

#[inline(always)]
fn end_row(out: &mut [u8]) {
    if let Some(last) = out.last_mut() {
        *last = b'\n';
    }
}

pub(super) fn write_rejected(out: &mut Vec<u8>, rejected: &Rejected<'_>) {
    let Rejected { side, source, line, reason, text, hex } = *rejected;
    for field in [side.name(), source, itoa::Buffer::new().format(line), reason, text, hex.unwrap_or("")] {
        write_text(out, field.as_bytes());
    }
    end_row(out);
}
