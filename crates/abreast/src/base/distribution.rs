//! FileLengths of time, counted exactly between the round ones that people would choose for a flag.

use std::sync::LazyLock;

use abreast_core::Span;
use abreast_core::join::Delays;
use abreast_format::json::Object;

const ROUND_SPANS: &str = "0 1us 10us 100us 200us 500us 1ms 1.5ms 2ms 3ms 5ms 7ms 10ms 15ms 20ms 30ms 50ms 70ms 100ms \
    150ms 200ms 300ms 500ms 700ms 1s 1.5s 2s 3s 5s 7s 10s 15s 20s 30s 45s 1m 90s 2m 3m 5m 7m 10m 15m 20m 30m 45m 1h \
    90m 2h 3h 4h 6h 8h 12h 18h 1d 36h 2d 3d 5d 7d 10d 14d 21d 30d 45d 60d 90d 120d 180d 270d 365d 550d 730d 1100d \
    1825d 3650d 7300d 18250d 36500d";

/// The round spans from zero up, and then the longest that there is.
static RUNGS: LazyLock<Vec<Span>> = LazyLock::new(|| {
    ROUND_SPANS
        .split_whitespace()
        .map(|text| text.parse().expect("they are durations"))
        .chain([Span::MAX])
        .collect()
});

/// The quantiles that JSON shows.
const QUANTILES: [(&str, f64); 6] =
    [("min", 0.0), ("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];

/// The least round span that is no shorter.
pub(crate) fn rounded_up(span: Span) -> Span {
    RUNGS[rung_of(span)]
}

#[inline]
fn rung_of(size: Span) -> usize {
    RUNGS.partition_point(|&rung| rung < size)
}

/// The quantiles as members of an object; `None` if there are none.
pub(crate) fn quantiles_to_json(quantile: impl Fn(f64) -> Option<Span>) -> Option<Object> {
    let mut json = Object::new();
    QUANTILES.iter().try_for_each(|&(name, share)| quantile(share).map(|span| json.seconds(name, span)))?;
    Some(json)
}

/// A distribution of lengths of time, in constant memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    quantiles: Delays,
    /// For each rung, how many have a size up to it and above the rung before.
    positive: Vec<u64>,
    negative: Vec<u64>,
    /// How many each that was counted stands for.
    weight: f64,
}

/// One bar of a histogram. Of its two bounds, it includes the one further from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bar {
    /// Its lower bound.
    pub from: Span,
    /// Its upper bound.
    pub to: Span,
    /// How many it has.
    pub count: u64,
}

fn running_sums(bars: &[Bar]) -> impl Iterator<Item = u64> + '_ {
    bars.iter().scan(0, |sum, bar| {
        *sum += bar.count;
        Some(*sum)
    })
}

impl Default for Distribution {
    fn default() -> Self {
        let none = vec![0; RUNGS.len()];
        Distribution { quantiles: Delays::default(), positive: none.clone(), negative: none, weight: 1.0 }
    }
}

impl Distribution {
    /// Its bars are right within 1% of their bounds.
    pub(crate) fn of_delays(delays: &Delays) -> Self {
        let mut distribution = Distribution { quantiles: delays.clone(), ..Self::default() };
        delays.groups().for_each(|(span, count)| *distribution.place(span) += count);
        distribution
    }

    #[inline]
    fn place(&mut self, span: Span) -> &mut u64 {
        if span < Span::ZERO { &mut self.negative[rung_of(-span)] } else { &mut self.positive[rung_of(span)] }
    }

    #[inline]
    pub(crate) fn record(&mut self, span: Span) {
        self.quantiles.record(span);
        *self.place(span) += 1;
    }

    pub(crate) fn add(&mut self, other: &Distribution) {
        self.quantiles.add(&other.quantiles);
        let own = self.positive.iter_mut().chain(&mut self.negative);
        own.zip(other.positive.iter().chain(&other.negative)).for_each(|(own, other)| *own += other);
    }

    /// Has its counts stand for a whole of which it is a sample.
    pub(crate) fn weighted(self, weight: f64) -> Self {
        Distribution { weight, ..self }
    }

    fn weigh(&self, count: u64) -> u64 {
        (count as f64 * self.weight).round() as u64
    }

    /// For each round span: that span, and how many lie beyond it; on the negative side, or else the positive.
    pub(crate) fn beyond(&self, is_negative: bool) -> Vec<(Span, u64)> {
        let counts = if is_negative { &self.negative } else { &self.positive };
        (0..counts.len()).map(|rung| (RUNGS[rung], self.weigh(counts[rung + 1..].iter().sum()))).collect()
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.weigh(self.positive.iter().chain(&self.negative).sum())
    }

    /// The length that a `share` (0 to 1) do not exceed, within 1%. The shortest and the longest are exact.
    pub fn quantile(&self, share: f64) -> Option<Span> {
        // The counts are exact, so a quantile never contradicts what they say of a round span.
        let all = self.all_bars();
        let rank = ((share * all.iter().map(|bar| bar.count).sum::<u64>() as f64).ceil() as u64).max(1);
        let bar = all.iter().zip(running_sums(&all)).find(|&(_, so_far)| so_far >= rank)?.0;
        Some(self.quantiles.quantile(share)?.clamp(bar.from, bar.to))
    }

    /// The bar of each rung from zero outwards, on the negative side or else the positive; before weighing.
    fn rung_bars(&self, is_negative: bool) -> Vec<Bar> {
        let counts = if is_negative { &self.negative } else { &self.positive };
        let bar = |rung: usize| Bar { from: RUNGS[rung - 1], to: RUNGS[rung], count: counts[rung] };
        (1..counts.len()).map(bar).collect()
    }

    /// Puts the bars of the two sides in order, around one for what is exactly zero.
    fn in_order(&self, negative: Vec<Bar>, positive: Vec<Bar>) -> Vec<Bar> {
        let zero = Some(Bar { from: Span::ZERO, to: Span::ZERO, count: self.positive[0] })
            .filter(|bar| bar.count > 0);
        let mirrored = |bar: Bar| Bar { from: -bar.to, to: -bar.from, ..bar };
        negative.into_iter().rev().map(mirrored).chain(zero).chain(positive).collect()
    }

    fn all_bars(&self) -> Vec<Bar> {
        self.in_order(self.rung_bars(true), self.rung_bars(false))
    }

    /// A histogram of up to about `most` bars, on a logarithmic scale with round bounds.
    pub fn bars(&self, most: usize) -> Vec<Bar> {
        let total: u64 = self.positive[1..].iter().chain(&self.negative).sum();
        let merged = |bars: &[Bar]| Bar {
            to: bars[bars.len() - 1].to,
            count: bars.iter().map(|bar| bar.count).sum(),
            ..bars[0]
        };
        let [negative, positive] = [true, false].map(|is_negative| {
            let mut bars = self.rung_bars(is_negative);
            bars.truncate(bars.iter().rposition(|bar| bar.count > 0).map_or(0, |last| last + 1));
            // The few that are far shorter than the rest share one bar.
            let few = running_sums(&bars).take_while(|&so_far| so_far * 200 <= total).count();
            let first = (few > 0).then(|| merged(&bars[..few])).filter(|first| first.count > 0);
            first.into_iter().chain(bars.split_off(few)).collect::<Vec<_>>()
        });
        let stride = (negative.len() + positive.len()).div_ceil(most.max(1)).max(1);
        let [negative, positive] = [negative, positive].map(|bars| bars.chunks(stride).map(merged).collect());
        self.in_order(negative, positive)
            .into_iter()
            .map(|bar| Bar { count: self.weigh(bar.count), ..bar })
            .collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bar_has_exactly_those_within_its_bounds() {
        assert!(RUNGS.is_sorted() && Distribution::default().bars(5).is_empty());
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let span = |_| {
                if rng.bool() {
                    RUNGS[rng.usize(..40)]
                } else {
                    Span::from_nanos(rng.i64(..) >> rng.u32(10..64))
                }
            };
            let (spans, mut distribution): (Vec<Span>, _) =
                ((0..1 + seed * 5).map(span).collect(), Distribution::default());
            spans.iter().for_each(|&span| distribution.record(span));
            let bars = distribution.bars(1 + seed as usize % 30);
            assert!(bars.len() <= 3 + seed as usize % 30);
            assert_eq!(bars.iter().map(|bar| bar.count).sum::<u64>(), spans.len() as u64);
            for Bar { from, to, count } in bars.into_iter().filter(|bar| bar.from != bar.to) {
                let is_within = |&&span: &&Span| {
                    if from < Span::ZERO { from <= span && span < to } else { from < span && span <= to }
                };
                assert_eq!(spans.iter().filter(is_within).count() as u64, count, "seed {seed}");
            }
        }
    }
}
