//! The traits through which the diff sees the caller's keys and records.

use crate::Side;

/// The key of an arriving record, which may borrow from its batch. It is converted to an owned `K` only if it
/// has to be stored.
pub trait IncomingKey<K> {
    /// The hash of the key.
    fn hash(&self) -> u32;

    /// Whether this key equals `key`.
    fn is(&self, key: &K) -> bool;

    /// Converts the key to its owned form.
    fn into_key(self) -> K;

    /// The size of the heap memory that the owned key would have.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// An arriving record, which may borrow from its batch. It is converted to an owned `H` only if it has to
/// wait, or is part of a difference.
pub trait Incoming<H> {
    /// Whether this record has the same value as a waiting record of the other side.
    fn equals(&self, waiting: &H) -> bool;

    /// Converts the record to its owned form and passes that to `put`. The callback lets a large record be
    /// built where it will be stored.
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T;

    /// Whether this record and an arriving one of the other side have the same key and the same value. It is only a
    /// shortcut, so it may return false whenever finding out is not cheap.
    fn is_surely_same_as(&self, _other: &Self) -> bool
    where
        Self: Sized,
    {
        false
    }
}

/// The owned form of a record, in which it is held while it waits.
pub trait Record {
    /// How many records of the same side came before this one.
    fn position(&self) -> u64;

    /// The size of the heap memory that the record owns.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Starts loading the heap memory that a comparison will read.
    fn prefetch(&self) {}
}

/// Hashes of a record's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// A hash that is the same for records that are equal, and seldom the same for others.
    pub value: u64,
    /// A hash of how the value is written. Two records of one side that agree in both hashes are equal to
    /// exactly the same records of the other side. That keeps records which have the same `value` but are not
    /// equal, such as the texts `1.1` and `1.10`, from being tried one by one.
    pub spelling: u64,
}

/// Compares and hashes the values of records.
pub trait ValueComparer<H> {
    /// Whether a left record and a right record have equal values.
    fn are_equal(&self, left: &H, right: &H) -> bool;

    /// The hashes of a record's value.
    fn fingerprint(&self, side: Side, record: &H) -> Fingerprint;

    /// A hash like [`Fingerprint::value`] that may be stored, since every process gives the same one.
    fn storable_fingerprint(&self, side: Side, record: &H) -> u64 {
        self.fingerprint(side, record).value
    }

    /// A hash that two records of one side share only if they equal the same records of the other side. It may be
    /// stored. A comparer that has no such hash returns `None` for every record.
    fn digest(&self, _side: Side, _record: &H) -> Option<u64> {
        None
    }

    /// Whether `this`, a record of `side`, has the same value as `other`, a record of the other side.
    #[inline(always)]
    fn meets(&self, side: Side, this: &H, other: &H) -> bool {
        let (left, right) = side.order(this, other);
        self.are_equal(left, right)
    }
}
