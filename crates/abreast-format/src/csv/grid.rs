//! The fast path for CSV: finds every separator of a regular block in one sweep.
//!
//! A block is regular if every line is one row with the header's number of fields, and quotes occur only
//! where RFC 4180 allows them. Any other block is read by [`RowReader`](super::RowReader).

use super::masks::{ChunkMasks, padded};
use crate::CsvLayout;
use crate::byte_range::ByteRange;

/// The position of every field in a regular block.
pub(crate) struct Grid<'a> {
    bytes: &'a [u8],
    /// The offset of each field, followed by the length of the block.
    starts: Vec<u32>,
    /// The number of fields in each row.
    width: usize,
    /// Whether any field has a doubled quote.
    has_escapes: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct GridRow<'a> {
    bytes: &'a [u8],
    /// The offset of each field, followed by the offset of the next row.
    starts: &'a [u32],
    /// The row, without its line ending.
    pub text: ByteRange,
    has_escapes: bool,
}

/// The state of quoting that one chunk of 64 bytes passes on to the next.
#[derive(Default)]
struct QuoteState {
    /// All ones if the chunk ended inside a quoted field, and otherwise zero.
    is_inside: u64,
    /// One if the chunk's last byte was a closing quote, and otherwise zero.
    follows_close: u64,
    /// Whether a doubled quote has been seen so far.
    has_escapes: bool,
}

impl QuoteState {
    /// Returns the mask of the separators outside quotes in the chunk at offset `base`, or `None` if a quote
    /// is where RFC 4180 does not allow one.
    #[inline(always)]
    fn separators_outside_quotes(
        &mut self,
        bytes: &[u8],
        base: usize,
        delimiter: u8,
        ChunkMasks { separators, quotes }: ChunkMasks,
    ) -> Option<u64> {
        // A prefix XOR of the quotes sets the bits from each opening quote up to its closing quote.
        let inside = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |parity, shift| parity ^ parity << shift)
            ^ self.is_inside;
        let (opens, closes) = (quotes & inside, quotes & !inside);
        let separators = separators & !inside;
        let follows_separator = base == 0 || bytes[base - 1] == delimiter || bytes[base - 1] == b'\n';
        let after_close = closes << 1 | self.follows_close;
        // An opening quote must start a field, or be the second of a doubled quote.
        if opens & !(separators << 1 | u64::from(follows_separator) | after_close) != 0 {
            return None;
        }
        // A closing quote must be followed by a separator, another quote or CRLF.
        let mut needs_crlf = after_close & !(separators | quotes);
        while needs_crlf != 0 {
            bytes
                .get(base + needs_crlf.trailing_zeros() as usize..)
                .filter(|rest| rest.starts_with(b"\r\n"))?;
            needs_crlf &= needs_crlf - 1;
        }
        self.has_escapes |= opens & after_close != 0;
        self.is_inside = ((inside as i64) >> 63) as u64;
        self.follows_close = closes >> 63;
        Some(separators)
    }
}

impl<'a> Grid<'a> {
    /// Indexes a block that has `lines` line feeds, or returns `None` if the block is not regular.
    #[inline(never)]
    pub fn new(bytes: &'a [u8], table: &CsvLayout, lines: u64) -> Option<Self> {
        let width = table.columns.len();
        let fields = (lines as usize)
            .checked_mul(width)
            .filter(|&fields| fields <= bytes.len() && bytes.ends_with(b"\n"))?;
        // The 64 spare slots let every chunk write its offsets without counting them first.
        let mut starts = vec![0; fields + 1 + 64];
        let mut found = 1;
        let mut quoting = QuoteState::default();
        let (chunks, tail) = bytes.as_chunks::<64>();
        for (number, chunk) in chunks.iter().chain([&padded(tail)]).enumerate() {
            let base = number * 64;
            let masks = ChunkMasks::of(chunk, table.delimiter);
            let mut separators = match masks.quotes | quoting.is_inside | quoting.follows_close {
                0 => masks.separators,
                _ => quoting.separators_outside_quotes(bytes, base, table.delimiter, masks)?,
            };
            // Offsets are written four at a time, because a loop that stopped exactly at the last separator
            // would often be mispredicted.
            let slots = starts.get_mut(found..)?.first_chunk_mut::<64>()?;
            found += separators.count_ones() as usize;
            for group in slots.as_chunks_mut::<4>().0 {
                for slot in group {
                    // Setting the top bit avoids a check for zero. The false offsets that result lie beyond
                    // `found`, so they are overwritten or truncated.
                    *slot = base as u32 + 1 + (separators | 1 << 63).trailing_zeros();
                    separators &= separators.wrapping_sub(1);
                }
                if separators == 0 {
                    break;
                }
            }
        }
        starts.truncate(fields + 1);
        // If the number of separators is right, and each row's last separator is a line feed, then no line
        // feed is anywhere else.
        let ends_line = |row: &[u32]| bytes[row[width - 1] as usize - 1] == b'\n';
        let is_regular = found == fields + 1 && starts[1..].chunks_exact(width).all(ends_line);
        is_regular.then_some(Grid { bytes, starts, width, has_escapes: quoting.has_escapes })
    }

    pub fn rows(&self) -> GridRows<'_> {
        let has_returns = memchr::memchr(b'\r', self.bytes).is_some();
        GridRows {
            bytes: self.bytes,
            starts: &self.starts,
            width: self.width,
            has_escapes: self.has_escapes,
            has_returns,
        }
    }
}

/// A cursor over the rows of a [`Grid`].
#[derive(Clone, Copy)]
pub(crate) struct GridRows<'a> {
    bytes: &'a [u8],
    starts: &'a [u32],
    width: usize,
    has_escapes: bool,
    /// Whether the block has any carriage return, so that rows may end with CRLF.
    has_returns: bool,
}

impl<'a> GridRows<'a> {
    pub fn skip(&mut self, rows: usize) {
        self.starts = &self.starts[rows * self.width..];
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<GridRow<'a>> {
        let GridRows { bytes, width, has_escapes, .. } = *self;
        let starts = self.starts.get(..=width)?;
        self.starts = &self.starts[width..];
        let mut text = ByteRange { start: starts[0], end: starts[width] - 1 };
        if self.has_returns && text.slice(bytes).ends_with(b"\r") {
            text.end -= 1;
        }
        Some(GridRow { bytes, starts, text, has_escapes })
    }
}

impl GridRow<'_> {
    #[inline(always)]
    pub fn first_byte(self) -> Option<u8> {
        self.text.slice(self.bytes).first().copied()
    }

    /// Returns the row's range, including its line ending.
    pub fn with_ending(self) -> ByteRange {
        ByteRange { start: self.text.start, end: self.starts[self.starts.len() - 1] }
    }

    /// Returns a field as written, including any quotes.
    #[inline(always)]
    pub fn field(self, column: usize) -> ByteRange {
        ByteRange { start: self.starts[column], end: (self.starts[column + 1] - 1).min(self.text.end) }
    }

    /// Returns a field's text without its quotes, if the text is not empty and has nothing to trim or
    /// unescape.
    #[inline(always)]
    pub fn plain(self, column: usize) -> Option<ByteRange> {
        let field = self.field(column);
        if field.is_plain(self.bytes) {
            return Some(field);
        }
        let [b'"', inner @ .., b'"'] = field.slice(self.bytes) else { return None };
        let unquoted = ByteRange { start: field.start + 1, end: field.end - 1 };
        (unquoted.is_plain(self.bytes) && !(self.has_escapes && inner.contains(&b'"'))).then_some(unquoted)
    }
}
