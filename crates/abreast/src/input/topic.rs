//! Reads one partition of a topic as blocks, and never waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use abreast_format::message::Messages;
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Framing, Layout, Syntax, Types};
use serde::{Deserialize, Serialize};

use super::times::MAX_DOUBTFUL_BYTES;
use super::{Facts, Partition, TimeSettler};
use crate::Progress;
use crate::connect::{Cursor, Reach};
use crate::error::Result;
use crate::resources::Budget;

/// What is left to read of a topic's partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offsets {
    pub topic: String,
    pub cluster: Option<String>,
    pub partition: u32,
    pub next: u64,
    /// `None` while it is followed.
    pub until: Option<u64>,
    /// Whether any message has been taken.
    pub has_records: bool,
}

/// How far a block takes its partition.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Advance {
    pub next: u64,
    pub messages: u64,
    pub timestamp: Option<i64>,
}

pub(crate) fn message_layout(times: TimeStyle) -> Arc<Layout> {
    Arc::new(Layout { syntax: Syntax::Json(Framing::Messages), times, types: Types::None })
}

pub(super) struct TopicReader {
    partition: Partition,
    cursor: Box<dyn Cursor>,
    messages: Messages,
    progress: Progress,
    settler: TimeSettler,
    /// Blocks that have waited for a date to prove the order of day and month.
    held: VecDeque<(Block, Advance)>,
    /// How many bytes of blocks the order has been in doubt for.
    doubtful_bytes: usize,
    pub facts: Facts,
    pub reach: Reach,
}

impl TopicReader {
    pub fn open(partition: &Partition, offsets: &Offsets, budget: &Budget, waker: Waker) -> Result<Self> {
        let (reading, topic) = (&partition.reading, partition.topic().expect("it has offsets"));
        let cursor = topic.open(offsets.partition, offsets.next, offsets.until, waker);
        let longest = reading.input.max_record_size.as_usize();
        Ok(TopicReader {
            partition: partition.clone(),
            cursor: cursor.map_err(|error| partition.error(None, error))?,
            messages: Messages::new(reading.envelope.clone(), offsets.next, budget.block_bytes, longest),
            progress: budget.progress.clone(),
            settler: TimeSettler::new(partition),
            held: VecDeque::new(),
            doubtful_bytes: 0,
            facts: partition.known_facts().expect("a topic's are known"),
            reach: Reach::Behind,
        })
    }

    /// The offset before which nothing is left to give, if there is no block.
    pub fn settled_offset(&self) -> Option<u64> {
        (self.held.is_empty() && self.messages.is_empty()).then(|| self.messages.next_offset())
    }

    /// The next block. Without one, its [`reach`](Self::reach) says why.
    pub fn next(&mut self) -> Result<Option<(Block, Advance)>> {
        while self.held.is_empty() || self.doubtful_bytes > 0 {
            let next = self.read()?;
            let is_last = next.is_none() && self.reach != Reach::Behind;
            match next {
                Some((block, advance)) => {
                    if !self.settler.is_settled() {
                        self.settler.observe(&self.partition, &block);
                        self.doubtful_bytes += block.bytes.len();
                    }
                    self.held.push_back((block, advance));
                }
                None if is_last && self.doubtful_bytes > 0 => {}
                None => return Ok(None),
            }
            if self.doubtful_bytes > 0
                && (is_last || !self.settler.is_in_doubt() || self.doubtful_bytes >= MAX_DOUBTFUL_BYTES)
            {
                let unsettled = Facts { notes: Vec::new(), ..self.facts.clone() };
                (self.facts, self.doubtful_bytes) =
                    (self.settler.apply(&self.partition, &unsettled, None)?, 0);
            }
        }
        let with_layout =
            |(block, advance)| (Block { layout: Arc::clone(&self.facts.layout), ..block }, advance);
        Ok(self.held.pop_front().map(with_layout))
    }

    fn read(&mut self) -> Result<Option<(Block, Advance)>> {
        if self.reach != Reach::Ended {
            self.reach =
                self.cursor.read(&mut self.messages).map_err(|error| self.partition.error(None, error))?;
        }
        // A backfill's blocks are whole, so that its rejected rows and its proof do not depend on the network.
        if !self.partition.is_live() && !matches!(self.reach, Reach::Full | Reach::Ended) {
            self.reach = Reach::Behind;
            return Ok(None);
        }
        Ok(self.messages.take(&self.facts.layout).map(|(block, next)| {
            self.progress.add_bytes(block.bytes.len());
            let advance = Advance { next, messages: block.lines, timestamp: self.cursor.timestamp() };
            (block, advance)
        }))
    }
}
