//! What the diff needs to know about the caller's records.

use crate::Side;

/// A record's key on its way in. It is only turned into a `K` if no lane has it.
pub trait IncomingKey<K> {
    /// Its hash.
    fn hash(&self) -> u32;

    /// Whether it is this key.
    fn is(&self, key: &K) -> bool;

    /// The key, to keep.
    fn into_key(self) -> K;

    /// The memory that the key would point to.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// A record on its way in. It is only turned into an `H` if it has to wait.
pub trait Incoming<H> {
    /// Whether it has the same value as a record from the other side.
    fn equals(&self, waiting: &H) -> bool;

    /// Hands `put` the record, to keep.
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T;
}
/// A record as it is held.
pub trait Record {
    /// How many records of its side came before it.
    fn position(&self) -> u64;

    /// The memory that it points to.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Hashes of a record's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// The same for records that are equal, and seldom for others.
    pub value: u64,
    /// Records of one side that agree in this too are equal to the same others. It keeps records that
    /// only look alike, as the texts `1.1` and `1.10` do, from being tried one by one.
    pub spelling: u64,
}

/// How the values of records compare.
pub trait Values<H> {
    /// Whether a left record has the value of a right one.
    fn are_equal(&self, left: &H, right: &H) -> bool;

    /// The hashes of a record's value.
    fn fingerprint(&self, side: Side, record: &H) -> Fingerprint;

    /// Whether a record of this side has the value of one from the other side.
    #[inline(always)]
    fn meets(&self, side: Side, this: &H, other: &H) -> bool {
        let (left, right) = side.order(this, other);
        self.are_equal(left, right)
    }
}
