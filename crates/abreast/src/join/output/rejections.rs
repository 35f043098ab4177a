//! Rejected records. They have no time to be ordered by, so their rows go at the time that the clock
//! showed when their block was taken, ahead of that instant's other rows.

use std::collections::BTreeMap;

use abreast_core::join::Kind;
use abreast_core::reorder::Turn;
use abreast_core::{Sides, Timestamp};
use abreast_format::join::{Batch, Fields, Numbered, NumberedRow, Style};
use serde::{Deserialize, Serialize};

use super::piece::Piece;
use crate::join::plan::JoinPlan;
use crate::sink::{CARDS_PER_KIND, Card, RowId, frame};
use crate::source::Partition;

/// How many different causes are counted for each side.
const MAX_CAUSES: usize = 64;

struct Rejected {
    line: u64,
    reason: String,
    /// The reason, without what is particular to this record.
    cause: String,
    text: Vec<u8>,
}

/// The rejected records of one block.
pub(crate) struct RejectedBatch {
    partition: usize,
    /// How many of its records were rejected before these.
    earlier: u64,
    at: Timestamp,
    records: Vec<Rejected>,
}

impl RejectedBatch {
    pub fn new(
        batch: &Batch,
        fields: &Fields,
        (partition, earlier): (usize, u64),
        at: Timestamp,
    ) -> Option<Self> {
        let records = batch.rejections.iter().map(|rejection| Rejected {
            line: rejection.line,
            reason: batch.reason(rejection, fields, true),
            cause: batch.reason(rejection, fields, false),
            text: batch.text(rejection).to_vec(),
        });
        (!batch.rejections.is_empty()).then(|| RejectedBatch {
            partition,
            earlier,
            at,
            records: records.collect(),
        })
    }
}

/// The records that one cause rejected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cause {
    pub count: u64,
    pub first_partition: usize,
    pub first_line: u64,
    pub first_reason: String,
}

#[derive(Default)]
pub(crate) struct Rejections {
    /// They wait here until every pipe has begun, since the output's format can depend on any.
    waiting: Vec<RejectedBatch>,
    pub waiting_bytes: usize,
    written: u64,
    pub causes: Sides<BTreeMap<String, Cause>>,
    /// The first few, for a report.
    pub cards: Vec<Card>,
}

impl Rejections {
    pub fn push(&mut self, plan: &JoinPlan, mut batch: RejectedBatch) {
        let Partition { side, ref name, .. } = plan.partitions[batch.partition];
        let card = |record: &Rejected| Card::rejected(side, name, record.line, &record.reason, &record.text);
        self.cards.extend(batch.records.iter().take(CARDS_PER_KIND - self.cards.len()).map(card));
        let causes = &mut self.causes[side];
        for record in &mut batch.records {
            self.waiting_bytes += size_of::<Rejected>() + record.text.len() + record.reason.len();
            let cause = std::mem::take(&mut record.cause);
            if let Some(known) = causes.get_mut(&cause) {
                known.count += 1;
            } else if causes.len() < MAX_CAUSES {
                let (first_partition, first_line, first_reason) =
                    (batch.partition, record.line, record.reason.clone());
                causes.insert(cause, Cause { count: 1, first_partition, first_line, first_reason });
            }
        }
        self.waiting.push(batch);
    }

    /// Keeps only the counts, for a caller that writes no rows.
    pub fn discard_waiting(&mut self) {
        (self.waiting, self.waiting_bytes) = (Vec::new(), 0);
    }

    /// The rows of everything that is waiting.
    pub(crate) fn encode(&mut self, plan: &JoinPlan, style: Style) -> Piece {
        let mut piece = Piece::default();
        for RejectedBatch { partition, earlier, at, records } in self.waiting.drain(..) {
            let (Partition { side, name, .. }, number) = (&plan.partitions[partition], partition);
            for (Rejected { line, reason, text, .. }, nth) in records.into_iter().zip(earlier..) {
                let json = |out: &mut Vec<u8>| style.write_rejected(out, *side, name, line, &reason, &text);
                let id = |out: &mut Vec<u8>| {
                    let mut id = RowId::new(out, Kind::Rejected.name());
                    id.record(*side, name, line, &text);
                    id.finish(format_args!("{number}.{nth}"));
                };
                piece.add(Turn { at, rank: self.written }, style.rejected_stream(), |out| {
                    let record = Numbered { partition: number as u32, line, text: &text };
                    match style.numbered {
                        Some(_) => NumberedRow::write_rejected(out, *side, record, &reason),
                        None if plan.publishes => frame(out, None, id, json),
                        None => json(out),
                    }
                });
                self.written += 1;
            }
        }
        self.waiting_bytes = 0;
        piece
    }
}
