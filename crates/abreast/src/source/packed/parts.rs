//! Lets several threads decode one Parquet file.
//!
//! The file is cut into parts, each of one or more row groups. Its reader decodes the first unfinished part a block at
//! a time, so that alone needs little memory. Threads that have nothing else to do decode later parts, whose blocks
//! wait until the reader gets there. The blocks are the same whichever thread makes them.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use abreast_format::typed::PackedRows;

use crate::base::convert::{BatchRows, FilePart, ParquetFile};
use crate::base::locks::locked;
use crate::source::interface::{ReadAhead, ReadAheadWork};

/// How many blocks a thread decodes ahead before it looks for more urgent work.
const BLOCKS_PER_TASK: usize = 8;

enum Decoder {
    Unopened(FilePart),
    Open(Box<BatchRows>),
}

/// A part that has been begun, and whose rows have not all been given yet.
struct BegunPart {
    /// `None` while a thread has the decoder, and once the part has ended or failed.
    decoder: Option<Decoder>,
    has_ended: bool,
    decoded: VecDeque<io::Result<PackedRows>>,
}

struct State {
    begun: VecDeque<BegunPart>,
    unbegun: std::vec::IntoIter<FilePart>,
    /// How many parts come before those in `begun`.
    finished_count: usize,
    /// The size of the rows that have been decoded and not given yet.
    waiting_bytes: usize,
    /// The size of block that the reader asks for. It is known once the reader has asked.
    block_bytes: Option<usize>,
}

impl State {
    /// Returns false if no part is left.
    fn begin_next(&mut self) -> bool {
        let Some(part) = self.unbegun.next() else { return false };
        let decoder = Some(Decoder::Unopened(part));
        self.begun.push_back(BegunPart { decoder, has_ended: false, decoded: VecDeque::new() });
        true
    }
}

pub(super) struct Parts {
    file: ParquetFile,
    state: Mutex<State>,
    decoder_returned: Condvar,
}

impl Parts {
    pub fn new(file: ParquetFile, parts: Vec<FilePart>) -> Self {
        let state = State {
            begun: VecDeque::new(),
            unbegun: parts.into_iter(),
            finished_count: 0,
            waiting_bytes: 0,
            block_bytes: None,
        };
        Parts { file, state: Mutex::new(state), decoder_returned: Condvar::new() }
    }

    /// Returns the file's next rows, or `None` at its end. `max_bytes` must be the same in every call.
    pub fn next_rows(&self, max_bytes: usize) -> io::Result<Option<PackedRows>> {
        let mut state = locked(&self.state);
        state.block_bytes = Some(max_bytes);
        loop {
            if state.begun.is_empty() && !state.begin_next() {
                return Ok(None);
            }
            let first = &mut state.begun[0];
            if let Some(decoded) = first.decoded.pop_front() {
                let rows = decoded?;
                state.waiting_bytes -= rows.size();
                return Ok(Some(rows));
            } else if first.has_ended {
                state.begun.pop_front();
                state.finished_count += 1;
            } else if let Some(decoder) = first.decoder.take() {
                let number = state.finished_count;
                drop(state);
                state = self.decode(number, decoder, 1, max_bytes);
            } else {
                // The thread that has the decoder is running, and returns it after a few blocks.
                state = self.decoder_returned.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Decodes up to `count` blocks of the part with this number, and returns its decoder to it.
    fn decode(
        &self,
        number: usize,
        decoder: Decoder,
        count: usize,
        max_bytes: usize,
    ) -> MutexGuard<'_, State> {
        let mut blocks = Vec::with_capacity(count);
        let outcome = self.decode_into(&mut blocks, decoder, count, max_bytes);
        let mut state = locked(&self.state);
        state.waiting_bytes += blocks.iter().map(PackedRows::size).sum::<usize>();
        let index = number - state.finished_count;
        let part = &mut state.begun[index];
        part.decoded.extend(blocks.into_iter().map(Ok));
        match outcome {
            Ok(decoder) => part.decoder = decoder,
            Err(error) => part.decoded.push_back(Err(error)),
        }
        part.has_ended = part.decoder.is_none();
        state
    }

    /// Returns the decoder, unless the part has ended.
    fn decode_into(
        &self,
        blocks: &mut Vec<PackedRows>,
        decoder: Decoder,
        count: usize,
        max_bytes: usize,
    ) -> io::Result<Option<Decoder>> {
        let mut rows = match decoder {
            Decoder::Unopened(part) => Box::new(self.file.rows(&part)?),
            Decoder::Open(rows) => rows,
        };
        for _ in 0..count {
            let Some(block) = rows.next_rows(max_bytes)? else { return Ok(None) };
            blocks.push(block);
        }
        Ok(Some(Decoder::Open(rows)))
    }
}

impl ReadAhead for Parts {
    fn claim(self: Arc<Self>, max_waiting_bytes: usize) -> Option<ReadAheadWork> {
        let mut state = locked(&self.state);
        let max_bytes = state.block_bytes?;
        let busy_count =
            state.begun.iter().skip(1).filter(|part| part.decoder.is_none() && !part.has_ended).count();
        if state.waiting_bytes + (busy_count + 1) * BLOCKS_PER_TASK * max_bytes > max_waiting_bytes {
            return None;
        }
        let idle = (1..state.begun.len()).find(|&index| state.begun[index].decoder.is_some());
        let index = idle.or_else(|| state.begin_next().then(|| state.begun.len() - 1))?;
        let decoder = state.begun[index].decoder.take()?;
        let number = state.finished_count + index;
        drop(state);
        Some(Box::new(move || {
            drop(self.decode(number, decoder, BLOCKS_PER_TASK, max_bytes));
            self.decoder_returned.notify_one();
        }))
    }
}
