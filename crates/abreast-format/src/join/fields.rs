//! The fields that a join reads from one side.

use std::ops::Range;

use crate::TextEquality;
use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::filter::RecordFilter;
use crate::record_fields::RecordFields;
use crate::text::TextArena;

/// The purpose for which a field is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldRole {
    /// The field is named by `--key`.
    Key,
    /// The field is named by `--time`.
    Time,
    /// The field is named by `--id`.
    Id,
    /// The field is named by `--where`.
    Filter,
    /// The field is named by `--compare`.
    Compare,
}

/// The names of one side's key, time, id, filter and compared fields.
#[derive(Clone, Debug)]
pub struct JoinFields {
    /// Every name, in the order key, time, id, filter, compared. The ranges below index this list.
    pub(super) names: Vec<String>,
    pub(super) key: Range<usize>,
    pub(super) time: Range<usize>,
    pub(super) id: Range<usize>,
    /// The filter's fields start at `id.end` in `names`.
    pub(super) filter: RecordFilter,
    pub(super) sameness: TextEquality,
    pub(super) keeps_empty_keys: bool,
    pub(super) keeps_filtered: bool,
    pub(super) has_revisions: bool,
}

impl JoinFields {
    /// Creates the list of fields. A record passes `filters` if every field named there has one of the values
    /// given for that field.
    pub fn new(
        key: &[String],
        time: &[String],
        id: &[String],
        filters: &[(String, String)],
        sameness: &TextEquality,
    ) -> Self {
        let filter = RecordFilter::new(filters, sameness);
        let names = [key, time, id, &filter.names].concat();
        let key = 0..key.len();
        let time = key.end..key.end + time.len();
        let id = time.end..time.end + id.len();
        let sameness = sameness.clone();
        JoinFields {
            names,
            key,
            time,
            id,
            filter,
            sameness,
            keeps_empty_keys: false,
            keeps_filtered: false,
            has_revisions: false,
        }
    }

    /// Adds the fields that are compared once a pair has formed. Parsing only checks that they exist.
    pub fn with_compared<'a>(mut self, compared: impl Iterator<Item = &'a String>) -> Self {
        self.names.extend(compared.cloned());
        self
    }

    /// Makes a record take part even if a field of its key is empty, or the key has no fields. A key with no text at
    /// all becomes [`EMPTY_KEY`](crate::EMPTY_KEY).
    pub fn keeping_empty_keys(self) -> Self {
        JoinFields { keeps_empty_keys: true, ..self }
    }

    /// Adds that a deletion withdraws the record with its id. A change event that deletes a row then needs no key.
    pub fn with_revisions(self) -> Self {
        JoinFields { has_revisions: true, ..self }
    }

    /// Makes a batch keep its [filtered records](super::JoinBatch::filtered_records).
    pub fn keeping_filtered(self) -> Self {
        JoinFields { keeps_filtered: true, ..self }
    }

    /// Returns every name, in the order that [`FieldPresence`](crate::FieldPresence) uses.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Returns the names of the fields that make up the time.
    pub fn time(&self) -> &[String] {
        &self.names[self.time.clone()]
    }

    /// Returns the normalized key of one readable record.
    pub fn key_of(&self, record: RecordRef<'_>) -> Vec<u8> {
        let fields = RecordFields::of(record);
        self.normalized_key(&fields.bytes, &fields.named(&self.names[self.key.clone()]))
    }

    /// Returns the normalized id of one readable record, if it has one.
    pub fn id_of(&self, record: RecordRef<'_>) -> Option<Vec<u8>> {
        let fields = RecordFields::of(record);
        let mut id = Vec::new();
        self.sameness.append_key(&mut id, &fields.bytes, &fields.named(&self.names[self.id.clone()]), false);
        self.is_id(id.len()).then_some(id)
    }

    /// Whether a normalized id of this length has any text. If every field of it is empty, only the separators remain.
    #[inline(always)]
    pub(super) fn is_id(&self, length: usize) -> bool {
        length >= self.id.len().max(1)
    }

    /// Returns the normalized key whose fields have these values.
    pub fn key_from(&self, values: &[String]) -> Vec<u8> {
        let mut cells = Vec::with_capacity(values.len());
        let mut start = 0;
        for value in values {
            cells.push(Cell::new(start, start + value.len(), CellForm::Text));
            start += value.len();
        }
        self.normalized_key(values.concat().as_bytes(), &cells)
    }

    fn normalized_key(&self, bytes: &[u8], cells: &[Cell]) -> Vec<u8> {
        let mut texts = TextArena::new(bytes);
        let key = texts.key(cells, &self.sameness);
        texts.get(key).to_vec()
    }

    /// Returns the purpose of the field at this index of [`names`](Self::names).
    pub fn role(&self, index: usize) -> FieldRole {
        match index {
            _ if self.key.contains(&index) => FieldRole::Key,
            _ if self.time.contains(&index) => FieldRole::Time,
            _ if self.id.contains(&index) => FieldRole::Id,
            _ if index < self.id.end + self.filter.names.len() => FieldRole::Filter,
            _ => FieldRole::Compare,
        }
    }
}
