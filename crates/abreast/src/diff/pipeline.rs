//! Decides which of the diff's stages works next, and brings them to rest for a checkpoint or the end.

use std::time::Instant;

use abreast_core::Sides;
use abreast_core::diff::Reason;

use super::checkpoint;
use super::feeds::overdue::{Script, Timer};
use super::feeds::{Deal, Feeds};
use super::findings::evidence::Evidence;
use super::listing::Listing;
use super::plan::DiffPlan;
use super::shards::Shards;
use crate::base::error::{Error, Result};
use crate::base::scheduler::{Task, Worker, earliest};
use crate::base::status::{DiffStatus, Status};
use crate::runtime::{ClockLog, Decision, Directive, Ending, FeedProgress, LoggedPartition, Stages, Step};
use crate::sink::Sink;
use crate::source::SavedPartition;
use crate::state::{AtEnd, FrameWriter};

pub(crate) struct DiffPipeline<'a> {
    pub plan: &'a DiffPlan,
    pub feeds: Feeds<'a>,
    pub shards: Shards<'a>,
    pub listing: Listing<'a>,
    /// The timer of `--max-lag`.
    pub timer: Option<Timer>,
    pub script: Script,
    pub proof: Option<Evidence>,
    /// Whether a proof needs no search for misspelt fields, because a run that has finished found it.
    pub is_proof_final: bool,
    /// An error that waits until the differences before it have been listed.
    pub failure: Option<Error>,
    /// How many differences earlier runs have listed in their own outputs.
    pub earlier_differences: u64,
}

impl<'a> Stages<'a> for DiffPipeline<'a> {
    fn step(&mut self, worker: Worker, directive: Directive, log: &mut ClockLog) -> Result<Step<'a, Self>> {
        self.feeds.input.hear_wakers();
        self.watch_live_inputs(directive, log)?;
        if let Some(task) = self.compare(worker, directive, log)? {
            return Ok(Step::Run(task));
        }
        if self.failure.is_some() {
            return self.failure.take_if(|_| self.listing.is_idle()).map_or(Ok(Step::Wait(None)), Err);
        }
        let is_stopping = directive == Directive::Stop;
        if self.proof.is_some() {
            if is_stopping || self.is_proof_final || self.feeds.search_for_fields()? {
                return Ok(Step::Done);
            }
        } else if self.shards.idle_lag().is_some() && self.listing.is_idle() {
            if is_stopping || self.feeds.have_ended() || self.script.has_stopped {
                return Ok(Step::Done);
            }
            if directive == Directive::Pause {
                return Ok(Step::Paused);
            }
        }
        if let Some(read) = self.feeds.read_task() {
            return Ok(Step::Run(read.within(|pipeline: &mut Self| &mut pipeline.feeds.input)));
        }
        if self.proof.is_none()
            && let Some(task) = self.play(|_| true)?
        {
            return Ok(Step::Run(task));
        }
        Ok(Step::Wait(earliest([self.feeds.deadline(), self.timer.as_ref().map(Timer::deadline)])))
    }

    fn changes(&self) -> u64 {
        self.shards.judged
    }

    fn status(&self) -> Option<Status> {
        let found = |&kind: &Reason| (kind, self.listing.found.get(&kind).copied().unwrap_or(0));
        Some(Status::Diff(DiffStatus {
            read: self.shards.counts.read,
            open: self.shards.lag(),
            open_bytes: self.shards.bytes(),
            differences: Reason::KINDS.iter().map(found).collect(),
        }))
    }

    fn sink(&mut self) -> &mut Sink<'a> {
        &mut self.listing.outlet().sink
    }

    fn saved_partitions(&self) -> Vec<SavedPartition> {
        self.feeds.saved_partitions()
    }

    fn closed_sides(&self) -> Sides<bool> {
        self.feeds.reached().ended
    }

    fn save(&self, frames: &mut FrameWriter) -> Result<()> {
        checkpoint::save(self, frames)
    }

    fn ending(&self) -> Ending {
        match (self.proof.is_some(), self.feeds.have_ended()) {
            (false, false) => Ending::Stopped,
            (false, true) if !self.feeds.is_finite => Ending::At(AtEnd::Keep),
            _ => Ending::At(AtEnd::Expire),
        }
    }

    fn finish_output(&mut self, _: Ending) -> Result<()> {
        self.listing.outlet().write_files(|_| String::new())
    }

    fn stop_decision(&self, ending: Ending) -> Option<Decision> {
        // What had been read at a proof has no other proof, in whatever order a replay reads it.
        let is_replayable_proof = self.proof.is_some() && self.plan.partitions.len() == 2;
        let reached = FeedProgress { read: self.shards.counts.read, ..self.feeds.reached() };
        (ending == Ending::Stopped || is_replayable_proof).then_some(Decision::StopDiff(reached))
    }
}

impl<'a> DiffPipeline<'a> {
    /// Notices the partitions that have appeared, and lets time pass for `--max-lag`.
    fn watch_live_inputs(&mut self, directive: Directive, log: &mut ClockLog) -> Result<()> {
        for partition in self.feeds.take_on_partitions() {
            log.write(|| Decision::Found(LoggedPartition::of(&self.plan.partitions[partition])))?;
        }
        let is_held_up = !self.has_room(directive) || !self.listing.is_idle();
        if let Some(timer) = &mut self.timer {
            timer.tick(Instant::now(), is_held_up, &self.feeds);
        }
        Ok(())
    }

    fn has_room(&self, directive: Directive) -> bool {
        directive == Directive::Run && self.shards.has_room() && self.listing.has_room()
    }

    fn deal(&mut self, directive: Directive) -> Result<Option<Deal>> {
        let has = self.feeds.look()?;
        let has_room = self.has_room(directive);
        if self.script.is_running() {
            return Ok(if has_room { self.script.deal(has, &mut self.feeds) } else { None });
        }
        let overdue =
            self.timer.as_mut().filter(|_| has_room).and_then(|timer| timer.deal(has, self.feeds.reached()));
        Ok(overdue.or_else(|| self.feeds.deal(has, has_room, self.shards.idle_lag())))
    }

    /// Judges and deals rounds until there is a task for the stages after parsing, or nothing to do.
    fn compare(
        &mut self,
        worker: Worker,
        directive: Directive,
        log: &mut ClockLog,
    ) -> Result<Option<Task<'a, Self>>> {
        while self.proof.is_none() && self.failure.is_none() {
            match self.shards.judge(log) {
                Some(Err(failure)) => self.failure = Some(failure),
                Some(Ok(findings)) if self.plan.job.rules.all => self.listing.push(findings),
                Some(Ok(findings)) => {
                    self.proof = findings.first().map(|proof| Evidence::new(self.plan, proof))
                }
                None => match self.deal(directive)? {
                    Some(deal) => self.shards.push(deal),
                    None => {
                        return match self.listing_task() {
                            None => self.play(|shard| worker.owns(shard)),
                            task => Ok(task),
                        };
                    }
                },
            }
        }
        Ok(self.listing_task())
    }

    fn play(&mut self, may_take: impl Fn(usize) -> bool) -> Result<Option<Task<'a, Self>>> {
        let task = self.shards.play(may_take)?;
        Ok(task.map(|task| task.within(|pipeline: &mut Self| &mut pipeline.shards)))
    }

    fn listing_task(&mut self) -> Option<Task<'a, Self>> {
        self.listing.task().map(|task| task.within(|pipeline: &mut Self| &mut pipeline.listing))
    }
}
