//! The general path for CSV: splits any input into rows and fields.
//!
//! It finds the structural characters (delimiters, quotes and line feeds) 64 bytes at a time, and then visits
//! only those.

use super::masks::{ChunkMasks, padded};
use crate::CsvLayout;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::text::is_space;

/// Yields the positions of the delimiters, quotes and line feeds, in order.
#[derive(Clone, Copy)]
struct StructuralChars<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// A bit for each structural character not yet yielded in the 64 bytes from `base`.
    mask: u64,
    base: usize,
}

impl<'a> StructuralChars<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], delimiter: u8, base: usize) -> Self {
        StructuralChars { bytes, delimiter, mask: mask(&bytes[base..], delimiter), base }
    }

    /// Returns the position of the next structural character, or the length of the bytes if none is left.
    #[inline(always)]
    fn next(&mut self) -> usize {
        while self.mask == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            *self = StructuralChars::new(self.bytes, self.delimiter, self.base + 64);
        }
        let position = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        position
    }
}

#[inline(always)]
fn mask(bytes: &[u8], delimiter: u8) -> u64 {
    let ChunkMasks { separators, quotes } = match bytes.first_chunk() {
        Some(chunk) => ChunkMasks::of(chunk, delimiter),
        None => ChunkMasks::of(&padded(bytes), delimiter),
    };
    separators | quotes
}

/// One row. Its fields are available from [`RowReader`] until the next row is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CsvRow {
    /// The row, without its line ending.
    pub text: ByteRange,
    /// The number of line feeds inside quoted fields.
    pub inner_lines: u32,
    /// Whether a field starts with a quote that nothing closes.
    pub has_open_quote: bool,
}

/// What a quote at the start of a field turned out to be.
enum QuoteMeaning {
    /// The quote opens a field that is properly closed.
    Closed { inner_lines: u32 },
    /// The quote is an ordinary character.
    Literal,
    /// The bytes ended before the quote's meaning was clear.
    Undecided,
}

/// Reads rows one at a time, and holds the fields of the latest.
pub(crate) struct RowReader<'a> {
    structural: StructuralChars<'a>,
    /// Whether a field whose opening quote follows spaces may span lines.
    padded: bool,
    /// Whether the bytes are known to end at the end of a row.
    is_whole: bool,
    next_row: usize,
    /// The offset of each field of the latest row, followed by the row's end plus one.
    starts: Vec<u32>,
}

impl<'a> RowReader<'a> {
    /// Creates a reader of `bytes`, which must end at the end of a row.
    pub fn new(bytes: &'a [u8], delimiter: u8, padded: bool) -> Self {
        RowReader {
            structural: StructuralChars::new(bytes, delimiter, 0),
            padded,
            is_whole: true,
            next_row: 0,
            starts: Vec::new(),
        }
    }

    pub fn of(bytes: &'a [u8], table: &CsvLayout) -> Self {
        Self::new(bytes, table.delimiter, table.padded)
    }

    /// Like [`of`](Self::of), but reuses the buffer that an earlier reader's
    /// [`into_buffer`](Self::into_buffer) returned.
    pub fn reuse(starts: Vec<u32>, bytes: &'a [u8], table: &CsvLayout) -> Self {
        RowReader { starts, ..Self::of(bytes, table) }
    }

    pub fn into_buffer(self) -> Vec<u32> {
        self.starts
    }

    /// Treats the bytes as a prefix of the input, so a last row that may be incomplete is left unread.
    pub fn unfinished(self) -> Self {
        RowReader { is_whole: false, ..self }
    }

    pub fn starting_at(mut self, next_row: usize) -> Self {
        self.move_to(next_row);
        self
    }

    /// Makes the next row start at this offset. The fields of the latest row stay available.
    pub fn move_to(&mut self, next_row: usize) {
        self.structural = StructuralChars::new(self.structural.bytes, self.structural.delimiter, next_row);
        self.next_row = next_row;
    }

    /// Returns the offset at which the next row starts.
    pub fn position(&self) -> usize {
        self.next_row.min(self.structural.bytes.len())
    }

    #[inline(always)]
    pub fn next_row(&mut self) -> Option<CsvRow> {
        let bytes = self.structural.bytes;
        let start = self.next_row;
        if start >= bytes.len() {
            return None;
        }
        // The compiler can keep a local copy in registers.
        let mut structural = self.structural;
        let mut field_start = start;
        let mut inner_lines = 0;
        let mut has_open_quote = false;
        self.starts.clear();
        self.starts.push(start as u32);
        let end = loop {
            let at = structural.next();
            match bytes.get(at) {
                Some(b'\n') => break at,
                Some(b'"')
                    if at == field_start
                        || bytes[field_start..at].iter().rev().all(|&byte| is_space(byte)) =>
                {
                    match self.skip_quoted_field(&mut structural, at == field_start || self.padded) {
                        QuoteMeaning::Closed { inner_lines: lines } => inner_lines += lines,
                        QuoteMeaning::Undecided => return None,
                        QuoteMeaning::Literal => {
                            structural = StructuralChars::new(bytes, structural.delimiter, at + 1);
                            let mut lookahead = structural;
                            has_open_quote |= at == field_start && bytes.get(lookahead.next()) != Some(&b'"');
                        }
                    }
                }
                Some(b'"') => {}
                Some(_) => {
                    field_start = at + 1;
                    self.starts.push(field_start as u32);
                }
                None if self.is_whole => break at,
                None => return None,
            }
        };
        self.structural = structural;
        self.next_row = end + 1;
        let end = end - usize::from(end > field_start && bytes[end - 1..].starts_with(b"\r\n"));
        self.starts.push(end as u32 + 1);
        Some(CsvRow { text: ByteRange::new(start, end), inner_lines, has_open_quote })
    }

    /// Advances `structural`, which has just yielded a possible opening quote, past the closing quote if
    /// there is one.
    #[inline(always)]
    fn skip_quoted_field(&self, structural: &mut StructuralChars<'a>, may_span_lines: bool) -> QuoteMeaning {
        let bytes = structural.bytes;
        let mut inner_lines = 0;
        loop {
            let at = structural.next();
            match bytes.get(at) {
                Some(b'"') => match bytes.get(at + 1) {
                    Some(&next) if next == structural.delimiter || next == b'\n' => {
                        return QuoteMeaning::Closed { inner_lines };
                    }
                    Some(b'"') => drop(structural.next()),
                    _ => return self.meaning_before(&bytes[at + 1..], inner_lines),
                },
                Some(b'\n') if may_span_lines => inner_lines += 1,
                None if !self.is_whole => return QuoteMeaning::Undecided,
                Some(b'\n') | None => return QuoteMeaning::Literal,
                Some(_) => {}
            }
        }
    }

    /// Decides whether the quote just before `rest` closes its field. It does if only spaces stand between
    /// the quote and a delimiter or the end of the row.
    fn meaning_before(&self, rest: &[u8], inner_lines: u32) -> QuoteMeaning {
        let delimiter = self.structural.delimiter;
        let padding = rest.iter().take_while(|&&byte| is_space(byte) && byte != delimiter).count();
        match &rest[padding..] {
            [] | [b'\r'] if !self.is_whole => QuoteMeaning::Undecided,
            [] | [b'\n', ..] | [b'\r', b'\n', ..] => QuoteMeaning::Closed { inner_lines },
            [next, ..] if *next == delimiter => QuoteMeaning::Closed { inner_lines },
            _ => QuoteMeaning::Literal,
        }
    }

    /// Returns the number of fields in the latest row.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Returns a field of the latest row as written, including any quotes.
    #[inline(always)]
    pub fn field(&self, index: usize) -> ByteRange {
        ByteRange { start: self.starts[index], end: self.starts[index + 1] - 1 }
    }

    #[inline(always)]
    pub fn cell(&self, index: usize) -> Cell {
        super::cell(self.structural.bytes, self.field(index))
    }

    /// Whether every field of the latest row from index `first` on has nothing but spaces.
    pub fn is_blank_from(&self, first: usize) -> bool {
        (first..self.len()).all(|index| self.field(index).trimmed(self.structural.bytes).is_empty())
    }
}

/// Returns the end of the last row that is complete whatever bytes follow. `bytes` must start with a row.
///
/// Usually only the tail is read. An odd number of consecutive quotes after an ordinary character either
/// closes a field or is literal. In both cases no field is open afterwards, whatever came before, so the
/// search can start there.
pub(crate) fn last_row_end(bytes: &[u8], table: &CsvLayout) -> Option<usize> {
    let last_line_end = memchr::memrchr(b'\n', bytes)? + 1;
    let Some(last_quote) = memchr::memrchr(b'"', &bytes[..last_line_end]) else { return Some(last_line_end) };
    let scan_from = |start: usize| {
        let mut rows = RowReader::of(&bytes[start..last_line_end], table).unfinished();
        while rows.next_row().is_some() {}
        (rows.position() > 0).then(|| start + rows.position())
    };
    let mut before = last_quote + 1;
    while let Some(run_end) = memchr::memrchr(b'"', &bytes[..before]) {
        before = bytes[..run_end].iter().rposition(|&byte| byte != b'"').map_or(0, |other| other + 1);
        let is_ordinary = |&byte: &u8| byte != table.delimiter && byte != b'\n' && !is_space(byte);
        if (run_end - before) % 2 == 0 && bytes[..before].last().is_some_and(is_ordinary) {
            // A scan from the ordinary character reads the run as literal quotes in an unquoted field.
            return scan_from(before - 1).or_else(|| scan_from(0));
        }
    }
    scan_from(0)
}
