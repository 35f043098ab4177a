//! Summarises the values of each field in bounded memory: how many are distinct, and how many look like times.

use std::collections::BTreeMap;

use abreast_core::Sides;
use abreast_format::join::survey;
use abreast_format::prepare::Preparation;
use abreast_format::time::TimeEvidence;
use abreast_format::{Block, TextEquality};
use foldhash::HashMap;

use crate::base::error::Result;
use crate::profile::sample::fixed_hash;
use crate::profile::scan::BatchConsumer;
use crate::source::Partitions;

/// How many fields of a side are looked at.
const MAX_FIELDS: usize = 256;

/// A field whose name is longer than this is ignored.
const MAX_NAME_BYTES: usize = 256;

/// How many of the lowest hashes of a field's values are kept. They are a fair sample of its distinct values, and one
/// that both sides agree on. This is known as a k-minimum-values sketch.
const SKETCH_SIZE: usize = 1_024;

/// How many of a field's values in each block are inspected for their type.
const INSPECTED_PER_BLOCK: u64 = 16;

#[derive(Clone, Default)]
pub(super) struct FieldStats {
    /// How many values the field has had, including repeats.
    values: u64,
    /// For one block, the hashes of all values. After a [merge](Self::merge), the lowest distinct ones, in order.
    hashes: Vec<u64>,
    /// How many values have been inspected for their type. The next three counts are of those.
    inspected: u64,
    calendar_times: u64,
    epoch_times: u64,
    /// The numbers with a fractional part, such as `12.75`.
    fractions: u64,
}

impl FieldStats {
    fn add_value(&mut self, value: &[u8]) {
        self.values += 1;
        self.hashes.push(fixed_hash(value.to_ascii_lowercase()));
        if self.inspected < INSPECTED_PER_BLOCK {
            self.inspect(value);
        }
    }

    fn inspect(&mut self, value: &[u8]) {
        self.inspected += 1;
        let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if value.get(digits) == Some(&b'.') && value.last() != Some(&b'0') {
            self.fractions += 1;
        }
        match TimeEvidence::of(value) {
            Some(TimeEvidence::Calendar { .. } | TimeEvidence::CompactDate) => self.calendar_times += 1,
            // A number counts only if it is a time from 2001 to 2065, in seconds, milli-, micro- or nanoseconds.
            Some(_) if [10, 13, 16, 19].contains(&digits) && matches!(value[0], b'1' | b'2') => {
                self.epoch_times += 1;
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: FieldStats) {
        self.hashes.extend(other.hashes);
        self.hashes.sort_unstable();
        self.hashes.dedup();
        self.hashes.truncate(SKETCH_SIZE);
        self.values += other.values;
        self.inspected += other.inspected;
        self.calendar_times += other.calendar_times;
        self.epoch_times += other.epoch_times;
        self.fractions += other.fractions;
    }

    /// The sketch has the hash of every value up to this limit.
    fn hash_limit(&self) -> u64 {
        self.hashes.get(SKETCH_SIZE - 1).copied().unwrap_or(u64::MAX)
    }

    fn hashes_up_to(&self, limit: u64) -> &[u64] {
        &self.hashes[..self.hashes.partition_point(|&hash| hash <= limit)]
    }

    /// About what share of the field's values are distinct.
    pub fn uniqueness(&self) -> f64 {
        let distinct_values = self.hashes.len() as f64 * (u64::MAX as f64 / self.hash_limit() as f64);
        (distinct_values / self.values as f64).min(1.0)
    }

    /// About what share of the distinct values, of the field that has fewer, are in both fields.
    pub fn overlap(&self, other: &FieldStats) -> f64 {
        let limit = self.hash_limit().min(other.hash_limit());
        let own_hashes = self.hashes_up_to(limit);
        let other_hashes = other.hashes_up_to(limit);
        let common = own_hashes.iter().filter(|hash| other_hashes.binary_search(hash).is_ok()).count();
        common as f64 / own_hashes.len().min(other_hashes.len()).max(1) as f64
    }

    /// Whether a count is at least 80% of the inspected values.
    fn is_most_of_inspected(&self, count: u64) -> bool {
        count * 5 >= self.inspected * 4
    }

    pub fn is_mostly_times(&self) -> bool {
        self.is_most_of_inspected(self.calendar_times + self.epoch_times)
    }

    pub fn is_mostly_calendar_times(&self) -> bool {
        self.is_most_of_inspected(self.calendar_times)
    }

    /// Whether the field looks like an amount, with over a quarter of its values fractions, or like an epoch time.
    pub fn looks_like_measurement(&self) -> bool {
        self.fractions * 4 > self.inspected || self.is_most_of_inspected(self.epoch_times)
    }
}

/// The fields of one block with their names, in the order in which they first appear.
pub(super) type BlockFields = Vec<(String, FieldStats)>;

/// The fields of one side, by name.
pub(super) type SideFields = BTreeMap<String, FieldStats>;

/// Summarises the fields of the records that pass the filters. Empty and null values are ignored.
pub(super) fn fields_of_block(
    block: &Block,
    preparation: &Preparation,
    filters: &[(String, String)],
    equality: &TextEquality,
) -> BlockFields {
    let mut fields = BlockFields::new();
    let mut index_by_name: HashMap<Vec<u8>, usize> = HashMap::default();
    survey::prepared_values(block, preparation, filters, equality, |name, value| {
        if value.is_empty() || equality.nulls.iter().any(|null| null.as_bytes() == value) {
            return;
        }
        if !index_by_name.contains_key(name) && fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES {
            index_by_name.insert(name.to_vec(), fields.len());
            fields.push((String::from_utf8_lossy(name).into_owned(), FieldStats::default()));
        }
        if let Some(&index) = index_by_name.get(name) {
            let (_, stats) = &mut fields[index];
            stats.add_value(value);
        }
    });
    fields
}

/// Merges the fields of each block into those of its side.
pub(super) struct StatsCollector<'a> {
    pub partitions: &'a Partitions,
    pub fields: Sides<SideFields>,
}

impl BatchConsumer<BlockFields> for StatsCollector<'_> {
    fn consume(&mut self, partition: usize, block_fields: BlockFields) -> Result<()> {
        let side_fields = &mut self.fields[self.partitions[partition].side];
        for (name, stats) in block_fields {
            if side_fields.len() < MAX_FIELDS || side_fields.contains_key(&name) {
                side_fields.entry(name).or_default().merge(stats);
            }
        }
        Ok(())
    }
}
