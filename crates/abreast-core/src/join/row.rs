//! The rows that a join writes.

use std::time::Duration;

use super::Kind;
use crate::{Side, Span};

/// One outcome of a join. A pair has both records; every other row has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row<L, R> {
    /// The kind of the row.
    pub kind: Kind,
    /// The left record.
    pub left: Option<L>,
    /// The right record.
    pub right: Option<R>,
    /// The kind of the earlier row that this one withdraws.
    pub corrects: Option<Kind>,
    /// For a pair: right time − left time.
    pub delay: Option<Span>,
    /// For a late record: effective time − time.
    pub late_by: Option<Duration>,
    /// Whether the row is a pair whose compared fields disagree. That is true of every mismatched row, and of
    /// some corrected rows.
    pub disagrees: bool,
}

impl<T> Row<T, T> {
    /// A row about one record.
    #[inline]
    pub(crate) fn single(kind: Kind, side: Side, record: T) -> Self {
        let (left, right) = side.order(Some(record), None);
        Row { kind, left, right, corrects: None, delay: None, late_by: None, disagrees: false }
    }
}

impl<L, R> Row<L, R> {
    /// The same row with its records converted, for instance from borrowed to owned.
    #[inline]
    pub fn map<A, B>(self, left: impl FnOnce(L) -> A, right: impl FnOnce(R) -> B) -> Row<A, B> {
        let Row { kind, corrects, delay, late_by, disagrees, .. } = self;
        Row {
            kind,
            left: self.left.map(left),
            right: self.right.map(right),
            corrects,
            delay,
            late_by,
            disagrees,
        }
    }
}
