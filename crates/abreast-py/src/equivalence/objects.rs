//! Wraps Python's keys and values for the diff's state machine.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use abreast_core::diff::{self, Incoming, IncomingKey, Record};
use foldhash::fast::RandomState;
use pyo3::prelude::*;
use pyo3::types::PyInt;

pub type Object<'py> = Bound<'py, PyAny>;

/// Hashes and compares Python objects. The state machine cannot pass an error on, so a comparison that raises
/// counts as unequal, and `exception` keeps the first such exception.
#[derive(Default)]
pub struct Comparer {
    hasher: RandomState,
    pub exception: OnceCell<PyErr>,
}

impl Comparer {
    /// An object always equals itself, even a NaN, as it does in a `list` or a `dict`.
    #[inline(always)]
    fn are_equal(&self, one: &Object<'_>, other: &Object<'_>) -> bool {
        one.is(other) || self.python_eq(one, other)
    }

    #[inline(never)]
    fn python_eq(&self, one: &Object<'_>, other: &Object<'_>) -> bool {
        if self.exception.get().is_some() {
            return false;
        }
        one.eq(other).unwrap_or_else(|exception| self.exception.set(exception).is_err())
    }
}

/// A key that the state machine holds, with Python's hash of it.
pub struct StoredKey<'py> {
    hash: isize,
    object: Object<'py>,
}

/// A value of a feed. An integer is copied out of its object, because by the time that a waiting value is
/// compared, its object has left the processor's cache.
#[derive(Clone, Copy)]
pub enum FeedValue<O> {
    Integer(i64),
    Other(O),
}

/// `are_equivalent` reports no proof, so positions do not matter.
impl Record for FeedValue<Object<'_>> {
    fn position(&self) -> u64 {
        0
    }
}

pub type Machine<'py> = diff::Machine<StoredKey<'py>, FeedValue<Object<'py>>>;

pub type BorrowedObject<'a, 'py> = Borrowed<'a, 'py, PyAny>;

/// An item that is being pushed. The state machine takes references of its own only if the item has to wait.
#[derive(Clone, Copy)]
pub struct IncomingPair<'a, 'py> {
    pub key: BorrowedObject<'a, 'py>,
    /// Python's hash of the key.
    pub hash: isize,
    pub value: FeedValue<BorrowedObject<'a, 'py>>,
    pub comparer: &'a Comparer,
}

impl<'py> IncomingKey<StoredKey<'py>> for &IncomingPair<'_, 'py> {
    /// Python's hash is hashed again, because for an integer it is the integer itself, and consecutive
    /// integers would cluster in the table.
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.comparer.hasher.hash_one(self.hash) as u32
    }

    #[inline(always)]
    fn is(&self, key: &StoredKey<'py>) -> bool {
        self.hash == key.hash && self.comparer.are_equal(&key.object, &self.key)
    }

    fn into_key(self) -> StoredKey<'py> {
        StoredKey { hash: self.hash, object: self.key.to_owned() }
    }
}

impl<'py> Incoming<FeedValue<Object<'py>>> for &IncomingPair<'_, 'py> {
    #[inline(always)]
    fn equals(&self, waiting: &FeedValue<Object<'py>>) -> bool {
        match (waiting, &self.value) {
            (FeedValue::Integer(one), FeedValue::Integer(other)) => one == other,
            (FeedValue::Other(one), FeedValue::Other(other)) => self.comparer.are_equal(one, other),
            (&FeedValue::Integer(one), FeedValue::Other(other)) => {
                self.comparer.python_eq(&PyInt::new(other.py(), one), other)
            }
            (FeedValue::Other(one), &FeedValue::Integer(other)) => {
                self.comparer.python_eq(one, &PyInt::new(one.py(), other))
            }
        }
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(FeedValue<Object<'py>>) -> T) -> T {
        put(match self.value {
            FeedValue::Integer(integer) => FeedValue::Integer(integer),
            FeedValue::Other(object) => FeedValue::Other(object.to_owned()),
        })
    }
}
