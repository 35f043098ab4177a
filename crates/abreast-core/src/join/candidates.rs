//! One side's records that can still pair, by key and then by age.
//!
//! Most keys have one such record, and cost one table bucket. A key with more has a crowd: an ordered
//! map, so that no operation scans it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::Timestamp;
use crate::hash_index::{BucketIndex, HashIndex};
use crate::slab::{Slab, Slot};

/// Oldest and newest go by time, then by the order of taking effect.
pub(super) type Age = (Timestamp, u64);

type Crowd = BTreeMap<Age, Slot>;

/// Marks a table value as the slot of a crowd, not of a record.
const CROWD: u32 = 1 << 31;

/// Rough memory of a crowd's first node, and of each member in a larger one.
const CROWD_BYTES: usize = 240;
const MEMBER_BYTES: usize = 40;

/// Which of several candidates a record takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Oldest,
    Newest,
    All,
}

#[derive(Debug, Default)]
pub(super) struct Candidates {
    index: HashIndex,
    crowds: Slab<Crowd>,
    members: usize,
}

impl Candidates {
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.index.prefetch(hash);
    }

    /// The slot that a search for this hash will probably read, or one out of range.
    #[inline]
    pub fn likely_slot(&self, hash: u32) -> Slot {
        self.index.likely_value(hash)
    }

    /// Any one record of a table value.
    #[inline(always)]
    fn member(&self, value: u32) -> Slot {
        if value & CROWD == 0 { value } else { self.oldest_of(value ^ CROWD) }
    }

    #[inline(never)]
    fn oldest_of(&self, crowd: Slot) -> Slot {
        *self.crowds[crowd].values().next().expect("a crowd is never empty")
    }

    /// Adds to `chosen`, oldest first, the choice among a key's candidates within `times`.
    /// Returns whether it had to leave one out.
    #[inline(always)]
    pub fn choose(
        &self,
        hash: u32,
        has_key: impl Fn(Slot) -> bool,
        time: impl Fn(Slot) -> Timestamp,
        times: impl FnOnce() -> RangeInclusive<Timestamp>,
        choice: Choice,
        chosen: &mut Vec<Slot>,
    ) -> bool {
        let Ok((_, value)) = self.index.find(hash, |value| has_key(self.member(value))) else { return false };
        if value & CROWD != 0 {
            return self.choose_in_crowd(value ^ CROWD, times(), choice, chosen);
        }
        if times().contains(&time(value)) {
            chosen.push(value);
        }
        false
    }

    #[inline(never)]
    fn choose_in_crowd(
        &self,
        crowd: Slot,
        times: RangeInclusive<Timestamp>,
        choice: Choice,
        chosen: &mut Vec<Slot>,
    ) -> bool {
        let ages = (*times.start(), 0)..=(*times.end(), u64::MAX);
        let mut within = self.crowds[crowd].range(ages).map(|(_, &slot)| slot);
        match choice {
            Choice::Oldest => chosen.extend(within.next()),
            Choice::Newest => chosen.extend(within.next_back()),
            Choice::All => chosen.extend(&mut within),
        }
        within.next().is_some()
    }

    #[inline(always)]
    pub fn insert(
        &mut self,
        hash: u32,
        slot: Slot,
        age: Age,
        has_key: impl Fn(Slot) -> bool,
        age_of: impl Fn(Slot) -> Age,
    ) {
        match self.index.find(hash, |value| has_key(self.member(value))) {
            Err(free) => self.index.insert(free, hash, slot),
            Ok((position, only)) if only & CROWD == 0 => {
                self.start_crowd(position, [(age_of(only), only), (age, slot)])
            }
            Ok((_, crowd)) => self.join_crowd(crowd ^ CROWD, age, slot),
        }
    }

    #[inline(never)]
    fn start_crowd(&mut self, position: BucketIndex, members: [(Age, Slot); 2]) {
        let crowd = self.crowds.insert(Crowd::from(members));
        self.index.replace(position, crowd | CROWD);
        self.members += 2;
    }

    #[inline(never)]
    fn join_crowd(&mut self, crowd: Slot, age: Age, slot: Slot) {
        self.crowds[crowd].insert(age, slot);
        self.members += 1;
    }

    #[inline(always)]
    pub fn remove(&mut self, hash: u32, slot: Slot, age: Age) {
        match self.index.find(hash, |value| value == slot) {
            Ok((position, _)) => self.index.remove(position),
            Err(_) => self.leave_crowd(hash, age),
        }
    }

    #[inline(never)]
    fn leave_crowd(&mut self, hash: u32, age: Age) {
        let held_it = |value| value & CROWD != 0 && self.crowds[value ^ CROWD].remove(&age).is_some();
        let (position, value) = self.index.find(hash, held_it).expect("the record is a candidate");
        self.members -= 1;
        if self.crowds[value ^ CROWD].len() == 1 {
            self.index.replace(position, self.member(value));
            self.crowds.discard(value ^ CROWD);
            self.members -= 1;
        }
    }

    /// One record of each key, with how many that key has.
    pub fn keys(&self) -> impl Iterator<Item = (Slot, usize)> + '_ {
        let count = |value| if value & CROWD == 0 { 1 } else { self.crowds[value ^ CROWD].len() };
        self.index.entries().map(move |(_, value)| (self.member(value), count(value)))
    }

    pub fn bytes(&self) -> usize {
        self.index.bytes()
            + self.crowds.bytes()
            + self.crowds.len() * CROWD_BYTES
            + self.members * MEMBER_BYTES
    }
}
