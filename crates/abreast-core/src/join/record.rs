//! What the state machine needs to know about the caller's records, and where its rows go.

use super::Row;
use crate::reorder::Turn;
use crate::{Identity, Side, Timestamp};

/// A record as it is held.
pub trait Record {
    /// A record as a row shows it.
    type View<'a>: Copy
    where
        Self: 'a;

    /// What tells a repeat.
    type Identity: Identity;

    /// The record as a row shows it.
    fn view(&self) -> Self::View<'_>;

    /// Starts loading what the record points to.
    fn prefetch(&self) {}

    /// The memory that the record points to.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// A record on its way in. It is only turned into an `R` if it has to be held.
pub trait Incoming<R: Record> {
    /// The record as a row shows it.
    fn view(&self) -> R::View<'_>;

    /// Whether it has the key of a record that is held.
    fn has_key_of(&self, held: &R) -> bool;

    /// Its identity with the hash of that, if it has an id. This is asked once.
    fn identity(&mut self) -> Option<(u32, R::Identity)>;

    /// Hands `put` the record, to hold.
    fn hold<T>(self, put: impl FnOnce(R) -> T) -> T;
}

/// Where rows go.
pub trait Rows<R: Record> {
    /// Takes a row. Turns never go down, and order the rows of machines that share the keys.
    fn write<'a>(&mut self, turn: Turn, row: Row<R::View<'a>, R::View<'a>>)
    where
        R: 'a;

    /// Whether the compared fields of a pair disagree. That pair's row is the next to be written.
    fn disagree<'a>(&mut self, _left: R::View<'a>, _right: R::View<'a>) -> bool
    where
        R: 'a,
    {
        false
    }

    /// Hears by how much the number of open records has changed at an instant.
    fn count_open(&mut self, _at: Timestamp, _change: i64) {}

    /// Whether [`Machine::report_before`](super::Machine::report_before) should pause.
    fn is_full(&self) -> bool {
        false
    }
}

/// Rows of one instant go: whatever the caller ranks below this, rows of arrivals, then reports.
const ARRIVAL_RANK: u64 = 1 << 62;
const REPORT_RANK: u64 = 2 << 62;

/// The facts about a record that is taking effect.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Its side.
    pub side: Side,
    /// When it happened.
    pub time: Timestamp,
    /// Its effective time.
    pub at: Timestamp,
    /// Its number in the order of taking effect, counted over all machines.
    pub order: u64,
    /// The hash of its key.
    pub key_hash: u32,
}

impl Arrival {
    /// The turn of the rows that a record writes as it takes effect.
    #[inline]
    pub fn turn(at: Timestamp, order: u64) -> Turn {
        Turn { at, rank: ARRIVAL_RANK + order }
    }
}

/// The turn of the row that a record writes at its report time.
#[inline]
pub(super) fn report_turn(due: Timestamp, order: u64) -> Turn {
    Turn { at: due, rank: REPORT_RANK + order }
}
