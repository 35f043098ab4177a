//! Where a diff's records end up: each is matched, part of one difference, or set aside.

use serde::{Deserialize, Serialize};

use super::{DiffRules, Incoming, LagChanges, Reason, Record};
use crate::{Side, Sides};

/// What shows that two feeds differ.
#[derive(Debug)]
pub struct Difference<K, H> {
    /// How they differ.
    pub reason: Reason,
    /// The key on which they do.
    pub key: K,
    /// The record of each side that the difference is about.
    pub records: Sides<Option<H>>,
}

/// A difference, and when it became certain.
#[derive(Debug)]
pub struct Finding<K, H> {
    /// The caller's step at which it became certain.
    pub step: u64,
    /// The difference.
    pub difference: Difference<K, H>,
}

impl<K, H: Record> Finding<K, H> {
    /// Orders findings, whichever machines they are from: by step, then by their earliest records.
    pub fn order(&self) -> (u64, Option<(u64, Side)>) {
        let place = |side: Side| Some((self.difference.records[side].as_ref()?.position(), side));
        (self.step, Side::BOTH.into_iter().filter_map(place).min())
    }
}

/// Why a record was not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aside {
    /// It repeats a remembered id.
    Duplicate,
    /// It lies outside its key's overlap.
    Skipped,
    /// Its key has a later record.
    Superseded,
    /// It marks a deletion.
    Deleted,
}

/// What has been entered since the last look.
#[derive(Debug)]
pub struct Entered<K, H> {
    /// The differences; only the first, unless all are wanted.
    pub findings: Vec<Finding<K, H>>,
    /// A step, and the side, the cause and the number of the records that it set aside.
    pub asides: Vec<(u64, Side, Aside, u64)>,
    /// A step, and by how much more it lowered the lag than [`LagChanges`] can say.
    pub drops: Vec<(u64, u64)>,
}

impl<K, H> Default for Entered<K, H> {
    fn default() -> Self {
        Entered { findings: Vec::new(), asides: Vec::new(), drops: Vec::new() }
    }
}

/// What bears on how far the result can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubts {
    /// A key did not get back in step within the lookahead.
    pub lost_step: u64,
    /// A key had records on both sides, and no overlap.
    pub keys_apart: u64,
    /// A key's overlap could be an accident, and the records skipped for it have values in common.
    pub doubtful_overlaps: u64,
    /// Two barriers that should have been equal were not.
    pub unequal_barriers: u64,
    /// Whether any record was a barrier.
    pub has_seen_barrier: bool,
}

impl std::ops::AddAssign for Doubts {
    fn add_assign(&mut self, other: Doubts) {
        self.lost_step += other.lost_step;
        self.keys_apart += other.keys_apart;
        self.doubtful_overlaps += other.doubtful_overlaps;
        self.unequal_barriers += other.unequal_barriers;
        self.has_seen_barrier |= other.has_seen_barrier;
    }
}

pub(super) struct Book<K, H> {
    pub rules: DiffRules,
    pub step: u64,
    pub entered: Entered<K, H>,
    pub matched: u64,
    pub doubts: Doubts,
    /// The records that have come in and are in none of those places yet.
    pub held: Sides<u64>,
    pub heap_bytes: usize,
}

impl<K: Clone, H: Record> Book<K, H> {
    pub fn new(rules: &DiffRules) -> Self {
        Book {
            rules: rules.clone(),
            step: 0,
            entered: Entered::default(),
            matched: 0,
            doubts: Doubts::default(),
            held: Sides::default(),
            heap_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn lag(&self) -> u64 {
        self.held[Side::Left] + self.held[Side::Right]
    }

    /// Notes how the step changed the lag: as a bit of some changes if it has one, and the rest as a drop.
    #[inline(always)]
    pub fn note_lag(&mut self, mut before: u64, bit: Option<(usize, &mut LagChanges)>) {
        if let Some((bit, changes)) = bit {
            changes.rises |= u64::from(self.lag() > before) << bit;
            changes.level |= u64::from(self.lag() == before) << bit;
            before = before.saturating_sub(1);
        }
        if self.lag() < before {
            self.entered.drops.push((self.step, before - self.lag()));
        }
    }

    /// Counts a record in, and hands it to `put`.
    #[inline(always)]
    pub fn hold<T>(&mut self, side: Side, record: impl Incoming<H>, put: impl FnOnce(H) -> T) -> T {
        record.hold(
            #[inline(always)]
            move |record| {
                self.count_in(side, &record);
                put(record)
            },
        )
    }

    #[inline(always)]
    pub fn count_in(&mut self, side: Side, record: &H) {
        self.held[side] += 1;
        self.heap_bytes += record.heap_bytes();
    }

    #[inline(always)]
    pub fn release(&mut self, side: Side, record: &H) {
        self.held[side] -= 1;
        self.heap_bytes -= record.heap_bytes();
    }

    /// Enters a record that is equal to one that was never held.
    #[inline(always)]
    pub fn matched_at_once(&mut self, side: Side, record: &H) {
        self.release(side, record);
        self.matched += 1;
    }

    /// The two records may come in either order.
    #[inline(always)]
    pub fn matched(&mut self, one: &H, other: &H) {
        self.release(Side::Left, one);
        self.release(Side::Right, other);
        self.matched += 1;
    }

    pub fn set_aside(&mut self, side: Side, aside: Aside, record: H) {
        self.release(side, &record);
        match self.entered.asides.last_mut() {
            Some(last) if (last.0, last.1, last.2) == (self.step, side, aside) => last.3 += 1,
            _ => self.entered.asides.push((self.step, side, aside, 1)),
        }
    }

    pub fn only(&mut self, key: &K, side: Side, record: H) {
        let (left, right) = side.order(Some(record), None);
        self.unequal(key, left, right);
    }

    /// Enters records that have no equal: two in the same place, or one alone.
    pub fn unequal(&mut self, key: &K, left: Option<H>, right: Option<H>) {
        let records = Sides::new(left, right);
        match Reason::of(&records) {
            Reason::Mismatch if self.rules.all => self.enter(Reason::Changed, key, records),
            reason => self.enter(reason, key, records),
        }
    }

    pub fn moved(&mut self, key: &K, side: Side, this: H, other: H) {
        let (left, right) = side.order(Some(this), Some(other));
        self.enter(Reason::Moved, key, Sides::new(left, right));
    }

    #[cold]
    fn enter(&mut self, reason: Reason, key: &K, records: Sides<Option<H>>) {
        for side in Side::BOTH {
            records[side].iter().for_each(|record| self.release(side, record));
        }
        let findings = &mut self.entered.findings;
        findings
            .push(Finding { step: self.step, difference: Difference { reason, key: key.clone(), records } });
        if !self.rules.all {
            findings.sort_by_key(Finding::order);
            findings.truncate(1);
        }
    }
}
