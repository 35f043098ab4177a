//! The fast path of `are_equivalent` for two plain lists, which it takes in batches. Reading ahead in a list
//! has no side effects, unlike reading ahead in an iterator.
//!
//! Most of the time goes into cache misses on the objects, and into counting references to them. So this
//! module prefetches the items and borrows them, which only Python's C API can do. That is twice as fast as
//! safe code.

#![allow(unsafe_code)]

use abreast_core::diff::{STEPS, side_of};
use abreast_core::{Sides, prefetch};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::objects::{Comparer, FeedValue, IncomingPair, Machine};
use super::yield_to_python;

/// How many items of each list are in a batch.
const BATCH_ITEMS: usize = STEPS / 2;

/// Pushes batches into a new `machine`, until a list has fewer than two batches left or an item is not
/// simple, as [`borrow_batch`] defines it. Returns how many items of each list it took, or `None` if the
/// lists differ.
pub fn push_batches<'py>(
    machine: &mut Machine<'py>,
    lists: Sides<&Bound<'py, PyList>>,
    comparer: &Comparer,
) -> PyResult<Option<usize>> {
    let py = lists[side_of(0)].py();
    let mut taken = 0;
    let mut pairs = Vec::with_capacity(STEPS);
    while lists.iter().all(|list| taken + 2 * BATCH_ITEMS <= list.len()) {
        pairs.clear();
        // SAFETY: both lists have this batch and the next. The borrowed items are used only before
        // `yield_to_python` below. Until then no code runs that could change the lists: the GIL is held, and
        // the machine hashes, compares and drops only `str`, `int` and `float` objects.
        unsafe { borrow_batch(lists, taken, comparer, &mut pairs) };
        let Some(pairs) = pairs.as_array::<STEPS>() else { break };
        if machine.push_steps(u64::MAX, |step| &pairs[step % STEPS], &mut 0).is_err() {
            return Ok(None);
        }
        taken += BATCH_ITEMS;
        yield_to_python(py, taken)?;
    }
    Ok(Some(taken))
}

/// Appends the batch that starts at index `first` to `pairs`, alternating between the lists. If an item is
/// not simple, `pairs` is left with less than a whole batch. A simple item is a plain tuple or list of a key
/// and a value, where the key is a `str` or an `int`, and the value is one of those or a `float`.
///
/// # Safety
///
/// Both lists must have two batches from `first` on, and must not change while the pairs are in use.
unsafe fn borrow_batch<'a, 'py>(
    lists: Sides<&Bound<'py, PyList>>,
    first: usize,
    comparer: &'a Comparer,
    pairs: &mut Vec<IncomingPair<'a, 'py>>,
) {
    let py = lists[side_of(0)].py();
    let mut keys_and_values = [[std::ptr::null_mut::<PyObject>(); 2]; STEPS];
    // SAFETY: every index is in range, so no call returns null. Each type's functions are called only on
    // objects of exactly that type.
    unsafe {
        for (step, parts) in keys_and_values.iter_mut().enumerate() {
            let list = lists[side_of(step)].as_ptr();
            let index = (first + step / 2) as isize;
            prefetch(&*ffi::PyList_GetItem(list, index + BATCH_ITEMS as isize), 16);
            let item = ffi::PyList_GetItem(list, index);
            *parts = match () {
                () if ffi::PyTuple_CheckExact(item) != 0 && ffi::Py_SIZE(item) == 2 => {
                    [ffi::PyTuple_GetItem(item, 0), ffi::PyTuple_GetItem(item, 1)]
                }
                () if ffi::PyList_CheckExact(item) != 0 && ffi::Py_SIZE(item) == 2 => {
                    [ffi::PyList_GetItem(item, 0), ffi::PyList_GetItem(item, 1)]
                }
                () => return,
            };
            parts.iter().for_each(|&part| prefetch(&*part, 16));
        }
        for [key, object] in keys_and_values {
            let is_integer = ffi::PyLong_CheckExact(object) != 0;
            let mut overflow = 0;
            if (ffi::PyUnicode_CheckExact(key) == 0 && ffi::PyLong_CheckExact(key) == 0)
                || !(is_integer
                    || ffi::PyUnicode_CheckExact(object) != 0
                    || ffi::PyFloat_CheckExact(object) != 0)
            {
                return;
            }
            let integer = is_integer.then(|| ffi::PyLong_AsLongLongAndOverflow(object, &raw mut overflow));
            let value = integer
                .filter(|_| overflow == 0)
                .map_or(FeedValue::Other(Borrowed::from_ptr(py, object)), FeedValue::Integer);
            pairs.push(IncomingPair {
                key: Borrowed::from_ptr(py, key),
                hash: ffi::PyObject_Hash(key),
                value,
                comparer,
            });
        }
    }
}
