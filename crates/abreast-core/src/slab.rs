//! Values in numbered slots. The slot freed last is reused first, while it is still in the cache.

use std::ops::{Index, IndexMut};

use crate::prefetch::prefetch_wide;

/// The number of a slot. It is below 2³¹, which leaves a bit for callers to use.
pub(crate) type Slot = u32;

/// Stands for no slot.
pub(crate) const NO_SLOT: Slot = Slot::MAX;

#[derive(Debug)]
pub(crate) struct Slab<T> {
    values: Vec<Option<T>>,
    free: Vec<Slot>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { values: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| self.grow());
        // The slot is empty, so there is nothing to drop and no need to read it first.
        std::mem::forget(self.values[slot as usize].replace(value));
        slot
    }

    fn grow(&mut self) -> Slot {
        assert!(self.values.len() < 1 << 31, "more than 2^31 records are open in one shard");
        self.values.push(None);
        (self.values.len() - 1) as Slot
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: Slot) -> T {
        self.free.push(slot);
        self.values[slot as usize].take().expect("the slot is in use")
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.values.len() - self.free.len()
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        if let Some(value) = self.values.get(slot as usize) {
            prefetch_wide(value);
        }
    }

    /// Memory in use, not counting what the values point to.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(&self.free[..])
    }
}

impl<T> Index<Slot> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &T {
        self.values[slot as usize].as_ref().expect("the slot is in use")
    }
}

impl<T> IndexMut<Slot> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        self.values[slot as usize].as_mut().expect("the slot is in use")
    }
}
