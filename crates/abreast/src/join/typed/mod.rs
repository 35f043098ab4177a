//! The join over the caller's own types, one record at a time.

mod record;
pub(crate) mod saved;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use abreast_core::join::{Arrival, Machine, Row, Rules, Tally};
use abreast_core::{Clock, InvalidValue, Side, Sides, Timestamp, Watermark};
use foldhash::quality::RandomState;
use serde::{Deserialize, Serialize};

use record::{Callbacks, Either, IncomingRecord, KeyedRecord};

/// A record on its way into a [`Join`], with its key and its time.
#[derive(Clone, Debug)]
pub struct Event<K, T> {
    key: K,
    time: Timestamp,
    id: String,
    partition: usize,
    record: T,
}

impl<K, T> Event<K, T> {
    /// Creates an event that has no id, and comes from its side's first partition.
    pub fn new(key: K, time: Timestamp, record: T) -> Self {
        Event { key, time, id: String::new(), partition: 0, record }
    }

    /// Gives the event an id, by which the join recognizes duplicates. An empty id counts as no id.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Event { id: id.into(), ..self }
    }

    /// Says which of its side's partitions the event comes from, counted from 0.
    pub fn in_partition(self, partition: usize) -> Self {
        Event { partition, ..self }
    }
}

/// Orders the records that are ahead of the clock as they will take effect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct QueuePosition {
    effective_time: Timestamp,
    /// The [index](Join::partition_index) of the record's partition.
    partition_index: usize,
    /// How many records were pushed before this one.
    push_number: u64,
}

/// A join that you push records into, and that calls you back with each row as it becomes due.
///
/// The rows depend only on the rules and on the order within each partition, not on how the pushes
/// interleave. Without [`Rules::disorder`], records may come in any order, so every row waits for the end.
///
/// ```
/// use abreast::{Cardinality, Event, Join, Kind, Row, Rules, Span, Timestamp};
///
/// let mut rules = Rules::new("10m".parse()?, Cardinality::OneToOne);
/// rules.disorder = Some(Span::from_secs(30));
/// let mut join = Join::new(&rules)?;
///
/// let mut rows = Vec::new();
/// let mut keep = |row: Row<&&'static str, &f64>| rows.push((row.kind, row.left.copied(), row.right.copied()));
/// // R47's review is pushed first, and still pairs.
/// join.push_right(Event::new("R47", Timestamp::from_secs(100), 4.5), &mut keep);
/// join.push_left(Event::new("R47", Timestamp::from_secs(40), "lunch"), &mut keep);
/// join.push_left(Event::new("R48", Timestamp::from_secs(50), "taxi"), &mut keep);
/// let tally = join.finish(&mut keep);
///
/// assert_eq!(rows, [(Kind::Matched, Some("lunch"), Some(4.5)), (Kind::Pending, Some("taxi"), None)]);
/// assert_eq!(tally.rows[Kind::Matched], 1);
/// # Ok::<(), abreast::InvalidValue>(())
/// ```
pub struct Join<K: Eq, L, R> {
    machine: Machine<KeyedRecord<K, L, R>>,
    hasher: RandomState,
    partition_counts: Sides<usize>,
    /// Each partition's watermark, by its [index](Self::partition_index).
    watermarks: Vec<Watermark>,
    clock: Clock,
    /// The records that are ahead of the clock.
    ahead: BTreeMap<QueuePosition, Event<K, Either<L, R>>>,
    pushed_records: u64,
    /// How many records have taken effect.
    taken_records: u64,
    /// The latest time that the input has reached.
    input_end: Timestamp,
    /// Whether the rules have no `disorder`.
    is_exact: bool,
    filtered: Sides<u64>,
    agree: fn(&L, &R) -> bool,
}

impl<K: Hash + Eq + Clone, L, R> Join<K, L, R> {
    /// Creates a join with one partition on each side. Fails if a span in the rules is negative.
    pub fn new(rules: &Rules) -> Result<Self, InvalidValue> {
        Self::with_partitions(rules, 1, 1)
    }

    /// Creates a join with `left` and `right` partitions on its two sides. Each partition has its own watermark.
    pub fn with_partitions(rules: &Rules, left: usize, right: usize) -> Result<Self, InvalidValue> {
        rules.validate()?;
        Ok(Join {
            machine: Machine::new(rules),
            hasher: RandomState::default(),
            partition_counts: Sides::new(left, right),
            watermarks: vec![Watermark::new(rules.disorder, rules.max_jump); left + right],
            clock: Clock::new(left + right),
            ahead: BTreeMap::new(),
            pushed_records: 0,
            taken_records: 0,
            input_end: Timestamp::START,
            is_exact: rules.disorder.is_none(),
            filtered: Sides::default(),
            agree: |_, _| true,
        })
    }

    /// Makes the join write a pair as [mismatched](crate::Kind::Mismatched) if `agree` returns false for it.
    /// This does not change which records pair.
    pub fn comparing(self, agree: fn(&L, &R) -> bool) -> Self {
        Join { agree, ..self }
    }

    /// Takes the next record of a left partition, and calls `on_row` with each row that becomes due.
    ///
    /// # Panics
    ///
    /// If there is no such partition, or it has [ended](Self::end_partition).
    pub fn push_left(&mut self, event: Event<K, L>, on_row: impl FnMut(Row<&L, &R>)) {
        self.enqueue_as(Side::Left, event, Either::Left);
        self.catch_up(on_row);
    }

    /// Takes the next record of a right partition. It panics as [`push_left`](Self::push_left) does.
    pub fn push_right(&mut self, event: Event<K, R>, on_row: impl FnMut(Row<&L, &R>)) {
        self.enqueue_as(Side::Right, event, Either::Right);
        self.catch_up(on_row);
    }

    /// Takes the time of a record that is not to be joined, such as a heartbeat. The record moves the
    /// partition's high mark and counts as filtered. It panics as [`push_left`](Self::push_left) does.
    pub fn push_filtered(
        &mut self,
        side: Side,
        partition: usize,
        time: Timestamp,
        on_row: impl FnMut(Row<&L, &R>),
    ) {
        self.stamp(self.partition_index(side, partition), time);
        self.filtered[side] += 1;
        self.catch_up(on_row);
    }

    /// Ends a partition, so that the clock no longer waits for it.
    ///
    /// # Panics
    ///
    /// If there is no such partition.
    pub fn end_partition(&mut self, side: Side, partition: usize, on_row: impl FnMut(Row<&L, &R>)) {
        self.clock.finish(self.partition_index(side, partition));
        self.catch_up(on_row);
    }

    /// Ends every partition, which makes all remaining rows due, and returns the totals.
    pub fn finish(mut self, on_row: impl FnMut(Row<&L, &R>)) -> Tally {
        for index in 0..self.watermarks.len() {
            self.clock.finish(index);
        }
        self.catch_up(on_row);
        self.tally()
    }

    /// The totals so far. Records ahead of the clock count as open.
    pub fn tally(&self) -> Tally {
        let mut tally = self.machine.tally().clone();
        for position in self.ahead.keys() {
            let ledger = &mut tally.ledger[self.side_of(position.partition_index)];
            ledger.read += 1;
            ledger.open += 1;
        }
        for side in Side::BOTH {
            tally.ledger[side].read += self.filtered[side];
            tally.ledger[side].filtered += self.filtered[side];
        }
        tally
    }

    /// A partition's index among the partitions of both sides, in which the left's come first.
    fn partition_index(&self, side: Side, partition: usize) -> usize {
        assert!(partition < self.partition_counts[side], "the {side} side has no partition {partition}");
        match side {
            Side::Left => partition,
            Side::Right => self.partition_counts[Side::Left] + partition,
        }
    }

    fn side_of(&self, partition_index: usize) -> Side {
        if partition_index < self.partition_counts[Side::Left] { Side::Left } else { Side::Right }
    }

    fn hash_key(&self, key: &K) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    fn hash_identity(&self, key_hash: u32, id: &str) -> u32 {
        self.hasher.hash_one((key_hash, id)) as u32
    }

    /// Adds an event to the records ahead of the clock. `wrap` marks its record with its side.
    fn enqueue_as<T>(&mut self, side: Side, event: Event<K, T>, wrap: fn(T) -> Either<L, R>) {
        let Event { key, time, id, partition, record } = event;
        let partition_index = self.partition_index(side, partition);
        let effective_time = self.stamp(partition_index, time);
        let position = QueuePosition { effective_time, partition_index, push_number: self.pushed_records };
        self.ahead.insert(position, Event { key, time, id, partition, record: wrap(record) });
        self.pushed_records += 1;
    }

    /// Moves a partition's watermark for its next record, and returns that record's effective time.
    fn stamp(&mut self, partition_index: usize, time: Timestamp) -> Timestamp {
        assert!(self.clock.watermark(partition_index) != Timestamp::END, "the partition has ended");
        let watermark = &mut self.watermarks[partition_index];
        let effective_time = watermark.stamp(time);
        self.clock.advance(partition_index, watermark.get());
        self.input_end = self.input_end.max(if self.is_exact { time } else { watermark.high() });
        effective_time
    }

    fn catch_up(&mut self, on_row: impl FnMut(Row<&L, &R>)) {
        self.catch_up_with(on_row, self.agree);
    }

    /// Lets the records that the clock has passed take effect, and writes the rows that are due. Pairs are
    /// compared with `agree`.
    pub(crate) fn catch_up_with(&mut self, on_row: impl FnMut(Row<&L, &R>), agree: impl Fn(&L, &R) -> bool) {
        let now = self.clock.now();
        let mut callbacks = Callbacks { on_row, agree };
        if now == Timestamp::END {
            self.machine.set_input_end(self.input_end);
        }
        while let Some(first) = self.ahead.first_entry()
            && first.key().effective_time < now
        {
            let (position, Event { key, time, id, record, .. }) = first.remove_entry();
            let key_hash = self.hash_key(&key);
            let identity = (!id.is_empty()).then(|| (self.hash_identity(key_hash, &id), (key.clone(), id)));
            let arrival = Arrival {
                side: self.side_of(position.partition_index),
                time,
                at: position.effective_time,
                order: self.taken_records,
                key_hash,
            };
            self.taken_records += 1;
            self.machine.report_before(position.effective_time, &mut callbacks);
            let incoming = IncomingRecord { keyed: KeyedRecord { key, record }, identity };
            self.machine.take(arrival, incoming, &mut callbacks);
        }
        self.machine.report_before(now, &mut callbacks);
        self.machine.forget_ids_before(now);
    }
}

/// These methods write no rows. They are for a caller that pushes a whole batch, and only then calls
/// [`catch_up_with`](Join::catch_up_with).
impl<K: Hash + Eq + Clone, T> Join<K, T, T> {
    /// Adds an event to the records ahead of the clock.
    pub(crate) fn enqueue(&mut self, side: Side, event: Event<K, T>) {
        self.enqueue_as(side, event, if side == Side::Left { Either::Left } else { Either::Right });
    }

    /// Moves a partition's high mark for a record that is not joined, without counting that record.
    pub(crate) fn move_high_mark(&mut self, side: Side, partition: usize, time: Timestamp) {
        self.stamp(self.partition_index(side, partition), time);
    }

    /// Keeps later records of every partition from taking effect before `time`.
    pub(crate) fn raise_watermarks(&mut self, time: Timestamp) {
        for (index, watermark) in self.watermarks.iter_mut().enumerate() {
            watermark.raise(time);
            self.clock.advance(index, time);
        }
    }

    pub(crate) fn mark_ended(&mut self, side: Side, partition: usize) {
        self.clock.finish(self.partition_index(side, partition));
    }

    pub(crate) fn has_ended(&self, side: Side, partition: usize) -> bool {
        self.clock.watermark(self.partition_index(side, partition)) == Timestamp::END
    }

    /// How many records are open or ahead of the clock.
    pub(crate) fn held_record_count(&self) -> usize {
        let (open_records, _) = self.machine.held();
        open_records + self.ahead.len()
    }

    pub(crate) fn remembered_id_count(&self) -> usize {
        let (_, ids) = self.machine.held();
        ids
    }
}
