//! Opens and polls the readers, and queues what they give.

use std::sync::Arc;
use std::task::{Wake, Waker};

use super::ReadStage;
use super::lane::{Delivery, Milestone, ReaderSlot, Readiness};
use crate::base::error::Result;
use crate::base::locks::Shared;
use crate::base::scheduler::{Signal, Task};
use crate::source::format::{MarkState, PartitionFormat};
use crate::source::interface::{OpenRequest, Poll, Polling, Reader};
use crate::source::position::Place;

/// With more partitions than this, none keeps its file or its connection open between polls.
const MAX_KEPT_OPEN: usize = 32;

/// Tells the stage which partition has news, and wakes a thread to see to it.
struct PartitionWaker {
    partition: usize,
    woken: Shared<Vec<usize>>,
    signal: Signal,
}

impl Wake for PartitionWaker {
    fn wake(self: Arc<Self>) {
        self.woken.lock().push(self.partition);
        self.signal.wake();
    }
}

/// How a read task gets its reader.
enum ReaderSupply {
    Open(Box<dyn Reader>),
    ToOpen(Box<OpenRequest>),
}

impl<'a, B: Send + 'a> ReadStage<'a, B> {
    fn open_request(&self, partition: usize) -> OpenRequest {
        let progress = self.budget.progress.clone();
        let waker =
            PartitionWaker { partition, woken: self.woken.clone(), signal: progress.signal().clone() };
        OpenRequest {
            format: self.formats[partition].clone(),
            block_bytes: self.budget.block_bytes,
            progress,
            waker: Waker::from(Arc::new(waker)),
            needs_places: self.positions.is_some(),
            needs_only_times: self.needs_only_times,
            is_last_pass: self.is_last_pass,
            may_stay_open: self.partitions.len() <= MAX_KEPT_OPEN,
        }
    }

    pub(crate) fn open_unless_on_demand(&mut self, number: usize) -> Result<()> {
        let partition = &self.partitions[number];
        if partition.is_spent || self.lanes[number].polling == Polling::OnDemand {
            return Ok(());
        }
        let reader = partition.origin.open(partition, self.open_request(number))?;
        self.advance_without_delivery(number, reader.place());
        let lane = &mut self.lanes[number];
        lane.reader = ReaderSlot::Idle(reader);
        self.open_readers += usize::from(lane.shares_read_ahead());
        if lane.polling == Polling::Inline {
            self.woken.lock().push(number);
        } else {
            self.worth_polling.insert(number);
        }
        Ok(())
    }

    /// Takes note of the readers that have called their wakers. A job calls it before each of its steps.
    pub fn hear_wakers(&mut self) {
        let woken = std::mem::take(&mut *self.woken.lock());
        for partition in woken {
            let lane = &self.lanes[partition];
            match lane.polling {
                Polling::Inline => self.poll_inline(partition),
                Polling::WhenWoken if !matches!(lane.reader, ReaderSlot::Closed) => {
                    self.worth_polling.insert(partition);
                }
                _ => {}
            }
        }
    }

    /// Takes all that an [inline](Polling::Inline) reader has, as far as there is room.
    pub(crate) fn poll_inline(&mut self, partition: usize) {
        loop {
            let lane = &mut self.lanes[partition];
            let has_room = lane.deliveries.len() < self.budget.queue_depth;
            if lane.polling != Polling::Inline || !has_room || !matches!(lane.reader, ReaderSlot::Idle(_)) {
                return;
            }
            let ReaderSlot::Idle(mut reader) = std::mem::replace(&mut lane.reader, ReaderSlot::InUse) else {
                unreachable!("the reader was idle a moment ago");
            };
            let polled = reader.poll();
            let had_block = matches!(polled, Ok(Poll::Block(_)));
            self.take_back(partition, polled.map(|polled| (polled, reader)));
            if !had_block {
                return;
            }
        }
    }

    pub(crate) fn read_task(&mut self, number: usize) -> Task<'a, Self> {
        let partition = &self.partitions[number];
        let lane = &mut self.lanes[number];
        if lane.polling == Polling::WhenWoken {
            // If the reader calls its waker during this poll, it is polled again.
            self.worth_polling.remove(&number);
        }
        let supply = match std::mem::replace(&mut lane.reader, ReaderSlot::InUse) {
            ReaderSlot::Idle(reader) => ReaderSupply::Open(reader),
            _ => {
                self.open_readers += 1;
                ReaderSupply::ToOpen(self.open_request(number).into())
            }
        };
        let read = move || {
            let mut reader = match supply {
                ReaderSupply::Open(reader) => reader,
                ReaderSupply::ToOpen(request) => partition.origin.open(partition, *request)?,
            };
            Ok((reader.poll()?, reader))
        };
        Task::new("read", read, move |stage: &mut Self, outcome| {
            stage.take_back(number, outcome);
            Ok(())
        })
    }

    /// Takes back a reader, with the outcome of its poll.
    fn take_back(&mut self, partition: usize, outcome: Result<(Poll, Box<dyn Reader>)>) {
        let (polled, reader) = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                let milestone = Milestone { place: None, pace: self.lanes[partition].pace };
                return self.close(partition, Delivery::Failure(error), milestone);
            }
        };
        if let Some(format) = reader.format() {
            self.note_format(partition, format);
        }
        if let Some(read_ahead) = reader.read_ahead() {
            self.read_aheads.insert(partition, read_ahead);
        }
        let place = if self.positions.is_some() { reader.place() } else { None };
        let milestone = Milestone { place, pace: reader.pace() };
        if matches!(polled, Poll::Unreachable) {
            self.unreachable.insert(partition);
        } else {
            self.unreachable.remove(&partition);
        }
        let lane = &mut self.lanes[partition];
        lane.is_drained = matches!(polled, Poll::Silent | Poll::Unreachable);
        match polled {
            Poll::Ended => return self.close(partition, Delivery::End, milestone),
            Poll::Block(block) => {
                lane.milestones.push_back(milestone);
                self.unparsed.push_back((partition, lane.deliveries.reserve(), block));
                if lane.polling == Polling::WhenWoken {
                    self.worth_polling.insert(partition);
                }
            }
            Poll::Behind | Poll::Silent | Poll::Unreachable => {
                if lane.polling == Polling::Periodic {
                    self.worth_polling.remove(&partition);
                    self.timer.schedule(partition, self.partitions[partition].side, reader.last_written());
                }
                self.advance_without_delivery(partition, milestone.place);
            }
        }
        self.lanes[partition].reader = ReaderSlot::Idle(reader);
        self.update_delivering(partition);
    }

    fn note_format(&mut self, partition: usize, format: &PartitionFormat) {
        let known = &mut self.formats[partition];
        if known.as_ref().is_some_and(|known| format.adds_nothing_to(known)) {
            return;
        }
        if format.mark == MarkState::AssumedEarly
            && known.as_ref().is_none_or(|known| known.mark != format.mark)
        {
            self.early_assumptions.push(partition);
        }
        self.discoveries += usize::from(known.as_ref().is_none_or(|known| known.layout != format.layout));
        *known = Some(format.clone());
    }

    /// Notes a place that a reader has reached without giving a record. It counts once the deliveries before it have
    /// been taken.
    fn advance_without_delivery(&mut self, partition: usize, place: Option<Place>) {
        let (Some(place), Some(positions)) = (place, &mut self.positions) else { return };
        match self.lanes[partition].milestones.back_mut() {
            Some(last) => last.place = Some(place),
            None => positions[partition].place = place,
        }
    }

    fn close(&mut self, partition: usize, last: Delivery<B>, milestone: Milestone) {
        let lane = &mut self.lanes[partition];
        lane.deliveries.push(last);
        lane.milestones.push_back(milestone);
        lane.reader = ReaderSlot::Closed;
        self.open_readers -= usize::from(lane.shares_read_ahead());
        self.worth_polling.remove(&partition);
        self.read_aheads.remove(&partition);
        self.update_delivering(partition);
    }

    /// A live partition that is behind counts as delivering, since that is a sign of life.
    fn update_delivering(&mut self, partition: usize) {
        if self.readiness(partition) == Readiness::Silent {
            self.delivering.remove(&partition);
        } else if self.partitions[partition].is_live() {
            self.delivering.insert(partition);
        }
    }
}
