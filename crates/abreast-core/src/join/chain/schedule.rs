//! A queue of records by a time and then by the order in which they took effect. Any of them can be removed.

use std::collections::BTreeMap;

use crate::Timestamp;
use crate::slab::Slot;

/// The approximate memory of one entry.
const ENTRY_BYTES: usize = 40;

pub(super) struct Schedule {
    /// Each record's slot, by its time and its number in the order of taking effect.
    entries: BTreeMap<(Timestamp, u64), Slot>,
    /// The time of the first entry. It is asked for much more often than it changes.
    next_due: Timestamp,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule { entries: BTreeMap::new(), next_due: Timestamp::END }
    }
}

impl Schedule {
    pub fn insert(&mut self, due: Timestamp, order: u64, slot: Slot) {
        self.entries.insert((due, order), slot);
        self.next_due = self.next_due.min(due);
    }

    pub fn remove(&mut self, due: Timestamp, order: u64) {
        self.entries.remove(&(due, order));
        if due == self.next_due {
            self.update_next_due();
        }
    }

    /// The time of the first entry, or the end of time if there is none.
    #[inline(always)]
    pub fn next_due(&self) -> Timestamp {
        self.next_due
    }

    /// Removes and returns the first entry.
    pub fn pop(&mut self) -> (Timestamp, u64, Slot) {
        let ((due, order), slot) = self.entries.pop_first().expect("an entry is taken only when it is due");
        self.update_next_due();
        (due, order, slot)
    }

    fn update_next_due(&mut self) {
        self.next_due = self.entries.first_key_value().map_or(Timestamp::END, |(&(due, _), _)| due);
    }

    /// Each entry's time and slot, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, Slot)> {
        self.entries.iter().map(|(&(due, _), &slot)| (due, slot))
    }

    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_BYTES
    }
}
