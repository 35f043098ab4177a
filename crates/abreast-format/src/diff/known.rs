//! What is known about a partition before it is read, which decides how digests are made.

use abreast_core::Side;

use crate::Syntax;
use crate::compare::Comparison;
use crate::typed::ValueKind;

/// A partition that may have records.
#[derive(Clone, Debug)]
pub struct KnownPartition<'a> {
    pub(super) side: Side,
    pub(super) syntax: Option<&'a Syntax>,
    pub(super) typed_columns: Option<Vec<(String, ValueKind)>>,
    pub(super) added_fields: Vec<String>,
}

impl<'a> KnownPartition<'a> {
    /// Describes a partition. `syntax` is `None` if it is not known yet.
    pub fn new(side: Side, syntax: Option<&'a Syntax>) -> Self {
        KnownPartition { side, syntax, typed_columns: None, added_fields: Vec::new() }
    }

    /// Adds that every record has exactly these columns, with values of these kinds.
    pub fn with_typed_columns(self, columns: Vec<(String, ValueKind)>) -> Self {
        KnownPartition { typed_columns: Some(columns), ..self }
    }

    /// Adds that the records get these fields besides their own, or in their place.
    pub fn with_added_fields(self, added_fields: Vec<String>) -> Self {
        KnownPartition { added_fields, ..self }
    }

    /// Returns the names of the columns that are compared, if a header or a schema declares them.
    pub(super) fn compared_columns(&self, comparison: &Comparison) -> Option<Vec<String>> {
        let syntax = self.syntax?;
        let mut names = match &self.typed_columns {
            Some(columns) => columns.iter().map(|(name, _)| name.clone()).collect(),
            None => syntax.table()?.columns.clone(),
        };
        names.retain(|name| !self.added_fields.iter().any(|added| added.eq_ignore_ascii_case(name)));
        names.extend(self.added_fields.iter().cloned());
        names.retain(|name| !comparison.leaves_out(self.side, syntax, name.as_bytes()));
        Some(names)
    }

    /// Whether the compared columns are declared, and are the ones that `names` refer to, each once.
    pub(super) fn has_compared_columns(&self, comparison: &Comparison, names: &[String]) -> bool {
        let Some(mut own) = self.compared_columns(comparison) else { return false };
        let referred_to = match self.syntax.and_then(Syntax::table) {
            // Looking a name up trims it, and a comparison does not.
            Some(_) if names.iter().any(|name| name.trim() != name) => None,
            Some(table) => {
                let referred_to = |(name, column): (&String, Option<usize>)| match column {
                    _ if self.added_fields.contains(name) => Some(name.clone()),
                    column => Some(table.columns[column?].clone()),
                };
                names.iter().zip(table.columns_named(names.iter())).map(referred_to).collect()
            }
            None => Some(names.to_vec()),
        };
        let Some(mut referred_to) = referred_to else { return false };
        own.sort_unstable();
        referred_to.sort_unstable();
        own == referred_to
    }
}
