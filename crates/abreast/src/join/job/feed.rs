//! The front of the join: takes batches from the partition that is furthest behind, stamps them and
//! has them sorted. For files the order of taking depends on the data alone.

use std::time::Instant;

use abreast_core::join::{Kind, Tally};
use abreast_core::{Clock, Sides, Timestamp};
use abreast_format::join::{Batch, Sorted};

use super::pipeline::JoinPipeline;
use super::plan::Plan;
use super::rejections::RejectedBatch;
use super::stamp::Stamper;
use super::survey::Floors;
use super::witness::Witnesses;
use crate::error::Result;
use crate::input::{Intake, Item, Patience, Presence, Status};
use crate::scheduler::{InOrder, Task};

/// One step of the input, in the order taken.
pub(super) struct Fed {
    pub records: Option<Sorted>,
    pub rejected: Option<RejectedBatch>,
    pub witnesses: Witnesses,
    /// If this has the first record of a JSON pipe: the partition, and that record's members.
    pub first_fields: Option<(usize, Vec<String>)>,
    /// The clock after this step.
    pub clock: Timestamp,
}

pub(super) enum Taken<'a> {
    Nothing,
    End,
    /// A batch, as the task of sorting it.
    Batch(Task<'a, JoinPipeline<'a>>),
}

pub(super) struct Feed<'a> {
    plan: &'a Plan,
    pub intake: Intake<'a, Batch>,
    pub stampers: Vec<Stamper>,
    clock: Clock,
    patience: Patience,
    presence: Sides<Presence<'a>>,
    unfinished: Sides<usize>,
    fed: InOrder<Fed>,
    /// The records that never reach the state machine.
    pub tally: Tally,
}

impl<'a> Feed<'a> {
    /// `first_times` has what the probe found.
    pub fn new(
        plan: &'a Plan,
        intake: Intake<'a, Batch>,
        floors: Vec<Option<Floors>>,
        first_times: &[Option<Timestamp>],
    ) -> Self {
        let stamper = |(index, floors): (usize, _)| {
            Stamper::new(&plan.rules, plan.partitions[index].side, index, floors)
        };
        let stampers: Vec<Stamper> = floors.into_iter().enumerate().map(stamper).collect();
        let mut clock = Clock::new(stampers.len());
        for (partition, stamper) in stampers.iter().enumerate() {
            // A file with no usable time never holds the clock.
            let less_disorder =
                |(first, disorder)| if first == Timestamp::END { first } else { first - disorder };
            let from_first = first_times[partition].zip(plan.rules.disorder).map(less_disorder);
            clock.advance(partition, from_first.unwrap_or(stamper.watermark()));
        }
        Feed {
            plan,
            intake,
            stampers,
            clock,
            patience: Patience::new(),
            presence: Sides::from_fn(|side| plan.presence(side)),
            unfinished: Sides::from_fn(|side| {
                plan.partitions.iter().filter(|each| each.side == side).count()
            }),
            fed: InOrder::default(),
            tally: Tally::default(),
        }
    }

    pub fn pop(&mut self) -> Option<Fed> {
        self.fed.pop()
    }

    pub fn is_done(&self) -> bool {
        self.unfinished.iter().all(|&count| count == 0) && self.fed.is_empty()
    }

    /// How far in time the input has reached.
    pub fn reached(&self) -> Timestamp {
        self.stampers.iter().map(Stamper::reached).max().unwrap_or(Timestamp::START)
    }

    /// When to look again for a pipe that has been held back for long enough.
    pub fn deadline(&self) -> Option<Instant> {
        self.patience.deadline()
    }

    pub fn read_task(&mut self) -> Option<Task<'a, JoinPipeline<'a>>> {
        self.intake
            .task(self.clock.furthest_behind(), |pipeline: &mut JoinPipeline<'a>| &mut pipeline.feed.intake)
    }

    /// How many of each side's records passed `where`.
    pub fn passed(&self) -> Sides<u64> {
        Sides::from_fn(|side| self.presence[side].passed())
    }

    pub fn has_fed(&self) -> bool {
        self.fed.peek().is_some()
    }

    /// Takes the next item, if there is room for it and it is ready.
    pub fn take(&mut self, has_room: bool) -> Result<Taken<'a>> {
        let has_room = has_room && self.fed.len() < self.plan.budget.depth;
        let Some(partition) = self.choose(has_room) else { return Ok(Taken::Nothing) };
        let side = self.plan.partitions[partition].side;
        let is_out_of_turn = self.clock.watermark(partition) > self.clock.now();
        match self.intake.take(partition).expect("the chosen partition is ready") {
            Item::Failure(error) => Err(error),
            Item::End => {
                self.clock.finish(partition);
                self.unfinished[side] -= 1;
                self.presence[side].check(self.unfinished[side] == 0)?;
                self.fed.push(Fed {
                    records: None,
                    rejected: None,
                    witnesses: Witnesses::default(),
                    first_fields: None,
                    clock: self.clock.now(),
                });
                Ok(Taken::End)
            }
            Item::Batch(batch, bytes) => {
                if is_out_of_turn {
                    self.patience.read_out_of_turn(bytes);
                }
                self.accept(partition, batch).map(Taken::Batch)
            }
        }
    }

    fn choose(&mut self, has_room: bool) -> Option<usize> {
        let behind = self.clock.furthest_behind().next().filter(|_| has_room);
        let status = behind.map(|behind| self.intake.status(behind));
        let ready = self.intake.pipes().filter(|&pipe| self.intake.status(pipe) == Status::Ready);
        match ready.min_by_key(|&pipe| self.clock.watermark(pipe)).filter(|_| status == Some(Status::Silent))
        {
            Some(other) if self.clock.watermark(other) == self.clock.now() => Some(other),
            Some(other) => self.patience.has_run_out(Instant::now()).then_some(other),
            None => {
                self.patience.stop_waiting();
                behind.filter(|_| status == Some(Status::Ready))
            }
        }
    }

    fn accept(&mut self, index: usize, mut batch: Batch) -> Result<Task<'a, JoinPipeline<'a>>> {
        let (plan, partition) = (self.plan, &self.plan.partitions[index]);
        let side = partition.side;
        self.presence[side].take_join_batch(partition, &batch, &plan.partitions, &self.intake.facts)?;
        let is_first = partition.is_pipe() && self.stampers[index].reached() == Timestamp::START;
        let first_fields = is_first.then(|| batch.first_member_names()).flatten().map(|names| (index, names));
        let stamped = self.stampers[index].stamp(&mut batch.entries);
        stamped.map_err(|_| partition.error(None, "the file changed between the two passes over it"))?;

        let (ledger, rejected) = (&mut self.tally.ledger[side], batch.rejections.len() as u64);
        ledger.read += batch.filtered + rejected;
        ledger.filtered += batch.filtered;
        ledger.rejected += rejected;
        self.tally.rows[Kind::Rejected] += rejected;

        let taken_at = self.clock.now();
        self.clock.advance(index, self.stampers[index].watermark());
        let (ticket, clock) = (self.fed.reserve(), self.clock.now());
        let sort = move || {
            let rejected = RejectedBatch::new(&batch, &plan.fields[side], index, taken_at);
            let witnesses = Witnesses::in_batch(plan, index, &batch);
            Fed { records: Some(Sorted::new(batch)), rejected, witnesses, first_fields, clock }
        };
        Ok(Task::new("sort", sort, move |pipeline: &mut JoinPipeline<'a>, fed| {
            pipeline.feed.fed.fill(ticket, fed);
            Ok(())
        }))
    }
}
