//! Records that wait for an equal one of their key, in any order. Each costs one hash look-up.

use super::book::Book;
use super::queues::{Queue, Queues};
use super::{Fingerprint, IncomingKey, Record, SavedKey, Values};
use crate::hash_index::HashIndex;
use crate::slab::{Slab, Slot};
use crate::{Side, Sides};

/// The waiting records of one side and key that are spelled alike; never none.
struct Bag<K> {
    key: K,
    key_bytes: u32,
    print: Fingerprint,
    side: Side,
    queue: Queue,
}

pub(super) struct Bags<K, H> {
    bags: Slab<Bag<K>>,
    /// Finds the bags of a key and value.
    index: HashIndex,
    queues: Queues<H>,
    key_bytes: usize,
}

impl<K: Clone, H: Record> Bags<K, H> {
    pub fn new() -> Self {
        Bags { bags: Slab::default(), index: HashIndex::default(), queues: Queues::default(), key_bytes: 0 }
    }

    #[inline(never)]
    pub fn push(
        &mut self,
        (side, key, record): (Side, impl IncomingKey<K>, H),
        has_ended: Sides<bool>,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) {
        let print = values.fingerprint(side, &record);
        let hash = key.hash() ^ (print.value >> 32) as u32;
        let (mut own, mut oldest_equal) = (None, None::<(u64, Slot)>);
        // Every bag is looked at, so that the order of the table decides nothing.
        _ = self.index.find(hash, |slot| {
            let bag = &self.bags[slot];
            if bag.print.value == print.value && key.is(&bag.key) {
                let first = self.queues.front(bag.queue).expect("a bag is never empty");
                if bag.side == side {
                    own = own.or((bag.print == print).then_some(slot));
                } else if values.meets(side, &record, first) {
                    oldest_equal = oldest_equal.into_iter().chain([(first.position(), slot)]).min();
                }
            }
            false
        });
        if let Some((_, slot)) = oldest_equal {
            let queue = &mut self.bags[slot].queue;
            let equal = self.queues.with_room(0, |store| store.pop(queue)).expect("a bag is never empty");
            book.matched(&record, &equal);
            if queue.is_empty() {
                self.remove(hash, slot);
            }
        } else if has_ended[side.other()] {
            book.only(&key.into_key(), side, record);
        } else {
            let slot = own.unwrap_or_else(|| self.open(hash, key, print, side));
            self.queues.with_room(1, |store| store.push(&mut self.bags[slot].queue)(record));
        }
    }

    fn open(&mut self, hash: u32, key: impl IncomingKey<K>, print: Fingerprint, side: Side) -> Slot {
        let (key_bytes, queue) = (key.heap_bytes() as u32, self.queues.with_room(1, |store| store.open()));
        self.key_bytes += key_bytes as usize;
        let slot = self.bags.insert(Bag { key: key.into_key(), key_bytes, print, side, queue });
        self.index.insert_new(hash, slot);
        slot
    }

    fn remove(&mut self, hash: u32, slot: Slot) {
        self.index.remove(self.index.find(hash, |each| each == slot).expect("the bag is in the table").0);
        let bag = self.bags.remove(slot);
        self.key_bytes -= bag.key_bytes as usize;
        self.queues.with_room(0, |store| store.close(bag.queue));
    }

    /// Reports a side's waiting records whose positions are below `before`.
    pub fn report(&mut self, side: Side, before: u64, book: &mut Book<K, H>) {
        let of_side: Vec<_> =
            self.index.entries().filter(|&(_, slot)| self.bags[slot].side == side).collect();
        for (hash, slot) in of_side {
            let Bag { key, queue, .. } = &mut self.bags[slot];
            while self.queues.front(*queue).is_some_and(|first| first.position() < before)
                && let Some(record) = self.queues.with_room(0, |store| store.pop(queue))
            {
                book.only(key, side, record);
            }
            if queue.is_empty() {
                self.remove(hash, slot);
            }
        }
        if self.bags.len() == 0 {
            // The next barrier must not have to walk a table that was once large.
            self.index = HashIndex::default();
        }
    }

    pub fn saved(&self) -> impl Iterator<Item = SavedKey<&K, &H>> {
        self.bags.iter().map(|(_, bag)| SavedKey::waiting(&bag.key, bag.side, self.queues.iter(bag.queue)))
    }

    /// The key of each bag, with how many records it has.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.index.entries().map(|(_, slot)| (&self.bags[slot].key, self.queues.len(self.bags[slot].queue)))
    }

    /// Memory in use, not counting what records point to.
    pub fn bytes(&self) -> usize {
        self.bags.bytes() + self.index.bytes() + self.queues.bytes() + self.key_bytes
    }
}
