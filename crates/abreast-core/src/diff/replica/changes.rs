//! One side's unanswered changes of one key, oldest first.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::Side;
use crate::diff::{Record, ValueComparer};

/// How many past values are kept for one side of a key. Beyond that, the oldest is forgotten.
const MAX_PAST_VALUES: usize = 256;

/// A record that gives its key a value, or takes the value away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change<H> {
    pub record: H,
    pub is_deletion: bool,
    pub is_overdue: bool,
}

impl<H> Change<H> {
    /// Whether this change of `side` leaves its key as `other` does on the other side.
    fn has_same_effect(&self, side: Side, other: &Change<H>, comparer: &impl ValueComparer<H>) -> bool {
        self.is_deletion == other.is_deletion
            && (self.is_deletion || comparer.meets(side, &self.record, &other.record))
    }

    fn fingerprint(&self, side: Side, comparer: &impl ValueComparer<H>) -> u64 {
        if self.is_deletion { 0 } else { comparer.fingerprint(side, &self.record).value }
    }

    /// A hash of the change's effect that is the same on both sides, and in every process.
    pub fn storable_fingerprint(&self, side: Side, comparer: &impl ValueComparer<H>) -> u64 {
        if self.is_deletion { 0 } else { comparer.storable_fingerprint(side, &self.record) }
    }
}

/// A value that one side has left behind while the other side had unanswered changes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct PastValue {
    /// The value's storable fingerprint, or the digest that it has on the other side.
    hash: u64,
    /// The position of the newest of those changes. The value is forgotten once that has been answered.
    until: u64,
}

/// Finds changes by their fingerprints. It covers the oldest changes, and is extended only when a search needs it.
#[derive(Default)]
struct FingerprintIndex {
    /// The fingerprint of each change that is covered.
    in_order: VecDeque<u64>,
    /// The number of the oldest change. Later ones are numbered consecutively.
    first_number: u64,
    /// The fingerprint and the number of each change that is covered.
    sorted: BTreeSet<(u64, u64)>,
}

pub(super) struct Changes<H> {
    queue: VecDeque<Change<H>>,
    /// The other side's past values, oldest first.
    past_values: VecDeque<PastValue>,
    index: Option<Box<FingerprintIndex>>,
}

impl<H> Default for Changes<H> {
    fn default() -> Self {
        Changes { queue: VecDeque::new(), past_values: VecDeque::new(), index: None }
    }
}

impl<H> Changes<H> {
    pub fn queue(&self) -> &VecDeque<Change<H>> {
        &self.queue
    }

    pub fn past_values(&self) -> &VecDeque<PastValue> {
        &self.past_values
    }
}

impl<H: Record> Changes<H> {
    pub fn restore(queue: Vec<Change<H>>, past_values: Vec<PastValue>) -> Self {
        Changes { queue: queue.into(), past_values: past_values.into(), index: None }
    }

    /// Remembers a value that the other side leaves behind, if this side has unanswered changes.
    pub fn add_past_value(&mut self, hash: impl FnOnce() -> u64) {
        let Some(newest) = self.queue.back() else { return };
        if self.past_values.len() == MAX_PAST_VALUES {
            self.past_values.pop_front();
        }
        self.past_values.push_back(PastValue { hash: hash(), until: newest.record.position() });
    }

    /// Whether a change of this `side` has one of the other side's past values.
    pub fn is_past_value(&self, side: Side, change: &Change<H>, comparer: &impl ValueComparer<H>) -> bool {
        if self.past_values.is_empty() {
            return false;
        }
        let digest = if change.is_deletion { None } else { comparer.digest(side, &change.record) };
        let hashes = [Some(change.storable_fingerprint(side, comparer)), digest];
        self.past_values.iter().any(|past| hashes.contains(&Some(past.hash)))
    }

    pub fn mark_oldest_as_overdue(&mut self) {
        self.queue[0].is_overdue = true;
    }

    pub fn push(&mut self, change: Change<H>) {
        // Most keys have one change at a time, and a queue would otherwise make room for four.
        if self.queue.capacity() == 0 {
            self.queue.reserve_exact(1);
        }
        self.queue.push_back(change);
    }

    pub fn pop_oldest(&mut self) -> Option<Change<H>> {
        if let Some(index) = &mut self.index
            && let Some(fingerprint) = index.in_order.pop_front()
        {
            index.sorted.remove(&(fingerprint, index.first_number));
            index.first_number += 1;
        }
        let oldest = self.queue.pop_front()?;
        while self.past_values.pop_front_if(|past| past.until <= oldest.record.position()).is_some() {}
        if self.queue.is_empty() {
            *self = Changes::default();
        }
        Some(oldest)
    }

    /// How many changes come before the newest one that has the same effect as `arriving`, which is of the other
    /// `side`.
    pub fn find_newest(
        &mut self,
        side: Side,
        arriving: &Change<H>,
        comparer: &impl ValueComparer<H>,
    ) -> Option<usize> {
        let newest = self.queue.len().checked_sub(1)?;
        let is_answer = |nth: &usize| arriving.has_same_effect(side, &self.queue[*nth], comparer);
        if is_answer(&newest) {
            return Some(newest);
        } else if newest == 0 {
            return None;
        }
        let index = self.index.get_or_insert_default();
        for change in self.queue.range(index.in_order.len()..) {
            let fingerprint = change.fingerprint(side.other(), comparer);
            index.sorted.insert((fingerprint, index.first_number + index.in_order.len() as u64));
            index.in_order.push_back(fingerprint);
        }
        let fingerprint = arriving.fingerprint(side, comparer);
        let candidates = index.sorted.range((fingerprint, 0)..=(fingerprint, u64::MAX));
        candidates.rev().map(|(_, number)| (number - index.first_number) as usize).find(is_answer)
    }
}
