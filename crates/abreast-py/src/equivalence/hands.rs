//! Takes two plain lists a hand at a time. Nothing can tell that a list is read ahead.
//!
//! The time goes into waiting for objects to load, and into counting references to them. So items are
//! prefetched and borrowed, which only Python's C interface can do. That is twice as fast as the safe way.

#![allow(unsafe_code)]

use abreast_core::diff::{STEPS, side_of};
use abreast_core::{Sides, prefetch};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::let_python_in;
use super::objects::{Judge, Machine, Pair, Value};

const HAND: usize = STEPS / 2;

/// Goes on until a list is short or an item is not simple. Gives how many of each were taken, unless they
/// differ. The machine must be new.
pub fn take<'py>(
    machine: &mut Machine<'py>,
    lists: Sides<&Bound<'py, PyList>>,
    judge: &Judge,
) -> PyResult<Option<usize>> {
    let (py, mut taken, mut pairs) = (lists[side_of(0)].py(), 0, Vec::with_capacity(STEPS));
    while lists.iter().all(|list| taken + 2 * HAND <= list.len()) {
        pairs.clear();
        // SAFETY: both lists have this hand and the next. What is borrowed from them is used only until
        // Python is let in below. Before that no code runs that could change them: the GIL is held, and all
        // that the machine hashes, compares or drops is simple.
        unsafe { deal(lists, taken, judge, &mut pairs) };
        let Some(pairs) = pairs.as_array::<STEPS>() else { break };
        if machine.push_steps(u64::MAX, |step| &pairs[step % STEPS], &mut 0).is_err() {
            return Ok(None);
        }
        taken += HAND;
        let_python_in(py, taken)?;
    }
    Ok(Some(taken))
}

/// Adds the items of a hand in turn, up to one that is not a plain tuple or list of two simple objects: a
/// `str` or an `int`, or as the value a `float` too.
///
/// # Safety
///
/// The lists must have two hands from `first` on, and must not change while the pairs are in use.
unsafe fn deal<'a, 'py>(
    lists: Sides<&Bound<'py, PyList>>,
    first: usize,
    judge: &'a Judge,
    pairs: &mut Vec<Pair<'a, 'py>>,
) {
    let (py, mut parts) = (lists[side_of(0)].py(), [[std::ptr::null_mut::<PyObject>(); 2]; STEPS]);
    // SAFETY: every index is in range, so no call gives null, and each is made only on its own exact type.
    unsafe {
        for (step, parts) in parts.iter_mut().enumerate() {
            let (list, index) = (lists[side_of(step)].as_ptr(), (first + step / 2) as isize);
            prefetch(&*ffi::PyList_GetItem(list, index + HAND as isize), 16);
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
        for [key, object] in parts {
            let (is_integer, mut overflow) = (ffi::PyLong_CheckExact(object) != 0, 0);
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
                .map_or(Value::Other(Borrowed::from_ptr(py, object)), Value::Integer);
            pairs.push(Pair {
                key: Borrowed::from_ptr(py, key),
                hash: ffi::PyObject_Hash(key),
                value,
                judge,
            });
        }
    }
}
