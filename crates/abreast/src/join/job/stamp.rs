//! Gives each record of a partition its turn.

use std::time::Duration;

use abreast_core::join::Rules;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Span, Timestamp, Watermark};
use abreast_format::join::{Entry, first_rank};

use super::survey::Floors;

/// The record that came latest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Straggler {
    pub line: u64,
    /// How far it was behind the high mark.
    pub behind: Duration,
    pub mark: Timestamp,
    /// The line of the record that set that mark.
    pub mark_line: u64,
}

/// A record has a time that the first pass did not see.
#[derive(Debug)]
pub(super) struct FileChanged;

#[derive(Debug)]
pub(super) struct Stamper {
    watermark: Watermark,
    grace: Span,
    is_exact: bool,
    floors: Option<Floors>,
    blocks: u64,
    next_rank: u64,
    mark_line: u64,
    latest: Timestamp,
    pub straggler: Option<Straggler>,
    /// The earliest and latest times of the records that take effect.
    pub range: (Timestamp, Timestamp),
}

impl Stamper {
    pub fn new(rules: &Rules, side: Side, partition: usize, floors: Option<Floors>) -> Self {
        Stamper {
            watermark: Watermark::new(rules.disorder, rules.max_jump),
            grace: rules.grace,
            is_exact: rules.disorder.is_none(),
            floors,
            blocks: 0,
            next_rank: first_rank(side, partition),
            mark_line: 0,
            latest: Timestamp::START,
            straggler: None,
            range: (Timestamp::END, Timestamp::START),
        }
    }

    /// No record still to come takes effect before this.
    pub fn watermark(&self) -> Timestamp {
        self.floors.as_ref().map_or(self.watermark.get(), |floors| floors.earliest_from(self.blocks))
    }

    /// How far in time the partition has reached.
    pub fn reached(&self) -> Timestamp {
        if self.is_exact { self.latest } else { self.watermark.high() }
    }

    /// Stamps the entries of the partition's next block.
    pub fn stamp(&mut self, entries: &mut [Entry]) -> Result<(), FileChanged> {
        let floor = self.floors.as_ref().map_or(Timestamp::START, |floors| floors.earliest_from(self.blocks));
        let (mut earliest, mut latest) = (Timestamp::END, Timestamp::START);
        for (entry, rank) in entries.iter_mut().zip(self.next_rank..) {
            let (time, mark) = (entry.time, self.watermark.high());
            entry.turn = Turn { at: self.watermark.stamp(time), rank };
            if self.watermark.high() != mark {
                self.mark_line = entry.line;
            }
            self.latest = self.latest.max(time);
            if entry.is_wanted() {
                (earliest, latest) = (earliest.min(time), latest.max(time));
                if entry.turn.at > time && entry.turn.at > time + self.grace {
                    self.note_late(entry, mark);
                }
            }
        }
        self.next_rank += entries.len() as u64;
        self.blocks += 1;
        self.range = (self.range.0.min(earliest), self.range.1.max(latest));
        if earliest < floor { Err(FileChanged) } else { Ok(()) }
    }

    fn note_late(&mut self, entry: &Entry, mark: Timestamp) {
        let behind = mark.distance(entry.time);
        if self.straggler.is_none_or(|worst| behind > worst.behind) {
            self.straggler = Some(Straggler { line: entry.line, behind, mark, mark_line: self.mark_line });
        }
    }
}
