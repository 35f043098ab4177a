//! The fields that a join reads from one side.

use std::ops::Range;

use crate::Sameness;
use crate::keys::normalized;
use crate::text::trim;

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
}

/// The names of one side's key, time, id and filter fields.
#[derive(Clone, Debug)]
pub struct Fields {
    pub(super) names: Vec<String>,
    pub(super) key: Range<usize>,
    pub(super) time: Range<usize>,
    pub(super) id: Range<usize>,
    /// For each name after the id's, the values that pass.
    pub(super) allowed: Vec<Vec<Vec<u8>>>,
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
        let mut names = [key, time, id].concat();
        let (key, time) = (0..key.len(), key.len()..key.len() + time.len());
        let id = time.end..names.len();
        let mut allowed: Vec<Vec<Vec<u8>>> = Vec::new();
        for (name, value) in filters {
            let filter = names[id.end..].iter().position(|known| known == name).unwrap_or_else(|| {
                names.push(name.clone());
                allowed.push(Vec::new());
                allowed.len() - 1
            });
            let value = Some(trim(value.as_bytes())).filter(|value| !sameness.is_null(value));
            allowed[filter].push(normalized(value.unwrap_or_default(), false).into_owned());
        }
        Fields { names, key, time, id, allowed, sameness: sameness.clone() }
    }

    /// Every name, in the order that [`Sightings`](crate::Sightings) use.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The names that make up the time.
    pub fn time(&self) -> &[String] {
        &self.names[self.time.clone()]
    }

    /// What the name at this index is for.
    pub fn role(&self, index: usize) -> Role {
        match index {
            _ if self.key.contains(&index) => Role::Key,
            _ if self.time.contains(&index) => Role::Time,
            _ if self.id.contains(&index) => Role::Id,
            _ => Role::Filter,
        }
    }
}
