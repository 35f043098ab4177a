//! Copies the records of the key that `--explain` names as they go by, for the [story](super::story).

use std::sync::Arc;

use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::compare::RecordRef;
use abreast_format::join::JoinBatch;
use abreast_format::{Layout, added_fields};

use crate::join::plan::JoinPlan;

/// A story has the key's first records, up to this many.
const MAX_RECORDS: usize = 1_000;

/// A story has the key's first records, up to this much of their texts and ids.
const MAX_BYTES: usize = 16 << 20;

/// A story lists up to this many of the key's rejected records.
const MAX_REJECTED: usize = 20;

/// A record of the explained key that takes effect.
pub(crate) struct ExplainedRecord {
    pub turn: Turn,
    pub time: Timestamp,
    pub side: Side,
    pub partition: usize,
    pub line: u64,
    /// Empty if the record has no id.
    pub id: String,
    /// The fields that were added to the record, as a JSON object. It is empty if there are none.
    pub added_fields: String,
    layout: Arc<Layout>,
    /// Empty unless pairs are compared.
    text: Vec<u8>,
}

impl ExplainedRecord {
    pub fn for_comparison(&self) -> RecordRef<'_> {
        RecordRef { layout: &self.layout, text: &self.text }
    }
}

/// A record of the explained key that was rejected.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ExplainedRejection {
    pub partition: usize,
    pub line: u64,
    pub reason: String,
}

#[derive(Default)]
pub(crate) struct ExplainedRecords {
    /// The key's first records, in the order of taking effect.
    pub kept: Vec<ExplainedRecord>,
    /// The turn of the first record for which there was no room.
    pub first_dropped_turn: Option<Turn>,
    /// How many records the key has on each side, including dropped ones but not rejected ones.
    pub counts: Sides<u64>,
    /// The key's first rejected records, by partition and line.
    pub rejected: Vec<ExplainedRejection>,
}

impl ExplainedRecords {
    /// Copies the explained key's records out of a batch, which must have been stamped.
    pub fn in_batch(plan: &JoinPlan, partition: usize, batch: &JoinBatch) -> ExplainedRecords {
        let mut found = ExplainedRecords::default();
        let Some(key) = &plan.explained_key else { return found };
        let side = plan.partitions[partition].side;
        for entry in batch.entries.iter().filter(|entry| entry.is_wanted() && batch.key(entry) == key) {
            found.kept.push(ExplainedRecord {
                turn: entry.turn,
                time: entry.time,
                side,
                partition,
                line: entry.line,
                id: String::from_utf8_lossy(batch.id(entry)).into_owned(),
                added_fields: String::from_utf8_lossy(added_fields(batch.record(entry))).into_owned(),
                layout: Arc::clone(&batch.layout),
                text: if plan.matching.compares() { batch.record(entry).to_vec() } else { Vec::new() },
            });
        }
        found.counts[side] = found.kept.len() as u64;

        let fields = &plan.fields[side];
        let rejections_of_key = batch.rejections.iter().filter(|rejection| {
            let record =
                batch.readable_record(rejection).map(|text| RecordRef { layout: &batch.layout, text });
            record.is_some_and(|record| fields.key_of(record) == *key)
        });
        for rejection in rejections_of_key.take(MAX_REJECTED) {
            let reason = batch.reason(rejection, fields, true);
            found.rejected.push(ExplainedRejection { partition, line: rejection.line, reason });
        }
        found
    }

    /// Adds the records of another batch, and then drops the latest records that exceed the limits.
    pub fn add(&mut self, mut other: ExplainedRecords) {
        if other.kept.is_empty() && other.rejected.is_empty() {
            return;
        }
        for side in Side::BOTH {
            self.counts[side] += other.counts[side];
        }
        self.rejected.extend(other.rejected);
        self.rejected.sort();
        self.rejected.truncate(MAX_REJECTED);

        // A story must have no gap, so nothing is kept that comes after a dropped record.
        if let Some(dropped) = self.first_dropped_turn {
            other.kept.retain(|record| record.turn < dropped);
        }
        self.kept.extend(other.kept);
        self.kept.sort_by_key(|record| record.turn);
        self.drop_beyond_limits();
    }

    fn drop_beyond_limits(&mut self) {
        let mut bytes = 0;
        for (index, record) in self.kept.iter().enumerate() {
            bytes += record.text.len() + record.id.len() + record.added_fields.len();
            if index >= MAX_RECORDS || bytes > MAX_BYTES {
                self.first_dropped_turn = Some(record.turn);
                self.kept.truncate(index);
                return;
            }
        }
    }
}
