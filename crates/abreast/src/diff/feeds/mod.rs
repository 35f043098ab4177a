//! The front of the diff: deals the two feeds' records out in rounds.
//!
//! Files take turns, one record each, left first, and a feed's end or fault is seen on its turn. Live
//! inputs do the same while both deliver; when one is silent, the other goes on alone as patience allows.

pub(crate) mod fields;
pub(crate) mod overdue;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use abreast_core::{Side, Sides};
use abreast_format::diff::Batch;

use super::plan::DiffPlan;
use super::shards::shard::Work;
use crate::base::error::{Error, Result};
use crate::base::scheduler::{Task, earliest};
use crate::runtime::FeedProgress;
use crate::source::{
    Delivery, FieldCheck, Partition, ReadAheadBackoff, ReadStage, Readiness, SavedPartition,
};
use crate::state::AtEnd;

/// A topic that is so many records ahead of a silent feed is paused.
const MAX_READ_AHEAD: u64 = 100_000;

/// Consecutive records of one feed.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub batch: Arc<Batch>,
    pub range: Range<usize>,
    pub partition: usize,
    /// How many records of the feed came before.
    pub position: u64,
    /// The size of the block, for each of its records.
    pub record_bytes: usize,
}

/// The next round, or the fault that ends the diff on its turn.
pub(crate) type Deal = Result<Work>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Has {
    Records,
    /// Its end or its fault, which has not been dealt yet.
    Stop,
    Coming,
    Silence,
    Ended,
}

pub(crate) struct Feed {
    /// The partitions that are not read to their end.
    pub partitions: VecDeque<usize>,
    pub current: Option<Stretch>,
    failure: Option<Error>,
    pub dealt: u64,
    /// Whether it has no more in this run.
    pub has_ended: bool,
    /// Whether the shards have been told that it will never have more.
    pub is_closed: bool,
    pub presence: FieldCheck,
}

pub(crate) struct Feeds<'a> {
    pub plan: &'a DiffPlan,
    pub input: ReadStage<'a, Batch>,
    pub feeds: Sides<Feed>,
    /// For each partition, how many of its next records an earlier run has taken.
    to_skip: Vec<u64>,
    /// The first partition seen to have a header, which the others are held against.
    pub first_table: Option<usize>,
    pub has_checked_header: Vec<bool>,
    /// The intake's discoveries when the headers were last checked.
    pub checked_at: Option<usize>,
    /// Whether the left has had its turn and the right has not.
    pub is_rights_turn: bool,
    pub is_live: bool,
    /// Whether the end of a feed's partitions is the end of the feed.
    pub is_finite: bool,
    pub patience: ReadAheadBackoff,
}

impl<'a> Feeds<'a> {
    pub fn new(plan: &'a DiffPlan, input: ReadStage<'a, Batch>) -> Self {
        let feed = |side: Side| Feed {
            partitions: VecDeque::new(),
            current: None,
            failure: None,
            dealt: 0,
            has_ended: false,
            is_closed: false,
            presence: plan.presence(side),
        };
        let mut feeds = Feeds {
            plan,
            input,
            feeds: Sides::from_fn(feed),
            to_skip: Vec::new(),
            first_table: None,
            has_checked_header: Vec::new(),
            checked_at: None,
            is_rights_turn: false,
            is_live: plan.job.live.follow || plan.partitions.iter().any(Partition::is_live),
            is_finite: !plan.job.live.follow && AtEnd::of(plan.job.state.as_ref()) == AtEnd::Expire,
            patience: ReadAheadBackoff::new(),
        };
        feeds.take_on_partitions();
        feeds
    }

    /// Returns the partitions that have appeared since the last call.
    pub fn take_on_partitions(&mut self) -> Range<usize> {
        let new = self.to_skip.len()..self.input.formats.len();
        for number in new.clone() {
            let partition = &self.plan.partitions[number];
            self.to_skip.push(partition.first_position().skip);
            let partitions = &mut self.feeds[partition.side].partitions;
            let is_before = |&each: &usize| self.input.pace_of(each) <= self.input.pace_of(number);
            if !partition.is_spent {
                partitions.insert(partitions.partition_point(is_before), number);
            }
            if self.plan.comparer.layouts.count() == number {
                self.plan.comparer.layouts.push(Default::default());
            }
        }
        new
    }

    pub fn have_ended(&self) -> bool {
        self.feeds.iter().all(|feed| feed.has_ended)
    }

    pub fn reached(&self) -> FeedProgress {
        FeedProgress {
            read: Sides::from_fn(|side| self.feeds[side].dealt),
            ended: Sides::from_fn(|side| self.feeds[side].is_closed),
        }
    }

    /// How far each partition has been dealt, which may be to the middle of a block.
    pub fn saved_partitions(&self) -> Vec<SavedPartition> {
        let mut partitions = self.input.saved_partitions();
        for (saved, &skip) in partitions.iter_mut().zip(&self.to_skip) {
            saved.position.skip = skip;
        }
        for feed in self.feeds.iter() {
            // An unreadable record must be met again.
            if let Some(rest) =
                feed.current.as_ref().filter(|rest| !rest.range.is_empty() || feed.failure.is_some())
            {
                let line = rest.batch.line_of(rest.range.start).unwrap_or_default();
                let position = &mut partitions[rest.partition].position;
                *position = position.within_block(rest.range.start as u64, line);
            }
        }
        partitions
    }

    pub fn deadline(&self) -> Option<Instant> {
        earliest([self.patience.deadline(), self.input.deadline()])
    }

    pub fn read_task(&mut self) -> Option<Task<'a, ReadStage<'a, Batch>>> {
        let [left, right] = Side::BOTH.map(|side| &self.feeds[side].partitions);
        let wanted = (0..left.len().max(right.len()))
            .flat_map(|nth| [left.get(nth), right.get(nth)])
            .flatten()
            .copied();
        // A silent partition must not keep the files after it from being read.
        let wanted = Vec::from_iter(
            wanted
                .filter(|&each| self.input.readiness(each) != Readiness::Silent)
                .take(self.plan.budget.depth),
        );
        self.input.task(wanted.into_iter())
    }

    /// Brings a feed's next record to hand, if it has been parsed.
    pub fn advance(&mut self, side: Side) -> Has {
        loop {
            let feed = &mut self.feeds[side];
            match () {
                () if feed.has_ended => return Has::Ended,
                () if feed.current.as_ref().is_some_and(|stretch| !stretch.range.is_empty()) => {
                    return Has::Records;
                }
                () if feed.failure.is_some() || (feed.partitions.is_empty() && self.is_finite) => {
                    return Has::Stop;
                }
                () if feed.partitions.is_empty() && !self.plan.job.live.follow => {
                    feed.has_ended = true;
                    return Has::Ended;
                }
                () => feed.current = None,
            }
            let Some(nth) =
                feed.partitions.iter().position(|&each| self.input.readiness(each) != Readiness::Silent)
            else {
                return Has::Silence;
            };
            let partition = feed.partitions[nth];
            match self.input.take(partition) {
                None => return Has::Coming,
                Some(Delivery::End) => drop(feed.partitions.remove(nth)),
                Some(Delivery::Failure(error)) => feed.failure = Some(error),
                Some(Delivery::Batch(batch, bytes)) => {
                    // Of partitions that run beside each other in time, the one that is furthest behind goes next.
                    if self.plan.partitions.abilities(side).has_parallel_partitions {
                        feed.partitions.remove(nth);
                        let place = feed.partitions.partition_point(|&each| {
                            self.input.pace_of(each) <= self.input.pace_of(partition)
                        });
                        feed.partitions.insert(place, partition);
                    }
                    self.accept(partition, batch, bytes)
                }
            }
        }
    }

    fn accept(&mut self, index: usize, batch: Batch, bytes: usize) {
        let partition = &self.plan.partitions[index];
        let (feed, records) = (&mut self.feeds[partition.side], batch.entries.len());
        self.plan.comparer.layouts[index].get_or_init(|| Arc::clone(&batch.layout));
        if records > 0 {
            feed.presence.observe(partition, &batch.sightings, records as u64);
            feed.presence.observe_headers(&self.plan.partitions, &self.input.formats);
        }
        let remedy =
            partition.remedy_for_unreadable().map(|remedy| format!(".\n  {remedy}")).unwrap_or_default();
        feed.failure = batch
            .failure
            .as_ref()
            .map(|(line, fault)| partition.error(Some(*line), format!("{fault}{remedy}")));
        let (position, record_bytes) = (feed.dealt, bytes / records.max(1));
        let skipped = self.to_skip[index].min(records as u64);
        self.to_skip[index] -= skipped;
        feed.current = Some(Stretch {
            batch: Arc::new(batch),
            range: skipped as usize..records,
            partition: index,
            position,
            record_bytes,
        });
    }

    /// What each feed has next.
    pub fn look(&mut self) -> Result<Sides<Has>> {
        let has = Sides::from_fn(|side| self.advance(side));
        // A misspelt field makes the headers differ too, and is the better thing to be told.
        self.check_fields()?;
        if !has.iter().any(|&has| has == Has::Coming) {
            self.check_headers()?;
        }
        Ok(has)
    }

    /// The next round, if there is room for one and it can be dealt. `lag` is known when no round is out.
    pub fn deal(&mut self, has: Sides<Has>, has_room: bool, lag: Option<Sides<u64>>) -> Option<Deal> {
        let is_held_back = |side: Side| has[side] == Has::Records && has[side.other()] == Has::Silence;
        let ahead =
            Side::BOTH.into_iter().find(|&side| has_room && is_held_back(side) && !self.is_behind(side));
        if let Some(side) = ahead {
            // A file or a topic blocks no producer, so reading far ahead is only of use for a proof against what waits.
            let may_read_on = |partition: &Partition| {
                partition.is_live()
                    && (!partition.abilities().keeps_backlog
                        || lag.is_some_and(|lag| lag[side] < MAX_READ_AHEAD))
            };
            let is_live = self.feeds[side]
                .current
                .as_ref()
                .is_some_and(|stretch| may_read_on(&self.plan.partitions[stretch.partition]));
            if is_live || self.plan.job.max_lag.is_some() || lag.is_some_and(|lag| lag[side.other()] > 0) {
                return self.deal_out_of_turn(side);
            }
        }
        self.patience.stop_waiting();
        if has_room { self.deal_in_turn(has) } else { None }
    }

    fn is_behind(&self, side: Side) -> bool {
        self.is_live && self.feeds[side].dealt < self.feeds[side.other()].dealt
    }

    fn deal_out_of_turn(&mut self, side: Side) -> Option<Deal> {
        let stretch =
            self.feeds[side].current.as_ref().filter(|_| self.patience.has_run_out(Instant::now()))?;
        self.patience.read_out_of_turn(stretch.range.len() * stretch.record_bytes);
        Some(self.records(side, usize::MAX))
    }

    fn deal_in_turn(&mut self, has: Sides<Has>) -> Option<Deal> {
        if let Some(side) =
            Side::BOTH.into_iter().find(|&side| has[side] == Has::Records && self.is_behind(side))
        {
            let shortfall = self.feeds[side.other()].dealt - self.feeds[side].dealt;
            return Some(self.records(side, usize::try_from(shortfall).unwrap_or(usize::MAX)));
        }
        let available =
            |side: Side| self.feeds[side].current.as_ref().map_or(0, |stretch| stretch.range.len());
        Some(match (has[Side::Left], has[Side::Right]) {
            (_, Has::Stop) if self.is_rights_turn => self.stop(Side::Right),
            (Has::Stop, Has::Coming) => return None,
            (Has::Stop, _) => self.stop(Side::Left),
            (Has::Ended | Has::Silence, Has::Stop) => self.stop(Side::Right),
            (Has::Records, Has::Stop) => {
                self.is_rights_turn = true;
                self.records(Side::Left, 1)
            }
            (Has::Records, Has::Records) => {
                let each = available(Side::Left).min(available(Side::Right));
                Ok(Work::Records(Sides::from_fn(|side| Some(self.take(side, each)))))
            }
            (Has::Records, Has::Ended) => self.records(Side::Left, usize::MAX),
            (Has::Ended, Has::Records) => self.records(Side::Right, usize::MAX),
            _ => return None,
        })
    }

    pub fn take(&mut self, side: Side, most: usize) -> Stretch {
        let feed = &mut self.feeds[side];
        let rest = feed.current.as_mut().expect("the feed has records");
        let (start, count) = (rest.range.start, most.min(rest.range.len()));
        let taken = Stretch { range: start..start + count, position: feed.dealt, ..rest.clone() };
        rest.range.start += count;
        feed.dealt += count as u64;
        taken
    }

    pub fn records(&mut self, side: Side, most: usize) -> Deal {
        let (left, right) = side.order(Some(self.take(side, most)), None);
        Ok(Work::Records(Sides::new(left, right)))
    }

    pub fn stop(&mut self, side: Side) -> Deal {
        (self.feeds[side].has_ended, self.feeds[side].is_closed) = (true, true);
        self.feeds[side].failure.take().map_or(Ok(Work::End(side)), Err)
    }
}
