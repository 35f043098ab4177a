//! Walks the rows of a block of CSV.

use super::{RecordFault, RecordVisitor, is_utf8};
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::csv::{self, Grid, GridRow, GridRows};
use crate::detect::BOM;
use crate::text::{is_space, trim};
use crate::{Block, CsvLayout};

#[inline]
pub(super) fn scan(block: &Block, table: &CsvLayout, names: &[String], visitor: &mut impl RecordVisitor) {
    let bytes = &block.bytes[..];
    let is_ascii = bytes.is_ascii();
    let columns = table.columns_named(names.iter());
    let mut general = GeneralCsvScanner {
        bytes,
        table,
        is_all_utf8: is_ascii || is_utf8(bytes),
        cells: vec![Cell::default(); names.len()],
        columns,
    };
    // A byte order mark may start a repeated header, which only the general path recognises.
    let fast_path_columns = visitor
        .fast_path_fields()
        .filter(|_| is_ascii || (general.is_all_utf8 && memchr::memmem::find(bytes, BOM).is_none()))
        .and_then(|fields| {
            let [first, second, third] = fields.map(|field| general.columns[field]);
            Some([first?, second?, third?])
        });
    let grid = if table.columns.is_empty() { None } else { Grid::new(bytes, table, block.lines) };
    let Some(grid) = grid else {
        return general.scan(ByteRange::new(0, bytes.len()), block.first_line, visitor);
    };
    let header = RepeatedHeaderTest::new(table);
    let mut rows = grid.rows();
    let mut line = block.first_line;
    loop {
        if let Some(columns) = fast_path_columns.filter(|_| visitor.is_ready_for_fast_path()) {
            let taken = scan_fast_path(rows, line, columns, &header, visitor);
            rows.skip(taken);
            line += taken as u64;
        }
        let Some(row) = rows.next() else { return };
        general.scan_grid_row(row, line, visitor);
        line += 1;
    }
}

/// A cheap test for rows that may be a repeated header, even one with its columns in another order. Such rows
/// occur when files have been concatenated.
struct RepeatedHeaderTest {
    length: usize,
    /// The bytes that a repeated header can start with.
    first_bytes: Vec<u8>,
}

impl RepeatedHeaderTest {
    fn new(table: &CsvLayout) -> Self {
        let names = table.columns.iter().map(String::as_bytes);
        let possible_starts = names.chain([&table.header[..], b"\""]);
        let first_bytes = possible_starts.filter_map(<[u8]>::first).copied().collect();
        RepeatedHeaderTest { length: table.header.len(), first_bytes }
    }
}

/// Passes rows to the visitor's fast path until one needs the general path, and returns how many it passed.
/// The function is not inlined, so that its loop has the registers to itself.
#[inline(never)]
fn scan_fast_path(
    mut rows: GridRows<'_>,
    first_line: u64,
    columns: [usize; 3],
    header: &RepeatedHeaderTest,
    visitor: &mut impl RecordVisitor,
) -> usize {
    let mut line = first_line;
    while let Some(row) = rows.next() {
        let may_be_header = row.text.len() == header.length
            && row.first_byte().is_some_and(|byte| header.first_bytes.contains(&byte));
        if may_be_header
            || !visitor.try_fast_path(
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

/// The general path, which reads any row and reports the faults of an unreadable one.
struct GeneralCsvScanner<'a> {
    bytes: &'a [u8],
    table: &'a CsvLayout,
    /// Whether the whole block is valid UTF-8, so that rows need no check of their own.
    is_all_utf8: bool,
    /// The column of each field that the job names, if the header has it.
    columns: Vec<Option<usize>>,
    /// The value of each of those fields in the latest record.
    cells: Vec<Cell>,
}

impl GeneralCsvScanner<'_> {
    /// Whether a row with the right number of fields is surely a record, and neither blank nor a repeated header.
    #[inline(always)]
    fn is_surely_record(&self, text: ByteRange) -> bool {
        let starts_plainly = |&byte: &u8| byte != self.table.delimiter && !is_space(byte) && byte != BOM[0];
        self.is_all_utf8
            && text.len() != self.table.header.len()
            && text.slice(self.bytes).first().is_some_and(starts_plainly)
    }

    /// As [`scan`](Self::scan), for one row whose fields have been found already.
    #[inline(never)]
    fn scan_grid_row(&mut self, row: GridRow<'_>, line: u64, visitor: &mut impl RecordVisitor) {
        if !self.is_surely_record(row.text) {
            return self.scan(row.with_ending(), line, visitor);
        }
        for (cell, column) in self.cells.iter_mut().zip(&self.columns) {
            if let Some(column) = *column {
                *cell = csv::cell(self.bytes, row.field(column));
            }
        }
        visitor.record(row.text, line, &self.cells);
    }

    #[inline(never)]
    fn scan(&mut self, range: ByteRange, mut next_line: u64, visitor: &mut impl RecordVisitor) {
        let table = self.table;
        let mut rows =
            csv::RowReader::of(&self.bytes[..range.end as usize], table).starting_at(range.start as usize);
        while let Some(mut row) = rows.next_row() {
            let line = next_line;
            next_line += 1 + u64::from(row.inner_lines);
            if row.inner_lines > 0 {
                let rest = &self.bytes[rows.position()..range.end as usize];
                if let Some((escaped_lines, length)) = csv::read_line_correction(rest, row.inner_lines) {
                    next_line -= u64::from(escaped_lines);
                    rows.move_to(rows.position() + length);
                } else if looks_like_several_rows(row.text.slice(self.bytes), table) {
                    visitor.swallowed_rows(row.text.slice(self.bytes), line);
                }
            }
            let is_plain =
                rows.len() == table.columns.len() && !row.has_open_quote && self.is_surely_record(row.text);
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

    /// Examines a row that might be blank, a repeated header or unreadable. Returns the range of the row's
    /// record, or `None` if the row is to be skipped.
    #[inline(never)]
    fn examine(
        &self,
        rows: &csv::RowReader<'_>,
        row: csv::CsvRow,
        table: &CsvLayout,
    ) -> Result<Option<ByteRange>, RecordFault> {
        let text = row.text.slice(self.bytes);
        let expected = table.columns.len();
        let without_bom = text.strip_prefix(BOM).unwrap_or(text);
        if rows.is_blank_from(0) || (!table.header.is_empty() && without_bom == table.header) {
            return Ok(None);
        }
        if row.has_open_quote {
            return Err(RecordFault::OpenQuote);
        }
        if rows.len() < expected || !rows.is_blank_from(expected) {
            return Err(RecordFault::Ragged { found: rows.len(), expected });
        }
        if !self.is_all_utf8 && !is_utf8(text) {
            return Err(RecordFault::NotText);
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
                return Err(RecordFault::HeaderChanged);
            }
        }
        // Delimiters after the last column are not part of the record.
        Ok(Some(ByteRange { start: row.text.start, end: rows.field(expected - 1).end }))
    }
}

/// Whether each line of a record would be a whole row if quotes were ordinary characters. That happens when a program
/// that does not quote writes one value that starts with a quote, and a later one that ends with one.
#[cold]
fn looks_like_several_rows(record: &[u8], table: &CsvLayout) -> bool {
    let record = record.strip_prefix(b"\"").unwrap_or(record);
    let starts_with_digit = |line: &[u8]| line.first().is_some_and(u8::is_ascii_digit);
    let is_whole_row = |line: &[u8]| {
        memchr::memchr_iter(table.delimiter, line).count() + 1 == table.columns.len()
            && starts_with_digit(line) == starts_with_digit(record)
    };
    table.columns.len() > 1 && record.split(|&byte| byte == b'\n').all(is_whole_row)
}
