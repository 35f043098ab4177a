//! The front of the join: takes batches from the partition that is furthest behind, stamps them and
//! has them sorted. For files the order of taking depends on the data alone.

mod clock;
mod replay;
mod silence;
pub(crate) mod stamp;
mod succession;

use std::time::Instant;

use abreast_core::join::{Kind, Tally};
use abreast_core::reorder::Run;
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::join::{Batch, Sorted, first_rank};

use super::findings::witness::Witnesses;
use super::output::rejections::RejectedBatch;
use super::plan::JoinPlan;
use crate::base::error::Result;
use crate::base::scheduler::{InOrder, Task, earliest};
use crate::runtime::{ClockLog, Decision, LoggedPartition};
use crate::source::{Coverage, Delivery, FieldCheck, Partition, ReadAheadBackoff, ReadStage, Readiness};
use crate::state::AtEnd;
use clock::JoinClock;
use replay::Stop;
use silence::Silence;
use stamp::Stamper;
use succession::Succession;

/// One step of the input, in the order taken.
pub(crate) struct Fed {
    pub records: Option<Sorted>,
    pub rejected: Option<RejectedBatch>,
    pub witnesses: Witnesses,
    /// If this has the first record of a live JSON input: the partition, and that record's members.
    pub first_fields: Option<(usize, Vec<String>)>,
    /// The clock after this step.
    pub clock: Timestamp,
}

pub(crate) enum Taken<'a> {
    Nothing,
    End,
    /// A batch, as the task of sorting it.
    Batch(Task<'a, Feed<'a>>),
}

pub(crate) struct Feed<'a> {
    pub plan: &'a JoinPlan,
    pub input: ReadStage<'a, Batch>,
    pub stampers: Vec<Stamper>,
    pub clock: JoinClock,
    /// If any input is live.
    pub silence: Option<Silence>,
    /// Under `--at-end keep`.
    succession: Option<Succession>,
    /// In the replay of a run that was stopped.
    pub stop: Option<Stop>,
    patience: ReadAheadBackoff,
    /// Whether a partition that keeps its backlog may be read out of turn, which never unblocks a producer.
    pub may_read_ahead: bool,
    pub presence: Sides<FieldCheck>,
    pub unfinished: Sides<usize>,
    fed: InOrder<Fed>,
    /// The clock as of the last step.
    passed_on: Timestamp,
    /// How many steps there have been.
    pub steps: u64,
    /// The totals of earlier runs, and of the records that never reach a state machine.
    pub tally: Tally,
    /// How many records of each side have gone on towards the state machines.
    pub admitted: Sides<u64>,
}

impl<'a> Feed<'a> {
    /// `first_times` has what the probe found, and `clock` is where an earlier run left that.
    pub fn new(
        plan: &'a JoinPlan,
        input: ReadStage<'a, Batch>,
        mut stampers: Vec<Stamper>,
        (first_times, clock): (&[Option<Timestamp>], Timestamp),
    ) -> Result<Self> {
        let (stop, keeps) = (replay::prepare(&plan.replay, &mut stampers)?, plan.at_end == AtEnd::Keep);
        let mut feed = Feed {
            plan,
            input,
            clock: JoinClock::new(clock, stampers.len(), plan.mode.is_following),
            silence: (plan.mode.is_following || plan.partitions.iter().any(Partition::is_live))
                .then(|| Silence::new(stampers.len())),
            succession: (keeps && !plan.mode.is_following)
                .then(|| Succession::new(plan, &stampers, first_times)),
            stampers,
            stop,
            patience: ReadAheadBackoff::new(),
            may_read_ahead: true,
            presence: Sides::from_fn(|side| plan.presence(side)),
            unfinished: Sides::default(),
            fed: InOrder::default(),
            passed_on: clock,
            steps: 0,
            tally: Tally::default(),
            admitted: Sides::default(),
        };
        for (number, partition) in plan.partitions.iter().enumerate().filter(|(_, each)| !each.is_spent) {
            let stamper = &feed.stampers[number];
            if stamper.floors.is_some() && stamper.watermark() < clock {
                return Err(partition.error(None, "the file has changed since the checkpoint"));
            }
            // A file with no usable time never holds the clock, unless the next run may continue it.
            let from_first =
                match first_times[number].filter(|_| stamper.watermark.high() == Timestamp::START) {
                    Some(Timestamp::END) => Some(Timestamp::END).filter(|_| !keeps),
                    first => first.zip(plan.rules.disorder).map(|(first, disorder)| first - disorder),
                };
            feed.clock.admit(number, stamper.watermark().max(from_first.unwrap_or(Timestamp::START)));
            feed.unfinished[partition.side] += 1;
        }
        plan.mapping
            .resting
            .iter()
            .filter(|_| !plan.mode.is_following)
            .for_each(|&partition| feed.release(partition));
        feed.clock.limit = feed.stop.as_ref().map_or(Timestamp::END, |stop| stop.clock);
        // A side that has nothing to go by may get its first file at any time.
        let is_vacant = |side: Side| {
            feed.unfinished[side] == 0 && !feed.clock.resting().any(|each| plan.partitions[each].side == side)
        };
        feed.clock.is_vacant = (plan.mode.is_following || keeps) && Side::BOTH.into_iter().any(is_vacant);
        feed.clock.update();
        feed.pass_on_clock();
        Ok(feed)
    }

    pub fn pop(&mut self) -> Option<Fed> {
        self.fed.pop()
    }

    /// Whether every step that has been taken has been passed on.
    pub fn is_at_rest(&self) -> bool {
        self.fed.is_empty()
    }

    pub fn has_ended(&self) -> bool {
        !self.plan.mode.is_following && self.unfinished.iter().all(|&count| count == 0)
    }

    /// Whether the partition that is furthest behind has more.
    pub fn is_flowing(&self) -> bool {
        self.clock
            .readers
            .furthest_behind()
            .next()
            .is_some_and(|behind| self.input.readiness(behind) != Readiness::Silent)
    }

    /// How far in time the input has reached.
    pub fn reached(&self) -> Timestamp {
        self.stampers.iter().map(|each| each.reached(&self.plan.rules)).max().unwrap_or(Timestamp::START)
    }

    /// When to look again at the live inputs.
    pub fn deadline(&self) -> Option<Instant> {
        earliest([
            self.patience.deadline(),
            self.input.deadline(),
            self.silence.as_ref().map(Silence::deadline),
        ])
    }

    pub fn read_task(&mut self) -> Option<Task<'a, ReadStage<'a, Batch>>> {
        self.input.task(self.clock.readers.furthest_behind())
    }

    /// Whether this job has taken all that both sides will ever have. Only then can it say that something is missing.
    pub fn has_seen_all(&self) -> bool {
        self.clock.now() == Timestamp::END && self.plan.partitions.coverage() == Coverage::Whole
    }

    /// How many of each side's records passed `where`.
    pub fn passed(&self) -> Sides<u64> {
        Sides::from_fn(|side| self.presence[side].passed())
    }

    pub fn has_fed(&self) -> bool {
        self.fed.peek().is_some()
    }

    /// Makes a step of the clock alone, if that has moved.
    pub fn pass_on_clock(&mut self) {
        let clock = self.clock.now();
        if std::mem::replace(&mut self.passed_on, clock) != clock {
            self.steps += 1;
            self.fed.push(Fed {
                records: None,
                rejected: None,
                witnesses: Witnesses::default(),
                first_fields: None,
                clock,
            });
        }
    }

    /// Takes the next item, if there is room for it and it is ready.
    pub fn take(&mut self, has_room: bool, log: &mut ClockLog) -> Result<Taken<'a>> {
        self.look_for_signs_of_life(log)?;
        let has_room = has_room && self.fed.len() < self.plan.budget.depth;
        let Some(partition) = self.choose(has_room) else { return Ok(Taken::Nothing) };
        let is_out_of_turn = self.clock.readers.watermark(partition) > self.clock.readers.now();
        self.steps += 1;
        self.silence.iter_mut().for_each(|silence| silence.so_far[partition] = None);
        match self.input.take(partition).expect("the chosen partition is ready") {
            Delivery::Failure(error) => Err(error),
            Delivery::End => self.end(partition).map(|()| Taken::End),
            Delivery::Batch(batch, bytes) => {
                if is_out_of_turn {
                    self.patience.read_out_of_turn(bytes);
                }
                self.accept(partition, batch, log).map(Taken::Batch)
            }
        }
    }

    fn end(&mut self, number: usize) -> Result<()> {
        let partition = &self.plan.partitions[number];
        if self.stop.as_ref().is_some_and(|stop| !stop.was_reached(number, self.stampers[number].taken)) {
            return Err(partition
                .error(None, "it has fewer records than the live run of --replay-clock took from it"));
        }
        self.unfinished[partition.side] -= 1;
        self.release(number);
        self.clock.update();
        self.pass_on_clock();
        let is_all = self.unfinished[partition.side] == 0 && self.succession.is_none() && self.stop.is_none();
        self.presence[partition.side].check(is_all && !self.plan.mode.is_following)
    }

    /// Stops reading a partition.
    fn release(&mut self, partition: usize) {
        match &mut self.succession {
            Some(succession) => {
                succession.end(
                    (partition, self.plan.partitions[partition].side),
                    self.plan,
                    &self.stampers,
                    &mut self.clock,
                );
            }
            None => self.clock.finish(partition),
        }
    }

    fn choose(&mut self, has_room: bool) -> Option<usize> {
        let readers = &self.clock.readers;
        let behind = readers.furthest_behind().next().filter(|_| has_room);
        let status = behind.map(|behind| self.input.readiness(behind));
        let others =
            (status == Some(Readiness::Silent)).then(|| self.input.delivering()).into_iter().flatten();
        let ready = others.filter(|&each| {
            let is_paused = !self.may_read_ahead
                && readers.watermark(each) > readers.now()
                && self.plan.partitions[each].abilities().keeps_backlog;
            self.input.readiness(each) == Readiness::Ready
                && readers.watermark(each) != Timestamp::END
                && !is_paused
        });
        match ready.min_by_key(|&each| readers.watermark(each)) {
            Some(other) if readers.watermark(other) == readers.now() => Some(other),
            Some(other) => self.patience.has_run_out(Instant::now()).then_some(other),
            None => {
                self.patience.stop_waiting();
                behind.filter(|_| status == Some(Readiness::Ready))
            }
        }
    }

    fn accept(&mut self, index: usize, mut batch: Batch, log: &mut ClockLog) -> Result<Task<'a, Self>> {
        let (plan, partition, stamper) = (self.plan, &self.plan.partitions[index], &mut self.stampers[index]);
        let (side, taken_at) = (partition.side, self.clock.now());
        self.presence[side].take_join_batch(partition, &batch, &plan.partitions, &self.input.formats)?;
        let is_cut = self.stop.as_mut().is_some_and(|stop| stop.cut(index, stamper.taken, &mut batch));
        let is_first = partition.is_read_once() && stamper.taken.timed == 0;
        let first_fields = is_first.then(|| batch.first_member_names()).flatten().map(|names| (index, names));
        if plan.rules.disorder.is_some() && stamper.watermark() < taken_at {
            log.write(|| Decision::Raise {
                partition: LoggedPartition::of(partition),
                timed: stamper.taken.timed,
                clock: taken_at,
            })?;
            stamper.watermark.raise(taken_at);
        }
        let stamped = stamper.stamp(&mut batch.entries, first_rank(side, index), &plan.rules);
        stamped.map_err(|_| partition.error(None, "the file changed between the two passes over it"))?;

        let rejected_before = stamper.taken.rejected;
        let (ledger, rejected) = (&mut self.tally.ledger[side], batch.rejections.len() as u64);
        ledger.read += batch.filtered + rejected;
        ledger.filtered += batch.filtered;
        ledger.rejected += rejected;
        self.tally.rows[Kind::Rejected] += rejected;
        (stamper.taken.rejected, stamper.taken.filtered) =
            (stamper.taken.rejected + rejected, stamper.taken.filtered + batch.filtered);

        self.clock.readers.advance(index, stamper.watermark());
        if is_cut {
            self.unfinished[side] -= 1;
            self.clock.finish(index);
        }
        self.clock.update();
        let (ticket, clock) = (self.fed.reserve(), self.clock.now());
        self.passed_on = clock;
        let sort = move || {
            let rejected = RejectedBatch::new(&batch, &plan.fields[side], (index, rejected_before), taken_at);
            let witnesses = Witnesses::in_batch(plan, index, &batch);
            Fed { records: Some(Sorted::new(batch)), rejected, witnesses, first_fields, clock }
        };
        Ok(Task::new("sort", sort, move |feed: &mut Self, fed: Fed| {
            feed.admitted[side] += fed.records.as_ref().map_or(0, |records| records.items().len() as u64);
            feed.fed.fill(ticket, fed);
            Ok(())
        }))
    }

    /// Where a replay must stop to give the rows that have been written.
    pub fn stop_decision(&self) -> Decision {
        let read =
            self.plan.partitions.iter().zip(&self.stampers).filter(|(partition, _)| !partition.is_spent);
        let taken =
            read.map(|(partition, stamper)| (LoggedPartition::of(partition), stamper.taken)).collect();
        Decision::StopJoin { clock: self.passed_on, taken }
    }
}
