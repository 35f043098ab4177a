//! Counts what the feeds meet besides the records that they pass on: filtered records, and doubtful values.

use std::ops::Range;

use abreast_core::Sides;
use abreast_format::diff::DiffBatch;
use serde::{Deserialize, Serialize};

use crate::source::{DoubtCounts, Partition};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FeedCounts {
    /// How many records have failed `--filter`.
    pub filtered: Sides<u64>,
    pub doubts: DoubtCounts,
}

impl FeedCounts {
    /// Counts what belongs to some entries of a batch, which come after `position` others of their feed.
    ///
    /// A filtered record belongs to the entry after it, or else to the batch's last. So a run that resumes in the middle
    /// of a block counts each once.
    pub fn add(&mut self, partition: &Partition, batch: &DiffBatch, entries: Range<usize>, position: u64) {
        let end = if entries.end == batch.entries.len() { usize::MAX } else { entries.end };
        let [first, last] =
            [entries.start, end].map(|entry| batch.filtered.partition_point(|&before| before < entry));
        self.filtered[partition.side] += (last - first) as u64;
        let [first, last] = [entries.start, end]
            .map(|entry| batch.doubts.partition_point(|value| value.records_before < entry));
        self.doubts.add(partition, &batch.doubts[first..last], position.wrapping_sub(entries.start as u64));
    }

    /// Adds the counts of a job that has read other partitions.
    pub fn merge(&mut self, other: &FeedCounts) {
        self.filtered = Sides::from_fn(|side| self.filtered[side] + other.filtered[side]);
        self.doubts.merge(&other.doubts);
    }
}
