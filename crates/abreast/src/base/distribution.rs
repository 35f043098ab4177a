//! A histogram of durations.
//!
//! The bounds of its buckets are the round durations that people would choose for a flag, such as `30s` or `5m`. So
//! it can say exactly how many durations such a flag would cover.

use std::sync::LazyLock;

use abreast_core::Span;
use abreast_core::join::Delays;
use abreast_format::json::Object;

const ROUND_SPANS: &str = "0 1us 10us 100us 200us 500us 1ms 1.5ms 2ms 3ms 5ms 7ms 10ms 15ms 20ms 30ms 50ms 70ms 100ms \
    150ms 200ms 300ms 500ms 700ms 1s 1.5s 2s 3s 5s 7s 10s 15s 20s 30s 45s 1m 90s 2m 3m 5m 7m 10m 15m 20m 30m 45m 1h \
    90m 2h 3h 4h 6h 8h 12h 18h 1d 36h 2d 3d 5d 7d 10d 14d 21d 30d 45d 60d 90d 120d 180d 270d 365d 550d 730d 1100d \
    1825d 3650d 7300d 18250d 36500d";

/// The inclusive upper bound of each bucket: the round spans from zero up, and then the longest possible span.
static BUCKET_BOUNDS: LazyLock<Vec<Span>> = LazyLock::new(|| {
    let parse = |text: &str| text.parse().expect("every word of `ROUND_SPANS` is a valid duration");
    let mut bounds: Vec<Span> = ROUND_SPANS.split_whitespace().map(parse).collect();
    bounds.push(Span::MAX);
    bounds
});

/// The quantiles that the JSON output shows, each with its name there.
const QUANTILES: [(&str, f64); 6] =
    [("min", 0.0), ("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];

/// The bars nearest to zero are merged into one as long as together they have at most one in this many durations.
const RARE_ONE_IN: u64 = 200;

/// Returns the shortest round span that is at least as long as `span`. For example, 32 seconds become 45.
pub(crate) fn rounded_up(span: Span) -> Span {
    BUCKET_BOUNDS[bucket_of(span)]
}

#[inline]
fn bucket_of(magnitude: Span) -> usize {
    BUCKET_BOUNDS.partition_point(|&bound| bound < magnitude)
}

/// Returns an object with a member for each of the [`QUANTILES`], or `None` if `quantile` has no value to give.
pub(crate) fn quantiles_to_json(quantile: impl Fn(f64) -> Option<Span>) -> Option<Object> {
    let mut json = Object::new();
    for (name, share) in QUANTILES {
        json.seconds(name, quantile(share)?);
    }
    Some(json)
}

/// A distribution of durations, in constant memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    /// The same durations in finer groups, from which the quantiles are read.
    quantiles: Delays,
    /// How many durations each bucket has. The first bucket has those that are exactly zero.
    positive: Vec<u64>,
    /// How many negative durations each bucket has, by their magnitude.
    negative: Vec<u64>,
    /// How many durations each counted one stands for. It is 1 unless only a sample was counted.
    weight: f64,
}

/// One bar of a histogram. Of its two bounds, it includes the one further from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bar {
    /// The lower bound.
    pub from: Span,
    /// The upper bound.
    pub to: Span,
    /// How many durations lie between the bounds.
    pub count: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        Distribution {
            quantiles: Delays::default(),
            positive: vec![0; BUCKET_BOUNDS.len()],
            negative: vec![0; BUCKET_BOUNDS.len()],
            weight: 1.0,
        }
    }
}

impl Distribution {
    /// Converts a join's delays. They are known only to within 1%, so a delay that is that close to a bound may be
    /// counted in the neighbouring bar.
    pub(crate) fn from_delays(delays: &Delays) -> Self {
        let mut distribution = Distribution { quantiles: delays.clone(), ..Self::default() };
        for (span, count) in delays.groups() {
            *distribution.counter_for(span) += count;
        }
        distribution
    }

    #[inline]
    fn counter_for(&mut self, span: Span) -> &mut u64 {
        if span < Span::ZERO {
            &mut self.negative[bucket_of(-span)]
        } else {
            &mut self.positive[bucket_of(span)]
        }
    }

    #[inline]
    pub(crate) fn record(&mut self, span: Span) {
        self.quantiles.record(span);
        *self.counter_for(span) += 1;
    }

    pub(crate) fn add(&mut self, other: &Distribution) {
        self.quantiles.add(&other.quantiles);
        for bucket in 0..BUCKET_BOUNDS.len() {
            self.positive[bucket] += other.positive[bucket];
            self.negative[bucket] += other.negative[bucket];
        }
    }

    /// Treats the counted durations as a sample, in which each one stands for `weight` durations.
    pub(crate) fn weighted(self, weight: f64) -> Self {
        Distribution { weight, ..self }
    }

    fn apply_weight(&self, count: u64) -> u64 {
        (count as f64 * self.weight).round() as u64
    }

    /// Returns each round span, with the number of durations whose magnitude is greater. It counts the negative
    /// durations if `is_negative`, and otherwise the positive ones.
    pub(crate) fn counts_beyond(&self, is_negative: bool) -> Vec<(Span, u64)> {
        let counts = if is_negative { &self.negative } else { &self.positive };
        let count_beyond = |bucket: usize| self.apply_weight(counts[bucket + 1..].iter().sum());
        (0..counts.len()).map(|bucket| (BUCKET_BOUNDS[bucket], count_beyond(bucket))).collect()
    }

    /// Returns the number of durations.
    pub fn count(&self) -> u64 {
        self.apply_weight(self.positive.iter().chain(&self.negative).sum())
    }

    /// Returns the duration that a `share` (0 to 1) of all durations do not exceed, to within 1%. The shortest and
    /// the longest are exact.
    pub fn quantile(&self, share: f64) -> Option<Span> {
        // The bars' counts are exact, so the estimate is kept within its bar, where it cannot contradict them.
        let bars = self.arrange_around_zero(bucket_bars(&self.negative), bucket_bars(&self.positive));
        let rank = ((share * total_count(&bars) as f64).ceil() as u64).max(1);
        let bar = bars[running_totals(&bars).position(|so_far| so_far >= rank)?];
        Some(self.quantiles.quantile(share)?.clamp(bar.from, bar.to))
    }

    /// Puts two lists of bars, each of magnitudes from zero outwards, on one axis. A bar for the durations that are
    /// exactly zero goes between them, if there are any.
    fn arrange_around_zero(&self, negative: Vec<Bar>, positive: Vec<Bar>) -> Vec<Bar> {
        let mirror = |bar: Bar| Bar { from: -bar.to, to: -bar.from, ..bar };
        let mut bars: Vec<Bar> = negative.into_iter().rev().map(mirror).collect();
        let zeros = self.positive[0];
        if zeros > 0 {
            bars.push(Bar { from: Span::ZERO, to: Span::ZERO, count: zeros });
        }
        bars.extend(positive);
        bars
    }

    /// Returns a histogram of up to about `most` bars, on a logarithmic scale with round bounds.
    pub fn bars(&self, most: usize) -> Vec<Bar> {
        let nonzero_count: u64 = self.positive[1..].iter().chain(&self.negative).sum();
        let negative = trim_bars(bucket_bars(&self.negative), nonzero_count);
        let positive = trim_bars(bucket_bars(&self.positive), nonzero_count);
        let group_size = (negative.len() + positive.len()).div_ceil(most.max(1)).max(1);
        let merge_groups = |bars: &[Bar]| bars.chunks(group_size).map(merge_bars).collect();
        let mut bars = self.arrange_around_zero(merge_groups(&negative), merge_groups(&positive));
        for bar in &mut bars {
            bar.count = self.apply_weight(bar.count);
        }
        bars
    }

    pub(crate) fn to_json(&self) -> Option<Object> {
        let bar_to_json = |bar: Bar| {
            let mut json = Object::new();
            json.seconds("from", bar.from);
            json.seconds("to", bar.to);
            json.raw("count", bar.count);
            json
        };
        let mut json = quantiles_to_json(|share| self.quantile(share))?;
        json.raw("count", self.count());
        json.objects("histogram", self.bars(usize::MAX).into_iter().map(bar_to_json));
        Some(json)
    }
}

/// Returns a bar for each bucket except that of zero, from zero outwards. The counts are not weighted.
fn bucket_bars(counts: &[u64]) -> Vec<Bar> {
    let bar = |bucket: usize| Bar {
        from: BUCKET_BOUNDS[bucket - 1],
        to: BUCKET_BOUNDS[bucket],
        count: counts[bucket],
    };
    (1..counts.len()).map(bar).collect()
}

/// Drops the empty bars at both ends, and merges the few durations that are far shorter than the rest into one bar.
/// `nonzero_count` is the number of durations on both sides of zero.
fn trim_bars(mut bars: Vec<Bar>, nonzero_count: u64) -> Vec<Bar> {
    while bars.last().is_some_and(|bar| bar.count == 0) {
        bars.pop();
    }
    let rare_bars = running_totals(&bars).take_while(|&so_far| so_far * RARE_ONE_IN <= nonzero_count).count();
    let (rare, rest) = bars.split_at(rare_bars);
    let mut trimmed = Vec::new();
    if total_count(rare) > 0 {
        trimmed.push(merge_bars(rare));
    }
    trimmed.extend_from_slice(rest);
    trimmed
}

/// Merges one or more neighbouring bars into one.
fn merge_bars(bars: &[Bar]) -> Bar {
    Bar { from: bars[0].from, to: bars[bars.len() - 1].to, count: total_count(bars) }
}

fn total_count(bars: &[Bar]) -> u64 {
    bars.iter().map(|bar| bar.count).sum()
}

fn running_totals(bars: &[Bar]) -> impl Iterator<Item = u64> + '_ {
    bars.iter().scan(0, |total, bar| {
        *total += bar.count;
        Some(*total)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Half of the spans lie exactly on a bound.
    fn random_span(rng: &mut fastrand::Rng) -> Span {
        if rng.bool() {
            BUCKET_BOUNDS[rng.usize(..40)]
        } else {
            Span::from_nanos(rng.i64(..) >> rng.u32(10..64))
        }
    }

    #[test]
    fn each_bar_counts_exactly_the_durations_within_its_bounds() {
        assert!(BUCKET_BOUNDS.is_sorted());
        assert!(Distribution::default().bars(5).is_empty());
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let spans: Vec<Span> = (0..1 + seed * 5).map(|_| random_span(&mut rng)).collect();
            let mut distribution = Distribution::default();
            for &span in &spans {
                distribution.record(span);
            }
            let max_bars = 1 + seed as usize % 30;
            let bars = distribution.bars(max_bars);
            assert!(bars.len() <= max_bars + 2);
            assert_eq!(total_count(&bars), spans.len() as u64);
            for Bar { from, to, count } in bars.into_iter().filter(|bar| bar.from != bar.to) {
                let is_within = |&&span: &&Span| {
                    if from < Span::ZERO { from <= span && span < to } else { from < span && span <= to }
                };
                assert_eq!(spans.iter().filter(is_within).count() as u64, count, "seed {seed}");
            }
        }
    }
}
