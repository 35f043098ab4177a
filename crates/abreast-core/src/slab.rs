//! Values in numbered slots. The slot freed last is reused first, while it is still in the cache.

use std::ops::{Index, IndexMut};

use crate::prefetch;

/// The number of a slot. It is below 2³¹, which leaves a bit for callers to use.
pub(crate) type Slot = u32;

/// Stands for no slot.
pub(crate) const NO_SLOT: Slot = Slot::MAX;

/// Slots come a page at a time, so growing moves nothing and never needs twice the memory.
pub(crate) const PAGE: usize = 1_024;

/// An empty page, whose first slot will have this number.
pub(crate) fn new_page<T>(first: usize) -> Box<[Option<T>; PAGE]> {
    assert!(first < 1 << 31, "more than 2^31 records are open in one shard");
    let page: Box<[Option<T>]> = (0..PAGE).map(|_| None).collect();
    page.try_into().ok().expect("it has a page's length")
}

#[derive(Debug)]
pub(crate) struct Slab<T> {
    pages: Vec<Box<[Option<T>; PAGE]>>,
    free: Vec<Slot>,
}

/// A slot that counts as in use, and is still to be filled.
#[must_use]
pub(crate) struct Vacancy<'a, T>(&'a mut Option<T>);

impl<T> Vacancy<'_, T> {
    #[inline(always)]
    pub fn fill(self, value: T) {
        // The slot is empty, so there is nothing to drop and no need to read it first.
        std::mem::forget(self.0.replace(value));
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { pages: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    fn place(&mut self, slot: Slot) -> &mut Option<T> {
        &mut self.pages[slot as usize / PAGE][slot as usize % PAGE]
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<&T> {
        self.pages.get(slot as usize / PAGE)?[slot as usize % PAGE].as_ref()
    }

    /// The slot that the next value will get.
    #[inline(always)]
    pub fn next_slot(&self) -> Slot {
        self.free.last().copied().unwrap_or(self.capacity() as Slot)
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Slot {
        let (slot, vacancy) = self.vacancy();
        vacancy.fill(value);
        slot
    }

    /// Finds the slot first, so that a large value can be made in place and not copied there.
    #[inline(always)]
    pub fn vacancy(&mut self) -> (Slot, Vacancy<'_, T>) {
        let slot = self.free.pop().unwrap_or_else(|| self.grow());
        (slot, Vacancy(self.place(slot)))
    }

    #[cold]
    fn grow(&mut self) -> Slot {
        let first = self.capacity();
        self.pages.push(new_page(first));
        self.free.extend((first as Slot + 1..(first + PAGE) as Slot).rev());
        first as Slot
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: Slot) -> T {
        self.free.push(slot);
        self.place(slot).take().expect("the slot is in use")
    }

    /// Like [`remove`](Self::remove), but drops the value where it is.
    #[inline(always)]
    pub fn discard(&mut self, slot: Slot) {
        let place = self.place(slot);
        debug_assert!(place.is_some(), "the slot is in use");
        *place = None;
        self.free.push(slot);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        let places = self.pages.iter().flat_map(|page| page.iter());
        (0..).zip(places).filter_map(|(slot, place)| Some((slot, place.as_ref()?)))
    }

    /// One more than the highest slot.
    #[inline]
    fn capacity(&self) -> usize {
        self.pages.len() * PAGE
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.capacity() - self.free.len()
    }

    /// Starts loading a slot. Without a branch: for a number out of range it loads some other slot.
    #[inline(always)]
    pub fn prefetch(&self, slot: Slot) {
        if let Some(page) = self.pages.get((slot as usize / PAGE).min(self.pages.len().wrapping_sub(1))) {
            for line in 0..size_of::<T>().div_ceil(64).clamp(2, 3) {
                prefetch(&page[slot as usize % PAGE], size_of::<T>().saturating_sub(1).min(64 * line));
            }
        }
    }

    /// Memory in use, not counting what the values point to.
    pub fn bytes(&self) -> usize {
        self.capacity() * size_of::<Option<T>>() + self.free.capacity() * size_of::<Slot>()
    }
}

impl<T> Index<Slot> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &T {
        self.pages[slot as usize / PAGE][slot as usize % PAGE].as_ref().expect("the slot is in use")
    }
}

impl<T> IndexMut<Slot> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        self.place(slot).as_mut().expect("the slot is in use")
    }
}
