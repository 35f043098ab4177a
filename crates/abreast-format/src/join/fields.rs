//! The fields that a join reads from one side.

use std::ops::Range;

use crate::Sameness;
use crate::cell::{Cell, Form};
use crate::compare::Record;
use crate::filter::Filter;
use crate::scan::named_fields;
use crate::text::Texts;

/// What a field is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `--key`
    Key,
    /// `--time`
    Time,
    /// `--id`
    Id,
    /// `--where`
    Filter,
    /// `--compare`
    Compare,
}

/// The names of one side's key, time, id, filter and compared fields.
#[derive(Clone, Debug)]
pub struct Fields {
    pub(super) names: Vec<String>,
    pub(super) key: Range<usize>,
    pub(super) time: Range<usize>,
    pub(super) id: Range<usize>,
    /// Its names follow the id's.
    pub(super) filter: Filter,
    pub(super) sameness: Sameness,
}

impl Fields {
    /// A record passes `filters` if each field that they name has one of the values given for it.
    pub fn new(
        key: &[String],
        time: &[String],
        id: &[String],
        filters: &[(String, String)],
        sameness: &Sameness,
    ) -> Self {
        let filter = Filter::new(filters, sameness);
        let names = [key, time, id, &filter.names].concat();
        let (key, time) = (0..key.len(), key.len()..key.len() + time.len());
        let id = time.end..time.end + id.len();
        Fields { names, key, time, id, filter, sameness: sameness.clone() }
    }

    /// Adds fields that are compared later, and only have to exist.
    pub fn with_compared<'a>(mut self, compared: impl Iterator<Item = &'a String>) -> Self {
        self.names.extend(compared.cloned());
        self
    }

    /// Every name, in the order that [`Sightings`](crate::Sightings) use.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The names that make up the time.
    pub fn time(&self) -> &[String] {
        &self.names[self.time.clone()]
    }

    /// The key of one readable record, as it compares.
    pub fn key_of(&self, record: Record<'_>) -> Vec<u8> {
        let cells = named_fields(&record.layout.syntax, record.text, &self.names[self.key.clone()]);
        self.comparable(record.text, &cells)
    }

    /// The key whose fields have these values, as it compares.
    pub fn key_from(&self, values: &[String]) -> Vec<u8> {
        let mut end = 0;
        let cell = |value: &String| {
            end += value.len();
            Cell::new(end - value.len(), end, Form::Text)
        };
        self.comparable(values.concat().as_bytes(), &values.iter().map(cell).collect::<Vec<_>>())
    }

    fn comparable(&self, bytes: &[u8], cells: &[Cell]) -> Vec<u8> {
        let mut texts = Texts::new(bytes);
        let key = texts.key(cells, &self.sameness);
        texts.get(key).to_vec()
    }

    /// What the name at this index is for.
    pub fn role(&self, index: usize) -> Role {
        match index {
            _ if self.key.contains(&index) => Role::Key,
            _ if self.time.contains(&index) => Role::Time,
            _ if self.id.contains(&index) => Role::Id,
            _ if index < self.id.end + self.filter.names.len() => Role::Filter,
            _ => Role::Compare,
        }
    }
}
