//! One partition within the read stage: its reader, and the blocks that the job has yet to take.

use std::collections::VecDeque;

use crate::base::error::Error;
use crate::base::scheduler::InOrder;
use crate::source::interface::{Pace, Polling, Reader};
use crate::source::partition::Partition;
use crate::source::position::Place;

/// What a partition has next for the job.
pub(crate) enum Delivery<B> {
    /// A parsed block, with its size in bytes.
    Batch(B, usize),
    End,
    /// It becomes the job's error only once everything before it has been taken.
    Failure(Error),
}

/// Whether a partition has something for the job to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// It will have, once tasks have run.
    Coming,
    /// It is live, and has delivered nothing more.
    Silent,
}

pub(crate) enum ReaderSlot {
    Unopened,
    Idle(Box<dyn Reader>),
    /// A task has the reader.
    InUse,
    /// The partition has ended or failed, or an earlier run has read all of it.
    Closed,
}

/// Where taking a delivery leaves its partition.
pub(crate) struct Milestone {
    /// `None` if the job needs no places.
    pub place: Option<Place>,
    pub pace: Pace,
}

pub(crate) struct Lane<B> {
    pub polling: Polling,
    pub reader: ReaderSlot,
    pub deliveries: InOrder<Delivery<B>>,
    /// One for each delivery.
    pub milestones: VecDeque<Milestone>,
    /// How far the deliveries that have been taken reach.
    pub pace: Pace,
    /// Whether the reader had nothing more at its last poll.
    pub is_drained: bool,
}

impl<B> Lane<B> {
    pub fn new(partition: &Partition) -> Self {
        Lane {
            polling: partition.origin.polling(),
            reader: if partition.is_spent { ReaderSlot::Closed } else { ReaderSlot::Unopened },
            deliveries: InOrder::default(),
            milestones: VecDeque::new(),
            pace: Pace::default(),
            is_drained: false,
        }
    }

    pub fn readiness(&self) -> Readiness {
        if self.deliveries.peek().is_some() {
            Readiness::Ready
        } else if self.is_drained && self.deliveries.is_empty() {
            Readiness::Silent
        } else {
            Readiness::Coming
        }
    }

    /// Whether the partition takes a share of the blocks that may be read ahead, from its opening to its end. A
    /// followed file has no end, so a thousand silent ones would leave no share for the one that is written to.
    pub fn shares_read_ahead(&self) -> bool {
        matches!(self.polling, Polling::OnDemand | Polling::WhenWoken)
    }
}
