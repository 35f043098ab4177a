//! Sums up the differences of a diff under `--all`, in bounded memory. A checkpoint stores the summary.

use std::collections::BTreeMap;

use abreast_core::diff::Reason;
use abreast_core::{Side, Sides};
use abreast_format::compare::{FieldDifference, is_further_from_zero};
use serde::{Deserialize, Serialize};

use crate::base::top_counter::{MAX_COUNTED, TopCounter};
use crate::diff::findings::entry::DifferenceEntry;
use crate::diff::findings::evidence::Evidence;
use crate::diff::findings::verdict::{Differences, FieldCount};
use crate::diff::kind_counts::DifferenceCounts;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DifferenceSummary {
    by_kind: DifferenceCounts,
    by_field: TopCounter,
    by_key: TopCounter,
    first: Vec<Evidence>,
    /// The largest difference of each field that has had two numbers or two times.
    #[serde(default)]
    largest: BTreeMap<String, LargestDifference>,
    #[serde(default)]
    repeated: Sides<u64>,
    /// The first entries of the list for people. Formats 1 to 5 have none.
    #[serde(default)]
    first_entries: Vec<DifferenceEntry>,
    /// Whether a difference has come that is in none of `first_entries`.
    #[serde(default)]
    has_more_entries: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct LargestDifference {
    difference: String,
    is_time: bool,
    /// How many times the field has differed by exactly this much.
    count: u64,
}

impl LargestDifference {
    fn merge(&mut self, other: &LargestDifference) {
        if (&other.difference, other.is_time) == (&self.difference, self.is_time) {
            self.count += other.count;
        } else if is_further_from_zero(&other.difference, &self.difference) {
            *self = other.clone();
        }
    }
}

impl DifferenceSummary {
    /// How many differences there are. A key that agrees again is none.
    pub fn total(&self) -> u64 {
        self.by_kind.total() - self.by_kind.get(Reason::Resolved)
    }

    /// Counts the next difference.
    pub fn add(&mut self, difference: &Evidence) {
        self.add_to_entries(difference);
        self.by_kind.add(difference.reason, 1);
        if difference.reason == Reason::Resolved {
            return;
        }
        if difference.reason == Reason::Repeated {
            self.repeated[if difference.records[Side::Left].is_some() { Side::Left } else { Side::Right }] +=
                1;
        }
        for FieldDifference { name, difference, is_time, .. } in &difference.fields {
            self.by_field.add(name, 1);
            if let Some(difference) = difference.clone() {
                self.add_to_largest(name, &LargestDifference { difference, is_time: *is_time, count: 1 });
            }
        }
        self.by_key.add(&difference.key, 1);
        if self.first.len() < Differences::FIRST {
            self.first.push(difference.clone());
        }
    }

    fn add_to_largest(&mut self, name: &str, difference: &LargestDifference) {
        let name = TopCounter::counted_part(name);
        if let Some(largest) = self.largest.get_mut(name) {
            largest.merge(difference);
        } else if self.largest.len() < MAX_COUNTED {
            self.largest.insert(name.to_owned(), difference.clone());
        }
    }

    fn add_to_entries(&mut self, difference: &Evidence) {
        if self.has_more_entries
            || self.first_entries.last_mut().is_some_and(|last| last.try_extend(difference))
        {
            return;
        }
        self.add_entry(DifferenceEntry::new(difference.clone()));
    }

    fn add_entry(&mut self, entry: DifferenceEntry) {
        if self.first_entries.len() < Differences::FIRST {
            self.first_entries.push(entry);
        } else {
            self.has_more_entries = true;
        }
    }

    /// Adds the summary of a job that has compared other keys.
    pub fn merge(&mut self, other: &DifferenceSummary) {
        self.by_kind.merge(&other.by_kind);
        self.by_field.add_all(&other.by_field);
        self.by_key.add_all(&other.by_key);
        self.repeated = Sides::from_fn(|side| self.repeated[side] + other.repeated[side]);
        for (name, largest) in &other.largest {
            self.add_to_largest(name, largest);
        }
        let room = Differences::FIRST - self.first.len();
        self.first.extend(other.first.iter().take(room).cloned());
        for entry in &other.first_entries {
            self.add_entry(entry.clone());
        }
        self.has_more_entries |= other.has_more_entries;
    }

    /// Converts the summary to its public form, with a count for each of the `kinds`.
    pub fn differences(self, kinds: &[Reason]) -> Differences {
        let field_count = |(name, differences): (&String, u64)| {
            let largest = self.largest.get(name);
            FieldCount {
                name: name.clone(),
                differences,
                largest: largest.map(|largest| largest.difference.clone()),
                is_time: largest.is_some_and(|largest| largest.is_time),
                differences_of_largest: largest.map_or(0, |largest| largest.count),
            }
        };
        Differences {
            by_kind: self.by_kind.of_kinds(kinds),
            by_field: self.by_field.ranking(),
            by_key: self.by_key.ranking(),
            fields: self.by_field.most_frequent_first().into_iter().map(field_count).collect(),
            repeated: self.repeated,
            key_count: self.by_key.name_count(),
            first: self.first,
            first_entries: self.first_entries,
        }
    }
}
