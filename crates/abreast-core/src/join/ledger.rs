//! The counts that account for every record.

use std::ops::{AddAssign, Index, IndexMut};

use hdrhistogram::Histogram;

use super::Kind;
use crate::{Side, Sides, Span};

/// Where one side's records stand, after corrections. `read` is the sum of the other counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ledger {
    /// Every record.
    pub read: u64,
    /// In at least one pair.
    pub matched: u64,
    /// Reported as pending or orphaned, and not corrected since.
    pub unmatched: u64,
    /// Replaced by a newer right.
    pub superseded: u64,
    /// Repeated a remembered id.
    pub duplicate: u64,
    /// Came too late to be admitted.
    pub late: u64,
    /// Unreadable, or without a key or a usable time.
    pub rejected: u64,
    /// Failed the side's `where`.
    pub filtered: u64,
    /// Not in any row yet.
    pub open: u64,
}

impl Ledger {
    /// The name and count of each place that a record can stand in.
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

    /// The count of records whose standing row is of this kind.
    pub(crate) fn standing(&mut self, row: Kind) -> &mut u64 {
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
        self.matched += other.matched;
        self.unmatched += other.unmatched;
        self.superseded += other.superseded;
        self.duplicate += other.duplicate;
        self.late += other.late;
        self.rejected += other.rejected;
        self.filtered += other.filtered;
        self.open += other.open;
    }
}

/// How many rows were written, indexed by [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts([u64; Kind::ALL.len()]);

impl Index<Kind> for RowCounts {
    type Output = u64;

    fn index(&self, kind: Kind) -> &u64 {
        &self.0[kind as usize]
    }
}

impl IndexMut<Kind> for RowCounts {
    #[inline]
    fn index_mut(&mut self, kind: Kind) -> &mut u64 {
        &mut self.0[kind as usize]
    }
}

/// The distribution of the delays of every pair written, in constant memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Delays {
    /// The sizes of the delays below zero.
    negative: Histogram<u64>,
    positive: Histogram<u64>,
    min: Span,
    max: Span,
}

impl Default for Delays {
    fn default() -> Self {
        let histogram = || Histogram::new(2).expect("two significant digits are allowed");
        Delays { negative: histogram(), positive: histogram(), min: Span::MAX, max: -Span::MAX }
    }
}

impl Delays {
    #[doc(hidden)]
    #[inline]
    pub fn record(&mut self, delay: Span) {
        let histogram = if delay < Span::ZERO { &mut self.negative } else { &mut self.positive };
        histogram.record(delay.as_nanos().unsigned_abs()).expect("the histogram grows to fit");
        self.min = self.min.min(delay);
        self.max = self.max.max(delay);
    }

    #[doc(hidden)]
    pub fn add(&mut self, other: &Delays) {
        self.negative.add(&other.negative).expect("the histogram grows to fit");
        self.positive.add(&other.positive).expect("the histogram grows to fit");
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// The delays in groups that are alike within 1%, each as the one nearest to zero and a count.
    #[doc(hidden)]
    pub fn groups(&self) -> impl Iterator<Item = (Span, u64)> + '_ {
        [(&self.negative, -1), (&self.positive, 1)].into_iter().flat_map(move |(histogram, sign)| {
            histogram.iter_recorded().map(move |group| {
                let size =
                    i64::try_from(histogram.lowest_equivalent(group.value_iterated_to())).unwrap_or(i64::MAX);
                (Span::from_nanos(sign * size).clamp(self.min, self.max), group.count_at_value())
            })
        })
    }

    /// The delay that a `share` (0 to 1) of the pairs do not exceed, within 1%. The shortest and the
    /// longest are exact. `None` without pairs.
    pub fn quantile(&self, share: f64) -> Option<Span> {
        let count = self.negative.len() + self.positive.len();
        let rank = (share * count as f64).ceil() as u64;
        match rank {
            _ if count == 0 => return None,
            0 | 1 => return Some(self.min),
            _ if rank >= count => return Some(self.max),
            _ => {}
        }
        let nanos = if rank <= self.negative.len() {
            -value_at(&self.negative, self.negative.len() - rank + 1)
        } else {
            value_at(&self.positive, rank - self.negative.len())
        };
        Some(Span::from_nanos(nanos).clamp(self.min, self.max))
    }
}

/// The value at a rank from 1, to three digits: more would claim a precision that it lacks.
fn value_at(histogram: &Histogram<u64>, rank: u64) -> i64 {
    let mut seen = 0;
    let mut buckets = histogram.iter_recorded();
    let bucket = buckets.find(|bucket| {
        seen += bucket.count_at_value();
        seen >= rank
    });
    let value = bucket.map_or(0, |bucket| histogram.median_equivalent(bucket.value_iterated_to()));
    let step = 10_u64.pow(value.checked_ilog10().unwrap_or(0).saturating_sub(2));
    i64::try_from((value + step / 2) / step * step).unwrap_or(i64::MAX)
}

/// The totals of a join.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// How many rows of each kind were written.
    pub rows: RowCounts,
    /// How many of those a later row withdrew.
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
        self.corrected_mismatches += other.corrected_mismatches;
        self.ambiguous += other.ambiguous;
        self.peak_open += other.peak_open;
        self.delays.add(&other.delays);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_within_one_percent() {
        assert_eq!(Delays::default().quantile(0.5), None);
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut all: Vec<i64> = (0..rng.usize(1..500)).map(|_| rng.i64(..) >> rng.u32(..63)).collect();
            let mut delays = Delays::default();
            all.iter().for_each(|&nanos| delays.record(Span::from_nanos(nanos)));
            all.sort();
            for share in [0.0, 0.1, 0.5, 0.9, 0.99, 1.0] {
                let exact = all[((share * all.len() as f64).ceil() as usize).max(1) - 1] as f64;
                let found = delays.quantile(share).unwrap().as_nanos() as f64;
                assert!((found - exact).abs() <= exact.abs() / 100.0, "seed {seed}: {found} for {exact}");
            }
        }
    }
}
