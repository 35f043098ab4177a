//! Sees to what a job does now and then, apart from its records: checkpoints, metrics and stopping.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{ClockLog, Decision, Live, Metrics, Source};
use crate::error::Result;
use crate::input::Partitions;
use crate::out_dir::withdraw_summary;
use crate::state::{Leftover, Phase, Store};
use crate::storage::{Appender, Disk, Storage, at, parent};
use crate::{AtEnd, Progress};

const METRICS_EVERY: Duration = Duration::from_millis(250);

/// What a pipeline is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Run,
    /// Take nothing more, and come to rest for a checkpoint.
    Pause,
    /// The same, for good.
    Stop,
}

/// How a run has come to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Stopped,
    /// With the end of its inputs.
    At(AtEnd),
}

impl Ending {
    pub fn phase(self) -> Phase {
        match self {
            Ending::Stopped => Phase::Running,
            Ending::At(AtEnd::Keep) => Phase::Kept,
            Ending::At(AtEnd::Expire) => Phase::Ended,
        }
    }
}

pub(crate) struct Overseer {
    pub store: Option<Store>,
    pub log: ClockLog,
    pub pace: Pace,
    progress: Progress,
    metrics_due: Instant,
    /// The job's count of changes at the last checkpoint.
    saved_changes: u64,
}

impl Overseer {
    pub fn new(store: Option<Store>, progress: &Progress) -> Self {
        let (log, progress) = (ClockLog::default(), progress.clone());
        Overseer { store, log, pace: Pace::Run, progress, metrics_due: Instant::now(), saved_changes: 0 }
    }

    pub fn storage(&self) -> Arc<dyn Storage> {
        self.store.as_ref().map_or_else(|| Arc::new(Disk) as _, |store| Arc::clone(&store.state.storage))
    }

    /// Whether the state shows that the run has been done already, so that no row is to be written.
    pub fn is_done_already(&self) -> bool {
        self.store.as_ref().is_some_and(Store::is_done_already)
    }

    pub fn leftover(&self) -> Leftover {
        self.store.as_ref().map_or(Leftover::All, Store::leftover)
    }

    /// Makes the first changes outside the state. Call it when nothing is left to refuse.
    pub fn begin(&mut self, live: &Live, out: Option<&Path>, partitions: &Partitions) -> Result<()> {
        if self.is_done_already() {
            return Ok(());
        }
        let storage = self.storage();
        withdraw_summary(&*storage, out)?;
        if let Some(path) = &live.clock_log {
            at(path, storage.create_directory(parent(path)))?;
            let length = self.store.as_ref().map_or(0, |store| store.kept().clock_log);
            self.log.0 = Some(Appender::open(&storage, path, length, self.store.is_some())?);
        }
        let mut read = partitions.iter().filter(|partition| !partition.is_spent());
        read.try_for_each(|partition| self.log.write(|| Decision::Found(Source::of(partition))))
    }

    /// Brings the pace up to date. `changes` counts up whenever there is something new to save.
    pub fn look(&mut self, now: Instant, changes: u64) -> Result<()> {
        if self.progress.is_stopping() {
            self.pace = Pace::Stop;
        } else if let Some(store) = self.store.as_mut().filter(|_| self.pace == Pace::Run)
            && store.is_due(now, changes - self.saved_changes)?
        {
            self.pace = Pace::Pause;
        }
        Ok(())
    }

    /// Hears that the checkpoint has been taken.
    pub fn go_on(&mut self, changes: u64) {
        (self.pace, self.saved_changes) = (Pace::Run, changes);
    }

    /// Whether a run that begins takes a checkpoint first: one that follows files must know which they were,
    /// and one on topics where those began and ended.
    pub fn saves_first(&self, live: &Live, partitions: &Partitions) -> bool {
        let has_keeper = self.store.as_ref().is_some_and(|store| store.state.keeper.is_some());
        (live.follow || has_keeper || partitions.iter().any(|each| each.topic().is_some()))
            && !self.is_done_already()
            && self.store.as_ref().is_some_and(|store| store.earlier.is_none() || store.is_next_run)
    }

    /// Waits for that one.
    pub fn commit_first(&mut self) -> Result<()> {
        self.store.iter_mut().try_for_each(|store| store.wait().map(|()| store.hasten()))
    }

    /// Whether the end of a run needs a checkpoint.
    pub fn has_to_save(&self) -> bool {
        self.store.is_some() && !self.is_done_already()
    }

    /// Whether to [`publish`](Self::publish) now.
    pub fn wants_metrics(&mut self, now: Instant) -> bool {
        let is_due = self.progress.wants_metrics() && now >= self.metrics_due;
        if is_due {
            self.metrics_due = now + METRICS_EVERY;
        }
        is_due
    }

    pub fn publish(&self, metrics: Metrics) {
        self.progress.publish(metrics);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let checkpoint = self.store.as_ref().filter(|_| self.pace == Pace::Run).and_then(Store::deadline);
        checkpoint.into_iter().chain(self.progress.wants_metrics().then_some(self.metrics_due)).min()
    }
}
