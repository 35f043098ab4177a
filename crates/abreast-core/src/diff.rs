//! The diff's one state machine.
//!
//! Each key has a lane of records from one side that wait for their counterparts. A record either
//! joins its lane or is compared with the oldest in it, at the cost of one hash look-up. Keys never
//! affect each other, so several machines can share the keys between them.

use std::hint::select_unpredictable;

use crate::slab::{NO_SLOT, Slab, Slot};
use crate::table::Table;
use crate::{Side, Sides};

/// Empty lanes are kept for their key's next record until the table holds this many.
const SWEEP_FLOOR: usize = 7_000;

/// How many records [`Machine::push_steps`] takes at once.
pub const STEPS: usize = 64;

/// A bit for each of a side's steps: the left has the even ones.
pub fn steps_of(side: Side) -> u64 {
    0x5555_5555_5555_5555 << side as u64
}

/// The side whose step this is.
#[inline(always)]
pub fn side_of(step: usize) -> Side {
    if step.is_multiple_of(2) { Side::Left } else { Side::Right }
}

/// A record's key on its way in. It is only turned into a `K` if no lane has it.
pub trait IncomingKey<K> {
    /// Its hash.
    fn hash(&self) -> u32;

    /// Whether it is this key.
    fn is(&self, key: &K) -> bool;

    /// The key, to keep.
    fn into_key(self) -> K;
}

/// A record on its way in. It is only turned into an `H` if it has to wait.
pub trait Incoming<H> {
    /// Whether it has the same value as a record from the other side.
    fn equals(&self, waiting: &H) -> bool;

    /// Hands `put` the record, to keep.
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T;
}

/// What shows that two feeds differ. The side that the proof is not about has no record.
#[derive(Debug)]
pub struct Difference<K, H> {
    /// The key.
    pub key: K,
    /// Two records that should have been equal, or one that cannot be matched.
    pub records: Sides<Option<H>>,
}

/// What a push comes to.
pub type Outcome<K, H> = Result<(), Box<Difference<K, H>>>;

struct Lane<K> {
    key: K,
    hash: u32,
    /// How many more left records it has had than right ones.
    surplus: i32,
    oldest: Slot,
    newest: Slot,
}

impl<K> Lane<K> {
    /// Counts a record in, and returns whether it has to wait.
    #[inline(always)]
    fn admit(&mut self, side: Side) -> bool {
        let step = 1 - 2 * side as i32;
        self.surplus += step;
        self.surplus * step > 0
    }
}

/// Decides whether two feeds are equivalent. After a [`Difference`] it must not be used again.
pub struct Machine<K, H> {
    lanes: Vec<Lane<K>>,
    /// Finds a key's place among the lanes.
    table: Table,
    waiting: Slab<H>,
    /// At a slot's number plus one, the next slot in its lane. The first entry is written and never read.
    next: Vec<Slot>,
    /// The sum of the lanes' surpluses.
    surplus: i64,
    /// The steps of each side whose other side has ended.
    unanswerable: u64,
    sweep_at: usize,
}

impl<K, H> Default for Machine<K, H> {
    fn default() -> Self {
        Machine {
            lanes: Vec::new(),
            table: Table::default(),
            waiting: Slab::default(),
            next: vec![NO_SLOT],
            surplus: 0,
            unanswerable: 0,
            sweep_at: SWEEP_FLOOR,
        }
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest % STEPS)
    })
}

impl<K, H> Machine<K, H> {
    /// Takes a side's next record.
    #[inline(always)]
    pub fn push(&mut self, side: Side, key: impl IncomingKey<K>, record: impl Incoming<H>) -> Outcome<K, H> {
        self.sweep_if_due();
        let (lane, waits) = self.admit(side, key);
        self.surplus += 1 - 2 * side as i64;
        if !waits {
            self.compare(lane, side, record)
        } else if self.unanswerable & steps_of(side) != 0 {
            Err(self.difference(lane, side, record, None))
        } else {
            self.enqueue(lane, record);
            Ok(())
        }
    }

    /// Does what [`push`](Self::push) would for each step whose bit is set, in order, and sets `waited`
    /// to the steps whose records had to wait. A difference comes with its step.
    ///
    /// Whether a record waits is as good as random, and a wrong guess at that costs a processor more
    /// than the rest of the work. So all steps are sorted into the two kinds first, without a branch.
    /// The nth record to be compared in a lane still meets the nth that waited there.
    #[inline(always)]
    pub fn push_steps<I: IncomingKey<K> + Incoming<H>>(
        &mut self,
        steps: u64,
        record: impl Fn(usize) -> I,
        waited: &mut u64,
    ) -> Result<(), (usize, Box<Difference<K, H>>)> {
        self.sweep_if_due();
        let (mut lanes, mut waits) = ([0; STEPS], 0);
        if steps == u64::MAX {
            // With each side known when compiling, this is the loop below at less cost.
            for pair in 0..STEPS / 2 {
                let (left, right) =
                    (self.admit(Side::Left, record(2 * pair)), self.admit(Side::Right, record(2 * pair + 1)));
                (lanes[2 * pair], lanes[2 * pair + 1]) = (left.0, right.0);
                waits = waits >> 2 | u64::from(left.1) << 62 | u64::from(right.1) << 63;
            }
        } else {
            for step in bits(steps) {
                let (lane, has_to_wait) = self.admit(side_of(step), record(step));
                lanes[step] = lane;
                waits |= u64::from(has_to_wait) << step;
            }
        }
        *waited = waits;
        self.surplus +=
            2 * i64::from((steps & steps_of(Side::Left)).count_ones()) - i64::from(steps.count_ones());
        let stranded = waits & self.unanswerable;
        let before_stranded = steps & !stranded & stranded.wrapping_sub(1);
        for step in bits(before_stranded & waits) {
            self.enqueue(lanes[step], record(step));
        }
        for step in bits(before_stranded & !waits) {
            self.compare(lanes[step], side_of(step), record(step))
                .map_err(|difference| (step, difference))?;
        }
        bits(stranded).next().map_or(Ok(()), |step| {
            Err((step, self.difference(lanes[step], side_of(step), record(step), None)))
        })
    }

    #[inline(always)]
    fn sweep_if_due(&mut self) {
        if self.lanes.len() >= self.sweep_at {
            self.sweep();
        }
    }

    /// Drops the empty lanes, which moves the others.
    #[inline(never)]
    fn sweep(&mut self) {
        self.lanes.retain(|lane| lane.surplus != 0);
        self.sweep_at = SWEEP_FLOOR + 2 * self.lanes.len();
        self.lanes.shrink_to(2 * self.sweep_at);
        self.table = Table::with_capacity(self.sweep_at + STEPS);
        for (number, lane) in (0..).zip(&self.lanes) {
            self.table.insert_new(lane.hash, number);
        }
    }

    /// Counts a record into its lane. Returns the lane's number, and whether the record has to wait.
    #[inline(always)]
    fn admit(&mut self, side: Side, key: impl IncomingKey<K>) -> (usize, bool) {
        let hash = key.hash();
        let number = match self.table.find(
            hash,
            #[inline(always)]
            |number| key.is(&self.lanes[number as usize].key),
        ) {
            Ok((_, number)) => number as usize,
            Err(_) => self.open_lane(hash, key.into_key()),
        };
        (number, self.lanes[number].admit(side))
    }

    #[inline(never)]
    fn open_lane(&mut self, hash: u32, key: K) -> usize {
        self.table.insert_new(hash, self.lanes.len() as u32);
        self.lanes.push(Lane { key, hash, surplus: 0, oldest: NO_SLOT, newest: NO_SLOT });
        self.lanes.len() - 1
    }

    #[inline(always)]
    fn enqueue(&mut self, number: usize, record: impl Incoming<H>) {
        let (slot, vacancy) = self.waiting.vacancy();
        record.hold(
            #[inline(always)]
            move |record| vacancy.fill(record),
        );
        match self.next.get_mut(slot as usize + 1) {
            Some(next) => *next = NO_SLOT,
            None => self.next.resize(slot as usize + 2, NO_SLOT),
        }
        let lane = &mut self.lanes[number];
        let is_empty = lane.oldest == NO_SLOT;
        self.next[select_unpredictable(is_empty, 0, lane.newest as usize + 1)] = slot;
        (lane.oldest, lane.newest) = (select_unpredictable(is_empty, slot, lane.oldest), slot);
    }

    #[inline(always)]
    fn compare(&mut self, number: usize, side: Side, record: impl Incoming<H>) -> Outcome<K, H> {
        let lane = &mut self.lanes[number];
        let slot = lane.oldest;
        lane.oldest = self.next[slot as usize + 1];
        match self.waiting.discard_if(
            slot,
            #[inline(always)]
            |waiting| record.equals(waiting),
        ) {
            true => Ok(()),
            false => Err(self.difference(number, side, record, Some(slot))),
        }
    }

    #[cold]
    fn difference(
        &mut self,
        number: usize,
        side: Side,
        record: impl Incoming<H>,
        waiting: Option<Slot>,
    ) -> Box<Difference<K, H>> {
        self.take_difference(number, side, record.hold(Some), waiting)
    }

    fn take_difference(
        &mut self,
        number: usize,
        side: Side,
        record: Option<H>,
        waiting: Option<Slot>,
    ) -> Box<Difference<K, H>> {
        let lane = self.lanes.swap_remove(number);
        let (left, right) = side.order(record, waiting.map(|slot| self.waiting.remove(slot)));
        Box::new(Difference { key: lane.key, records: Sides::new(left, right) })
    }

    /// Takes the end of a side's feed. The other side's waiting records can then never be matched,
    /// and the proof is the one with the lowest `position`.
    pub fn end<P: Ord>(&mut self, side: Side, position: impl Fn(&H) -> P) -> Outcome<K, H> {
        self.unanswerable |= steps_of(side.other());
        let stranded =
            self.lanes.iter().enumerate().filter(|(_, lane)| lane.surplus.signum() == side.order(-1, 1).0);
        match stranded.min_by_key(|(_, lane)| position(&self.waiting[lane.oldest])) {
            Some((number, lane)) => Err(self.take_difference(number, side, None, Some(lane.oldest))),
            None => Ok(()),
        }
    }

    /// How many records of each side are waiting.
    pub fn lag(&self) -> Sides<u64> {
        let both = self.waiting.len() as u64;
        let left = both.saturating_add_signed(self.surplus).min(2 * both) / 2;
        Sides::new(left, both - left)
    }

    /// Memory in use, not counting what keys and records point to.
    pub fn bytes(&self) -> usize {
        self.waiting.bytes() + size_of_val(&self.next[..]) + size_of_val(&self.lanes[..]) + self.table.bytes()
    }

    /// Each key that is kept, with how many records wait on it; in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.lanes.iter().map(|lane| (&lane.key, lane.surplus.unsigned_abs() as usize))
    }
}
