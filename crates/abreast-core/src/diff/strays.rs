//! One key's records that found no partner in their place, while one may still turn up elsewhere.
//!
//! Two equal strays are a record that moved. Once the lookahead has passed a gap between matched
//! records, its lefts and rights pair up as changed, and the rest are on one side only.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::book::Book;
use super::{Record, Values};
use crate::{Side, Sides};

/// How many strays with a record's fingerprint are compared with it.
const MAX_TRIES: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gap {
    strays: Sides<usize>,
    /// How many records of each side had been passed at its end.
    passed: Sides<u64>,
}

impl Gap {
    #[inline(always)]
    fn is_behind(&self, passed: Sides<u64>, lookahead: usize) -> bool {
        Side::BOTH.into_iter().any(|side| passed[side] - self.passed[side] > lookahead as u64)
    }
}

/// One side's strays, numbered in order.
struct Parked<H> {
    /// With their fingerprints; `None` where one has moved.
    strays: VecDeque<Option<(u64, H)>>,
    first_number: u64,
    by_print: BTreeSet<(u64, u64)>,
}

impl<H> Parked<H> {
    fn push(&mut self, print: u64, record: H) {
        self.by_print.insert((print, self.first_number + self.strays.len() as u64));
        self.strays.push_back(Some((print, record)));
    }

    fn take_twin(&mut self, print: u64, is_equal: impl Fn(&H) -> bool) -> Option<H> {
        let place = |number: u64| (number - self.first_number) as usize;
        let mut alike = self.by_print.range((print, 0)..=(print, u64::MAX)).take(MAX_TRIES);
        let &(_, number) = alike.find(|&&(_, number)| {
            self.strays[place(number)].as_ref().is_some_and(|(_, stray)| is_equal(stray))
        })?;
        self.by_print.remove(&(print, number));
        self.strays[place(number)].take().map(|(_, twin)| twin)
    }

    /// Removes the first `count`, and gives those that have not moved.
    fn take(&mut self, count: usize) -> impl Iterator<Item = H> + '_ {
        let numbers = self.first_number..;
        self.first_number += count as u64;
        self.strays.drain(..count).zip(numbers).filter_map(|(stray, number)| {
            stray.map(|(print, record)| {
                self.by_print.remove(&(print, number));
                record
            })
        })
    }
}

/// Strays without their fingerprints, which differ from process to process.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedStrays<H> {
    pub parked: Sides<Vec<Option<H>>>,
    gaps: VecDeque<Gap>,
    passed: Sides<u64>,
}

pub(super) struct Strays<H> {
    parked: [Parked<H>; 2],
    gaps: VecDeque<Gap>,
    passed: Sides<u64>,
}

impl<H: Record> Strays<H> {
    pub fn new() -> Self {
        let parked = |_| Parked { strays: VecDeque::new(), first_number: 0, by_print: BTreeSet::new() };
        Strays { parked: Side::BOTH.map(parked), gaps: VecDeque::new(), passed: Sides::default() }
    }

    pub fn saved(&self) -> SavedStrays<&H> {
        let parked = Sides::from_fn(|side| {
            let strays = self.parked[side as usize].strays.iter();
            strays.map(|stray| stray.as_ref().map(|(_, record)| record)).collect()
        });
        SavedStrays { parked, gaps: self.gaps.clone(), passed: self.passed }
    }

    pub fn restore(SavedStrays { parked, gaps, passed }: SavedStrays<H>, values: &impl Values<H>) -> Self {
        let mut strays = Strays { gaps, passed, ..Strays::new() };
        for ((side, own), saved) in Side::BOTH.into_iter().zip(&mut strays.parked).zip(parked) {
            for stray in saved {
                match stray {
                    Some(record) => own.push(values.fingerprint(side, &record).value, record),
                    None => own.strays.push_back(None),
                }
            }
        }
        strays
    }

    /// A side's first stray.
    pub fn oldest(&self, side: Side) -> Option<&H> {
        self.parked[side as usize].strays.iter().flatten().next().map(|(_, record)| record)
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn len(&self) -> usize {
        self.parked.iter().map(|parked| parked.by_print.len()).sum()
    }

    pub fn has_any(&self, side: Side) -> bool {
        !self.parked[side as usize].by_print.is_empty()
    }

    #[inline(always)]
    pub fn has_passed_a_gap(&self, lookahead: usize) -> bool {
        self.gaps.front().is_some_and(|gap| gap.is_behind(self.passed, lookahead))
    }

    #[inline(always)]
    pub fn pass_pair(&mut self) {
        Side::BOTH.into_iter().for_each(|side| self.passed[side] += 1);
    }

    /// Passes a record that has no partner in its place. It comes back unless it has moved.
    pub fn pass_stray<K: Clone>(
        &mut self,
        (side, print, record): (Side, u64, H),
        key: &K,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) -> Option<H> {
        self.passed[side] += 1;
        let others = &mut self.parked[side.other() as usize];
        match others.take_twin(print, |other| values.meets(side, &record, other)) {
            Some(twin) => book.moved(key, side, record, twin),
            None => return Some(record),
        }
        None
    }

    /// Passes the strays between two matched pairs, each with its side and fingerprint.
    pub fn pass_gap<K: Clone>(
        &mut self,
        strays: impl Iterator<Item = (Side, u64, H)>,
        key: &K,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) {
        let mut counts = Sides::default();
        for (side, print, record) in strays {
            if let Some(record) = self.pass_stray((side, print, record), key, values, book) {
                self.parked[side as usize].push(print, record);
                counts[side] += 1;
            }
        }
        if counts != Sides::default() {
            self.gaps.push_back(Gap { strays: counts, passed: self.passed });
        }
    }

    /// Reports the gaps that the lookahead has passed, or whose twins would be on a side that `is_over`.
    #[inline]
    pub fn report_due<K: Clone>(&mut self, is_over: Sides<bool>, key: &K, book: &mut Book<K, H>) {
        let lookahead = book.rules.lookahead;
        let is_due = |gap: &mut Gap| {
            gap.is_behind(self.passed, lookahead)
                || Side::BOTH.into_iter().all(|side| gap.strays[side] == 0 || is_over[side.other()])
        };
        while let Some(Gap { strays, .. }) = self.gaps.pop_front_if(is_due) {
            let [lefts, rights] = &mut self.parked;
            let (mut lefts, mut rights) = (lefts.take(strays[Side::Left]), rights.take(strays[Side::Right]));
            loop {
                match (lefts.next(), rights.next()) {
                    (None, None) => break,
                    (left, right) => book.unequal(key, left, right),
                }
            }
        }
    }
}
