//! Normalizes keys, ids and filter values, so that equal ones have equal bytes.
//!
//! The normalized text is unescaped, trimmed and in Unicode's composed form (NFC). A text that means null
//! becomes empty, and the fields of a composite key are joined by a separator byte.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::text::{FIELD_SEPARATOR, TextArena, key_fields, trim};

/// The user's settings for which texts count as equal.
#[derive(Clone, Debug, Default)]
pub struct TextEquality {
    /// Texts that mean null, such as `NA`.
    pub nulls: Vec<String>,
    /// Whether keys that differ only in case are equal.
    pub ignore_case: bool,
}

impl TextEquality {
    /// Whether no setting is in use, so that a trimmed, unescaped ASCII text is already normalized.
    pub(crate) fn is_plain(&self) -> bool {
        self.nulls.is_empty() && !self.ignore_case
    }

    /// Whether a trimmed text is one of those that mean null.
    pub(crate) fn is_null(&self, text: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == text)
    }

    /// Appends the normalized text of one field of a key, given its unescaped text.
    pub(crate) fn append_key_field(&self, out: &mut Vec<u8>, text: &[u8], fold_case: bool) {
        match trim(text) {
            text if self.is_null(text) => {}
            text if !text.is_ascii() => out.extend_from_slice(&normalized(text, fold_case)),
            text if fold_case => out.extend(text.iter().map(u8::to_ascii_lowercase)),
            text => out.extend_from_slice(text),
        }
    }

    /// Appends the normalized text of a key whose fields are these cells of `bytes`.
    pub(crate) fn append_key(&self, out: &mut Vec<u8>, bytes: &[u8], cells: &[Cell], fold_case: bool) {
        for (index, cell) in cells.iter().enumerate() {
            if index > 0 {
                out.push(FIELD_SEPARATOR);
            }
            self.append_key_field(out, &cell.text(bytes), fold_case);
        }
    }
}

/// The key of a record whose key fields are all empty, in a join that keeps such records. This byte never occurs in
/// UTF-8, so no other key has it.
pub const EMPTY_KEY: &[u8] = &[0xFE];

/// Whether a normalized key has a field that is empty.
#[inline(always)]
pub(crate) fn has_empty_field(key: &[u8], field_count: usize) -> bool {
    matches!(key, [] | EMPTY_KEY) || (field_count > 1 && key_fields(key).any(<[u8]>::is_empty))
}

/// Converts the text to Unicode's composed form (NFC). With `fold_case`, texts that differ only in case get
/// the same result. Invalid UTF-8 is returned unchanged.
pub(crate) fn normalized(text: &[u8], fold_case: bool) -> Cow<'_, [u8]> {
    match str::from_utf8(text) {
        // Converting to upper case first makes `ß` equal to `SS`, and `ς` equal to `σ`.
        Ok(text) if fold_case => Cow::Owned(
            text.nfd()
                .flat_map(char::to_uppercase)
                .flat_map(char::to_lowercase)
                .nfc()
                .collect::<String>()
                .into(),
        ),
        Ok(text) if !is_nfc(text) => Cow::Owned(text.nfc().collect::<String>().into()),
        _ => Cow::Borrowed(text),
    }
}

impl TextArena<'_> {
    /// Whether a range of the block is ASCII, and therefore needs no Unicode normalization.
    #[inline(always)]
    pub fn is_ascii(&self, range: ByteRange) -> bool {
        const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
        if self.block_is_ascii {
            return true;
        }
        // A short text is tested as one number, which saves a loop whose end would often be mispredicted.
        match self.block[range.start as usize..].first_chunk() {
            Some(&chunk) if range.len() <= 16 => {
                (u128::from_le_bytes(chunk) & HIGH_BITS).trailing_zeros() as usize >= 8 * range.len()
            }
            _ => range.slice(self.block).is_ascii(),
        }
    }

    /// Returns the normalized text of a key, which honours `ignore_case`.
    #[inline(always)]
    pub fn key(&mut self, cells: &[Cell], sameness: &TextEquality) -> ByteRange {
        self.normalized_text(cells, sameness, sameness.ignore_case)
    }

    /// Returns the normalized text of an id or a filter's field. Case always matters in these.
    #[inline(always)]
    pub fn case_sensitive_key(&mut self, cells: &[Cell], sameness: &TextEquality) -> ByteRange {
        self.normalized_text(cells, sameness, false)
    }

    #[inline(always)]
    fn normalized_text(&mut self, cells: &[Cell], sameness: &TextEquality, fold_case: bool) -> ByteRange {
        if !fold_case
            && sameness.nulls.is_empty()
            && cells.iter().all(|cell| !cell.is_escaped() && self.is_ascii(cell.range))
        {
            return self.joined(cells, FIELD_SEPARATOR);
        }
        let block = self.block;
        self.add_derived(|derived| sameness.append_key(derived, block, cells, fold_case))
    }
}
