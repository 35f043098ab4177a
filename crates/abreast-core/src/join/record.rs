//! The traits through which the join's state machine sees the caller's records and delivers its rows.

use super::Row;
use crate::reorder::Turn;
use crate::{Identity, Side, Timestamp};

/// The owned form of a record, in which the machine holds it while it is open.
pub trait Record {
    /// The borrowed form of a record, in which it appears in a row.
    type View<'a>: Copy
    where
        Self: 'a;

    /// The key and id by which a duplicate is recognised.
    type Identity: Identity;

    /// Borrows the record for a row.
    fn view(&self) -> Self::View<'_>;

    /// Starts loading the heap memory that the record owns.
    fn prefetch(&self) {}

    /// The size of the heap memory that the record owns.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// An arriving record, which may borrow from its batch. It is converted to an `R` only if it has to be held.
pub trait Incoming<R: Record> {
    /// Borrows the record for a row.
    fn view(&self) -> R::View<'_>;

    /// Whether this record has the same key as `held`.
    fn has_key_of(&self, held: &R) -> bool;

    /// The hash of the record's identity and the identity itself, if the record has an id. The machine calls
    /// this only once, so the identity may be moved out.
    fn identity(&mut self) -> Option<(u32, R::Identity)>;

    /// Converts the record to its owned form and passes that to `put`. The callback lets a large record be
    /// built where it will be stored.
    fn hold<T>(self, put: impl FnOnce(R) -> T) -> T;
}

/// Receives the rows of a join.
pub trait RowSink<R: Record> {
    /// Receives a row. A machine's turns never decrease, so the rows of machines that divide the keys between
    /// them can be merged by turn.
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

    /// Receives the change in the number of open records at an instant.
    fn count_open(&mut self, _at: Timestamp, _change: i64) {}

    /// Whether [`Machine::report_before`](super::Machine::report_before) should pause.
    fn is_full(&self) -> bool {
        false
    }
}

/// The lowest rank of the rows that records write as they take effect. Within one instant, rows that the
/// caller ranks lower come first, then these rows, then reports.
const ARRIVAL_RANK: u64 = 1 << 62;
/// The lowest rank of the rows that records write at their report times.
const REPORT_RANK: u64 = 2 << 62;

/// What the machine needs to know about a record that is taking effect.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The record's side.
    pub side: Side,
    /// The record's time: when its event happened.
    pub time: Timestamp,
    /// The record's effective time.
    pub at: Timestamp,
    /// The record's number in the order of taking effect, counted over all machines.
    pub order: u64,
    /// The hash of the record's key.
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
