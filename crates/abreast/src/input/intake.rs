//! Reads ahead and parses. Each partition is read by one thread at a time; its blocks are parsed by
//! any number, and come out in order.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use abreast_format::Block;

use super::pipe::{self, Delivery};
use super::{Facts, Partition, Reader};
use crate::error::{Error, Result};
use crate::resources::Budget;
use crate::scheduler::{InOrder, Signal, Task, Ticket};

/// What a partition has next.
pub(crate) enum Item<B> {
    /// A parsed block, with its size in bytes.
    Batch(B, usize),
    End,
    /// It is only an error once everything before it has been taken.
    Failure(Error),
}

/// Whether a partition has something to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ready,
    /// It will, once tasks have run.
    Coming,
    /// A pipe that has delivered nothing more.
    Silent,
}

enum Supply {
    Unopened,
    Idle(Box<Reader>),
    Reading,
    Pipe,
    Exhausted,
}

struct Lane<B> {
    supply: Supply,
    items: InOrder<Item<B>>,
}

pub(crate) struct Intake<'a, B> {
    partitions: &'a [Partition],
    budget: &'a Budget,
    parse: &'a (dyn Fn(usize, Block) -> B + Sync),
    lanes: Vec<Lane<B>>,
    pipes: Vec<(usize, Receiver<Delivery>)>,
    unparsed: VecDeque<(usize, Ticket, Block)>,
    /// How many files have been begun and not read to their end.
    begun: usize,
    /// For each partition: a file's from the start, a pipe's once it has delivered.
    pub facts: Vec<Option<Facts>>,
}

impl<'a, B: Send + 'a> Intake<'a, B> {
    /// An intake for the files alone.
    pub fn new(
        partitions: &'a [Partition],
        facts: Vec<Option<Facts>>,
        budget: &'a Budget,
        parse: &'a (dyn Fn(usize, Block) -> B + Sync),
    ) -> Self {
        let supply =
            |partition: &Partition| if partition.is_pipe() { Supply::Pipe } else { Supply::Unopened };
        let lanes =
            partitions.iter().map(|each| Lane { supply: supply(each), items: InOrder::default() }).collect();
        Intake {
            partitions,
            budget,
            parse,
            lanes,
            pipes: Vec::new(),
            unparsed: VecDeque::new(),
            begun: 0,
            facts,
        }
    }

    pub fn with_pipes(self, signal: &Signal) -> Result<Self> {
        Ok(Intake { pipes: pipe::start(self.partitions, self.budget, signal)?, ..self })
    }

    /// The partitions that are pipes.
    pub fn pipes(&self) -> impl Iterator<Item = usize> + '_ {
        self.pipes.iter().map(|&(partition, _)| partition)
    }

    /// Takes in what the pipes have delivered, as far as there is room.
    pub fn poll_pipes(&mut self) {
        for nth in 0..self.pipes.len() {
            let partition = self.pipes[nth].0;
            while self.lanes[partition].items.len() < self.budget.depth
                && let Ok(delivery) = self.pipes[nth].1.try_recv()
            {
                match delivery {
                    Delivery::Facts(facts) => self.facts[partition] = Some(facts),
                    Delivery::Block(block, note) => {
                        self.note(partition, note);
                        self.accept(partition, Ok(Some(block)));
                    }
                    Delivery::End => self.accept(partition, Ok(None)),
                    Delivery::Failure(error) => self.accept(partition, Err(error)),
                }
            }
        }
    }

    fn note(&mut self, partition: usize, note: Option<&str>) {
        self.facts[partition].iter_mut().for_each(|facts| facts.note(note));
    }

    fn accept(&mut self, partition: usize, block: Result<Option<Block>>) {
        let lane = &mut self.lanes[partition];
        lane.items.push(match block {
            Ok(Some(block)) => return self.unparsed.push_back((partition, lane.items.reserve(), block)),
            Ok(None) => Item::End,
            Err(error) => Item::Failure(error),
        });
        lane.supply = Supply::Exhausted;
    }

    pub fn status(&self, partition: usize) -> Status {
        match &self.lanes[partition] {
            Lane { items, .. } if items.peek().is_some() => Status::Ready,
            Lane { items, supply: Supply::Pipe } if items.is_empty() => Status::Silent,
            _ => Status::Coming,
        }
    }

    pub fn take(&mut self, partition: usize) -> Option<Item<B>> {
        let item = self.lanes[partition].items.pop();
        if let Some(Item::End) = item {
            // Gives back the queue's memory.
            self.lanes[partition].items = InOrder::default();
        }
        self.poll_pipes();
        item
    }

    /// Parses a block, or else reads one for the neediest of the first few `wanted` partitions.
    pub fn task<P: 'a>(
        &mut self,
        wanted: impl Iterator<Item = usize>,
        lens: fn(&mut P) -> &mut Self,
    ) -> Option<Task<'a, P>> {
        if let Some((partition, ticket, block)) = self.unparsed.pop_front() {
            let (parse, size) = (self.parse, block.bytes.len());
            return Some(Task::new(
                "parse",
                move || parse(partition, block),
                move |pipeline, batch| {
                    lens(pipeline).lanes[partition].items.fill(ticket, Item::Batch(batch, size));
                    Ok(())
                },
            ));
        }
        let depth = (self.budget.depth / self.begun.max(1)).max(1);
        let can_read = |&partition: &usize| {
            let lane = &self.lanes[partition];
            lane.items.len() < depth && matches!(lane.supply, Supply::Unopened | Supply::Idle(_))
        };
        let partition = wanted
            .take(self.budget.depth)
            .filter(can_read)
            .min_by_key(|&each| self.lanes[each].items.len())?;
        Some(self.read(partition, lens))
    }

    fn read<P: 'a>(&mut self, index: usize, lens: fn(&mut P) -> &mut Self) -> Task<'a, P> {
        let (partition, budget) = (&self.partitions[index], self.budget);
        let reader = match std::mem::replace(&mut self.lanes[index].supply, Supply::Reading) {
            Supply::Idle(reader) => Ok(reader),
            _ => Err(self.facts[index].clone()),
        };
        self.begun += usize::from(reader.is_err());
        let read = move || {
            let mut reader = reader
                .or_else(|facts| Reader::open_file(partition, facts, &budget.progress).map(Box::new))?;
            Ok(reader.next_block(budget.block_bytes)?.map(|block| (reader, block)))
        };
        Task::new("read", read, move |pipeline, outcome: Result<Option<(Box<Reader>, Block)>>| {
            let intake = lens(pipeline);
            intake.begun -= usize::from(!matches!(outcome, Ok(Some(_))));
            let keep_reader = |(reader, block): (Box<Reader>, _)| {
                intake.note(index, reader.later_note());
                intake.lanes[index].supply = Supply::Idle(reader);
                block
            };
            let block = outcome.map(|found| found.map(keep_reader));
            intake.accept(index, block);
            Ok(())
        })
    }
}
