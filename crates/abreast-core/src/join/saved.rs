//! A machine's records and ids in a form that any machine with the same rules can take over.
//!
//! It has no hash and no slot, so it does not matter how the keys were shared out, or will be.

use serde::{Deserialize, Serialize};

use super::open::Open;
use super::scribe::Standing;
use super::{Arrival, Incoming, Kind, Machine, Record, Tally};
use crate::slab::{NO_SLOT, Slot};
use crate::{Side, Timestamp};

/// A record that has been admitted and is still held.
#[derive(Debug, Serialize, Deserialize)]
pub struct Admitted<R> {
    /// Its side.
    pub side: Side,
    /// When it happened.
    pub time: Timestamp,
    order: u64,
    standing: Option<Standing>,
    /// The record.
    pub record: R,
}

impl<R> Admitted<R> {
    /// The kind of the last row that it was written in.
    pub fn last_row(&self) -> Option<Kind> {
        self.standing.map(Standing::kind)
    }
}

/// A held record with its deadline.
#[derive(Debug, Serialize, Deserialize)]
pub struct Saved<R> {
    /// The record.
    pub this: Admitted<R>,
    /// Its report time, or once that has passed, the time to forget it.
    pub due: Timestamp,
    /// Whether its report time has passed.
    pub is_due: bool,
    is_candidate: bool,
    /// Under `latest`, the right that this left keeps.
    pub newest: Option<Admitted<R>>,
}

impl<R> Saved<R> {
    /// Says that the rows which it has been written in are an earlier run's.
    pub fn carry_forward(&mut self) {
        for admitted in [&mut self.this].into_iter().chain(&mut self.newest) {
            admitted.standing = admitted.standing.map(Standing::earlier);
        }
    }
}

/// Stands for a held record until its machine changes. Handles sort in the order of taking effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(u64, Slot);

impl<R: Record> Machine<R> {
    /// One for each record that has a deadline, in no particular order.
    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        let with_deadline = self.open.slots.iter().filter(|(_, open)| self.open.deadline(open).is_some());
        with_deadline.map(|(slot, open)| Handle(open.order, slot))
    }

    /// Starts loading what it takes to save a record.
    pub fn prefetch_saved(&self, Handle(_, slot): Handle) {
        self.open.slots.prefetch(slot);
    }

    /// A record, as `show` gives it, with all that the machine knows of it.
    pub fn saved<'a, T>(&'a self, Handle(_, slot): Handle, show: impl Fn(&'a R) -> T) -> Saved<T> {
        let admitted = |open: &'a Open<R>| {
            let Open { side, time, order, .. } = *open;
            Admitted { side, time, order, standing: open.standing.get(), record: show(&open.record) }
        };
        let open = &self.open.slots[slot];
        Saved {
            this: admitted(open),
            due: self.open.deadline(open).expect("only such records have handles"),
            is_due: open.is_due,
            is_candidate: open.is_candidate,
            newest: (open.newest != NO_SLOT).then(|| admitted(&self.open.slots[open.newest])),
        }
    }

    /// Takes over a record, without counting it. Records must come in the order of their handles.
    pub fn restore(&mut self, saved: Saved<impl Incoming<R>>, key_hash: u32) {
        let Saved { this, due, is_due, is_candidate, newest } = saved;
        let arrival = |side, time, order| Arrival { side, time, at: time, order, key_hash };
        let newest = newest.map_or(NO_SLOT, |Admitted { side, time, order, standing, record }| {
            self.open.hold(arrival(side, time, order), standing, record)
        });
        let Admitted { side, time, order, standing, record } = this;
        let slot =
            self.open.keep_until(arrival(side, time, order), standing, record, (is_due, due), is_candidate);
        let open = &mut self.open.slots[slot];
        (open.is_due, open.newest) = (is_due, newest);
    }

    /// Goes on from the totals of the machine whose records it takes over.
    pub fn restore_tally(&mut self, tally: Tally) {
        self.scribe.tally = tally;
    }

    /// A side's identities, each after the last instant at which it is remembered; in no particular order.
    pub fn ids(&self, side: Side) -> impl Iterator<Item = (Timestamp, &R::Identity)> {
        self.ids[side].iter()
    }

    /// Takes over an identity. It is quickest if they come in the order in which they run out.
    pub fn restore_id(&mut self, side: Side, hash: u32, identity: R::Identity, through: Timestamp) {
        self.ids[side].restore(hash, identity, through);
    }
}
