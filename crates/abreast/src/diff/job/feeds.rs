//! The front of the diff: deals the two feeds' records out in rounds.
//!
//! Files take turns, one record each, left first, and a feed's end or fault is seen on its turn. Pipes
//! do the same while both deliver; when one is silent, the other goes on alone as patience allows.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use abreast_core::{Side, Sides};
use abreast_format::diff::Batch;

use super::pipeline::DiffPipeline;
use super::plan::Plan;
use super::shard::Work;
use crate::error::{Error, Result};
use crate::input::{Intake, Item, Partition, Patience, Presence, Status};
use crate::scheduler::Task;

/// Consecutive records of one feed.
#[derive(Clone)]
pub(super) struct Stretch {
    pub batch: Arc<Batch>,
    pub range: Range<usize>,
    pub partition: usize,
    /// How many records of the feed came before.
    pub position: u64,
    /// The size of the block, for each of its records.
    record_bytes: usize,
}

/// The next round, or the fault that ends the diff on its turn.
pub(super) type Deal = Result<Work>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Has {
    Records,
    /// Its end or its fault, which has not been dealt yet.
    Stop,
    Coming,
    Silence,
    Ended,
}

struct Feed<'a> {
    /// The partitions that are not read to their end.
    partitions: Range<usize>,
    current: Option<Stretch>,
    failure: Option<Error>,
    dealt: u64,
    has_ended: bool,
    presence: Presence<'a>,
}

pub(super) struct Feeds<'a> {
    plan: &'a Plan,
    pub intake: Intake<'a, Batch>,
    feeds: Sides<Feed<'a>>,
    /// The first partition seen to have a header, which the others are held against.
    first_table: Option<usize>,
    has_checked_header: Vec<bool>,
    /// Whether the left has had its turn and the right has not.
    is_rights_turn: bool,
    has_pipes: bool,
    patience: Patience,
}

impl<'a> Feeds<'a> {
    pub fn new(plan: &'a Plan, intake: Intake<'a, Batch>) -> Self {
        let lefts = plan.partitions.partition_point(|partition| partition.side == Side::Left);
        let feed = |side: Side| Feed {
            partitions: side.order(0..lefts, lefts..plan.partitions.len()).0,
            current: None,
            failure: None,
            dealt: 0,
            has_ended: false,
            presence: plan.presence(side),
        };
        Feeds {
            plan,
            has_pipes: plan.partitions.iter().any(Partition::is_pipe),
            intake,
            feeds: Sides::from_fn(feed),
            first_table: None,
            has_checked_header: vec![false; plan.partitions.len()],
            is_rights_turn: false,
            patience: Patience::new(),
        }
    }

    pub fn have_ended(&self) -> bool {
        self.feeds.iter().all(|feed| feed.has_ended)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.patience.deadline()
    }

    pub fn read_task(&mut self) -> Option<Task<'a, DiffPipeline<'a>>> {
        let [left, right] = Side::BOTH.map(|side| self.feeds[side].partitions.clone());
        let wanted =
            (0..left.len().max(right.len())).flat_map(|nth| [left.clone().nth(nth), right.clone().nth(nth)]);
        self.intake.task(wanted.flatten(), |pipeline: &mut DiffPipeline<'a>| &mut pipeline.feeds.intake)
    }

    /// Brings a feed's next record to hand, if it has been parsed.
    fn advance(&mut self, side: Side) -> Has {
        loop {
            let feed = &mut self.feeds[side];
            let partition = feed.partitions.start;
            match () {
                () if feed.has_ended => return Has::Ended,
                () if feed.current.as_ref().is_some_and(|stretch| !stretch.range.is_empty()) => {
                    return Has::Records;
                }
                () if feed.failure.is_some() || feed.partitions.is_empty() => return Has::Stop,
                () => feed.current = None,
            }
            match self.intake.take(partition) {
                None if self.intake.status(partition) == Status::Silent => return Has::Silence,
                None => return Has::Coming,
                Some(Item::End) => feed.partitions.start += 1,
                Some(Item::Failure(error)) => feed.failure = Some(error),
                Some(Item::Batch(batch, bytes)) => self.accept(partition, batch, bytes),
            }
        }
    }

    fn accept(&mut self, index: usize, batch: Batch, bytes: usize) {
        let partition = &self.plan.partitions[index];
        let (feed, records) = (&mut self.feeds[partition.side], batch.entries.len());
        self.plan.comparer.layouts[index].get_or_init(|| Arc::clone(&batch.layout));
        if records > 0 {
            feed.presence.observe(partition, &batch.sightings, records as u64);
            feed.presence.observe_headers(&self.plan.partitions, &self.intake.facts);
        }
        feed.failure = batch.failure.as_ref().map(|(line, fault)| partition.error(Some(*line), fault));
        let (position, record_bytes) = (feed.dealt, bytes / records.max(1));
        feed.current = Some(Stretch {
            batch: Arc::new(batch),
            range: 0..records,
            partition: index,
            position,
            record_bytes,
        });
    }

    /// The next round, if there is room for one and it can be dealt. `lag` is known when no round is out.
    pub fn deal(&mut self, has_room: bool, lag: Option<Sides<u64>>) -> Result<Option<Deal>> {
        let has = Sides::from_fn(|side| self.advance(side));
        // A misspelt field makes the headers differ too, and is the better thing to be told.
        self.check_fields()?;
        if !has.iter().any(|&has| has == Has::Coming) {
            self.check_headers()?;
        }
        let is_held_back = |side: Side| has[side] == Has::Records && has[side.other()] == Has::Silence;
        let ahead =
            Side::BOTH.into_iter().find(|&side| has_room && is_held_back(side) && !self.is_behind(side));
        if let Some(side) = ahead {
            // A file blocks no producer, so reading on is only of use for a proof against what waits.
            let is_pipe = self.feeds[side]
                .current
                .as_ref()
                .is_some_and(|stretch| self.plan.partitions[stretch.partition].is_pipe());
            if is_pipe || lag.is_some_and(|lag| lag[side.other()] > 0) {
                return Ok(self.deal_out_of_turn(side));
            }
        }
        self.patience.stop_waiting();
        Ok(if has_room { self.deal_in_turn(has) } else { None })
    }

    fn is_behind(&self, side: Side) -> bool {
        self.has_pipes && self.feeds[side].dealt < self.feeds[side.other()].dealt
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

    fn take(&mut self, side: Side, most: usize) -> Stretch {
        let feed = &mut self.feeds[side];
        let rest = feed.current.as_mut().expect("the feed has records");
        let (start, count) = (rest.range.start, most.min(rest.range.len()));
        let taken = Stretch { range: start..start + count, position: feed.dealt, ..rest.clone() };
        rest.range.start += count;
        feed.dealt += count as u64;
        taken
    }

    fn records(&mut self, side: Side, most: usize) -> Deal {
        let (left, right) = side.order(Some(self.take(side, most)), None);
        Ok(Work::Records(Sides::new(left, right)))
    }

    fn stop(&mut self, side: Side) -> Deal {
        self.feeds[side].has_ended = true;
        self.feeds[side].failure.take().map_or(Ok(Work::End(side)), Err)
    }

    fn check_headers(&mut self) -> Result<()> {
        let is_new = self.first_table.is_none() && !self.has_checked_header.contains(&true);
        let partitions: Vec<usize> =
            if is_new { (0..self.plan.partitions.len()).collect() } else { self.intake.pipes().collect() };
        let syntax = |partition: usize| Some(&self.intake.facts[partition].as_ref()?.layout.syntax);
        for (partition, this) in partitions.into_iter().filter_map(|each| Some((each, syntax(each)?))) {
            if !std::mem::replace(&mut self.has_checked_header[partition], true)
                && this.table().is_some()
                && !this.is_blank()
            {
                let first = *self.first_table.get_or_insert(partition);
                self.plan
                    .check_headers((first, syntax(first).expect("it has a header")), (partition, this))?;
            }
        }
        Ok(())
    }

    /// The named fields that have not turned up, each with whether that is final.
    fn unseen_fields(&self) -> impl Iterator<Item = (Side, usize, bool)> {
        let is_complete =
            |side: Side| self.feeds[side].presence.is_complete(self.feeds[side].partitions.is_empty());
        Side::BOTH.into_iter().flat_map(move |side| {
            let (this, other) = (&self.feeds[side].presence, &self.feeds[side.other()].presence);
            let lacking = this.wanted().iter().enumerate().filter(|&(field, _)| this.lacks(field));
            lacking.filter_map(move |(field, wanted)| match () {
                () if wanted.is_of_each_side() => Some((side, field, is_complete(side))),
                () if other.has(&wanted.name) => None,
                () => Some((side, field, is_complete(side) && is_complete(side.other()))),
            })
        })
    }

    /// Fails if a named field is known to be missing.
    fn check_fields(&self) -> Result<()> {
        match self.unseen_fields().find(|&(.., is_final)| is_final) {
            Some((side, field, _)) => Err(self.feeds[side].presence.missing(field, true)),
            None => Ok(()),
        }
    }

    /// Reads on after a proof, as long as a named field has not turned up: a misspelt name would make
    /// the proof a false one. Returns whether the search is over. A pipe is searched only so far.
    pub fn search_for_fields(&mut self) -> Result<bool> {
        loop {
            self.check_fields()?;
            let Some((lacking, field, _)) = self.unseen_fields().next() else { return Ok(true) };
            let is_either = !self.feeds[lacking].presence.wanted()[field].is_of_each_side();
            let (mut is_waiting, mut has_moved) = (false, false);
            for side in [Some(lacking), is_either.then_some(lacking.other())].into_iter().flatten() {
                let was_read = self.feeds[side].partitions.is_empty();
                self.feeds[side].current = None;
                match self.advance(side) {
                    Has::Records => has_moved |= self.skip(side),
                    Has::Stop => has_moved |= !was_read && self.feeds[side].partitions.is_empty(),
                    Has::Coming => is_waiting = true,
                    Has::Silence => is_waiting |= !self.patience.has_waited_once(Instant::now()),
                    Has::Ended => {}
                }
            }
            if !has_moved {
                return Ok(!is_waiting);
            }
        }
    }

    /// Passes over the records at hand, unless they are from a pipe that has been searched enough.
    fn skip(&mut self, side: Side) -> bool {
        const MAX_SEARCHED: u64 = 100_000;
        let stretch = self.take(side, usize::MAX);
        if self.plan.partitions[stretch.partition].is_pipe() && stretch.position > MAX_SEARCHED {
            self.feeds[side].has_ended = true;
        }
        true
    }

    /// Warnings about the named fields that never turned up, though that is not final.
    pub fn doubts(&self) -> Vec<String> {
        let doubt = |(side, field, _): (Side, usize, bool)| {
            let wanted = &self.feeds[side].presence.wanted()[field];
            format!("No {side} record so far has the field '{}', which {} names.", wanted.name, wanted.flag)
        };
        self.unseen_fields().map(doubt).collect()
    }
}
