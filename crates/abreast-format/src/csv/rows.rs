//! Finds the rows and fields of CSV, by looking at 64 bytes at a time for delimiters, quotes and
//! line feeds, and then at those alone.

use super::masks::{Masks, padded};
use crate::Table;
use crate::cell::Cell;
use crate::text::{Extent, is_space};

/// The positions of the delimiters, quotes and line feeds, in order.
#[derive(Clone, Copy)]
struct Marks<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// A bit for each mark that is still to come in the 64 bytes from `base`.
    mask: u64,
    base: usize,
}

impl<'a> Marks<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], delimiter: u8, base: usize) -> Self {
        Marks { bytes, delimiter, mask: mask(&bytes[base..], delimiter), base }
    }

    /// The next mark; at the end, the length of the bytes.
    #[inline(always)]
    fn next(&mut self) -> usize {
        while self.mask == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            *self = Marks::new(self.bytes, self.delimiter, self.base + 64);
        }
        let position = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        position
    }
}

#[inline(always)]
fn mask(bytes: &[u8], delimiter: u8) -> u64 {
    let Masks { separators, quotes } = match bytes.first_chunk() {
        Some(chunk) => Masks::of(chunk, delimiter),
        None => Masks::of(&padded(bytes), delimiter),
    };
    separators | quotes
}

/// One row, whose fields [`Rows`] has until the next is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    /// Without its line ending.
    pub text: Extent,
    /// Line feeds inside quoted fields.
    pub inner_lines: u32,
    /// Whether a field starts with a quote that nothing closes.
    pub has_open_quote: bool,
}

/// What a quote at the start of a field turned out to be.
enum Quote {
    Closed {
        inner_lines: u32,
    },
    Literal,
    /// The bytes ran out before that could be told.
    Undecided,
}

pub(crate) struct Rows<'a> {
    marks: Marks<'a>,
    padded: bool,
    /// Whether the bytes end where the input does, or at least at the end of a row.
    is_whole: bool,
    next_row: usize,
    /// Where each field of the last row starts, and then one past its end.
    starts: Vec<u32>,
}

impl<'a> Rows<'a> {
    /// The rows of `bytes`, which end at the end of a row.
    pub fn new(bytes: &'a [u8], delimiter: u8, padded: bool) -> Self {
        Rows {
            marks: Marks::new(bytes, delimiter, 0),
            padded,
            is_whole: true,
            next_row: 0,
            starts: Vec::new(),
        }
    }

    pub fn of(bytes: &'a [u8], table: &Table) -> Self {
        Self::new(bytes, table.delimiter, table.padded)
    }

    /// Starts again on other bytes, keeping the memory.
    pub fn reuse(starts: Vec<u32>, bytes: &'a [u8], table: &Table) -> Self {
        Rows { starts, ..Self::of(bytes, table) }
    }

    pub fn into_memory(self) -> Vec<u32> {
        self.starts
    }

    /// Treats the bytes as the beginning of something longer: a row that may go on is left unread.
    pub fn unfinished(self) -> Self {
        Rows { is_whole: false, ..self }
    }

    pub fn starting_at(self, next_row: usize) -> Self {
        Rows { marks: Marks::new(self.marks.bytes, self.marks.delimiter, next_row), next_row, ..self }
    }

    /// Where the next row starts.
    pub fn position(&self) -> usize {
        self.next_row.min(self.marks.bytes.len())
    }

    #[inline(always)]
    pub fn next_row(&mut self) -> Option<Row> {
        let (bytes, start) = (self.marks.bytes, self.next_row);
        if start >= bytes.len() {
            return None;
        }
        // A local copy stays in registers.
        let mut marks = self.marks;
        let (mut field, mut inner_lines, mut has_open_quote) = (start, 0, false);
        self.starts.clear();
        self.starts.push(start as u32);
        let end = loop {
            let at = marks.next();
            match bytes.get(at) {
                Some(b'\n') => break at,
                Some(b'"') if at == field || bytes[field..at].iter().rev().all(|&byte| is_space(byte)) => {
                    match self.pass_quoted(&mut marks, at == field || self.padded) {
                        Quote::Closed { inner_lines: lines } => inner_lines += lines,
                        Quote::Undecided => return None,
                        Quote::Literal => {
                            marks = Marks::new(bytes, marks.delimiter, at + 1);
                            has_open_quote |= at == field && bytes.get({ marks }.next()) != Some(&b'"');
                        }
                    }
                }
                Some(b'"') => {}
                Some(_) => {
                    field = at + 1;
                    self.starts.push(field as u32);
                }
                None if self.is_whole => break at,
                None => return None,
            }
        };
        (self.marks, self.next_row) = (marks, end + 1);
        let end = end - usize::from(end > field && bytes[end - 1..].starts_with(b"\r\n"));
        self.starts.push(end as u32 + 1);
        Some(Row { text: Extent::new(start, end), inner_lines, has_open_quote })
    }

    /// Moves past the quoted field whose opening quote was the last mark, if it is one.
    #[inline(always)]
    fn pass_quoted(&self, marks: &mut Marks<'a>, may_span_lines: bool) -> Quote {
        let (bytes, mut inner_lines) = (marks.bytes, 0);
        loop {
            let at = marks.next();
            match bytes.get(at) {
                Some(b'"') => match bytes.get(at + 1) {
                    Some(&next) if next == marks.delimiter || next == b'\n' => {
                        return Quote::Closed { inner_lines };
                    }
                    Some(b'"') => drop(marks.next()),
                    _ => return self.close_before(&bytes[at + 1..], inner_lines),
                },
                Some(b'\n') if may_span_lines => inner_lines += 1,
                None if !self.is_whole => return Quote::Undecided,
                Some(b'\n') | None => return Quote::Literal,
                Some(_) => {}
            }
        }
    }

    fn close_before(&self, rest: &[u8], inner_lines: u32) -> Quote {
        let delimiter = self.marks.delimiter;
        let padding = rest.iter().take_while(|&&byte| is_space(byte) && byte != delimiter).count();
        match &rest[padding..] {
            [] | [b'\r'] if !self.is_whole => Quote::Undecided,
            [] | [b'\n', ..] | [b'\r', b'\n', ..] => Quote::Closed { inner_lines },
            [next, ..] if *next == delimiter => Quote::Closed { inner_lines },
            _ => Quote::Literal,
        }
    }

    /// How many fields the last row has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// A field of the last row, as written.
    #[inline(always)]
    pub fn field(&self, index: usize) -> Extent {
        Extent { start: self.starts[index], end: self.starts[index + 1] - 1 }
    }

    #[inline(always)]
    pub fn cell(&self, index: usize) -> Cell {
        super::cell(self.marks.bytes, self.field(index))
    }

    /// Whether the last row has nothing but spaces in its fields from `first` on.
    pub fn is_blank_from(&self, first: usize) -> bool {
        (first..self.len()).all(|index| self.field(index).trimmed(self.marks.bytes).is_empty())
    }
}

/// Where the last row ends that no further bytes can change, in bytes that start with a row.
///
/// This reads only the tail. An odd run of quotes that follows an ordinary character either closes a
/// field or is literal, so after it no field is open, whatever came before.
pub(crate) fn last_row_end(bytes: &[u8], table: &Table) -> Option<usize> {
    let last_line_end = memchr::memrchr(b'\n', bytes)? + 1;
    let Some(last_quote) = memchr::memrchr(b'"', &bytes[..last_line_end]) else { return Some(last_line_end) };
    let scan_from = |start: usize| {
        let mut rows = Rows::of(&bytes[start..last_line_end], table).unfinished();
        while rows.next_row().is_some() {}
        (rows.position() > 0).then(|| start + rows.position())
    };
    let mut before = last_quote + 1;
    while let Some(run_end) = memchr::memrchr(b'"', &bytes[..before]) {
        before = bytes[..run_end].iter().rposition(|&byte| byte != b'"').map_or(0, |other| other + 1);
        let is_ordinary = |&byte: &u8| byte != table.delimiter && byte != b'\n' && !is_space(byte);
        if (run_end - before) % 2 == 0 && bytes[..before].last().is_some_and(is_ordinary) {
            // From the ordinary character, the run reads as literal quotes in an unquoted field.
            return scan_from(before - 1).or_else(|| scan_from(0));
        }
    }
    scan_from(0)
}
