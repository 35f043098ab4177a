//! Walks the records of a block, whatever its syntax, and picks out the named fields.

use std::borrow::Cow;

use crate::cell::Cell;
use crate::json::{self, Invalid, MAX_DEPTH, Member, Parser};
use crate::text::{Extent, is_space, trim};
use crate::{Block, Framing, Syntax, Table, csv};

/// Why a record cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The row's fields do not fit the header.
    #[error("the row has {found} field{}, not {expected}", if *found == 1 { "" } else { "s" })]
    Ragged {
        /// How many fields the row has.
        found: usize,
        /// How many columns the partition has.
        expected: usize,
    },
    /// A quoted field has no end.
    #[error("a quote opens on this line and is never closed")]
    OpenQuote,
    /// The bytes are not text.
    #[error("the record is not valid UTF-8")]
    NotText,
    /// The bytes are not a JSON object or array.
    #[error("invalid JSON: expected {expected} at byte {byte} of the record")]
    Json {
        /// What should have come.
        expected: &'static str,
        /// Where, from 1.
        byte: usize,
    },
    /// The record nests too deeply.
    #[error("the JSON nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// The header comes again with its columns in another order. No later row can be trusted.
    #[error("the header comes again with its columns in another order; pass the files apart, not joined")]
    HeaderChanged,
}

/// Takes the records of a block.
pub(crate) trait Visitor {
    /// `cells` has the value of each field asked for.
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]);

    fn unreadable(&mut self, text: Extent, line: u64, fault: Fault);
}

#[inline]
pub(crate) fn scan(block: &Block, names: &[String], visitor: &mut impl Visitor) {
    let scan = Scan {
        bytes: &block.bytes,
        all_text: is_text(&block.bytes),
        cells: vec![Cell::default(); names.len()],
    };
    match &block.layout.syntax {
        Syntax::Csv(table) => scan.csv(table, block.first_line, names, visitor),
        Syntax::Json(framing) => scan.json(*framing != Framing::Lines, block.first_line, names, visitor),
    }
}

fn is_text(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

struct Scan<'a> {
    bytes: &'a [u8],
    all_text: bool,
    cells: Vec<Cell>,
}

impl Scan<'_> {
    fn csv(mut self, table: &Table, mut next_line: u64, names: &[String], visitor: &mut impl Visitor) {
        let columns: Vec<Option<usize>> = names.iter().map(|name| table.column(name)).collect();
        let mut rows = csv::Rows::of(self.bytes, table);
        while let Some(mut row) = rows.next_row() {
            let line = next_line;
            next_line += 1 + u64::from(row.inner_lines);
            let is_plain = rows.len() == table.columns.len()
                && self.all_text
                && !row.has_open_quote
                && row.text.len() != table.header.len()
                && row
                    .text
                    .of(self.bytes)
                    .first()
                    .is_some_and(|&byte| byte != table.delimiter && !is_space(byte) && byte != 0xEF);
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
            for (cell, column) in self.cells.iter_mut().zip(&columns) {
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
        let unmarked = text.strip_prefix(crate::detect::BOM).unwrap_or(text);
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

    fn json(mut self, spans_lines: bool, mut line: u64, names: &[String], visitor: &mut impl Visitor) {
        let (bytes, mut start, mut members) = (self.bytes, 0, Vec::<Member>::new());
        loop {
            while let Some(&byte) = bytes.get(start).filter(|&&byte| json::is_white_space(byte)) {
                line += u64::from(byte == b'\n');
                start += 1;
            }
            if start == bytes.len() {
                return;
            }
            members.clear();
            let mut parser = Parser::new(bytes, start, spans_lines);
            let mut parsed = parser.record(|member| members.push(member));
            let mut text = Extent::new(start, parser.position);
            if parsed.is_ok()
                && !spans_lines
                && !matches!(parser.peek(), b'\n' | b'{' | b'[')
                && parser.position < bytes.len()
            {
                parsed = Err(Invalid::Expected("the end of the line"));
            }
            match parsed {
                Ok(()) if self.all_text || is_text(text.of(bytes)) => {
                    for (cell, name) in self.cells.iter_mut().zip(names) {
                        *cell = json::find(bytes, &members, name.as_bytes());
                    }
                    visitor.record(text, line, &self.cells);
                }
                Ok(()) => visitor.unreadable(text, line, Fault::NotText),
                Err(invalid) => {
                    text = broken_json(bytes, start, spans_lines);
                    let fault = match invalid {
                        Invalid::Expected(expected) => {
                            Fault::Json { expected, byte: parser.position - start + 1 }
                        }
                        Invalid::TooDeep => Fault::TooDeep,
                    };
                    visitor.unreadable(text, line, fault);
                }
            }
            if spans_lines {
                line += crate::count_lines(text.of(bytes));
            }
            start = text.end as usize;
        }
    }
}

#[cold]
fn broken_json(bytes: &[u8], start: usize, spans_lines: bool) -> Extent {
    let rest = &bytes[start..];
    let length = if spans_lines { json::value_end(rest).ok().flatten() } else { memchr::memchr(b'\n', rest) };
    let text = &rest[..length.unwrap_or(rest.len())];
    Extent::new(start, start + text.strip_suffix(b"\r").unwrap_or(text).len())
}

/// Every field of one readable record, with its name.
pub(crate) fn all_fields<'a>(syntax: &'a Syntax, record: &'a [u8]) -> Vec<(Cow<'a, [u8]>, Cell)> {
    match syntax {
        Syntax::Csv(table) => {
            let mut rows = csv::Rows::of(record, table);
            rows.next_row();
            let names = table.columns.iter().map(|name| Cow::Borrowed(name.as_bytes()));
            names.enumerate().map(|(index, name)| (name, rows.cell(index))).collect()
        }
        Syntax::Json(_) => nested_fields(record, 0),
    }
}

/// The members of the valid JSON object or array at `start`, with their names.
pub(crate) fn nested_fields(bytes: &[u8], start: u32) -> Vec<(Cow<'_, [u8]>, Cell)> {
    json::members_of(bytes, start).into_iter().map(|member| (member.name.text(bytes), member.value)).collect()
}

/// The named field of one readable record.
pub(crate) fn field(syntax: &Syntax, record: &[u8], name: &str) -> Cell {
    match syntax {
        Syntax::Csv(table) => table.column(name).map_or_else(Cell::default, |column| {
            let mut rows = csv::Rows::of(record, table);
            rows.next_row();
            rows.cell(column)
        }),
        Syntax::Json(_) => json::find(record, &json::members_of(record, 0), name.as_bytes()),
    }
}
