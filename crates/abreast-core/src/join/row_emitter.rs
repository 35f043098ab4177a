//! Emits a join's rows, and updates the totals with each one.
//!
//! Every row of the state machine goes through [`RowEmitter`], so the ledger always agrees with the rows: a
//! record that appears in a new row leaves the count of its previous row, and enters the count of the new
//! one.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::{Kind, Record, Row, RowSink, Tally};
use crate::reorder::Turn;
use crate::{Side, Timestamp};

/// The last row that an admitted record was written in.
///
/// The `Earlier` variants stand for rows in an earlier run's output. Withdrawing such a row does not change
/// this run's row counts. Checkpoints store a variant by its position, so new ones go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LastRow {
    Pending,
    Orphaned,
    Superseded,
    Matched,
    Mismatched,
    Corrected,
    /// A `corrected` row whose compared fields disagree.
    CorrectedMismatch,
    /// A `pending` row of an earlier run.
    EarlierPending,
    /// An `orphaned` row of an earlier run.
    EarlierOrphaned,
    /// An earlier run's pair of any kind.
    EarlierPair,
}

impl LastRow {
    /// The row that reports a record of this side as having no partner.
    pub fn unmatched(side: Side) -> LastRow {
        match side {
            Side::Left => LastRow::Pending,
            Side::Right => LastRow::Orphaned,
        }
    }

    /// The same row, as the next run sees it.
    pub fn in_earlier_run(self) -> LastRow {
        match self.kind() {
            Kind::Pending => LastRow::EarlierPending,
            Kind::Orphaned => LastRow::EarlierOrphaned,
            _ => LastRow::EarlierPair,
        }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self {
            LastRow::Pending | LastRow::EarlierPending => Kind::Pending,
            LastRow::Orphaned | LastRow::EarlierOrphaned => Kind::Orphaned,
            LastRow::Superseded => Kind::Superseded,
            LastRow::Matched | LastRow::EarlierPair => Kind::Matched,
            LastRow::Mismatched => Kind::Mismatched,
            LastRow::Corrected | LastRow::CorrectedMismatch => Kind::Corrected,
        }
    }
}

/// An admitted record that is about to be written in a row. The emitter updates its `last_row`.
pub(super) struct RowParticipant<'a, R: Record + 'a> {
    pub view: R::View<'a>,
    pub time: Timestamp,
    pub last_row: &'a Cell<Option<LastRow>>,
}

pub(super) struct RowEmitter {
    pub tally: Tally,
    /// Whether a left's new pair withdraws its previous pair, as it does under `latest`.
    pub replaces_pairs: bool,
}

impl RowEmitter {
    /// Emits the row of a pair: `corrected` if it withdraws an earlier row, else `matched` or `mismatched`.
    #[inline(always)]
    pub fn emit_pair<'a, R: Record>(
        &mut self,
        turn: Turn,
        left: RowParticipant<'a, R>,
        right: RowParticipant<'a, R>,
        rows: &mut impl RowSink<R>,
    ) {
        let corrects = match (left.last_row.get(), right.last_row.get()) {
            (None, None) => None,
            (Some(LastRow::Pending | LastRow::EarlierPending), _) => Some(Kind::Pending),
            (_, Some(LastRow::Orphaned | LastRow::EarlierOrphaned)) => Some(Kind::Orphaned),
            (Some(previous), _) if self.replaces_pairs => {
                self.tally.withdrawn[previous.kind()] += u64::from(previous != LastRow::EarlierPair);
                decrement_if(&mut self.tally.corrected_mismatches, previous == LastRow::CorrectedMismatch);
                Some(Kind::Matched)
            }
            _ => None,
        };
        let disagrees = rows.disagree(left.view, right.view);
        let delay = right.time - left.time;
        let (new_row, kind) = match (corrects, disagrees) {
            (None, false) => (LastRow::Matched, Kind::Matched),
            (None, true) => (LastRow::Mismatched, Kind::Mismatched),
            (Some(_), false) => (LastRow::Corrected, Kind::Corrected),
            (Some(_), true) => {
                increment(&mut self.tally.corrected_mismatches);
                (LastRow::CorrectedMismatch, Kind::Corrected)
            }
        };
        for (side, last_row) in [(Side::Left, left.last_row), (Side::Right, right.last_row)] {
            self.uncount(side, last_row.replace(Some(new_row)));
            increment(&mut self.tally.ledger[side].matched);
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

    /// Emits the row of one admitted record that is pending, orphaned or superseded.
    pub fn emit_single<R: Record>(
        &mut self,
        turn: Turn,
        new_row: LastRow,
        side: Side,
        record: RowParticipant<'_, R>,
        rows: &mut impl RowSink<R>,
    ) {
        let previous = record.last_row.replace(Some(new_row));
        self.uncount(side, previous);
        let corrects = previous.map(LastRow::kind).filter(|&previous| previous == Kind::Orphaned);
        let row = Row { corrects, ..Row::single(new_row.kind(), side, record.view) };
        self.emit_and_count::<R>(turn, side, row, rows);
    }

    /// Emits a row about one record, and adds the record to the matching count of the ledger. The record must
    /// not be in any other count, apart from `read`.
    pub fn emit_and_count<'a, R: Record + 'a>(
        &mut self,
        turn: Turn,
        side: Side,
        row: Row<R::View<'a>, R::View<'a>>,
        rows: &mut impl RowSink<R>,
    ) {
        increment(self.tally.ledger[side].count_for(row.kind));
        self.tally.rows[row.kind] += 1;
        rows.write(turn, row);
    }

    /// Takes a record out of the ledger's count for its previous row, or out of `open` if it had no row.
    #[inline(always)]
    fn uncount(&mut self, side: Side, previous: Option<LastRow>) {
        let ledger = &mut self.tally.ledger[side];
        match previous {
            None => decrement(&mut ledger.open),
            Some(unmatched @ (LastRow::Pending | LastRow::Orphaned)) => {
                decrement(&mut ledger.unmatched);
                self.tally.withdrawn[unmatched.kind()] += 1;
            }
            Some(LastRow::EarlierPending | LastRow::EarlierOrphaned) => decrement(&mut ledger.unmatched),
            Some(_) => decrement(&mut ledger.matched),
        }
    }
}

/// Subtracts one, and wraps around below zero.
///
/// A record that was restored from a checkpoint was counted in another tally, so a count of this tally
/// can become negative. The wrapping sum of all the tallies is still right.
#[inline(always)]
fn decrement(count: &mut u64) {
    *count = count.wrapping_sub(1);
}

/// Does a [`decrement`] if `condition` holds, without a branch.
#[inline(always)]
fn decrement_if(count: &mut u64, condition: bool) {
    *count = count.wrapping_sub(u64::from(condition));
}

/// Adds one to a count that [`decrement`] may have wrapped around.
#[inline(always)]
pub(super) fn increment(count: &mut u64) {
    *count = count.wrapping_add(1);
}
