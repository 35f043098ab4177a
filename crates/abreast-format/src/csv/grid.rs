//! The quick way through a block of CSV that is regular: every line is one row with the header's number
//! of fields, and quotes stand only where RFC 4180 puts them. All separators are found in one sweep.

use super::masks::{Masks, padded};
use crate::Table;
use crate::text::Extent;

pub(crate) struct Grid<'a> {
    bytes: &'a [u8],
    /// Where each field starts, and then the end of the block.
    starts: Vec<u32>,
    width: usize,
    has_escapes: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct GridRow<'a> {
    bytes: &'a [u8],
    /// Where each field starts, and then the next row.
    starts: &'a [u32],
    /// Without its line ending.
    pub text: Extent,
    has_escapes: bool,
}

/// What one chunk of 64 bytes tells the next, in the lowest bit or in all.
#[derive(Default)]
struct Quoting {
    is_inside: u64,
    follows_close: u64,
    has_escapes: bool,
}

impl Quoting {
    /// The separators that are outside quotes, or `None` if a quote is out of place.
    #[inline(always)]
    fn outside(
        &mut self,
        bytes: &[u8],
        base: usize,
        delimiter: u8,
        Masks { separators, quotes }: Masks,
    ) -> Option<u64> {
        let inside = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |parity, shift| parity ^ parity << shift)
            ^ self.is_inside;
        let (opens, closes, separators) = (quotes & inside, quotes & !inside, separators & !inside);
        let follows_separator = base == 0 || bytes[base - 1] == delimiter || bytes[base - 1] == b'\n';
        let after_close = closes << 1 | self.follows_close;
        if opens & !(separators << 1 | u64::from(follows_separator) | after_close) != 0 {
            return None;
        }
        let mut unexplained = after_close & !(separators | quotes);
        while unexplained != 0 {
            bytes
                .get(base + unexplained.trailing_zeros() as usize..)
                .filter(|rest| rest.starts_with(b"\r\n"))?;
            unexplained &= unexplained - 1;
        }
        self.has_escapes |= opens & after_close != 0;
        (self.is_inside, self.follows_close) = (((inside as i64) >> 63) as u64, closes >> 63);
        Some(separators)
    }
}

impl<'a> Grid<'a> {
    /// The grid of a block with so many line feeds, if it is regular.
    #[inline(never)]
    pub fn new(bytes: &'a [u8], table: &Table, lines: u64) -> Option<Self> {
        let width = table.columns.len();
        let fields = (lines as usize)
            .checked_mul(width)
            .filter(|&fields| fields <= bytes.len() && bytes.ends_with(b"\n"))?;
        let (mut starts, mut found, mut quoting) = (vec![0; fields + 1 + 64], 1, Quoting::default());
        let (chunks, tail) = bytes.as_chunks::<64>();
        for (number, chunk) in chunks.iter().chain([&padded(tail)]).enumerate() {
            let (base, masks) = (number * 64, Masks::of(chunk, table.delimiter));
            let mut separators = match masks.quotes | quoting.is_inside | quoting.follows_close {
                0 => masks.separators,
                _ => quoting.outside(bytes, base, table.delimiter, masks)?,
            };
            // Written in whole groups, since a loop that ends with the separators ends unpredictably.
            let places = starts.get_mut(found..)?.first_chunk_mut::<64>()?;
            found += separators.count_ones() as usize;
            for group in places.as_chunks_mut::<4>().0 {
                for place in group {
                    // The top bit spares a check for zero; what it adds is past the last that counts.
                    *place = base as u32 + 1 + (separators | 1 << 63).trailing_zeros();
                    separators &= separators.wrapping_sub(1);
                }
                if separators == 0 {
                    break;
                }
            }
        }
        starts.truncate(fields + 1);
        // With the right number of separators, and a line feed as each row's last, none is elsewhere.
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

#[derive(Clone, Copy)]
pub(crate) struct GridRows<'a> {
    bytes: &'a [u8],
    starts: &'a [u32],
    width: usize,
    has_escapes: bool,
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
        let mut text = Extent { start: starts[0], end: starts[width] - 1 };
        if self.has_returns && text.of(bytes).ends_with(b"\r") {
            text.end -= 1;
        }
        Some(GridRow { bytes, starts, text, has_escapes })
    }
}

impl GridRow<'_> {
    #[inline(always)]
    pub fn first_byte(self) -> Option<u8> {
        self.text.of(self.bytes).first().copied()
    }

    pub fn with_ending(self) -> Extent {
        Extent { start: self.text.start, end: self.starts[self.starts.len() - 1] }
    }

    /// A field's text, if that is not empty and has nothing to trim or unescape.
    #[inline(always)]
    pub fn plain(self, column: usize) -> Option<Extent> {
        let field =
            Extent { start: self.starts[column], end: (self.starts[column + 1] - 1).min(self.text.end) };
        if field.is_plain(self.bytes) {
            return Some(field);
        }
        let [b'"', inner @ .., b'"'] = field.of(self.bytes) else { return None };
        let unquoted = Extent { start: field.start + 1, end: field.end - 1 };
        (unquoted.is_plain(self.bytes) && !(self.has_escapes && inner.contains(&b'"'))).then_some(unquoted)
    }
}
