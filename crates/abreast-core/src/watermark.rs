//! Each partition's watermark, and the clock, which is the lowest of those watermarks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Span, Timestamp};

/// How many consecutive records must be far ahead before the high mark follows them. One wrong timestamp must
/// not make the rest of a partition late.
const RECORDS_TO_CONFIRM_JUMP: usize = 8;

/// One partition's high mark, and the effective times that follow from it.
///
/// ```
/// # use abreast_core::{Span, Timestamp, Watermark};
/// let mut mark = Watermark::new(Some(Span::from_secs(5)), Span::from_secs(3600));
/// assert_eq!(mark.stamp(Timestamp::from_secs(100)), Timestamp::from_secs(100));
/// // Ten seconds behind the high mark, so five behind the watermark.
/// assert_eq!(mark.stamp(Timestamp::from_secs(90)), Timestamp::from_secs(95));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watermark {
    /// How far the watermark stays behind the high mark. With `None`, records do not move the watermark.
    disorder: Option<Span>,
    /// A time that is more than this above the high mark is a jump, which later records must confirm.
    max_jump: Span,
    /// The high mark: the highest time so far, apart from jumps that are not confirmed.
    high: Timestamp,
    /// The watermark.
    mark: Timestamp,
    /// A ring buffer of the latest records' times.
    recent: [Timestamp; RECORDS_TO_CONFIRM_JUMP],
    /// How many records have been stamped, which also gives the next index into `recent`.
    stamped: usize,
}

impl Watermark {
    /// The watermark of a partition that has had no record. Without a `disorder`, records never move the
    /// watermark, so every record takes effect at its own time.
    pub fn new(disorder: Option<Span>, max_jump: Span) -> Self {
        let start = Timestamp::START;
        Watermark {
            disorder,
            max_jump,
            high: start,
            mark: start,
            recent: [start; RECORDS_TO_CONFIRM_JUMP],
            stamped: 0,
        }
    }

    /// Takes the time of the partition's next record, and gives that record's effective time.
    #[inline]
    pub fn stamp(&mut self, time: Timestamp) -> Timestamp {
        let effective = time.max(self.mark);
        self.recent[self.stamped % RECORDS_TO_CONFIRM_JUMP] = time;
        self.stamped = self.stamped.wrapping_add(1);
        if time > self.high {
            self.high = if time - self.high > self.max_jump || self.high == Timestamp::START {
                self.high_after_jump(time)
            } else {
                time
            };
            if let Some(disorder) = self.disorder {
                self.mark = self.mark.max(self.high - disorder);
            }
        }
        effective
    }

    /// The new high mark after a jump: the lowest recent time, unless the high mark is above that already. A
    /// partition's first record needs no confirmation.
    #[cold]
    fn high_after_jump(&mut self, time: Timestamp) -> Timestamp {
        if self.high == Timestamp::START {
            self.recent.fill(time);
        }
        self.high.max(self.recent.into_iter().fold(time, Timestamp::min))
    }

    /// Keeps later records from taking effect before `floor`.
    pub fn raise(&mut self, floor: Timestamp) {
        self.mark = self.mark.max(floor);
    }

    /// The high mark: [`Timestamp::START`] before the first record.
    #[inline]
    pub fn high(&self) -> Timestamp {
        self.high
    }

    /// The watermark: no later record of this partition takes effect before it.
    pub fn get(&self) -> Timestamp {
        self.mark
    }
}

/// The lowest watermark of all unfinished partitions.
#[derive(Clone, Debug)]
pub struct Clock {
    watermarks: Vec<Timestamp>,
    /// The watermark and the number of each unfinished partition, lowest watermark first.
    unfinished: BTreeSet<(Timestamp, usize)>,
}

impl Clock {
    /// A clock over partitions `0..partitions`, none of which has begun.
    pub fn new(partitions: usize) -> Self {
        Clock {
            watermarks: vec![Timestamp::START; partitions],
            unfinished: (0..partitions).map(|partition| (Timestamp::START, partition)).collect(),
        }
    }

    /// Raises a partition's watermark. Does nothing if `watermark` is lower, or the partition has finished.
    pub fn advance(&mut self, partition: usize, watermark: Timestamp) {
        let old = self.watermarks[partition];
        if watermark > old && self.unfinished.remove(&(old, partition)) {
            self.watermarks[partition] = watermark;
            self.unfinished.insert((watermark, partition));
        }
    }

    /// Marks a partition as finished, so that the clock no longer waits for it.
    pub fn finish(&mut self, partition: usize) {
        if let Some(watermark) = self.watermarks.get_mut(partition) {
            let old = std::mem::replace(watermark, Timestamp::END);
            self.unfinished.remove(&(old, partition));
        }
    }

    /// Makes the clock wait for a partition, starting from `watermark`. The partition either has finished
    /// earlier, or is new and has the next unused number.
    pub fn admit(&mut self, partition: usize, watermark: Timestamp) {
        self.watermarks.resize(self.watermarks.len().max(partition + 1), Timestamp::END);
        self.finish(partition);
        self.watermarks[partition] = watermark;
        self.unfinished.insert((watermark, partition));
    }

    /// A partition's watermark: [`Timestamp::END`] once it has finished.
    pub fn watermark(&self, partition: usize) -> Timestamp {
        self.watermarks[partition]
    }

    /// The time on the clock: [`Timestamp::END`] when every partition has finished.
    pub fn now(&self) -> Timestamp {
        self.unfinished.first().map_or(Timestamp::END, |&(watermark, _)| watermark)
    }

    /// The unfinished partitions, furthest behind first.
    pub fn furthest_behind(&self) -> impl Iterator<Item = usize> + '_ {
        self.unfinished.iter().map(|&(_, partition)| partition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effective_times(times: &[i64]) -> Vec<i64> {
        let mut mark = Watermark::new(Some(Span::ZERO), Span::from_nanos(100));
        times.iter().map(|&time| mark.stamp(Timestamp::from_nanos(time)).as_nanos()).collect()
    }

    #[test]
    fn one_time_far_in_the_future_makes_nothing_late() {
        assert_eq!(effective_times(&[10, 9_999, 11, 12]), [10, 9_999, 11, 12]);
    }

    #[test]
    fn a_real_gap_is_accepted_by_its_eighth_record() {
        let after_gap =
            |records| *effective_times(&[vec![10], vec![500; records], vec![20]].concat()).last().unwrap();
        assert_eq!((after_gap(7), after_gap(8)), (20, 500));
    }

    #[test]
    fn the_clock_waits_for_the_slowest_unfinished_partition() {
        let mut clock = Clock::new(2);
        clock.advance(0, Timestamp::from_secs(5));
        assert_eq!(clock.now(), Timestamp::START);
        clock.advance(1, Timestamp::from_secs(3));
        assert_eq!(clock.now(), Timestamp::from_secs(3));
        clock.finish(1);
        assert_eq!(clock.now(), Timestamp::from_secs(5));
        clock.finish(0);
        assert_eq!(clock.now(), Timestamp::END);
    }
}
