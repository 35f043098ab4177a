//! A diff's counts, brought up to date step by step, so that they do not depend on the shards.

use abreast_core::diff::{LagChanges, STEPS, bits, steps_of};
use abreast_core::{Side, Sides};
use serde::{Deserialize, Serialize};

use super::shard::{Finding, Played, Work};
use crate::base::timeline::Timeline;
use crate::diff::kind_counts::SetAsideCounts;

/// The counts as of the last step that was judged.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub read: Sides<u64>,
    pub set_aside: SetAsideCounts,
    pub peak_lag: u64,
    lag: u64,
    /// If a report is wanted: the lag over the records read from both feeds.
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

impl Counts {
    pub fn new(wants_report: bool) -> Self {
        Counts { timeline: wants_report.then(Timeline::default), ..Counts::default() }
    }

    /// Goes on from the counts in a checkpoint.
    pub fn restore(&mut self, earlier: Counts) {
        *self = Counts { timeline: self.timeline.take(), lag: 0, ..earlier };
        self.change_lag(self.read.iter().sum(), earlier.lag as i64);
    }

    /// Adds those of a job with other partitions.
    pub fn add_all(&mut self, other: &Counts) {
        self.read = Sides::from_fn(|side| self.read[side] + other.read[side]);
        self.set_aside.merge(&other.set_aside);
        (self.peak_lag, self.lag) = (self.peak_lag + other.peak_lag, self.lag + other.lag);
    }

    /// Brings them up to the end of a round, or to the step of its proof.
    pub(crate) fn add(&mut self, work: &Work, played: &mut Played, proof_step: Option<u64>) {
        let asides =
            played.entered.asides.iter().filter(|aside| proof_step.is_none_or(|step| aside.0 <= step));
        asides.for_each(|&(_, side, aside, records)| self.set_aside.add(aside, side, records));
        let (read_before, mut steps, mut sides) = (self.read.iter().sum::<u64>(), 0, 0);
        if let Work::Records(stretches) = work {
            for (side, stretch) in
                Side::BOTH.into_iter().filter_map(|side| Some((side, stretches[side].as_ref()?)))
            {
                let length = stretch.range.len() as u64;
                self.read[side] += proof_step.map_or(length, |step| (step + 2 - side as u64) / 2);
                (steps, sides) = (2 * length, sides | steps_of(side));
            }
        }
        let (steps, read_by) =
            (proof_step.unwrap_or(steps), |step: u64| read_before + (step >> u32::from(sides != u64::MAX)));
        played.entered.drops.sort_unstable();
        let mut drops = played.entered.drops.iter().peekable();
        for (&LagChanges { rises, level }, first) in played.lag_changes.iter().zip((0..steps).step_by(STEPS))
        {
            let all = sides & (u64::MAX >> (64 - (steps - first).min(64)));
            let (up, down) =
                (u64::from((rises & all).count_ones()), u64::from((!(rises | level) & all).count_ones()));
            let has_drop = drops.peek().is_some_and(|drop| drop.0 < first + STEPS as u64);
            if self.lag + up <= self.peak_lag && !has_drop && self.timeline.is_none() {
                self.lag = self.lag + up - down;
                continue;
            }
            for (bit, step) in bits(all).map(|bit| (bit, first + bit as u64)) {
                let dropped: u64 =
                    std::iter::from_fn(|| drops.next_if(|drop| drop.0 == step)).map(|drop| drop.1).sum();
                let change = 2 * (rises >> bit & 1) + (level >> bit & 1);
                self.change_lag(read_by(step), change as i64 - 1 - dropped as i64);
            }
        }
        // The end of a feed has no steps.
        drops
            .filter(|_| proof_step.is_none())
            .for_each(|&(_, dropped)| self.change_lag(read_before, -(dropped as i64)));
    }

    /// Puts differences on the timeline, where their first records were read.
    pub(crate) fn place<'a>(&mut self, findings: impl Iterator<Item = &'a Finding>) {
        let Some(timeline) = &mut self.timeline else { return };
        for finding in findings {
            let (position, side) = finding.order().1.expect("a difference has a record");
            // The feeds take turns, so as many of the other's records had been read, unless it had ended.
            timeline.count(
                (position + position.min(self.read[side.other()])) as i64,
                finding.difference.reason as usize,
            );
        }
    }

    #[inline(always)]
    fn change_lag(&mut self, read: u64, change: i64) {
        self.lag = self.lag.wrapping_add_signed(change);
        self.peak_lag = self.peak_lag.max(self.lag);
        if let Some(timeline) = &mut self.timeline {
            timeline.change_open(read as i64, change);
        }
    }
}
