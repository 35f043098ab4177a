//! The records of a block with their added fields, kept until a visitor takes them.
//!
//! A visitor needs all its cells to point into the block's bytes, and those cannot grow while they are scanned. So the
//! cells are collected first, and are handed on once the derived texts have been appended.

use crate::RecordFault;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::scan::RecordVisitor;

pub(crate) struct PreparedRecords {
    pub(super) records: Vec<PreparedRecord>,
    /// The cells of each readable record in turn.
    pub(super) cells: Vec<Cell>,
    pub(super) cells_per_record: usize,
}

pub(super) struct PreparedRecord {
    pub text: ByteRange,
    pub line: u64,
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    Passed,
    Filtered,
    Unreadable(Box<RecordFault>),
}

impl PreparedRecords {
    /// Returns each record that has passed `--filter`, with its cells.
    pub fn passed(&self) -> impl Iterator<Item = (ByteRange, &[Cell])> {
        let readable = self.records.iter().filter(|record| !matches!(record.outcome, Outcome::Unreadable(_)));
        let passed = readable.enumerate().filter(|(_, record)| matches!(record.outcome, Outcome::Passed));
        passed.map(|(index, record)| {
            (record.text, &self.cells[index * self.cells_per_record..][..self.cells_per_record])
        })
    }

    /// Passes each record to `visitor`, as [`scan`](crate::scan::scan) does.
    #[inline]
    pub fn scan(self, visitor: &mut impl RecordVisitor) {
        let mut rest = &self.cells[..];
        let mut next_cells =
            || rest.split_off(..self.cells_per_record).expect("each readable record has its cells");
        for PreparedRecord { text, line, outcome } in self.records {
            match outcome {
                Outcome::Passed => visitor.record(text, line, next_cells()),
                Outcome::Filtered => visitor.filtered(text, line, next_cells()),
                Outcome::Unreadable(fault) => visitor.unreadable(text, line, *fault),
            }
        }
    }
}
