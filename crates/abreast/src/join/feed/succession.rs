//! Under `--at-end keep`, which of the files that have ended go on holding the clock.
//!
//! A side's files may run beside each other in time, as those of several hosts do, and then the next run may
//! continue any of them. Or they follow each other, as hourly files do, and then only the last one matters.
//! Holding the clock only delays rows, and letting it go can make records late, so that needs good evidence.

use abreast_core::{Side, Sides, Timestamp};

use super::clock::JoinClock;
use super::stamp::Stamper;
use crate::join::plan::JoinPlan;

pub(crate) struct Succession {
    /// For each partition, the latest time at which a file begins that seems to follow it.
    next_start: Vec<Timestamp>,
    is_sequential: Sides<bool>,
}

/// So many files in a row must each begin later than the one before.
const LEAST_IN_A_ROW: usize = 3;

impl Succession {
    /// `first_times` has what the probe found.
    pub fn new(plan: &JoinPlan, stampers: &[Stamper], first_times: &[Option<Timestamp>]) -> Self {
        let mut next_start = vec![Timestamp::START; stampers.len()];
        let may_be_sequential = |&side: &Side| {
            !plan.mapping.is_parallel[side] && !plan.partitions.abilities(side).has_parallel_partitions
        };
        for side in Side::BOTH.into_iter().filter(may_be_sequential) {
            let first = |number: usize| Some((number, stampers[number].first.or(first_times[number])?));
            let (finished, own): (Vec<_>, Vec<_>) =
                plan.partitions.of_side(side).partition(|&number| plan.partitions[number].is_spent);
            let starts = Vec::from_iter(
                own.into_iter().filter_map(first).filter(|&(_, first)| first != Timestamp::END),
            );
            for rising in
                starts.chunk_by(|one, next| one.1 < next.1).filter(|rising| rising.len() >= LEAST_IN_A_ROW)
            {
                let (last, others) = rising.split_last().expect("it has several");
                others.iter().for_each(|&(number, _)| next_start[number] = last.1);
            }
            // What an earlier run has finished with is followed by any file of this one that begins after it.
            let latest = starts.iter().map(|&(_, first)| first).max().unwrap_or(Timestamp::START);
            finished.into_iter().for_each(|number| next_start[number] = latest);
        }
        Succession { next_start, is_sequential: Sides::default() }
    }

    /// Takes the end of a partition.
    pub fn end(
        &mut self,
        (partition, side): (usize, Side),
        plan: &JoinPlan,
        stampers: &[Stamper],
        clock: &mut JoinClock,
    ) {
        let (watermark, next_start) = (stampers[partition].watermark.get(), self.next_start[partition]);
        let is_empty = |partition: usize| stampers[partition].first.is_none();
        if is_empty(partition) && self.is_sequential[side] {
            clock.finish(partition);
        } else if is_empty(partition) || next_start == Timestamp::START || next_start < watermark {
            clock.rest(partition, watermark);
        } else {
            self.is_sequential[side] = true;
            let empty: Vec<_> = clock
                .resting()
                .filter(|&each| plan.partitions[each].side == side && is_empty(each))
                .collect();
            empty.into_iter().chain([partition]).for_each(|each| clock.finish(each));
        }
    }
}
