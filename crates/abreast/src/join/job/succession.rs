//! Under `--at-end keep`, which of the files that have ended go on holding the clock.
//!
//! A side's files may run beside each other in time, as those of several hosts do, and then the next run may
//! continue any of them. Or they follow each other, as hourly files do, and then only the last one matters.

use abreast_core::{Side, Sides, Timestamp};

use super::clock::JoinClock;
use super::plan::Plan;
use super::stamp::Stamper;

pub(super) struct Succession {
    /// For each partition, the latest time at which one of its side's later files begins.
    next_start: Vec<Timestamp>,
    is_sequential: Sides<bool>,
}

impl Succession {
    /// `first_times` has what the probe found.
    pub fn new(plan: &Plan, stampers: &[Stamper], first_times: &[Option<Timestamp>]) -> Self {
        let (mut next_start, mut latest) =
            (vec![Timestamp::START; stampers.len()], Sides::from_fn(|_| Timestamp::START));
        for (partition, stamper) in stampers.iter().enumerate().rev() {
            let side = plan.partitions[partition].side;
            next_start[partition] = latest[side];
            let first = stamper.first.or(first_times[partition]).filter(|&first| first != Timestamp::END);
            latest[side] = first
                .filter(|_| !plan.lineup.is_parallel[side])
                .map_or(latest[side], |first| first.max(latest[side]));
        }
        Succession { next_start, is_sequential: Sides::default() }
    }

    /// Takes the end of a partition.
    pub fn end(
        &mut self,
        (partition, side): (usize, Side),
        plan: &Plan,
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
