//! Counts events along an axis, in bounded memory. A position on the axis is a time, or a number of records.
//!
//! Only bins that have something are kept, and all bins are doubled in width whenever there are too many. So the
//! result depends neither on the order of counting, nor on how the counting was split among threads.

use std::collections::BTreeMap;
use std::ops::Range;

use abreast_core::join::Kind;

const MAX_BINS: usize = 4_096;

/// How many series are counted separately. A join needs one for each kind of row, and a diff needs fewer.
const SERIES: usize = Kind::ALL.len();

/// A bin is an outlier only if its distance from the main part of the data is more than this many times the width of
/// that part.
const OUTLIER_DISTANCE: i128 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bin {
    /// How many events of each series the bin has.
    pub counts: [u64; SERIES],
    /// In a [`Timeline`], the change in the number of open records. In a column of a [`Chart`], the most records
    /// that were open at the end of any of its bins.
    pub open: i64,
}

impl Bin {
    fn add(&mut self, other: Bin) {
        self.add_counts(&other);
        self.open += other.open;
    }

    fn add_counts(&mut self, other: &Bin) {
        for (own, other) in self.counts.iter_mut().zip(other.counts) {
            *own += other;
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct NumberedBin {
    /// Where the bin starts, divided by the width of a bin.
    number: i64,
    bin: Bin,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    /// A bin is two to this power wide.
    width_log2: u32,
    bins: BTreeMap<i64, Bin>,
    /// The latest counts, which are not in `bins` yet. Events in a row mostly share a bin, so this saves look-ups.
    current: Option<NumberedBin>,
}

/// A timeline as columns of equal width, with no gaps between them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Chart {
    /// The position at which the first column starts.
    pub start: i64,
    pub column_width: i64,
    pub columns: Vec<Bin>,
    /// How many events are not shown, because they lie too far from the rest.
    pub left_off: u64,
}

impl Timeline {
    #[inline]
    fn bin_at(&mut self, position: i64) -> &mut Bin {
        if self.current.as_ref().is_none_or(|current| current.number != position >> self.width_log2) {
            self.flush_current();
        }
        // Flushing may have widened the bins, so the number is worked out again.
        let number = position >> self.width_log2;
        &mut self.current.get_or_insert(NumberedBin { number, bin: Bin::default() }).bin
    }

    /// Counts one event of a series.
    #[inline]
    pub fn count(&mut self, position: i64, series: usize) {
        self.bin_at(position).counts[series] += 1;
    }

    /// Notes a change in the number of open records.
    #[inline]
    pub fn change_open(&mut self, position: i64, change: i64) {
        if change != 0 {
            self.bin_at(position).open += change;
        }
    }

    /// Moves the latest counts into `bins`, and widens the bins until there are few enough.
    fn flush_current(&mut self) {
        if let Some(NumberedBin { number, bin }) = self.current.take() {
            self.bins.entry(number).or_default().add(bin);
        }
        while self.bins.len() > MAX_BINS {
            self.widen_to(self.width_log2 + 1);
        }
    }

    fn widen_to(&mut self, width_log2: u32) {
        for (number, bin) in std::mem::take(&mut self.bins) {
            self.bins.entry(number >> (width_log2 - self.width_log2)).or_default().add(bin);
        }
        self.width_log2 = width_log2;
    }

    /// Adds all that another timeline has counted.
    pub fn add(&mut self, mut other: Timeline) {
        self.flush_current();
        other.flush_current();
        let width_log2 = self.width_log2.max(other.width_log2);
        self.widen_to(width_log2);
        other.widen_to(width_log2);
        for (number, bin) in other.bins {
            self.bins.entry(number).or_default().add(bin);
        }
        self.flush_current();
    }

    /// Returns a chart of up to `max_columns` columns, or `None` if nothing has been counted.
    pub fn chart(mut self, max_columns: usize) -> Option<Chart> {
        self.flush_current();
        if self.bins.is_empty() {
            return None;
        }
        let bins: Vec<NumberedBin> =
            self.bins.into_iter().map(|(number, bin)| NumberedBin { number, bin }).collect();
        let range = range_without_outliers(&bins);
        let before = &bins[..range.start];
        let after = &bins[range.end..];
        let shown = &bins[range];

        let first_number = shown[0].number;
        let last_number = shown[shown.len() - 1].number;
        let bins_per_column = last_number.abs_diff(first_number) / max_columns as u64 + 1;
        let mut columns: Vec<Bin> = Vec::new();
        let mut open: i64 = before.iter().map(|each| each.bin.open).sum();
        for NumberedBin { number, bin } in shown {
            let index = (number.abs_diff(first_number) / bins_per_column) as usize;
            if columns.len() < index {
                // The open records stay open through the columns in which nothing happens.
                columns.resize(index, Bin { open, ..Bin::default() });
            }
            columns.resize(index + 1, Bin::default());
            open += bin.open;
            let column = &mut columns[index];
            column.add_counts(bin);
            column.open = column.open.max(open);
        }
        Some(Chart {
            start: first_number << self.width_log2,
            column_width: (bins_per_column as i64).saturating_mul(1 << self.width_log2),
            columns,
            left_off: total_events(before) + total_events(after),
        })
    }
}

fn total_events(bins: &[NumberedBin]) -> u64 {
    bins.iter().flat_map(|each| each.bin.counts).sum()
}

/// Returns the range of the bins to show, so that one wrong time cannot squeeze all the rest into a single column.
///
/// The main part of the data is what remains without 1% of the events at each end. A bin outside that part is left
/// off if it is also [far away](OUTLIER_DISTANCE).
fn range_without_outliers(bins: &[NumberedBin]) -> Range<usize> {
    let max_events_per_end = total_events(bins) / 100;
    let main_start = count_leading_bins(bins.iter(), max_events_per_end);
    let main_end = bins.len() - count_leading_bins(bins.iter().rev(), max_events_per_end);
    if main_start >= main_end {
        return 0..bins.len();
    }
    let first_number = i128::from(bins[main_start].number);
    let last_number = i128::from(bins[main_end - 1].number);
    let margin = OUTLIER_DISTANCE * (last_number - first_number + 1);
    let start = bins.partition_point(|bin| i128::from(bin.number) < first_number - margin);
    let end = bins.partition_point(|bin| i128::from(bin.number) <= last_number + margin);
    start..end
}

/// Counts the bins at the front that together have no more than `max_events`.
fn count_leading_bins<'a>(bins: impl Iterator<Item = &'a NumberedBin>, max_events: u64) -> usize {
    let mut events = 0;
    let mut count = 0;
    for NumberedBin { bin, .. } in bins {
        events += bin.counts.iter().sum::<u64>();
        if events > max_events {
            break;
        }
        count += 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_does_not_depend_on_how_counting_was_split_and_leaves_off_only_outliers() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let spread = 1 << rng.u32(4..50);
            let mut positions: Vec<i64> = (0..10_000).map(|_| rng.i64(-spread..spread)).collect();
            positions.extend([i64::MIN, i64::MAX]);

            let mut whole = Timeline::default();
            for &position in &positions {
                whole.count(position, 1);
            }
            assert!(whole.bins.len() <= MAX_BINS);

            positions.sort();
            let mut large_part = Timeline::default();
            let mut small_part = Timeline::default();
            for &position in &positions {
                let part = if rng.u8(..) < 20 { &mut small_part } else { &mut large_part };
                part.count(position, 1);
            }
            large_part.add(small_part);

            let chart = whole.chart(60).unwrap();
            assert!((30..=60).contains(&chart.columns.len()), "seed {seed}");
            assert_eq!(chart.columns.iter().map(|column| column.counts[1]).sum::<u64>(), 10_000);
            assert_eq!(chart.left_off, 2);
            assert_eq!(large_part.chart(60), Some(chart), "seed {seed}");
        }
    }

    #[test]
    fn open_records_are_carried_over_columns_where_nothing_happens() {
        let mut timeline = Timeline::default();
        for (position, change) in [(0, 2), (3, 1), (5, -3), (6, 1)] {
            timeline.change_open(position, change);
        }
        let open: Vec<i64> = timeline.chart(60).unwrap().columns.iter().map(|column| column.open).collect();
        assert_eq!(open, [2, 2, 2, 3, 3, 0, 1]);
    }
}
