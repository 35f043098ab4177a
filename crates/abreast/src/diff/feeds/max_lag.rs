//! The timer of `--max-lag`, which finds the records that have waited too long by the wall clock.
//!
//! Records are not timed one by one. The timer samples how many records each feed has given, and once a sample is
//! as old as the limit, every record before it that still waits is overdue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use abreast_core::{Side, Sides, Span};

use super::{FeedState, Feeds};
use crate::diff::shards::shard::Work;
use crate::runtime::{ActiveTime, FeedProgress};

/// How many samples are taken within the limit. Each leads to a scan of all keys, so there must not be many.
const SAMPLES_PER_LIMIT: u32 = 20;

/// However long the limit is, samples are no further apart than this.
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// How many records had been taken from a feed by a certain time.
struct Sample {
    time: Duration,
    taken: u64,
}

pub(crate) struct MaxLagTimer {
    limit: Duration,
    active_time: ActiveTime,
    last_sample_time: Duration,
    /// Each feed's samples, oldest first.
    samples: Sides<VecDeque<Sample>>,
    /// The count in each feed's latest sample. A feed gets no new sample until it has had more records.
    last_sampled_count: Sides<u64>,
}

impl MaxLagTimer {
    pub fn new(limit: Span) -> Self {
        MaxLagTimer {
            limit: Duration::from_nanos(limit.as_nanos().unsigned_abs()),
            active_time: ActiveTime::new(Instant::now()),
            last_sample_time: Duration::ZERO,
            samples: Sides::default(),
            last_sampled_count: Sides::default(),
        }
    }

    /// Lets time pass, and takes a sample if one is due. `is_held_up` says that the diff itself is not reading,
    /// so that a feed's silence is not the feed's fault.
    pub fn tick(&mut self, now: Instant, is_held_up: bool, feeds: &Feeds<'_>) {
        let has_ticked = self.active_time.tick(now, is_held_up, feeds.input.is_up_to_date(now)).is_some();
        let elapsed = self.active_time.elapsed;
        let interval = (self.limit / SAMPLES_PER_LIMIT).min(MAX_SAMPLE_INTERVAL);
        if !has_ticked || elapsed < self.last_sample_time + interval {
            return;
        }
        self.last_sample_time = elapsed;
        for side in Side::BOTH {
            let samples = &mut self.samples[side];
            let taken = feeds.sides[side].taken;
            if self.last_sampled_count[side] != taken {
                self.last_sampled_count[side] = taken;
                samples.push_back(Sample { time: elapsed, taken });
            }
            // Of several samples that are due, the newest covers the records of all the others.
            while samples.get(1).is_some_and(|next| next.time + self.limit <= elapsed) {
                samples.pop_front();
            }
        }
    }

    /// Makes the round that stops waiting for the counterparts of overdue records, if a sample is due.
    ///
    /// The other feed must be silent or have ended, since otherwise a counterpart may be among its unread records.
    pub fn overdue_round(&mut self, states: Sides<FeedState>, reached: FeedProgress) -> Option<Work> {
        let is_due = |sample: &mut Sample| sample.time + self.limit <= self.active_time.elapsed;
        for side in Side::BOTH {
            if matches!(states[side.other()], FeedState::Silent | FeedState::Ended)
                && let Some(sample) = self.samples[side].pop_front_if(is_due)
            {
                return Some(Work::Overdue { side, before: sample.taken, reached });
            }
        }
        None
    }

    /// When to call [`tick`](Self::tick) again.
    pub fn deadline(&self) -> Instant {
        let has_samples = self.samples.iter().any(|samples| !samples.is_empty());
        let interval = if has_samples {
            ActiveTime::SHORT_INTERVAL
        } else {
            (self.limit / SAMPLES_PER_LIMIT).clamp(ActiveTime::SHORT_INTERVAL, ActiveTime::LONG_INTERVAL)
        };
        self.active_time.deadline(interval)
    }
}
