//! Many first-in, first-out queues in one store of slots.
//!
//! Each queue owns the empty slot that its next value will fill, so no step has to ask whether the
//! queue is empty. The slot freed last is reused first, while it is still in the cache.

use crate::slab::{NO_SLOT, PAGE_SLOTS, Slot, new_page};

#[derive(Clone, Copy, Debug)]
pub(super) struct Queue {
    front: Slot,
    vacant: Slot,
}

impl Queue {
    /// Stands for no queue.
    pub const NONE: Queue = Queue { front: NO_SLOT, vacant: NO_SLOT };

    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.front == NO_SLOT
    }

    pub fn is_empty(self) -> bool {
        self.front == self.vacant
    }
}

pub(super) struct Queues<T> {
    pages: Vec<Box<[Option<T>; PAGE_SLOTS]>>,
    /// For each slot, the next in its queue or among the free ones.
    next: Vec<Slot>,
    free: Slot,
    free_count: usize,
}

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Queues { pages: Vec::new(), next: Vec::new(), free: NO_SLOT, free_count: 0 }
    }
}

/// The store while it does not grow, in a form that a hot loop can keep in registers.
pub(super) struct Store<'a, T> {
    pages: &'a mut [Box<[Option<T>; PAGE_SLOTS]>],
    next: &'a mut [Slot],
    free: Slot,
    free_count: usize,
}

impl<T> Queues<T> {
    /// Hands `work` the store, with room for `room` more values or queues; up to a page of them.
    #[inline(always)]
    pub fn with_room<R>(&mut self, room: usize, work: impl FnOnce(&mut Store<'_, T>) -> R) -> R {
        if self.free_count < room {
            self.grow();
        }
        let Queues { pages, next, free, free_count } = self;
        let mut store = Store { pages, next, free: *free, free_count: *free_count };
        let result = work(&mut store);
        (*free, *free_count) = (store.free, store.free_count);
        result
    }

    #[cold]
    fn grow(&mut self) {
        let first = self.next.len();
        self.pages.push(new_page(first));
        self.next.extend((first + 1..first + PAGE_SLOTS).map(|slot| slot as Slot).chain([self.free]));
        (self.free, self.free_count) = (first as Slot, self.free_count + PAGE_SLOTS);
    }

    pub fn front(&self, queue: Queue) -> Option<&T> {
        self.pages[queue.front as usize / PAGE_SLOTS][queue.front as usize % PAGE_SLOTS].as_ref()
    }

    pub fn iter(&self, queue: Queue) -> impl Iterator<Item = &T> {
        let slots = std::iter::successors(Some(queue.front), |&slot| Some(self.next[slot as usize]));
        slots.map_while(|slot| self.pages[slot as usize / PAGE_SLOTS][slot as usize % PAGE_SLOTS].as_ref())
    }

    /// It walks the queue.
    pub fn len(&self, queue: Queue) -> usize {
        self.iter(queue).count()
    }

    /// How many values and queues there are.
    pub fn slots_in_use(&self) -> usize {
        self.next.len() - self.free_count
    }

    /// Memory in use, not counting what the values point to.
    pub fn bytes(&self) -> usize {
        self.next.len() * (size_of::<Option<T>>() + size_of::<Slot>())
    }
}

impl<T> Store<'_, T> {
    #[inline(always)]
    fn place(&mut self, slot: Slot) -> &mut Option<T> {
        &mut self.pages[slot as usize / PAGE_SLOTS][slot as usize % PAGE_SLOTS]
    }

    #[inline(always)]
    fn take_slot(&mut self) -> Slot {
        let slot = self.free;
        (self.free, self.free_count) = (self.next[slot as usize], self.free_count - 1);
        slot
    }

    /// Returns the slot that followed it.
    #[inline(always)]
    fn free_slot(&mut self, slot: Slot) -> Slot {
        let next = std::mem::replace(&mut self.next[slot as usize], self.free);
        (self.free, self.free_count) = (slot, self.free_count + 1);
        next
    }

    #[inline(always)]
    pub fn open(&mut self) -> Queue {
        let slot = self.take_slot();
        Queue { front: slot, vacant: slot }
    }

    #[inline(always)]
    pub fn close(&mut self, empty: Queue) {
        debug_assert!(empty.is_empty());
        self.free_slot(empty.vacant);
    }

    /// Finds the slot first, so that a large value can be made in place and not copied there.
    #[inline(always)]
    pub fn push(&mut self, queue: &mut Queue) -> impl FnOnce(T) {
        let slot = std::mem::replace(&mut queue.vacant, self.take_slot());
        self.next[slot as usize] = queue.vacant;
        let place = self.place(slot);
        // The slot is empty, so there is nothing to drop and no need to read it first.
        move |value| std::mem::forget(place.replace(value))
    }

    pub fn pop(&mut self, queue: &mut Queue) -> Option<T> {
        let value = self.place(queue.front).take()?;
        queue.front = self.free_slot(queue.front);
        Some(value)
    }

    /// Drops the front value where it is, if there is one and it `is_done`. Returns whether it did.
    #[inline(always)]
    pub fn discard_if(&mut self, queue: &mut Queue, is_done: impl FnOnce(&T) -> bool) -> bool {
        let place = self.place(queue.front);
        let is_done = place.as_ref().is_some_and(is_done);
        if is_done {
            *place = None;
            queue.front = self.free_slot(queue.front);
        }
        is_done
    }
}
