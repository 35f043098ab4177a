//! Writes rows, and keeps the ledger in step with them.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::{Kind, Record, Row, Rows, Tally};
use crate::reorder::Turn;
use crate::{Side, Timestamp};

/// The last row that an admitted record was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    Pending,
    Orphaned,
    Superseded,
    Matched,
    Mismatched,
    Corrected,
    CorrectedMismatch,
    /// In an earlier run's output, so that withdrawing it takes nothing from this run's rows.
    EarlierPending,
    EarlierOrphaned,
    EarlierPair,
}

impl Standing {
    pub fn unmatched(side: Side) -> Standing {
        side.order(Standing::Pending, Standing::Orphaned).0
    }

    pub fn earlier(self) -> Standing {
        match self.kind() {
            Kind::Pending => Standing::EarlierPending,
            Kind::Orphaned => Standing::EarlierOrphaned,
            _ => Standing::EarlierPair,
        }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self {
            Standing::Pending | Standing::EarlierPending => Kind::Pending,
            Standing::Orphaned | Standing::EarlierOrphaned => Kind::Orphaned,
            Standing::Superseded => Kind::Superseded,
            Standing::Matched | Standing::EarlierPair => Kind::Matched,
            Standing::Mismatched => Kind::Mismatched,
            Standing::Corrected | Standing::CorrectedMismatch => Kind::Corrected,
        }
    }
}

/// An admitted record, as a row is about to show it.
pub(super) struct Party<'a, R: Record + 'a> {
    pub view: R::View<'a>,
    pub time: Timestamp,
    pub standing: &'a Cell<Option<Standing>>,
}

pub(super) struct Scribe {
    pub tally: Tally,
    /// Whether a left's new pair withdraws its last.
    pub replaces_pairs: bool,
}

impl Scribe {
    #[inline(always)]
    pub fn pair<'a, R: Record>(
        &mut self,
        turn: Turn,
        left: Party<'a, R>,
        right: Party<'a, R>,
        rows: &mut impl Rows<R>,
    ) {
        let corrects = match (left.standing.get(), right.standing.get()) {
            (None, None) => None,
            (Some(Standing::Pending | Standing::EarlierPending), _) => Some(Kind::Pending),
            (_, Some(Standing::Orphaned | Standing::EarlierOrphaned)) => Some(Kind::Orphaned),
            (Some(pair), _) if self.replaces_pairs => {
                self.tally.withdrawn[pair.kind()] += u64::from(pair != Standing::EarlierPair);
                lower(&mut self.tally.corrected_mismatches, pair == Standing::CorrectedMismatch);
                Some(Kind::Matched)
            }
            _ => None,
        };
        let (disagrees, delay) = (rows.disagree(left.view, right.view), right.time - left.time);
        let (now, kind) = match (corrects, disagrees) {
            (None, false) => (Standing::Matched, Kind::Matched),
            (None, true) => (Standing::Mismatched, Kind::Mismatched),
            (Some(_), false) => (Standing::Corrected, Kind::Corrected),
            (Some(_), true) => {
                raise(&mut self.tally.corrected_mismatches);
                (Standing::CorrectedMismatch, Kind::Corrected)
            }
        };
        for (side, standing) in [(Side::Left, left.standing), (Side::Right, right.standing)] {
            self.leave(side, standing.replace(Some(now)));
            raise(&mut self.tally.ledger[side].matched);
        }
        self.tally.delays.record(delay);
        self.tally.rows[kind] += 1;
        rows.write(
            turn,
            Row {
                kind,
                left: Some(left.view),
                right: Some(right.view),
                corrects,
                delay: Some(delay),
                late_by: None,
                disagrees,
            },
        );
    }

    /// The row of an admitted record that is unmatched or superseded.
    pub fn single<R: Record>(
        &mut self,
        turn: Turn,
        now: Standing,
        side: Side,
        record: Party<'_, R>,
        rows: &mut impl Rows<R>,
    ) {
        let was = record.standing.replace(Some(now));
        self.leave(side, was);
        let corrects = was.map(Standing::kind).filter(|&was| was == Kind::Orphaned);
        self.enter::<R>(turn, side, Row { corrects, ..Row::single(now.kind(), side, record.view) }, rows);
    }

    /// Writes a row about one record, which has no other place in the ledger.
    pub fn enter<'a, R: Record + 'a>(
        &mut self,
        turn: Turn,
        side: Side,
        row: Row<R::View<'a>, R::View<'a>>,
        rows: &mut impl Rows<R>,
    ) {
        raise(self.tally.ledger[side].standing(row.kind));
        self.tally.rows[row.kind] += 1;
        rows.write(turn, row);
    }

    /// Takes a record out of its place in the ledger.
    #[inline(always)]
    fn leave(&mut self, side: Side, was: Option<Standing>) {
        let ledger = &mut self.tally.ledger[side];
        match was {
            None => lower(&mut ledger.open, true),
            Some(unmatched @ (Standing::Pending | Standing::Orphaned)) => {
                lower(&mut ledger.unmatched, true);
                self.tally.withdrawn[unmatched.kind()] += 1;
            }
            Some(Standing::EarlierPending | Standing::EarlierOrphaned) => lower(&mut ledger.unmatched, true),
            Some(_) => lower(&mut ledger.matched, true),
        }
    }
}

/// A restored record was counted in another tally, so this one can go below zero. Their sum does not.
#[inline(always)]
fn lower(count: &mut u64, by_one: bool) {
    *count = count.wrapping_sub(u64::from(by_one));
}

#[inline(always)]
pub(super) fn raise(count: &mut u64) {
    *count = count.wrapping_add(1);
}
