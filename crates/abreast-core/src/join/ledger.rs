//! A join's totals, which account for every record and every row.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{Delays, Kind, RowCounts};
use crate::{Side, Sides};

/// Where one side's records stand, after corrections. `read` is the sum of the other counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ledger {
    /// All the records that were read.
    pub read: u64,
    /// The records that are in at least one pair.
    pub matched: u64,
    /// The records that were reported as pending or orphaned, and have not been corrected since.
    pub unmatched: u64,
    /// The rights that a newer right replaced.
    pub superseded: u64,
    /// The records that repeated a remembered id.
    pub duplicate: u64,
    /// The records that came too late to be admitted.
    pub late: u64,
    /// The records that were unreadable, or had no key or no usable time.
    pub rejected: u64,
    /// The records that failed the side's `where`.
    pub filtered: u64,
    /// The records that are not in any row yet.
    pub open: u64,
}

impl Ledger {
    /// The name and value of every count except `read`, which is their sum.
    pub fn places(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("matched", self.matched),
            ("unmatched", self.unmatched),
            ("superseded", self.superseded),
            ("duplicate", self.duplicate),
            ("late", self.late),
            ("rejected", self.rejected),
            ("filtered", self.filtered),
            ("open", self.open),
        ]
        .into_iter()
    }

    /// The count that a record belongs to when its last row is of this kind.
    pub(crate) fn count_for(&mut self, row: Kind) -> &mut u64 {
        match row {
            Kind::Matched | Kind::Mismatched | Kind::Corrected => &mut self.matched,
            Kind::Pending | Kind::Orphaned => &mut self.unmatched,
            Kind::Superseded => &mut self.superseded,
            Kind::Duplicate => &mut self.duplicate,
            Kind::Late => &mut self.late,
            Kind::Rejected => &mut self.rejected,
        }
    }
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Ledger) {
        self.read += other.read;
        // In one shard's ledger, `matched`, `unmatched` and `open` can wrap below zero, because a restored
        // record leaves a count that it entered in another ledger. The wrapping sum is right.
        self.matched = self.matched.wrapping_add(other.matched);
        self.unmatched = self.unmatched.wrapping_add(other.unmatched);
        self.superseded += other.superseded;
        self.duplicate += other.duplicate;
        self.late += other.late;
        self.rejected += other.rejected;
        self.filtered += other.filtered;
        self.open = self.open.wrapping_add(other.open);
    }
}

/// The totals of a join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// How many rows of each kind were written.
    pub rows: RowCounts,
    /// How many rows of each kind a later row withdrew.
    pub withdrawn: RowCounts,
    /// How many of the corrected pairs that still stand disagree in their compared fields.
    pub corrected_mismatches: u64,
    /// Where each side's records stand.
    pub ledger: Sides<Ledger>,
    /// How many records took the oldest or newest of several candidates.
    pub ambiguous: u64,
    /// How many records were reported unmatched because the input ended before their report time.
    pub cut_short: Sides<u64>,
    /// The most admitted records held at once.
    pub peak_open: u64,
    /// The delays of the pairs written.
    pub delays: Delays,
}

impl Tally {
    /// How many rows of this kind still stand after corrections. Corrected pairs that disagree count as
    /// mismatched too, so that an early report cannot hide one.
    pub fn standing(&self, kind: Kind) -> u64 {
        let corrected = if kind == Kind::Mismatched { self.corrected_mismatches } else { 0 };
        self.rows[kind] - self.withdrawn[kind] + corrected
    }

    /// The totals with which the next run begins. The ledger continues, and everything else starts from zero.
    #[doc(hidden)]
    pub fn carried_forward(&self) -> Tally {
        Tally { ledger: self.ledger, ..Tally::default() }
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        for &kind in Kind::ALL {
            self.rows[kind] += other.rows[kind];
            self.withdrawn[kind] += other.withdrawn[kind];
        }
        for side in Side::BOTH {
            self.ledger[side] += other.ledger[side];
            self.cut_short[side] += other.cut_short[side];
        }
        self.corrected_mismatches = self.corrected_mismatches.wrapping_add(other.corrected_mismatches);
        self.ambiguous += other.ambiguous;
        self.peak_open += other.peak_open;
        self.delays.add(&other.delays);
    }
}
