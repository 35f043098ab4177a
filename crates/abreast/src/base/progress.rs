//! What other threads can see of a running job, and tell it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::locks::locked;
use super::metrics::Metrics;
use super::scheduler::Signal;
use super::status::Status;

/// How many notices wait to be taken. Later ones are dropped.
const MAX_NOTICES: usize = 100;

/// A job that has not renewed its metrics for this long, or has been in one write, is not healthy.
const STALLED_AFTER: Duration = Duration::from_secs(60);

/// Watches a job, and can stop it. Clones of a `Progress` watch the same job, while a clone of a job gets a
/// `Progress` of its own.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<ProgressState>);

#[derive(Debug, Default)]
struct ProgressState {
    read: AtomicU64,
    /// Zero while unknown.
    total: AtomicU64,
    is_stopping: AtomicBool,
    wants_metrics: AtomicBool,
    signal: Signal,
    stages: Mutex<Vec<(&'static str, Duration)>>,
    notices: Mutex<Vec<String>>,
    published: Mutex<Published>,
    /// Those of its tasks that are still watched, by their numbers.
    tasks: Mutex<BTreeMap<u32, Weak<ProgressState>>>,
    /// What it is a task of.
    whole: Option<Progress>,
}

#[derive(Debug, Default)]
struct Published {
    status: Option<(Instant, Status)>,
    /// When the state was last known to be up to date.
    checkpointed_at: Option<Instant>,
    writing_since: Option<Instant>,
}

impl Progress {
    /// A watcher for one of several jobs that this one stands for. That job can be stopped by itself; its
    /// notices, metrics and health show here.
    pub fn of_task(&self, task: u32) -> Progress {
        let shared = Arc::new(ProgressState { whole: Some(self.clone()), ..ProgressState::default() });
        locked(&self.0.tasks).insert(task, Arc::downgrade(&shared));
        shared.is_stopping.fetch_or(self.is_stopping(), Relaxed);
        shared.wants_metrics.fetch_or(self.wants_metrics(), Relaxed);
        Progress(shared)
    }

    fn tasks(&self) -> Vec<(u32, Progress)> {
        let watched =
            |(&task, shared): (&u32, &Weak<ProgressState>)| Some((task, Progress(shared.upgrade()?)));
        locked(&self.0.tasks).iter().filter_map(watched).collect()
    }

    /// The bytes of input read so far. A file that is read twice counts twice.
    pub fn bytes_read(&self) -> u64 {
        self.0.read.load(Relaxed)
    }

    /// How many there will be in all, unless an input is live.
    pub fn bytes_total(&self) -> Option<u64> {
        Some(self.0.total.load(Relaxed)).filter(|&total| total > 0)
    }

    /// Once the job has ended, how long its threads spent in each stage. The stages may change.
    pub fn stage_times(&self) -> Vec<(&'static str, Duration)> {
        locked(&self.0.stages).clone()
    }

    /// Asks a join or a diff to stop: it writes the rows that are due, takes a checkpoint if it has a
    /// state, and returns with what is open. A profile fails. Any later job with this watcher stops at once.
    pub fn stop(&self) {
        self.0.is_stopping.store(true, Relaxed);
        self.0.signal.wake();
        self.tasks().iter().for_each(|(_, task)| task.stop());
    }

    /// Whether it has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.0.is_stopping.load(Relaxed)
    }

    /// Has something to tell people.
    pub fn notify(&self, notice: String) {
        let mut notices = locked(&self.0.whole.as_ref().unwrap_or(self).0.notices);
        if notices.len() < MAX_NOTICES {
            notices.push(notice);
        }
    }

    /// What the job has had to tell people since the last call, such as which partition holds the clock.
    /// The texts may quote the data.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.0.notices))
    }

    /// The job's metrics in Prometheus's text format. A job gathers them only once this has been called.
    pub fn metrics(&self) -> String {
        let mut metrics = self.own_metrics();
        self.tasks().iter().for_each(|(number, task)| metrics.add_task(*number, task.own_metrics()));
        metrics.into_text()
    }

    fn own_metrics(&self) -> Metrics {
        if !self.0.wants_metrics.swap(true, Relaxed) {
            self.0.signal.wake();
        }
        let published = locked(&self.0.published);
        let mut metrics =
            published.status.as_ref().map(|(_, status)| Metrics::from(status)).unwrap_or_default();
        let read = self.0.whole.is_none().then(|| ([], self.bytes_read()));
        metrics.counter("input_bytes_total", "Bytes of input read by this process.", read);
        let age = published.checkpointed_at.map(|at| ([], at.elapsed().as_secs_f64()));
        metrics.gauge("checkpoint_age_seconds", "Time since the state was last up to date.", age);
        metrics
    }

    /// False if a job that gathers [metrics](Self::metrics) has been unable to go on for a minute, as when
    /// nothing reads its output.
    pub fn is_healthy(&self) -> bool {
        let Published { status, writing_since, .. } = &*locked(&self.0.published);
        status.iter().map(|(at, _)| at).chain(writing_since).all(|at| at.elapsed() < STALLED_AFTER)
            && self.tasks().iter().all(|(_, task)| task.is_healthy())
    }

    pub(crate) fn writing<T>(&self, write: impl FnOnce() -> T) -> T {
        locked(&self.0.published).writing_since = Some(Instant::now());
        let written = write();
        locked(&self.0.published).writing_since = None;
        written
    }

    pub(crate) fn start(&self, total: Option<u64>) {
        self.0.read.store(0, Relaxed);
        self.0.total.store(total.unwrap_or(0), Relaxed);
        locked(&self.0.stages).clear();
    }

    pub(crate) fn add_bytes(&self, bytes: usize) {
        self.0.whole.as_ref().unwrap_or(self).0.read.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn add_time(&self, stage: &'static str, time: Duration) {
        let mut stages = locked(&self.0.whole.as_ref().unwrap_or(self).0.stages);
        match stages.iter_mut().find(|(known, _)| *known == stage) {
            Some((_, total)) => *total += time,
            None => stages.push((stage, time)),
        }
    }

    /// What a job that can be stopped must wait on.
    pub(crate) fn signal(&self) -> &Signal {
        &self.0.signal
    }

    pub(crate) fn wants_metrics(&self) -> bool {
        self.0.wants_metrics.load(Relaxed)
    }

    pub(crate) fn publish(&self, status: Status) {
        locked(&self.0.published).status = Some((Instant::now(), status));
    }

    pub(crate) fn note_checkpoint(&self, at: Instant) {
        locked(&self.0.published).checkpointed_at = Some(at);
    }
}
