//! Writes rows, and keeps the ledger in step with them.

use std::cell::Cell;

use super::{Kind, Record, Row, Rows, Tally};
use crate::reorder::Turn;
use crate::{Side, Timestamp};

/// An admitted record, as a row is about to show it.
pub(super) struct Party<'a, R: Record + 'a> {
    pub view: R::View<'a>,
    pub time: Timestamp,
    /// The kind of the last row that it was written in.
    pub standing: &'a Cell<Option<Kind>>,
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
            (Some(Kind::Pending), _) => Some(Kind::Pending),
            (_, Some(Kind::Orphaned)) => Some(Kind::Orphaned),
            (Some(pair), _) if self.replaces_pairs => {
                self.tally.withdrawn[pair] += 1;
                Some(Kind::Matched)
            }
            _ => None,
        };
        let (kind, delay) =
            (if corrects.is_some() { Kind::Corrected } else { Kind::Matched }, right.time - left.time);
        for (side, standing) in [(Side::Left, left.standing), (Side::Right, right.standing)] {
            self.leave(side, standing.replace(Some(kind)));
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
            },
        );
    }

    /// The row of an admitted record that is unmatched or superseded.
    pub fn single<R: Record>(
        &mut self,
        turn: Turn,
        kind: Kind,
        side: Side,
        record: Party<'_, R>,
        rows: &mut impl Rows<R>,
    ) {
        let was = record.standing.replace(Some(kind));
        self.leave(side, was);
        let corrects = was.filter(|&was| was == Kind::Orphaned);
        self.enter::<R>(turn, side, Row { corrects, ..Row::single(kind, side, record.view) }, rows);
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
    fn leave(&mut self, side: Side, was: Option<Kind>) {
        let ledger = &mut self.tally.ledger[side];
        match was {
            None => ledger.open -= 1,
            Some(unmatched @ (Kind::Pending | Kind::Orphaned)) => {
                ledger.unmatched -= 1;
                self.tally.withdrawn[unmatched] += 1;
            }
            Some(_) => ledger.matched -= 1,
        }
    }
}
