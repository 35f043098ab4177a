//! The values that expressions compute with.

use std::borrow::Cow;

use super::exact::Exact;
use crate::cell::CellForm;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Number(Exact),
    /// A typed number as its record has it. It keeps its text, since it may have too many digits for arithmetic.
    Numeral(Cow<'a, str>),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Returns the same value without copying its text.
    pub(super) fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Numeral(text) => Value::Numeral(Cow::Borrowed(text)),
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    /// Returns `None` for null.
    pub(super) fn into_text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Value::Null => return None,
            Value::Bool(truth) => Cow::Borrowed(if truth { "true" } else { "false" }),
            Value::Number(number) => Cow::Owned(number.to_string()),
            Value::Numeral(text) | Value::Text(text) => text,
        })
    }

    /// Appends the value's text as a derived field has it, and returns its type.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) -> CellForm {
        match self {
            Value::Null => return CellForm::Null,
            Value::Bool(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Value::Number(number) => number.write(out),
            Value::Numeral(text) => match Exact::parse(text.as_bytes()) {
                Some(number) => number.write(out),
                None => out.extend_from_slice(text.as_bytes()),
            },
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        }
        match self {
            Value::Bool(_) => CellForm::Bool,
            Value::Text(_) => CellForm::Text,
            _ => CellForm::Number,
        }
    }
}
