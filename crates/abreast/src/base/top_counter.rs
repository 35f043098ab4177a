//! Counts names in bounded memory, and gives those that came most often.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::error::Result;

/// How many names are counted at once, and how many bytes of each tell it from others.
const MAX_COUNTED: usize = 20_000;
const MAX_NAME_BYTES: usize = 256;

/// How many names a ranking has.
pub(crate) const RANKED: usize = 10;

/// The names that came most often.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranking {
    /// Up to ten, with their counts: the highest first, and then by name.
    pub top: Vec<(String, u64)>,
    /// If not, there were too many names to count them all, and the counts are estimates.
    pub is_exact: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TopCounter {
    #[serde(serialize_with = "in_order")]
    counts: HashMap<String, u64>,
    has_forgotten: bool,
}

fn in_order<S: serde::Serializer>(counts: &HashMap<String, u64>, serializer: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(counts).serialize(serializer)
}

impl TopCounter {
    pub fn add(&mut self, name: &str, count: u64) {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if let Some(known) = self.counts.get_mut(name) {
            return *known += count;
        }
        if self.counts.len() == MAX_COUNTED {
            // By count alone, so that the order of the table decides nothing.
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(MAX_COUNTED / 2).1;
            self.counts.retain(|_, count| *count > median);
            self.has_forgotten = true;
        }
        self.counts.insert(name.to_owned(), count);
    }

    pub fn add_all(&mut self, other: &TopCounter) {
        BTreeMap::from_iter(&other.counts).into_iter().for_each(|(name, &count)| self.add(name, count));
        self.has_forgotten |= other.has_forgotten;
    }

    pub fn ranking(&self) -> Ranking {
        let mut all: Vec<_> = self.counts.iter().collect();
        all.sort_unstable_by_key(|&(name, &count)| (Reverse(count), name));
        let top = all.into_iter().take(RANKED).map(|(name, &count)| (name.clone(), count)).collect();
        Ranking { top, is_exact: !self.has_forgotten }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_name_outlasts_any_number_of_rare_ones() {
        let mut heaviest = TopCounter::default();
        for number in 0..100_000 {
            heaviest.add(&if number % 100 == 0 { "heavy".to_owned() } else { number.to_string() }, 1);
            assert!(heaviest.counts.len() <= MAX_COUNTED);
        }
        let Ranking { top, is_exact } = heaviest.ranking();
        assert_eq!((&top[0], top.len(), is_exact), (&("heavy".to_owned(), 1_000), RANKED, false));
    }
}
