//! Puts records that are pushed one at a time into the order in which they take effect.

use std::collections::BTreeMap;

use abreast_core::join::{Arrival, Rules, Tally};
use abreast_core::{Clock, Side, Sides, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

/// Orders the records that are ahead of the clock as they will take effect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QueuePosition {
    effective_time: Timestamp,
    /// The [index](Sequencer::partition_index) of the record's partition.
    partition_index: usize,
    /// How many records were pushed before this one.
    push_number: u64,
}

/// All that a snapshot has of a [`Sequencer`], apart from its records.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedSequencer {
    #[serde(rename = "partitions")]
    pub partition_counts: Sides<usize>,
    watermarks: Vec<Watermark>,
    /// Each partition's watermark as the clock has it, which is the end of time once the partition has ended.
    #[serde(rename = "clock")]
    clock_watermarks: Vec<Timestamp>,
    #[serde(rename = "pushed")]
    pushed_records: u64,
    #[serde(rename = "taken")]
    taken_records: u64,
    input_end: Timestamp,
}

/// Keeps the watermarks and the clock of a join, and holds the records that are ahead of that clock.
pub(crate) struct Sequencer<T> {
    partition_counts: Sides<usize>,
    /// Each partition's watermark, by its [index](Self::partition_index).
    watermarks: Vec<Watermark>,
    clock: Clock,
    /// Each record that is ahead of the clock, after its time.
    ahead: BTreeMap<QueuePosition, (Timestamp, T)>,
    pushed_records: u64,
    /// How many records have taken effect.
    taken_records: u64,
    /// The latest time that the input has reached.
    input_end: Timestamp,
    /// Whether the rules have no `disorder`.
    is_exact: bool,
}

impl<T> Sequencer<T> {
    pub fn new(rules: &Rules, partition_counts: Sides<usize>) -> Self {
        let count = partition_counts.iter().sum();
        Sequencer {
            partition_counts,
            watermarks: vec![Watermark::new(rules.disorder, rules.max_jump); count],
            clock: Clock::new(count),
            ahead: BTreeMap::new(),
            pushed_records: 0,
            taken_records: 0,
            input_end: Timestamp::START,
            is_exact: rules.disorder.is_none(),
        }
    }

    /// A partition's index among the partitions of both sides, in which the left's come first.
    fn partition_index(&self, side: Side, partition: usize) -> usize {
        assert!(partition < self.partition_counts[side], "the {side} side has no partition {partition}");
        match side {
            Side::Left => partition,
            Side::Right => self.partition_counts[Side::Left] + partition,
        }
    }

    fn side_of(&self, position: QueuePosition) -> Side {
        if position.partition_index < self.partition_counts[Side::Left] { Side::Left } else { Side::Right }
    }

    /// Adds a partition's next record to those that are ahead of the clock.
    pub fn push(&mut self, side: Side, partition: usize, time: Timestamp, record: T) {
        let position = QueuePosition {
            effective_time: self.stamp(side, partition, time),
            partition_index: self.partition_index(side, partition),
            push_number: self.pushed_records,
        };
        self.ahead.insert(position, (time, record));
        self.pushed_records += 1;
    }

    /// Moves a partition's watermark for its next record, and returns that record's effective time.
    pub fn stamp(&mut self, side: Side, partition: usize, time: Timestamp) -> Timestamp {
        assert!(!self.has_ended(side, partition), "the partition has ended");
        let index = self.partition_index(side, partition);
        let watermark = &mut self.watermarks[index];
        let effective_time = watermark.stamp(time);
        self.clock.advance(index, watermark.get());
        self.input_end = self.input_end.max(if self.is_exact { time } else { watermark.high() });
        effective_time
    }

    /// Keeps later records of every partition from taking effect before `time`.
    pub fn raise_watermarks(&mut self, time: Timestamp) {
        for (index, watermark) in self.watermarks.iter_mut().enumerate() {
            watermark.raise(time);
            self.clock.advance(index, time);
        }
    }

    pub fn end_partition(&mut self, side: Side, partition: usize) {
        self.clock.finish(self.partition_index(side, partition));
    }

    pub fn end_all(&mut self) {
        for index in 0..self.watermarks.len() {
            self.clock.finish(index);
        }
    }

    pub fn has_ended(&self, side: Side, partition: usize) -> bool {
        self.clock.watermark(self.partition_index(side, partition)) == Timestamp::END
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The latest time that the input reached, once all of it has ended.
    pub fn input_end(&self) -> Option<Timestamp> {
        (self.now() == Timestamp::END).then_some(self.input_end)
    }

    /// Removes the next record that the clock has passed. `hash_key` gives the hash of the record's key.
    pub fn pop_due(&mut self, hash_key: impl FnOnce(&T) -> u32) -> Option<(Arrival, T)> {
        let now = self.now();
        let (position, (time, record)) =
            self.ahead.first_entry().filter(|first| first.key().effective_time < now)?.remove_entry();
        let arrival = Arrival {
            side: self.side_of(position),
            time,
            at: position.effective_time,
            order: self.taken_records,
            key_hash: hash_key(&record),
        };
        self.taken_records += 1;
        Some((arrival, record))
    }

    pub fn len(&self) -> usize {
        self.ahead.len()
    }

    /// The records that are ahead of the clock, each with its side.
    pub fn records(&self) -> impl Iterator<Item = (Side, &T)> {
        self.ahead.iter().map(|(&position, (_, record))| (self.side_of(position), record))
    }

    /// Counts the records that are ahead of the clock as read and open.
    pub fn count_as_open(&self, tally: &mut Tally) {
        for (side, _) in self.records() {
            tally.ledger[side].read += 1;
            tally.ledger[side].open += 1;
        }
    }

    pub fn saved(&self) -> SavedSequencer {
        SavedSequencer {
            partition_counts: self.partition_counts,
            watermarks: self.watermarks.clone(),
            clock_watermarks: (0..self.watermarks.len()).map(|index| self.clock.watermark(index)).collect(),
            pushed_records: self.pushed_records,
            taken_records: self.taken_records,
            input_end: self.input_end,
        }
    }

    /// The records that are ahead of the clock, each after its position and its time.
    pub fn saved_records(&self) -> impl Iterator<Item = (QueuePosition, Timestamp, &T)> {
        self.ahead.iter().map(|(&position, (time, record))| (position, *time, record))
    }

    /// Takes over from a sequencer with the same rules and partitions. This one must not have been pushed anything.
    pub fn restore(
        &mut self,
        saved: SavedSequencer,
        records: impl Iterator<Item = (QueuePosition, Timestamp, T)>,
    ) {
        for (index, watermark) in saved.clock_watermarks.into_iter().enumerate() {
            match watermark {
                Timestamp::END => self.clock.finish(index),
                _ => self.clock.advance(index, watermark),
            }
        }
        self.watermarks = saved.watermarks;
        self.pushed_records = saved.pushed_records;
        self.taken_records = saved.taken_records;
        self.input_end = saved.input_end;
        self.ahead.extend(records.map(|(position, time, record)| (position, (time, record))));
    }
}
