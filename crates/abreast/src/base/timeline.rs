//! Counts along an axis of time or of records, in bounded memory.
//!
//! Only bins that have something are kept, and all are doubled in width when they are too many. So the
//! result does not depend on the order of counting, nor on how that was shared out.

use std::collections::BTreeMap;

use abreast_core::join::Kind;

const MAX_BINS: usize = 4_096;

/// How many series can be counted apart: one for each kind of a join's rows, which outnumber a diff's.
const SERIES: usize = Kind::ALL.len();

/// A bin this many times the width of the rest away from them is left off a chart, if it has next to nothing.
const FAR: i128 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bin {
    pub counts: [u64; SERIES],
    /// By how much what is open has changed; in a [`Chart`], the most that was open at the end of a bin.
    pub open: i64,
}

impl Bin {
    fn add(&mut self, other: Bin) {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
        self.open += other.open;
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    /// A bin is two to this power wide.
    shift: u32,
    bins: BTreeMap<i64, Bin>,
    /// The bin that was counted in last, until another is.
    current: Option<(i64, Bin)>,
}

/// Columns of equal width, with no gaps.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Chart {
    pub start: i64,
    pub column_width: i64,
    pub columns: Vec<Bin>,
    /// How many counts lay too far out to be shown.
    pub left_off: u64,
}

impl Timeline {
    #[inline]
    fn bin(&mut self, at: i64) -> &mut Bin {
        if self.current.as_ref().is_none_or(|&(number, _)| number != at >> self.shift) {
            self.settle();
        }
        &mut self.current.get_or_insert((at >> self.shift, Bin::default())).1
    }

    #[inline]
    pub fn count(&mut self, at: i64, series: usize) {
        self.bin(at).counts[series] += 1;
    }

    #[inline]
    pub fn change_open(&mut self, at: i64, change: i64) {
        if change != 0 {
            self.bin(at).open += change;
        }
    }

    fn settle(&mut self) {
        self.current
            .take()
            .into_iter()
            .for_each(|(number, bin)| self.bins.entry(number).or_default().add(bin));
        while self.bins.len() > MAX_BINS {
            self.widen_to(self.shift + 1);
        }
    }

    fn widen_to(&mut self, shift: u32) {
        for (number, bin) in std::mem::take(&mut self.bins) {
            self.bins.entry(number >> (shift - self.shift)).or_default().add(bin);
        }
        self.shift = shift;
    }

    pub fn add(&mut self, mut other: Timeline) {
        [&mut *self, &mut other].into_iter().for_each(Timeline::settle);
        let shift = self.shift.max(other.shift);
        [&mut *self, &mut other].into_iter().for_each(|timeline| timeline.widen_to(shift));
        other.bins.into_iter().for_each(|(number, bin)| self.bins.entry(number).or_default().add(bin));
        self.settle();
    }

    /// Up to `most` columns; `None` if nothing has been counted.
    pub(crate) fn chart(mut self, most: usize) -> Option<Chart> {
        self.settle();
        let bins = Vec::from_iter(self.bins);
        let weight = |bins: &[(i64, Bin)]| bins.iter().flat_map(|(_, bin)| bin.counts).sum::<u64>();
        let (first, last) = bulk(&bins, weight(&bins) / 100)?;
        let per_column = (bins[last].0.abs_diff(bins[first].0) / most as u64 + 1) as i64;
        let column_of = |number: i64| (number.abs_diff(bins[first].0) / per_column as u64) as usize;
        let (mut columns, mut open) =
            (Vec::<Bin>::new(), bins[..first].iter().map(|(_, bin)| bin.open).sum());
        for &(number, bin) in &bins[first..=last] {
            let column = column_of(number);
            columns.resize(columns.len().max(column), Bin { open, ..Bin::default() });
            columns.resize(column + 1, Bin::default());
            let column = &mut columns[column];
            open += bin.open;
            column.add(Bin { open: (open - column.open).max(0), ..bin });
        }
        let (start, left_off) =
            (bins[first].0 << self.shift, weight(&bins[..first]) + weight(&bins[last + 1..]));
        Some(Chart { start, column_width: per_column.saturating_mul(1 << self.shift), columns, left_off })
    }
}

/// The first and the last bin to show. Up to `spare` counts at each end may be left off, if they are far out.
fn bulk(bins: &[(i64, Bin)], spare: u64) -> Option<(usize, usize)> {
    let within_spare = |bins: &mut dyn Iterator<Item = &(i64, Bin)>| {
        let sums = bins.scan(0, |sum, (_, bin)| {
            Some(*sum + bin.counts.iter().sum::<u64>()).inspect(|next| *sum = *next)
        });
        sums.take_while(|&sum| sum <= spare).count()
    };
    let (first, past_last) =
        (within_spare(&mut bins.iter()), bins.len() - within_spare(&mut bins.iter().rev()));
    if first >= past_last {
        return Some((0, bins.len().checked_sub(1)?));
    }
    let place = |nth: usize| i128::from(bins[nth].0);
    let reach = FAR * (place(past_last - 1) - place(first) + 1);
    let is_near =
        |&nth: &usize| place(nth) >= place(first) - reach && place(nth) <= place(past_last - 1) + reach;
    Some(((0..bins.len()).find(is_near)?, (0..bins.len()).rfind(is_near)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_does_not_depend_on_who_counted_and_leaves_off_only_what_is_far_out() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let spread = 1 << rng.u32(4..50);
            let mut all: Vec<i64> =
                (0..10_000).map(|_| rng.i64(-spread..spread)).chain([i64::MIN, i64::MAX]).collect();
            let (mut whole, mut parts) = (Timeline::default(), [Timeline::default(), Timeline::default()]);
            all.iter().for_each(|&at| whole.count(at, 1));
            all.sort();
            all.iter().for_each(|&at| parts[usize::from(rng.u8(..) < 20)].count(at, 1));
            assert!(whole.bins.len() <= MAX_BINS);
            let [mut sum, other] = parts;
            sum.add(other);
            let chart = whole.chart(60).unwrap();
            assert!((30..=60).contains(&chart.columns.len()), "seed {seed}");
            assert_eq!(
                (chart.columns.iter().map(|column| column.counts[1]).sum::<u64>(), chart.left_off),
                (10_000, 2)
            );
            assert_eq!(sum.chart(60), Some(chart), "seed {seed}");
        }
    }

    #[test]
    fn what_is_open_is_carried_over_columns_where_nothing_happens() {
        let mut timeline = Timeline::default();
        [(0, 2), (3, 1), (5, -3), (6, 1)]
            .into_iter()
            .for_each(|(at, change)| timeline.change_open(at, change));
        let open: Vec<i64> = timeline.chart(60).unwrap().columns.iter().map(|column| column.open).collect();
        assert_eq!(open, [2, 2, 2, 3, 3, 0, 1]);
    }
}
