//! Accounts for an auditor's records.
//!
//! A record counts as held from when it comes in until it is matched, reported in exactly one difference, or
//! set aside. The records that wait in the auditor's machine are counted by that machine instead.

use super::{
    AuditEvents, DiffRules, Difference, Doubts, Finding, Incoming, LagChanges, Reason, Record, SetAsideReason,
};
use crate::{Side, Sides};

pub(super) struct DiffLedger<K, H> {
    pub rules: DiffRules,
    /// The caller's current step, with which events are labelled.
    pub step: u64,
    pub events: AuditEvents<K, H>,
    /// How many pairs of records have been matched.
    pub matched: u64,
    pub doubts: Doubts,
    /// The longest run of dropped or inserted records that has exceeded the lookahead.
    pub longest_missed_run: u64,
    /// See [`Auditor::take_continued_gaps`](super::Auditor::take_continued_gaps).
    pub continued_gaps: Vec<(Side, u64)>,
    /// How many records of each side have come in, and have no outcome yet.
    pub held: Sides<u64>,
    /// The heap memory that the held records own.
    pub heap_bytes: usize,
}

impl<K: Clone, H: Record> DiffLedger<K, H> {
    pub fn new(rules: &DiffRules) -> Self {
        DiffLedger {
            rules: rules.clone(),
            step: 0,
            events: AuditEvents::default(),
            matched: 0,
            doubts: Doubts::default(),
            longest_missed_run: 0,
            continued_gaps: Vec::new(),
            held: Sides::default(),
            heap_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn lag(&self) -> u64 {
        self.held[Side::Left] + self.held[Side::Right]
    }

    /// Records how the current step changed the lag, which was `before` when the step began.
    ///
    /// If the step has a `bit` in some [`LagChanges`], that expresses a change of up to one. Any further
    /// decrease goes into [`AuditEvents::drops`].
    #[inline(always)]
    pub fn record_lag_change(&mut self, mut before: u64, bit: Option<(usize, &mut LagChanges)>) {
        if let Some((bit, changes)) = bit {
            changes.rises |= u64::from(self.lag() > before) << bit;
            changes.level |= u64::from(self.lag() == before) << bit;
            before = before.saturating_sub(1);
        }
        if self.lag() < before {
            self.events.drops.push((self.step, before - self.lag()));
        }
    }

    /// Converts a record to its owned form, counts it as held, and passes it to `put`.
    #[inline(always)]
    pub fn hold<T>(&mut self, side: Side, record: impl Incoming<H>, put: impl FnOnce(H) -> T) -> T {
        record.hold(
            #[inline(always)]
            move |record| {
                self.add_held(side, &record);
                put(record)
            },
        )
    }

    #[inline(always)]
    pub fn add_held(&mut self, side: Side, record: &H) {
        self.held[side] += 1;
        self.heap_bytes += record.heap_bytes();
    }

    #[inline(always)]
    pub fn remove_held(&mut self, side: Side, record: &H) {
        self.held[side] -= 1;
        self.heap_bytes -= record.heap_bytes();
    }

    /// Counts a match between a held record of `side` and an arriving record that was never held.
    #[inline(always)]
    pub fn match_with_arriving(&mut self, side: Side, record: &H) {
        self.remove_held(side, record);
        self.matched += 1;
    }

    /// Counts a match between two held records of opposite sides, which may be given in either order.
    #[inline(always)]
    pub fn match_held(&mut self, one: &H, other: &H) {
        self.remove_held(Side::Left, one);
        self.remove_held(Side::Right, other);
        self.matched += 1;
    }

    pub fn set_aside(&mut self, side: Side, reason: SetAsideReason, record: H) {
        self.remove_held(side, &record);
        match self.events.asides.last_mut() {
            Some((last_step, last_side, last_reason, count))
                if (*last_step, *last_side, *last_reason) == (self.step, side, reason) =>
            {
                *count += 1
            }
            _ => self.events.asides.push((self.step, side, reason, 1)),
        }
    }

    /// Reports a record that the other feed lacks.
    pub fn report_one_sided(&mut self, key: &K, side: Side, record: H) {
        let (left, right) = side.order(Some(record), None);
        self.report_unequal(key, left, right);
    }

    /// Reports two unequal records that stand in the same place, or one record that has no counterpart.
    pub fn report_unequal(&mut self, key: &K, left: Option<H>, right: Option<H>) {
        let records = Sides::new(left, right);
        match Reason::of(&records) {
            Reason::Mismatch if self.rules.all => self.report(Reason::Changed, key, records),
            reason => self.report(reason, key, records),
        }
    }

    /// Reports two equal records that stand in different places. `this` is the record of `side`.
    pub fn report_moved(&mut self, key: &K, side: Side, this: H, other: H) {
        let (left, right) = side.order(Some(this), Some(other));
        self.report(Reason::Moved, key, Sides::new(left, right));
    }

    /// Reports a record whose feed has had its key before.
    pub fn report_repeated(&mut self, key: &K, side: Side, record: H) {
        let (left, right) = side.order(Some(record), None);
        self.report(Reason::Repeated, key, Sides::new(left, right));
    }

    /// Notes the length of a run of dropped or inserted records that has exceeded the lookahead, if there is one.
    pub fn note_missed_run(&mut self, length: Option<u64>) {
        self.longest_missed_run = self.longest_missed_run.max(length.unwrap_or(0));
    }

    #[cold]
    fn report(&mut self, reason: Reason, key: &K, records: Sides<Option<H>>) {
        for side in Side::BOTH {
            if let Some(record) = &records[side] {
                self.remove_held(side, record);
            }
        }
        self.add_finding(reason, key, records);
    }

    /// Adds a finding without changing which records are held.
    pub fn add_finding(&mut self, reason: Reason, key: &K, records: Sides<Option<H>>) {
        let difference = Difference { reason, key: key.clone(), records };
        let findings = &mut self.events.findings;
        findings.push(Finding { step: self.step, difference });
        if !self.rules.all {
            findings.sort_by_key(Finding::order);
            findings.truncate(1);
        }
    }
}
