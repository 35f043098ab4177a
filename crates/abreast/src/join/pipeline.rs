//! Decides which of the join's stages works next, and brings them to rest for a checkpoint or the end.

use std::time::Instant;

use abreast_core::join::Tally;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::join::Style;

use super::ahead::Ahead;
use super::checkpoint;
use super::feed::{Fed, Feed, Taken};
use super::findings::witness::Witnesses;
use super::output::Output;
use super::output::outlet::Outlet;
use super::output::rejections::Rejections;
use super::output::write::close_files;
use super::plan::JoinPlan;
use super::shards::Shards;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scheduler::{Task, Worker};
use crate::base::status::{JoinStatus, PartitionStatus, Status};
use crate::runtime::{ClockLog, Decision, Directive, Ending, Stages, Step};
use crate::sink::Sink;
use crate::source::SavedPartition;
use crate::state::FrameWriter;

/// With this much ahead of the clock, a topic's partitions are paused until it is their turn.
const MAX_READ_AHEAD: usize = 16 << 20;

/// How many partitions a status lists: those furthest behind.
const MAX_STATUS_PARTITIONS: usize = 1_000;

pub(crate) struct JoinPipeline<'a> {
    pub plan: &'a JoinPlan,
    /// What the runtime wanted at the last step.
    pub directive: Directive,
    pub feed: Feed<'a>,
    pub ahead: Ahead<'a>,
    pub shards: Shards<'a>,
    pub outlet: Outlet<'a>,
    pub rejections: Rejections,
    pub output: Output,
    pub witnesses: Witnesses,
}

impl<'a> Stages<'a> for JoinPipeline<'a> {
    /// Later stages go first: they free memory, and keep the serial ones busy.
    fn step(&mut self, worker: Worker, directive: Directive, log: &mut ClockLog) -> Result<Step<'a, Self>> {
        self.directive = directive;
        for piece in self.shards.take_pieces() {
            self.outlet.push(piece);
        }
        self.feed.input.hear_wakers();
        self.watch_live_inputs(log)?;
        loop {
            self.take_in()?;
            if let Some(task) = self.downstream_task(worker)? {
                return Ok(Step::Run(task));
            }
            self.feed.may_read_ahead = self.ahead.bytes() < MAX_READ_AHEAD.min(self.plan.budget.memory / 16);
            match self.feed.take(directive == Directive::Run && self.has_room(), log)? {
                Taken::Batch(sort) => {
                    return Ok(Step::Run(sort.within(|pipeline: &mut Self| &mut pipeline.feed)));
                }
                Taken::End => {}
                Taken::Nothing if self.may_take_in() && self.feed.has_fed() => {}
                Taken::Nothing if !self.is_at_rest() => break,
                Taken::Nothing if self.has_finished() || directive == Directive::Stop => {
                    return Ok(Step::Done);
                }
                Taken::Nothing if directive == Directive::Pause => return Ok(Step::Paused),
                Taken::Nothing => break,
            }
        }
        if let Some(read) = self.feed.read_task() {
            return Ok(Step::Run(read.within(|pipeline: &mut Self| &mut pipeline.feed.input)));
        }
        Ok(self.play(|_| true)?.map_or_else(|| Step::Wait(self.feed.deadline()), Step::Run))
    }

    fn changes(&self) -> u64 {
        // A publisher's rows may be seen only once a checkpoint has followed them.
        let unseen_writes = if self.plan.publishes { self.outlet.writes } else { 0 };
        self.feed.steps + self.shards.rounds_with_news + unseen_writes
    }

    fn status(&self) -> Option<Status> {
        let clock = &self.feed.clock;
        let of_partition = |number: usize| PartitionStatus {
            side: self.plan.partitions[number].side,
            name: self.plan.partitions[number].name.clone(),
            watermark: self.feed.stampers[number].watermark(),
            is_idle: clock.is_idle(number),
        };
        let unfinished = clock.readers.furthest_behind().chain(clock.idle());
        Some(Status::Join(Box::new(JoinStatus {
            tally: self.tally(),
            open_bytes: self.shards.bytes(),
            ahead_bytes: self.ahead.bytes(),
            clock: clock.now(),
            partitions: unfinished.take(MAX_STATUS_PARTITIONS).map(of_partition).collect(),
        })))
    }

    fn sink(&mut self) -> &mut Sink<'a> {
        self.outlet.resting_sink().expect("the runtime asks for the sink only while the stages are at rest")
    }

    fn saved_partitions(&self) -> Vec<SavedPartition> {
        let mut partitions = self.feed.input.saved_partitions();
        for number in self.feed.clock.resting() {
            partitions[number].is_resting = true;
        }
        partitions
    }

    fn closed_sides(&self) -> Sides<bool> {
        Sides::from_fn(|_| self.feed.clock.now() == Timestamp::END)
    }

    fn save(&self, frames: &mut FrameWriter) -> Result<()> {
        checkpoint::save(self, frames)
    }

    fn ending(&self) -> Ending {
        if self.has_finished() { Ending::At(self.plan.at_end) } else { Ending::Stopped }
    }

    fn finish_output(&mut self, ending: Ending) -> Result<()> {
        if let Some(directory) = &mut self.sink().directory {
            directory.begin()?;
        }
        // A run that will resume must not be held to columns that it has only guessed.
        let will_resume = ending == Ending::Stopped && self.plan.mode.keeps_state;
        if will_resume && self.output.encoding.is_none() {
            return Ok(());
        }
        self.output.make_encoder(self.plan, &self.feed.input)?;
        let (style, encoding) =
            self.style().zip(self.output.encoding.clone()).expect("making the encoder settles the style");
        let may_get_columns = will_resume
            && self.feed.clock.now() != Timestamp::END
            && style.has_header()
            && !encoding.columns.are_all_fixed();
        close_files(self.sink(), &encoding, style, !may_get_columns)
    }

    fn stop_decision(&self, ending: Ending) -> Option<Decision> {
        (ending == Ending::Stopped).then(|| self.feed.stop_decision())
    }
}

impl<'a> JoinPipeline<'a> {
    /// Notices the partitions that have appeared or woken, and times those that are silent.
    fn watch_live_inputs(&mut self, log: &mut ClockLog) -> Result<()> {
        self.feed.look_for_signs_of_life(log)?;
        if self.feed.silence.is_none() {
            return Ok(());
        }
        let is_held_up = self.directive != Directive::Run || !self.has_room() || self.outlet.is_writing();
        let is_still = self.feed.is_at_rest() && self.ahead.is_empty() && self.shards.is_idle();
        let has_open = !is_still || self.shards.records() > 0;
        self.feed.tick(Instant::now(), (is_held_up, has_open), log)
    }

    /// The totals, with the records ahead of the clock as open.
    pub fn tally(&self) -> Tally {
        let mut tally = self.shards.tally();
        for side in Side::BOTH {
            let ledger = &mut tally.ledger[side];
            let ahead = self.feed.admitted[side] - ledger.read;
            (ledger.read, ledger.open) = (ledger.read + ahead, ledger.open.wrapping_add(ahead));
        }
        let peak_open = tally.peak_open.max(self.feed.tally.peak_open);
        tally += &self.feed.tally;
        tally.peak_open = peak_open;
        tally
    }

    fn has_room(&self) -> bool {
        self.ahead.has_room() && self.outlet.has_room() && !self.outlet.is_held_up()
    }

    /// Whether records that the clock has passed go on to take effect. Only a live run waits for them
    /// when it is stopped: in any other, they can be most of the input.
    fn releases(&self) -> bool {
        let is_live = self.feed.silence.is_some() || self.plan.has_clock_log;
        self.directive == Directive::Run || (self.directive == Directive::Stop && is_live)
    }

    fn awaits_steps(&self) -> bool {
        self.ahead.is_gathering() && !self.is_closing() && self.ahead.has_room() && self.feed.is_flowing()
    }

    fn may_take_in(&self) -> bool {
        if self.releases() { self.ahead.has_room() } else { !self.ahead.is_evicting() }
    }

    fn has_drained(&self) -> bool {
        let is_ahead_still =
            if self.releases() { self.ahead.has_caught_up() } else { self.ahead.is_at_rest() };
        self.feed.is_at_rest() && is_ahead_still && self.shards.is_idle()
    }

    fn is_at_rest(&mut self) -> bool {
        self.has_drained() && self.outlet.resting_sink().is_some()
    }

    /// Whether the inputs have ended, and all that is due has been released.
    pub fn has_finished(&self) -> bool {
        self.feed.has_ended() && self.ahead.has_caught_up()
    }

    /// Whether the pipeline is to come to rest.
    fn is_closing(&self) -> bool {
        self.directive != Directive::Run || self.feed.has_ended()
    }

    pub fn style(&mut self) -> Option<Style> {
        let must = self.is_closing() && self.rejections.waiting_bytes > 0;
        self.output.style(self.plan, &self.feed.input.formats, must)
    }

    /// Moves sorted batches to where they wait for the clock.
    fn take_in(&mut self) -> Result<()> {
        self.ahead.set_open_bytes(self.shards.bytes());
        while self.may_take_in()
            && let Some(Fed { records, rejected, witnesses, first_fields, clock }) = self.feed.pop()
        {
            self.ahead.push(records, clock);
            self.witnesses.add(witnesses);
            if let Some(rejected) = rejected {
                self.rejections.push(self.plan, rejected);
            }
            if let Some((partition, names)) = first_fields
                .filter(|&(partition, _)| self.output.needs_members_of(&self.feed.input.formats[partition]))
            {
                self.output.add_members(&self.plan.partitions[partition], names)?;
            }
        }
        // A file that does not fit the columns is refused before a checkpoint can have anything of it.
        if self.output.encoding.is_some() || self.output.columns.is_any_fixed() {
            self.output.make_encoder(self.plan, &self.feed.input)?;
        }
        match self.style() {
            Some(style) if self.rejections.waiting_bytes > 0 => {
                self.outlet.push(self.rejections.encode(self.plan, style))
            }
            None if self.rejections.waiting_bytes > self.plan.budget.memory / 4 => {
                let problem =
                    "rejected records have outgrown --memory while a pipe has yet to deliver its first line";
                return Err(Error::new(ErrorKind::Memory, problem));
            }
            _ => {}
        }
        Ok(())
    }

    fn play(&mut self, may_take: impl Fn(usize) -> bool) -> Result<Option<Task<'a, Self>>> {
        let is_free = !self.shards.is_over_budget()? && self.outlet.has_room();
        let ready = self.style().zip(self.output.encoding.as_ref()).filter(|_| is_free);
        let Some((style, encoding)) = ready else { return Ok(None) };
        let task = self.shards.play(encoding, style, self.outlet.is_held_up(), may_take);
        Ok(task.map(|task| task.within(|pipeline: &mut Self| &mut pipeline.shards)))
    }

    fn downstream_task(&mut self, worker: Worker) -> Result<Option<Task<'a, Self>>> {
        // Once the shards have drained, only rejected rows can be waiting for their turn.
        let is_last = self.is_closing() && self.has_drained();
        self.outlet.settle(if is_last {
            Turn { rank: u64::MAX, ..Turn::END }
        } else {
            self.shards.progress()
        });
        if let Some(task) = self.play(|shard| worker.owns(shard))? {
            return Ok(Some(task));
        }
        let (style, encoding) = (self.style(), self.output.encoding.as_ref());
        if let Some(task) = style.and_then(|style| self.outlet.task(encoding, style)) {
            return Ok(Some(task.within(|pipeline: &mut Self| &mut pipeline.outlet)));
        }
        if self.releases()
            && self.shards.has_room()
            && (self.ahead.has_backlog() || (self.shards.is_idle() && !self.awaits_steps()))
            && let Some(release) = self.ahead.release()
        {
            self.output.make_encoder(self.plan, &self.feed.input)?;
            let input_end = self.ahead.has_all().then(|| self.feed.reached());
            let merge = self.shards.merge(release, input_end);
            return Ok(Some(merge.within(|pipeline: &mut Self| &mut pipeline.shards)));
        }
        let task = self.ahead.task(self.releases())?;
        Ok(task.map(|task| task.within(|pipeline: &mut Self| &mut pipeline.ahead)))
    }
}
