//! The checkpoints of jobs that share the partitions of two topics, added up.

use abreast_core::Side;
use abreast_core::join::Tally;

use super::checkpoint::{Checkpoint, Totals};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::MayChange;
use crate::diff::checkpoint as diff;
use crate::diff::{DiffJob, Verdict};
use crate::join::findings::warnings;
use crate::join::{JoinJob, Summary};
use crate::state::Phase;

/// The sum of the [checkpoints](Checkpoint) of a group's tasks, without their records.
pub struct Tasks {
    sum: Checkpoint,
    begun: u32,
    count: u32,
}

impl Tasks {
    /// The first of so many tasks.
    pub fn new(first: Checkpoint, count: u32) -> Self {
        Tasks { sum: first, begun: 1, count }
    }

    /// Adds another. Fails if it is not of the same job.
    pub fn add(&mut self, task: Checkpoint) -> Result<(), Error> {
        let (own, other) = (&mut self.sum.manifest, task.manifest);
        let is_same_job = own.settings.difference(&other.settings, MayChange::BetweenRuns).is_none();
        match (&mut self.sum.totals, task.totals) {
            (Totals::Join(sum), Totals::Join(totals)) if is_same_job => sum.add(*totals),
            (Totals::Diff(sum), Totals::Diff(totals)) if is_same_job => sum.add(*totals),
            _ => {
                return Err(Error::state(
                    &self.sum.directory,
                    "its tasks were begun with different settings",
                ));
            }
        }
        own.partitions.extend(other.partitions);
        own.written_at = own.written_at.min(other.written_at);
        own.phase = if own.phase == other.phase { own.phase } else { Phase::Running };
        self.begun += 1;
        Ok(())
    }

    fn phase(&self) -> Phase {
        if self.begun < self.count { Phase::Running } else { self.sum.manifest.phase }
    }

    /// As [`Checkpoint::tally`].
    pub fn tally(&self) -> Option<&Tally> {
        self.sum.tally()
    }

    /// As [`Checkpoint::to_json`].
    pub fn to_json(&self) -> String {
        self.sum.json_of(self.phase(), Some((self.begun, self.count)))
    }

    /// As [`Checkpoint::describe`].
    pub fn describe(&self) -> String {
        self.sum.description_of(self.phase(), Some((self.begun, self.count)))
    }

    /// What a join's tasks have found, if any has begun. Fails if they have ended, and could use no record of a side.
    pub fn summary(tasks: Option<&Tasks>, job: &JoinJob) -> Result<Summary, Error> {
        let Some(tasks) = tasks else { return Ok(Summary::of_tally(job, Tally::default(), true)) };
        let Totals::Join(totals) = &tasks.sum.totals else { return Err(tasks.of_other_command()) };
        let is_stopped = tasks.phase() != Phase::Ended;
        let unusable = warnings::unusable_side(&totals.tally, totals.passed()).filter(|_| !is_stopped);
        if let Some(side) = unusable
            && let Some(reason) = totals.commonest_reason(side)
        {
            let problem = format!("every {side} record was rejected; the commonest reason: {reason}");
            return Err(Error::new(ErrorKind::Input, problem));
        }
        // No single task can tell these, since each has seen only a part of the sides.
        let mut summary = Summary::of_tally(job, totals.tally.clone(), is_stopped);
        for side in Side::BOTH {
            summary.warnings.extend(warnings::nothing_to_join(&totals.tally, side).filter(|_| !is_stopped));
            let of_side = tasks.sum.manifest.partitions.iter().filter(|saved| saved.side == side);
            let formats = of_side.map(|saved| (saved.name.as_str(), saved.format.as_ref()));
            summary.warnings.extend(warnings::opposite_date_orders(side, formats));
        }
        Ok(summary)
    }

    /// What a diff's tasks have found, if any has begun.
    pub fn verdict(tasks: Option<&Tasks>, job: &DiffJob) -> Result<Verdict, Error> {
        let Some(tasks) = tasks else { return Ok(diff::DiffTotals::default().verdict(job, false)) };
        let Totals::Diff(totals) = &tasks.sum.totals else { return Err(tasks.of_other_command()) };
        Ok(totals.verdict(job, tasks.phase() == Phase::Ended))
    }

    fn of_other_command(&self) -> Error {
        Error::state(&self.sum.directory, format!("it is the state of a {}", self.sum.manifest.command))
    }
}
