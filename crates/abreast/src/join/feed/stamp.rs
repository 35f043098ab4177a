//! Gives each record of a partition its turn: its effective time, and its rank within that instant.

use std::collections::VecDeque;
use std::time::Duration;

use abreast_core::join::Rules;
use abreast_core::reorder::Turn;
use abreast_core::{Timestamp, Watermark};
use abreast_format::join::JoinEntry;
use serde::{Deserialize, Serialize};

use super::six_digit_dates::SixDigitDates;
use crate::base::error::Result;
use crate::join::prepare::survey::EarliestTimes;
use crate::runtime::TakenCounts;

/// A record that was late because its partition is more out of order than `--disorder` allows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LateRecord {
    pub line: u64,
    /// How far the record's time was behind the high mark.
    pub behind: Duration,
    #[serde(rename = "mark")]
    pub high_mark: Timestamp,
    /// The line of the record that set the high mark.
    #[serde(rename = "mark_line")]
    pub high_mark_line: u64,
}

/// A high mark that is less than this beyond a partition's other times is not called wild.
const MIN_WILD_GAP: Duration = Duration::from_secs(86_400);

/// A time far in the future that has become a partition's high mark.
pub(crate) struct WildMark {
    pub time: Timestamp,
    pub line: u64,
    /// The latest of the partition's other times.
    pub latest_other: Timestamp,
}

/// The earliest and the latest of some times. A checkpoint stores it as a pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "(Timestamp, Timestamp)", into = "(Timestamp, Timestamp)")]
pub(crate) struct TimeRange {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

impl TimeRange {
    pub const EMPTY: TimeRange = TimeRange { earliest: Timestamp::END, latest: Timestamp::START };

    pub fn is_empty(self) -> bool {
        self.earliest > self.latest
    }

    #[inline]
    fn include(&mut self, time: Timestamp) {
        self.include_range(TimeRange { earliest: time, latest: time });
    }

    #[inline]
    pub fn include_range(&mut self, other: TimeRange) {
        self.earliest = self.earliest.min(other.earliest);
        self.latest = self.latest.max(other.latest);
    }
}

impl From<(Timestamp, Timestamp)> for TimeRange {
    fn from((earliest, latest): (Timestamp, Timestamp)) -> Self {
        TimeRange { earliest, latest }
    }
}

impl From<TimeRange> for (Timestamp, Timestamp) {
    fn from(range: TimeRange) -> Self {
        (range.earliest, range.latest)
    }
}

/// A raise of a partition's watermark that a live run logged, and that its replay repeats.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoggedRaise {
    /// How many of the partition's records with a usable time come before the raise.
    pub after_timed_records: u64,
    pub watermark: Timestamp,
}

/// The error for a record whose time is earlier than any that the first pass saw in the rest of the file.
#[derive(Debug)]
pub(crate) struct FileChanged;

/// Stamps the records of one partition. A checkpoint stores it without the skipped fields, which each run
/// works out again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stamper {
    pub watermark: Watermark,
    pub taken: TakenCounts,
    /// The time of the partition's first record.
    #[serde(rename = "first")]
    pub first_time: Option<Timestamp>,
    /// The line of the record that set the high mark.
    #[serde(rename = "mark_line")]
    high_mark_line: u64,
    /// The latest time of any record, even one that was filtered or rejected.
    #[serde(rename = "latest")]
    latest_time: Timestamp,
    /// The late record that was furthest behind the high mark.
    #[serde(rename = "straggler")]
    pub worst_late_record: Option<LateRecord>,
    /// The times of the records that take effect.
    #[serde(rename = "range")]
    pub time_range: TimeRange,
    /// The high mark before the latest one.
    #[serde(default)]
    pub previous_high_mark: Option<Timestamp>,
    /// The times of the records that were too far out of order.
    #[serde(default)]
    pub late_range: Option<TimeRange>,
    /// The patterns of six digits under which all the times so far would be dates, if they are such numbers.
    #[serde(default)]
    pub six_digit_dates: SixDigitDates,
    /// In an exact join, these give the watermark.
    #[serde(skip)]
    pub earliest_times: Option<EarliestTimes>,
    /// The position of the partition's next record in `earliest_times`.
    #[serde(skip)]
    position: u64,
    /// In a replay, the raises that have not been applied yet, in order.
    #[serde(skip)]
    pub logged_raises: VecDeque<LoggedRaise>,
}

impl Stamper {
    pub fn new(rules: &Rules) -> Self {
        Stamper {
            watermark: Watermark::new(rules.disorder, rules.max_jump),
            taken: TakenCounts::default(),
            first_time: None,
            high_mark_line: 0,
            latest_time: Timestamp::START,
            worst_late_record: None,
            time_range: TimeRange::EMPTY,
            previous_high_mark: None,
            late_range: None,
            six_digit_dates: SixDigitDates::ANY,
            earliest_times: None,
            position: 0,
            logged_raises: VecDeque::new(),
        }
    }

    /// A copy that has only the fields that a checkpoint stores.
    pub fn saved(&self) -> Self {
        Stamper {
            watermark: self.watermark.clone(),
            earliest_times: None,
            position: 0,
            logged_raises: VecDeque::new(),
            ..*self
        }
    }

    /// The time before which no later record of the partition takes effect.
    pub fn watermark(&self) -> Timestamp {
        match &self.earliest_times {
            Some(times) => times.earliest_from(self.position),
            None => self.watermark.get(),
        }
    }

    /// How far in time the partition has reached: its latest time in an exact join, and else its high mark.
    pub fn time_reached(&self, rules: &Rules) -> Timestamp {
        if rules.disorder.is_none() { self.latest_time } else { self.watermark.high() }
    }

    /// The partition's wild time, if it has one: a high mark that no record has passed, and that lies so far beyond all
    /// its other times that it made them late.
    pub fn wild_time(&self) -> Option<WildMark> {
        let late = self.late_range?;
        let time = self.watermark.high();
        let latest_other = late.latest.max(self.previous_high_mark?);
        let gap = time.distance(latest_other);
        let is_wild = time > latest_other && gap >= MIN_WILD_GAP && gap > late.latest.distance(late.earliest);
        is_wild.then_some(WildMark { time, line: self.high_mark_line, latest_other })
    }

    /// Applies the logged raises that come before the next record.
    pub fn apply_due_raises(&mut self) {
        let timed = self.taken.timed;
        while let Some(raise) = self.logged_raises.pop_front_if(|raise| raise.after_timed_records <= timed) {
            self.watermark.raise(raise.watermark);
        }
    }

    /// Stamps the entries of the partition's next block. `first_rank` is the rank of the first record of the
    /// whole partition.
    pub fn stamp(
        &mut self,
        mut entries: &mut [JoinEntry],
        first_rank: u64,
        rules: &Rules,
    ) -> Result<(), FileChanged> {
        if self.first_time.is_none() {
            self.first_time = entries.first().map(|entry| entry.time);
        }
        self.six_digit_dates.narrow(entries.iter().map(|entry| entry.time));
        let mut earliest_expected = Timestamp::START;
        if let Some(times) = &self.earliest_times {
            earliest_expected = times.earliest_from(self.position);
            self.position = times.position_after(self.position, entries);
        }
        // In a replay, a logged raise may fall between any two records of the block.
        while !entries.is_empty() {
            let until_raise = match self.logged_raises.front() {
                Some(raise) => raise.after_timed_records - self.taken.timed,
                None => u64::MAX,
            };
            let (before_raise, rest) = entries.split_at_mut(until_raise.min(entries.len() as u64) as usize);
            if self.stamp_each(before_raise, first_rank, rules).earliest < earliest_expected {
                return Err(FileChanged);
            }
            self.apply_due_raises();
            entries = rest;
        }
        Ok(())
    }

    /// Stamps entries that have no raise between them. Returns the times of those that take effect.
    fn stamp_each(&mut self, entries: &mut [JoinEntry], first_rank: u64, rules: &Rules) -> TimeRange {
        let mut range = TimeRange::EMPTY;
        for (entry, rank) in entries.iter_mut().zip(first_rank + self.taken.timed..) {
            let time = entry.time;
            let high_mark = self.watermark.high();
            entry.turn = Turn { at: self.watermark.stamp(time), rank };
            if self.watermark.high() != high_mark {
                self.high_mark_line = entry.line;
                self.previous_high_mark = Some(high_mark);
            }
            self.latest_time = self.latest_time.max(time);
            if entry.is_wanted() {
                range.include(time);
                // The first comparison only spares most records the addition in the second.
                if entry.turn.at > time && entry.turn.at > time + rules.grace {
                    self.note_late_record(entry, high_mark, rules);
                }
            }
        }
        self.taken.timed += entries.len() as u64;
        self.time_range.include_range(range);
        range
    }

    /// Remembers a late record if it is the worst so far, so that a warning can suggest a larger `--disorder`.
    fn note_late_record(&mut self, entry: &JoinEntry, high_mark: Timestamp, rules: &Rules) {
        let behind = high_mark.distance(entry.time);
        // A record can also be late because the clock had passed its partition. No `--disorder` helps then.
        let is_out_of_order = rules.disorder.is_some_and(|disorder| entry.turn.at == high_mark - disorder);
        if is_out_of_order {
            self.late_range.get_or_insert(TimeRange::EMPTY).include(entry.time);
        }
        if is_out_of_order && self.worst_late_record.is_none_or(|worst| behind > worst.behind) {
            self.worst_late_record =
                Some(LateRecord { line: entry.line, behind, high_mark, high_mark_line: self.high_mark_line });
        }
    }
}
