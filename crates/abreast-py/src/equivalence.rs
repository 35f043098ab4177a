//! The diff of two iterables of pairs, by Python's own hashes and equality.

use std::cell::OnceCell;
use std::hash::{Hash, Hasher};

use abreast::{Diff, Side};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

/// After so many turns, signals are heard and other threads may run.
const TURNS_AT_A_TIME: u32 = 1 << 15;

/// A key or a value. If a comparison raises, the two are unequal and `failure` has the exception.
struct Object<'a, 'py> {
    object: Bound<'py, PyAny>,
    failure: &'a OnceCell<PyErr>,
}

impl PartialEq for Object<'_, '_> {
    /// As in a list or a dict, an object equals itself.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.object.is(&other.object)
            || (self.failure.get().is_none()
                && self.object.eq(&other.object).unwrap_or_else(|error| self.failure.set(error).is_err()))
    }
}

struct Key<'a, 'py> {
    hash: isize,
    object: Object<'a, 'py>,
}

impl PartialEq for Key<'_, '_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.object == other.object
    }
}

impl Eq for Key<'_, '_> {}

impl Hash for Key<'_, '_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_isize(self.hash);
    }
}

type Pair<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

#[inline(always)]
fn unpack<'py>(item: &Bound<'py, PyAny>) -> PyResult<Pair<'py>> {
    if let Ok(pair) = item.cast_exact::<PyTuple>()
        && pair.len() == 2
    {
        Ok((pair.get_item(0)?, pair.get_item(1)?))
    } else if let Ok(pair) = item.cast_exact::<PyList>()
        && pair.len() == 2
    {
        Ok((pair.get_item(0)?, pair.get_item(1)?))
    } else {
        unpack_any(item)
    }
}

#[inline(never)]
fn unpack_any<'py>(item: &Bound<'py, PyAny>) -> PyResult<Pair<'py>> {
    match <[_; 2]>::try_from(item.try_iter()?.take(3).collect::<PyResult<Vec<_>>>()?) {
        Ok([key, value]) => Ok((key, value)),
        Err(parts) => {
            let parts = if parts.len() > 2 { "more than 2 parts" } else { "fewer than 2 parts" };
            Err(PyValueError::new_err(format!(
                "an item must be a pair of key and value, and one has {parts}"
            )))
        }
    }
}

/// Whether two feeds of ``(key, value)`` have, for every key, the same values in the same order.
///
/// Keys may interleave freely. The feeds are read in turn, one item each, and nothing is pulled after the
/// first proof that they differ, so they may be endless. Keys must be hashable. Keys and values compare as
/// they do in a ``dict`` and a ``list``: by identity, and then by ``==``.
///
/// >>> are_equivalent([["A", 1], ["B", 7]], [["B", 7], ["A", 1]])
/// True
#[pyfunction]
pub fn are_equivalent(feed1: &Bound<'_, PyAny>, feed2: &Bound<'_, PyAny>) -> PyResult<bool> {
    let (py, mut failure) = (feed1.py(), OnceCell::new());
    let mut feeds = [Some(feed1.try_iter()?), Some(feed2.try_iter()?)];
    let (mut diff, mut turns) = (Diff::new(), 0_u32);
    let are_equivalent = 'turns: loop {
        for (side, feed) in Side::BOTH.into_iter().zip(&mut feeds) {
            let Some(items) = feed else { continue };
            let has_proof = match items.next() {
                Some(item) => {
                    let (key, value) = unpack(&item?)?;
                    let key = Key { hash: key.hash()?, object: Object { object: key, failure: &failure } };
                    diff.push(side, key, Object { object: value, failure: &failure }).is_some()
                }
                None => {
                    *feed = None;
                    diff.end(side).is_some()
                }
            };
            if has_proof || failure.get().is_some() {
                break 'turns false;
            }
        }
        if matches!(feeds, [None, None]) {
            break true;
        }
        turns = turns.wrapping_add(1);
        if turns % TURNS_AT_A_TIME == 0 {
            py.detach(|| ());
            py.check_signals()?;
        }
    };
    drop(diff);
    failure.take().map_or(Ok(are_equivalent), Err)
}
