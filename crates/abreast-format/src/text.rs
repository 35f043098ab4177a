//! Trims, compares, joins and displays the text of keys and values.

use crate::byte_range::ByteRange;
use crate::cell::Cell;

/// Separates the fields of a composite key or a digest. This byte never occurs in UTF-8, so the fields `a`,
/// `bc` cannot be confused with `ab`, `c`.
pub(crate) const FIELD_SEPARATOR: u8 = 0xFF;

/// Whether the byte is one that trimming removes: a space or a tab.
#[inline(always)]
pub(crate) fn is_space(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

#[inline]
pub(crate) fn trim(text: &[u8]) -> &[u8] {
    ByteRange::new(0, text.len()).trimmed(text).slice(text)
}

/// The same as `a == b`, but faster for short texts. Most keys and values are short, and for those a call to
/// `memcmp` costs more than the comparison itself.
#[inline(always)]
pub(crate) fn bytes_equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        4..=8 => ends_agree::<4>(a, b),
        9..=16 => ends_agree::<8>(a, b),
        17..=32 => ends_agree::<16>(a, b),
        0 => true,
        1 => a[0] == b[0],
        2..=3 => ends_agree::<2>(a, b),
        _ => a == b,
    }
}

/// The same as `copy_from_slice`, but faster for short texts, for which a call to `memcpy` costs more than the copy.
#[inline(always)]
pub(crate) fn copy_bytes(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..last + N].copy_from_slice(&from[last..last + N]);
    }
    match from.len() {
        4..8 => copy_ends::<4>(to, from),
        8..16 => copy_ends::<8>(to, from),
        16..=32 => copy_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// The same as `extend_from_slice`, but faster for short texts, for the same reason.
#[inline(always)]
pub(crate) fn append_bytes(out: &mut Vec<u8>, text: &[u8]) {
    #[inline(always)]
    fn append_ends<const N: usize>(out: &mut Vec<u8>, text: &[u8]) {
        let (last, start) = (text.len() - N, out.len());
        out.extend_from_slice(&text[..N]);
        out.truncate(start + last);
        out.extend_from_slice(&text[last..last + N]);
    }
    match text.len() {
        1 => out.push(text[0]),
        4..8 => append_ends::<4>(out, text),
        8..16 => append_ends::<8>(out, text),
        16..=32 => append_ends::<16>(out, text),
        _ => out.extend_from_slice(text),
    }
}

/// A block's bytes, and the texts derived from them, such as unescaped values and composite keys.
///
/// The derived texts are addressed as if they followed the block, so a [`ByteRange`] can refer to either.
pub(crate) struct TextArena<'a> {
    pub block: &'a [u8],
    pub block_is_ascii: bool,
    /// The derived texts, which are appended to the block when parsing is done.
    pub derived: Vec<u8>,
}

impl<'a> TextArena<'a> {
    pub fn new(block: &'a [u8]) -> Self {
        TextArena { block, block_is_ascii: block.is_ascii(), derived: Vec::new() }
    }

    #[inline(always)]
    pub fn get(&self, range: ByteRange) -> &[u8] {
        if range.end as usize <= self.block.len() {
            range.slice(self.block)
        } else {
            range.relocated(self.block.len() as u32, 0).slice(&self.derived)
        }
    }

    /// Adds the derived text that `write` appends, and returns its range.
    pub fn add_derived(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> ByteRange {
        let start = self.block.len() + self.derived.len();
        write(&mut self.derived);
        ByteRange::new(start, self.block.len() + self.derived.len())
    }

    /// Returns the unescaped, trimmed texts of the cells, with `separator` between them. A single cell
    /// without escapes is not copied.
    #[inline(always)]
    pub fn joined(&mut self, cells: &[Cell], separator: u8) -> ByteRange {
        match cells {
            [cell] if !cell.is_escaped() => cell.range.trimmed(self.block),
            [] => ByteRange::default(),
            _ => self.add_joined(cells, separator),
        }
    }

    fn add_joined(&mut self, cells: &[Cell], separator: u8) -> ByteRange {
        let block = self.block;
        self.add_derived(|derived| {
            for (index, cell) in cells.iter().enumerate() {
                if index > 0 {
                    derived.push(separator);
                }
                derived.extend_from_slice(trim(&cell.text(block)));
            }
        })
    }
}

/// Returns the start of a value on one line, so that an error message can quote the value.
pub fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let start: String =
        String::from_utf8_lossy(&text[..text.len().min(4 * LONGEST)]).chars().take(LONGEST).collect();
    let ellipsis = if start.len() < text.len() { "…" } else { "" };
    start.replace('\n', "\\n") + ellipsis
}

/// Splits a normalized key into its fields.
pub fn key_fields(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == FIELD_SEPARATOR)
}

/// Formats a key for people, with a comma and a space between its fields.
pub fn display_key(key: &[u8]) -> String {
    key_fields(key).map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ")
}

/// Formats a key as the key of an output message, with a comma between its fields.
pub fn message_key(mut key: Vec<u8>) -> Vec<u8> {
    for byte in &mut key {
        if *byte == FIELD_SEPARATOR {
            *byte = b',';
        }
    }
    key
}

#[cfg(test)]
mod tests {
    #[test]
    fn texts_of_every_length_are_copied_whole() {
        for length in 0..40 {
            let text = Vec::from_iter(1..=length);
            let mut copy = vec![0; text.len()];
            super::copy_bytes(&mut copy, &text);
            assert_eq!(copy, text);
            super::append_bytes(&mut copy, &text);
            assert_eq!(copy, text.repeat(2));
        }
    }

    #[test]
    fn bytes_equal_sees_a_difference_at_every_position() {
        for length in 0..40 {
            let text = vec![b'a'; length];
            assert!(super::bytes_equal(&text, &text));
            assert!(!super::bytes_equal(&text, &vec![b'a'; length + 1]));
            for position in 0..length {
                let mut other = text.clone();
                other[position] = b'b';
                assert!(!super::bytes_equal(&text, &other), "{position} of {length}");
            }
        }
    }
}
