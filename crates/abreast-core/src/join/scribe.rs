//! Writes rows, and keeps the ledger in step with them.

use std::cell::Cell;

use super::{Kind, Record, Row, Rows, Tally};
use crate::reorder::Turn;
use crate::{Side, Timestamp};

/// The last row that an admitted record was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Pending,
    Orphaned,
    Superseded,
    Matched,
    Mismatched,
    Corrected,
    CorrectedMismatch,
}

impl Standing {
    pub fn unmatched(side: Side) -> Standing {
        side.order(Standing::Pending, Standing::Orphaned).0
    }

    #[inline(always)]
    fn kind(self) -> Kind {
        match self {
            Standing::Pending => Kind::Pending,
            Standing::Orphaned => Kind::Orphaned,
            Standing::Superseded => Kind::Superseded,
            Standing::Matched => Kind::Matched,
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
            (Some(Standing::Pending), _) => Some(Kind::Pending),
            (_, Some(Standing::Orphaned)) => Some(Kind::Orphaned),
            (Some(pair), _) if self.replaces_pairs => {
                self.tally.withdrawn[pair.kind()] += 1;
                self.tally.corrected_mismatches -= u64::from(pair == Standing::CorrectedMismatch);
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
                self.tally.corrected_mismatches += 1;
                (Standing::CorrectedMismatch, Kind::Corrected)
            }
        };
        for (side, standing) in [(Side::Left, left.standing), (Side::Right, right.standing)] {
            self.leave(side, standing.replace(Some(now)));
            self.tally.ledger[side].matched += 1;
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
        let corrects = (was == Some(Standing::Orphaned)).then_some(Kind::Orphaned);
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
        *self.tally.ledger[side].standing(row.kind) += 1;
        self.tally.rows[row.kind] += 1;
        rows.write(turn, row);
    }

    /// Takes a record out of its place in the ledger.
    #[inline(always)]
    fn leave(&mut self, side: Side, was: Option<Standing>) {
        let ledger = &mut self.tally.ledger[side];
        match was {
            None => ledger.open -= 1,
            Some(unmatched @ (Standing::Pending | Standing::Orphaned)) => {
                ledger.unmatched -= 1;
                self.tally.withdrawn[unmatched.kind()] += 1;
            }
            Some(_) => ledger.matched -= 1,
        }
    }
}
