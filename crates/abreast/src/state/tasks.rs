//! The checkpoints of jobs that share the partitions of two topics, added up.

use abreast_core::Side;
use abreast_core::join::Tally;

use super::inspect::Totals;
use super::{Checkpoint, Phase};
use crate::error::{Error, ErrorKind};
use crate::{DiffJob, JoinJob, Summary, Verdict};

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
        let is_same_job = own.bearing_on_rows().eq(other.bearing_on_rows());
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

    /// What the tasks of this join have found. Fails if they have ended, and could use no record of a side.
    pub fn summary(&self, job: &JoinJob) -> Result<Summary, Error> {
        let Totals::Join(totals) = &self.sum.totals else { return Err(self.of_other_command()) };
        let is_stopped = self.phase() != Phase::Ended;
        for side in Side::BOTH {
            let ledger = &totals.tally.ledger[side];
            if let Some(reason) =
                totals.commonest_reason(side).filter(|_| !is_stopped && ledger.rejected == ledger.read)
            {
                return Err(Error::new(
                    ErrorKind::Input,
                    format!("every {side} record was rejected, as a rule because {reason}"),
                ));
            }
        }
        Ok(Summary::of_tally(job, totals.tally.clone(), is_stopped))
    }

    /// What the tasks of this diff have found.
    pub fn verdict(&self, job: &DiffJob) -> Result<Verdict, Error> {
        let Totals::Diff(totals) = &self.sum.totals else { return Err(self.of_other_command()) };
        Ok(totals.verdict(job, self.phase() == Phase::Ended))
    }

    fn of_other_command(&self) -> Error {
        Error::state(&self.sum.directory, format!("it is the state of a {}", self.sum.manifest.command))
    }
}
