//! Runs a pipeline on a fixed number of threads.
//!
//! A pipeline is a state machine under one lock. A thread asks it for a task, works on that without
//! the lock, and hands the result back. No thread belongs to a stage, so none idles while there is
//! work, and with one thread everything happens on the caller's. A stage that must be serial moves
//! its state into its task, and so cannot run twice at once.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::error::{Error, Result};
use super::locks::locked;
use super::progress::Progress;
use super::resources::Budget;

type Finish<'a, P> = Box<dyn FnOnce(&mut P) -> Result<()> + Send + 'a>;

pub(crate) struct Task<'a, P> {
    stage: &'static str,
    work: Box<dyn FnOnce() -> Finish<'a, P> + Send + 'a>,
}

impl<'a, P> Task<'a, P> {
    /// `work` runs beside other tasks; `finish` then has the pipeline to itself.
    pub fn new<T: Send + 'a>(
        stage: &'static str,
        work: impl FnOnce() -> T + Send + 'a,
        finish: impl FnOnce(&mut P, T) -> Result<()> + Send + 'a,
    ) -> Self {
        let work = move || -> Finish<'a, P> {
            let outcome = work();
            Box::new(move |pipeline| finish(pipeline, outcome))
        };
        Task { stage, work: Box::new(work) }
    }

    /// Makes the task of a stage into a task of the pipeline that has the stage. A stage therefore needs to know
    /// nothing of its pipeline.
    pub fn within<Whole: 'a>(self, part_of: fn(&mut Whole) -> &mut P) -> Task<'a, Whole>
    where
        P: 'a,
    {
        Task::new(self.stage, self.work, move |whole, finish: Finish<'a, P>| finish(part_of(whole)))
    }

    /// Works and finishes on the calling thread, so that a test can drive one stage by itself.
    #[cfg(test)]
    pub fn run_now(self, stage: &mut P) -> Result<()> {
        (self.work)()(stage)
    }
}

pub(crate) enum Next<'a, P> {
    Run(Task<'a, P>),
    /// Until a task finishes, a pipe delivers, or this instant.
    Wait(Option<Instant>),
    Done,
}

/// The first of some deadlines, if any is set.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// One of the threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Worker(usize);

impl Worker {
    /// The thread that started the job.
    pub const FIRST: Worker = Worker(0);

    /// Whether a shard is this thread's own. Its state is then likely to be in this core's cache, so
    /// other threads take it only when they have nothing else to do.
    pub fn owns(self, shard: usize) -> bool {
        self.0 == shard
    }
}

pub(crate) trait Pipeline<'a>: Send + Sized {
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>>;
}

/// Tells waiting threads that something has changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signal(Arc<(Mutex<Changes>, Condvar)>);

#[derive(Debug, Default)]
struct Changes {
    count: u64,
    sleepers: usize,
    /// When a sleeper will wake by itself, which spares the others from doing so.
    alarm: Option<Instant>,
}

impl Signal {
    fn changes(&self) -> MutexGuard<'_, Changes> {
        locked(&self.0.0)
    }

    /// Wakes one thread. If that one finds a task or the end, it wakes the next.
    pub fn wake(&self) {
        let mut changes = self.changes();
        changes.count += 1;
        if changes.sleepers > 0 {
            drop(changes);
            self.0.1.notify_one();
        }
    }

    fn wait(&self, seen: u64, until: Option<Instant>) {
        let mut changes = self.changes();
        if changes.count != seen {
            return;
        }
        changes.sleepers += 1;
        let until = until.filter(|&until| changes.alarm.is_none_or(|alarm| until < alarm));
        changes.alarm = until.or(changes.alarm);
        let mut changes = match until.map(|until| until.saturating_duration_since(Instant::now())) {
            Some(time) => self.0.1.wait_timeout(changes, time).unwrap_or_else(PoisonError::into_inner).0,
            None => self.0.1.wait(changes).unwrap_or_else(PoisonError::into_inner),
        };
        changes.sleepers -= 1;
        changes.alarm.take_if(|alarm| Some(*alarm) == until);
    }
}

struct SharedPipeline<P> {
    pipeline: P,
    /// Set when the threads are to stop.
    outcome: Option<Result<()>>,
}

/// Runs the pipeline until it is done or fails, and gives it back.
pub(crate) fn run<'a, P: Pipeline<'a>>(
    pipeline: P,
    threads: usize,
    progress: &Progress,
    signal: &Signal,
) -> Result<P> {
    let shared = Mutex::new(SharedPipeline { pipeline, outcome: None });
    std::thread::scope(|scope| {
        let shared = &shared;
        for number in 1..threads {
            // If the system refuses a thread, the others do its share.
            drop(
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || work(Worker(number), shared, progress, signal)),
            );
        }
        work(Worker::FIRST, shared, progress, signal);
    });
    let SharedPipeline { pipeline, outcome } =
        shared.into_inner().expect("a panic would have been passed on");
    outcome.expect("threads stop only for an outcome").map(|()| pipeline)
}

fn work<'a, P: Pipeline<'a>>(
    worker: Worker,
    shared: &Mutex<SharedPipeline<P>>,
    progress: &Progress,
    signal: &Signal,
) {
    let _stop = StopOthers(shared, signal);
    let mut finish: Option<Finish<'a, P>> = None;
    loop {
        let seen = signal.changes().count;
        let Ok(mut guard) = shared.lock() else { return };
        let SharedPipeline { pipeline, outcome: outcome @ None } = &mut *guard else { return };
        let locked = Instant::now();
        let next =
            finish.take().map_or(Ok(()), |finish| finish(pipeline)).and_then(|()| pipeline.next(worker));
        let started = Instant::now();
        match next {
            Ok(Next::Run(task)) => {
                drop(guard);
                signal.wake();
                finish = Some((task.work)());
                progress.add_time(task.stage, started.elapsed());
            }
            Ok(Next::Wait(until)) => {
                drop(guard);
                signal.wait(seen, until);
            }
            Ok(Next::Done) => *outcome = Some(Ok(())),
            Err(error) => *outcome = Some(Err(error)),
        }
        progress.add_time("schedule", started - locked);
    }
}

/// However a thread leaves, a panic included, the others must not wait for it.
struct StopOthers<'a, P>(&'a Mutex<SharedPipeline<P>>, &'a Signal);

impl<P> Drop for StopOthers<'_, P> {
    fn drop(&mut self) {
        if let Ok(mut shared) = self.0.lock() {
            shared.outcome.get_or_insert_with(|| Err(Error::settings("a worker thread panicked")));
        }
        self.1.wake();
    }
}

/// Results that are made in any order and taken in the order in which they were asked for.
#[derive(Debug)]
pub(crate) struct InOrder<T> {
    slots: VecDeque<Option<T>>,
    taken: u64,
}

/// The place of one result.
#[derive(Debug)]
pub(crate) struct Ticket(u64);

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        InOrder { slots: VecDeque::new(), taken: 0 }
    }
}

impl<T> InOrder<T> {
    pub fn reserve(&mut self) -> Ticket {
        self.slots.push_back(None);
        Ticket(self.taken + self.slots.len() as u64 - 1)
    }

    pub fn fill(&mut self, ticket: Ticket, result: T) {
        self.slots[(ticket.0 - self.taken) as usize] = Some(result);
    }

    pub fn push(&mut self, result: T) {
        self.slots.push_back(Some(result));
    }

    /// The next result, if it is ready.
    pub fn peek(&self) -> Option<&T> {
        self.slots.front()?.as_ref()
    }

    pub fn pop(&mut self) -> Option<T> {
        self.peek()?;
        self.taken += 1;
        self.slots.pop_front()?
    }

    /// How many results are ready or being made.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}

/// Folds items on the budget's threads, each into a sum of its own, and gives those sums.
pub(crate) fn fold_in_parallel<T, S: Send>(
    budget: &Budget,
    stage: &'static str,
    items: impl Iterator<Item = T> + Send,
    start: impl Fn() -> S + Sync,
    add: impl Fn(&mut S, T) + Sync,
) -> Vec<S> {
    let items = Mutex::new(items);
    let next = || locked(&items).next();
    let fold = || {
        let (mut sum, started) = (start(), Instant::now());
        std::iter::from_fn(next).for_each(|item| add(&mut sum, item));
        budget.progress.add_time(stage, started.elapsed());
        sum
    };
    std::thread::scope(|scope| {
        let others: Vec<_> =
            (1..budget.threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, fold)).collect();
        let joined = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [fold()].into_iter().chain(joined).collect()
    })
}
