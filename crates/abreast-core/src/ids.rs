//! One side's remembered ids. A join remembers them for a time, and a diff for a number of records.

use crate::Timestamp;
use crate::deadlines::{Deadline, Deadlines};
use crate::slab::Slab;
use crate::table::Table;

/// Ids that have run out are forgotten once so many more have come, which is cheaper than one by one.
const FORGET_EVERY: u32 = 64;

struct Remembered<I> {
    through: Timestamp,
    identity: I,
}

/// A key and an id together, remembered after the record itself has gone.
pub trait Identity: PartialEq {
    /// The memory that it points to.
    fn heap_bytes(&self) -> usize;
}

impl<K: PartialEq> Identity for (K, String) {
    fn heap_bytes(&self) -> usize {
        self.1.capacity()
    }
}

pub(crate) struct Ids<I> {
    table: Table,
    remembered: Slab<Remembered<I>>,
    expiries: Deadlines,
    added: u32,
    heap_bytes: usize,
}

impl<I> Default for Ids<I> {
    fn default() -> Self {
        Ids {
            table: Table::default(),
            remembered: Slab::default(),
            expiries: Deadlines::default(),
            added: 0,
            heap_bytes: 0,
        }
    }
}

impl<I: Identity> Ids<I> {
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        self.table.prefetch(hash);
    }

    /// Whether the identity is remembered at the instant `at`. If not, it now is, `through` that time.
    #[inline]
    pub fn repeats(&mut self, hash: u32, identity: I, at: Timestamp, through: Option<Timestamp>) -> bool {
        let is_it = |slot| self.remembered[slot].through >= at && self.remembered[slot].identity == identity;
        let Err(free) = self.table.find(hash, is_it) else { return true };
        if let Some(through) = through {
            self.heap_bytes += identity.heap_bytes();
            let slot = self.remembered.insert(Remembered { through, identity });
            self.table.insert(free, hash, slot);
            self.expiries.set(Deadline { due: through, slot, hash }, |_, _| {});
            self.added += 1;
            if self.added == FORGET_EVERY {
                self.forget_before(at);
            }
        }
        false
    }

    pub fn forget_before(&mut self, clock: Timestamp) {
        self.added = 0;
        while let Some((expiry, ticket)) = self.expiries.first().filter(|(expiry, _)| expiry.due < clock) {
            self.expiries.scout(|upcoming| {
                self.table.prefetch(upcoming.hash);
                self.remembered.prefetch(upcoming.slot);
            });
            self.expiries.cancel(ticket);
            let found = self.table.find(expiry.hash, |slot| slot == expiry.slot);
            self.table.remove(found.expect("the id is remembered").0);
            self.heap_bytes -= self.remembered[expiry.slot].identity.heap_bytes();
            self.remembered.discard(expiry.slot);
        }
    }

    /// Each identity, after the last instant at which it is remembered; in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, &I)> {
        self.remembered.iter().map(|(_, remembered)| (remembered.through, &remembered.identity))
    }

    /// Remembers what [`iter`](Self::iter) gave. An identity may come once for each time that it ran out.
    pub fn restore(&mut self, hash: u32, identity: I, through: Timestamp) {
        self.added = 0;
        self.repeats(hash, identity, through, Some(through));
    }

    pub fn len(&self) -> usize {
        self.remembered.len()
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.remembered.bytes() + self.expiries.bytes() + self.heap_bytes
    }
}
