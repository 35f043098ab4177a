//! Keys and records that have left their batch, on their way in once more.

use super::{Incoming, IncomingKey, Values};
use crate::Side;

/// A key with what its batch knew of it.
#[derive(Clone, Debug)]
pub struct KeptKey<K> {
    /// Its hash.
    pub hash: u32,
    /// The memory that it points to.
    pub heap_bytes: u32,
    /// The key.
    pub key: K,
}

impl<K: PartialEq> IncomingKey<K> for KeptKey<K> {
    fn hash(&self) -> u32 {
        self.hash
    }

    fn is(&self, key: &K) -> bool {
        self.key == *key
    }

    fn into_key(self) -> K {
        self.key
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes as usize
    }
}

pub(super) struct Owned<'a, H, V> {
    pub side: Side,
    pub record: H,
    pub values: &'a V,
}

impl<H, V: Values<H>> Incoming<H> for Owned<'_, H, V> {
    #[inline(always)]
    fn equals(&self, waiting: &H) -> bool {
        self.values.meets(self.side, &self.record, waiting)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T {
        put(self.record)
    }
}
