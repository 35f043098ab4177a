//! The records that are ahead of the clock.
//!
//! They stay in the blocks that they were read in. When a few records pin many blocks, they are copied
//! together; when they outgrow their share of memory, they go to disk in sorted chunks, and a chunk
//! comes back when the clock reaches its first record.

mod spill;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::reorder::{Release, Reorder, Run, Turn};
use abreast_format::join::{Entry, Sorted};

use crate::base::error::Result;
use crate::base::resources::Budget;
use crate::base::scheduler::Task;
use crate::state::{FrameWriter, Section};
use spill::{Chunk, SpillFile};

/// Finding a release costs a little for every run, so it takes about this much from each.
const RELEASE_BYTES_PER_RUN: usize = 8 << 10;

/// With many partitions, a step moves the clock past only a few records of each run. So a release waits for a step
/// for every so many runs.
const RUNS_PER_STEP: usize = 16;
const MAX_STEPS_PER_RELEASE: usize = 16;

const MAX_CHUNK_BYTES: usize = 32 << 20;

/// A chunk of every eviction may be back in memory at once, so each is this small a part of it.
const CHUNKS_IN_MEMORY: usize = 1_024;

/// How many chunks may be loaded before they are needed.
const MAX_LOADS: usize = 8;

/// Records on their way out of their blocks. Nothing is taken in or released meanwhile.
struct Eviction {
    rest: Reorder<Sorted>,
    /// `None` if they are only being copied together.
    file: Option<Arc<SpillFile>>,
    in_hand: usize,
}

pub(crate) struct Ahead<'a> {
    budget: &'a Budget,
    held: Reorder<Sorted>,
    eviction: Option<Eviction>,
    /// By their first turns.
    on_disk: BTreeMap<Turn, Chunk>,
    loading: BTreeSet<Turn>,
    clock: Timestamp,
    /// How far releases have got.
    released: Turn,
    /// How many runs have come in since releases last caught up with the clock.
    backlog: usize,
    /// Evictions alternate with releases, so that even the largest records get through.
    may_evict: bool,
    /// The memory for the held records.
    share: usize,
}

impl<'a> Ahead<'a> {
    /// `clock` is where an earlier run left that.
    pub fn new(budget: &'a Budget, clock: Timestamp) -> Self {
        Ahead {
            budget,
            held: Reorder::default(),
            eviction: None,
            on_disk: BTreeMap::new(),
            loading: BTreeSet::new(),
            clock,
            released: Turn::first_at(Timestamp::START),
            backlog: 0,
            may_evict: false,
            share: 0,
        }
    }

    /// Says how much memory the state machines hold.
    pub fn set_open_bytes(&mut self, open_bytes: usize) {
        // An allocator never gives all of freed memory to the next taker, so a third is left over.
        self.share = (self.budget.for_open().saturating_sub(open_bytes) / 3 * 2).max(self.budget.memory / 8);
    }

    pub fn has_room(&self) -> bool {
        self.eviction.is_none()
            && self.backlog < self.budget.depth.max(2 * self.steps_per_release())
            && !self.should_evict()
    }

    fn should_evict(&self) -> bool {
        let pinned = self.held.pinned_bytes();
        // Once everything is in, blocks only empty, and nothing new needs their memory.
        let is_sparse =
            !self.has_all() && pinned > 4 * self.held.needed_bytes() + self.share.min(16 << 20) / 2;
        self.may_evict && self.held.runs() > 1 && (is_sparse || pinned > self.share)
    }

    /// Whether the input has no more records.
    pub fn has_all(&self) -> bool {
        self.clock == Timestamp::END
    }

    /// Whether a release would be of a good size.
    pub fn has_backlog(&self) -> bool {
        2 * self.backlog >= self.budget.depth.min(MAX_LOADS) && !self.is_gathering()
    }

    /// Whether so many runs are held that a release had better wait for more steps, if those are coming.
    pub fn is_gathering(&self) -> bool {
        self.backlog < self.steps_per_release()
    }

    fn steps_per_release(&self) -> usize {
        (self.held.runs() / RUNS_PER_STEP).min(MAX_STEPS_PER_RELEASE)
    }

    pub fn push(&mut self, records: Option<Sorted>, clock: Timestamp) {
        records.into_iter().for_each(|run| self.held.push(run));
        self.clock = clock;
        self.backlog += 1;
    }

    /// Whether all that the clock has passed has been released.
    pub fn has_caught_up(&self) -> bool {
        self.released == Turn::first_at(self.clock) && self.is_at_rest()
    }

    /// Whether no record is on its way to or from the disk.
    pub fn is_at_rest(&self) -> bool {
        self.eviction.is_none() && self.loading.is_empty()
    }

    pub fn is_evicting(&self) -> bool {
        self.eviction.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.is_at_rest() && self.held.runs() == 0 && self.on_disk.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.held.pinned_bytes()
    }

    /// Writes the records to a checkpoint. It must be at rest.
    pub fn save(&self, frames: &mut FrameWriter) -> Result<()> {
        let mut write = |section, run: &Sorted, entries: &[Entry]| {
            entries.iter().try_for_each(|entry| frames.add(section, &run.record(entry).stored()))?;
            frames.close_frame()
        };
        self.held.slices().try_for_each(|slice| write(Section::Ahead, &slice.run, slice.items()))?;
        self.on_disk
            .values()
            .try_for_each(|chunk| chunk.read().and_then(|run| write(Section::Spilled, &run, run.items())))
    }

    /// Takes back the records of one frame.
    pub fn restore(&mut self, run: Sorted, section: Section) -> Result<()> {
        match run.items().first().filter(|_| section == Section::Spilled) {
            Some(first) => drop(self.on_disk.insert(first.turn, self.spill_file()?.write(&run)?)),
            None => self.held.push(run),
        }
        Ok(())
    }

    /// Everything that the clock has passed, or a good part of it. `None` if nothing has changed.
    pub fn release(&mut self) -> Option<Release<Sorted>> {
        let not_in_memory = self.on_disk.keys().next().into_iter().chain(self.loading.first());
        let limit = not_in_memory.fold(Turn::first_at(self.clock), |limit, &first| limit.min(first));
        if self.eviction.is_some() {
            return None;
        }
        let bytes =
            (self.budget.depth * 2 * self.budget.block_bytes).max(self.held.runs() * RELEASE_BYTES_PER_RUN);
        let release = self.held.release(limit, bytes);
        self.may_evict |= self.backlog > 0;
        if release.bound == limit {
            self.backlog = 0;
        }
        (std::mem::replace(&mut self.released, release.bound) != release.bound).then_some(release)
    }

    /// Moves records to or from disk, or together, if that is called for. Without `may_begin`, it only goes on
    /// with what has been begun.
    pub fn task(&mut self, may_begin: bool) -> Result<Option<Task<'a, Self>>> {
        if !may_begin {
            return Ok(self.evict());
        }
        if self.eviction.is_none() && self.should_evict() {
            let file = (self.held.needed_bytes() > self.share / 2).then(|| self.spill_file()).transpose()?;
            self.eviction = Some(Eviction { rest: std::mem::take(&mut self.held), file, in_hand: 0 });
            (self.may_evict, self.backlog) = (false, 0);
        }
        Ok(if self.eviction.is_some() { self.evict() } else { self.load() })
    }

    /// A file is used for as long as it has chunks, and its space is given back with the last.
    fn spill_file(&self) -> Result<Arc<SpillFile>> {
        match self.on_disk.values().next_back() {
            Some(chunk) => Ok(Arc::clone(chunk.file())),
            None => SpillFile::create(&self.budget.temp_dir).map(Arc::new),
        }
    }

    fn evict(&mut self) -> Option<Task<'a, Self>> {
        let chunk_bytes = (self.budget.memory / CHUNKS_IN_MEMORY).clamp(8 << 10, MAX_CHUNK_BYTES);
        let eviction =
            self.eviction.as_mut().filter(|eviction| eviction.in_hand < self.budget.depth.min(MAX_LOADS))?;
        eviction.rest.first()?;
        eviction.in_hand += 1;
        let (slices, file) = (eviction.rest.release(Turn::END, chunk_bytes).slices, eviction.file.clone());
        let gather = move || {
            let run = Sorted::gather(&slices);
            match file {
                Some(file) => Ok(Err((run.items()[0].turn, file.write(&run)?))),
                None => Ok(Ok(run)),
            }
        };
        Some(Task::new("spill", gather, |ahead: &mut Self, moved: Result<_>| {
            match moved? {
                Ok(run) => ahead.held.push(run),
                Err((first, chunk)) => drop(ahead.on_disk.insert(first, chunk)),
            }
            ahead.eviction.take_if(|eviction| {
                eviction.in_hand -= 1;
                eviction.in_hand == 0 && eviction.rest.first().is_none()
            });
            Ok(())
        }))
    }

    fn load(&mut self) -> Option<Task<'a, Self>> {
        let has_room = self.backlog + self.loading.len() < self.budget.depth.min(MAX_LOADS);
        let entry = self.on_disk.first_entry().filter(|entry| has_room && entry.key().at < self.clock)?;
        let (first, chunk) = entry.remove_entry();
        self.loading.insert(first);
        Some(Task::new(
            "spill",
            move || chunk.read(),
            move |ahead: &mut Self, run| {
                ahead.loading.remove(&first);
                ahead.push(Some(run?), ahead.clock);
                Ok(())
            },
        ))
    }
}
