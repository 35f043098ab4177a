//! Finds the delimiters, line feeds and quotes among 64 bytes at once, with SIMD.

use wide::u8x16;

/// Bit masks with one bit for each byte of a chunk. The lowest bit stands for the first byte.
#[derive(Clone, Copy)]
pub(super) struct ChunkMasks {
    /// Delimiters and line feeds.
    pub separators: u64,
    pub quotes: u64,
}

impl ChunkMasks {
    #[inline(always)]
    pub fn of(chunk: &[u8; 64], delimiter: u8) -> ChunkMasks {
        let mut masks = ChunkMasks { separators: 0, quotes: 0 };
        for (index, &lanes) in chunk.as_chunks().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(lanes).simd_eq(u8x16::splat(byte));
            masks.separators |= u64::from((is(delimiter) | is(b'\n')).to_bitmask()) << (16 * index);
            masks.quotes |= u64::from(is(b'"').to_bitmask()) << (16 * index);
        }
        masks
    }
}

/// Pads the tail of a block to a full chunk, with a byte that cannot be a delimiter.
#[inline(never)]
pub(super) fn padded(tail: &[u8]) -> [u8; 64] {
    let mut chunk = [0xFF; 64];
    chunk[..tail.len()].copy_from_slice(tail);
    chunk
}
