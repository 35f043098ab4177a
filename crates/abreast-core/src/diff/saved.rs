//! What waits in a diff, in a form that any machine or auditor with the same rules can take over.
//!
//! It has no hash and no fingerprint, so it does not matter how the keys were shared out, or will be.

use serde::{Deserialize, Serialize};

use super::auditor::Queued;
use super::owned::Owned;
use super::sequence::Stage;
use super::strays::SavedStrays;
use super::{Auditor, KeptKey, Machine, Mark, Record, Values};
use crate::{Identity, Side, Sides, Timestamp};

/// Records that wait on one key. A key may have several of these, unless its records are in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedKey<K, H> {
    /// The key.
    pub key: K,
    pub(super) waiting: Sides<Vec<H>>,
    pub(super) search: Option<Box<Search<H>>>,
}

/// How far a key that is not simply in step has got in finding its overlap or its way back.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Search<H> {
    pub stage: Stage,
    pub is_lost: bool,
    pub strays: Option<SavedStrays<H>>,
}

impl<K, H> SavedKey<K, H> {
    pub(super) fn waiting(key: K, side: Side, records: impl IntoIterator<Item = H>) -> Self {
        let (left, right) = side.order(records.into_iter().collect(), Vec::new());
        SavedKey { key, waiting: Sides::new(left, right), search: None }
    }

    /// Its records, each after its side; a side's are in order.
    pub fn records(&self) -> impl Iterator<Item = (Side, &H)> {
        Side::BOTH.into_iter().flat_map(move |side| {
            let strays = self
                .search
                .iter()
                .flat_map(|search| &search.strays)
                .flat_map(move |strays| &strays.parked[side]);
            strays.flatten().chain(&self.waiting[side]).map(move |record| (side, record))
        })
    }

    /// The same, with its key in another form.
    pub fn map_key<L>(self, map: impl FnOnce(K) -> L) -> SavedKey<L, H> {
        SavedKey { key: map(self.key), waiting: self.waiting, search: self.search }
    }
}

/// A barrier that the other feed has not reached, or a record that came after one.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedQueued<K, H> {
    /// Its side.
    pub side: Side,
    /// Whether it is a barrier.
    pub mark: Mark,
    /// Its key.
    pub key: K,
    /// The record.
    pub record: H,
}

impl<K: Clone + PartialEq, H: Record> Machine<K, H> {
    /// Takes over a key's records, before any feed has ended.
    pub fn restore(&mut self, saved: SavedKey<KeptKey<K>, H>, values: &impl Values<H>) {
        for (side, records) in Side::BOTH.into_iter().zip(saved.waiting) {
            for record in records {
                // They are all of one side, so each waits.
                drop(self.push(side, saved.key.clone(), Owned { side, record, values }));
            }
        }
    }
}

impl<K: Clone + PartialEq, H: Record, I: Identity> Auditor<K, H, I> {
    /// The keys of which it knows anything, in no particular order.
    pub fn saved(&self) -> impl Iterator<Item = SavedKey<&K, &H>> {
        self.keys.saved(&self.book.rules).chain(self.machine.iter().flat_map(Machine::saved))
    }

    /// What waits at a barrier, apart from the barriers that another auditor counts.
    pub fn saved_queued(&self) -> impl Iterator<Item = SavedQueued<&K, &H>> {
        Side::BOTH.into_iter().flat_map(move |side| {
            let own = self.queued[side].iter().filter(|queued| queued.mark != Mark::OthersBarrier);
            own.map(move |Queued { mark, key, record }| SavedQueued {
                side,
                mark: *mark,
                key: &key.key,
                record,
            })
        })
    }

    /// A side's identities, each after the last position at which it is remembered; in no particular order.
    pub fn ids(&self, side: Side) -> impl Iterator<Item = (Timestamp, &I)> {
        self.ids[side].iter()
    }

    /// Takes over a key's records.
    pub fn restore(&mut self, saved: SavedKey<KeptKey<K>, H>, values: &impl Values<H>) {
        // The machine gets the key back as it does any other.
        self.machine.iter_mut().for_each(|machine| machine.lend_unseen(saved.key.clone()));
        self.keys.restore(saved, values, &mut self.book);
    }

    /// Takes over what waits at a barrier, in order. Every auditor must get the barriers, as in [`Mark`].
    pub fn restore_queued(&mut self, SavedQueued { side, mark, key, record }: SavedQueued<KeptKey<K>, H>) {
        if mark != Mark::OthersBarrier {
            self.book.count_in(side, &record);
        }
        self.queued[side].push_back(Queued { mark, key, record });
        self.is_closed[side] = true;
    }

    /// Takes over an identity.
    pub fn restore_id(&mut self, side: Side, hash: u32, identity: I, through: Timestamp) {
        self.ids[side].restore(hash, identity, through);
    }

    /// Takes over the news that a feed has ended, whose consequences have been drawn already. Call it first.
    pub fn restore_end(&mut self, side: Side) {
        (self.has_ended[side], self.is_closed[side], self.machine) = (true, true, None);
    }
}
