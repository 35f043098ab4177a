//! Measures how far each record is behind its partition's high mark, and sets wild times apart.
//!
//! A time is *wild* if it is over the rules' `max_jump` away from those around it, as when a year is mistyped. One such
//! time would otherwise make the whole side look badly out of order.

use abreast_core::join::Rules;
use abreast_core::{Span, Timestamp, Watermark};

use crate::base::distribution::Distribution;

/// How many of a side's wild times are listed.
const MAX_LISTED_WILD_TIMES: usize = 10;

/// A jump ahead is real if the partition does not fall back from it within this many records.
const RECORDS_TO_CONFIRM_JUMP: usize = 8;

/// At either end of a partition no record can contradict a jump, so there it is wild only if it is longer than this.
const MAX_JUMP_AT_EDGE: Span = Span::from_secs(365 * 86_400);

/// A record's time, and the line on which the record starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeOnLine {
    pub time: Timestamp,
    pub line: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WildRecord {
    pub partition: usize,
    pub line: u64,
    pub time: Timestamp,
}

/// The earliest and the latest of some times. While there are none, `earliest` is after `latest`.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeRange {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

impl Default for TimeRange {
    fn default() -> Self {
        TimeRange { earliest: Timestamp::END, latest: Timestamp::START }
    }
}

impl TimeRange {
    pub fn is_empty(&self) -> bool {
        self.earliest > self.latest
    }

    #[inline]
    fn include(&mut self, time: Timestamp) {
        self.earliest = self.earliest.min(time);
        self.latest = self.latest.max(time);
    }
}

/// The disorder of all the partitions of one side.
#[derive(Clone, Debug, Default)]
pub(super) struct SideDisorder {
    /// How far each usable record is behind, among those that are at most `max_jump` behind.
    ordinary_lags: Distribution,
    /// How far each of the other usable records is behind.
    far_lags: Distribution,
    wild_count: u64,
    /// The first few wild times, in order of partition and line.
    listed_wild: Vec<WildRecord>,
    range_without_wild: TimeRange,
    range_with_wild: TimeRange,
    /// Whether a partition's first record is far ahead, so that all its other records would be late.
    starts_far_ahead: bool,
}

impl SideDisorder {
    #[inline]
    fn add_ordinary_time(&mut self, time: Timestamp) {
        self.range_without_wild.include(time);
        self.range_with_wild.include(time);
    }

    fn add_wild_time(&mut self, partition: usize, TimeOnLine { time, line }: TimeOnLine) {
        self.range_with_wild.include(time);
        self.wild_count += 1;
        self.listed_wild.push(WildRecord { partition, line, time });
        self.listed_wild.sort_by_key(|wild| (wild.partition, wild.line));
        self.listed_wild.truncate(MAX_LISTED_WILD_TIMES);
    }

    /// Whether so many times look wild, over 5%, that the side is simply in no order. Then none counts as wild.
    fn is_unsorted(&self) -> bool {
        self.wild_count > 2 && self.wild_count * 20 > self.ordinary_lags.count()
    }

    /// Whether some records would be late under any `--disorder` of a useful size.
    pub fn needs_exact_join(&self) -> bool {
        let TimeRange { earliest, latest } = self.time_range();
        let worst_lag = self.ordinary_lags.quantile(1.0).unwrap_or(Span::ZERO);
        // A `--disorder` is of no use if it is over an hour, and also over a tenth of the data's whole span.
        let is_lag_too_long =
            worst_lag > Span::from_secs(3_600) && worst_lag.as_nanos() > (latest - earliest).as_nanos() / 10;
        self.is_unsorted() || self.starts_far_ahead || is_lag_too_long
    }

    /// The range of the times that are not wild.
    pub fn time_range(&self) -> TimeRange {
        if self.is_unsorted() { self.range_with_wild } else { self.range_without_wild }
    }

    /// How far the usable records are behind, leaving out those that are wildly so.
    pub fn lags(&self) -> Distribution {
        let mut lags = self.ordinary_lags.clone();
        if self.is_unsorted() {
            lags.add(&self.far_lags);
        }
        lags
    }

    pub fn wild_count(&self) -> u64 {
        if self.is_unsorted() { 0 } else { self.wild_count }
    }

    /// The first few wild times.
    pub fn listed_wild(&self) -> &[WildRecord] {
        if self.is_unsorted() { &[] } else { &self.listed_wild }
    }
}

/// One of a partition's first records, which wait until there are enough of them to judge the very first by.
struct HeldRecord {
    record: TimeOnLine,
    is_usable: bool,
}

/// A record that jumped ahead, and may yet turn out to be wild.
struct UnconfirmedJump {
    record: TimeOnLine,
    records_since: usize,
}

/// Tracks the high mark of one partition, as a join's watermark would.
pub(super) struct DisorderTracker {
    partition: usize,
    max_jump: Span,
    watermark: Watermark,
    /// `None` once the partition's first record has been judged.
    first_records: Option<Vec<HeldRecord>>,
    jumps: Vec<UnconfirmedJump>,
}

impl DisorderTracker {
    pub fn new(partition: usize, rules: &Rules) -> Self {
        DisorderTracker {
            partition,
            max_jump: rules.max_jump,
            watermark: Watermark::new(None, rules.max_jump),
            first_records: Some(Vec::new()),
            jumps: Vec::new(),
        }
    }

    /// Takes the partition's next record, and returns whether it is over `max_jump` behind. A record that is filtered or
    /// rejected moves the high mark too, but only a usable one can be late.
    #[inline]
    pub fn observe(&mut self, record: TimeOnLine, is_usable: bool, disorder: &mut SideDisorder) -> bool {
        let Some(first_records) = &mut self.first_records else {
            return self.measure(record, is_usable, disorder);
        };
        let is_far_behind = first_records.iter().any(|held| held.record.time - record.time > self.max_jump);
        first_records.push(HeldRecord { record, is_usable });
        if first_records.len() > RECORDS_TO_CONFIRM_JUMP {
            self.release_first_records(disorder);
        }
        is_far_behind
    }

    /// Decides whether the partition's very first time is wild, and measures the held records that are not.
    #[cold]
    fn release_first_records(&mut self, disorder: &mut SideDisorder) {
        let mut held = self.first_records.take().unwrap_or_default();
        let Some(first) = held.first().map(|first| first.record) else { return };
        let mut times: Vec<Timestamp> = held.iter().map(|held| held.record.time).collect();
        times.sort();
        let median = times[times.len() / 2];
        let is_far_ahead = first.time - median > self.max_jump;
        let is_far_before_rest = times.len() > 2 && times[1] - first.time > MAX_JUMP_AT_EDGE;
        if is_far_ahead || is_far_before_rest {
            disorder.starts_far_ahead |= is_far_ahead;
            disorder.add_wild_time(self.partition, first);
            held.remove(0);
        }
        for HeldRecord { record, is_usable } in held {
            self.measure(record, is_usable, disorder);
        }
    }

    /// Measures a record against the high mark, and returns whether it is over `max_jump` behind.
    #[inline]
    fn measure(&mut self, record: TimeOnLine, is_usable: bool, disorder: &mut SideDisorder) -> bool {
        let high_mark = self.watermark.high();
        // The lag is negative if the record is ahead of the high mark.
        let lag = if high_mark == Timestamp::START { Span::ZERO } else { high_mark - record.time };
        self.watermark.stamp(record.time);
        if lag > self.max_jump {
            if is_usable {
                disorder.far_lags.record(lag);
                disorder.add_wild_time(self.partition, record);
            } else {
                disorder.range_with_wild.include(record.time);
            }
            return true;
        }
        if !self.jumps.is_empty() {
            self.judge_jumps(record.time, disorder);
        }
        if -lag > self.max_jump {
            self.jumps.push(UnconfirmedJump { record, records_since: 0 });
        } else {
            disorder.add_ordinary_time(record.time);
        }
        if is_usable {
            disorder.ordinary_lags.record(lag.max(Span::ZERO));
        }
        false
    }

    /// Compares the unconfirmed jumps with the next record's time. A jump was wild if the partition falls back from it.
    #[cold]
    fn judge_jumps(&mut self, time: Timestamp, disorder: &mut SideDisorder) {
        self.jumps.retain_mut(|jump| {
            jump.records_since += 1;
            let has_fallen_back = jump.record.time - time > self.max_jump;
            let is_confirmed = jump.records_since == RECORDS_TO_CONFIRM_JUMP;
            if has_fallen_back {
                disorder.add_wild_time(self.partition, jump.record);
            } else if is_confirmed {
                disorder.add_ordinary_time(jump.record.time);
            }
            !has_fallen_back && !is_confirmed
        });
    }

    /// Judges the records that are still undecided at the partition's end.
    pub fn finish(mut self, disorder: &mut SideDisorder) {
        self.release_first_records(disorder);
        let mut high_mark = self.watermark.high();
        for UnconfirmedJump { record, .. } in self.jumps {
            if record.time - high_mark > MAX_JUMP_AT_EDGE {
                disorder.add_wild_time(self.partition, record);
            } else {
                disorder.add_ordinary_time(record.time);
                high_mark = high_mark.max(record.time);
            }
        }
    }
}
