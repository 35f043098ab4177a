//! The keys that each feed has had, for [`DiffRules::unique`](super::DiffRules::unique).

use super::key_map::KeyMap;
use super::{IncomingKey, OwnedKey};
use crate::{Side, Sides};

/// No key is ever forgotten, since its second record may come at any time.
pub(super) struct SeenKeys<K>(KeyMap<K, Sides<bool>>);

impl<K: PartialEq> SeenKeys<K> {
    pub fn new() -> Self {
        SeenKeys(KeyMap::default())
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        self.0.prefetch_bucket(hash);
    }

    /// Notes that a side has had a key, and returns whether it had it before.
    #[inline(always)]
    pub fn is_repeat(&mut self, side: Side, key: impl IncomingKey<K>) -> bool {
        let entry = self.0.find_or_insert(key, Sides::default);
        std::mem::replace(&mut self.0.entries[entry].state[side], true)
    }

    /// Each key with the sides that have had it.
    pub fn iter(&self) -> impl Iterator<Item = (&K, Sides<bool>)> {
        self.0.entries.iter().map(|entry| (&entry.key, entry.state))
    }

    pub fn restore(&mut self, key: OwnedKey<K>, sides: Sides<bool>) {
        self.0.find_or_insert(key, || sides);
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
