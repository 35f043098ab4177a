//! Reads ahead and parses. Each partition is read by one thread at a time; its blocks are parsed by
//! any number, and come out in order.

mod following;
mod topics;

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::Receiver;

use abreast_format::Block;

use super::bookmark::Passage;
use super::follower::Follower;
use super::pipe::{self, Delivery};
use super::reader::Pass;
use super::topic::TopicReader;
use super::{Facts, Partition, Partitions, Position, Reader, Source};
use crate::error::{Error, Result};
use crate::resources::Budget;
use crate::scheduler::{InOrder, Signal, Task, Ticket};
use following::Following;
use topics::{Advances, Topics};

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
    /// A live input that has delivered nothing more.
    Silent,
}

enum Supply {
    Unopened,
    Idle(Box<Reader>),
    Reading,
    Pipe,
    /// `None` while it is being read.
    Followed(Option<Box<Follower>>),
    /// Likewise.
    Topic(Option<Box<TopicReader>>),
    Exhausted,
}

struct Lane<B> {
    supply: Supply,
    items: InOrder<Item<B>>,
    /// For each item, if positions are kept.
    passages: VecDeque<Passage>,
    advances: Advances,
    /// Whether it is live, and had nothing more at the last look.
    is_drained: bool,
}

impl<B> Lane<B> {
    fn new(partition: &Partition) -> Self {
        let supply = match partition.source {
            Source::File { .. } | Source::Table(_) => Supply::Unopened,
            Source::Pipe | Source::Stdin => Supply::Pipe,
            Source::Followed { .. } => Supply::Followed(None),
            Source::Topic(_) => Supply::Topic(None),
            Source::Spent => Supply::Exhausted,
        };
        let (items, passages, advances) = Default::default();
        Lane { supply, items, passages, advances, is_drained: partition.is_pipe() }
    }
}

/// How a pipeline gets to its intake.
type Lens<'a, P, B> = fn(&mut P) -> &mut Intake<'a, B>;

pub(crate) struct Intake<'a, B> {
    partitions: &'a Partitions,
    budget: &'a Budget,
    parse: &'a (dyn Fn(usize, Block) -> B + Sync),
    lanes: Vec<Lane<B>>,
    pipes: Vec<(usize, Receiver<Delivery>)>,
    following: Option<Following>,
    topics: Topics,
    /// The live partitions that have items, ready or not, or soon will.
    delivering: BTreeSet<usize>,
    unparsed: VecDeque<(usize, Ticket, Block)>,
    /// How many files and topics' partitions have been begun and not read to their end.
    begun: usize,
    /// For each partition: a file's from the start, a live one's once it has delivered.
    pub facts: Vec<Option<Facts>>,
    /// How often a live partition's layout has become known, or a partition has appeared.
    pub discoveries: usize,
    /// For each partition, if they are kept.
    positions: Option<Vec<Position>>,
    /// Whether nothing is read again after it.
    is_last: bool,
}

impl<'a, B: Send + 'a> Intake<'a, B> {
    /// An intake for the files alone.
    pub fn new(
        partitions: &'a Partitions,
        facts: Vec<Option<Facts>>,
        budget: &'a Budget,
        parse: &'a (dyn Fn(usize, Block) -> B + Sync),
    ) -> Self {
        Intake {
            partitions,
            budget,
            parse,
            lanes: partitions.iter().map(Lane::new).collect(),
            pipes: Vec::new(),
            following: None,
            topics: Topics::default(),
            delivering: BTreeSet::new(),
            unparsed: VecDeque::new(),
            begun: 0,
            facts,
            discoveries: 0,
            positions: None,
            is_last: false,
        }
    }

    /// The same for the pipes and topics too, which give the signal when they deliver.
    pub fn with_streams(mut self, signal: &Signal) -> Result<Self> {
        self.start_topics(signal)?;
        Ok(Intake { pipes: pipe::start(self.partitions, self.budget, signal)?, is_last: true, ..self })
    }

    /// Call it before the first task, for a job that takes checkpoints or follows files.
    pub fn prepare(&mut self, keeps_positions: bool, is_following: bool) -> Result<()> {
        self.positions =
            keeps_positions.then(|| self.partitions.iter().map(Partition::first_position).collect());
        if is_following { self.start_following() } else { Ok(()) }
    }

    /// How far each partition has been taken, if positions are kept.
    pub fn positions(&self) -> Vec<Position> {
        let position = |(number, position): (usize, &Position)| match self.lanes[number].supply {
            Supply::Followed(_) => {
                Position { is_drained: self.status(number) == Status::Silent, ..position.clone() }
            }
            _ => position.clone(),
        };
        self.positions.iter().flatten().enumerate().map(position).collect()
    }

    /// Takes on a partition that has appeared, and returns its number.
    fn add(&mut self, partition: Partition) -> Result<usize> {
        self.lanes.push(Lane::new(&partition));
        self.facts.push(partition.known_facts());
        self.positions.iter_mut().for_each(|positions| positions.push(partition.first_position()));
        self.discoveries += 1;
        self.partitions.push(partition)
    }

    /// The live partitions that have delivered something which has not been taken.
    pub fn delivering(&self) -> impl Iterator<Item = usize> + '_ {
        self.delivering.iter().copied()
    }

    /// Hears what the pipes and topics have had to say.
    pub fn poll(&mut self) -> Result<()> {
        self.poll_pipes();
        self.poll_topics()
    }

    /// Takes in what the pipes have delivered, as far as there is room.
    fn poll_pipes(&mut self) {
        for nth in 0..self.pipes.len() {
            let partition = self.pipes[nth].0;
            while self.lanes[partition].items.len() < self.budget.depth
                && let Ok(delivery) = self.pipes[nth].1.try_recv()
            {
                match delivery {
                    Delivery::Facts(facts) => self.discover(partition, facts),
                    Delivery::Block(block, note) => {
                        self.note(partition, note);
                        self.accept(partition, Ok(Some(block)), None);
                    }
                    Delivery::End => self.accept(partition, Ok(None), None),
                    Delivery::Failure(error) => self.accept(partition, Err(error), None),
                }
            }
        }
    }

    fn discover(&mut self, partition: usize, facts: Facts) {
        let known = self.facts[partition].as_ref().map(|known| &known.layout);
        self.discoveries += usize::from(known != Some(&facts.layout));
        self.facts[partition] = Some(facts);
    }

    fn note(&mut self, partition: usize, note: Option<&str>) {
        self.facts[partition].iter_mut().for_each(|facts| facts.note(note));
    }

    fn accept(&mut self, partition: usize, block: Result<Option<Block>>, passage: Option<Passage>) {
        let lane = &mut self.lanes[partition];
        self.delivering.extend(self.partitions[partition].is_live().then_some(partition));
        lane.passages.extend(passage.filter(|_| self.positions.is_some()));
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
            Lane { items, is_drained: true, .. } if items.is_empty() => Status::Silent,
            _ => Status::Coming,
        }
    }

    pub fn take(&mut self, partition: usize) -> Option<Item<B>> {
        let item = self.lanes[partition].items.pop();
        if let Some(Item::Batch(..)) = item {
            self.advance(partition);
        }
        let lane = &mut self.lanes[partition];
        if let Some((item, positions)) = item.as_ref().zip(self.positions.as_mut()) {
            let position = &mut positions[partition];
            lane.passages.pop_front().into_iter().for_each(|passage| position.pass(passage));
            (position.has_ended, position.is_drained) = (matches!(item, Item::End), false);
        }
        if lane.items.is_empty() {
            self.delivering.remove(&partition);
        }
        if let Some(Item::End) = item {
            // Gives back the queues' memory.
            (lane.items, lane.passages) = Default::default();
        }
        self.poll_pipes();
        item
    }

    /// Parses a block, or else reads one for the neediest of the first few `wanted` partitions.
    pub fn task<P: 'a>(
        &mut self,
        wanted: impl Iterator<Item = usize>,
        lens: Lens<'a, P, B>,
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
        if let Some(task) = self.watch(lens) {
            return Some(task);
        }
        let depth = (self.budget.depth / self.begun.max(1)).max(1);
        let can_read = |&partition: &usize| {
            let lane = &self.lanes[partition];
            lane.items.len() < depth
                && match lane.supply {
                    Supply::Followed(Some(_)) => self.has_more(partition),
                    Supply::Topic(Some(_)) => self.topics.has_news(partition),
                    Supply::Unopened | Supply::Idle(_) => true,
                    _ => false,
                }
        };
        // Whoever is wanted, a followed file or a topic that has more gets a block ready for when others are silent.
        let partition = wanted
            .take(self.budget.depth)
            .chain(self.unserved())
            .chain(self.topics.with_news().find(|each| self.lanes[*each].items.is_empty() && can_read(each)))
            .filter(can_read)
            .min_by_key(|&each| self.lanes[each].items.len())?;
        Some(match self.lanes[partition].supply {
            Supply::Followed(_) => self.follow(partition, lens),
            Supply::Topic(_) => self.read_topic(partition, lens),
            _ => self.read(partition, lens),
        })
    }

    fn read<P: 'a>(&mut self, index: usize, lens: Lens<'a, P, B>) -> Task<'a, P> {
        let (partition, budget) = (&self.partitions[index], self.budget);
        let pass = Pass { keeps_mark: self.positions.is_some(), is_last: self.is_last };
        let reader = match std::mem::replace(&mut self.lanes[index].supply, Supply::Reading) {
            Supply::Idle(reader) => Ok(reader),
            _ => Err(self.facts[index].clone()),
        };
        self.begun += usize::from(reader.is_err());
        let read = move || {
            let open = |facts| Reader::open(partition, facts, pass, &budget.progress).map(Box::new);
            let mut reader = reader.or_else(open)?;
            Ok((reader.next_block(budget.block_bytes)?, reader))
        };
        Task::new("read", read, move |pipeline, outcome: Result<(Option<Block>, Box<Reader>)>| {
            let (intake, mut passage) = (lens(pipeline), None);
            intake.begun -= usize::from(!matches!(outcome, Ok((Some(_), _))));
            let block = outcome.map(|(block, reader)| {
                passage = reader.passage();
                intake.note(index, reader.later_note());
                intake.lanes[index].supply = Supply::Idle(reader);
                block
            });
            intake.accept(index, block, passage);
            Ok(())
        })
    }
}
