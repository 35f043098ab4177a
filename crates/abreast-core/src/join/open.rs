//! The admitted records that are still held, with their place among the candidates and their deadlines.
//!
//! A record has one deadline at a time: first its report time, then the time to forget it.

use std::cell::Cell;
use std::ops::RangeInclusive;

use super::candidates::{Age, Candidates, Choice};
use super::scribe::{Party, Standing};
use super::{Arrival, Incoming, Record};
use crate::deadlines::{Deadline, DeadlineHandle, DeadlineQueue};
use crate::slab::{NO_SLOT, Slab, Slot};
use crate::{Side, Sides, Timestamp};

#[repr(align(64))]
pub(super) struct Open<R> {
    pub time: Timestamp,
    /// Its number in the order of taking effect.
    pub order: u64,
    key_hash: u32,
    /// Under `latest`, the right that this left keeps.
    pub newest: Slot,
    ticket: DeadlineHandle,
    pub side: Side,
    pub standing: Cell<Option<Standing>>,
    /// Whether its report time has passed.
    pub is_due: bool,
    pub is_candidate: bool,
    pub record: R,
}

impl<R: Record> Open<R> {
    #[inline(always)]
    pub fn age(&self) -> Age {
        (self.time, self.order)
    }

    #[inline(always)]
    pub fn party(&self) -> Party<'_, R> {
        Party { view: self.record.view(), time: self.time, standing: &self.standing }
    }
}

/// Reports and forgettings of each side have their own queue, since each is set almost in order.
#[inline(always)]
fn queue(is_due: bool, side: Side) -> usize {
    2 * usize::from(is_due) + side as usize
}

pub(super) struct OpenRecords<R> {
    pub slots: Slab<Open<R>>,
    candidates: Sides<Candidates>,
    queues: [DeadlineQueue; 4],
    /// No deadline of a queue is before its entry here, and none at all before `earliest`.
    firsts: [Timestamp; 4],
    earliest: Timestamp,
    heap_bytes: usize,
}

impl<R: Record> OpenRecords<R> {
    pub fn new() -> Self {
        OpenRecords {
            slots: Slab::default(),
            candidates: Sides::default(),
            queues: Default::default(),
            firsts: [Timestamp::END; 4],
            earliest: Timestamp::END,
            heap_bytes: 0,
        }
    }

    /// Holds a record as no candidate and with no deadline.
    #[inline(always)]
    pub fn hold(&mut self, arrival: Arrival, standing: Option<Standing>, record: impl Incoming<R>) -> Slot {
        self.hold_with(arrival, standing, record, DeadlineHandle::NONE, false)
    }

    /// Holds a record until its report time, and as a candidate if it can still pair.
    #[inline(always)]
    pub fn keep(
        &mut self,
        arrival: Arrival,
        standing: Option<Standing>,
        record: impl Incoming<R>,
        report_time: Timestamp,
        can_pair: bool,
    ) -> Slot {
        self.keep_until(arrival, standing, record, (false, report_time), can_pair)
    }

    /// Like [`keep`](Self::keep), but if the record `is_due` already, until the time to forget it. The
    /// caller then marks it so.
    #[inline(always)]
    pub fn keep_until(
        &mut self,
        arrival: Arrival,
        standing: Option<Standing>,
        record: impl Incoming<R>,
        (is_due, due): (bool, Timestamp),
        can_pair: bool,
    ) -> Slot {
        let (Arrival { side, key_hash: hash, time, order, .. }, slot) = (arrival, self.slots.next_slot());
        if can_pair {
            let (slots, age) = (&self.slots, (time, order));
            self.candidates[side].insert(
                hash,
                slot,
                age,
                |other| record.has_key_of(&slots[other].record),
                |other| slots[other].age(),
            );
        }
        let ticket = self.set_deadline(queue(is_due, side), Deadline { due, slot, hash });
        self.hold_with(arrival, standing, record, ticket, can_pair)
    }

    #[inline(always)]
    fn hold_with(
        &mut self,
        arrival: Arrival,
        standing: Option<Standing>,
        record: impl Incoming<R>,
        ticket: DeadlineHandle,
        is_candidate: bool,
    ) -> Slot {
        let (Arrival { side, time, order, key_hash, .. }, standing) = (arrival, Cell::new(standing));
        let (slot, vacancy) = self.slots.reserve();
        self.heap_bytes += record.hold(
            #[inline(always)]
            move |record| {
                let heap_bytes = record.heap_bytes();
                vacancy.fill(Open {
                    time,
                    order,
                    key_hash,
                    newest: NO_SLOT,
                    ticket,
                    side,
                    standing,
                    is_due: false,
                    is_candidate,
                    record,
                });
                heap_bytes
            },
        );
        slot
    }

    #[inline(always)]
    pub fn release(&mut self, slot: Slot) {
        self.heap_bytes -= self.withdraw(slot).record.heap_bytes();
        self.slots.discard(slot);
    }

    /// Keeps the record, but as no candidate and with no deadline.
    #[inline(always)]
    pub fn withdraw(&mut self, slot: Slot) -> &Open<R> {
        let open = &mut self.slots[slot];
        self.queues[queue(open.is_due, open.side)]
            .cancel(std::mem::replace(&mut open.ticket, DeadlineHandle::NONE));
        if std::mem::take(&mut open.is_candidate) {
            self.candidates[open.side].remove(open.key_hash, slot, open.age());
        }
        open
    }

    /// Adds a record's partners within `times` to `chosen`; returns whether it had to leave one out.
    #[inline(always)]
    pub fn choose(
        &self,
        arrival: Arrival,
        record: &impl Incoming<R>,
        times: impl FnOnce() -> RangeInclusive<Timestamp>,
        choice: Choice,
        chosen: &mut Vec<Slot>,
    ) -> bool {
        let has_key = |other| record.has_key_of(&self.slots[other].record);
        self.candidates[arrival.side.other()].choose(
            arrival.key_hash,
            has_key,
            |other| self.slots[other].time,
            times,
            choice,
            chosen,
        )
    }

    #[inline(always)]
    pub fn prefetch_buckets(&self, key_hash: u32) {
        self.candidates.iter().for_each(|candidates| candidates.prefetch(key_hash));
    }

    #[inline(always)]
    pub fn prefetch_candidate(&self, side: Side, key_hash: u32) {
        self.slots.prefetch(self.candidates[side].likely_slot(key_hash));
    }

    /// Starts loading what a candidate points to. Its slot must have been prefetched a while ago.
    #[inline(always)]
    pub fn prefetch_heap(&self, side: Side, key_hash: u32) {
        if self.heap_bytes > 0 {
            self.slots
                .get(self.candidates[side].likely_slot(key_hash))
                .into_iter()
                .for_each(|open| open.record.prefetch());
        }
    }

    #[inline(always)]
    fn set_deadline(&mut self, queue: usize, deadline: Deadline) -> DeadlineHandle {
        self.firsts[queue] = self.firsts[queue].min(deadline.due);
        self.earliest = self.earliest.min(deadline.due);
        self.queues[queue].set(deadline, |slot, ticket| self.slots[slot].ticket = ticket)
    }

    /// Gives a record whose report time has just been met the time to forget it.
    pub fn forget_at(&mut self, slot: Slot, due: Timestamp) {
        let Open { side, key_hash: hash, .. } = self.slots[slot];
        let ticket = self.set_deadline(queue(true, side), Deadline { due, slot, hash });
        let open = &mut self.slots[slot];
        (open.ticket, open.is_due) = (ticket, true);
    }

    /// A record's deadline. A right that a left keeps has none.
    pub fn deadline(&self, open: &Open<R>) -> Option<Timestamp> {
        (open.ticket != DeadlineHandle::NONE)
            .then(|| self.queues[queue(open.is_due, open.side)].due(open.ticket))
    }

    #[inline(always)]
    pub fn may_have_deadline_before(&self, clock: Timestamp) -> bool {
        self.earliest < clock
    }

    /// Takes the first deadline if it is before the clock.
    #[inline(always)]
    pub fn pop_deadline_before(&mut self, clock: Timestamp) -> Option<Deadline> {
        loop {
            self.earliest = self.firsts.into_iter().fold(Timestamp::END, Timestamp::min);
            let mut queue = self
                .firsts
                .iter()
                .position(|&first| first == self.earliest)
                .filter(|_| self.earliest < clock)?;
            let Some(mut first) = self.first_of(queue) else { continue };
            // A left's and a right's reports that are due together go in the order of taking effect.
            if queue == 0
                && self.firsts[1] == self.earliest
                && let Some(right) = self.first_of(1)
                && self.slots[right.0.slot].order < self.slots[first.0.slot].order
            {
                (queue, first) = (1, right);
            }
            self.prefetch_upcoming(queue);
            self.queues[queue].cancel(first.1);
            self.slots[first.0.slot].ticket = DeadlineHandle::NONE;
            self.first_of(queue);
            return Some(first.0);
        }
    }

    /// Brings a queue's entry in `firsts` up to date, and gives its first deadline if that is the earliest.
    #[inline(always)]
    fn first_of(&mut self, queue: usize) -> Option<(Deadline, DeadlineHandle)> {
        let first = self.queues[queue].first();
        self.firsts[queue] = first.map_or(Timestamp::END, |(deadline, _)| deadline.due);
        first.filter(|(deadline, _)| deadline.due == self.earliest)
    }

    #[inline(always)]
    fn prefetch_upcoming(&mut self, queue: usize) {
        let (slots, candidates) = (&self.slots, &self.candidates[Side::BOTH[queue % 2]]);
        self.queues[queue].prefetch_upcoming(|upcoming| {
            slots.prefetch(upcoming.slot);
            candidates.prefetch(upcoming.hash);
        });
        if let Some(open) =
            self.queues[queue].prefetched_earlier().and_then(|upcoming| slots.get(upcoming.slot))
        {
            slots.prefetch(open.newest);
            open.record.prefetch();
        }
    }

    /// One record of each key and side, with how many candidates it stands for.
    pub fn keys(&self) -> impl Iterator<Item = (&R, usize)> {
        self.candidates
            .iter()
            .flat_map(Candidates::keys)
            .map(|(slot, count)| (&self.slots[slot].record, count))
    }

    pub fn bytes(&self) -> usize {
        let candidates: usize = self.candidates.iter().map(Candidates::bytes).sum();
        let deadlines: usize = self.queues.iter().map(DeadlineQueue::bytes).sum();
        self.slots.bytes() + candidates + deadlines + self.heap_bytes
    }
}
