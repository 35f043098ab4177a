//! Reads both sides once, in no particular step with each other. Blocks are parsed on any thread, and
//! taken one at a time: a side's files in order, and its pipes and topics as they deliver.

use std::ops::Range;

use abreast_core::{Side, Sides};
use abreast_format::Block;

use super::check_stop;
use crate::error::Result;
use crate::input::{Facts, Intake, Item, Partitions, Status};
use crate::resources::Budget;
use crate::scheduler::{self, Next, Pipeline, Task, Worker};

/// Takes what has been parsed.
pub(super) trait Taker<B>: Send {
    /// Looks at a batch while every other thread waits, with what is known of all partitions.
    fn check(&mut self, _partition: usize, _batch: &B, _facts: &[Option<Facts>]) -> Result<()> {
        Ok(())
    }

    fn take(&mut self, partition: usize, batch: B) -> Result<()>;
}

struct Sweep<'a, B, T> {
    partitions: &'a Partitions,
    budget: &'a Budget,
    intake: Intake<'a, B>,
    /// Each side's partitions, from its first file that has not ended.
    files: Sides<Range<usize>>,
    open_streams: Vec<usize>,
    bytes: Sides<u64>,
    enough_bytes: u64,
    /// `None` while it is taking a batch.
    taker: Option<T>,
}

/// Stops early once each side has given `enough_bytes` or ended. Gives back the taker, and the facts.
pub(super) fn sweep<B: Send, T: Taker<B>>(
    (partitions, facts): (&Partitions, Vec<Option<Facts>>),
    budget: &Budget,
    enough_bytes: u64,
    parse: impl Fn(usize, Block) -> B + Sync,
    taker: T,
) -> Result<(T, Vec<Option<Facts>>)> {
    let (signal, lefts) = (budget.progress.signal(), partitions.of_side(Side::Left).count());
    let intake = Intake::new(partitions, facts, budget, &parse).with_streams(signal)?;
    let sweep = Sweep {
        partitions,
        files: Sides::new(0..lefts, lefts..partitions.len()),
        open_streams: (0..partitions.len()).filter(|&each| partitions[each].is_stream()).collect(),
        budget,
        intake,
        bytes: Sides::default(),
        enough_bytes,
        taker: Some(taker),
    };
    let Sweep { taker, intake, .. } = scheduler::run(sweep, budget, signal)?;
    Ok((taker.expect("it is back when the sweep is done"), intake.facts))
}

impl<B: Send, T> Sweep<'_, B, T> {
    /// The files that are still wanted, in the order in which they will be.
    fn wanted_files(&self, side: Side) -> impl Iterator<Item = usize> + '_ {
        let files = self.files[side].clone().take_while(move |_| self.bytes[side] < self.enough_bytes);
        files.filter(|&partition| !self.partitions[partition].is_stream())
    }

    fn is_satisfied(&self, side: Side) -> bool {
        let has_stream = self.open_streams.iter().any(|&each| self.partitions[each].side == side);
        self.bytes[side] >= self.enough_bytes || (!has_stream && self.wanted_files(side).next().is_none())
    }
}

impl<'a, B: Send + 'a, T: Taker<B> + 'a> Pipeline<'a> for Sweep<'a, B, T> {
    fn next(&mut self, _: Worker) -> Result<Next<'a, Self>> {
        check_stop(self.budget)?;
        self.intake.poll()?;
        while self.taker.is_some() {
            if Side::BOTH.into_iter().all(|side| self.is_satisfied(side)) {
                return Ok(Next::Done);
            }
            // A pipe is emptied even when its side has enough, since its producer may feed the other too.
            let next_files = Side::BOTH.into_iter().filter_map(|side| self.wanted_files(side).next());
            let ready = next_files
                .chain(self.open_streams.iter().copied())
                .filter(|&each| self.intake.status(each) == Status::Ready);
            let Some(partition) = ready.min_by_key(|&each| self.bytes[self.partitions[each].side]) else {
                break;
            };
            let side = self.partitions[partition].side;
            match self.intake.take(partition).expect("it is ready") {
                Item::Failure(error) => return Err(error),
                Item::End if self.partitions[partition].is_stream() => {
                    self.open_streams.retain(|&each| each != partition)
                }
                Item::End => self.files[side].start = partition + 1,
                Item::Batch(..) if self.bytes[side] >= self.enough_bytes => {}
                Item::Batch(batch, bytes) => {
                    self.bytes[side] += bytes as u64;
                    let mut taker = self.taker.take().expect("it was just seen");
                    taker.check(partition, &batch, &self.intake.facts)?;
                    let take = move || (taker.take(partition, batch), taker);
                    return Ok(Next::Run(Task::new("sample", take, |sweep: &mut Self, (taken, taker)| {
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
            .intake
            .task(upcoming.into_iter(), |sweep: &mut Self| &mut sweep.intake)
            .map_or(Next::Wait(None), Next::Run))
    }
}
