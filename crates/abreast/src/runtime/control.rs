//! Drives a job's stages, and sees to what happens now and then apart from records: checkpoints, the status and
//! stopping.

use std::time::{Duration, Instant};

use super::clock_log::ClockLog;
use super::job::{Directive, Stages, Step};
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::base::scheduler::{Next, Pipeline, Worker, earliest};
use crate::base::storage::Unsynced;
use crate::state::{Phase, Snapshot, Store};

/// How often the status is renewed, once somebody watches it.
const STATUS_EVERY: Duration = Duration::from_millis(250);

pub(super) struct RunControl<S> {
    pub stages: S,
    pub store: Option<Store>,
    pub log: ClockLog,
    directive: Directive,
    progress: Progress,
    status_due: Instant,
    /// The stages' count of changes at the last checkpoint.
    saved_changes: u64,
}

impl<'a, S: Stages<'a>> Pipeline<'a> for RunControl<S> {
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        loop {
            let now = Instant::now();
            self.update_directive(now)?;
            self.publish_status(now);
            match self.stages.step(worker, self.directive, &mut self.log)? {
                Step::Run(task) => {
                    return Ok(Next::Run(task.within(|control: &mut Self| &mut control.stages)));
                }
                Step::Wait(deadline) => return Ok(Next::Wait(earliest([deadline, self.deadline()]))),
                Step::Done => return Ok(Next::Done),
                Step::Paused => {
                    self.checkpoint(Phase::Running)?;
                    self.directive = Directive::Run;
                    self.saved_changes = self.stages.changes();
                }
            }
        }
    }
}

impl<'a, S: Stages<'a>> RunControl<S> {
    pub fn new(stages: S, store: Option<Store>, progress: &Progress) -> Self {
        RunControl {
            stages,
            store,
            log: ClockLog::default(),
            directive: Directive::Run,
            progress: progress.clone(),
            status_due: Instant::now(),
            saved_changes: 0,
        }
    }

    /// Writes a checkpoint if the job has a state, and starts to commit it. The stages must be at rest.
    pub fn checkpoint(&mut self, phase: Phase) -> Result<()> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let mut unsynced = Unsynced::default();
        let written = self.stages.sink().secure(phase != Phase::Running, &mut unsynced)?;
        let snapshot = Snapshot {
            phase,
            partitions: self.stages.saved_partitions(),
            is_closed: self.stages.closed_sides(),
            written,
            clock_log_length: self.log.secure(&mut unsynced),
            unsynced,
        };
        store.write(snapshot, |frames| self.stages.save(frames))
    }

    fn update_directive(&mut self, now: Instant) -> Result<()> {
        if self.progress.is_stopping() {
            self.directive = Directive::Stop;
        } else if self.directive == Directive::Run
            && let Some(store) = &mut self.store
            && store.is_due(now, self.stages.changes() - self.saved_changes)?
        {
            self.directive = Directive::Pause;
        }
        Ok(())
    }

    fn publish_status(&mut self, now: Instant) {
        if self.progress.wants_metrics() && now >= self.status_due {
            self.status_due = now + STATUS_EVERY;
            if let Some(status) = self.stages.status() {
                self.progress.publish(status);
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let checkpoint =
            self.store.as_ref().filter(|_| self.directive == Directive::Run).and_then(Store::deadline);
        earliest([checkpoint, self.progress.wants_metrics().then_some(self.status_due)])
    }
}
