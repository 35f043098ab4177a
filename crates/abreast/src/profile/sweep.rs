//! Reads both sides once, in no particular step with each other. Blocks are parsed on any thread, and
//! taken one at a time: a side's files in order, and its pipes and topics as they deliver.

use std::ops::Range;

use abreast_core::{Side, Sides};
use abreast_format::Block;

use crate::base::error::Result;
use crate::base::resources::Budget;
use crate::base::scheduler::{Task, Worker};
use crate::runtime::{ClockLog, Directive, Ending, Stages, Step};
use crate::sink::Sink;
use crate::source::{Delivery, PartitionFormat, Partitions, ReadStage, Readiness, RunMode};
use crate::state::AtEnd;

/// Takes what has been parsed.
pub(crate) trait Taker<B>: Send {
    /// Looks at a batch while every other thread waits, with what is known of all partitions.
    fn check(&mut self, _partition: usize, _batch: &B, _facts: &[Option<PartitionFormat>]) -> Result<()> {
        Ok(())
    }

    fn take(&mut self, partition: usize, batch: B) -> Result<()>;
}

pub(crate) struct Sweep<'a, B, T> {
    partitions: &'a Partitions,
    input: ReadStage<'a, B>,
    /// Each side's partitions, from its first file that has not ended.
    files: Sides<Range<usize>>,
    open_streams: Vec<usize>,
    bytes: Sides<u64>,
    enough_bytes: u64,
    /// `None` while it is taking a batch.
    taker: Option<T>,
    /// It has no destination, since a sweep writes no rows.
    sink: Sink<'a>,
}

impl<'a, B: Send + 'a, T> Sweep<'a, B, T> {
    /// It stops early once each side has given `enough_bytes` or ended.
    pub(super) fn new(
        partitions: &'a Partitions,
        formats: Vec<Option<PartitionFormat>>,
        budget: &'a Budget,
        enough_bytes: u64,
        parse: impl Fn(usize, Block) -> B + Send + Sync + 'a,
        taker: T,
    ) -> Result<Self> {
        let lefts = partitions.of_side(Side::Left).count();
        Ok(Sweep {
            partitions,
            files: Sides::new(0..lefts, lefts..partitions.len()),
            open_streams: (0..partitions.len()).filter(|&each| partitions[each].is_read_once()).collect(),
            input: ReadStage::new(partitions, formats, budget, parse).for_last_pass(RunMode::default())?,
            bytes: Sides::default(),
            enough_bytes,
            taker: Some(taker),
            sink: Sink::default(),
        })
    }

    /// Gives back the taker, and how each partition is written.
    pub(super) fn finish(self) -> (T, Vec<Option<PartitionFormat>>) {
        (self.taker.expect("no task has the taker once the sweep is done"), self.input.formats)
    }

    /// The files that are still wanted, in the order in which they will be.
    fn wanted_files(&self, side: Side) -> impl Iterator<Item = usize> + '_ {
        let files = self.files[side].clone().take_while(move |_| self.bytes[side] < self.enough_bytes);
        files.filter(|&partition| !self.partitions[partition].is_read_once())
    }

    fn is_satisfied(&self, side: Side) -> bool {
        let has_stream = self.open_streams.iter().any(|&each| self.partitions[each].side == side);
        self.bytes[side] >= self.enough_bytes || (!has_stream && self.wanted_files(side).next().is_none())
    }
}

impl<'a, B: Send + 'a, T: Taker<B> + 'a> Stages<'a> for Sweep<'a, B, T> {
    fn sink(&mut self) -> &mut Sink<'a> {
        &mut self.sink
    }

    fn ending(&self) -> Ending {
        Ending::At(AtEnd::Expire)
    }

    fn step(&mut self, _: Worker, directive: Directive, _: &mut ClockLog) -> Result<Step<'a, Self>> {
        if directive == Directive::Stop {
            return Err(super::stopped());
        }
        self.input.hear_wakers();
        while self.taker.is_some() {
            if Side::BOTH.into_iter().all(|side| self.is_satisfied(side)) {
                return Ok(Step::Done);
            }
            // A pipe is emptied even when its side has enough, since its producer may feed the other too.
            let next_files = Side::BOTH.into_iter().filter_map(|side| self.wanted_files(side).next());
            let ready = next_files
                .chain(self.open_streams.iter().copied())
                .filter(|&each| self.input.readiness(each) == Readiness::Ready);
            let Some(partition) = ready.min_by_key(|&each| self.bytes[self.partitions[each].side]) else {
                break;
            };
            let side = self.partitions[partition].side;
            match self.input.take(partition).expect("it is ready") {
                Delivery::Failure(error) => return Err(error),
                Delivery::End if self.partitions[partition].is_read_once() => {
                    self.open_streams.retain(|&each| each != partition)
                }
                Delivery::End => self.files[side].start = partition + 1,
                Delivery::Batch(..) if self.bytes[side] >= self.enough_bytes => {}
                Delivery::Batch(batch, bytes) => {
                    self.bytes[side] += bytes as u64;
                    let mut taker = self.taker.take().expect("it was just seen");
                    taker.check(partition, &batch, &self.input.formats)?;
                    let take = move || (taker.take(partition, batch), taker);
                    return Ok(Step::Run(Task::new("sample", take, |sweep: &mut Self, (taken, taker)| {
                        sweep.taker = Some(taker);
                        taken
                    })));
                }
            }
        }
        let upcoming: Vec<usize> = (0..2)
            .flat_map(|nth| Side::BOTH.map(|side| self.wanted_files(side).nth(nth)))
            .flatten()
            .collect();
        Ok(self
            .input
            .task(upcoming.into_iter())
            .map(|task| task.within(|sweep: &mut Self| &mut sweep.input))
            .map_or(Step::Wait(None), Step::Run))
    }
}
