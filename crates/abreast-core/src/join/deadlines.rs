//! Deadlines in order. They are set almost in order, so most go through a queue; only those of late
//! records need the heap.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

#[derive(Debug)]
pub(super) struct Deadlines<T> {
    queue: VecDeque<T>,
    early: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Deadlines<T> {
    fn default() -> Self {
        Deadlines { queue: VecDeque::new(), early: BinaryHeap::new() }
    }
}

impl<T: Ord + Copy> Deadlines<T> {
    #[inline]
    pub fn push(&mut self, deadline: T) {
        if self.queue.back().is_none_or(|last| *last <= deadline) {
            self.queue.push_back(deadline);
        } else {
            self.early.push(Reverse(deadline));
        }
    }

    #[inline]
    fn heap_is_first(&self) -> bool {
        self.early.peek().is_some_and(|early| self.queue.front().is_none_or(|front| early.0 < *front))
    }

    #[inline]
    pub fn first(&self) -> Option<T> {
        if self.heap_is_first() {
            self.early.peek().map(|early| early.0)
        } else {
            self.queue.front().copied()
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.heap_is_first() { self.early.pop().map(|early| early.0) } else { self.queue.pop_front() }
    }

    /// A deadline that is about `distance` from the front, to prefetch what it refers to.
    #[inline]
    pub fn upcoming(&self, distance: usize) -> Option<&T> {
        self.queue.get(distance)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        // Written without a branch on `keep`, whose answers are as good as random.
        let (queue, mut kept) = (self.queue.make_contiguous(), 0);
        for index in 0..queue.len() {
            queue[kept] = queue[index];
            kept += usize::from(keep(&queue[kept]));
        }
        self.queue.truncate(kept);
        self.early.retain(|early| keep(&early.0));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len() + self.early.len()
    }

    pub fn bytes(&self) -> usize {
        (self.queue.capacity() + self.early.capacity()) * size_of::<T>()
    }
}
