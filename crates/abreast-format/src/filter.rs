//! Selects records by the values of their fields, as `--where` does.

use std::borrow::Cow;

use crate::cell::Cell;
use crate::compare::RecordRef;
use crate::keys::normalized;
use crate::record_fields::{FieldFinder, RecordFields};
use crate::text::{TextArena, bytes_equal, trim};
use crate::{TextEquality, debezium};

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
            filter.allowed[field].push(comparable(value.as_bytes(), sameness).into_owned());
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

    /// As [`passes`](Self::passes), for the unescaped texts of the filter's fields.
    pub fn accepts<'a>(&self, values: impl Iterator<Item = Cow<'a, [u8]>>, sameness: &TextEquality) -> bool {
        let is_allowed = |(allowed, value): (&Vec<Vec<u8>>, Cow<'_, [u8]>)| {
            allowed.contains(&comparable(&value, sameness).into_owned())
        };
        self.allowed.iter().zip(values).all(is_allowed)
    }
}

/// Picks out barriers or deletions.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordMarker {
    filter: RecordFilter,
    /// Whether the row of a change event that deletes it is marked too, whatever the filter says.
    marks_deleted_rows: bool,
    /// The filter's fields, and then the field with a change event's operation, if that is needed.
    pub names: Vec<String>,
}

impl RecordMarker {
    /// A record is marked if it passes the filter with these fields and values. Without any, none does.
    pub fn new(fields_and_values: &[(String, String)], sameness: &TextEquality) -> Self {
        let filter = RecordFilter::new(fields_and_values, sameness);
        RecordMarker { names: filter.names.clone(), filter, marks_deleted_rows: false }
    }

    /// Marks the change events that delete their rows too.
    pub fn mark_deleted_rows(&mut self) {
        self.marks_deleted_rows = true;
        self.names.push(debezium::OPERATION.to_owned());
    }

    /// Whether a record is marked. `cells` must start with the values of `names`.
    #[inline(always)]
    pub fn marks(&self, texts: &mut TextArena<'_>, cells: &[Cell], sameness: &TextEquality) -> bool {
        let filter_fields = self.filter.names.len();
        (filter_fields > 0 && self.filter.passes(texts, cells, sameness))
            || (self.marks_deleted_rows && texts.get(cells[filter_fields].range) == debezium::DELETE)
    }

    /// As [`marks`](Self::marks), for a record that has been taken out of its block.
    pub fn marks_record(
        &self,
        record: RecordRef<'_>,
        finder: &mut FieldFinder,
        sameness: &TextEquality,
    ) -> bool {
        if self.names.is_empty() {
            return false;
        }
        let record = RecordFields::of(record);
        finder.find(&record, &self.names);
        self.marks(&mut TextArena::new(&record.bytes), &finder.cells, sameness)
    }
}

fn comparable<'a>(text: &'a [u8], sameness: &TextEquality) -> Cow<'a, [u8]> {
    let trimmed = trim(text);
    normalized(if sameness.is_null(trimmed) { &[] } else { trimmed }, false)
}
