//! The location and type of one field's value in the input.

use std::borrow::Cow;

use crate::byte_range::ByteRange;
use crate::{csv, json};

/// The type of a value and, for text, how it is escaped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CellForm {
    /// The record has no such field.
    #[default]
    Absent,
    Null,
    /// Text with nothing to unescape.
    Text,
    /// Text with doubled quotes.
    CsvEscaped,
    /// Text with backslash escapes.
    JsonEscaped,
    Number,
    Bool,
    Object,
    Array,
}

/// One field's value. A cell holds no bytes: it points into the block or record that it was parsed from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cell {
    /// Where the value is, excluding the quotes around a text. The range is empty for an absent or null
    /// value.
    pub range: ByteRange,
    pub form: CellForm,
}

impl Cell {
    #[inline(always)]
    pub fn new(start: usize, end: usize, form: CellForm) -> Self {
        Cell { range: ByteRange::new(start, end), form }
    }

    #[inline(always)]
    pub fn is_escaped(self) -> bool {
        matches!(self.form, CellForm::CsvEscaped | CellForm::JsonEscaped)
    }

    /// Returns the range of the text if it can be used as it stands: it is not empty and has nothing to trim
    /// or unescape.
    #[inline(always)]
    pub fn plain(self, bytes: &[u8]) -> Option<ByteRange> {
        (!self.is_escaped() && self.range.is_plain(bytes)).then_some(self.range)
    }

    /// Returns the range of a JSON value as it was written, including the quotes around a string.
    pub fn json_range(self) -> ByteRange {
        let ByteRange { start, end } = self.range;
        match self.kind() {
            CellForm::Text => ByteRange { start: start - 1, end: end + 1 },
            CellForm::Null => ByteRange { start, end: start + "null".len() as u32 },
            _ => self.range,
        }
    }

    pub fn is_nested(self) -> bool {
        matches!(self.form, CellForm::Object | CellForm::Array)
    }

    /// Returns the value's type regardless of escaping: both escaped forms become [`CellForm::Text`].
    pub fn kind(self) -> CellForm {
        if self.is_escaped() { CellForm::Text } else { self.form }
    }

    /// Returns the unescaped text.
    #[inline]
    pub fn text(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let raw = self.range.slice(bytes);
        match self.form {
            CellForm::CsvEscaped => Cow::Owned(csv::unescape(raw)),
            CellForm::JsonEscaped => Cow::Owned(json::unescape(raw)),
            _ => Cow::Borrowed(raw),
        }
    }
}
