//! The rows that a join writes.

use std::time::Duration;

use super::Kind;
use crate::{Side, Span};

/// One outcome of a join. A pair has both records, a group's total has none, and every other row has one.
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
    /// For an unmatched record: whether the input ended before its window did, so that its partner may yet exist.
    pub is_cut_short: bool,
    /// For an unmatched record: whether it had a candidate that a rule refused to choose.
    #[doc(hidden)]
    pub is_ambiguous: bool,
    /// For a duplicate: whether it differs from the record that was kept.
    #[doc(hidden)]
    pub is_conflict: bool,
    /// For a pair or a row of a group: the index of the rule of a [chain](super::chain) that made it.
    #[doc(hidden)]
    pub rule: Option<usize>,
}

impl<T> Row<T, T> {
    /// A row that has only its kind.
    #[inline(always)]
    pub(crate) fn of_kind(kind: Kind) -> Self {
        Row {
            kind,
            left: None,
            right: None,
            corrects: None,
            delay: None,
            late_by: None,
            disagrees: false,
            is_cut_short: false,
            is_ambiguous: false,
            is_conflict: false,
            rule: None,
        }
    }

    /// A row about one record.
    #[inline]
    pub(crate) fn single(kind: Kind, side: Side, record: T) -> Self {
        let (left, right) = side.order(Some(record), None);
        Row { left, right, ..Row::of_kind(kind) }
    }
}

impl<L, R> Row<L, R> {
    /// The same row with its records converted, for instance from borrowed to owned.
    #[inline]
    pub fn map<A, B>(self, left: impl FnOnce(L) -> A, right: impl FnOnce(R) -> B) -> Row<A, B> {
        Row {
            kind: self.kind,
            left: self.left.map(left),
            right: self.right.map(right),
            corrects: self.corrects,
            delay: self.delay,
            late_by: self.late_by,
            disagrees: self.disagrees,
            is_cut_short: self.is_cut_short,
            is_ambiguous: self.is_ambiguous,
            is_conflict: self.is_conflict,
            rule: self.rule,
        }
    }
}
