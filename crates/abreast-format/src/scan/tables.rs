//! Walks the rows of a block of CSV.

use super::{Fault, Visitor, is_text};
use crate::cell::Cell;
use crate::csv::{self, Grid, GridRows};
use crate::detect::BOM;
use crate::text::{Extent, is_space, trim};
use crate::{Block, Table};

#[inline]
pub(super) fn scan(block: &Block, table: &Table, names: &[String], visitor: &mut impl Visitor) {
    let bytes = &block.bytes[..];
    let is_ascii = bytes.is_ascii();
    let columns: Vec<Option<usize>> = names.iter().map(|name| table.column(name)).collect();
    let mut careful = Careful {
        bytes,
        table,
        all_text: is_ascii || is_text(bytes),
        cells: vec![Cell::default(); names.len()],
        columns,
    };
    let quick_columns = visitor
        .quick_fields()
        .filter(|_| is_ascii || (careful.all_text && memchr::memmem::find(bytes, BOM).is_none()))
        .and_then(|fields| {
            let [first, second, third] = fields.map(|field| careful.columns[field]);
            Some([first?, second?, third?])
        });
    let Some((columns, grid)) =
        quick_columns.and_then(|columns| Some((columns, Grid::new(bytes, table, block.lines)?)))
    else {
        return careful.scan(Extent::new(0, bytes.len()), block.first_line, visitor);
    };
    let first_bytes = table
        .columns
        .iter()
        .map(String::as_bytes)
        .chain([&table.header[..], b"\""])
        .filter_map(<[u8]>::first);
    let header = Header { length: table.header.len(), first_bytes: first_bytes.copied().collect() };
    let (mut rows, mut line) = (grid.rows(), block.first_line);
    loop {
        if visitor.is_ready_for_quick() {
            let taken = scan_quickly(rows, line, columns, &header, visitor);
            rows.skip(taken);
            line += taken as u64;
        }
        let Some(row) = rows.next() else { return };
        careful.scan(row.with_ending(), line, visitor);
        line += 1;
    }
}

/// What a header that comes again would look like, even with its columns in another order.
struct Header {
    length: usize,
    first_bytes: Vec<u8>,
}

/// Goes on up to the first row that needs care, and returns how many it took. It is a function of its
/// own to keep its registers.
#[inline(never)]
fn scan_quickly(
    mut rows: GridRows<'_>,
    first_line: u64,
    columns: [usize; 3],
    header: &Header,
    visitor: &mut impl Visitor,
) -> usize {
    let mut line = first_line;
    while let Some(row) = rows.next() {
        let may_be_header = row.text.len() == header.length
            && row.first_byte().is_some_and(|byte| header.first_bytes.contains(&byte));
        if may_be_header
            || !visitor.quick(
                row.text,
                line,
                #[inline(always)]
                |nth| row.plain(columns[nth]),
            )
        {
            break;
        }
        line += 1;
    }
    (line - first_line) as usize
}

struct Careful<'a> {
    bytes: &'a [u8],
    table: &'a Table,
    all_text: bool,
    columns: Vec<Option<usize>>,
    cells: Vec<Cell>,
}

impl Careful<'_> {
    #[inline(never)]
    fn scan(&mut self, stretch: Extent, mut next_line: u64, visitor: &mut impl Visitor) {
        let table = self.table;
        let mut rows =
            csv::Rows::of(&self.bytes[..stretch.end as usize], table).starting_at(stretch.start as usize);
        while let Some(mut row) = rows.next_row() {
            let line = next_line;
            next_line += 1 + u64::from(row.inner_lines);
            let starts_plainly = |&byte: &u8| byte != table.delimiter && !is_space(byte) && byte != BOM[0];
            let is_plain = rows.len() == table.columns.len()
                && self.all_text
                && !row.has_open_quote
                && row.text.len() != table.header.len()
                && row.text.of(self.bytes).first().is_some_and(starts_plainly);
            if !is_plain {
                match self.examine(&rows, row, table) {
                    Ok(Some(text)) => row.text = text,
                    Ok(None) => continue,
                    Err(fault) => {
                        visitor.unreadable(row.text, line, fault);
                        continue;
                    }
                }
            }
            for (cell, column) in self.cells.iter_mut().zip(&self.columns) {
                if let Some(column) = *column {
                    *cell = rows.cell(column);
                }
            }
            visitor.record(row.text, line, &self.cells);
        }
    }

    /// The record in a row that might be blank, a repeated header or unreadable.
    #[inline(never)]
    fn examine(&self, rows: &csv::Rows<'_>, row: csv::Row, table: &Table) -> Result<Option<Extent>, Fault> {
        let (text, expected) = (row.text.of(self.bytes), table.columns.len());
        let unmarked = text.strip_prefix(BOM).unwrap_or(text);
        if rows.is_blank_from(0) || (!table.header.is_empty() && unmarked == table.header) {
            return Ok(None);
        }
        if row.has_open_quote {
            return Err(Fault::OpenQuote);
        }
        if rows.len() < expected || !rows.is_blank_from(expected) {
            return Err(Fault::Ragged { found: rows.len(), expected });
        }
        if !self.all_text && !is_text(text) {
            return Err(Fault::NotText);
        }
        let names_a_column = |index| {
            let cell = rows.cell(index).text(self.bytes);
            table.columns.iter().position(|column| column.as_bytes() == trim(&cell))
        };
        if !table.header.is_empty()
            && let Some(mut named) = (0..expected).map(names_a_column).collect::<Option<Vec<_>>>()
            && !named.is_sorted()
        {
            named.sort_unstable();
            if named.into_iter().eq(0..expected) {
                return Err(Fault::HeaderChanged);
            }
        }
        // Separators after the last column are not part of the record.
        Ok(Some(Extent { start: row.text.start, end: rows.field(expected - 1).end }))
    }
}
