//! Starts and stops tasks as the group says, until all have ended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use abreast::{Checkpoint, Progress, Side, Sides};

use super::membership::{Membership, Rebalance};
use super::{counts, unequal};
use crate::runner::{Failure, Runner};
use crate::source::KafkaTopic;
use crate::state::Location;
use crate::{Job, Result};

const TICK: Duration = Duration::from_millis(25);

/// After a setback, by which time a worker that the group has given up on knows it.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// How often the other workers' tasks are looked at: by a worker whose own have ended, and by one at work on a diff.
const LOOK_WHEN_IDLE: Duration = Duration::from_millis(250);
const LOOK_FOR_PROOF: Duration = Duration::from_secs(5);

/// How long one topic may have more partitions than the other, and how often a waiting worker says so.
const UNEQUAL_FOR: Duration = Duration::from_secs(60);
const TELL_EVERY: Duration = Duration::from_secs(20);

const MAX_WARNINGS: usize = 20;

type Running<'scope, J> = (Progress, ScopedJoinHandle<'scope, Result<<J as Job>::Outcome, Failure>>);

pub(super) struct Worker<'scope, 'env, J: Job> {
    scope: &'scope Scope<'scope, 'env>,
    template: &'env J,
    topics: &'env Sides<KafkaTopic>,
    runner: &'env Runner<'env, J>,
    membership: &'env Membership,
    progress: Progress,
    is_following: bool,
    stops_at_proof: bool,
    /// This worker's tasks, each with when it may start.
    assigned: BTreeMap<u32, Instant>,
    running: BTreeMap<u32, Running<'scope, J>>,
    /// Any worker's.
    ended: BTreeSet<u32>,
    has_proof: bool,
    /// What its tasks had to say when they last stopped.
    warnings: BTreeMap<u32, Vec<String>>,
}

impl<J: Job> Worker<'_, '_, J> {
    /// Returns the warnings of its tasks. The job has `count`, unless it follows the topics and those grow.
    pub fn work(
        template: &J,
        topics: &Sides<KafkaTopic>,
        runner: &Runner<'_, J>,
        membership: Membership,
        count: u32,
    ) -> Result<Vec<String>> {
        let mut job = template.clone_sharing_progress();
        let parts = job.parts();
        let worked = thread::scope(|scope| {
            let (assigned, running, ended, warnings) = Default::default();
            let (progress, is_following, stops_at_proof) =
                (parts.resources.progress.clone(), parts.live.follow, parts.stops_at_proof);
            let membership = &membership;
            let mut worker = Worker {
                scope,
                template,
                topics,
                runner,
                membership,
                progress,
                is_following,
                stops_at_proof,
                assigned,
                running,
                ended,
                has_proof: false,
                warnings,
            };
            let (followed, stopped) = (worker.follow_group(count), worker.stop_tasks());
            let of_task = |(task, warnings): (u32, Vec<String>)| {
                warnings.into_iter().map(move |warning| format!("Task {task}: {warning}"))
            };
            followed
                .and(stopped)
                .map(|()| worker.warnings.into_iter().flat_map(of_task).take(MAX_WARNINGS).collect())
        });
        membership.leave();
        worked
    }

    fn location(&self) -> &Location {
        self.runner.state.as_ref().expect("a group has a state")
    }

    fn follow_group(&mut self, first_count: u32) -> Result<()> {
        let now = Instant::now();
        let (mut equal_at, mut looked_at, mut busy_at) = (now, now, now);
        self.look_at_tasks(0..first_count)?;
        while !(self.progress.is_stopping()
            || self.has_proof
            || (!self.is_following && (0..first_count).all(|task| self.ended.contains(&task))))
        {
            if let Some(rebalance) = self.membership.poll(TICK)? {
                self.take(&rebalance)?;
            }
            self.reap(false)?;
            let [left, right] = if self.is_following { counts(self.topics) } else { [first_count; 2] };
            if left == right {
                equal_at = Instant::now();
            } else if equal_at.elapsed() > UNEQUAL_FOR {
                return Err(unequal(self.topics));
            }
            self.start_tasks(left.min(right))?;

            let is_waiting = self.running.is_empty() && !self.is_following;
            if (is_waiting && looked_at.elapsed() > LOOK_WHEN_IDLE)
                || (self.stops_at_proof && looked_at.elapsed() > LOOK_FOR_PROOF)
            {
                self.look_at_tasks(0..left)?;
                looked_at = Instant::now();
            }
            if !is_waiting {
                busy_at = Instant::now();
            } else if busy_at.elapsed() > TELL_EVERY {
                self.membership.check_state()?;
                self.membership.endpoint().tell(format!(
                    "waiting for the group; tasks that have not ended: {}",
                    listed((0..left).filter(|task| !self.ended.contains(task)))
                ));
                busy_at = Instant::now();
            }
        }
        Ok(())
    }

    fn take(&mut self, rebalance: &Rebalance) -> Result<()> {
        self.assigned.clear();
        let stopped = self.stop_tasks();
        if let Rebalance::Assigned(tasks) = rebalance {
            self.assigned.extend(tasks.iter().map(|&task| (task, Instant::now())));
            self.progress.notify(format!(
                "--group {}: this worker's tasks are now: {}",
                self.membership.charter.group,
                listed(self.assigned.keys().copied())
            ));
        }
        self.membership
            .answer(rebalance)
            .and(stopped)
            .and_then(|()| self.membership.charter.check(self.location()))
    }

    /// Notes which of these have ended, and whether with a proof.
    fn look_at_tasks(&mut self, tasks: impl IntoIterator<Item = u32>) -> Result<()> {
        for task in tasks {
            let snapshots = self.location().snapshots(Some(task));
            if self.ended.contains(&task) || !snapshots.is_final()? {
                continue;
            }
            self.ended.insert(task);
            if self.stops_at_proof {
                let copy = tempfile::NamedTempFile::new_in(&self.runner.temp_dir).map_err(|cause| {
                    self.location().refusal(format!("cannot make a temporary file: {cause}"))
                })?;
                snapshots.get_last(copy.path())?;
                self.has_proof |= Checkpoint::open_file(&self.location().path, copy.path())?
                    .is_some_and(|last| last.has_proof());
            }
            if self.is_following && !self.has_proof {
                return Err(self.location().refusal("its run has come to an end, so there is nothing to --follow; start anew with another --state and --group"));
            }
        }
        Ok(())
    }

    fn start_tasks(&mut self, count: u32) -> Result<()> {
        let is_due = |(&task, &at): (&u32, &Instant)| {
            (task < count && at <= Instant::now() && !self.running.contains_key(&task)).then_some(task)
        };
        for task in Vec::from_iter(self.assigned.iter().filter_map(is_due)) {
            self.look_at_tasks([task])?;
            if self.ended.contains(&task) {
                self.assigned.remove(&task);
                continue;
            }
            let (mut job, runner, membership) =
                (self.template.clone_sharing_progress(), self.runner, self.membership.clone());
            let mut parts = job.parts();
            Side::BOTH.into_iter().for_each(|side| {
                parts.inputs[side].topic =
                    Some(Arc::new(self.topics[side].share(task, task >= membership.charter.tasks)))
            });
            *parts.resources = parts.resources.of_task(task, self.assigned.len());
            let (progress, witness) = (
                parts.resources.progress.clone(),
                Box::new(move |name, offsets: &[_]| membership.show(name, offsets)),
            );
            let run = move || runner.attempt(job, Some(task), None, |keeper| keeper.witness = Some(witness));
            let thread = thread::Builder::new().spawn_scoped(self.scope, run);
            self.running.insert(
                task,
                (
                    progress,
                    thread.map_err(|cause| {
                        self.membership.endpoint().error(format!("cannot start a thread: {cause}"))
                    })?,
                ),
            );
        }
        Ok(())
    }

    /// Each takes a checkpoint, so that its next worker has nothing to do again.
    fn stop_tasks(&mut self) -> Result<()> {
        self.running.values().for_each(|(progress, _)| progress.stop());
        self.reap(true)
    }

    /// Hears how tasks have ended: those that have, or `all`.
    fn reap(&mut self, all: bool) -> Result<()> {
        let mut reaped = Ok(());
        for (task, (_, thread)) in
            Vec::from_iter(self.running.extract_if(.., |_, (_, thread)| all || thread.is_finished()))
        {
            match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(mut outcome) => {
                    drop(self.warnings.insert(task, std::mem::take(J::warnings(&mut outcome))))
                }
                // A task that a rebalance stops while its brokers are away is not this worker's trouble any more.
                Err(Failure { error, setback })
                    if setback.is_some()
                        || (all
                            && !self.progress.is_stopping()
                            && error.kind() == abreast::ErrorKind::Output) =>
                {
                    self.progress.notify(format!(
                        "task {task} goes back to its last checkpoint, here or elsewhere: {error}"
                    ));
                    self.assigned.entry(task).and_modify(|at| *at = Instant::now() + RETRY_AFTER);
                }
                Err(Failure { error, .. }) => reaped = reaped.and(Err(error)),
            }
        }
        reaped
    }
}

fn listed(tasks: impl Iterator<Item = u32>) -> String {
    let names = Vec::from_iter(tasks.map(|task| task.to_string()));
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
