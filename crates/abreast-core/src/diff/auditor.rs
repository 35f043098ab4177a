//! The diff under any rules: drops repeated ids, keeps records from crossing barriers, and hands the
//! rest to their keys.
//!
//! To the keys, a barrier is the end of its feed. What comes after it queues here until the other feed
//! has reached its own, and then the keys start anew.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::book::{Aside, Book};
use super::keys::Keys;
use super::machine::Lent;
use super::owned::{KeptKey, Owned};
use super::{
    DiffRules, Doubts, Entered, Incoming, IncomingKey, Machine, Mode, Record, Values, bits, side_of,
};
use crate::ids::RememberedIds;
use crate::{Identity, Side, Sides, Timestamp};

/// What a record is besides a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    /// Nothing.
    #[default]
    None,
    /// Under [`Mode::Last`](super::Mode::Last), its key has no value from here on.
    Deletion,
    /// No record may cross it. Every auditor that shares the keys must get it, and one as this.
    Barrier,
    /// A barrier that another auditor compares and counts.
    OthersBarrier,
}

/// The facts about a record that is coming in.
#[derive(Debug)]
pub struct Arrival<I> {
    /// Its side.
    pub side: Side,
    /// What it is besides a value.
    pub mark: Mark,
    /// Its identity after the hash of that, if it has an id.
    pub identity: Option<(u32, I)>,
}

/// A record that is a barrier, or comes after one that the other feed has not reached.
pub(super) struct Queued<K, H> {
    pub mark: Mark,
    pub key: KeptKey<K>,
    pub record: H,
}

/// How some steps changed the lag, with a bit for each. Any other step lowered it by one; what a step
/// lowered it by beyond that is among what has been [entered](Entered::drops).
#[derive(Clone, Copy, Debug, Default)]
pub struct LagChanges {
    /// These raised it by one.
    pub rises: u64,
    /// These left it as it was.
    pub level: u64,
}

/// Accounts for every record of two feeds.
pub struct Auditor<K, H, I> {
    pub(super) ids: Sides<RememberedIds<I>>,
    /// For a side that is at a barrier: that barrier, and all that has come since.
    pub(super) queued: Sides<VecDeque<Queued<K, H>>>,
    pub(super) has_ended: Sides<bool>,
    /// Which sides have ended, as far as the keys know.
    pub(super) is_closed: Sides<bool>,
    /// Has the keys that are in step, until a feed ends or a record has a label.
    pub(super) machine: Option<Machine<K, H>>,
    pub(super) keys: Keys<K, H>,
    pub(super) book: Book<K, H>,
}

impl<K: Clone + PartialEq, H: Record, I: Identity> Auditor<K, H, I> {
    /// An auditor that has seen nothing.
    pub fn new(rules: &DiffRules) -> Self {
        Auditor {
            ids: Sides::default(),
            queued: Sides::default(),
            has_ended: Sides::default(),
            is_closed: Sides::default(),
            machine: (rules.all && rules.mode == Mode::Ordered).then(Machine::default),
            keys: Keys::new(rules.mode),
            book: Book::new(rules),
        }
    }

    /// Takes the record of each step whose bit is set, up to a first proof. None has an id or a mark.
    /// `first` is the caller's number for step 0, and labels what is entered.
    #[inline(always)]
    pub fn push_steps<R: IncomingKey<K> + Incoming<H>>(
        &mut self,
        (first, mut steps): (u64, u64),
        record: impl Fn(usize) -> R + Copy,
        values: &impl Values<H>,
    ) -> LagChanges {
        let mut changes = LagChanges::default();
        if let Some(machine) = &mut self.machine {
            let played =
                machine.push_steps_or_lend(steps, record, |lent| adopt(lent, &mut self.keys, &mut self.book));
            self.book.matched += u64::from(played.matched.count_ones());
            (changes.rises, steps) = (played.waited, played.passed_by);
        }
        let mut in_step = 0;
        for step in bits(steps) {
            let (side, lag) = (side_of(step), self.book.lag());
            self.book.step = first + step as u64;
            if self.is_closed[side] {
                self.take(
                    Arrival { side, mark: Mark::None, identity: None },
                    record(step),
                    record(step).hold(|held| held),
                    values,
                );
            } else {
                let arriving = (side, record(step), record(step));
                in_step |= u64::from(self.keys.push(arriving, false, self.is_closed, values, &mut self.book))
                    << step;
            }
            self.book.note_lag(lag, Some((step, &mut changes)));
            if self.has_proof() {
                break;
            }
        }
        bits(if self.machine.is_some() { in_step } else { 0 })
            .for_each(|step| self.give_back(|| record(step), values));
        changes
    }

    /// Gives a key back to the machine, if it is in step again.
    #[inline(always)]
    fn give_back<R: IncomingKey<K>>(&mut self, key: impl Fn() -> R, values: &impl Values<H>) {
        let (Some(machine), book) = (&mut self.machine, &mut self.book) else { return };
        if let Some((side, records)) = self.keys.sequence(key(), &book.rules).give_up() {
            records.iter().for_each(|record| book.release(side, record));
            machine.take_back(key(), side, records.into_iter().map(|record| Owned { side, record, values }));
        }
    }

    fn do_without_machine(&mut self) {
        if let Some(machine) = self.machine.take() {
            machine.lend_all(|lent| adopt(lent, &mut self.keys, &mut self.book));
        }
    }

    /// Takes a side's next record, whatever it is. `step` is the caller's number for this moment, and
    /// modulo 64 the record's bit in `changes`.
    #[inline(always)]
    pub fn push(
        &mut self,
        (step, changes): (u64, &mut LagChanges),
        arrival: Arrival<I>,
        key: impl IncomingKey<K>,
        record: H,
        values: &impl Values<H>,
    ) {
        self.do_without_machine();
        let (lag, is_own) = (self.book.lag(), arrival.mark != Mark::OthersBarrier);
        self.book.step = step;
        self.take(arrival, key, record, values);
        self.book.note_lag(lag, is_own.then_some((step as usize % 64, changes)));
    }

    #[inline(never)]
    fn take(
        &mut self,
        Arrival { side, mark, identity }: Arrival<I>,
        key: impl IncomingKey<K>,
        record: H,
        values: &impl Values<H>,
    ) {
        let is_own = mark != Mark::OthersBarrier;
        if is_own {
            self.book.count_in(side, &record);
        }
        if identity.is_some_and(|identity| self.check_and_remember(side, identity, record.position())) {
            if is_own {
                self.book.set_aside(side, Aside::Duplicate, record);
            }
        } else if matches!(mark, Mark::None | Mark::Deletion) && !self.is_closed[side] {
            self.hand_on((side, key, record), mark == Mark::Deletion, values);
        } else {
            let key = KeptKey { hash: key.hash(), heap_bytes: key.heap_bytes() as u32, key: key.into_key() };
            self.queued[side].push_back(Queued { mark, key, record });
            self.close(side, values);
        }
    }

    /// Hands the keys a record that has been counted in, as they will count it again.
    #[inline(always)]
    fn hand_on(
        &mut self,
        (side, key, record): (Side, impl IncomingKey<K>, H),
        is_deletion: bool,
        values: &impl Values<H>,
    ) {
        self.book.release(side, &record);
        self.keys.push(
            (side, key, Owned { side, record, values }),
            is_deletion,
            self.is_closed,
            values,
            &mut self.book,
        );
    }

    /// Starts loading what it will take to look up an identity with this hash.
    #[inline(always)]
    pub fn prefetch_identity(&self, side: Side, hash: u32) {
        self.ids[side].prefetch(hash);
    }

    fn check_and_remember(&mut self, side: Side, (hash, identity): (u32, I), position: u64) -> bool {
        let instant = |position: u64| Timestamp::from_nanos(i64::try_from(position).unwrap_or(i64::MAX));
        let through = instant(position.saturating_add(self.book.rules.id_for));
        self.ids[side].check_and_remember(hash, identity, instant(position), Some(through))
    }

    /// Takes the end of a side's feed.
    pub fn end(&mut self, step: u64, side: Side, values: &impl Values<H>) {
        self.do_without_machine();
        let lag = self.book.lag();
        (self.book.step, self.has_ended[side]) = (step, true);
        self.close(side, values);
        self.book.note_lag(lag, None);
    }

    /// Gives up on a side's waiting records whose positions are below `before`.
    pub fn expire(&mut self, step: u64, side: Side, before: u64, values: &impl Values<H>) {
        if self
            .machine
            .as_ref()
            .and_then(|machine| machine.oldest(side))
            .is_some_and(|oldest| oldest.0 < before)
        {
            self.do_without_machine();
        }
        let lag = self.book.lag();
        self.book.step = step;
        // The other feed is taken to have passed an overdue barrier without one of its own.
        while self.queued[side].front().is_some_and(|barrier| barrier.record.position() < before) {
            self.close(side.other(), values);
        }
        self.keys.expire((side, before), self.is_closed, values, &mut self.book);
        self.book.note_lag(lag, None);
    }

    /// Tells the keys that a side has ended, and passes the barriers that both sides have then reached.
    #[inline(never)]
    fn close(&mut self, side: Side, values: &impl Values<H>) {
        self.tell_keys(side, values);
        while self.is_closed == Sides::new(true, true) && self.queued.iter().any(|queue| !queue.is_empty()) {
            self.compare_barriers(values);
            self.is_closed = Sides::default();
            // The side with nothing queued goes first, so that the other's records need not wait for its end.
            let behind = if self.queued[Side::Left].is_empty() { Side::Left } else { Side::Right };
            [behind, behind.other()].into_iter().for_each(|side| self.resume(side, values));
        }
    }

    fn tell_keys(&mut self, side: Side, values: &impl Values<H>) {
        if !std::mem::replace(&mut self.is_closed[side], true) {
            self.keys.end(side, self.is_closed, values, &mut self.book);
        }
    }

    fn compare_barriers(&mut self, values: &impl Values<H>) {
        self.book.doubts.has_seen_barrier = true;
        let own = |side: Side| self.queued[side].pop_front().filter(|barrier| barrier.mark == Mark::Barrier);
        match Side::BOTH.map(own).map(|barrier| barrier.map(|Queued { key, record, .. }| (key.key, record))) {
            [Some(left), Some(right)] if left.0 == right.0 && values.are_equal(&left.1, &right.1) => {
                self.book.matched(&left.1, &right.1);
            }
            [Some((key, left)), right] => {
                self.book.doubts.unequal_barriers += 1;
                self.book.unequal(&key, Some(left), right.map(|(_, right)| right));
            }
            [None, Some((key, right))] => {
                self.book.doubts.unequal_barriers += 1;
                self.book.only(&key, Side::Right, right);
            }
            [None, None] => {}
        }
    }

    /// Hands the keys what a side has queued, up to its next barrier.
    fn resume(&mut self, side: Side, values: &impl Values<H>) {
        while let Some(Queued { key, record, .. }) =
            self.queued[side].pop_front_if(|next| next.mark == Mark::None)
        {
            self.hand_on((side, key, record), false, values);
        }
        if self.has_ended[side] || !self.queued[side].is_empty() {
            self.tell_keys(side, values);
        }
    }

    /// Whether it has found the first proof, and that is all that is wanted.
    #[inline(always)]
    pub fn has_proof(&self) -> bool {
        !self.book.rules.all && !self.book.entered.findings.is_empty()
    }

    /// What has been entered since the last look.
    pub fn take_entered(&mut self) -> Entered<K, H> {
        std::mem::take(&mut self.book.entered)
    }

    /// How many pairs of records have been matched.
    pub fn matched(&self) -> u64 {
        self.book.matched
    }

    /// How many keys have differences that are still to be worked out.
    pub fn out_of_step(&self) -> usize {
        let Keys::Sequences(lanes) = &self.keys else { return 0 };
        lanes.all.iter().filter(|lane| lane.state.is_out_of_step()).count()
    }

    /// What bears on how far the result so far can be trusted.
    pub fn doubts(&self) -> Doubts {
        self.book.doubts
    }

    /// How many records of each side are waiting.
    pub fn lag(&self) -> Sides<u64> {
        Sides::from_fn(|side| {
            self.book.held[side] + self.machine.as_ref().map_or(0, |machine| machine.lag()[side])
        })
    }

    /// The memory of the records that wait, and that of the ids.
    pub fn bytes(&self) -> (usize, usize) {
        let queued: usize = self.queued.iter().map(VecDeque::len).sum();
        let in_keys = (self.book.held.iter().sum::<u64>() as usize).saturating_sub(queued);
        let records =
            self.keys.bytes(in_keys) + 2 * queued * size_of::<Queued<K, H>>() + self.book.heap_bytes;
        (
            records + self.machine.as_ref().map_or(0, Machine::bytes),
            self.ids.iter().map(RememberedIds::bytes).sum(),
        )
    }

    /// Keys with how many records wait on them, in no particular order. A key may come more than once.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.keys.each().chain(self.machine.iter().flat_map(Machine::keys))
    }
}

fn adopt<K: Clone + PartialEq, H: Record>(
    Lent { key, hash, side, record }: Lent<'_, K, H>,
    keys: &mut Keys<K, H>,
    book: &mut Book<K, H>,
) {
    book.count_in(side, &record);
    keys.sequence(KeptKey { hash, heap_bytes: 0, key: key.clone() }, &book.rules).adopt(side, record);
}
