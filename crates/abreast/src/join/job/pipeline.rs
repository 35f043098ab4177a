//! Decides which of the join's stages works next, and brings them to rest for a checkpoint or the end.

use std::time::Instant;

use abreast_core::Side;
use abreast_core::join::Tally;
use abreast_core::reorder::Turn;
use abreast_format::join::Style;

use super::ahead::Ahead;
use super::feed::{Fed, Feed, Taken};
use super::outlet::Outlet;
use super::output::Output;
use super::plan::Plan;
use super::rejections::Rejections;
use super::shards::Shards;
use super::witness::Witnesses;
use crate::error::{Error, ErrorKind, Result};
use crate::live::{Overseer, Pace};
use crate::scheduler::{Next, Pipeline, Task, Worker};
use crate::state::Phase;

/// With this much ahead of the clock, a topic's partitions are paused until it is their turn.
const MAX_READ_AHEAD: usize = 16 << 20;

pub(super) struct JoinPipeline<'a> {
    pub plan: &'a Plan,
    pub feed: Feed<'a>,
    pub ahead: Ahead<'a>,
    pub shards: Shards<'a>,
    pub outlet: Outlet<'a>,
    pub rejections: Rejections,
    pub output: Output,
    pub witnesses: Witnesses,
    pub overseer: Overseer,
}

impl<'a> Pipeline<'a> for JoinPipeline<'a> {
    /// Later stages go first: they free memory, and keep the serial ones busy.
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        self.feed.intake.poll()?;
        self.oversee()?;
        loop {
            self.take_in()?;
            if let Some(task) = self.downstream_task(worker)? {
                return Ok(Next::Run(task));
            }
            self.feed.may_read_ahead = self.ahead.bytes() < MAX_READ_AHEAD.min(self.plan.budget.memory / 16);
            match self
                .feed
                .take(self.overseer.pace == Pace::Run && self.has_room(), &mut self.overseer.log)?
            {
                Taken::Batch(sort) => return Ok(Next::Run(sort)),
                Taken::End => {}
                Taken::Nothing if self.may_take_in() && self.feed.has_fed() => {}
                Taken::Nothing if !self.is_at_rest() => break,
                Taken::Nothing if self.has_finished() || self.overseer.pace == Pace::Stop => {
                    return Ok(Next::Done);
                }
                Taken::Nothing if self.overseer.pace == Pace::Run => break,
                Taken::Nothing => {
                    self.save(Phase::Running)?;
                    self.overseer.go_on(self.changes());
                }
            }
        }
        let task = self.feed.read_task().map_or_else(|| self.play(|_| true), |read| Ok(Some(read)))?;
        Ok(task.map_or_else(
            || Next::wait(self.feed.deadlines().into_iter().chain([self.overseer.deadline()])),
            Next::Run,
        ))
    }
}

impl<'a> JoinPipeline<'a> {
    fn oversee(&mut self) -> Result<()> {
        let now = Instant::now();
        self.overseer.look(now, self.changes())?;
        self.feed.look_for_signs_of_life(&mut self.overseer.log)?;
        if self.feed.silence.is_some() {
            let is_held_up = self.overseer.pace != Pace::Run || !self.has_room() || self.outlet.is_writing();
            let is_still = self.feed.is_at_rest() && self.ahead.is_empty() && self.shards.is_idle();
            self.feed.tick(
                now,
                (is_held_up, !is_still || self.shards.records() > 0),
                &mut self.overseer.log,
            )?;
        }
        if self.overseer.wants_metrics(now) {
            self.overseer.publish(self.metrics());
        }
        Ok(())
    }

    /// It goes up whenever a checkpoint would have something new.
    pub fn changes(&self) -> u64 {
        // A publisher's rows may be seen only once a checkpoint has followed them.
        self.feed.steps
            + self.shards.rounds_with_news
            + if self.plan.publishes { self.outlet.writes } else { 0 }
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
        let is_live = self.feed.silence.is_some() || self.overseer.log.0.is_some();
        self.overseer.pace == Pace::Run || (self.overseer.pace == Pace::Stop && is_live)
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
        self.overseer.pace != Pace::Run || self.feed.has_ended()
    }

    pub fn style(&mut self) -> Option<Style> {
        let must = self.is_closing() && self.rejections.waiting_bytes > 0;
        self.output.style(self.plan, &self.feed.intake.facts, must)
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
                .filter(|&(partition, _)| self.output.needs_members_of(&self.feed.intake.facts[partition]))
            {
                self.output.add_members(&self.plan.partitions[partition], names)?;
            }
        }
        // A file that does not fit the columns is refused before a checkpoint can have anything of it.
        if self.output.encoding.is_some() || self.output.columns.is_any_fixed() {
            self.output.make_encoder(self.plan, &self.feed.intake)?;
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
        Ok(ready.and_then(|(style, encoding)| {
            self.shards.play(encoding, style, self.outlet.is_held_up(), may_take)
        }))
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
            return Ok(Some(task));
        }
        if self.releases()
            && self.shards.has_room()
            && (self.ahead.has_backlog() || (self.shards.is_idle() && !self.awaits_steps()))
            && let Some(release) = self.ahead.release()
        {
            self.output.make_encoder(self.plan, &self.feed.intake)?;
            let input_end = self.ahead.has_all().then(|| self.feed.reached());
            return Ok(Some(self.shards.merge(release, input_end)));
        }
        self.ahead.task(self.releases())
    }
}
