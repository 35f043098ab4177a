//! Describes a field in which two records differ, and formats the description as JSON.

use abreast_core::{Side, Sides, Span};
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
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
    /// Right − left as an exact decimal, if both values are numbers. If both are times, it is in seconds.
    pub difference: Option<String>,
    /// Whether both values are times, so that the difference is in seconds.
    #[serde(default)]
    pub is_time: bool,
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
        FieldDifference {
            name: field_label(names),
            left,
            right,
            equal_as_numbers: false,
            difference: None,
            is_time: false,
        }
    }

    /// The difference as people are shown it, such as `+0.5` or `-1h`.
    pub fn describe_difference(&self) -> Option<String> {
        Some(describe_difference(self.difference.as_ref()?, self.is_time))
    }
}

/// Formats a [difference](FieldDifference::difference) for people, with its sign. That of two times gets its units.
pub fn describe_difference(difference: &str, is_time: bool) -> String {
    let plus = if difference.starts_with('-') || difference == "0" { "" } else { "+" };
    let nanos = Decimal::parse(difference.as_bytes()).and_then(|seconds| seconds.scaled_exactly(9));
    match nanos.and_then(|nanos| i64::try_from(nanos).ok()) {
        _ if !is_time => format!("{plus}{difference}"),
        Some(nanos) => format!("{plus}{}", Span::from_nanos(nanos)),
        None => format!("{plus}{difference}s"),
    }
}

/// Whether one [difference](FieldDifference::difference) is larger than another, signs aside.
pub fn is_further_from_zero(difference: &str, other: &str) -> bool {
    let [one, other] = [difference, other].map(|text| Decimal::parse(text.as_bytes()));
    one.zip(other)
        .is_some_and(|(one, other)| Decimal::sign_of_sum(&[(1, one.abs()), (-1, other.abs())]).is_gt())
}

/// Names a compared field as output does: `price`, or `size=qty` if the sides have two names for it.
pub fn field_label(names: Sides<&str>) -> String {
    let (left, right) = (names[Side::Left], names[Side::Right]);
    if left == right { left.to_owned() } else { format!("{left}={right}") }
}

/// Formats one differing field as the JSON object that output shows.
pub fn field_to_json(field: &FieldDifference, with_difference: bool) -> Object {
    let mut json = Object::new();
    field_to_json_members(&mut json, field, with_difference);
    json
}

/// Adds the members of [`field_to_json`] to an object.
pub fn field_to_json_members(json: &mut Object, field: &FieldDifference, with_difference: bool) {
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
}

/// Formats all the differing fields of a pair as a JSON array.
pub fn fields_to_json(fields: &[FieldDifference]) -> String {
    let objects = Vec::from_iter(fields.iter().map(|field| field_to_json(field, true).finish()));
    format!("[{}]", objects.join(","))
}
