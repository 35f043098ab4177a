//! Describes a field in which two records differ, and formats the description as JSON.

use abreast_core::{Side, Sides};
use serde::{Deserialize, Serialize};

use crate::json::{Object, write_string};

/// A field in which two records differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldDifference {
    /// The field's name or dotted path. If the sides name it differently, both are given, as in `size=qty`.
    pub name: String,
    /// The left value as JSON, or `None` if the left record lacks the field.
    pub left: Option<String>,
    /// The right value as JSON, or `None` if the right record lacks the field.
    pub right: Option<String>,
    /// Whether the values are the same number written in two ways, such as `1.1` and `1.10`.
    pub equal_as_numbers: bool,
    /// Right − left as an exact decimal, if both values are numbers. If the field's tolerance is a duration
    /// and both values are times, the difference is in seconds.
    pub difference: Option<String>,
}

impl FieldDifference {
    /// Describes a field whose values are two texts. An empty text is shown as null.
    pub(crate) fn of_texts(names: Sides<&str>, texts: Sides<&str>) -> Self {
        let [left, right] = Side::BOTH.map(|side| {
            let mut json = Vec::new();
            write_string(&mut json, texts[side]);
            Some(if texts[side].is_empty() {
                "null".into()
            } else {
                String::from_utf8_lossy(&json).into_owned()
            })
        });
        FieldDifference { name: field_label(names), left, right, equal_as_numbers: false, difference: None }
    }
}

/// Names a compared field as output does: `price`, or `size=qty` if the sides have two names for it.
pub fn field_label(names: Sides<&str>) -> String {
    let (left, right) = (names[Side::Left], names[Side::Right]);
    if left == right { left.to_owned() } else { format!("{left}={right}") }
}

/// Formats one differing field as the JSON object that output shows.
pub fn field_to_json(field: &FieldDifference, with_difference: bool) -> Object {
    let mut json = Object::new();
    json.string("field", &field.name);
    if let Some(left) = &field.left {
        json.raw("left", left);
    }
    if let Some(right) = &field.right {
        json.raw("right", right);
    }
    if with_difference && let Some(difference) = &field.difference {
        json.raw("difference", difference);
    }
    json
}

/// Formats all the differing fields of a pair as a JSON array.
pub fn fields_to_json(fields: &[FieldDifference]) -> String {
    let objects = Vec::from_iter(fields.iter().map(|field| field_to_json(field, true).finish()));
    format!("[{}]", objects.join(","))
}
