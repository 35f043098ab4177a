//! Time on the wall, less the time in which a job could not have noticed a record.

use std::time::{Duration, Instant};

/// Ticks closer together than this are passed over.
const LEAST_GAP: Duration = Duration::from_millis(5);

/// A longer gap between ticks means that the job was held up or suspended.
const LONGEST_GAP: Duration = Duration::from_millis(400);

#[derive(Debug)]
pub(crate) struct ActiveTime {
    last_tick: Instant,
    last_asked: Instant,
    was_held_up: bool,
    /// The time that has counted so far.
    pub elapsed: Duration,
}

impl ActiveTime {
    /// How often to tick while something may fall due, and otherwise.
    pub const OFTEN: Duration = Duration::from_millis(20);
    pub const SELDOM: Duration = Duration::from_millis(200);

    pub fn new(now: Instant) -> Self {
        ActiveTime { last_tick: now, last_asked: now, was_held_up: false, elapsed: Duration::ZERO }
    }

    /// The time that counts since the last tick, if this is one. `is_up_to_date` is whether every silent
    /// input has just been looked at.
    pub fn tick(&mut self, now: Instant, is_held_up: bool, is_up_to_date: bool) -> Option<Duration> {
        let gap = now - self.last_tick;
        (self.last_asked, self.was_held_up) = (now, self.was_held_up || is_held_up);
        if gap < LEAST_GAP || !is_up_to_date || is_held_up {
            return None;
        }
        // A busy job is held up for moments all the time, and would otherwise never see a second pass.
        let longest = if std::mem::take(&mut self.was_held_up) { 3 * Self::OFTEN } else { LONGEST_GAP };
        let counted = if gap > longest { Duration::ZERO } else { gap };
        (self.last_tick, self.elapsed) = (now, self.elapsed + counted);
        Some(counted)
    }

    pub fn deadline(&self, interval: Duration) -> Instant {
        self.last_asked + interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_counts_only_while_the_job_could_read() {
        let (start, millis) = (Instant::now(), Duration::from_millis);
        let mut attention = ActiveTime::new(start);
        // When, whether it is held up, whether it is up to date, and what counts.
        let ticks = [
            (20, false, true, Some(20)),
            (40, false, false, None),
            (60, false, true, Some(40)),
            (80, true, true, None),
            (300, false, true, Some(0)),
            (500, false, true, Some(200)),
            (5_000, false, true, Some(0)),
        ];
        for (at, is_held_up, is_up_to_date, counted) in ticks {
            assert_eq!(
                attention.tick(start + millis(at), is_held_up, is_up_to_date),
                counted.map(millis),
                "{at}"
            );
        }
        assert_eq!(attention.elapsed, millis(260));
    }
}
