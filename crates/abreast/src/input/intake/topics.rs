//! The intake's part in reading topics: which partitions have news, and which have appeared.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use abreast_core::Side;

use super::{Intake, Lens, Status, Supply};
use crate::connect::Reach;
use crate::error::Result;
use crate::input::listing::of_topic;
use crate::input::topic::{Advance, TopicReader};
use crate::input::{Offsets, Source};
use crate::locks::Shared;
use crate::scheduler::{Signal, Task};

/// How often a followed topic is asked for new partitions.
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Topics {
    signal: Signal,
    /// The partitions whose cursors have called, until the intake takes note.
    woken: Shared<Vec<usize>>,
    /// Those that are worth reading.
    with_news: BTreeSet<usize>,
    unreachable: BTreeSet<usize>,
    /// When to look for new ones, if topics are followed.
    pub due: Option<Instant>,
}

/// What a partition's blocks have of it: those in its lane, and those taken so far together.
#[derive(Default)]
pub(super) struct Advances {
    pub waiting: VecDeque<Advance>,
    pub taken: Advance,
}

struct Bell(usize, Shared<Vec<usize>>, Signal);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.get().push(self.0);
        self.2.wake();
    }
}

impl Topics {
    pub fn has_news(&self, partition: usize) -> bool {
        self.with_news.contains(&partition)
    }

    pub fn with_news(&self) -> impl Iterator<Item = usize> + '_ {
        self.with_news.iter().copied()
    }
}

impl<'a, B: Send + 'a> Intake<'a, B> {
    pub(super) fn start_topics(&mut self, signal: &Signal) -> Result<()> {
        let is_followed = self.partitions.iter().any(|each| each.topic().is_some() && each.is_live());
        (self.topics.signal, self.topics.due) = (signal.clone(), is_followed.then(Instant::now));
        (0..self.partitions.len()).try_for_each(|partition| self.open_topic(partition))
    }

    fn open_topic(&mut self, index: usize) -> Result<()> {
        let (partition, topics) = (&self.partitions[index], &mut self.topics);
        if let Source::Topic(offsets) = &partition.source {
            let waker = Waker::from(Arc::new(Bell(index, topics.woken.clone(), topics.signal.clone())));
            let reader = TopicReader::open(partition, offsets, self.budget, waker)?;
            self.lanes[index].supply = Supply::Topic(Some(Box::new(reader)));
            topics.with_news.insert(index);
            self.begun += 1;
        }
        Ok(())
    }

    /// Hears which cursors have called, and takes on the partitions that have appeared.
    pub(super) fn poll_topics(&mut self) -> Result<()> {
        let is_open = |&partition: &usize| matches!(self.lanes[partition].supply, Supply::Topic(_));
        self.topics.with_news.extend(self.topics.woken.get().drain(..).filter(is_open));
        if self.topics.due.is_none_or(|due| Instant::now() < due) {
            return Ok(());
        }
        self.topics.due = Some(Instant::now() + LOOK_EVERY);
        for side in Side::BOTH {
            let reading = &self.partitions.readings[side];
            let Some(topic) = &reading.input.topic else { continue };
            for extent in topic.partitions().into_iter().skip(self.partitions.of_side(side).count()) {
                let index = self.add(of_topic(side, reading, &extent, (extent.earliest, None)))?;
                self.open_topic(index)?;
            }
        }
        Ok(())
    }

    /// Whether the partitions that seem to have no more are known to. One that has a block does not seem so, and
    /// while it is paused nothing would find out that its broker is back.
    pub(super) fn is_silence_known(&self) -> bool {
        self.topics.unreachable.iter().all(|&partition| self.status(partition) != Status::Silent)
    }

    /// By this, the partitions of a topic are in step: the last timestamp, and the count, of what has been taken.
    pub fn pace_of(&self, partition: usize) -> (Option<i64>, u64) {
        let Advance { timestamp, messages, .. } = self.lanes[partition].advances.taken;
        (timestamp, messages)
    }

    /// Notes that the next block of a partition has been taken.
    pub(super) fn advance(&mut self, partition: usize) {
        let Advances { waiting, taken } = &mut self.lanes[partition].advances;
        if let Some(advance) = waiting.pop_front() {
            *taken = Advance { messages: taken.messages + advance.messages, ..advance };
            if let Some(offsets) = self.offsets(partition) {
                (offsets.next, offsets.has_records) = (advance.next, true);
            }
        }
    }

    fn offsets(&mut self, partition: usize) -> Option<&mut Offsets> {
        self.positions.as_mut()?[partition].offsets.as_mut()
    }

    pub(super) fn read_topic<P: 'a>(&mut self, index: usize, lens: Lens<'a, P, B>) -> Task<'a, P> {
        let Supply::Topic(reader) = &mut self.lanes[index].supply else { unreachable!("it is a topic's") };
        let mut reader = reader.take().expect("it is not being read");
        self.topics.with_news.remove(&index);
        Task::new(
            "read",
            move || (reader.next(), reader),
            move |pipeline, (next, reader): (Result<Option<_>>, Box<TopicReader>)| {
                let intake = lens(pipeline);
                let (reach, settled) = (reader.reach, reader.settled_offset());
                intake.discover(index, reader.facts.clone());
                intake.lanes[index].supply = Supply::Topic(Some(reader));
                match next {
                    Ok(Some((block, advance))) => {
                        intake.topics.with_news.insert(index);
                        intake.lanes[index].advances.waiting.push_back(advance);
                        intake.lanes[index].is_drained = false;
                        intake.accept(index, Ok(Some(block)), None);
                    }
                    Ok(None) => intake.take_reach(index, reach, settled),
                    Err(error) => intake.close_topic(index, Err(error)),
                }
                Ok(())
            },
        )
    }

    fn take_reach(&mut self, index: usize, reach: Reach, settled: Option<u64>) {
        // Transaction markers take up offsets, and retention may remove those while a state still points at them.
        if let Some(next) = settled {
            match self.lanes[index].advances.waiting.back_mut() {
                Some(last) => last.next = next,
                None => self.offsets(index).into_iter().for_each(|offsets| offsets.next = next),
            }
        }
        let lane = &mut self.lanes[index];
        lane.is_drained = matches!(reach, Reach::CaughtUp | Reach::Unreachable);
        match lane.is_drained && lane.items.is_empty() {
            true => drop(self.delivering.remove(&index)),
            false => self.delivering.extend(self.partitions[index].is_live().then_some(index)),
        }
        match reach {
            Reach::Unreachable => drop(self.topics.unreachable.insert(index)),
            Reach::Ended => self.close_topic(index, Ok(())),
            _ => drop(self.topics.unreachable.remove(&index)),
        }
    }

    fn close_topic(&mut self, index: usize, outcome: Result<()>) {
        self.topics.with_news.remove(&index);
        self.begun -= 1;
        self.accept(index, outcome.map(|()| None), None);
    }
}
