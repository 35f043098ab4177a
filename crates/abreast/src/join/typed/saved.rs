//! A [`Join`] in a snapshot: without hashes, which differ from process to process.

use std::hash::{BuildHasher, Hash};

use abreast_core::join::{Saved, Tally};
use abreast_core::{Side, Sides, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use super::{Either, Event, Join, Keyed, Place};

#[derive(Serialize, Deserialize)]
pub(crate) struct Totals {
    tally: Tally,
    pub partitions: Sides<usize>,
    watermarks: Vec<Watermark>,
    /// For each partition.
    clock: Vec<Timestamp>,
    pushed: u64,
    taken: u64,
    input_end: Timestamp,
    filtered: Sides<u64>,
}

/// A record ahead of the clock: its place, key, time and id, and itself.
type Ahead<K, R> = (Place, K, Timestamp, String, R);

/// `O` is an open record with its key, and `R` a record without.
#[derive(Serialize, Deserialize)]
pub(crate) struct Records<K, O, R> {
    open: Vec<Saved<O>>,
    ahead: Vec<Ahead<K, R>>,
    ids: Vec<(Timestamp, Side, K, String)>,
}

pub(crate) type OwnedRecords<K, T> = Records<K, Keyed<K, T, T>, Either<T, T>>;

impl<K: Hash + Ord + Clone, T> Join<K, T, T> {
    fn open_records(&self) -> impl Iterator<Item = Saved<&Keyed<K, T, T>>> {
        let mut handles = Vec::from_iter(self.machine.handles());
        handles.sort_unstable();
        handles.into_iter().map(|handle| self.machine.saved(handle, |record| record))
    }

    /// Every record that may yet be in a row.
    pub(crate) fn records(&self) -> impl Iterator<Item = (Side, &T)> {
        let open = self.open_records().flat_map(|saved| [saved.this].into_iter().chain(saved.newest));
        let all = open.map(|open| &open.record.record).chain(self.ahead.values().map(|event| &event.record));
        all.map(|either| match either {
            Either::Left(record) => (Side::Left, record),
            Either::Right(record) => (Side::Right, record),
        })
    }

    pub(crate) fn saved(&self) -> (Totals, impl Serialize)
    where
        K: Serialize,
        T: Serialize,
    {
        let totals = Totals {
            tally: self.machine.tally().clone(),
            partitions: self.partitions,
            watermarks: self.watermarks.clone(),
            clock: (0..self.watermarks.len()).map(|partition| self.clock.watermark(partition)).collect(),
            pushed: self.pushed,
            taken: self.taken,
            input_end: self.input_end,
            filtered: self.filtered,
        };
        let ids_of =
            |side| self.machine.ids(side).map(move |(through, (key, id))| (through, side, key, id.clone()));
        let mut ids = Vec::from_iter(Side::BOTH.into_iter().flat_map(ids_of));
        ids.sort_unstable();
        let ahead = self
            .ahead
            .iter()
            .map(|(&place, each)| (place, &each.key, each.time, each.id.clone(), &each.record));
        (totals, Records { open: self.open_records().collect(), ahead: ahead.collect(), ids })
    }

    /// Takes over from a join with the same rules and partitions. It must have seen nothing itself.
    pub(crate) fn restore(&mut self, totals: Totals, Records { open, ahead, ids }: OwnedRecords<K, T>) {
        self.machine.restore_tally(totals.tally);
        for (partition, watermark) in totals.clock.into_iter().enumerate() {
            match watermark {
                Timestamp::END => self.clock.finish(partition),
                _ => self.clock.advance(partition, watermark),
            }
        }
        (self.watermarks, self.pushed, self.taken) = (totals.watermarks, totals.pushed, totals.taken);
        (self.input_end, self.filtered) = (totals.input_end, totals.filtered);
        for saved in open {
            let key_hash = self.hasher.hash_one(&saved.this.record.key) as u32;
            self.machine.restore(saved, key_hash);
        }
        for (through, side, key, id) in ids {
            let hash = self.hash_identity(self.hasher.hash_one(&key) as u32, &id);
            self.machine.restore_id(side, hash, (key, id), through);
        }
        let event =
            |(place, key, time, id, record): Ahead<K, _>| (place, Event::new(key, time, record).with_id(id));
        self.ahead.extend(ahead.into_iter().map(event));
    }
}
