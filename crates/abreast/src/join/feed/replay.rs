//! Makes a backfill take the decisions that a live join took by the wall clock.

use abreast_core::Timestamp;
use abreast_format::join::Batch;

use crate::base::error::Result;

use super::stamp::Stamper;
use crate::runtime::TakenCounts;
use crate::runtime::{Decision, Replay};

/// Where the live run was stopped.
pub(crate) struct Stop {
    pub clock: Timestamp,
    /// For each partition.
    taken: Vec<TakenCounts>,
    /// Whether an input goes on beyond that.
    pub has_left_records: bool,
}

/// Gives the stampers their raises.
pub(crate) fn prepare(replay: &Replay, stampers: &mut [Stamper]) -> Result<Option<Stop>> {
    let mut stop = None;
    for decision in &replay.decisions {
        match decision {
            Decision::Raise { partition, timed, clock } => {
                stampers[replay.numbers[partition]].raises.push_back((*timed, *clock));
            }
            Decision::StopJoin { clock, taken: logged } => {
                let mut taken = vec![TakenCounts::default(); stampers.len()];
                let known = logged
                    .iter()
                    .filter_map(|(source, counts)| Some((*replay.numbers.get(source)?, *counts)));
                known.for_each(|(partition, counts)| taken[partition] = counts);
                stop = Some(Stop { clock: *clock, taken, has_left_records: false });
            }
            _ => return Err(Replay::of_other_command()),
        }
    }
    stampers.iter_mut().for_each(Stamper::raise_as_logged);
    Ok(stop)
}

impl Stop {
    /// Drops from a partition's next batch what the live run never took. Returns whether there was any.
    pub fn cut(&mut self, partition: usize, so_far: TakenCounts, batch: &mut Batch) -> bool {
        let all = self.taken[partition];
        let room = TakenCounts {
            timed: all.timed - so_far.timed,
            rejected: all.rejected - so_far.rejected,
            filtered: all.filtered - so_far.filtered,
        };
        let is_cut = batch.entries.len() as u64 > room.timed
            || batch.rejections.len() as u64 > room.rejected
            || batch.filtered > room.filtered;
        batch.entries.truncate(room.timed as usize);
        batch.rejections.truncate(room.rejected as usize);
        batch.filtered = batch.filtered.min(room.filtered);
        self.has_left_records |= is_cut;
        is_cut
    }

    /// Whether a partition that has ended had all that the live run took.
    pub fn was_reached(&self, partition: usize, taken: TakenCounts) -> bool {
        self.taken[partition] == taken
    }
}
