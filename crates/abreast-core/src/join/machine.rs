//! The join's one state machine.
//!
//! Records must come in the order in which they take effect. Each costs a few hash look-ups, plus a
//! logarithm of the number of open records on its key, plus the rows that it writes. Keys never
//! affect each other, so several machines can share the keys between them.

use std::cell::Cell;

use super::candidates::Choice;
use super::open::{Open, OpenRecords};
use super::record::report_turn;
use super::scribe::{Party, Scribe, Standing, raise};
use super::{Arrival, Cardinality, Incoming, Kind, Record, Row, Rows, Rules, Tally};
use crate::ids::RememberedIds;
use crate::reorder::Turn;
use crate::slab::{NO_SLOT, Slot};
use crate::{Side, Sides, Span, Timestamp};

/// What the rules mean for the records of one side. One code path serves both, with these mirrored.
#[derive(Clone, Copy, Debug)]
struct SideRules {
    /// How long before and after a record its partner can happen.
    behind: Span,
    reach: Span,
    /// From a record's time to its report time, and to the last at which a partner can be admitted.
    to_report: Span,
    to_last_chance: Span,
    is_exclusive: bool,
    choice: Choice,
}

impl SideRules {
    fn new(rules: &Rules, side: Side) -> Self {
        let (reach, is_exclusive) = (rules.window.reach(side), rules.cardinality.is_exclusive(side));
        SideRules {
            behind: rules.window.reach(side.other()),
            reach,
            to_report: reach.min(rules.report_after.unwrap_or(reach)),
            to_last_chance: reach.saturating_add(rules.grace),
            is_exclusive,
            choice: match (is_exclusive, rules.cardinality.is_exclusive(side.other())) {
                (true, true) => Choice::Oldest,
                (true, false) => Choice::Newest,
                (false, _) => Choice::All,
            },
        }
    }
}

/// Pairs records and reports the unpaired.
pub struct Machine<R: Record> {
    rules: Sides<SideRules>,
    grace: Span,
    /// From a record's time to the last at which its id is remembered.
    id_lifetime: Span,
    pub(super) open: OpenRecords<R>,
    pub(super) ids: Sides<RememberedIds<R::Identity>>,
    pub(super) scribe: Scribe,
    /// The latest time in the input, once that is known.
    input_end: Timestamp,
    partners: Vec<Slot>,
}

impl<R: Record> Machine<R> {
    /// A machine with nothing open.
    pub fn new(rules: &Rules) -> Self {
        let width = rules.window.upper().saturating_add(-rules.window.lower());
        Machine {
            rules: Sides::from_fn(|side| SideRules::new(rules, side)),
            grace: rules.grace,
            id_lifetime: width.max(rules.id_for).saturating_add(rules.grace),
            open: OpenRecords::new(),
            ids: Sides::default(),
            scribe: Scribe {
                tally: Tally::default(),
                replaces_pairs: rules.cardinality == Cardinality::Latest,
            },
            input_end: Timestamp::END,
            partners: Vec::new(),
        }
    }

    /// Lets a record take effect. Call [`report_before`](Self::report_before) its effective time first.
    #[inline(always)]
    pub fn take(&mut self, arrival: Arrival, record: impl Incoming<R>, rows: &mut impl Rows<R>) {
        let before = self.open.slots.len() as i64;
        self.place(arrival, record, rows);
        rows.count_open(arrival.at, self.open.slots.len() as i64 - before);
    }

    #[inline(always)]
    fn place(&mut self, arrival: Arrival, mut record: impl Incoming<R>, rows: &mut impl Rows<R>) {
        let Arrival { side, time, at, order, .. } = arrival;
        debug_assert!(!self.open.may_have_deadline_before(at), "reports are overdue");
        let turn = Arrival::turn(at, order);
        self.scribe.tally.ledger[side].read += 1;
        let is_late = at > time && at > time + self.grace;
        if let Some((hash, identity)) = record.identity()
            && self.ids[side].check_and_remember(
                hash,
                identity,
                at,
                (!is_late).then(|| time + self.id_lifetime),
            )
        {
            return self.scribe.enter::<R>(
                turn,
                side,
                Row::single(Kind::Duplicate, side, record.view()),
                rows,
            );
        }
        if is_late {
            let row =
                Row { late_by: Some(at.distance(time)), ..Row::single(Kind::Late, side, record.view()) };
            return self.scribe.enter::<R>(turn, side, row, rows);
        }
        raise(&mut self.scribe.tally.ledger[side].open);

        let SideRules { behind, reach, choice, is_exclusive, .. } = self.rules[side];
        self.partners.clear();
        let had_more =
            self.open.choose(arrival, &record, || time - behind..=time + reach, choice, &mut self.partners);
        self.scribe.tally.ambiguous += u64::from(had_more);
        if self.partners.is_empty() {
            self.keep_open(arrival, None, record);
        } else if self.scribe.replaces_pairs {
            self.link_latest(arrival, record, rows);
        } else {
            let standing = Cell::new(None);
            for &partner in &self.partners {
                let this = Party { view: record.view(), time, standing: &standing };
                let (left, right) = side.order(this, self.open.slots[partner].party());
                self.scribe.pair(turn, left, right, rows);
                if self.rules[side.other()].is_exclusive {
                    self.open.release(partner);
                }
            }
            if !is_exclusive && self.can_pair_later(arrival) {
                self.keep_open(arrival, standing.get(), record);
            }
        }
    }

    #[inline(always)]
    fn can_pair_later(&self, Arrival { side, time, at, .. }: Arrival) -> bool {
        // At one instant lefts go first, so a left can still meet a right of this instant.
        let last_chance = time + self.rules[side].to_last_chance;
        last_chance > at || (last_chance == at && side == Side::Left)
    }

    #[inline(always)]
    fn keep_open(&mut self, arrival: Arrival, standing: Option<Standing>, record: impl Incoming<R>) -> Slot {
        let report_time = arrival.at.max(arrival.time + self.rules[arrival.side].to_report);
        let slot = self.open.keep(arrival, standing, record, report_time, self.can_pair_later(arrival));
        self.note_peak();
        slot
    }

    #[inline(always)]
    fn note_peak(&mut self) {
        self.scribe.tally.peak_open = self.scribe.tally.peak_open.max(self.open.slots.len() as u64);
    }

    #[inline(never)]
    fn link_latest(&mut self, arrival: Arrival, record: impl Incoming<R>, rows: &mut impl Rows<R>) {
        let turn = Arrival::turn(arrival.at, arrival.order);
        if arrival.side == Side::Right {
            let right = self.open.hold(arrival, None, record);
            self.note_peak();
            return self.keep_newest(turn, self.partners[0], right, rows);
        }
        let left = self.keep_open(arrival, None, record);
        for index in 0..self.partners.len() {
            self.open.withdraw(self.partners[index]);
            self.keep_newest(turn, left, self.partners[index], rows);
        }
    }

    /// Under `latest` a paired right belongs to its left, and goes when that does.
    #[inline(always)]
    fn keep_newest(&mut self, turn: Turn, left: Slot, right: Slot, rows: &mut impl Rows<R>) {
        let kept = self.open.slots[left].newest;
        if kept != NO_SLOT {
            let is_newer = self.open.slots[right].age() > self.open.slots[kept].age();
            let loser = if is_newer { kept } else { right };
            self.scribe.single(turn, Standing::Superseded, Side::Right, self.open.slots[loser].party(), rows);
            self.open.release(loser);
            if !is_newer {
                return;
            }
        }
        self.open.slots[left].newest = right;
        if self.open.slots[left].is_due {
            self.scribe.pair(turn, self.open.slots[left].party(), self.open.slots[right].party(), rows);
        }
    }

    /// Reports and forgets what is due before `clock`. Returns false if it paused because `rows` was
    /// full, in which case it must be called again.
    #[inline(always)]
    pub fn report_before(&mut self, clock: Timestamp, rows: &mut impl Rows<R>) -> bool {
        !self.open.may_have_deadline_before(clock) || self.meet_deadlines(clock, rows)
    }

    #[inline(never)]
    fn meet_deadlines(&mut self, clock: Timestamp, rows: &mut impl Rows<R>) -> bool {
        while !rows.is_full() {
            let Some(deadline) = self.open.pop_deadline_before(clock) else { return true };
            let open = &self.open.slots[deadline.slot];
            let Open { side, time, order, newest, is_due, .. } = *open;
            let turn = report_turn(deadline.due, order);
            if !is_due && newest != NO_SLOT {
                self.scribe.pair(turn, open.party(), self.open.slots[newest].party(), rows);
            } else if !is_due && open.standing.get().is_none() {
                self.scribe.tally.cut_short[side] += u64::from(deadline.due > self.input_end);
                self.scribe.single(turn, Standing::unmatched(side), side, open.party(), rows);
            }
            let last_chance = time + self.rules[side].to_last_chance;
            if last_chance > deadline.due {
                self.open.forget_at(deadline.slot, last_chance);
                continue;
            }
            if newest != NO_SLOT {
                self.open.release(newest);
            }
            self.open.release(deadline.slot);
            rows.count_open(deadline.due, -1 - i64::from(newest != NO_SLOT));
        }
        false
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
    #[inline(always)]
    pub fn prefetch_buckets(&self, side: Side, key_hash: u32, id_hash: Option<u32>) {
        self.open.prefetch_buckets(key_hash);
        if let Some(hash) = id_hash {
            self.ids[side].prefetch(hash);
        }
    }

    /// Starts loading the likely partner of a record whose buckets have been prefetched.
    #[inline(always)]
    pub fn prefetch_partner(&self, side: Side, key_hash: u32) {
        self.open.prefetch_candidate(side.other(), key_hash);
    }

    /// Starts loading what the likely partner of a record points to, once that partner is prefetched.
    #[inline(always)]
    pub fn prefetch_partners_heap(&self, side: Side, key_hash: u32) {
        self.open.prefetch_heap(side.other(), key_hash);
    }

    /// The totals so far, of the records that have taken effect.
    pub fn tally(&self) -> &Tally {
        &self.scribe.tally
    }

    /// How many records are held, and how many ids.
    pub fn held(&self) -> (usize, usize) {
        (self.open.slots.len(), self.ids.iter().map(RememberedIds::len).sum())
    }

    /// The memory of the records that are held, and that of the ids.
    pub fn held_bytes(&self) -> (usize, usize) {
        (self.open.bytes(), self.ids.iter().map(RememberedIds::bytes).sum())
    }

    /// One record of each key and side, with how many there can still pair; in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = (&R, usize)> {
        self.open.keys()
    }
}
