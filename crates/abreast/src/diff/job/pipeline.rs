//! Decides which of the diff's stages works next, and brings them to rest for a checkpoint or the end.

use std::time::Instant;

use abreast_core::Side;
use abreast_core::diff::Reason;

use super::Evidence;
use super::feeds::{Deal, Feeds};
use super::listing::Listing;
use super::overdue::{Script, Timer};
use super::plan::Plan;
use super::shards::Shards;
use crate::error::{Error, Result};
use crate::live::{Decision, Metrics, Overseer, Pace, Source};
use crate::scheduler::{Next, Pipeline, Task, Worker};
use crate::state::Phase;

pub(super) struct DiffPipeline<'a> {
    pub plan: &'a Plan,
    pub feeds: Feeds<'a>,
    pub shards: Shards<'a>,
    pub listing: Listing<'a>,
    pub overseer: Overseer,
    /// With `--max-lag`.
    pub timer: Option<Timer>,
    pub script: Script,
    pub proof: Option<Evidence>,
    /// It waits until the differences before it have been listed.
    pub failure: Option<Error>,
    /// How many differences earlier runs have listed in their own outputs.
    pub earlier_differences: u64,
}

impl<'a> Pipeline<'a> for DiffPipeline<'a> {
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        self.feeds.intake.poll()?;
        self.oversee()?;
        if let Some(task) = self.compare(worker)? {
            return Ok(Next::Run(task));
        }
        if self.failure.is_some() {
            return self.failure.take_if(|_| self.listing.is_idle()).map_or(Ok(Next::Wait(None)), Err);
        }
        let (is_at_rest, pace) =
            (self.shards.idle_lag().is_some() && self.listing.is_idle(), self.overseer.pace);
        let is_done = match self.proof {
            Some(_) => {
                pace == Pace::Stop || self.overseer.is_done_already() || self.feeds.search_for_fields()?
            }
            None => is_at_rest && (self.feeds.have_ended() || pace == Pace::Stop || self.script.has_stopped),
        };
        if is_done {
            return Ok(Next::Done);
        }
        if pace == Pace::Pause && is_at_rest && self.proof.is_none() {
            self.save(Phase::Running)?;
            self.overseer.go_on(self.shards.judged);
            return Ok(Next::Wait(Some(Instant::now())));
        }
        let task = match self.feeds.read_task() {
            None if self.proof.is_none() => self.shards.play(|_| true)?,
            read => read,
        };
        let deadlines = [self.overseer.deadline(), self.timer.as_ref().map(Timer::deadline)];
        Ok(task.map_or_else(|| Next::wait(self.feeds.deadlines().into_iter().chain(deadlines)), Next::Run))
    }
}

impl<'a> DiffPipeline<'a> {
    fn oversee(&mut self) -> Result<()> {
        let now = Instant::now();
        self.overseer.look(now, self.shards.judged)?;
        for partition in self.feeds.take_on_partitions() {
            self.overseer.log.write(|| Decision::Found(Source::of(&self.plan.partitions[partition])))?;
        }
        let is_held_up = !self.has_room() || !self.listing.is_idle();
        self.timer.iter_mut().for_each(|timer| timer.tick(now, is_held_up, &self.feeds));
        if self.overseer.wants_metrics(now) {
            self.overseer.publish(self.metrics());
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.overseer.pace == Pace::Run && self.shards.has_room() && self.listing.has_room()
    }

    fn deal(&mut self) -> Result<Option<Deal>> {
        let (has, has_room) = (self.feeds.look()?, self.has_room());
        if self.script.is_running() {
            return Ok(has_room.then(|| self.script.deal(has, &mut self.feeds)).flatten());
        }
        let overdue =
            self.timer.as_mut().filter(|_| has_room).and_then(|timer| timer.deal(has, self.feeds.reached()));
        Ok(overdue.or_else(|| self.feeds.deal(has, has_room, self.shards.idle_lag())))
    }

    /// Judges and deals rounds until there is a task for the stages after parsing, or nothing to do.
    fn compare(&mut self, worker: Worker) -> Result<Option<Task<'a, Self>>> {
        while self.proof.is_none() && self.failure.is_none() {
            match self.shards.judge(&mut self.overseer.log) {
                Some(Err(failure)) => self.failure = Some(failure),
                Some(Ok(findings)) if self.plan.job.rules.all => self.listing.push(findings),
                Some(Ok(findings)) => {
                    self.proof = findings.first().map(|proof| Evidence::new(self.plan, proof))
                }
                None => match self.deal()? {
                    Some(deal) => self.shards.push(deal),
                    None => {
                        return self.listing.task().map_or_else(
                            || self.shards.play(|shard| worker.owns(shard)),
                            |task| Ok(Some(task)),
                        );
                    }
                },
            }
        }
        Ok(self.listing.task())
    }

    fn metrics(&self) -> Metrics {
        let (mut metrics, lag) = (Metrics::default(), self.shards.lag());
        let read = Side::BOTH.map(|side| ([("side", side.name())], self.shards.counts.read[side]));
        metrics.counter("records_read_total", "Records read.", read);
        let open = Side::BOTH.map(|side| ([("side", side.name())], lag[side]));
        metrics.gauge("open_records", "Records that wait for their counterparts.", open);
        metrics.gauge(
            "held_bytes",
            "Memory of the records that wait, and of the ids.",
            [([("part", "open")], self.shards.bytes())],
        );
        let found =
            |kind: &Reason| ([("kind", kind.name())], self.listing.found.get(kind).copied().unwrap_or(0));
        metrics.counter(
            "differences_total",
            "Differences found by this process.",
            Reason::KINDS.iter().map(found),
        );
        metrics
    }
}
