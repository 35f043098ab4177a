//! The join over the caller's own types, one record at a time.

pub(crate) mod saved;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use abreast_core::join::{Arrival, Incoming, Machine, Record, Row, Rows, Rules, Tally};
use abreast_core::reorder::Turn;
use abreast_core::{Clock, InvalidValue, Side, Sides, Timestamp, Watermark};
use foldhash::quality::RandomState;
use serde::{Deserialize, Serialize};

/// A record on its way into a [`Join`].
#[derive(Clone, Debug)]
pub struct Event<K, T> {
    key: K,
    time: Timestamp,
    id: String,
    partition: usize,
    record: T,
}

impl<K, T> Event<K, T> {
    /// A record with this key and time, with no id, from its side's first partition.
    pub fn new(key: K, time: Timestamp, record: T) -> Self {
        Event { key, time, id: String::new(), partition: 0, record }
    }

    /// Gives it an id, by which a repeat is told. An empty id is no id.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Event { id: id.into(), ..self }
    }

    /// Says which of its side's partitions it comes from, counted from 0.
    pub fn in_partition(self, partition: usize) -> Self {
        Event { partition, ..self }
    }
}

/// A record's effective time, its partition, and its number in the order of pushing.
type Place = (Timestamp, usize, u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum Either<L, R> {
    Left(L),
    Right(R),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Keyed<K, L, R> {
    key: K,
    record: Either<L, R>,
}

impl<K: Eq, L, R> Record for Keyed<K, L, R> {
    type View<'a>
        = &'a Either<L, R>
    where
        Self: 'a;
    type Identity = (K, String);

    fn view(&self) -> &Either<L, R> {
        &self.record
    }
}

struct Arriving<K, L, R> {
    keyed: Keyed<K, L, R>,
    identity: Option<(u32, (K, String))>,
}

impl<K: Eq, L, R> Incoming<Keyed<K, L, R>> for Arriving<K, L, R> {
    fn view(&self) -> &Either<L, R> {
        &self.keyed.record
    }

    fn has_key_of(&self, held: &Keyed<K, L, R>) -> bool {
        self.keyed.key == held.key
    }

    fn identity(&mut self) -> Option<(u32, (K, String))> {
        self.identity.take()
    }

    fn hold<T>(self, put: impl FnOnce(Keyed<K, L, R>) -> T) -> T {
        put(self.keyed)
    }
}

/// A record from a snapshot.
impl<K: Eq, L, R> Incoming<Keyed<K, L, R>> for Keyed<K, L, R> {
    fn view(&self) -> &Either<L, R> {
        &self.record
    }

    fn has_key_of(&self, held: &Keyed<K, L, R>) -> bool {
        self.key == held.key
    }

    fn identity(&mut self) -> Option<(u32, (K, String))> {
        None
    }

    fn hold<T>(self, put: impl FnOnce(Keyed<K, L, R>) -> T) -> T {
        put(self)
    }
}

impl<L, R> Either<L, R> {
    fn left(&self) -> &L {
        if let Either::Left(record) = self { record } else { unreachable!("a row's left is a left") }
    }

    fn right(&self) -> &R {
        if let Either::Right(record) = self { record } else { unreachable!("a row's right is a right") }
    }
}

struct Callback<F, A> {
    on_row: F,
    agree: A,
}

impl<K: Eq, L, R, F: FnMut(Row<&L, &R>), A: Fn(&L, &R) -> bool> Rows<Keyed<K, L, R>> for Callback<F, A> {
    fn write<'a>(&mut self, _: Turn, row: Row<&'a Either<L, R>, &'a Either<L, R>>)
    where
        Keyed<K, L, R>: 'a,
    {
        (self.on_row)(row.map(Either::left, Either::right));
    }

    fn disagree<'a>(&mut self, left: &'a Either<L, R>, right: &'a Either<L, R>) -> bool
    where
        Keyed<K, L, R>: 'a,
    {
        !(self.agree)(left.left(), right.right())
    }
}

/// A join that you push records into, and that calls you back with each row as it becomes due.
///
/// The rows depend only on the rules and on the order within each partition, not on how the pushes
/// interleave. Without [`Rules::disorder`] any order is right, so every row waits for the end.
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
    machine: Machine<Keyed<K, L, R>>,
    hasher: RandomState,
    partitions: Sides<usize>,
    /// For the left's partitions and then the right's, as the clock numbers them.
    watermarks: Vec<Watermark>,
    clock: Clock,
    /// Records ahead of the clock.
    ahead: BTreeMap<Place, Event<K, Either<L, R>>>,
    pushed: u64,
    taken: u64,
    /// How far the input has reached.
    input_end: Timestamp,
    is_exact: bool,
    filtered: Sides<u64>,
    agree: fn(&L, &R) -> bool,
}

impl<K: Hash + Eq + Clone, L, R> Join<K, L, R> {
    /// A join with one partition on each side. Fails if a span in the rules is negative.
    pub fn new(rules: &Rules) -> Result<Self, InvalidValue> {
        Self::with_partitions(rules, 1, 1)
    }

    /// A join with so many partitions on the left and on the right. Each has its own watermark.
    pub fn with_partitions(rules: &Rules, left: usize, right: usize) -> Result<Self, InvalidValue> {
        rules.validate()?;
        Ok(Join {
            machine: Machine::new(rules),
            hasher: RandomState::default(),
            partitions: Sides::new(left, right),
            watermarks: vec![Watermark::new(rules.disorder, rules.max_jump); left + right],
            clock: Clock::new(left + right),
            ahead: BTreeMap::new(),
            pushed: 0,
            taken: 0,
            input_end: Timestamp::START,
            is_exact: rules.disorder.is_none(),
            filtered: Sides::default(),
            agree: |_, _| true,
        })
    }

    /// Has pairs that do not `agree` written as [mismatched](crate::Kind::Mismatched). Pairing stays the same.
    pub fn comparing(self, agree: fn(&L, &R) -> bool) -> Self {
        Join { agree, ..self }
    }

    /// Takes the next record of a left partition.
    ///
    /// # Panics
    ///
    /// If there is no such partition, or it has [ended](Self::end_partition).
    pub fn push_left(&mut self, event: Event<K, L>, on_row: impl FnMut(Row<&L, &R>)) {
        self.put_ahead(Side::Left, event, Either::Left);
        self.catch_up(on_row);
    }

    /// Takes the next record of a right partition. It panics as [`push_left`](Self::push_left) does.
    pub fn push_right(&mut self, event: Event<K, R>, on_row: impl FnMut(Row<&L, &R>)) {
        self.put_ahead(Side::Right, event, Either::Right);
        self.catch_up(on_row);
    }

    /// Takes the time of a record that is not to be joined, such as a heartbeat. It moves the
    /// partition's high mark and counts as filtered. It panics as [`push_left`](Self::push_left) does.
    pub fn push_filtered(
        &mut self,
        side: Side,
        partition: usize,
        time: Timestamp,
        on_row: impl FnMut(Row<&L, &R>),
    ) {
        self.stamp(self.number(side, partition), time);
        self.filtered[side] += 1;
        self.catch_up(on_row);
    }

    /// Takes the end of a partition, which then no longer holds the clock.
    ///
    /// # Panics
    ///
    /// If there is no such partition.
    pub fn end_partition(&mut self, side: Side, partition: usize, on_row: impl FnMut(Row<&L, &R>)) {
        self.clock.finish(self.number(side, partition));
        self.catch_up(on_row);
    }

    /// Ends every partition, which makes everything due, and gives the totals.
    pub fn finish(mut self, on_row: impl FnMut(Row<&L, &R>)) -> Tally {
        (0..self.watermarks.len()).for_each(|partition| self.clock.finish(partition));
        self.catch_up(on_row);
        self.tally()
    }

    /// The totals so far. Records ahead of the clock count as open.
    pub fn tally(&self) -> Tally {
        let mut tally = self.machine.tally().clone();
        for &(_, partition, _) in self.ahead.keys() {
            let ledger = &mut tally.ledger[self.side_of(partition)];
            ledger.read += 1;
            ledger.open += 1;
        }
        for side in Side::BOTH {
            tally.ledger[side].read += self.filtered[side];
            tally.ledger[side].filtered += self.filtered[side];
        }
        tally
    }

    fn number(&self, side: Side, partition: usize) -> usize {
        assert!(partition < self.partitions[side], "the {side} side has no partition {partition}");
        partition + if side == Side::Left { 0 } else { self.partitions[Side::Left] }
    }

    fn hash_identity(&self, key_hash: u32, id: &str) -> u32 {
        self.hasher.hash_one((key_hash, id)) as u32
    }

    fn side_of(&self, number: usize) -> Side {
        if number < self.partitions[Side::Left] { Side::Left } else { Side::Right }
    }

    fn put_ahead<T>(&mut self, side: Side, event: Event<K, T>, wrap: fn(T) -> Either<L, R>) {
        let Event { key, time, id, partition, record } = event;
        let number = self.number(side, partition);
        let at = self.stamp(number, time);
        self.ahead
            .insert((at, number, self.pushed), Event { key, time, id, partition, record: wrap(record) });
        self.pushed += 1;
    }

    fn stamp(&mut self, partition: usize, time: Timestamp) -> Timestamp {
        assert!(self.clock.watermark(partition) != Timestamp::END, "the partition has ended");
        let watermark = &mut self.watermarks[partition];
        let at = watermark.stamp(time);
        self.clock.advance(partition, watermark.get());
        self.input_end = self.input_end.max(if self.is_exact { time } else { watermark.high() });
        at
    }

    fn catch_up(&mut self, on_row: impl FnMut(Row<&L, &R>)) {
        self.catch_up_with(on_row, self.agree);
    }

    pub(crate) fn catch_up_with(&mut self, on_row: impl FnMut(Row<&L, &R>), agree: impl Fn(&L, &R) -> bool) {
        let (now, mut rows) = (self.clock.now(), Callback { on_row, agree });
        if now == Timestamp::END {
            self.machine.set_input_end(self.input_end);
        }
        while let Some(first) = self.ahead.first_entry().filter(|first| first.key().0 < now) {
            let ((at, partition, _), Event { key, time, id, record, .. }) = first.remove_entry();
            let key_hash = self.hasher.hash_one(&key) as u32;
            let identity = (!id.is_empty()).then(|| (self.hash_identity(key_hash, &id), (key.clone(), id)));
            let arrival = Arrival { side: self.side_of(partition), time, at, order: self.taken, key_hash };
            self.taken += 1;
            self.machine.report_before(at, &mut rows);
            self.machine.take(arrival, Arriving { keyed: Keyed { key, record }, identity }, &mut rows);
        }
        self.machine.report_before(now, &mut rows);
        self.machine.forget_ids_before(now);
    }
}

/// The steps of a push, for a caller that takes several before it lets the join catch up.
impl<K: Hash + Eq + Clone, T> Join<K, T, T> {
    pub(crate) fn hold(&mut self, side: Side, event: Event<K, T>) {
        self.put_ahead(side, event, if side == Side::Left { Either::Left } else { Either::Right });
    }

    pub(crate) fn move_mark(&mut self, side: Side, partition: usize, time: Timestamp) {
        self.stamp(self.number(side, partition), time);
    }

    pub(crate) fn raise_watermarks(&mut self, floor: Timestamp) {
        for (partition, watermark) in self.watermarks.iter_mut().enumerate() {
            watermark.raise(floor);
            self.clock.advance(partition, floor);
        }
    }

    pub(crate) fn end(&mut self, side: Side, partition: usize) {
        self.clock.finish(self.number(side, partition));
    }

    pub(crate) fn has_ended(&self, side: Side, partition: usize) -> bool {
        self.clock.watermark(self.number(side, partition)) == Timestamp::END
    }

    /// How many records it holds, and how many ids.
    pub(crate) fn held(&self) -> (usize, usize) {
        let (open, ids) = self.machine.held();
        (open + self.ahead.len(), ids)
    }
}
