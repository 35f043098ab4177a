//! Some state for each key. A key whose state has become idle keeps its lane for its next record,
//! until there are many such.

use super::IncomingKey;
use crate::hash_index::HashIndex;

/// Idle lanes are kept until there are this many.
const SWEEP_FLOOR: usize = 7_000;

pub(super) struct Lane<K, S> {
    pub key: K,
    pub hash: u32,
    pub state: S,
}

pub(super) struct Lanes<K, S> {
    /// In the order in which they were opened.
    pub all: Vec<Lane<K, S>>,
    /// Finds a key's place among them.
    index: HashIndex,
    sweep_at: usize,
    /// How many lanes have ever been opened, and the memory that their keys pointed to.
    opened: (usize, usize),
}

impl<K, S> Default for Lanes<K, S> {
    fn default() -> Self {
        Lanes { all: Vec::new(), index: HashIndex::default(), sweep_at: SWEEP_FLOOR, opened: (0, 0) }
    }
}

/// The lanes while none is opened or dropped, in a form that a hot loop can keep in registers.
pub(super) struct Known<'a, K, S> {
    lanes: &'a mut [Lane<K, S>],
    index: &'a HashIndex,
}

impl<K, S> Known<'_, K, S> {
    /// The number and the state of a key's lane.
    #[inline(always)]
    pub fn find(&mut self, key: &impl IncomingKey<K>) -> Option<(usize, &mut S)> {
        let (_, number) = self
            .index
            .find(
                key.hash(),
                #[inline(always)]
                |number| key.is(&self.lanes[number as usize].key),
            )
            .ok()?;
        Some((number as usize, &mut self.lanes[number as usize].state))
    }
}

impl<K, S> Lanes<K, S> {
    #[inline(always)]
    pub fn known(&mut self) -> Known<'_, K, S> {
        Known { lanes: &mut self.all, index: &self.index }
    }

    /// The number of a key's lane, which is opened if there is none.
    #[inline(always)]
    pub fn find_or_open(&mut self, key: impl IncomingKey<K>, state: impl FnOnce() -> S) -> usize {
        match self.known().find(&key) {
            Some((number, _)) => number,
            None => self.open(key.hash(), key.heap_bytes(), key.into_key(), state()),
        }
    }

    #[inline(never)]
    fn open(&mut self, hash: u32, key_bytes: usize, key: K, state: S) -> usize {
        self.opened = (self.opened.0 + 1, self.opened.1 + key_bytes);
        self.index.insert_new(hash, self.all.len() as u32);
        self.all.push(Lane { key, hash, state });
        self.all.len() - 1
    }

    /// Now and then, drops the lanes that `is_idle`. That renumbers the others.
    #[inline(always)]
    pub fn sweep_if_due(&mut self, is_idle: impl FnMut(&Lane<K, S>) -> bool) {
        if self.all.len() >= self.sweep_at {
            self.sweep(is_idle);
        }
    }

    #[inline(never)]
    fn sweep(&mut self, mut is_idle: impl FnMut(&Lane<K, S>) -> bool) {
        let before = self.all.len();
        self.all.retain(|lane| !is_idle(lane));
        self.sweep_at = SWEEP_FLOOR + 2 * self.all.len();
        if self.all.len() == before {
            return;
        }
        self.all.shrink_to(2 * self.sweep_at);
        self.index = HashIndex::with_capacity(self.all.len() + SWEEP_FLOOR);
        for (number, lane) in (0..).zip(&self.all) {
            self.index.insert_new(lane.hash, number);
        }
    }

    /// Memory in use, not counting what states point to.
    pub fn bytes(&self) -> usize {
        let mean_key_bytes = self.opened.1.div_ceil(self.opened.0.max(1));
        size_of_val(&self.all[..]) + self.all.len() * mean_key_bytes + self.index.bytes()
    }
}
