//! One side's candidates: the records that can still pair, indexed by key and then by age.
//!
//! Most keys have a single candidate, whose slot is stored directly in the hash index. A key with several has
//! a tree that is ordered by age. So an operation costs a logarithm of the key's candidates, plus the
//! candidates that it returns, and never scans them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::age::Age;
use crate::Timestamp;
use crate::hash_index::{BucketIndex, HashIndex};
use crate::slab::{Slab, Slot};

/// The slots of one key's candidates, oldest first. It always has at least two.
type CandidateTree = BTreeMap<Age, Slot>;

/// The bit that marks a value of the hash index as the slot of a tree, and not of a record.
const IS_TREE: u32 = 1 << 31;

/// The approximate memory of a tree's first node.
const TREE_BYTES: usize = 240;
/// The approximate memory of each entry of a large tree.
const TREE_ENTRY_BYTES: usize = 40;

/// Which of several candidates a record takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Oldest,
    Newest,
    All,
}

#[derive(Debug, Default)]
pub(super) struct Candidates {
    /// Maps a key to the slot of its only candidate, or to the slot of its tree with [`IS_TREE`] set.
    index: HashIndex,
    trees: Slab<CandidateTree>,
    /// The total number of entries in all the trees.
    tree_entries: usize,
}

impl Candidates {
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.index.prefetch(hash);
    }

    /// The record slot that a search for this hash will probably read, for prefetching. The number is out of
    /// range if the key seems to have no candidate, or has a tree.
    #[inline]
    pub fn likely_slot(&self, hash: u32) -> Slot {
        self.index.likely_value(hash)
    }

    /// The slot of one of the records that a value of the hash index stands for, by which to compare keys.
    #[inline(always)]
    fn any_record_of(&self, value: u32) -> Slot {
        if value & IS_TREE == 0 { value } else { self.oldest_of(value ^ IS_TREE) }
    }

    #[inline(never)]
    fn oldest_of(&self, tree: Slot) -> Slot {
        *self.trees[tree].values().next().expect("a tree is removed before it becomes empty")
    }

    /// Applies `choice` to a key's candidates whose times are within `times`, and appends the result to
    /// `chosen`, oldest first. Returns whether the choice was ambiguous: whether it left a candidate out.
    ///
    /// `has_key` says whether the record in a slot has the wanted key, and `time` gives that record's time.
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
        let Ok((_, value)) = self.index.find(hash, |value| has_key(self.any_record_of(value))) else {
            return false;
        };
        if value & IS_TREE != 0 {
            return self.choose_in_tree(value ^ IS_TREE, times(), choice, chosen);
        }
        if times().contains(&time(value)) {
            chosen.push(value);
        }
        false
    }

    #[inline(never)]
    fn choose_in_tree(
        &self,
        tree: Slot,
        times: RangeInclusive<Timestamp>,
        choice: Choice,
        chosen: &mut Vec<Slot>,
    ) -> bool {
        let ages = Age::new(*times.start(), 0)..=Age::new(*times.end(), u64::MAX);
        let mut within = self.trees[tree].range(ages).map(|(_, &slot)| {
            #[cfg(test)]
            crate::work_counter::count();
            slot
        });
        match choice {
            Choice::Oldest => chosen.extend(within.next()),
            Choice::Newest => chosen.extend(within.next_back()),
            Choice::All => chosen.extend(&mut within),
        }
        within.next().is_some()
    }

    /// Adds the record in `slot`. `has_key` says whether the record in another slot has the same key, and
    /// `age_of` gives that record's age.
    #[inline(always)]
    pub fn insert(
        &mut self,
        hash: u32,
        slot: Slot,
        age: Age,
        has_key: impl Fn(Slot) -> bool,
        age_of: impl Fn(Slot) -> Age,
    ) {
        match self.index.find(hash, |value| has_key(self.any_record_of(value))) {
            Err(free) => self.index.insert(free, hash, slot),
            Ok((bucket, only)) if only & IS_TREE == 0 => {
                self.create_tree(bucket, [(age_of(only), only), (age, slot)])
            }
            Ok((_, tree)) => self.insert_into_tree(tree ^ IS_TREE, age, slot),
        }
    }

    #[inline(never)]
    fn create_tree(&mut self, bucket: BucketIndex, entries: [(Age, Slot); 2]) {
        let tree = self.trees.insert(CandidateTree::from(entries));
        self.index.replace(bucket, tree | IS_TREE);
        self.tree_entries += 2;
    }

    #[inline(never)]
    fn insert_into_tree(&mut self, tree: Slot, age: Age, slot: Slot) {
        self.trees[tree].insert(age, slot);
        self.tree_entries += 1;
    }

    #[inline(always)]
    pub fn remove(&mut self, hash: u32, slot: Slot, age: Age) {
        match self.index.find(hash, |value| value == slot) {
            Ok((bucket, _)) => self.index.remove(bucket),
            Err(_) => self.remove_from_tree(hash, age),
        }
    }

    /// Removes a candidate from its key's tree. If a single candidate is left, that one replaces the tree in
    /// the index.
    #[inline(never)]
    fn remove_from_tree(&mut self, hash: u32, age: Age) {
        // Ages are unique, so the tree that has this age is the right one, and no key has to be compared.
        let remove_if_present =
            |value| value & IS_TREE != 0 && self.trees[value ^ IS_TREE].remove(&age).is_some();
        let (bucket, value) = self
            .index
            .find(hash, remove_if_present)
            .expect("a candidate that is not in the index itself is in its key's tree");
        self.tree_entries -= 1;
        if self.trees[value ^ IS_TREE].len() == 1 {
            self.index.replace(bucket, self.any_record_of(value));
            self.trees.discard(value ^ IS_TREE);
            self.tree_entries -= 1;
        }
    }

    /// For each key: the slot of one of its candidates, and how many candidates it has.
    pub fn keys(&self) -> impl Iterator<Item = (Slot, usize)> + '_ {
        let count = |value| if value & IS_TREE == 0 { 1 } else { self.trees[value ^ IS_TREE].len() };
        self.index.entries().map(move |(_, value)| (self.any_record_of(value), count(value)))
    }

    pub fn bytes(&self) -> usize {
        self.index.bytes()
            + self.trees.bytes()
            + self.trees.len() * TREE_BYTES
            + self.tree_entries * TREE_ENTRY_BYTES
    }
}
