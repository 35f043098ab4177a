//! One side's remembered ids.

use super::Record;
use super::deadlines::Deadlines;
use super::table::Table;
use crate::Timestamp;
use crate::slab::{Slab, Slot};

/// How many expiries ahead to prefetch.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Expiry {
    through: Timestamp,
    hash: u32,
    slot: Slot,
}

pub(super) struct Ids<R: Record> {
    table: Table,
    identities: Slab<R::Identity>,
    expiries: Deadlines<Expiry>,
    heap_bytes: usize,
}

impl<R: Record> Default for Ids<R> {
    fn default() -> Self {
        Ids {
            table: Table::default(),
            identities: Slab::default(),
            expiries: Deadlines::default(),
            heap_bytes: 0,
        }
    }
}

impl<R: Record> Ids<R> {
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.table.prefetch(hash);
    }

    /// Whether the identity is remembered at the instant `at`. If not, it now is, `through` that time.
    #[inline]
    pub fn repeats(
        &mut self,
        hash: u32,
        identity: R::Identity,
        at: Timestamp,
        through: Option<Timestamp>,
    ) -> bool {
        self.forget_before(at);
        let Err(free) = self.table.find(hash, |slot| self.identities[slot] == identity) else { return true };
        if let Some(through) = through {
            self.heap_bytes += R::identity_heap_bytes(&identity);
            let slot = self.identities.insert(identity);
            self.table.insert(free, hash, slot);
            self.expiries.push(Expiry { through, hash, slot });
        }
        false
    }

    #[inline]
    pub fn forget_before(&mut self, clock: Timestamp) {
        while let Some(expiry) = self.expiries.first().filter(|expiry| expiry.through < clock) {
            self.expiries.pop();
            if let Some(upcoming) = self.expiries.upcoming(LOOKAHEAD) {
                self.table.prefetch(upcoming.hash);
                self.identities.prefetch(upcoming.slot);
            }
            let found = self.table.find(expiry.hash, |slot| slot == expiry.slot);
            self.table.remove(found.expect("the id is remembered").0);
            self.heap_bytes -= R::identity_heap_bytes(&self.identities.remove(expiry.slot));
        }
    }

    pub fn len(&self) -> usize {
        self.identities.len()
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.identities.bytes() + self.expiries.bytes() + self.heap_bytes
    }
}
