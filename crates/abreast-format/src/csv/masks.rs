//! Looks at 64 bytes at once for the characters that give CSV its structure.

use wide::u8x16;

/// A bit for each byte, the first lowest.
#[derive(Clone, Copy)]
pub(super) struct Masks {
    /// Delimiters and line feeds.
    pub separators: u64,
    pub quotes: u64,
}

impl Masks {
    #[inline(always)]
    pub fn of(chunk: &[u8; 64], delimiter: u8) -> Masks {
        let mut masks = Masks { separators: 0, quotes: 0 };
        for (index, &lanes) in chunk.as_chunks().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(lanes).simd_eq(u8x16::splat(byte));
            masks.separators |= u64::from((is(delimiter) | is(b'\n')).to_bitmask()) << (16 * index);
            masks.quotes |= u64::from(is(b'"').to_bitmask()) << (16 * index);
        }
        masks
    }
}

/// Fewer than 64 bytes, filled up with one that is no delimiter.
#[inline(never)]
pub(super) fn padded(tail: &[u8]) -> [u8; 64] {
    let mut chunk = [0xFF; 64];
    chunk[..tail.len()].copy_from_slice(tail);
    chunk
}
