//! The text by which keys, ids and filters compare.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::cell::Cell;
use crate::text::{Extent, SEPARATOR, Texts, trim};

/// What the user stated about which texts are the same.
#[derive(Clone, Debug, Default)]
pub struct Sameness {
    /// Texts that mean no value.
    pub nulls: Vec<String>,
    /// Whether keys that differ only in case are equal.
    pub ignore_case: bool,
}

impl Sameness {
    /// Whether a text that is trimmed, unescaped and ASCII is its own key.
    pub(crate) fn is_plain(&self) -> bool {
        self.nulls.is_empty() && !self.ignore_case
    }

    /// Whether a trimmed text means no value.
    pub(crate) fn is_null(&self, text: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == text)
    }
}

/// The text in Unicode's composed normal form; with `fold_case`, in a case that all its cases share.
pub(crate) fn normalized(text: &[u8], fold_case: bool) -> Cow<'_, [u8]> {
    match str::from_utf8(text) {
        // By way of upper case, so that `ß` meets `SS`, and `ς` meets `σ`.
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

impl Texts<'_> {
    /// Whether a text that is trimmed and unescaped is in normal form beyond doubt.
    #[inline(always)]
    pub fn is_ascii(&self, extent: Extent) -> bool {
        self.block_is_ascii || extent.of(self.block).is_ascii()
    }

    /// The text by which a key compares.
    #[inline(always)]
    pub fn key(&mut self, cells: &[Cell], sameness: &Sameness) -> Extent {
        self.comparable(cells, sameness, sameness.ignore_case)
    }

    /// The text by which an id or a filter compares.
    #[inline(always)]
    pub fn exact_key(&mut self, cells: &[Cell], sameness: &Sameness) -> Extent {
        self.comparable(cells, sameness, false)
    }

    #[inline(always)]
    fn comparable(&mut self, cells: &[Cell], sameness: &Sameness, fold_case: bool) -> Extent {
        if !fold_case
            && sameness.nulls.is_empty()
            && cells.iter().all(|cell| !cell.is_escaped() && self.is_ascii(cell.extent))
        {
            return self.joined(cells, SEPARATOR);
        }
        let block = self.block;
        self.make(|made| {
            for (index, cell) in cells.iter().enumerate() {
                made.extend((index > 0).then_some(SEPARATOR));
                match trim(&cell.text(block)) {
                    text if sameness.is_null(text) => {}
                    text if fold_case && text.is_ascii() => {
                        made.extend(text.iter().map(u8::to_ascii_lowercase))
                    }
                    text => made.extend_from_slice(&normalized(text, fold_case)),
                }
            }
        })
    }
}
