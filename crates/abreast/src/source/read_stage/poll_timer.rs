//! Says when to poll again the readers that cannot tell when they have more, as followed files cannot.
//!
//! Polling works on every file system. With many readers, those that have long been silent are polled less often,
//! so that an idle run stays idle.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use abreast_core::{Side, Sides, Timestamp};

const INTERVAL: Duration = Duration::from_millis(40);

/// A partition is polled at every interval if it was written to this recently, or is among this many of its side's
/// most recently written.
const RECENT: Duration = Duration::from_secs(10);
const NEWEST_PER_SIDE: usize = 8;

/// About how many of the other partitions are polled at each interval.
const QUIET_PER_INTERVAL: usize = 16;

pub(crate) struct PollTimer {
    /// Polls fall on multiples of the interval from here, so that one wake-up serves all partitions.
    epoch: Instant,
    /// Partitions, each after when it is due.
    waiting: BTreeSet<(Instant, usize)>,
    /// Partitions, each after when it was last written to.
    newest: Sides<BTreeSet<(Option<Timestamp>, usize)>>,
}

impl PollTimer {
    pub fn new() -> Self {
        PollTimer { epoch: Instant::now(), waiting: BTreeSet::new(), newest: Sides::default() }
    }

    /// Sets the next poll of a partition that had no block.
    pub fn schedule(&mut self, partition: usize, side: Side, last_written: Option<Timestamp>) {
        let newest = &mut self.newest[side];
        newest.retain(|&(_, each)| each != partition);
        newest.insert((last_written, partition));
        let is_among_newest =
            newest.len() <= NEWEST_PER_SIDE || newest.pop_first() != Some((last_written, partition));
        let is_recent = last_written.is_some_and(|time| time.distance(SystemTime::now().into()) < RECENT);
        let intervals =
            if is_among_newest || is_recent { 1 } else { 1 + self.waiting.len() / QUIET_PER_INTERVAL };
        let into_interval =
            Duration::from_nanos((self.epoch.elapsed().as_nanos() % INTERVAL.as_nanos()) as u64);
        self.waiting.insert((Instant::now() - into_interval + intervals as u32 * INTERVAL, partition));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first().map(|&(due, _)| due)
    }

    /// A partition whose poll is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<usize> {
        self.next_due().filter(|&due| due <= now)?;
        self.waiting.pop_first().map(|(_, partition)| partition)
    }
}
