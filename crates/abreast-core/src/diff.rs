//! The diff's one state machine.
//!
//! Each key has a lane of records from one side that wait for their counterparts. A record either
//! joins its lane or is compared with the oldest in it, at the cost of one hash look-up. Keys never
//! affect each other, so several machines can share the keys between them.

use hashbrown::HashTable;

use crate::slab::{NO_SLOT, Slab, Slot};
use crate::{Side, Sides};

/// Empty lanes are kept for their key's next record until the table holds this many.
const SWEEP_FLOOR: usize = 8_192;

/// A record on its way in. It is only turned into owned parts if it has to be kept.
pub trait Incoming {
    /// A key as it is kept.
    type Key;
    /// A record as it is kept.
    type Held;

    /// The hash of its key.
    fn key_hash(&self) -> u32;

    /// Whether it has this key.
    fn has_key(&self, key: &Self::Key) -> bool;

    /// Whether it has the same value as a record from the other side.
    fn equals(&self, waiting: &Self::Held) -> bool;

    /// The record, to keep.
    fn hold(self) -> Self::Held;

    /// The key and the record, to keep.
    fn hold_with_key(self) -> (Self::Key, Self::Held);
}

/// What shows that two feeds differ. The side that the proof is not about has no record.
#[derive(Debug)]
pub struct Difference<K, H> {
    /// The key.
    pub key: K,
    /// Two records that should have been equal, or one that cannot be matched.
    pub records: Sides<Option<H>>,
}

/// What became of a record that proved nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It waits for its counterpart.
    Waits,
    /// It was the counterpart of a waiting record; both are gone.
    Matched,
}

struct Lane<K> {
    key: K,
    hash: u32,
    oldest: Slot,
    newest: Slot,
    side: Side,
}

struct Waiting<H> {
    record: H,
    next: Slot,
}

/// Decides whether two feeds are equivalent. After a [`Difference`] it must not be used again.
pub struct Machine<K, H> {
    lanes: HashTable<Lane<K>>,
    waiting: Slab<Waiting<H>>,
    lag: Sides<u64>,
    ended: Sides<bool>,
    sweep_at: usize,
}

impl<K, H> Default for Machine<K, H> {
    fn default() -> Self {
        Machine {
            lanes: HashTable::new(),
            waiting: Slab::default(),
            lag: Sides::default(),
            ended: Sides::default(),
            sweep_at: SWEEP_FLOOR,
        }
    }
}

/// The table takes its buckets from the low bits of a hash and its tags from the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<K, H> Machine<K, H> {
    /// Takes a side's next record.
    #[inline(always)]
    pub fn push<I>(&mut self, side: Side, incoming: I) -> Result<Step, Box<Difference<K, H>>>
    where
        I: Incoming<Key = K, Held = H>,
    {
        let hash = incoming.key_hash();
        let lane = self.lanes.find_mut(widen(hash), #[inline(always)] |lane| incoming.has_key(&lane.key));
        match lane {
            Some(lane) if (lane.oldest != NO_SLOT) & (lane.side != side) => {
                let slot = lane.oldest;
                let Waiting { record, next } = &self.waiting[slot];
                if !incoming.equals(record) {
                    return Err(difference(side, incoming, Some(self.waiting.remove(slot).record)));
                }
                lane.oldest = *next;
                self.waiting.discard(slot);
                self.lag[side.other()] -= 1;
                return Ok(Step::Matched);
            }
            _ if self.ended[side.other()] => return Err(difference(side, incoming, None)),
            Some(lane) => {
                let (slot, _) =
                    self.waiting.insert_with(#[inline(always)] || Waiting { record: incoming.hold(), next: NO_SLOT });
                if lane.oldest == NO_SLOT {
                    (lane.oldest, lane.side) = (slot, side);
                } else {
                    self.waiting[lane.newest].next = slot;
                }
                lane.newest = slot;
            }
            None => self.open_lane(side, hash, incoming.hold_with_key()),
        }
        self.lag[side] += 1;
        Ok(Step::Waits)
    }

    fn open_lane(&mut self, side: Side, hash: u32, (key, record): (K, H)) {
        if self.lanes.len() >= self.sweep_at {
            self.lanes.retain(|lane| lane.oldest != NO_SLOT);
            self.sweep_at = SWEEP_FLOOR + 2 * self.lanes.len();
            // A sweep visits every bucket, so a table left large by a burst would make each one slow.
            self.lanes.shrink_to(2 * self.sweep_at, |lane| widen(lane.hash));
        }
        let slot = self.waiting.insert(Waiting { record, next: NO_SLOT });
        let lane = Lane { key, hash, oldest: slot, newest: slot, side };
        self.lanes.insert_unique(widen(hash), lane, |lane| widen(lane.hash));
    }

    /// Takes the end of a side's feed. The other side's waiting records can then never be matched,
    /// and the proof is the one with the lowest `position`.
    pub fn end<P: Ord>(
        &mut self,
        side: Side,
        position: impl Fn(&H) -> P,
    ) -> Result<(), Box<Difference<K, H>>> {
        self.ended[side] = true;
        let stranded = self.lanes.iter().filter(|lane| lane.oldest != NO_SLOT && lane.side != side);
        let Some(first) = stranded.min_by_key(|lane| position(&self.waiting[lane.oldest].record)) else {
            return Ok(());
        };
        let (hash, slot) = (first.hash, first.oldest);
        let entry = self.lanes.find_entry(widen(hash), |lane| lane.oldest == slot);
        let (lane, _) = entry.ok().expect("the lane was just seen").remove();
        let (left, right) = side.order(None, Some(self.waiting.remove(slot).record));
        Err(Box::new(Difference { key: lane.key, records: Sides::new(left, right) }))
    }

    /// How many records of each side are waiting.
    #[inline]
    pub fn lag(&self) -> Sides<u64> {
        self.lag
    }

    /// Memory in use, not counting what keys and records point to.
    pub fn bytes(&self) -> usize {
        self.waiting.bytes() + self.lanes.allocation_size()
    }

    /// Each key that is kept, with its waiting records, oldest first; in no particular order of keys.
    pub fn lanes(&self) -> impl Iterator<Item = (&K, impl Iterator<Item = &H>)> {
        let waiting = |slot| (slot != NO_SLOT).then(|| &self.waiting[slot]);
        self.lanes.iter().map(move |lane| {
            let records = std::iter::successors(waiting(lane.oldest), move |before| waiting(before.next));
            (&lane.key, records.map(|waiting| &waiting.record))
        })
    }
}

#[cold]
fn difference<I: Incoming>(
    side: Side,
    incoming: I,
    waiting: Option<I::Held>,
) -> Box<Difference<I::Key, I::Held>> {
    let (key, record) = incoming.hold_with_key();
    let (left, right) = side.order(Some(record), waiting);
    Box::new(Difference { key, records: Sides::new(left, right) })
}
