//! The distribution of the delays of a join's pairs.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::Span;

/// The distribution of the delays of every pair written, in constant memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredDelays", into = "StoredDelays")]
pub struct Delays {
    /// The absolute values of the negative delays, since a histogram holds only unsigned values.
    negative: Histogram<u64>,
    /// The delays of zero or more.
    positive: Histogram<u64>,
    min: Span,
    max: Span,
}

impl Default for Delays {
    fn default() -> Self {
        let histogram = || Histogram::new(2).expect("a histogram accepts up to five significant digits");
        Delays { negative: histogram(), positive: histogram(), min: Span::MAX, max: -Span::MAX }
    }
}

impl Delays {
    /// Adds the delay of one pair.
    #[doc(hidden)]
    #[inline]
    pub fn record(&mut self, delay: Span) {
        let histogram = if delay < Span::ZERO { &mut self.negative } else { &mut self.positive };
        histogram
            .record(delay.as_nanos().unsigned_abs())
            .expect("the histogram resizes itself, so no value is out of range");
        self.min = self.min.min(delay);
        self.max = self.max.max(delay);
    }

    /// Adds all the delays of another distribution.
    #[doc(hidden)]
    pub fn add(&mut self, other: &Delays) {
        self.negative
            .add(&other.negative)
            .expect("the histogram resizes itself, so no value is out of range");
        self.positive
            .add(&other.positive)
            .expect("the histogram resizes itself, so no value is out of range");
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// The delays in groups that are within 1% of each other. Each item is the group's delay that is nearest
    /// to zero, and the number of delays in the group.
    #[doc(hidden)]
    pub fn groups(&self) -> impl Iterator<Item = (Span, u64)> + '_ {
        [(&self.negative, -1), (&self.positive, 1)].into_iter().flat_map(move |(histogram, sign)| {
            histogram.iter_recorded().map(move |group| {
                let magnitude =
                    i64::try_from(histogram.lowest_equivalent(group.value_iterated_to())).unwrap_or(i64::MAX);
                (Span::from_nanos(sign * magnitude).clamp(self.min, self.max), group.count_at_value())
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
            -value_at_rank(&self.negative, self.negative.len() - rank + 1)
        } else {
            value_at_rank(&self.positive, rank - self.negative.len())
        };
        Some(Span::from_nanos(nanos).clamp(self.min, self.max))
    }
}

/// The value at a rank, counted from 1. It is rounded to three digits, because more would suggest a precision
/// that the histogram lacks.
fn value_at_rank(histogram: &Histogram<u64>, rank: u64) -> i64 {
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

/// The serialised form of [`Delays`]. Each bucket of a histogram is stored as its lowest value and its count.
#[derive(Serialize, Deserialize)]
struct StoredDelays {
    negative: Vec<(u64, u64)>,
    positive: Vec<(u64, u64)>,
    min: Span,
    max: Span,
}

impl From<Delays> for StoredDelays {
    fn from(Delays { negative, positive, min, max }: Delays) -> Self {
        let [negative, positive] = [negative, positive].map(|histogram| {
            let groups = histogram.iter_recorded();
            groups
                .map(|group| (histogram.lowest_equivalent(group.value_iterated_to()), group.count_at_value()))
                .collect()
        });
        StoredDelays { negative, positive, min, max }
    }
}

impl From<StoredDelays> for Delays {
    fn from(StoredDelays { negative, positive, min, max }: StoredDelays) -> Self {
        let mut delays = Delays { min, max, ..Delays::default() };
        for (histogram, groups) in [(&mut delays.negative, negative), (&mut delays.positive, positive)] {
            for (magnitude, count) in groups {
                histogram
                    .record_n(magnitude, count)
                    .expect("the histogram resizes itself, so no value is out of range");
            }
        }
        delays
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
            for &nanos in &all {
                delays.record(Span::from_nanos(nanos));
            }
            all.sort();
            for share in [0.0, 0.1, 0.5, 0.9, 0.99, 1.0] {
                let exact = all[((share * all.len() as f64).ceil() as usize).max(1) - 1] as f64;
                let found = delays.quantile(share).unwrap().as_nanos() as f64;
                assert!((found - exact).abs() <= exact.abs() / 100.0, "seed {seed}: {found} for {exact}");
            }
        }
    }
}
