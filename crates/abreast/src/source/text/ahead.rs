//! Lets several threads read one file of text.
//!
//! Where a block starts depends on where the one before it was cut. That is nearly always after its last line feed,
//! which a small read finds. So a spare thread guesses the starts of some later blocks, and reads and cuts those just
//! as the file's reader would. The reader takes such a block only if it starts exactly where the reader is, so a wrong
//! guess costs time and changes nothing.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use abreast_format::rewrite::{LeftOutLines, Rewriter};
use abreast_format::{Block, Cutter, Layout};

use super::decode::Bytes;
use crate::base::locks::locked;
use crate::source::interface::{ReadAhead, ReadAheadWork};

/// How many blocks a thread reads ahead before it looks for more urgent work.
const BLOCKS_PER_TASK: usize = 4;

/// How far before a block's greatest possible end its last line feed is looked for.
const TAIL_BYTES: usize = 4 << 10;

/// The most blocks that may be ahead of the reader. More would be evicted from the processor's cache before use.
const MAX_BLOCKS_AHEAD: usize = 64;

/// Opens a file's bytes from an offset on.
pub(crate) type OpenAt = Arc<dyn Fn(u64) -> Bytes + Send + Sync>;

/// A block that has been read ahead. Its first line is not known yet.
pub(super) struct EarlyBlock {
    pub block: Block,
    /// How many of the file's bytes it covers.
    pub length: usize,
    pub is_ascii: bool,
}

enum Slot {
    BeingRead,
    Ready(EarlyBlock),
}

enum NextStart {
    Known(u64),
    BeingGuessed,
    /// The last guess has failed. There will be no other until the reader has passed this offset.
    UnknownAfter(u64),
}

struct State {
    /// By the offset at which they start.
    slots: BTreeMap<u64, Slot>,
    /// Where the first block starts that no thread has yet.
    next_start: NextStart,
    /// Where the block starts that the reader last asked for.
    reader_offset: u64,
}

pub(super) struct BlocksAhead {
    pub open_at: OpenAt,
    layout: Arc<Layout>,
    rewriter: Rewriter,
    block_bytes: usize,
    state: Mutex<State>,
    block_read: Condvar,
}

impl BlocksAhead {
    /// The layout's records must end with their lines.
    pub fn new(
        open_at: OpenAt,
        layout: Arc<Layout>,
        rewriter: Rewriter,
        block_bytes: usize,
        offset: u64,
    ) -> Self {
        let state =
            State { slots: BTreeMap::new(), next_start: NextStart::Known(offset), reader_offset: offset };
        BlocksAhead {
            open_at,
            layout,
            rewriter,
            block_bytes,
            state: Mutex::new(state),
            block_read: Condvar::new(),
        }
    }

    /// Returns the block that starts at `offset`, if a thread has read it or is reading it.
    pub fn take(&self, offset: u64) -> Option<EarlyBlock> {
        let mut state = locked(&self.state);
        state.reader_offset = offset;
        state.slots = state.slots.split_off(&offset);
        while let Some(Slot::BeingRead) = state.slots.get(&offset) {
            state = self.block_read.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if let Some(Slot::Ready(block)) = state.slots.remove(&offset) {
            return Some(block);
        }
        // Whatever lies ahead follows from a wrong guess, so the guessing starts again from here.
        state.slots.clear();
        match state.next_start {
            NextStart::BeingGuessed => {}
            NextStart::UnknownAfter(failed) if offset <= failed => {}
            _ => state.next_start = NextStart::Known(offset),
        }
        None
    }

    fn read_from(&self, start: u64) {
        let guesses = std::iter::successors(Some(start), |&start| self.guess_end(start));
        let mut starts: Vec<u64> = guesses.take(BLOCKS_PER_TASK + 1).collect();
        let mut state = locked(&self.state);
        let last = starts.pop().expect("the first start is given");
        state.next_start = if starts.len() == BLOCKS_PER_TASK {
            NextStart::Known(last)
        } else {
            NextStart::UnknownAfter(last)
        };
        starts.retain(|start| *start > state.reader_offset && !state.slots.contains_key(start));
        state.slots.extend(starts.iter().map(|&start| (start, Slot::BeingRead)));
        drop(state);
        for start in starts {
            // The reader meets any failure again when it reads the block itself, and reports it then.
            let block = self.read_block(start).ok().flatten();
            let mut state = locked(&self.state);
            if state.slots.remove(&start).is_some() {
                state.slots.extend(block.map(|block| (start, Slot::Ready(block))));
            }
            self.block_read.notify_one();
        }
    }

    /// Returns `None` at the end of the file, or if the block's tail has no line feed.
    fn guess_end(&self, start: u64) -> Option<u64> {
        let mut tail = [0; TAIL_BYTES];
        let tail = &mut tail[..TAIL_BYTES.min(self.block_bytes)];
        let tail_start = start + (self.block_bytes - tail.len()) as u64;
        (self.open_at)(tail_start).read_exact(tail).ok()?;
        Some(tail_start + memchr::memrchr(b'\n', tail)? as u64 + 1)
    }

    /// Returns `None` if not even one record fits a block, or if the block has to be rewritten.
    fn read_block(&self, start: u64) -> io::Result<Option<EarlyBlock>> {
        let mut bytes = vec![0; self.block_bytes];
        (self.open_at)(start).read_exact(&mut bytes)?;
        let length = self
            .rewriter
            .cut(&mut Cutter::new(&self.layout.syntax), &mut bytes, false, true)
            .map_err(io::Error::other)?;
        bytes.truncate(length);
        let is_ascii = bytes.is_ascii();
        let is_plain = self.rewriter.rewrite(&bytes, 0, false, &mut LeftOutLines::default()).is_none();
        Ok((length > 0 && is_plain).then(|| EarlyBlock {
            block: Block::new(bytes, 0, Arc::clone(&self.layout)),
            length,
            is_ascii,
        }))
    }
}

impl ReadAhead for BlocksAhead {
    fn claim(self: Arc<Self>, max_waiting_bytes: usize) -> Option<ReadAheadWork> {
        let mut state = locked(&self.state);
        let NextStart::Known(start) = state.next_start else { return None };
        if state.slots.len() + BLOCKS_PER_TASK > (max_waiting_bytes / self.block_bytes).min(MAX_BLOCKS_AHEAD)
        {
            return None;
        }
        state.next_start = NextStart::BeingGuessed;
        drop(state);
        Some(Box::new(move || self.read_from(start)))
    }
}
