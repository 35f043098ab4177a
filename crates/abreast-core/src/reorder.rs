//! Puts the items of many batches into one order, handling whole batches wherever it can.
//!
//! Each batch is sorted once into a [`Run`]. [`Reorder`] holds the runs until a bound has passed their items,
//! and hands back slices, at a cost per run and not per item. [`merge`] then interleaves the slices. Sorting
//! and merging are the expensive steps. They need no shared state, so any thread can do them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;

use crate::Timestamp;
pub use crate::sort::sorted_order;

/// The sort key that puts events in a total order: by time, then by rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Turn {
    /// The instant.
    pub at: Timestamp,
    /// The order within that instant.
    pub rank: u64,
}

impl Turn {
    /// A turn that is after the turn of every event.
    pub const END: Turn = Turn::first_at(Timestamp::END);

    /// The lowest turn at the instant `at`.
    pub const fn first_at(at: Timestamp) -> Turn {
        Turn { at, rank: 0 }
    }

    /// The lowest turn after this one.
    pub fn next(self) -> Turn {
        Turn { at: self.at, rank: self.rank + 1 }
    }
}

/// A sequence of items that is sorted by turn. Items of different runs never share a turn.
pub trait Run {
    /// What the run holds.
    type Item;

    /// The items, in order.
    fn items(&self) -> &[Self::Item];

    /// An item's turn.
    fn turn(item: &Self::Item) -> Turn;

    /// The memory that stays allocated for as long as any item of the run is held.
    fn pinned_bytes(&self) -> usize;

    /// The memory that the items would need if they were copied out of the run.
    fn needed_bytes(&self) -> usize {
        self.pinned_bytes()
    }
}

/// A range of consecutive items of a run. It is never empty.
#[derive(Debug)]
pub struct Slice<R> {
    /// The whole run.
    pub run: Arc<R>,
    /// The indexes of the slice's items in the run.
    pub range: Range<usize>,
}

impl<R: Run> Slice<R> {
    /// The items of the slice.
    #[inline]
    pub fn items(&self) -> &[R::Item] {
        &self.run.items()[self.range.clone()]
    }

    fn needed_bytes(&self) -> usize {
        self.range.len() * (self.run.needed_bytes() / self.run.items().len())
    }
}

/// The items that [`Reorder::release`] removed: all whose turns are below a bound.
#[derive(Debug)]
pub struct Release<R> {
    /// The items, not yet interleaved.
    pub slices: Vec<Slice<R>>,
    /// No item that is still held has a turn below this bound.
    pub bound: Turn,
}

/// Holds sorted runs, and releases their items up to a rising bound.
#[derive(Debug)]
pub struct Reorder<R> {
    /// The unreleased part of each run, keyed by the turn of its first item.
    held: BTreeMap<Turn, Slice<R>>,
    pinned_bytes: usize,
    needed_bytes: usize,
}

impl<R> Default for Reorder<R> {
    fn default() -> Self {
        Reorder { held: BTreeMap::new(), pinned_bytes: 0, needed_bytes: 0 }
    }
}

impl<R: Run> Reorder<R> {
    /// Adds a run. An empty run is dropped.
    pub fn push(&mut self, run: R) {
        let range = 0..run.items().len();
        self.insert_slice(Slice { run: Arc::new(run), range });
    }

    fn insert_slice(&mut self, slice: Slice<R>) {
        let Some(first) = slice.items().first().map(R::turn) else { return };
        self.pinned_bytes += slice.run.pinned_bytes();
        self.needed_bytes += slice.needed_bytes();
        let displaced = self.held.insert(first, slice);
        assert!(displaced.is_none(), "two runs share a turn");
    }

    /// The lowest turn that is held.
    pub fn first(&self) -> Option<Turn> {
        self.held.keys().next().copied()
    }

    /// The unreleased part of each run, in order of their first turns.
    pub fn slices(&self) -> impl Iterator<Item = &Slice<R>> {
        self.held.values()
    }

    /// How many runs have items left.
    pub fn runs(&self) -> usize {
        self.held.len()
    }

    /// The memory that the held runs take.
    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    /// The memory that the held items would take if they were copied out of their runs.
    pub fn needed_bytes(&self) -> usize {
        self.needed_bytes
    }

    /// Removes and returns every item below `bound`. If that would be more than about `bytes`, it uses a
    /// lower bound, which the result gives.
    pub fn release(&mut self, bound: Turn, bytes: usize) -> Release<R> {
        let bound = self.bound_for_size(bound, bytes);
        let mut slices = Vec::new();
        while let Some(entry) = self.held.first_entry().filter(|entry| *entry.key() < bound) {
            let slice = entry.remove();
            self.pinned_bytes -= slice.run.pinned_bytes();
            self.needed_bytes -= slice.needed_bytes();
            let cut = slice.range.start + slice.items().partition_point(|item| R::turn(item) < bound);
            self.insert_slice(Slice { run: Arc::clone(&slice.run), range: cut..slice.range.end });
            slices.push(Slice { run: slice.run, range: slice.range.start..cut });
        }
        Release { slices, bound }
    }

    /// The turn below which about `bytes` of items are held, or `bound` if that is lower.
    ///
    /// It merges the runs coarsely: a stride of several items of one run counts as a single step.
    fn bound_for_size(&self, bound: Turn, bytes: usize) -> Turn {
        if self.needed_bytes <= bytes {
            return bound;
        }
        // A release can exceed `bytes` by one stride for each run, so many runs need short strides.
        let stride_bytes = bytes / self.held.len().max(32);
        let mut unvisited = self.held.iter().peekable();
        // For each run that has been reached: its items that are in no stride yet, and the size of an item.
        let mut visited: Vec<(&[R::Item], usize)> = Vec::new();
        let mut strides: BinaryHeap<Reverse<Stride>> = BinaryHeap::new();
        let mut passed_bytes = 0;
        loop {
            let lowest = strides.peek().map_or(bound, |Reverse(stride)| bound.min(stride.last_turn));
            let run = if let Some((_, slice)) = unvisited.next_if(|&(&first, _)| first < lowest) {
                visited.push((slice.items(), (slice.needed_bytes() / slice.range.len()).max(1)));
                visited.len() - 1
            } else if let Some(Reverse(stride)) = strides.pop().filter(|_| lowest < bound) {
                passed_bytes += stride.bytes;
                if passed_bytes >= bytes {
                    return stride.last_turn.next();
                }
                stride.run
            } else {
                return bound;
            };
            let (items, item_bytes) = &mut visited[run];
            let length = (stride_bytes / *item_bytes).max(4).min(items.len());
            if let Some(last) = items[..length].last() {
                strides.push(Reverse(Stride { last_turn: R::turn(last), run, bytes: length * *item_bytes }));
                *items = &items[length..];
            }
        }
    }
}

/// Consecutive items of one run, which [`Reorder::bound_for_size`] counts together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stride {
    last_turn: Turn,
    /// The index of the run among the visited runs.
    run: usize,
    bytes: usize,
}

/// Where an item is among a release's slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The index of the slice.
    pub slice: u32,
    /// The index of the item within that slice.
    pub item: u32,
}

/// The places of all the slices' items, in order of their turns.
pub fn merge<R: Run>(slices: &[Slice<R>]) -> Vec<Place> {
    let count = slices.iter().map(|slice| slice.range.len()).sum();
    let mut turns = Vec::with_capacity(count);
    let mut places = Vec::with_capacity(count);
    // If the slices are concatenated in order of rank, the items of one instant need no further sorting.
    let mut numbered: Vec<_> = (0..).zip(slices).collect();
    numbered.sort_by_key(|(_, slice)| R::turn(&slice.items()[0]).rank);
    for (number, slice) in numbered {
        turns.extend(slice.items().iter().map(R::turn));
        places.extend((0..slice.range.len() as u32).map(|item| Place { slice: number, item }));
    }
    sorted_order(&turns).map(|index| places[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Run for Vec<Turn> {
        type Item = Turn;

        fn items(&self) -> &[Turn] {
            self
        }

        fn turn(item: &Turn) -> Turn {
            *item
        }

        fn pinned_bytes(&self) -> usize {
            self.len()
        }
    }

    fn random_turns(rng: &mut fastrand::Rng, ranks: Range<u64>) -> Vec<Turn> {
        let start = rng.i64(-1_000..1_000);
        let spread = 1 << rng.u32(..40);
        let mut time = || if rng.u8(..) == 0 { rng.i64(..) } else { start + rng.i64(0..spread) };
        ranks.map(|rank| Turn { at: Timestamp::from_nanos(time()), rank }).collect()
    }

    #[test]
    fn sorted_order_agrees_with_a_stable_sort() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let count = rng.u64(..2_000);
            let mut turns = random_turns(&mut rng, 0..count);
            for turn in &mut turns {
                turn.rank = rng.u64(..3);
            }
            let mut expected: Vec<usize> = (0..turns.len()).collect();
            expected.sort_by_key(|&index| turns[index]);
            assert_eq!(sorted_order(&turns).collect::<Vec<_>>(), expected, "seed {seed}");
        }
    }

    #[test]
    fn releases_come_in_order_and_near_the_size_asked_for() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut reorder = Reorder::default();
            let mut all = Vec::new();
            let runs = rng.u64(1..40);
            for run in 0..runs {
                let ranks = run * 1_000..run * 1_000 + rng.u64(..300);
                let mut turns = random_turns(&mut rng, ranks);
                turns.sort();
                all.extend(&turns);
                reorder.push(turns);
            }
            let mut released: Vec<Turn> = Vec::new();
            while reorder.first().is_some() {
                let size = rng.usize(1..500);
                let Release { slices, bound } = reorder.release(Turn::END, size);
                let places = merge(&slices);
                assert!(places.len() >= size || reorder.first().is_none(), "seed {seed}");
                assert!(places.len() <= 2 * size + 4 * runs as usize + 4, "seed {seed}");
                assert!(reorder.first().is_none_or(|first| first >= bound));
                released.extend(places.iter().map(|at| slices[at.slice as usize].items()[at.item as usize]));
            }
            all.sort();
            assert_eq!(released, all, "seed {seed}");
            assert_eq!((reorder.pinned_bytes(), reorder.needed_bytes()), (0, 0));
        }
    }
}
