//! The diff of two iterables of pairs, by Python's own hashes and equality.

mod hands;
mod objects;

use abreast_core::{Side, Sides};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyIterator, PyList, PySet, PyString, PyTuple};

use objects::{Judge, Machine, Object, Pair, Value};

/// After so many items of each feed, signals are heard and other threads may run.
const TURNS_AT_A_TIME: usize = 1 << 15;

#[inline(always)]
fn let_python_in(py: Python<'_>, turns: usize) -> PyResult<()> {
    if !turns.is_multiple_of(TURNS_AT_A_TIME) {
        return Ok(());
    }
    py.detach(|| ());
    py.check_signals()
}

/// Whether two feeds of `(key, value)` have, for every key, the same values in the same order.
///
/// Keys may interleave freely. The feeds are read in turn, one item each, and nothing is pulled after the
/// first proof that they differ, so they may be endless. Keys must be hashable. Keys and values compare as
/// they do in a `dict` and a `list`: by identity, and then by `==`.
///
/// >>> are_equivalent([["A", 1], ["B", 7]], [["B", 7], ["A", 1]])
/// True
#[pyfunction]
pub fn are_equivalent<'py>(feed1: &Object<'py>, feed2: &Object<'py>) -> PyResult<bool> {
    let mut judge = Judge::default();
    let are_equivalent = compare(Sides::new(feed1, feed2), &judge)?;
    judge.failure.take().map_or(Ok(are_equivalent), Err)
}

fn compare(given: Sides<&Object<'_>>, judge: &Judge) -> PyResult<bool> {
    let not_a_dict = |feed: &&Object<'_>| {
        feed.cast::<PyDict>().map_or(Ok(()), |feed| refuse_if_no_sequence(feed, "a feed must be of pairs"))
    };
    given.iter().try_for_each(not_a_dict)?;
    let (mut machine, feeds) = (Machine::default(), Sides::try_from_fn(|side| given[side].try_iter())?);
    if let Ok(lists) = Sides::try_from_fn(|side| given[side].cast_exact::<PyList>()) {
        let Some(taken) = hands::take(&mut machine, lists, judge)? else { return Ok(false) };
        // That is how a list's iterator is unpickled at a position.
        feeds.iter().try_for_each(|feed| feed.call_method1("__setstate__", (taken,)).map(drop))?;
    }
    take_turns(&mut machine, feeds, judge)
}

fn take_turns<'py>(
    machine: &mut Machine<'py>,
    feeds: Sides<Bound<'py, PyIterator>>,
    judge: &Judge,
) -> PyResult<bool> {
    let py = feeds[Side::Left].py();
    let (mut feeds, mut turns) = (feeds.map(Some), 0);
    while feeds.iter().any(Option::is_some) {
        for side in Side::BOTH {
            let Some(feed) = &mut feeds[side] else { continue };
            let outcome = if let Some(item) = feed.next() {
                let (key, value) = unpack(&item?)?;
                let (hash, value) = (key.hash()?, Value::Other(value.as_borrowed()));
                let pair = Pair { key: key.as_borrowed(), hash, value, judge };
                machine.push(side, &pair, &pair)
            } else {
                feeds[side] = None;
                machine.end(side)
            };
            if outcome.is_err() || judge.failure.get().is_some() {
                return Ok(false);
            }
        }
        turns += 1;
        let_python_in(py, turns)?;
    }
    Ok(true)
}

#[inline(always)]
fn unpack<'py>(item: &Object<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
    match (item.cast_exact::<PyTuple>(), item.cast_exact::<PyList>()) {
        (Ok(pair), _) if pair.len() == 2 => Ok((pair.get_item(0)?, pair.get_item(1)?)),
        (_, Ok(pair)) if pair.len() == 2 => Ok((pair.get_item(0)?, pair.get_item(1)?)),
        _ => unpack_any(item),
    }
}

#[inline(never)]
fn unpack_any<'py>(item: &Object<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
    refuse_if_no_sequence(item, "an item must be a pair of key and value")?;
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

/// To go through these gives only their names or their letters, so unequal ones would pass for equal.
fn refuse_if_no_sequence(object: &Object<'_>, rule: &str) -> PyResult<()> {
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    if !is_text
        && !object.is_instance_of::<PyDict>()
        && !object.is_instance_of::<PySet>()
        && !object.is_instance_of::<PyFrozenSet>()
    {
        return Ok(());
    }
    let class = object.get_type().name()?;
    Err(PyTypeError::new_err(format!(
        "{rule}, and one is of type {class}; abreast.diff takes records and tables"
    )))
}
