//! One field's value, as it stands in the input.

use std::borrow::Cow;

use crate::text::Extent;
use crate::{csv, json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cell {
    /// Without the quotes of a text; empty when absent or null.
    pub extent: Extent,
    pub form: Form,
}

impl Cell {
    #[inline(always)]
    pub fn new(start: usize, end: usize, form: Form) -> Self {
        Cell { extent: Extent::new(start, end), form }
    }

    #[inline(always)]
    pub fn is_escaped(self) -> bool {
        matches!(self.form, Form::CsvEscaped | Form::JsonEscaped)
    }

    /// Its text, if that is not empty and has nothing to trim or unescape.
    #[inline(always)]
    pub fn plain(self, bytes: &[u8]) -> Option<Extent> {
        (!self.is_escaped() && self.extent.is_plain(bytes)).then_some(self.extent)
    }

    /// A JSON value's whole extent, with its quotes.
    pub fn as_json(self) -> Extent {
        let Extent { start, end } = self.extent;
        match self.kind() {
            Form::Text => Extent { start: start - 1, end: end + 1 },
            Form::Null => Extent { start, end: start + "null".len() as u32 },
            _ => self.extent,
        }
    }

    pub fn is_nested(self) -> bool {
        matches!(self.form, Form::Object | Form::Array)
    }

    /// The form, with every spelling of text as [`Form::Text`].
    pub fn kind(self) -> Form {
        if self.is_escaped() { Form::Text } else { self.form }
    }

    /// The unescaped text.
    #[inline]
    pub fn text(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let raw = self.extent.of(bytes);
        match self.form {
            Form::CsvEscaped => Cow::Owned(csv::unescape(raw)),
            Form::JsonEscaped => Cow::Owned(json::unescape(raw)),
            _ => Cow::Borrowed(raw),
        }
    }
}
