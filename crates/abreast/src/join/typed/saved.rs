//! Saves a [`Join`] for a snapshot, and restores it. Hashes are not saved, because they differ from process to
//! process.
//!
//! The totals are stored as JSON, by the names of their fields. The records are stored with postcard, by the
//! order of their fields.

use std::hash::Hash;

use abreast_core::join::{Saved, Tally};
use abreast_core::{Side, Sides, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use super::record::{Either, KeyedRecord};
use super::{Event, Join, QueuePosition};

/// All that a snapshot has of a [`Join`], apart from records and ids.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTotals {
    tally: Tally,
    #[serde(rename = "partitions")]
    pub partition_counts: Sides<usize>,
    watermarks: Vec<Watermark>,
    /// Each partition's watermark as the clock has it, which is the end of time once the partition has ended.
    #[serde(rename = "clock")]
    clock_watermarks: Vec<Timestamp>,
    #[serde(rename = "pushed")]
    pushed_records: u64,
    #[serde(rename = "taken")]
    taken_records: u64,
    input_end: Timestamp,
    filtered: Sides<u64>,
}

/// A record that is ahead of the clock.
#[derive(Serialize, Deserialize)]
struct SavedAhead<K, R> {
    position: QueuePosition,
    key: K,
    time: Timestamp,
    id: String,
    record: R,
}

/// A remembered id. Ids are sorted by when they expire.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct SavedId<K> {
    remembered_through: Timestamp,
    side: Side,
    key: K,
    id: String,
}

/// A join's records and ids. `K` is a key, `O` is an open record with its key, and `R` is a record without its
/// key. All three are borrowed for saving, and owned for restoring.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedRecords<K, O, R> {
    open: Vec<Saved<O>>,
    ahead: Vec<SavedAhead<K, R>>,
    ids: Vec<SavedId<K>>,
}

pub(crate) type OwnedRecords<K, T> = SavedRecords<K, KeyedRecord<K, T, T>, Either<T, T>>;

impl<K: Hash + Ord + Clone, T> Join<K, T, T> {
    /// The open records, in the order in which they took effect.
    fn open_records(&self) -> impl Iterator<Item = Saved<&KeyedRecord<K, T, T>>> {
        let mut handles = Vec::from_iter(self.machine.handles());
        handles.sort_unstable();
        handles.into_iter().map(|handle| self.machine.saved(handle, |record| record))
    }

    /// Every record that may yet be in a row, with its side.
    pub(crate) fn held_records(&self) -> impl Iterator<Item = (Side, &T)> {
        let admitted = self.open_records().flat_map(|saved| [saved.this].into_iter().chain(saved.newest));
        let open = admitted.map(|admitted| &admitted.record.record);
        let ahead = self.ahead.values().map(|event| &event.record);
        open.chain(ahead).map(Either::side_and_record)
    }

    pub(crate) fn saved_totals(&self) -> SavedTotals {
        SavedTotals {
            tally: self.machine.tally().clone(),
            partition_counts: self.partition_counts,
            watermarks: self.watermarks.clone(),
            clock_watermarks: (0..self.watermarks.len()).map(|index| self.clock.watermark(index)).collect(),
            pushed_records: self.pushed_records,
            taken_records: self.taken_records,
            input_end: self.input_end,
            filtered: self.filtered,
        }
    }

    /// The records and ids, in a form that deserializes as [`OwnedRecords`].
    pub(crate) fn saved_records(&self) -> impl Serialize
    where
        K: Serialize,
        T: Serialize,
    {
        let mut ids = Vec::new();
        for side in Side::BOTH {
            for (remembered_through, (key, id)) in self.machine.ids(side) {
                ids.push(SavedId { remembered_through, side, key, id: id.clone() });
            }
        }
        ids.sort_unstable();
        let ahead = self.ahead.iter().map(|(&position, event)| SavedAhead {
            position,
            key: &event.key,
            time: event.time,
            id: event.id.clone(),
            record: &event.record,
        });
        SavedRecords { open: self.open_records().collect(), ahead: ahead.collect(), ids }
    }

    /// Takes over from a join with the same rules and partitions. This join must not have been pushed anything.
    pub(crate) fn restore(&mut self, totals: SavedTotals, records: OwnedRecords<K, T>) {
        self.machine.restore_tally(totals.tally);
        for (index, watermark) in totals.clock_watermarks.into_iter().enumerate() {
            match watermark {
                Timestamp::END => self.clock.finish(index),
                _ => self.clock.advance(index, watermark),
            }
        }
        self.watermarks = totals.watermarks;
        self.pushed_records = totals.pushed_records;
        self.taken_records = totals.taken_records;
        self.input_end = totals.input_end;
        self.filtered = totals.filtered;

        for saved in records.open {
            let key_hash = self.hash_key(&saved.this.record.key);
            self.machine.restore(saved, key_hash);
        }
        for SavedId { remembered_through, side, key, id } in records.ids {
            let hash = self.hash_identity(self.hash_key(&key), &id);
            self.machine.restore_id(side, hash, (key, id), remembered_through);
        }
        for SavedAhead { position, key, time, id, record } in records.ahead {
            self.ahead.insert(position, Event::new(key, time, record).with_id(id));
        }
    }
}
