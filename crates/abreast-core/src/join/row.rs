//! The rows that a join writes, and their kinds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{InvalidValue, Side, Span};

/// The kind of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A pair.
    Matched,
    /// A left with no partner at its report time.
    Pending,
    /// A right with no partner at its report time.
    Orphaned,
    /// A pair that changes something already written.
    Corrected,
    /// A right that a newer one replaced, under `latest`.
    Superseded,
    /// A record whose id was remembered.
    Duplicate,
    /// A record further behind its partition's watermark than the grace allows.
    Late,
    /// A record that could not be read, or has no key or no usable time.
    Rejected,
    /// A pair whose compared fields disagree.
    Mismatched,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Kind] = &[
        Kind::Matched,
        Kind::Mismatched,
        Kind::Pending,
        Kind::Orphaned,
        Kind::Corrected,
        Kind::Superseded,
        Kind::Duplicate,
        Kind::Late,
        Kind::Rejected,
    ];

    /// The name used in output.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Matched => "matched",
            Kind::Mismatched => "mismatched",
            Kind::Pending => "pending",
            Kind::Orphaned => "orphaned",
            Kind::Corrected => "corrected",
            Kind::Superseded => "superseded",
            Kind::Duplicate => "duplicate",
            Kind::Late => "late",
            Kind::Rejected => "rejected",
        }
    }
}

impl FromStr for Kind {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::ALL.iter().copied().find(|kind| kind.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
            InvalidValue::new(format!("'{text}' is not a kind of row: choose from {}", names.join(", ")))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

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
