//! Stretches of a block, and the text of keys.

use std::hash::{BuildHasher, Hash, Hasher as _};

use crate::cell::Cell;

/// Stands between the fields of a composite key. UTF-8 never has it, so fields cannot run together.
pub(crate) const SEPARATOR: u8 = 0xFF;

/// A stretch of a block's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Extent {
    pub start: u32,
    pub end: u32,
}

impl Extent {
    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Self {
        Extent { start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline(always)]
    pub fn contains(self, part: Extent) -> bool {
        self.start <= part.start && part.end <= self.end
    }

    /// Where this stretch is once the byte at `from` has been copied to `to`.
    #[inline(always)]
    pub fn moved(self, from: u32, to: usize) -> Extent {
        Extent { start: self.start - from + to as u32, end: self.end - from + to as u32 }
    }

    /// Whether it is not empty, and starts and ends with neither a space nor a quote.
    #[inline(always)]
    pub fn is_plain(self, bytes: &[u8]) -> bool {
        let is_ordinary = |position: u32| bytes.get(position as usize).is_some_and(|&byte| byte > b'"');
        self.start < self.end && is_ordinary(self.start) && is_ordinary(self.end - 1)
    }

    #[inline(always)]
    pub fn trimmed(mut self, bytes: &[u8]) -> Extent {
        while !self.is_empty() && is_space(bytes[self.start as usize]) {
            self.start += 1;
        }
        while !self.is_empty() && is_space(bytes[self.end as usize - 1]) {
            self.end -= 1;
        }
        self
    }
}

#[inline(always)]
pub(crate) fn is_space(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

pub(crate) fn trim(text: &[u8]) -> &[u8] {
    Extent::new(0, text.len()).trimmed(text).of(text)
}

/// Whether two texts are equal. Keys and values are mostly short, and for those a call to `memcmp`
/// costs more than the comparison.
#[inline(always)]
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        4..=8 => ends_agree::<4>(a, b),
        9..=16 => ends_agree::<8>(a, b),
        17..=32 => ends_agree::<16>(a, b),
        1 => a[0] == b[0],
        _ => a == b,
    }
}

/// A block's bytes, followed by the texts that had to be made from them: unescaped and composite ones.
pub(crate) struct Texts<'a> {
    pub block: &'a [u8],
    pub block_is_ascii: bool,
    /// Becomes the tail of the block when parsing is done.
    pub made: Vec<u8>,
}

impl<'a> Texts<'a> {
    pub fn new(block: &'a [u8]) -> Self {
        Texts { block, block_is_ascii: block.is_ascii(), made: Vec::new() }
    }

    #[inline(always)]
    pub fn get(&self, extent: Extent) -> &[u8] {
        if extent.end as usize <= self.block.len() {
            extent.of(self.block)
        } else {
            extent.moved(self.block.len() as u32, 0).of(&self.made)
        }
    }

    /// The text that `write` appends.
    pub fn make(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Extent {
        let start = self.block.len() + self.made.len();
        write(&mut self.made);
        Extent::new(start, self.block.len() + self.made.len())
    }

    /// The unescaped, trimmed texts of the cells, with `separator` between them.
    #[inline(always)]
    pub fn joined(&mut self, cells: &[Cell], separator: u8) -> Extent {
        match cells {
            [cell] if !cell.is_escaped() => cell.extent.trimmed(self.block),
            [] => Extent::default(),
            _ => self.make_joined(cells, separator),
        }
    }

    fn make_joined(&mut self, cells: &[Cell], separator: u8) -> Extent {
        let block = self.block;
        self.make(|made| {
            for (index, cell) in cells.iter().enumerate() {
                made.extend((index > 0).then_some(separator));
                made.extend_from_slice(trim(&cell.text(block)));
            }
        })
    }
}

const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// Hashes keys. It is seeded afresh for each run, so that crafted keys cannot crowd a table.
#[derive(Clone, Debug, Default)]
pub struct Hasher(foldhash::fast::RandomState);

impl Hasher {
    #[inline(always)]
    pub(crate) fn hash_word(&self, word: u64) -> u32 {
        mix(self.0.hash_one(word))
    }

    /// The hash of a text, such as a join's key.
    #[inline(always)]
    pub fn hash(&self, text: &[u8]) -> u32 {
        let mut hasher = self.0.build_hasher();
        hasher.write(text);
        mix(hasher.finish())
    }

    #[inline(always)]
    pub(crate) fn hash_identity(&self, key_hash: u32, id: &[u8]) -> u32 {
        self.hash(id) ^ key_hash.rotate_left(13)
    }

    /// A hash whose 64 bits are mixed well enough to be added to others.
    #[inline(always)]
    pub(crate) fn hash_widely(&self, value: impl Hash) -> u64 {
        let hash = self.0.hash_one(value);
        (hash ^ hash >> 32).wrapping_mul(GOLDEN_RATIO).rotate_left(29)
    }
}

/// Tables use the low bits and shards the high ones, so all must be well mixed.
#[inline(always)]
fn mix(hash: u64) -> u32 {
    (hash.wrapping_mul(GOLDEN_RATIO) >> 32) as u32
}

/// Enough of a value to recognise it in a message, on one line.
pub fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let start: String =
        String::from_utf8_lossy(&text[..text.len().min(4 * LONGEST)]).chars().take(LONGEST).collect();
    start.replace('\n', "\\n") + if start.len() < text.len() { "…" } else { "" }
}

/// The fields of a key.
pub fn key_fields(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == SEPARATOR)
}

/// A key as people read it: its fields, with commas between.
pub fn display_key(key: &[u8]) -> String {
    key_fields(key).map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ")
}

/// A key as a message has it: its fields, with commas between.
pub fn message_key(mut key: Vec<u8>) -> Vec<u8> {
    key.iter_mut().filter(|byte| **byte == SEPARATOR).for_each(|byte| *byte = b',');
    key
}

#[cfg(test)]
mod tests {
    #[test]
    fn same_sees_a_difference_at_every_position() {
        for length in 0..40 {
            let text = vec![b'a'; length];
            assert!(super::same(&text, &text));
            assert!(!super::same(&text, &vec![b'a'; length + 1]));
            for position in 0..length {
                let mut other = text.clone();
                other[position] = b'b';
                assert!(!super::same(&text, &other), "{position} of {length}");
            }
        }
    }
}
