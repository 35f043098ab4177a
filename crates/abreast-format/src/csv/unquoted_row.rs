//! Finds single fields in one short row without quotes, which is faster than splitting the row.

use wide::u8x16;

use crate::byte_range::ByteRange;

/// Where the fields of a row end.
#[derive(Clone, Copy)]
pub(crate) struct UnquotedRow {
    /// A bit for each delimiter, and one for the end of the row.
    field_ends: u128,
}

impl UnquotedRow {
    /// Returns `None` if the row has a quote, or if it is not from 16 to 127 bytes long.
    #[inline(always)]
    pub fn of(text: &[u8], delimiter: u8) -> Option<Self> {
        let last_lanes = text.last_chunk::<16>().filter(|_| text.len() < 128)?;
        let mut field_ends = 1 << text.len();
        let mut quotes = u8x16::ZERO;
        let mut add = |start: usize, lanes: &[u8; 16]| {
            let is = |byte| u8x16::from_array(*lanes).simd_eq(u8x16::splat(byte));
            field_ends |= u128::from(is(delimiter).to_bitmask()) << start;
            quotes |= is(b'"');
        };
        for (index, lanes) in text.as_chunks().0.iter().enumerate() {
            add(16 * index, lanes);
        }
        add(text.len() - 16, last_lanes);
        (quotes.to_bitmask() == 0).then_some(UnquotedRow { field_ends })
    }

    /// Returns a field as it is written, if the row has it.
    #[inline(always)]
    pub fn field(self, index: usize) -> Option<ByteRange> {
        let (mut ends, mut earlier_ends) = (self.field_ends, 0);
        for _ in 0..index {
            earlier_ends = ends;
            ends &= ends.wrapping_sub(1);
        }
        let start = if index == 0 { 0 } else { earlier_ends.trailing_zeros() + 1 };
        (ends != 0).then(|| ByteRange { start, end: ends.trailing_zeros() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_are_those_between_the_delimiters() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..140).flat_map(|length| [length; 20]) {
            let text = Vec::from_iter(
                (0..length).map(|_| if rng.u16(..500) == 0 { b'"' } else { b"ab,; "[rng.usize(..5)] }),
            );
            let row = UnquotedRow::of(&text, b';');
            assert_eq!(row.is_some(), (16..128).contains(&length) && !text.contains(&b'"'));
            let Some(row) = row else { continue };
            let fields = (0..).map_while(|index| row.field(index)).map(|field| field.slice(&text));
            assert_eq!(Vec::from_iter(fields), Vec::from_iter(text.split(|&byte| byte == b';')));
        }
    }
}
