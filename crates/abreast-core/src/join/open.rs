//! The admitted records that are still held, with their place among the candidates and their deadlines.
//!
//! A record has one deadline at a time: first its report time, then the time to forget it. Releasing
//! a record leaves its deadline behind as a stale entry, and these are swept out whenever they
//! outnumber the records, so memory follows the open records and not the window.

use std::ops::RangeInclusive;

use super::candidates::{Age, Candidates, Choice};
use super::deadlines::Deadlines;
use super::{Kind, Record};
use crate::slab::{Slab, Slot};
use crate::{Side, Sides, Timestamp, prefetch};

/// Stale deadlines are left alone below this many.
const SWEEP_FLOOR: usize = 4_096;

/// How many deadlines ahead to prefetch.
const LOOKAHEAD: usize = 8;

#[repr(align(64))]
pub(super) struct Open<R> {
    pub time: Timestamp,
    /// Its number in the order of taking effect.
    pub order: u64,
    pub key_hash: u32,
    /// Under `latest`, the right that this left keeps.
    pub newest: Slot,
    pub side: Side,
    /// The kind of the last row that it was written in.
    pub standing: Option<Kind>,
    /// Whether its report time has passed.
    pub is_due: bool,
    pub is_candidate: bool,
    pub record: R,
}

impl<R> Open<R> {
    #[inline]
    pub fn age(&self) -> Age {
        (self.time, self.order)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Report,
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline {
    pub due: Timestamp,
    pub order: u64,
    pub slot: Slot,
    key_hash: u32,
    /// Stale once this differs from the slot's.
    generation: u32,
}

pub(super) struct OpenRecords<R> {
    pub slots: Slab<Open<R>>,
    /// Kept apart from the records, so that telling a stale deadline touches little memory.
    generations: Vec<u32>,
    candidates: Sides<Candidates>,
    /// By purpose, then side: each is then set almost in order.
    deadlines: [Deadlines<Deadline>; 4],
    /// No deadline is before this.
    earliest: Timestamp,
    heap_bytes: usize,
}

impl<R: Record> OpenRecords<R> {
    pub fn new() -> Self {
        OpenRecords {
            slots: Slab::default(),
            generations: Vec::new(),
            candidates: Sides::default(),
            deadlines: Default::default(),
            earliest: Timestamp::END,
            heap_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn hold(&mut self, open: Open<R>) -> Slot {
        self.heap_bytes += open.record.heap_bytes();
        let slot = self.slots.insert(open);
        if slot as usize >= self.generations.len() {
            self.generations.resize(self.slots.capacity(), 0);
        }
        slot
    }

    #[inline]
    pub fn release(&mut self, slot: Slot) {
        self.withdraw(slot);
        self.heap_bytes -= self.slots[slot].record.heap_bytes();
        self.slots.remove(slot);
    }

    /// Keeps the record, but as no candidate and with no deadline.
    #[inline]
    pub fn withdraw(&mut self, slot: Slot) {
        let generation = &mut self.generations[slot as usize];
        *generation = generation.wrapping_add(1);
        let open = &mut self.slots[slot];
        if std::mem::take(&mut open.is_candidate) {
            self.candidates[open.side].remove(open.key_hash, slot, open.age());
        }
    }

    #[inline]
    pub fn make_candidate(&mut self, slot: Slot) {
        self.slots[slot].is_candidate = true;
        let (slots, open) = (&self.slots, &self.slots[slot]);
        let has_key = |other| slots[other].record.same_key(&open.record);
        self.candidates[open.side].insert(open.key_hash, slot, has_key, |other| slots[other].age());
    }

    /// Adds the record's partners within `times` to `chosen`; returns whether it had to leave one out.
    #[inline]
    pub fn choose(
        &self,
        slot: Slot,
        times: RangeInclusive<Timestamp>,
        choice: Choice,
        chosen: &mut Vec<Slot>,
    ) -> bool {
        let (slots, open) = (&self.slots, &self.slots[slot]);
        let has_key = |other| slots[other].record.same_key(&open.record);
        let age = |other| slots[other].age();
        self.candidates[open.side.other()].choose(open.key_hash, has_key, age, times, choice, chosen)
    }

    #[inline]
    pub fn prefetch_buckets(&self, key_hash: u32) {
        self.candidates.iter().for_each(|candidates| candidates.prefetch(key_hash));
    }

    #[inline]
    pub fn prefetch_candidate(&self, side: Side, key_hash: u32) {
        let slot = self.candidates[side].likely_slot(key_hash);
        self.slots.prefetch(slot);
        self.prefetch_generation(slot);
    }

    #[inline]
    fn prefetch_generation(&self, slot: Slot) {
        let last = self.generations.len().wrapping_sub(1);
        self.generations.get((slot as usize).min(last)).into_iter().for_each(prefetch);
    }

    #[inline]
    pub fn set_deadline(&mut self, slot: Slot, purpose: Purpose, due: Timestamp) {
        let Open { side, order, key_hash, .. } = self.slots[slot];
        let generations = &self.generations;
        let deadlines = &mut self.deadlines[purpose as usize * 2 + side as usize];
        deadlines.push(Deadline { due, order, slot, key_hash, generation: generations[slot as usize] });
        self.earliest = self.earliest.min(due);
        if deadlines.len() > SWEEP_FLOOR + 2 * self.slots.len() {
            deadlines.retain(|deadline| generations[deadline.slot as usize] == deadline.generation);
        }
    }

    #[inline]
    pub fn may_have_deadline_before(&self, clock: Timestamp) -> bool {
        self.earliest < clock
    }

    /// Takes the first deadline if it is before the clock.
    pub fn pop_deadline_before(&mut self, clock: Timestamp) -> Option<Deadline> {
        let mut first: Option<(Deadline, usize)> = None;
        for (index, deadlines) in self.deadlines.iter_mut().enumerate() {
            while let Some(deadline) = deadlines.first() {
                if self.generations[deadline.slot as usize] != deadline.generation {
                    deadlines.pop();
                    continue;
                }
                if first.is_none_or(|(first, _)| deadline < first) {
                    first = Some((deadline, index));
                }
                break;
            }
        }
        self.earliest = first.map_or(Timestamp::END, |(deadline, _)| deadline.due);
        let index = first.filter(|_| self.earliest < clock)?.1;
        let deadlines = &self.deadlines[index];
        if let Some(upcoming) = deadlines.upcoming(LOOKAHEAD) {
            self.slots.prefetch(upcoming.slot);
            self.candidates[Side::BOTH[index % 2]].prefetch(upcoming.key_hash);
        }
        deadlines.upcoming(2 * LOOKAHEAD).into_iter().for_each(|upcoming| self.prefetch_generation(upcoming.slot));
        let deadlines = &mut self.deadlines[index];
        deadlines.pop()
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
        let deadlines: usize = self.deadlines.iter().map(Deadlines::bytes).sum();
        self.slots.bytes() + size_of_val(&self.generations[..]) + candidates + deadlines + self.heap_bytes
    }
}
