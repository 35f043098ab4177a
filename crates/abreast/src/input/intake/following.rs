//! The intake's part in following files: when to look at each again, and at the directories.
//!
//! Files are polled, which works on every file system. With many, those that have long been silent are
//! looked at less often, so that an idle run stays idle.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use abreast_core::{Side, Sides, Timestamp};

use super::{Intake, Lens, Supply};
use crate::error::Result;
use crate::input::follower::{Follower, Next};
use crate::input::mark::SharedMark;
use crate::input::watcher::{SharedKnown, Watcher};
use crate::scheduler::Task;

const POLL: Duration = Duration::from_millis(40);

/// Every poll looks at the files that have been written within this time, and at so many of each side's newest.
const WARM: Duration = Duration::from_secs(10);
const NEWEST: usize = 8;

/// About how many of the others it looks at.
const COLD_PER_POLL: usize = 16;

pub(super) struct Following {
    known: Sides<SharedKnown>,
    /// `None` while it is looking, or if there is nothing to watch.
    watcher: Option<Box<Watcher>>,
    /// Polls fall on multiples of their interval from here, so that one wake-up serves all files.
    epoch: Instant,
    /// The drained partitions, by when to look at them again.
    waiting: BTreeSet<(Instant, usize)>,
    /// The others.
    with_more: BTreeSet<usize>,
    /// Partitions, after when their files were last written.
    newest: Sides<BTreeSet<(Option<Timestamp>, usize)>>,
}

impl<'a, B: Send + 'a> Intake<'a, B> {
    /// Follows the partitions that are to be, and watches for more.
    pub(super) fn start_following(&mut self) -> Result<()> {
        let known = Sides::<SharedKnown>::default();
        for (partition, resume) in
            self.partitions.iter().filter_map(|each| Some((each, each.resume.as_ref()?)))
        {
            let mut known = known[partition.side].get();
            let current = resume.position.mark();
            for mark in resume.position.former.iter().chain(current) {
                known.add(&partition.path, &SharedMark::new(mark.clone()));
            }
            known.date_order =
                known.date_order.or(resume.facts.as_ref().and_then(|facts| facts.layout.times.date_order));
        }
        let (watcher, (waiting, with_more)) =
            (Watcher::new(self.partitions, &known).map(Box::new), Default::default());
        self.following = Some(Following {
            known,
            watcher,
            epoch: Instant::now(),
            waiting,
            with_more,

            newest: Sides::default(),
        });
        (0..self.partitions.len()).try_for_each(|partition| self.admit(partition))
    }

    fn admit(&mut self, index: usize) -> Result<()> {
        let (partition, following) =
            (&self.partitions[index], self.following.as_mut().expect("it is following"));
        if partition.is_followed() {
            let follower = Follower::new(partition, &following.known[partition.side], &self.budget.progress)?;
            let position = self.positions.as_mut().map(|positions| &mut positions[index]);
            position
                .filter(|position| position.bookmark.is_none())
                .into_iter()
                .for_each(|position| position.unread = follower.mark());
            self.lanes[index].supply = Supply::Followed(Some(Box::new(follower)));
            following.with_more.insert(index);
        }
        Ok(())
    }

    /// When to come back for a look at what is followed.
    pub fn deadline(&self) -> Option<Instant> {
        let Some(Following { waiting, watcher, .. }) = &self.following else { return self.topics.due };
        waiting
            .first()
            .map(|&(due, _)| due)
            .into_iter()
            .chain(watcher.as_ref().map(|watcher| watcher.due))
            .chain(self.topics.due)
            .min()
    }

    /// Whether no look at a silent partition is overdue.
    pub fn is_up_to_date(&self, now: Instant) -> bool {
        self.is_silence_known()
            && self.following.as_ref().is_none_or(|following| {
                following.waiting.first().is_none_or(|&(due, _)| due > now)
                    && !following.with_more.iter().any(|&partition| self.lanes[partition].is_drained)
            })
    }

    pub(super) fn has_more(&self, partition: usize) -> bool {
        self.following.as_ref().is_some_and(|following| following.with_more.contains(&partition))
    }

    /// A followed partition that may have more, and has no item.
    pub(super) fn unserved(&self) -> Option<usize> {
        let is_unserved = |&each: &usize| {
            self.lanes[each].items.is_empty() && matches!(self.lanes[each].supply, Supply::Followed(Some(_)))
        };
        self.following.as_ref()?.with_more.iter().copied().find(is_unserved)
    }

    /// Lines up the files whose poll is due, and gives the task of looking for new ones if that is.
    pub(super) fn watch<P: 'a>(&mut self, lens: Lens<'a, P, B>) -> Option<Task<'a, P>> {
        let (following, now) = (self.following.as_mut()?, Instant::now());
        while following.waiting.first().is_some_and(|&(due, _)| due <= now) {
            following.with_more.extend(following.waiting.pop_first().map(|(_, partition)| partition));
        }
        let mut watcher = following.watcher.take_if(|watcher| watcher.due <= now)?;
        Some(Task::new(
            "read",
            move || (watcher.look(), watcher),
            move |pipeline, (found, watcher): (Result<Vec<_>>, _)| {
                let intake = lens(pipeline);
                intake.following.as_mut().expect("it is following").watcher = Some(watcher);
                for partition in found? {
                    let index = intake.add(partition)?;
                    intake.admit(index)?;
                }
                Ok(())
            },
        ))
    }

    pub(super) fn follow<P: 'a>(&mut self, index: usize, lens: Lens<'a, P, B>) -> Task<'a, P> {
        let Supply::Followed(follower) = &mut self.lanes[index].supply else {
            unreachable!("it is followed")
        };
        let (mut follower, size) = (follower.take().expect("it is not being read"), self.budget.block_bytes);
        Task::new(
            "read",
            move || (follower.next(size), follower),
            move |pipeline, (next, follower): (_, Box<Follower>)| {
                let intake = lens(pipeline);
                if intake.facts[index].is_none() || matches!(next, Ok(Next::Block(..))) {
                    follower.facts.iter().for_each(|facts| intake.discover(index, facts.clone()));
                }
                let (lane, modified) = (&mut intake.lanes[index], follower.modified());
                (lane.supply, lane.is_drained) =
                    (Supply::Followed(Some(follower)), matches!(next, Ok(Next::Nothing)));
                let following = intake.following.as_mut().expect("it is following");
                match next {
                    Ok(Next::Block(block, passage)) => intake.accept(index, Ok(Some(block)), Some(passage)),
                    Ok(Next::Nothing | Next::Soon) => {
                        following.wait(index, intake.partitions[index].side, modified);
                        // A replacement that has records is a sign of life, though they cannot be taken yet.
                        match lane.is_drained && lane.items.is_empty() {
                            true => intake.delivering.remove(&index),
                            false => intake.delivering.insert(index),
                        };
                    }
                    Err(error) => {
                        following.with_more.remove(&index);
                        intake.accept(index, Err(error), None);
                    }
                }
                Ok(())
            },
        )
    }
}

impl Following {
    fn wait(&mut self, partition: usize, side: Side, modified: Option<Timestamp>) {
        let newest = &mut self.newest[side];
        newest.retain(|&(_, each)| each != partition);
        newest.insert((modified, partition));
        let is_among_newest = newest.len() <= NEWEST || newest.pop_first() != Some((modified, partition));
        let is_warm = is_among_newest
            || modified.is_some_and(|modified| modified.distance(SystemTime::now().into()) < WARM);
        let polls = if is_warm { 1 } else { 1 + self.waiting.len() / COLD_PER_POLL } as u32;
        let into_poll = Duration::from_nanos((self.epoch.elapsed().as_nanos() % POLL.as_nanos()) as u64);
        self.with_more.remove(&partition);
        self.waiting.insert((Instant::now() - into_poll + polls * POLL, partition));
    }
}
