//! The back of the join: encoded rows, put in order of their turns and handed to the sink.

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::reorder::{Reorder, Run, Slice, Turn};
use abreast_format::join::Style;

use super::Encoding;
use super::piece::Piece;
use super::write::write_pieces;
use crate::base::resources::Budget;
use crate::base::scheduler::{InOrder, Task, Ticket};
use crate::join::findings::observer::TroubledKeys;
use crate::sink::Sink;

pub(crate) struct Outlet<'a> {
    budget: &'a Budget,
    /// Rows that a slower shard may still write others before.
    unsettled: Reorder<Piece>,
    pub troubled_keys: TroubledKeys,
    uncollated: VecDeque<(Ticket, Vec<Slice<Piece>>)>,
    settled: InOrder<Arc<Piece>>,
    /// `None` while it is writing.
    sink: Option<Sink<'a>>,
    /// How often the sink has been given rows.
    pub writes: u64,
}

impl<'a> Outlet<'a> {
    pub fn new(budget: &'a Budget, sink: Sink<'a>) -> Self {
        Outlet {
            budget,
            unsettled: Reorder::default(),
            troubled_keys: TroubledKeys::default(),
            uncollated: VecDeque::new(),
            settled: InOrder::default(),
            sink: Some(sink),
            writes: 0,
        }
    }

    pub fn push(&mut self, mut piece: Piece) {
        self.troubled_keys.push(std::mem::take(&mut piece.troubles));
        self.unsettled.push(piece);
    }

    /// Whether the sink is keeping up.
    pub fn has_room(&self) -> bool {
        self.settled.len() < self.budget.depth
    }

    pub fn is_writing(&self) -> bool {
        self.sink.is_none()
    }

    /// Whether too many rows are waiting for the slowest shard.
    pub fn is_held_up(&self) -> bool {
        self.unsettled.pinned_bytes() > 8 * self.budget.depth * self.budget.block_bytes
    }

    /// The sink, if every row so far has been written.
    pub fn resting_sink(&mut self) -> Option<&mut Sink<'a>> {
        self.sink.as_mut().filter(|_| self.settled.is_empty() && self.unsettled.first().is_none())
    }

    /// Lines up for writing the rows before `bound`.
    pub fn settle(&mut self, bound: Turn) {
        self.troubled_keys.settle(bound);
        let slices = self.unsettled.release(bound, usize::MAX).slices;
        let are_whole = slices.iter().all(|slice| slice.range.len() == slice.run.items().len());
        let are_apart = slices.windows(2).all(|pair| {
            pair[0].run.items().last().map(Piece::turn) < pair[1].run.items().first().map(Piece::turn)
        });
        if are_whole && are_apart {
            slices.into_iter().for_each(|slice| self.settled.push(slice.run));
        } else {
            self.uncollated.push_back((self.settled.reserve(), slices));
        }
    }

    pub fn task(&mut self, encoding: Option<&Arc<Encoding>>, style: Style) -> Option<Task<'a, Self>> {
        if self.settled.peek().is_some()
            && let Some(mut sink) = self.sink.take()
        {
            let (pieces, encoding): (Vec<_>, _) =
                (std::iter::from_fn(|| self.settled.pop()).collect(), encoding.cloned());
            self.writes += 1;
            let progress = &self.budget.progress;
            let write = move || {
                (progress.writing(|| write_pieces(&mut sink, &pieces, encoding.as_deref(), style)), sink)
            };
            return Some(Task::new("write", write, |outlet: &mut Self, (written, sink)| {
                outlet.sink = Some(sink);
                written
            }));
        }
        let (ticket, slices) = self.uncollated.pop_front()?;
        Some(Task::new(
            "collate",
            move || Piece::collate(&slices),
            |outlet: &mut Self, piece| {
                outlet.settled.fill(ticket, Arc::new(piece));
                Ok(())
            },
        ))
    }
}
