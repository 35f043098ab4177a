//! Measures wall-clock time, leaving out the time in which a job could not have noticed a record.
//!
//! `--idle` and `--max-lag` go by this time. An input must not seem silent only because the job was blocked by its
//! output, or because the machine was suspended.

use std::time::{Duration, Instant};

/// A tick that comes sooner than this after the last one is ignored.
const MIN_GAP: Duration = Duration::from_millis(5);

/// A longer gap between ticks does not count, since the job must have been held up or suspended.
const MAX_GAP: Duration = Duration::from_millis(400);

/// The longest gap that counts if the job is known to have been held up in it. It is not zero, because a busy job is
/// held up for moments all the time, and would then never see a second pass.
const MAX_GAP_IF_HELD_UP: Duration = ActiveTime::SHORT_INTERVAL.saturating_mul(3);

#[derive(Debug)]
pub(crate) struct ActiveTime {
    /// The time of the last tick that was not ignored.
    last_tick: Instant,
    /// The time of the last call of [`tick`](Self::tick), even if that was ignored.
    last_call: Instant,
    /// Whether the job has been held up since `last_tick`.
    was_held_up: bool,
    /// The time that has counted so far.
    pub elapsed: Duration,
}

impl ActiveTime {
    /// The interval between ticks while something may fall due.
    pub const SHORT_INTERVAL: Duration = Duration::from_millis(20);
    /// The interval between ticks while nothing is about to fall due.
    pub const LONG_INTERVAL: Duration = Duration::from_millis(200);

    pub fn new(now: Instant) -> Self {
        ActiveTime { last_tick: now, last_call: now, was_held_up: false, elapsed: Duration::ZERO }
    }

    /// Returns how much time counts since the last tick, or `None` if this tick is ignored.
    ///
    /// `is_held_up` says that the job cannot take records now. `is_up_to_date` says that every silent input has just
    /// been polled.
    pub fn tick(&mut self, now: Instant, is_held_up: bool, is_up_to_date: bool) -> Option<Duration> {
        let gap = now - self.last_tick;
        self.last_call = now;
        self.was_held_up |= is_held_up;
        if gap < MIN_GAP || !is_up_to_date || is_held_up {
            return None;
        }
        let max_gap = if self.was_held_up { MAX_GAP_IF_HELD_UP } else { MAX_GAP };
        let counted = if gap > max_gap { Duration::ZERO } else { gap };
        self.was_held_up = false;
        self.last_tick = now;
        self.elapsed += counted;
        Some(counted)
    }

    /// Returns when the next tick is due, for a job that ticks at this interval.
    pub fn deadline(&self, interval: Duration) -> Instant {
        self.last_call + interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_counts_only_while_the_job_could_read() {
        let start = Instant::now();
        let mut active_time = ActiveTime::new(start);
        // The columns are the time in milliseconds, `is_held_up`, `is_up_to_date`, and the milliseconds that count.
        let ticks = [
            (20, false, true, Some(20)),
            (40, false, false, None),
            (60, false, true, Some(40)),
            (80, true, true, None),
            (300, false, true, Some(0)),
            (500, false, true, Some(200)),
            (5_000, false, true, Some(0)),
        ];
        for (at, is_held_up, is_up_to_date, expected) in ticks {
            let counted = active_time.tick(start + Duration::from_millis(at), is_held_up, is_up_to_date);
            assert_eq!(counted, expected.map(Duration::from_millis), "{at}");
        }
        assert_eq!(active_time.elapsed, Duration::from_millis(260));
    }
}
