//! Gives each record of a partition its turn.

use std::collections::VecDeque;
use std::time::Duration;

use abreast_core::join::Rules;
use abreast_core::reorder::Turn;
use abreast_core::{Timestamp, Watermark};
use abreast_format::join::Entry;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;

use crate::join::prepare::survey::Floors;
use crate::runtime::TakenCounts;

/// The record that came latest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Straggler {
    pub line: u64,
    /// How far it was behind the high mark.
    pub behind: Duration,
    pub mark: Timestamp,
    /// The line of the record that set that mark.
    pub mark_line: u64,
}

/// A record has a time that the first pass did not see.
#[derive(Debug)]
pub(crate) struct FileChanged;

/// What is not stored is found out anew by each run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stamper {
    pub watermark: Watermark,
    pub taken: TakenCounts,
    /// The time of its first record.
    pub first: Option<Timestamp>,
    mark_line: u64,
    latest: Timestamp,
    pub straggler: Option<Straggler>,
    /// The earliest and latest times of the records that take effect.
    pub range: (Timestamp, Timestamp),
    #[serde(skip)]
    pub floors: Option<Floors>,
    #[serde(skip)]
    blocks: u64,
    /// In a replay: after how many timed records the watermark is raised, and to what.
    #[serde(skip)]
    pub raises: VecDeque<(u64, Timestamp)>,
}

impl Stamper {
    pub fn new(rules: &Rules) -> Self {
        Stamper {
            watermark: Watermark::new(rules.disorder, rules.max_jump),
            taken: TakenCounts::default(),
            first: None,
            mark_line: 0,
            latest: Timestamp::START,
            straggler: None,
            range: (Timestamp::END, Timestamp::START),
            floors: None,
            blocks: 0,
            raises: VecDeque::new(),
        }
    }

    /// A copy of what is stored.
    pub fn saved(&self) -> Self {
        Stamper {
            watermark: self.watermark.clone(),
            floors: None,
            blocks: 0,
            raises: VecDeque::new(),
            ..*self
        }
    }

    /// No record still to come takes effect before this.
    pub fn watermark(&self) -> Timestamp {
        self.floors.as_ref().map_or(self.watermark.get(), |floors| floors.earliest_from(self.blocks))
    }

    /// How far in time the partition has reached.
    pub fn reached(&self, rules: &Rules) -> Timestamp {
        if rules.disorder.is_none() { self.latest } else { self.watermark.high() }
    }

    /// Makes the raises that come before the next record.
    pub fn raise_as_logged(&mut self) {
        while let Some((_, floor)) = self.raises.pop_front_if(|raise| raise.0 <= self.taken.timed) {
            self.watermark.raise(floor);
        }
    }

    /// Stamps the entries of the partition's next block. Its first record ever has `first_rank`.
    pub fn stamp(
        &mut self,
        mut entries: &mut [Entry],
        first_rank: u64,
        rules: &Rules,
    ) -> Result<(), FileChanged> {
        let floor = self.floors.as_ref().map_or(Timestamp::START, |floors| floors.earliest_from(self.blocks));
        self.first = self.first.or(entries.first().map(|entry| entry.time));
        let last_line = entries.last().map(|entry| entry.line);
        self.blocks = self.floors.as_ref().map_or(0, |floors| floors.block_after(self.blocks, last_line));
        while !entries.is_empty() {
            let until_raise = self.raises.front().map_or(u64::MAX, |raise| raise.0 - self.taken.timed);
            let (these, rest) = entries.split_at_mut(until_raise.min(entries.len() as u64) as usize);
            if self.stamp_each(these, first_rank, rules) < floor {
                return Err(FileChanged);
            }
            self.raise_as_logged();
            entries = rest;
        }
        Ok(())
    }

    /// Returns the earliest time that takes effect.
    fn stamp_each(&mut self, entries: &mut [Entry], first_rank: u64, rules: &Rules) -> Timestamp {
        let (mut earliest, mut latest) = (Timestamp::END, Timestamp::START);
        for (entry, rank) in entries.iter_mut().zip(first_rank + self.taken.timed..) {
            let (time, mark) = (entry.time, self.watermark.high());
            entry.turn = Turn { at: self.watermark.stamp(time), rank };
            if self.watermark.high() != mark {
                self.mark_line = entry.line;
            }
            self.latest = self.latest.max(time);
            if entry.is_wanted() {
                (earliest, latest) = (earliest.min(time), latest.max(time));
                if entry.turn.at > time && entry.turn.at > time + rules.grace {
                    self.note_late(entry, mark, rules);
                }
            }
        }
        self.taken.timed += entries.len() as u64;
        self.range = (self.range.0.min(earliest), self.range.1.max(latest));
        earliest
    }

    fn note_late(&mut self, entry: &Entry, mark: Timestamp, rules: &Rules) {
        let behind = mark.distance(entry.time);
        // Otherwise it is behind the clock, which no --disorder would have helped.
        let is_out_of_order = rules.disorder.is_some_and(|disorder| entry.turn.at == mark - disorder);
        if is_out_of_order && self.straggler.is_none_or(|worst| behind > worst.behind) {
            self.straggler = Some(Straggler { line: entry.line, behind, mark, mark_line: self.mark_line });
        }
    }
}
