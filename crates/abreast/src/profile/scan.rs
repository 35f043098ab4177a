//! Reads both sides once, without keeping them in step with each other.
//!
//! Blocks are parsed on any thread, and the batches are consumed one at a time. A side's files are consumed in order,
//! and its pipes and topics as they deliver.

use std::ops::Range;

use abreast_core::{Side, Sides};
use abreast_format::Block;
use abreast_format::prepare::Preparation;

use crate::base::error::Result;
use crate::base::resources::Budget;
use crate::base::scheduler::{Task, Worker};
use crate::runtime::{ClockLog, Directive, Ending, Stages, Step};
use crate::sink::Sink;
use crate::source::{Delivery, PartitionFormat, Partitions, ReadStage, Readiness, RunMode};
use crate::state::AtEnd;

/// Receives the parsed batches of a [`Scan`].
pub(crate) trait BatchConsumer<B>: Send {
    /// Checks a batch before it is consumed, against the known formats of all partitions. This runs under the job's
    /// lock, so every other thread waits for it.
    fn check(&mut self, _partition: usize, _batch: &B, _formats: &[Option<PartitionFormat>]) -> Result<()> {
        Ok(())
    }

    fn consume(&mut self, partition: usize, batch: B) -> Result<()>;
}

/// Parses blocks into batches of the type `B`, and gives those to a consumer of the type `C`.
pub(crate) struct Scan<'a, B, C> {
    partitions: &'a Partitions,
    input: ReadStage<'a, B>,
    /// Each side's partitions, from its first file that has not ended.
    remaining: Sides<Range<usize>>,
    /// The pipes and topics that have not ended.
    open_streams: Vec<usize>,
    consumed_bytes: Sides<u64>,
    /// A side is not consumed any further once it has given this much.
    enough_bytes: u64,
    /// `None` while a task has the consumer.
    consumer: Option<C>,
    /// The sink has no destination, since a scan writes no rows.
    sink: Sink<'a>,
}

impl<'a, B: Send + 'a, C: BatchConsumer<B> + 'a> Scan<'a, B, C> {
    /// The scan is done when each side has ended or has given `enough_bytes`.
    pub(super) fn new(
        partitions: &'a Partitions,
        formats: Vec<Option<PartitionFormat>>,
        budget: &'a Budget,
        enough_bytes: u64,
        parse: impl Fn(usize, Block, Preparation) -> B + Send + Sync + 'a,
        consumer: C,
    ) -> Result<Self> {
        let left_count = partitions.of_side(Side::Left).count();
        Ok(Scan {
            partitions,
            remaining: Sides::new(0..left_count, left_count..partitions.len()),
            open_streams: (0..partitions.len()).filter(|&number| partitions[number].is_read_once()).collect(),
            input: ReadStage::new(partitions, formats, budget, parse).for_last_pass(RunMode::default())?,
            consumed_bytes: Sides::default(),
            enough_bytes,
            consumer: Some(consumer),
            sink: Sink::default(),
        })
    }

    /// Returns the consumer, and the format of each partition.
    pub(super) fn finish(self) -> (C, Vec<Option<PartitionFormat>>) {
        (self.consumer.expect("no task has the consumer once the scan is done"), self.input.formats)
    }

    fn has_enough(&self, side: Side) -> bool {
        self.consumed_bytes[side] >= self.enough_bytes
    }

    /// The files that a side still needs, in the order in which it will consume them.
    fn wanted_files(&self, side: Side) -> impl Iterator<Item = usize> + '_ {
        let remaining = if self.has_enough(side) { 0..0 } else { self.remaining[side].clone() };
        remaining.filter(|&partition| !self.partitions[partition].is_read_once())
    }

    fn is_side_done(&self, side: Side) -> bool {
        let has_stream = self.open_streams.iter().any(|&stream| self.partitions[stream].side == side);
        self.has_enough(side) || (!has_stream && self.wanted_files(side).next().is_none())
    }

    /// A partition that has a delivery ready, preferably of the side that has given less.
    fn next_ready_partition(&self) -> Option<usize> {
        let next_files = Side::BOTH.into_iter().filter_map(|side| self.wanted_files(side).next());
        // A pipe is emptied even when its side has enough, since its producer may feed the other side too.
        next_files
            .chain(self.open_streams.iter().copied())
            .filter(|&partition| self.input.readiness(partition) == Readiness::Ready)
            .min_by_key(|&partition| self.consumed_bytes[self.partitions[partition].side])
    }

    /// Takes the delivery that a partition has ready. Returns a task if that is a batch to be consumed.
    fn take_delivery(&mut self, partition: usize) -> Result<Option<Task<'a, Self>>> {
        let side = self.partitions[partition].side;
        match self.input.take(partition).expect("a ready partition has a delivery") {
            Delivery::Failure(error) => return Err(error),
            Delivery::End if self.partitions[partition].is_read_once() => {
                self.open_streams.retain(|&stream| stream != partition);
            }
            Delivery::End => self.remaining[side].start = partition + 1,
            Delivery::Batch(..) if self.has_enough(side) => {}
            Delivery::Batch(batch, bytes) => {
                self.consumed_bytes[side] += bytes as u64;
                return self.consume_task(partition, batch).map(Some);
            }
        }
        Ok(None)
    }

    fn consume_task(&mut self, partition: usize, batch: B) -> Result<Task<'a, Self>> {
        let mut consumer = self.consumer.take().expect("a batch is taken only while the consumer is free");
        consumer.check(partition, &batch, &self.input.formats)?;
        let consume = move || (consumer.consume(partition, batch), consumer);
        let hand_back = |scan: &mut Self, (outcome, consumer)| {
            scan.consumer = Some(consumer);
            outcome
        };
        Ok(Task::new("sample", consume, hand_back))
    }

    /// A task that reads or parses. Each side's next file is read first, and then the one after it.
    fn input_task(&mut self) -> Option<Task<'a, Self>> {
        let mut upcoming = Vec::new();
        for index in 0..2 {
            for side in Side::BOTH {
                upcoming.extend(self.wanted_files(side).nth(index));
            }
        }
        let task = self.input.task(upcoming.into_iter())?;
        Some(task.within(|scan: &mut Self| &mut scan.input))
    }
}

impl<'a, B: Send + 'a, C: BatchConsumer<B> + 'a> Stages<'a> for Scan<'a, B, C> {
    fn sink(&mut self) -> &mut Sink<'a> {
        &mut self.sink
    }

    fn ending(&self) -> Ending {
        Ending::At(AtEnd::Expire)
    }

    fn step(&mut self, _: Worker, directive: Directive, _: &mut ClockLog) -> Result<Step<'a, Self>> {
        if directive == Directive::Stop {
            return Err(super::stopped_error());
        }
        self.input.hear_wakers();
        while self.consumer.is_some() {
            if Side::BOTH.into_iter().all(|side| self.is_side_done(side)) {
                return Ok(Step::Done);
            }
            let Some(partition) = self.next_ready_partition() else { break };
            if let Some(task) = self.take_delivery(partition)? {
                return Ok(Step::Run(task));
            }
        }
        Ok(match self.input_task() {
            Some(task) => Step::Run(task),
            None => Step::Wait(None),
        })
    }
}
