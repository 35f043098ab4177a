//! Finds the most frequent names, such as keys or fields, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::error::Result;

/// How many different names are counted at once. At this limit, the rarer half of them are forgotten.
pub(crate) const MAX_COUNTED: usize = 20_000;

/// A longer name is cut to this length, so names that differ only after it are counted together.
const MAX_NAME_BYTES: usize = 256;

/// How many names a ranking has at most.
pub(crate) const MAX_RANKED: usize = 10;

/// The most frequent names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranking {
    /// Up to ten names with their counts. The highest count comes first, and equal counts are ordered by name.
    pub top: Vec<(String, u64)>,
    /// Whether the counts are exact. They are estimates if there were too many names to count them all.
    pub is_exact: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TopCounter {
    #[serde(serialize_with = "serialize_sorted")]
    counts: HashMap<String, u64>,
    /// Whether any name has been dropped to make room.
    has_forgotten: bool,
}

/// Sorts the names, so that the stored bytes do not depend on the hash seed.
fn serialize_sorted<S: serde::Serializer>(
    counts: &HashMap<String, u64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(counts).serialize(serializer)
}

impl TopCounter {
    /// The part of a name that it is counted under.
    pub fn counted_part(name: &str) -> &str {
        &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
    }

    pub fn add(&mut self, name: &str, count: u64) {
        let name = Self::counted_part(name);
        if let Some(total) = self.counts.get_mut(name) {
            *total += count;
            return;
        }
        if self.counts.len() == MAX_COUNTED {
            self.forget_rare_names();
        }
        self.counts.insert(name.to_owned(), count);
    }

    /// Drops every name whose count is at most the median. Names with equal counts go or stay together, so the order
    /// of the hash table has no effect on the result.
    fn forget_rare_names(&mut self) {
        let mut counts: Vec<u64> = self.counts.values().copied().collect();
        let (_, &mut median, _) = counts.select_nth_unstable(MAX_COUNTED / 2);
        self.counts.retain(|_, count| *count > median);
        self.has_forgotten = true;
    }

    /// Adds another counter's names. They are added in sorted order, since the order decides which are forgotten.
    pub fn add_all(&mut self, other: &TopCounter) {
        for (name, &count) in BTreeMap::from_iter(&other.counts) {
            self.add(name, count);
        }
        self.has_forgotten |= other.has_forgotten;
    }

    /// How many different names there have been, unless some have been forgotten.
    pub fn name_count(&self) -> Option<u64> {
        (!self.has_forgotten).then_some(self.counts.len() as u64)
    }

    /// Every name with its count, in the order of a [`Ranking`].
    pub fn most_frequent_first(&self) -> Vec<(&String, u64)> {
        let mut all = Vec::from_iter(self.counts.iter().map(|(name, &count)| (name, count)));
        all.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        all
    }

    pub fn ranking(&self) -> Ranking {
        let top = self.most_frequent_first().into_iter().take(MAX_RANKED);
        let top = top.map(|(name, count)| (name.clone(), count)).collect();
        Ranking { top, is_exact: !self.has_forgotten }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_name_is_kept_among_any_number_of_rare_ones() {
        let mut counter = TopCounter::default();
        for number in 0..100_000 {
            let name = if number % 100 == 0 { "frequent".to_owned() } else { number.to_string() };
            counter.add(&name, 1);
            assert!(counter.counts.len() <= MAX_COUNTED);
        }
        let Ranking { top, is_exact } = counter.ranking();
        assert_eq!(top[0], ("frequent".to_owned(), 1_000));
        assert_eq!(top.len(), MAX_RANKED);
        assert!(!is_exact);
    }
}
