//! The waiting records of an unordered diff, in which a record matches any equal record of its key.
//!
//! The records are grouped by key, side and fingerprint, so finding a record's match costs one hash look-up.

use super::ledger::DiffLedger;
use super::queue_pool::{Queue, QueuePool};
use super::{Fingerprint, IncomingKey, Record, SavedKey, ValueComparer};
use crate::hash_index::HashIndex;
use crate::slab::{Slab, Slot};
use crate::{Side, Sides};

/// The waiting records that have the same key, side and fingerprint, oldest first. It is never empty.
struct RecordGroup<K> {
    key: K,
    key_bytes: u32,
    fingerprint: Fingerprint,
    side: Side,
    queue: Queue,
}

pub(super) struct UnorderedRecords<K, H> {
    groups: Slab<RecordGroup<K>>,
    /// Maps a hash of a key and a value to the groups that have them. There can be several, with different
    /// sides or spellings.
    index: HashIndex,
    queues: QueuePool<H>,
    key_bytes: usize,
}

impl<K: Clone, H: Record> UnorderedRecords<K, H> {
    pub fn new() -> Self {
        UnorderedRecords {
            groups: Slab::default(),
            index: HashIndex::default(),
            queues: QueuePool::default(),
            key_bytes: 0,
        }
    }

    /// Takes a record that the ledger counts as held. The record is matched with the oldest equal record of
    /// the other side. If there is none, the record waits, or is reported if the other side has ended.
    #[inline(never)]
    pub fn push(
        &mut self,
        side: Side,
        key: impl IncomingKey<K>,
        record: H,
        has_ended: Sides<bool>,
        comparer: &impl ValueComparer<H>,
        ledger: &mut DiffLedger<K, H>,
    ) {
        let fingerprint = comparer.fingerprint(side, &record);
        let hash = key.hash() ^ (fingerprint.value >> 32) as u32;
        let mut own_group = None;
        // The position of the oldest equal record of the other side, and the slot of its group.
        let mut oldest_equal: Option<(u64, Slot)> = None;
        // The search accepts no group, so it visits all with this hash. The result then does not depend on
        // their order in the index.
        _ = self.index.find(hash, |slot| {
            let group = &self.groups[slot];
            if group.fingerprint.value == fingerprint.value && key.is(&group.key) {
                let first = self.queues.front(group.queue).expect("a group is removed when it becomes empty");
                if group.side == side {
                    own_group = own_group.or((group.fingerprint == fingerprint).then_some(slot));
                } else if comparer.meets(side, &record, first) {
                    let equal = (first.position(), slot);
                    oldest_equal = Some(oldest_equal.map_or(equal, |oldest| oldest.min(equal)));
                }
            }
            false
        });
        if let Some((_, slot)) = oldest_equal {
            let queue = &mut self.groups[slot].queue;
            let equal = self
                .queues
                .with_free_slots(0, |pool| pool.pop(queue))
                .expect("a group is removed when it becomes empty");
            ledger.match_held(&record, &equal);
            if queue.is_empty() {
                self.remove_group(hash, slot);
            }
        } else if has_ended[side.other()] {
            ledger.report_one_sided(&key.into_key(), side, record);
        } else {
            let slot = own_group.unwrap_or_else(|| self.insert_group(hash, key, fingerprint, side));
            self.queues.with_free_slots(1, |pool| pool.push(&mut self.groups[slot].queue)(record));
        }
    }

    fn insert_group(
        &mut self,
        hash: u32,
        key: impl IncomingKey<K>,
        fingerprint: Fingerprint,
        side: Side,
    ) -> Slot {
        let key_bytes = key.heap_bytes() as u32;
        let queue = self.queues.with_free_slots(1, |pool| pool.new_queue());
        self.key_bytes += key_bytes as usize;
        let slot =
            self.groups.insert(RecordGroup { key: key.into_key(), key_bytes, fingerprint, side, queue });
        self.index.insert_new(hash, slot);
        slot
    }

    fn remove_group(&mut self, hash: u32, slot: Slot) {
        let (bucket, _) =
            self.index.find(hash, |indexed| indexed == slot).expect("every group is in the index");
        self.index.remove(bucket);
        let group = self.groups.remove(slot);
        self.key_bytes -= group.key_bytes as usize;
        self.queues.with_free_slots(0, |pool| pool.free_queue(group.queue));
    }

    /// Reports as one-sided the waiting records of `side` whose positions are below `before`.
    pub fn report(&mut self, side: Side, before: u64, ledger: &mut DiffLedger<K, H>) {
        let groups_of_side: Vec<_> =
            self.index.entries().filter(|&(_, slot)| self.groups[slot].side == side).collect();
        for (hash, slot) in groups_of_side {
            let RecordGroup { key, queue, .. } = &mut self.groups[slot];
            while self.queues.front(*queue).is_some_and(|first| first.position() < before)
                && let Some(record) = self.queues.with_free_slots(0, |pool| pool.pop(queue))
            {
                ledger.report_one_sided(key, side, record);
            }
            if queue.is_empty() {
                self.remove_group(hash, slot);
            }
        }
        if self.groups.len() == 0 {
            // This function walks the whole index at every barrier, so an index that was once large is
            // replaced.
            self.index = HashIndex::default();
        }
    }

    pub fn saved(&self) -> impl Iterator<Item = SavedKey<&K, &H>> {
        self.groups
            .iter()
            .map(|(_, group)| SavedKey::waiting(&group.key, group.side, self.queues.iter(group.queue)))
    }

    /// The key of each group, with the number of records in the group.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.index
            .entries()
            .map(|(_, slot)| (&self.groups[slot].key, self.queues.len(self.groups[slot].queue)))
    }

    /// The memory in use, not counting heap memory that the records own.
    pub fn bytes(&self) -> usize {
        self.groups.bytes() + self.index.bytes() + self.queues.bytes() + self.key_bytes
    }
}
