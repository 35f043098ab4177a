//! The join's one state machine.
//!
//! Records must come in the order in which they take effect. Each costs a few hash look-ups, plus a
//! logarithm of the number of open records on its key, plus the rows that it writes. Keys never
//! affect each other, so several machines can share the keys between them.

use super::candidates::Choice;
use super::ids::Ids;
use super::open::{Open, OpenRecords, Purpose};
use super::{Cardinality, Kind, Row, Rules, Tally};
use crate::reorder::Turn;
use crate::slab::{NO_SLOT, Slot};
use crate::{Side, Sides, Span, Timestamp};

/// Rows of one instant go: whatever the caller ranks below this, rows of arrivals, then reports.
const ARRIVAL_RANK: u64 = 1 << 62;
const REPORT_RANK: u64 = 2 << 62;

/// What the machine needs to know about the caller's records.
pub trait Record {
    /// A key and an id together, remembered after the record itself has gone.
    type Identity: PartialEq;

    /// Whether two records have the same key.
    fn same_key(&self, other: &Self) -> bool;

    /// The memory that the record points to.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// The memory that an identity points to.
    fn identity_heap_bytes(_identity: &Self::Identity) -> usize {
        0
    }
}

/// Where rows go.
pub trait Rows<R> {
    /// Takes a row. Turns never go down, and order the rows of machines that share the keys.
    fn write(&mut self, turn: Turn, row: Row<&R, &R>);

    /// Whether [`Machine::report_before`] should pause.
    fn is_full(&self) -> bool {
        false
    }
}

/// The facts about a record that is taking effect.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Its side.
    pub side: Side,
    /// When it happened.
    pub time: Timestamp,
    /// Its effective time.
    pub at: Timestamp,
    /// Its number in the order of taking effect, counted over all machines.
    pub order: u64,
    /// The hash of its key.
    pub key_hash: u32,
}

impl Arrival {
    /// The turn of the rows that a record writes as it takes effect.
    #[inline]
    pub fn turn(at: Timestamp, order: u64) -> Turn {
        Turn { at, rank: ARRIVAL_RANK + order }
    }
}

/// Pairs records and reports the unpaired.
pub struct Machine<R: Record> {
    rules: Rules,
    open: OpenRecords<R>,
    ids: Sides<Ids<R>>,
    tally: Tally,
    /// The latest time in the input, once that is known.
    input_end: Timestamp,
    partners: Vec<Slot>,
}

impl<R: Record> Machine<R> {
    /// A machine with nothing open.
    pub fn new(rules: &Rules) -> Self {
        Machine {
            rules: rules.clone(),
            open: OpenRecords::new(),
            ids: Sides::default(),
            tally: Tally::default(),
            input_end: Timestamp::END,
            partners: Vec::new(),
        }
    }

    /// Lets a record take effect. Call [`report_before`](Self::report_before) its effective time first.
    /// `id` is its identity, with the hash of that.
    #[inline]
    pub fn take(
        &mut self,
        arrival: Arrival,
        record: R,
        id: Option<(u32, R::Identity)>,
        rows: &mut impl Rows<R>,
    ) {
        let Arrival { side, time, at, order, key_hash } = arrival;
        debug_assert!(!self.open.may_have_deadline_before(at), "reports are overdue");
        let turn = Arrival::turn(at, order);
        self.tally.ledger[side].read += 1;
        let is_late = at > time && at > time + self.rules.grace;
        if let Some((hash, identity)) = id {
            let through = (!is_late).then(|| self.id_remembered_through(time));
            if self.ids[side].repeats(hash, identity, at, through) {
                return self.turn_away(turn, side, Row::single(Kind::Duplicate, side, &record), rows);
            }
        }
        if is_late {
            let row = Row { late_by: Some(at.distance(time)), ..Row::single(Kind::Late, side, &record) };
            return self.turn_away(turn, side, row, rows);
        }
        self.tally.ledger[side].open += 1;
        let (newest, standing) = (NO_SLOT, None);
        let open = Open {
            time,
            order,
            key_hash,
            newest,
            side,
            standing,
            is_due: false,
            is_candidate: false,
            record,
        };
        let slot = self.open.hold(open);
        self.tally.peak_open = self.tally.peak_open.max(self.open.slots.len() as u64);
        if !self.pair_with_candidates(slot, arrival, rows) {
            self.keep_open(slot, arrival);
        }
    }

    fn id_remembered_through(&self, time: Timestamp) -> Timestamp {
        let Rules { window, id_for, grace, .. } = self.rules;
        let width = Span::from_nanos(window.upper().as_nanos().saturating_sub(window.lower().as_nanos()));
        time + width.max(id_for) + grace
    }

    fn turn_away(&mut self, turn: Turn, side: Side, row: Row<&R, &R>, rows: &mut impl Rows<R>) {
        *self.tally.ledger[side].standing(Some(row.kind)) += 1;
        self.tally.rows[row.kind] += 1;
        rows.write(turn, row);
    }

    /// Returns whether the record is used up: it may be in one pair only, and now is.
    #[inline]
    fn pair_with_candidates(&mut self, slot: Slot, arrival: Arrival, rows: &mut impl Rows<R>) -> bool {
        let Arrival { side, time, .. } = arrival;
        let Rules { window, cardinality, .. } = self.rules;
        let is_exclusive = cardinality.is_exclusive(side);
        let choice = match (is_exclusive, cardinality.is_exclusive(side.other())) {
            (true, true) => Choice::Oldest,
            (true, false) => Choice::Newest,
            (false, _) => Choice::All,
        };
        let times = time - window.reach(side.other())..=time + window.reach(side);
        self.partners.clear();
        self.tally.ambiguous += u64::from(self.open.choose(slot, times, choice, &mut self.partners));
        for index in 0..self.partners.len() {
            let (left, right) = side.order(slot, self.partners[index]);
            self.link(Arrival::turn(arrival.at, arrival.order), left, right, rows);
        }
        is_exclusive && !self.partners.is_empty()
    }

    #[inline]
    fn link(&mut self, turn: Turn, left: Slot, right: Slot, rows: &mut impl Rows<R>) {
        if self.rules.cardinality == Cardinality::Latest {
            return self.keep_newest(turn, left, right, rows);
        }
        self.write_pair(turn, left, right, rows);
        for (side, slot) in [(Side::Left, left), (Side::Right, right)] {
            if self.rules.cardinality.is_exclusive(side) {
                self.open.release(slot);
            }
        }
    }

    /// Under `latest` a paired right belongs to its left, and goes when that does.
    fn keep_newest(&mut self, turn: Turn, left: Slot, right: Slot, rows: &mut impl Rows<R>) {
        self.open.withdraw(right);
        let kept = self.open.slots[left].newest;
        if kept != NO_SLOT {
            let is_newer = self.open.slots[right].age() > self.open.slots[kept].age();
            let loser = if is_newer { kept } else { right };
            self.write_single(turn, Kind::Superseded, loser, rows);
            self.open.release(loser);
            if !is_newer {
                return;
            }
        }
        self.open.slots[left].newest = right;
        if self.open.slots[left].is_due {
            self.write_pair(turn, left, right, rows);
        }
    }

    #[inline]
    fn keep_open(&mut self, slot: Slot, Arrival { side, time, at, .. }: Arrival) {
        // At one instant lefts go first, so a left can still meet a right of this instant.
        let last_chance = self.last_chance(side, time);
        if last_chance > at || (last_chance == at && side == Side::Left) {
            self.open.make_candidate(slot);
        } else if self.open.slots[slot].standing.is_some() {
            return self.open.release(slot);
        }
        let reach = self.rules.window.reach(side);
        let report_time = at.max(time + reach.min(self.rules.report_after.unwrap_or(reach)));
        self.open.set_deadline(slot, Purpose::Report, report_time);
    }

    /// The last effective time at which a partner of this record can be admitted.
    #[inline]
    fn last_chance(&self, side: Side, time: Timestamp) -> Timestamp {
        time + self.rules.window.reach(side) + self.rules.grace
    }

    /// Reports and forgets what is due before `clock`. Returns false if it paused because `rows` was
    /// full, in which case it must be called again.
    #[inline]
    pub fn report_before(&mut self, clock: Timestamp, rows: &mut impl Rows<R>) -> bool {
        !self.open.may_have_deadline_before(clock) || self.meet_deadlines(clock, rows)
    }

    #[inline(never)]
    fn meet_deadlines(&mut self, clock: Timestamp, rows: &mut impl Rows<R>) -> bool {
        while !rows.is_full() {
            let Some(deadline) = self.open.pop_deadline_before(clock) else { return true };
            let slot = deadline.slot;
            if !std::mem::replace(&mut self.open.slots[slot].is_due, true) {
                self.report(Turn { at: deadline.due, rank: REPORT_RANK + deadline.order }, slot, rows);
            }
            let Open { side, time, newest, .. } = self.open.slots[slot];
            let last_chance = self.last_chance(side, time);
            if last_chance > deadline.due {
                self.open.set_deadline(slot, Purpose::Forget, last_chance);
                continue;
            }
            if newest != NO_SLOT {
                self.open.release(newest);
            }
            self.open.release(slot);
        }
        false
    }

    fn report(&mut self, turn: Turn, slot: Slot, rows: &mut impl Rows<R>) {
        let Open { side, newest, standing, .. } = self.open.slots[slot];
        if newest != NO_SLOT {
            self.write_pair(turn, slot, newest, rows);
        } else if standing.is_none() {
            self.tally.cut_short[side] += u64::from(turn.at > self.input_end);
            self.write_single(turn, Kind::unmatched(side), slot, rows);
        }
    }

    #[inline]
    fn write_pair(&mut self, turn: Turn, left: Slot, right: Slot, rows: &mut impl Rows<R>) {
        let was = [left, right].map(|slot| self.open.slots[slot].standing);
        let corrects = match was {
            [None, None] => None,
            [Some(Kind::Pending), _] => Some(Kind::Pending),
            [_, Some(Kind::Orphaned)] => Some(Kind::Orphaned),
            [Some(pair), _] if self.rules.cardinality == Cardinality::Latest => {
                self.tally.withdrawn[pair] += 1;
                Some(Kind::Matched)
            }
            _ => None,
        };
        let kind = if corrects.is_some() { Kind::Corrected } else { Kind::Matched };
        self.restate(left, kind);
        self.restate(right, kind);
        let (left, right) = (&self.open.slots[left], &self.open.slots[right]);
        let delay = right.time - left.time;
        self.tally.delays.record(delay);
        self.tally.rows[kind] += 1;
        let (left, right) = (Some(&left.record), Some(&right.record));
        rows.write(turn, Row { kind, left, right, corrects, delay: Some(delay), late_by: None });
    }

    fn write_single(&mut self, turn: Turn, kind: Kind, slot: Slot, rows: &mut impl Rows<R>) {
        let corrects = self.open.slots[slot].standing.filter(|&was| was == Kind::Orphaned);
        self.restate(slot, kind);
        self.tally.rows[kind] += 1;
        let open = &self.open.slots[slot];
        rows.write(turn, Row { corrects, ..Row::single(kind, open.side, &open.record) });
    }

    /// Moves a record to its new place in the ledger.
    #[inline(always)]
    fn restate(&mut self, slot: Slot, kind: Kind) {
        let open = &mut self.open.slots[slot];
        let was = open.standing.replace(kind);
        if let Some(unmatched @ (Kind::Pending | Kind::Orphaned)) = was {
            self.tally.withdrawn[unmatched] += 1;
        }
        *self.tally.ledger[open.side].standing(was) -= 1;
        *self.tally.ledger[open.side].standing(Some(kind)) += 1;
    }

    /// Forgets the ids that ran out before `clock`, which otherwise waits for the side's next id.
    pub fn forget_ids_before(&mut self, clock: Timestamp) {
        Side::BOTH.into_iter().for_each(|side| self.ids[side].forget_before(clock));
    }

    /// Says that the input reached no further than `time`, so that later reports count as cut short.
    pub fn set_input_end(&mut self, time: Timestamp) {
        self.input_end = time;
    }

    /// Starts loading the table buckets of a record that will take effect in a while.
    #[inline]
    pub fn prefetch_buckets(&self, side: Side, key_hash: u32, id_hash: Option<u32>) {
        self.open.prefetch_buckets(key_hash);
        if let Some(hash) = id_hash {
            self.ids[side].prefetch(hash);
        }
    }

    /// Starts loading the likely partner of a record whose buckets have been prefetched.
    #[inline]
    pub fn prefetch_partner(&self, side: Side, key_hash: u32) {
        self.open.prefetch_candidate(side.other(), key_hash);
    }

    /// The totals so far, of the records that have taken effect.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// How many records are held, and how many ids.
    pub fn held(&self) -> (usize, usize) {
        (self.open.slots.len(), self.ids.iter().map(Ids::len).sum())
    }

    /// The memory of the records that are held, and that of the ids.
    pub fn held_bytes(&self) -> (usize, usize) {
        (self.open.bytes(), self.ids.iter().map(Ids::bytes).sum())
    }

    /// One record of each key and side, with how many there can still pair; in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = (&R, usize)> {
        self.open.keys()
    }
}
