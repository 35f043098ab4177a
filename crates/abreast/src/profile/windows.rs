//! Predicts what a join would count under each of several windows.
//!
//! It counts pairs and never lists them, so a heavy key costs no more than its records. Tests hold the
//! counts against the join itself.

use std::ops::Range;

use abreast_core::join::{Cardinality, Window};
use abreast_core::{Side, Sides, Span, Timestamp};

use super::sample::{Bucket, Kept, Sample, by_key};
use crate::base::resources::Budget;
use crate::base::scheduler::fold_in_parallel;

/// Open records are counted at every record's time up to this many, and beyond it at a few of them.
const ALL_PROBES: usize = 500_000;
const FEW_PROBES: usize = 8_192;

/// The instants at which open records are counted: the times of records, so that bursts get their share.
pub(super) struct Probes {
    times: Vec<Timestamp>,
    /// How many records of the sample each stands for.
    stride: usize,
}

impl Probes {
    pub fn new(sample: &Sample, windows: usize, budget: &Budget) -> Self {
        let affordable = budget.memory / 8 / (budget.threads * windows * size_of::<i64>()).max(1);
        let wanted = if sample.len() <= ALL_PROBES { ALL_PROBES } else { FEW_PROBES };
        // An odd stride does not take one side only of keys that have a record of each.
        let stride = sample.len().div_ceil(wanted.min(affordable).max(256)) | 1;
        let records = sample.buckets.iter().flat_map(|bucket| &bucket.records);
        let mut times: Vec<Timestamp> = records.step_by(stride).map(|record| record.time).collect();
        times.sort_unstable();
        Probes { times, stride }
    }

    /// About the most records of the sample that lie within a stretch of this length.
    pub fn most_within(&self, span: Span) -> u64 {
        let within = |(nth, &time): (usize, &Timestamp)| self.first_after(time + span) - nth;
        (self.times.iter().enumerate().map(within).max().unwrap_or(0) * self.stride) as u64
    }

    #[inline]
    fn first_after(&self, time: Timestamp) -> usize {
        self.times.partition_point(|&probe| probe <= time)
    }
}

/// Counts in the sample.
#[derive(Clone, Debug, Default)]
pub(super) struct Prediction {
    pub pairs: u64,
    pub unmatched: Sides<u64>,
    /// By how much the open records change at each probe.
    changes: Vec<i64>,
}

impl Prediction {
    pub fn peak_open(&self) -> u64 {
        let open =
            self.changes.iter().scan(0, |open, change| Some(*open + change).inspect(|next| *open = *next));
        open.max().unwrap_or(0) as u64
    }

    #[inline]
    fn hold(&mut self, from: usize, until: usize) {
        self.changes[from] += 1;
        self.changes[until.max(from)] -= 1;
    }
}

/// A record's time, and the first probe that is not before it.
#[derive(Clone, Copy)]
struct Timed {
    time: Timestamp,
    probe: usize,
}

/// A join of one key's records under one window.
struct Trial<'a> {
    records: &'a Sides<Vec<Timed>>,
    window: Window,
    probes: &'a Probes,
    prediction: &'a mut Prediction,
}

impl Trial<'_> {
    #[inline]
    fn hold_to_its_reach(&mut self, side: Side, record: Timed) {
        self.prediction.hold(record.probe, self.probes.first_after(record.time + self.window.reach(side)));
    }

    #[inline]
    fn leave_unmatched(&mut self, side: Side, record: Timed) {
        self.prediction.unmatched[side] += 1;
        self.hold_to_its_reach(side, record);
    }

    /// A record that is in one pair at most is held until its partner comes. At one instant, lefts go first.
    #[inline]
    fn hold_until(&mut self, side: Side, record: Timed, partner: Timed) {
        let is_at_once = side == Side::Left && partner.time == record.time;
        self.prediction.hold(
            record.probe,
            if is_at_once { self.probes.first_after(record.time) } else { partner.probe },
        );
    }

    #[inline]
    fn one_to_one(&mut self) {
        let (mut lefts, mut rights) = (&self.records[Side::Left][..], &self.records[Side::Right][..]);
        while let ([left, later_lefts @ ..], [right, later_rights @ ..]) = (lefts, rights) {
            let delay = right.time - left.time;
            if delay > self.window.upper() {
                self.leave_unmatched(Side::Left, *left);
                lefts = later_lefts;
            } else if delay < self.window.lower() {
                self.leave_unmatched(Side::Right, *right);
                rights = later_rights;
            } else {
                self.prediction.pairs += 1;
                if delay < Span::ZERO {
                    self.hold_until(Side::Right, *right, *left)
                } else {
                    self.hold_until(Side::Left, *left, *right)
                }
                (lefts, rights) = (later_lefts, later_rights);
            }
        }
        lefts.iter().for_each(|&left| self.leave_unmatched(Side::Left, left));
        rights.iter().for_each(|&right| self.leave_unmatched(Side::Right, right));
    }

    fn many_to_many(&mut self) {
        for side in Side::BOTH {
            for &record in &self.records[side] {
                let others = self.candidates(side, record).len() as u64;
                self.prediction.pairs += if side == Side::Left { others } else { 0 };
                self.hold_for_more(side, record, others > 0);
            }
        }
    }

    /// Each record of the `exclusive` side takes the newest candidate that came before it, or else the next.
    fn one_to_many(&mut self, exclusive: Side) {
        let others = &self.records[exclusive.other()];
        // Later records never take an earlier candidate, so those before this one are done with.
        let mut undecided = 0;
        for &record in &self.records[exclusive] {
            let candidates = self.candidates(exclusive, record);
            if candidates.is_empty() {
                self.leave_unmatched(exclusive, record);
                continue;
            }
            let is_before = |other: &Timed| (other.time, exclusive.other()) < (record.time, exclusive);
            let taken = candidates.start + others[candidates].partition_point(is_before).saturating_sub(1);
            self.prediction.pairs += 1;
            self.hold_until(exclusive, record, others[taken]);
            (undecided..=taken)
                .for_each(|nth| self.hold_for_more(exclusive.other(), others[nth], nth == taken));
            undecided = undecided.max(taken + 1);
        }
        others[undecided..].iter().for_each(|&other| self.leave_unmatched(exclusive.other(), other));
    }

    /// A record that may be in many pairs is held for as long as another can come.
    #[inline]
    fn hold_for_more(&mut self, side: Side, record: Timed, is_paired: bool) {
        if !is_paired {
            self.leave_unmatched(side, record);
        } else if side == Side::Left || self.window.reach(side) > Span::ZERO {
            self.hold_to_its_reach(side, record);
        }
    }

    #[inline]
    fn candidates(&self, side: Side, record: Timed) -> Range<usize> {
        candidates(&self.records[side.other()], |other| other.time, side, record.time, self.window)
    }
}

/// The places of those of the other side's records that a record at this time can pair with.
#[inline]
fn candidates<T>(
    others: &[T],
    time_of: impl Fn(&T) -> Timestamp,
    side: Side,
    time: Timestamp,
    window: Window,
) -> Range<usize> {
    let first = others.partition_point(|other| time_of(other) < time - window.reach(side.other()));
    first..first + others[first..].partition_point(|other| time_of(other) <= time + window.reach(side))
}

fn split<T>(records: &[Kept], sides: &mut Sides<Vec<T>>, convert: impl Fn(Timestamp) -> T) {
    Side::BOTH.into_iter().for_each(|side| sides[side].clear());
    records.iter().for_each(|record| sides[record.side].push(convert(record.time)));
}

/// The narrowest cardinality under which no record has to choose among candidates.
pub(super) fn cardinality(sample: &Sample, window: Window, budget: &Budget) -> Cardinality {
    let look = |(has_several, times): &mut (Sides<bool>, Sides<Vec<Timestamp>>), bucket: &Bucket| {
        for records in by_key(&bucket.records).filter(|records| records.len() > 2) {
            split(records, times, |time| time);
            for side in Side::BOTH {
                let several = |&time: &Timestamp| {
                    candidates(&times[side.other()], |&other| other, side, time, window).len() > 1
                };
                has_several[side] = has_several[side] || times[side].iter().any(several);
            }
        }
    };
    let sums = fold_in_parallel(budget, "windows", sample.buckets.iter(), Default::default, look);
    let [several_rights, several_lefts] =
        Side::BOTH.map(|side| sums.iter().any(|(has_several, _)| has_several[side]));
    cardinality_of(several_lefts, several_rights)
}

pub(super) fn cardinality_of(several_lefts: bool, several_rights: bool) -> Cardinality {
    match (several_lefts, several_rights) {
        (false, false) => Cardinality::OneToOne,
        (false, true) => Cardinality::OneToMany,
        (true, false) => Cardinality::ManyToOne,
        (true, true) => Cardinality::ManyToMany,
    }
}

/// A prediction for each window.
pub(super) fn predict(
    sample: &Sample,
    windows: &[Window],
    cardinality: Cardinality,
    probes: &Probes,
    budget: &Budget,
) -> Vec<Prediction> {
    let none = Prediction { changes: vec![0; probes.times.len() + 1], ..Prediction::default() };
    let try_all = |(predictions, times): &mut (Vec<Prediction>, Sides<Vec<Timed>>), bucket: &Bucket| {
        for records in by_key(&bucket.records) {
            split(records, times, |time| Timed {
                time,
                probe: probes.times.partition_point(|&probe| probe < time),
            });
            for (&window, prediction) in windows.iter().zip(&mut *predictions) {
                let mut trial = Trial { records: times, window, probes, prediction };
                match Side::BOTH.map(|side| cardinality.is_exclusive(side)) {
                    [true, true] => trial.one_to_one(),
                    [true, false] => trial.one_to_many(Side::Left),
                    [false, true] => trial.one_to_many(Side::Right),
                    [false, false] => trial.many_to_many(),
                }
            }
        }
    };
    let start = || (vec![none.clone(); windows.len()], Sides::default());
    let mut sums = fold_in_parallel(budget, "windows", sample.buckets.iter(), start, try_all)
        .into_iter()
        .map(|(sum, _)| sum);
    let mut totals = sums.next().unwrap_or_default();
    for sum in sums {
        for (total, other) in totals.iter_mut().zip(sum) {
            total.pairs += other.pairs;
            Side::BOTH.into_iter().for_each(|side| total.unmatched[side] += other.unmatched[side]);
            total.changes.iter_mut().zip(other.changes).for_each(|(total, change)| *total += change);
        }
    }
    totals
}
