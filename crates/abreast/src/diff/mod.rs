//! The diff: over the caller's own types here, and over files in [`job`].

pub(crate) mod job;
mod typed;

use std::fmt;

use abreast_core::{Side, Sides};

pub use typed::{Diff, Item, Proof, are_equivalent, first_difference};

/// How two feeds were shown to differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A record differs from the oldest waiting record of its key on the other side.
    Mismatch,
    /// The right feed has ended, and the left has a record that cannot be matched.
    OnlyLeft,
    /// The left feed has ended, and the right has a record that cannot be matched.
    OnlyRight,
}

impl Reason {
    /// `mismatch`, `only-left` or `only-right`.
    pub fn name(self) -> &'static str {
        match self {
            Reason::Mismatch => "mismatch",
            Reason::OnlyLeft => "only-left",
            Reason::OnlyRight => "only-right",
        }
    }

    fn of<T>(records: &Sides<Option<T>>) -> Reason {
        match (&records[Side::Left], &records[Side::Right]) {
            (Some(_), Some(_)) => Reason::Mismatch,
            (Some(_), None) => Reason::OnlyLeft,
            (None, _) => Reason::OnlyRight,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
