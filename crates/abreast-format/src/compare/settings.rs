//! Checks that a comparison's settings make sense together.

use abreast_core::{InvalidValue, Side};

use super::{Comparison, Values};

/// Whether a name is a field's, in any case, or a path into it.
pub fn is_within(name: &str, field: &str) -> bool {
    let (name, field) = (name.to_lowercase(), field.to_lowercase());
    name.strip_prefix(&field).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Comparison {
    /// Fails if the sides' lists do not pair up, or a tolerance would have no effect or two meanings.
    pub fn validate(&self) -> Result<(), InvalidValue> {
        let listed = if let Values::Listed(names) = &self.values { Some(("compared", names)) } else { None };
        for (what, names) in [("key", &self.key)].into_iter().chain(listed) {
            let [left, right] = Side::BOTH.map(|side| names[side].len());
            if left != right {
                return Err(InvalidValue::new(format!(
                    "the left side has {left} {what} fields and the right {right}; they must pair up"
                )));
            }
        }
        for (nth, (name, tolerance)) in self.tolerances.iter().enumerate() {
            let is_among = |fields: &Vec<String>| fields.iter().any(|field| is_within(name, field));
            let mut earlier = self.tolerances[..nth].iter().filter(|(other, _)| other == name);
            let problem = match &self.values {
                Values::Listed(names) if !names.iter().any(is_among) => "--compare does not list it",
                Values::AllBut(_) if self.key.iter().all(is_among) => {
                    "it is part of the key, and keys must be equal"
                }
                Values::AllBut(ignored) if is_among(ignored) => "--ignore leaves it out",
                _ if earlier.any(|(_, other)| !other.goes_with(tolerance)) => {
                    "it has one already; only an amount and a share go together"
                }
                _ => continue,
            };
            return Err(InvalidValue::new(format!("--tolerance names '{name}', but {problem}")));
        }
        Ok(())
    }

    /// The fields whose tolerance is a duration.
    pub fn time_fields(&self) -> impl Iterator<Item = &String> {
        self.tolerances.iter().filter(|(_, tolerance)| tolerance.as_span().is_some()).map(|(name, _)| name)
    }

    /// The fields that `--numeric` and `--tolerance` name.
    pub fn special_fields(&self) -> impl Iterator<Item = &String> {
        self.numeric.iter().chain(self.tolerances.iter().map(|(name, _)| name))
    }
}
