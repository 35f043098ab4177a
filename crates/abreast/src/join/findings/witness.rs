//! The records of the key that is to be explained, kept aside as they go by.

use std::sync::Arc;

use abreast_core::reorder::Turn;
use abreast_core::{Side, Timestamp};
use abreast_format::Layout;
use abreast_format::compare::Record;
use abreast_format::join::{Batch, Entry};

use crate::join::plan::JoinPlan;

/// A story has the key's first records, up to this many or this much of their text.
const MAX_WITNESSES: usize = 1_000;
const MAX_BYTES: usize = 16 << 20;

const MAX_REJECTED: usize = 20;

pub(crate) struct Witness {
    pub turn: Turn,
    pub time: Timestamp,
    pub side: Side,
    pub partition: usize,
    pub line: u64,
    pub id: String,
    layout: Arc<Layout>,
    /// Empty unless pairs are compared.
    text: Vec<u8>,
}

impl Witness {
    pub fn record(&self) -> Record<'_> {
        Record { layout: &self.layout, text: &self.text }
    }
}

#[derive(Default)]
pub(crate) struct Witnesses {
    /// In the order of taking effect.
    pub first: Vec<Witness>,
    /// The turn of the first that there was no room for.
    pub cut: Option<Turn>,
    /// How many each side has in all, rejected ones aside.
    pub counts: [u64; 2],
    /// The first few that were rejected: the partition, the line and the reason.
    pub rejected: Vec<(usize, u64, String)>,
}

impl Witnesses {
    /// Those of a batch that has been stamped.
    pub fn in_batch(plan: &JoinPlan, partition: usize, batch: &Batch) -> Witnesses {
        let (Some(key), side) = (&plan.explained, plan.partitions[partition].side) else {
            return Witnesses::default();
        };
        let witness = |entry: &Entry| Witness {
            turn: entry.turn,
            time: entry.time,
            side,
            partition,
            line: entry.line,
            id: String::from_utf8_lossy(batch.id(entry)).into_owned(),
            layout: Arc::clone(&batch.layout),
            text: if plan.comparison.is_some() { batch.record(entry).to_vec() } else { Vec::new() },
        };
        let first: Vec<Witness> = batch
            .entries
            .iter()
            .filter(|entry| entry.is_wanted() && batch.key(entry) == key)
            .map(witness)
            .collect();
        let (fields, mut counts) = (&plan.fields[side], [0; 2]);
        counts[side as usize] = first.len() as u64;
        let rejected = batch.rejections.iter().filter(|rejection| {
            rejection.is_readable()
                && fields.key_of(Record { layout: &batch.layout, text: batch.text(rejection) }) == *key
        });
        let rejected = rejected
            .take(MAX_REJECTED)
            .map(|rejection| (partition, rejection.line, batch.reason(rejection, fields, true)));
        Witnesses { first, cut: None, counts, rejected: rejected.collect() }
    }

    pub fn add(&mut self, other: Witnesses) {
        if other.first.is_empty() && other.rejected.is_empty() {
            return;
        }
        self.counts = [0, 1].map(|side| self.counts[side] + other.counts[side]);
        self.rejected.extend(other.rejected);
        self.rejected.sort();
        self.rejected.truncate(MAX_REJECTED);
        self.first
            .extend(other.first.into_iter().filter(|witness| self.cut.is_none_or(|cut| witness.turn < cut)));
        self.first.sort_by_key(|witness| witness.turn);
        let mut bytes = 0;
        let fit = self.first.iter().take(MAX_WITNESSES).take_while(|witness| {
            bytes += witness.text.len() + witness.id.len();
            bytes <= MAX_BYTES
        });
        let kept = fit.count();
        self.cut = self.first.drain(kept..).next().map(|witness| witness.turn).or(self.cut);
    }
}
