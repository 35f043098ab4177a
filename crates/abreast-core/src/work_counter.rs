//! Counts units of work in this crate's own tests, so that a test can bound a cost without timing it.
//!
//! A unit is one read of a slab's slot, one comparison of two candidates' ages, or one candidate taken from
//! a key's tree. The count is kept for each thread, so tests that run at the same time do not affect it.

use std::cell::Cell;

thread_local! {
    static UNITS: Cell<u64> = const { Cell::new(0) };
}

/// Counts one unit of work.
pub(crate) fn count() {
    UNITS.set(UNITS.get() + 1);
}

/// Runs `work`, and returns how many units it took.
pub(crate) fn measure(work: impl FnOnce()) -> u64 {
    let before = UNITS.get();
    work();
    UNITS.get() - before
}
