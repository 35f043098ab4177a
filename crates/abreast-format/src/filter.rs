//! Selects records by the values of their fields, as `--where` does.

use crate::TextEquality;
use crate::cell::Cell;
use crate::keys::normalized;
use crate::text::{TextArena, bytes_equal, trim};

/// A record passes if every named field has one of the values allowed for that field. For example, `a=1`,
/// `a=2` and `b=3` together mean that `a` is 1 or 2, and `b` is 3.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordFilter {
    pub names: Vec<String>,
    /// For each name, the values that pass.
    allowed: Vec<Vec<Vec<u8>>>,
}

impl RecordFilter {
    pub fn new(fields_and_values: &[(String, String)], sameness: &TextEquality) -> Self {
        let mut filter = RecordFilter::default();
        for (name, value) in fields_and_values {
            let field = filter.names.iter().position(|known| known == name).unwrap_or_else(|| {
                filter.names.push(name.clone());
                filter.allowed.push(Vec::new());
                filter.names.len() - 1
            });
            let trimmed = trim(value.as_bytes());
            let value = if sameness.is_null(trimmed) { &[] } else { trimmed };
            filter.allowed[field].push(normalized(value, false).into_owned());
        }
        filter
    }

    /// Whether a record passes. `cells` must start with the values of the filter's fields, in the order of
    /// `names`.
    #[inline(always)]
    pub fn passes(&self, texts: &mut TextArena<'_>, cells: &[Cell], sameness: &TextEquality) -> bool {
        self.allowed.iter().zip(cells).all(|(allowed, cell)| {
            let value = texts.case_sensitive_key(std::slice::from_ref(cell), sameness);
            allowed.iter().any(|allowed| bytes_equal(allowed, texts.get(value)))
        })
    }
}
