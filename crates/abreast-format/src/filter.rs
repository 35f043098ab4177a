//! Tells records by the values of their fields.

use crate::Sameness;
use crate::cell::Cell;
use crate::keys::normalized;
use crate::text::{Texts, same, trim};

/// A record passes if each of the fields has one of the values given for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub names: Vec<String>,
    /// For each name, the values that pass.
    allowed: Vec<Vec<Vec<u8>>>,
}

impl Filter {
    pub fn new(fields_and_values: &[(String, String)], sameness: &Sameness) -> Self {
        let mut filter = Filter::default();
        for (name, value) in fields_and_values {
            let field = filter.names.iter().position(|known| known == name).unwrap_or_else(|| {
                filter.names.push(name.clone());
                filter.allowed.push(Vec::new());
                filter.names.len() - 1
            });
            let value = Some(trim(value.as_bytes())).filter(|value| !sameness.is_null(value));
            filter.allowed[field].push(normalized(value.unwrap_or_default(), false).into_owned());
        }
        filter
    }

    /// `cells` starts with those of its fields.
    #[inline(always)]
    pub fn passes(&self, texts: &mut Texts<'_>, cells: &[Cell], sameness: &Sameness) -> bool {
        self.allowed.iter().zip(cells).all(|(allowed, cell)| {
            let value = texts.exact_key(std::slice::from_ref(cell), sameness);
            allowed.iter().any(|allowed| same(allowed, texts.get(value)))
        })
    }
}
