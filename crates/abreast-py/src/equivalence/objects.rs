//! Python's keys and values, as the state machine takes and holds them.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use abreast_core::diff::{self, Incoming, IncomingKey, Record};
use foldhash::fast::RandomState;
use pyo3::prelude::*;
use pyo3::types::PyInt;

pub type Object<'py> = Bound<'py, PyAny>;

/// Hashes and compares. If a comparison raises, the two are unequal and `failure` has the exception.
#[derive(Default)]
pub struct Judge {
    hasher: RandomState,
    pub failure: OnceCell<PyErr>,
}

impl Judge {
    /// As in a list or a dict, an object equals itself.
    #[inline(always)]
    fn are_equal(&self, one: &Object<'_>, other: &Object<'_>) -> bool {
        one.is(other) || self.ask(one, other)
    }

    #[inline(never)]
    fn ask(&self, one: &Object<'_>, other: &Object<'_>) -> bool {
        self.failure.get().is_none() && one.eq(other).unwrap_or_else(|error| self.failure.set(error).is_err())
    }
}

pub struct Key<'py> {
    hash: isize,
    object: Object<'py>,
}

/// An integer is copied: by the time that it is compared, its object has left the processor's cache.
#[derive(Clone, Copy)]
pub enum Value<O> {
    Integer(i64),
    Other(O),
}

/// No proof is shown, so it does not matter which record is the oldest.
impl Record for Value<Object<'_>> {
    fn position(&self) -> u64 {
        0
    }
}

pub type Machine<'py> = diff::Machine<Key<'py>, Value<Object<'py>>>;

pub type Lent<'a, 'py> = Borrowed<'a, 'py, PyAny>;

/// An item on its way in.
#[derive(Clone, Copy)]
pub struct Pair<'a, 'py> {
    pub key: Lent<'a, 'py>,
    /// Python's hash of the key.
    pub hash: isize,
    pub value: Value<Lent<'a, 'py>>,
    pub judge: &'a Judge,
}

impl<'py> IncomingKey<Key<'py>> for &Pair<'_, 'py> {
    /// Python's hash of an integer is that integer, which would crowd the table.
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.judge.hasher.hash_one(self.hash) as u32
    }

    #[inline(always)]
    fn is(&self, key: &Key<'py>) -> bool {
        self.hash == key.hash && self.judge.are_equal(&key.object, &self.key)
    }

    fn into_key(self) -> Key<'py> {
        Key { hash: self.hash, object: self.key.to_owned() }
    }
}

impl<'py> Incoming<Value<Object<'py>>> for &Pair<'_, 'py> {
    #[inline(always)]
    fn equals(&self, waiting: &Value<Object<'py>>) -> bool {
        match (waiting, &self.value) {
            (Value::Integer(one), Value::Integer(other)) => one == other,
            (Value::Other(one), Value::Other(other)) => self.judge.are_equal(one, other),
            (&Value::Integer(one), Value::Other(other)) => {
                self.judge.ask(&PyInt::new(other.py(), one), other)
            }
            (Value::Other(one), &Value::Integer(other)) => self.judge.ask(one, &PyInt::new(one.py(), other)),
        }
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Value<Object<'py>>) -> T) -> T {
        put(match self.value {
            Value::Integer(integer) => Value::Integer(integer),
            Value::Other(object) => Value::Other(object.to_owned()),
        })
    }
}
