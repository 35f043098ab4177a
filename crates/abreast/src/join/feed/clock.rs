//! The join's clock, and the ways in which a partition can hold it or not.

use std::collections::BTreeSet;

use abreast_core::{Clock, Span, Timestamp};

pub(crate) struct JoinClock {
    /// The partitions that are being read, and are not idle.
    pub readers: Clock,
    /// Those that have been read to their end, and will go on in the next run.
    resting: Clock,
    idle: BTreeSet<usize>,
    /// Whether partitions may still appear.
    is_following: bool,
    /// Whether a followed side has no partition as yet, and holds the clock where it is.
    pub is_vacant: bool,
    /// In a replay, where the live run stopped.
    pub limit: Timestamp,
    now: Timestamp,
}

impl JoinClock {
    pub fn new(now: Timestamp, partitions: usize, is_following: bool) -> Self {
        let none_holds = || {
            let mut clock = Clock::new(partitions);
            (0..partitions).for_each(|partition| clock.finish(partition));
            clock
        };
        let (readers, resting, idle) = (none_holds(), none_holds(), BTreeSet::new());
        JoinClock { readers, resting, idle, is_following, is_vacant: false, limit: Timestamp::END, now }
    }

    /// As of the last [`update`](Self::update). It never goes back.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn update(&mut self) {
        if !self.is_vacant && !self.is_adrift() {
            self.now = self.now.max(self.readers.now().min(self.resting.now()).min(self.limit));
        }
    }

    /// Whether nothing holds it, though more records may come.
    pub fn is_adrift(&self) -> bool {
        let is_held = self.is_vacant || self.readers.furthest_behind().chain(self.resting()).next().is_some();
        !is_held && (self.is_following || !self.idle.is_empty())
    }

    /// Moves it on with the wall clock, from the `highest` watermark if it is behind that.
    pub fn drift(&mut self, highest: Timestamp, by: Span) {
        let from = self.now.max(highest);
        // With no record so far, there is no time to go on from.
        self.now = if from == Timestamp::START { from } else { from + by };
    }

    /// Lets a partition hold it: one that is new, or was idle.
    pub fn admit(&mut self, partition: usize, watermark: Timestamp) {
        self.idle.remove(&partition);
        self.readers.admit(partition, watermark.max(self.now));
    }

    pub fn set_idle(&mut self, partition: usize) {
        self.readers.finish(partition);
        self.idle.insert(partition);
    }

    pub fn is_idle(&self, partition: usize) -> bool {
        self.idle.contains(&partition)
    }

    pub fn idle(&self) -> impl Iterator<Item = usize> + '_ {
        self.idle.iter().copied()
    }

    pub fn rest(&mut self, partition: usize, watermark: Timestamp) {
        self.readers.finish(partition);
        self.resting.admit(partition, watermark);
    }

    /// Furthest behind first.
    pub fn resting(&self) -> impl Iterator<Item = usize> + '_ {
        self.resting.furthest_behind()
    }

    pub fn finish(&mut self, partition: usize) {
        self.idle.remove(&partition);
        self.readers.finish(partition);
        self.resting.finish(partition);
    }
}
