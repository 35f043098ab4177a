//! Finds a table's delimiter and header.

use std::cmp::Reverse;
use std::collections::HashSet;

use abreast_core::InvalidValue;

use super::{Detected, Hints, Sample};
use crate::csv::Rows;
use crate::text::{Extent, is_space, trim};
use crate::{MAX_FIELDS, Syntax, Table};

/// In order of preference.
const DELIMITERS: [(u8, &str); 4] =
    [(b',', "commas"), (b'\t', "tabs"), (b';', "semicolons"), (b'|', "pipes")];

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 100;

/// A row that is not blank, as one delimiter splits it.
struct Row {
    text: Extent,
    next: usize,
    cells: Vec<String>,
    /// How many cells there are up to the last that is not empty.
    width: usize,
    is_padded: bool,
}

/// The start of the input as one delimiter splits it.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
}

pub(super) fn detect(bytes: &[u8], sample: Sample, hints: &Hints) -> Result<Option<Detected>, InvalidValue> {
    if sample.is_pipe {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').scan(0, |end, line| {
            *end += line.len();
            Some((line, *end))
        });
        let filled = lines.filter(|(line, _)| line.ends_with(b"\n") && !line.trim_ascii().is_empty());
        for (count, (_, end)) in (1..=SAMPLE_ROWS).zip(filled) {
            let is_enough = |readings: &[Reading]| count == SAMPLE_ROWS || is_evident(readings, hints);
            if let Some(detected) = decide(&bytes[..end], count == SAMPLE_ROWS, hints, is_enough)? {
                return Ok(Some(detected));
            }
        }
    }
    // Rows so long that a large sample has few of them are no titles.
    let wanted = if bytes.len() > 1 << 20 { 1 } else { SAMPLE_ROWS };
    let is_enough =
        |readings: &[Reading]| sample.is_whole || readings.iter().any(|reading| reading.rows.len() >= wanted);
    if sample.is_pipe && !sample.is_whole {
        Ok(None)
    } else {
        decide(bytes, sample.is_whole, hints, is_enough)
    }
}

fn decide(
    bytes: &[u8],
    is_whole: bool,
    hints: &Hints,
    is_enough: impl Fn(&[Reading]) -> bool,
) -> Result<Option<Detected>, InvalidValue> {
    let (start, stated) = match stated_delimiter(bytes) {
        Some((length, delimiter)) => (length, hints.delimiter.or(Some(delimiter))),
        None => (0, hints.delimiter),
    };
    let end = if is_whole { bytes.len() } else { memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1) };
    let bytes = &bytes[start..end.max(start)];
    let delimiters =
        stated.map_or(DELIMITERS.map(|(delimiter, _)| delimiter).to_vec(), |stated| vec![stated]);
    let read_all = |rows| delimiters.iter().map(|&each| read(bytes, each, rows, is_whole)).collect();
    // Most tables start with a header that has every named field, and then nothing more is needed.
    let mut readings: Vec<Reading> = read_all(1);
    let is_plain_header =
        |row: &Row| row.has_all_fields(hints) && row.width == row.cells.len() && !hints.no_header;
    if !readings.iter().flat_map(|reading| &reading.rows).any(is_plain_header) {
        readings = read_all(SAMPLE_ROWS);
        if !is_enough(&readings) {
            return Ok(None);
        }
    }
    let (reading, first) = choose(&readings, hints);
    let mut detected = describe(bytes, reading.delimiter, &reading.rows[first..], hints)?;
    detected.skip += start;
    if let Syntax::Csv(table) = &mut detected.syntax
        && reading.rows.get(first).is_some_and(|header| header.named_fields(hints) == 0)
    {
        table.guessed_titles =
            reading.rows[..first].iter().map(|row| row.cells[..row.width].to_vec()).collect();
    }
    if first > 0 {
        detected
            .notes
            .push(format!("{first} title line{} above the header", if first == 1 { "" } else { "s" }));
    }
    Ok(Some(detected))
}

/// The length and the delimiter of a first line such as `sep=;`, which Excel reads and writes.
fn stated_delimiter(bytes: &[u8]) -> Option<(usize, u8)> {
    let line = bytes.split_inclusive(|&byte| byte == b'\n').next()?;
    let statement = line.strip_prefix(b"\"").unwrap_or(line);
    let [delimiter, rest @ ..] =
        statement.get(4..).filter(|_| statement[..4].eq_ignore_ascii_case(b"sep="))?
    else {
        return None;
    };
    let is_all = rest.iter().all(|byte| byte == delimiter || matches!(byte, b'"' | b'\r' | b'\n'));
    (is_all && delimiter.is_ascii() && !matches!(delimiter, b'"' | b'\r' | b'\n'))
        .then_some((line.len(), *delimiter))
}

fn read(bytes: &[u8], delimiter: u8, most_rows: usize, is_whole: bool) -> Reading {
    let mut rows = Rows::new(bytes, delimiter, false);
    if !is_whole {
        rows = rows.unfinished();
    }
    let mut reading = Reading { delimiter, rows: Vec::new() };
    while reading.rows.len() < most_rows
        && let Some(row) = rows.next_row()
    {
        if rows.is_blank_from(0) {
            continue;
        }
        let fields = 0..rows.len().min(MAX_FIELDS + 1);
        let text = |index| String::from_utf8_lossy(trim(&rows.cell(index).text(bytes))).into_owned();
        let cells: Vec<String> = fields.clone().map(text).collect();
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1);
        let is_padded =
            fields.skip(1).any(|index| rows.field(index).of(bytes).first().is_some_and(|&b| is_space(b)));
        reading.rows.push(Row { text: row.text, next: rows.position(), cells, width, is_padded });
        if cells_are_many(&reading) {
            break;
        }
    }
    reading
}

/// Keeps the memory of a sample small when its rows are nothing but short cells.
fn cells_are_many(reading: &Reading) -> bool {
    reading.rows.iter().map(|row| row.cells.len()).sum::<usize>() > 16 * MAX_FIELDS
}

impl Row {
    fn named_fields(&self, hints: &Hints) -> usize {
        let has = |field: &&String| {
            self.cells.iter().any(|cell| cell.to_lowercase() == field.trim().to_lowercase())
        };
        hints.fields.iter().filter(has).count()
    }

    fn has_all_fields(&self, hints: &Hints) -> bool {
        !hints.fields.is_empty() && self.named_fields(hints) == hints.fields.len()
    }

    fn could_be_title(&self) -> bool {
        self.has_one_text() || self.cells[0].starts_with('#')
    }

    /// Two cells of which the first is empty do not count: that is how an unnamed index is written.
    fn has_one_text(&self) -> bool {
        self.width == 1
            || (self.cells.len() > 2 && self.cells.iter().filter(|cell| !cell.is_empty()).count() == 1)
    }

    fn fits(&self, header: &Row) -> bool {
        self.cells.len() >= header.width && self.width <= header.cells.len()
    }
}

/// Whether the first lines of a pipe settle the matter.
fn is_evident(readings: &[Reading], hints: &Hints) -> bool {
    // Waiting for the named fields is worth a few rows, but a misspelt one must not wait for ever.
    let agreeing = match hints.fields.len() {
        _ if hints.no_header => return readings.iter().all(|reading| !reading.rows.is_empty()),
        0 => 2,
        _ => 8,
    };
    let has_columns = readings.iter().flat_map(|reading| &reading.rows).any(|row| row.width > 1);
    readings.iter().any(|Reading { rows, .. }| {
        let run = &rows[rows.len().saturating_sub(agreeing)..];
        let is_table = run.len() == agreeing && run.iter().all(|row| row.fits(&run[0]));
        rows.last().is_some_and(|row| row.has_all_fields(hints))
            || (is_table && (!run[0].has_one_text() || !has_columns))
    })
}

/// The reading to use, and which of its rows comes first in the table.
fn choose<'a>(readings: &'a [Reading], hints: &Hints) -> (&'a Reading, usize) {
    let candidates = || {
        // Reversed, since the last of equally good candidates wins.
        readings.iter().rev().flat_map(|reading| {
            let seen = &reading.rows[..];
            (0..if hints.no_header { seen.len().min(1) } else { seen.len() })
                .map(move |first| (reading, seen, first))
        })
    };
    let by_names = candidates()
        .map(|(reading, seen, first)| (seen[first].named_fields(hints), reading, &seen[first], first))
        .filter(|&(named, ..)| named > 0 && !hints.no_header)
        .max_by_key(|&(named, _, row, first)| (named, Reverse(row.text.start), row.width, Reverse(first)))
        .map(|(_, reading, _, first)| (reading, first));
    let by_shape = || {
        candidates()
            .filter(|(_, seen, first)| {
                let (header, body) = (&seen[*first], &seen[first + 1..]);
                let fitting = body.iter().filter(|row| row.fits(header)).count();
                let follows_titles = seen[..*first].iter().all(Row::could_be_title);
                !header.has_one_text()
                    && follows_titles
                    && (2 * fitting > body.len() || (*first == 0 && body.is_empty()))
            })
            .max_by_key(|(_, seen, first)| (Reverse(seen[*first].text.start), seen[*first].width))
    };
    let widest_first_row =
        || candidates().filter(|&(.., first)| first == 0).max_by_key(|(_, seen, _)| seen[0].width);
    let by_rows = || by_shape().or_else(widest_first_row).map(|(reading, _, first)| (reading, first));
    by_names.or_else(by_rows).unwrap_or((&readings[0], 0))
}

/// The table that starts with the first of `rows`.
fn describe(bytes: &[u8], delimiter: u8, rows: &[Row], hints: &Hints) -> Result<Detected, InvalidValue> {
    let mut table = Table {
        delimiter,
        padded: false,
        columns: Vec::new(),
        header: Vec::new(),
        guessed_titles: Vec::new(),
    };
    let Some(first) = rows.first() else {
        return Ok(Detected { syntax: Syntax::Csv(table), skip: bytes.len(), notes: Vec::new() });
    };
    if first.cells.len() > MAX_FIELDS {
        return Err(InvalidValue::new(format!(
            "the table has more columns than the limit of {MAX_FIELDS} fields"
        )));
    }
    let unusual = DELIMITERS[1..].iter().find(|&&(each, _)| each == delimiter && hints.delimiter.is_none());
    let mut notes = Vec::from_iter(unusual.map(|(_, name)| format!("{name} between fields")));
    table.padded = first.is_padded;
    if hints.no_header {
        table.columns = (1..=first.cells.len()).map(|position| position.to_string()).collect();
        return Ok(Detected { syntax: Syntax::Csv(table), skip: 0, notes });
    }
    // Separators at the end of the header make no columns, unless rows have something under them.
    let width = rows.iter().map(|row| row.width).filter(|&width| width <= first.cells.len()).max();
    table.columns = distinct_names(&first.cells[..width.unwrap_or(first.width)], &mut notes);
    table.header = first.text.of(bytes).to_vec();
    Ok(Detected { syntax: Syntax::Csv(table), skip: first.next, notes })
}

/// A column with no name is called by its position, and a name that comes again is numbered.
fn distinct_names(cells: &[String], notes: &mut Vec<String>) -> Vec<String> {
    let written: HashSet<&String> = cells.iter().collect();
    let (mut taken, mut repeats) = (HashSet::new(), std::collections::HashMap::new());
    let name = |(index, cell): (usize, &String)| {
        let stem = if cell.is_empty() { Table::name_for_unnamed(index) } else { cell.clone() };
        let mut name = stem.clone();
        while taken.contains(&name) || (name != *cell && written.contains(&name)) {
            let repeat = repeats.entry(stem.clone()).or_insert(1);
            *repeat += 1;
            name = format!("{stem}_{repeat}");
        }
        if name != stem && notes.len() < 4 {
            notes.push(format!("the column '{stem}' again, read as '{name}'"));
        }
        taken.insert(name.clone());
        name
    };
    cells.iter().enumerate().map(name).collect()
}
