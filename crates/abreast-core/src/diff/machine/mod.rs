//! Finds the first proof that two feeds differ in order.
//!
//! Each key has a lane of records from one side that wait for their counterparts. A record either
//! joins its lane or is compared with the oldest in it, at the cost of one hash look-up.

mod lending;

pub(super) use lending::Lent;

use super::lanes::Lanes;
use super::queues::{Queue, Queues, Store};
use super::{Difference, Incoming, IncomingKey, Reason, Record, SavedKey};
use crate::{Side, Sides};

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

/// What a push comes to.
pub type Outcome<K, H> = Result<(), Box<Difference<K, H>>>;

/// The records of one key that wait.
struct Waiting {
    /// How many more left records the key has had than right ones.
    surplus: i32,
    queue: Queue,
}

impl Waiting {
    fn len(&self) -> usize {
        if self.queue.is_none() { 0 } else { self.surplus.unsigned_abs() as usize }
    }

    /// Whose records wait, if any do.
    fn side(&self) -> Side {
        if self.surplus > 0 { Side::Left } else { Side::Right }
    }

    /// Counts a record in, and returns whether it has to wait.
    #[inline(always)]
    fn admit(&mut self, side: Side) -> bool {
        let step = 1 - 2 * side as i32;
        self.surplus = self.surplus.wrapping_add(step);
        self.surplus.wrapping_mul(step) > 0
    }
}

/// Decides whether two feeds are equivalent. After a [`Difference`] it must not be used again.
pub struct Machine<K, H> {
    lanes: Lanes<K, Waiting>,
    queues: Queues<H>,
    /// The sum of the lanes' surpluses.
    surplus: i64,
    /// The steps of each side whose other side has ended.
    unanswerable: u64,
    /// What the waiting records point to.
    heap_bytes: usize,
    /// How many lanes are lent out.
    lent: usize,
}

impl<K, H> Default for Machine<K, H> {
    fn default() -> Self {
        Machine {
            lanes: Lanes::default(),
            queues: Queues::default(),
            surplus: 0,
            unanswerable: 0,
            heap_bytes: 0,
            lent: 0,
        }
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
pub fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest % STEPS)
    })
}

/// Returns the memory that the record points to.
#[inline(always)]
fn keep<H: Record>(store: &mut Store<'_, H>, queue: &mut Queue, record: impl Incoming<H>) -> usize {
    let put = store.push(queue);
    record.hold(
        #[inline(always)]
        move |held| {
            let heap_bytes = held.heap_bytes();
            put(held);
            heap_bytes
        },
    )
}

/// Drops the oldest in a queue if a record equals it, and returns whether it did.
#[inline(always)]
fn discard_if_equal<H: Record>(
    store: &mut Store<'_, H>,
    queue: &mut Queue,
    record: &impl Incoming<H>,
    heap_bytes: &mut usize,
) -> bool {
    store.discard_if(
        queue,
        #[inline(always)]
        |held| {
            let are_equal = record.equals(held);
            if are_equal && held.heap_bytes() > 0 {
                *heap_bytes -= held.heap_bytes();
            }
            are_equal
        },
    )
}

/// What admitting some steps has found.
struct Admitted {
    lanes: [u32; STEPS],
    waits: u64,
}

impl<K, H: Record> Machine<K, H> {
    /// Takes a side's next record.
    #[inline(always)]
    pub fn push(&mut self, side: Side, key: impl IncomingKey<K>, record: impl Incoming<H>) -> Outcome<K, H> {
        self.sweep_if_due();
        let lane = self.lane_of(key);
        let waiting = &mut self.lanes.all[lane].state;
        self.surplus += 1 - 2 * side as i64;
        let waits = waiting.admit(side);
        if waits && self.unanswerable & steps_of(side) == 0 {
            self.heap_bytes += self.queues.with_room(1, |store| keep(store, &mut waiting.queue, record));
            return Ok(());
        }
        let heap_bytes = &mut self.heap_bytes;
        match !waits
            && self
                .queues
                .with_room(0, |store| discard_if_equal(store, &mut waiting.queue, &record, heap_bytes))
        {
            true => Ok(()),
            false => Err(self.difference(lane, side, record.hold(Some), !waits)),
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
        record: impl Fn(usize) -> I + Copy,
        waited: &mut u64,
    ) -> Result<(), (usize, Box<Difference<K, H>>)> {
        let Admitted { ref lanes, waits } = self.admit(steps, record);
        *waited = waits;
        self.count_surplus(steps);
        let stranded = waits & self.unanswerable;
        let before_stranded = steps & !stranded & stranded.wrapping_sub(1);
        self.enqueue(before_stranded & waits, lanes, record);
        let unequal = self.compare(before_stranded & !waits, lanes, record);
        unequal.or(bits(stranded).next()).map_or(Ok(()), |step| {
            let held = record(step).hold(Some);
            Err((step, self.difference(lanes[step] as usize, side_of(step), held, unequal.is_some())))
        })
    }

    #[inline(always)]
    fn admit<I: IncomingKey<K>>(&mut self, steps: u64, record: impl Fn(usize) -> I + Copy) -> Admitted {
        self.sweep_if_due();
        let mut admitted = Admitted { lanes: [0; STEPS], waits: 0 };
        let known = if steps == u64::MAX { self.admit_while_known(record, &mut admitted) } else { 0 };
        for step in bits(steps & u64::MAX.unbounded_shl(known as u32)) {
            let lane = self.lane_of(record(step));
            admitted.lanes[step] = lane as u32;
            admitted.waits |= u64::from(self.lanes.all[lane].state.admit(side_of(step))) << step;
        }
        admitted
    }

    #[inline(always)]
    fn count_surplus(&mut self, steps: u64) {
        self.surplus +=
            2 * i64::from((steps & steps_of(Side::Left)).count_ones()) - i64::from(steps.count_ones());
    }

    /// Admits steps from the first on, up to one whose key has no lane. Returns how many.
    /// This and the two loops below are functions of their own to keep their registers.
    #[inline(never)]
    fn admit_while_known<I: IncomingKey<K>>(
        &mut self,
        record: impl Fn(usize) -> I,
        admitted: &mut Admitted,
    ) -> usize {
        let (mut known, mut waits, mut count) = (self.lanes.known(), 0_u64, 0);
        // With each side known when compiling, and the bits shifted in from the top, a step costs least.
        'steps: for pair in 0..STEPS / 2 {
            for side in Side::BOTH {
                let step = 2 * pair + side as usize;
                let Some((lane, waiting)) = known.find(&record(step)) else { break 'steps };
                admitted.lanes[step] = lane as u32;
                (waits, count) = (waits >> 1 | u64::from(waiting.admit(side)) << 63, step + 1);
            }
        }
        admitted.waits = waits.unbounded_shr((STEPS - count) as u32);
        count
    }

    #[inline(never)]
    fn enqueue<I: Incoming<H>>(&mut self, steps: u64, lanes: &[u32; STEPS], record: impl Fn(usize) -> I) {
        let all = &mut self.lanes.all[..];
        self.heap_bytes += self.queues.with_room(STEPS, |store| {
            let mut heap_bytes = 0;
            for step in bits(steps) {
                heap_bytes += keep(store, &mut all[lanes[step] as usize].state.queue, record(step));
            }
            heap_bytes
        });
    }

    /// Returns the first step whose record is not equal to the oldest in its lane.
    #[inline(never)]
    fn compare<I: Incoming<H>>(
        &mut self,
        steps: u64,
        lanes: &[u32; STEPS],
        record: impl Fn(usize) -> I,
    ) -> Option<usize> {
        let (all, heap_bytes) = (&mut self.lanes.all[..], &mut self.heap_bytes);
        self.queues.with_room(0, |store| {
            bits(steps).find(
                #[inline(always)]
                |&step| {
                    !discard_if_equal(
                        store,
                        &mut all[lanes[step] as usize].state.queue,
                        &record(step),
                        heap_bytes,
                    )
                },
            )
        })
    }

    #[inline(always)]
    fn lane_of(&mut self, key: impl IncomingKey<K>) -> usize {
        let queues = &mut self.queues;
        self.lanes
            .find_or_open(key, || Waiting { surplus: 0, queue: queues.with_room(1, |store| store.open()) })
    }

    #[inline(always)]
    fn sweep_if_due(&mut self) {
        self.lanes.sweep_if_due(|lane| {
            let is_idle = lane.state.surplus == 0 && !lane.state.queue.is_none();
            if is_idle {
                self.queues.with_room(0, |store| store.close(lane.state.queue));
            }
            is_idle
        });
    }

    /// `record` is of `side`. With `has_oldest`, the oldest in the lane is the other side's part in it.
    #[cold]
    fn difference(
        &mut self,
        lane: usize,
        side: Side,
        record: Option<H>,
        has_oldest: bool,
    ) -> Box<Difference<K, H>> {
        let queue = &mut self.lanes.all[lane].state.queue;
        let oldest = has_oldest.then(|| self.queues.with_room(0, |store| store.pop(queue))).flatten();
        let (left, right) = side.order(record, oldest);
        let (key, records) = (self.lanes.all.swap_remove(lane).key, Sides::new(left, right));
        Box::new(Difference { reason: Reason::of(&records), key, records })
    }

    /// Takes the end of a side's feed. The other side's waiting records can then never be matched,
    /// and the proof is the first of them.
    pub fn end(&mut self, side: Side) -> Outcome<K, H> {
        self.unanswerable |= steps_of(side.other());
        self.expire(side.other(), u64::MAX)
    }

    /// Gives up on a side's waiting records whose positions are below `before`. The proof is the first.
    pub fn expire(&mut self, side: Side, before: u64) -> Outcome<K, H> {
        match self.oldest(side).filter(|&(position, _)| position < before) {
            Some((_, lane)) => Err(self.difference(lane, side.other(), None, true)),
            None => Ok(()),
        }
    }

    /// The position and the lane of a side's first record that waits.
    pub(super) fn oldest(&self, side: Side) -> Option<(u64, usize)> {
        let lanes = self.lanes.all.iter().map(|lane| &lane.state).enumerate();
        let of_side = lanes.filter(|(_, waiting)| waiting.len() > 0 && waiting.side() == side);
        of_side.filter_map(|(lane, waiting)| Some((self.queues.front(waiting.queue)?.position(), lane))).min()
    }

    /// The keys on which records wait, in no particular order.
    pub fn saved(&self) -> impl Iterator<Item = SavedKey<&K, &H>> {
        let lanes = self.lanes.all.iter().filter(|lane| lane.state.len() > 0);
        lanes.map(|lane| SavedKey::waiting(&lane.key, lane.state.side(), self.queues.iter(lane.state.queue)))
    }

    /// How many records of each side are waiting.
    pub fn lag(&self) -> Sides<u64> {
        let both = (self.queues.slots_in_use() + self.lent - self.lanes.all.len()) as u64;
        let left = both.saturating_add_signed(self.surplus).min(2 * both) / 2;
        Sides::new(left, both - left)
    }

    /// Memory in use.
    pub fn bytes(&self) -> usize {
        self.queues.bytes() + self.lanes.bytes() + self.heap_bytes
    }

    /// Each key that is kept, with how many records wait on it; in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.lanes.all.iter().map(|lane| (&lane.key, lane.state.len()))
    }
}
