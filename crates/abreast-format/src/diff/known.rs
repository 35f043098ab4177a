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
}

impl<'a> KnownPartition<'a> {
    /// Describes a partition. `syntax` is `None` if it is not known yet.
    pub fn new(side: Side, syntax: Option<&'a Syntax>) -> Self {
        KnownPartition { side, syntax, typed_columns: None }
    }

    /// Adds that every record has exactly these columns, with values of these kinds.
    pub fn with_typed_columns(self, columns: Vec<(String, ValueKind)>) -> Self {
        KnownPartition { typed_columns: Some(columns), ..self }
    }

    /// Returns the names of the columns that are compared, if a header or a schema declares them.
    pub(super) fn compared_columns(&self, comparison: &Comparison) -> Option<Vec<String>> {
        let syntax = self.syntax?;
        let mut names = match &self.typed_columns {
            Some(columns) => columns.iter().map(|(name, _)| name.clone()).collect(),
            None => syntax.table()?.columns.clone(),
        };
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
                let columns = table.columns_named(names.iter()).into_iter();
                columns.map(|column| Some(table.columns[column?].clone())).collect()
            }
            None => Some(names.to_vec()),
        };
        let Some(mut referred_to) = referred_to else { return false };
        own.sort_unstable();
        referred_to.sort_unstable();
        own == referred_to
    }
}
