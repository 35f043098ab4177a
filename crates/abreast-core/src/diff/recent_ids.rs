//! The ids among one side's most recent records, by which a diff detects duplicates.
//!
//! Ids expire in the order in which they came, so none is removed by itself. They are kept in two generations, and the
//! older is dropped whole once its last id has expired. That holds up to twice as many ids as are unexpired, and saves
//! a cache miss for each.

use crate::Identity;
use crate::hash_index::HashIndex;

struct RememberedId<I> {
    /// The last position at which the id counts as seen.
    through: u64,
    identity: I,
}

struct Generation<I> {
    /// Maps a hash to indices into `ids`.
    index: HashIndex,
    ids: Vec<RememberedId<I>>,
    /// The latest `through` of any of the ids.
    through: u64,
    heap_bytes: usize,
}

impl<I> Default for Generation<I> {
    fn default() -> Self {
        Generation { index: HashIndex::default(), ids: Vec::new(), through: 0, heap_bytes: 0 }
    }
}

impl<I: Identity> Generation<I> {
    #[inline(always)]
    fn find(&self, hash: u32, identity: &I, position: u64) -> Option<&I> {
        let is_unexpired_match = |number: u32| {
            let id = &self.ids[number as usize];
            id.through >= position && id.identity == *identity
        };
        let (_, number) = self.index.find(hash, is_unexpired_match).ok()?;
        Some(&self.ids[number as usize].identity)
    }

    /// Makes the last of `ids` one that can be found.
    #[inline(always)]
    fn index_last(&mut self, hash: u32) {
        let number = self.ids.len() - 1;
        assert!(number < 1 << 31, "more than 2^31 ids are remembered in one shard");
        self.index.insert_new(hash, number as u32);
        self.through = self.through.max(self.ids[number].through);
        self.heap_bytes += self.ids[number].identity.heap_bytes();
    }

    fn clear(&mut self) {
        self.index.clear();
        self.ids.clear();
        self.heap_bytes = 0;
    }

    fn bytes(&self) -> usize {
        self.index.bytes() + size_of_val(&self.ids[..]) + self.heap_bytes
    }
}

pub(super) struct RecentIds<I> {
    newer: Generation<I>,
    older: Generation<I>,
    /// The position of the latest record that was checked.
    position: u64,
}

impl<I> Default for RecentIds<I> {
    fn default() -> Self {
        RecentIds { newer: Generation::default(), older: Generation::default(), position: 0 }
    }
}

impl<I: Identity> RecentIds<I> {
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        self.newer.index.prefetch(hash);
        self.older.index.prefetch(hash);
    }

    /// If the identity of the record at `position` is a duplicate, returns whether the record conflicts with the one that
    /// was kept. If it is not, it is remembered up to and including the position `through`. Positions must not decrease
    /// from call to call.
    ///
    /// `complete` finishes the identity once it is where it will stay. Moving one that has just been written in parts
    /// defeats the processor's store forwarding, and takes longer than all the rest.
    #[inline(always)]
    pub fn check_and_remember(
        &mut self,
        (hash, identity): (u32, I),
        complete: impl FnOnce(&mut I),
        position: u64,
        through: u64,
    ) -> Option<bool> {
        self.position = position;
        if self.older.through < position {
            self.start_generation();
        }
        complete(&mut self.newer.ids.push_mut(RememberedId { through, identity }).identity);
        let identity = &self.newer.ids[self.newer.ids.len() - 1].identity;
        let kept =
            self.older.find(hash, identity, position).or_else(|| self.newer.find(hash, identity, position));
        let is_conflict = kept.map(|kept| kept.digest().conflicts_with(identity.digest()));
        if is_conflict.is_some() {
            self.newer.ids.pop();
        } else {
            self.newer.index_last(hash);
        }
        is_conflict
    }

    #[cold]
    fn start_generation(&mut self) {
        self.older.clear();
        std::mem::swap(&mut self.older, &mut self.newer);
    }

    /// Each unexpired identity with the last position at which it is remembered, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &I)> {
        let ids = self.older.ids.iter().chain(&self.newer.ids);
        ids.filter(|id| id.through >= self.position).map(|id| (id.through, &id.identity))
    }

    /// Adds an entry that [`iter`](Self::iter) gave.
    pub fn restore(&mut self, hash: u32, identity: I, through: u64) {
        self.newer.ids.push(RememberedId { through, identity });
        self.newer.index_last(hash);
    }

    pub fn bytes(&self) -> usize {
        self.newer.bytes() + self.older.bytes()
    }
}
