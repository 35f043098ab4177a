//! Reads one partition from whichever files its path leads to, one after another, and never waits.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abreast_core::Timestamp;
use abreast_format::Block;

use super::bookmark::{Passage, Place};
use super::mark::{SharedMark, Stamp};
use super::reader::Start;
use super::tail::{Fate, SharedTail, Tail};
use super::times::MAX_DOUBTFUL_BYTES;
use super::watcher::SharedKnown;
use super::{Facts, Identity, Mark, Partition, Reader, Source, TimeSettler};
use crate::Progress;
use crate::error::Result;

/// How long a renamed file must have been still, beside its replacement, to count as drained.
const LINGER: Duration = Duration::from_millis(500);

/// How many replacements may wait for the files before them.
const MAX_REPLACEMENTS: usize = 64;

/// One of the partition's files.
struct Generation {
    tail: SharedTail,
    mark: SharedMark,
    /// Where an earlier run left off.
    place: Option<Place>,
    reader: Option<Reader>,
    /// Whether reading is of no use until the file changes.
    is_starved: bool,
    has_ended: bool,
    has_given_block: bool,
    found_at: Instant,
}

impl Generation {
    fn new(tail: Tail, before: Option<&Mark>, place: Option<Place>) -> Self {
        Generation {
            mark: SharedMark::new(Mark::continued(before, tail.identity.clone(), tail.stamp)),
            tail: SharedTail::new(tail),
            place,
            reader: None,
            is_starved: false,
            has_ended: false,
            has_given_block: place.is_some(),
            found_at: Instant::now(),
        }
    }
}

/// What a followed partition has next.
pub(super) enum Next {
    Block(Block, Passage),
    /// It has been read to its end.
    Nothing,
    /// A replacement has records, which must wait a little for the file before it.
    Soon,
}

pub(super) struct Follower {
    partition: Partition,
    known: SharedKnown,
    progress: Progress,
    /// The file being read, then its replacements.
    files: VecDeque<Generation>,
    /// What the path led to when that was no new file.
    passed_over: Option<(Identity, Stamp)>,
    settler: TimeSettler,
    /// Blocks that have waited for a date to prove the order of day and month.
    held: VecDeque<(Block, Passage)>,
    detected: Option<Facts>,
    pub facts: Option<Facts>,
}

impl Follower {
    pub fn new(partition: &Partition, known: &SharedKnown, progress: &Progress) -> Result<Self> {
        let facts = partition.known_facts();
        let mut follower = Follower {
            partition: partition.clone(),
            known: known.clone(),
            progress: progress.clone(),
            files: VecDeque::new(),
            passed_over: None,
            settler: TimeSettler::new(partition),
            held: VecDeque::new(),
            detected: facts.clone(),
            facts,
        };
        let path = partition.resume.as_ref().and_then(|resume| resume.path.as_ref());
        if let (Some(path), Some(bookmark)) = (path, partition.bookmark()) {
            let tail = Tail::open(path, bookmark.place.start(), follower.stays_open());
            let tail = tail.map_err(|error| partition.error(None, error))?;
            follower.add(Generation::new(tail, Some(&bookmark.file), Some(bookmark.place)));
        }
        Ok(follower)
    }

    /// When its last file was written, as of the last look.
    pub fn modified(&self) -> Option<Timestamp> {
        self.files.back()?.tail.get().stamp.modified
    }

    fn stays_open(&self) -> bool {
        matches!(self.partition.source, Source::Followed { stays_open: true })
    }

    fn add(&mut self, file: Generation) {
        self.known.get().add(&self.partition.path, &file.mark);
        self.files.push_back(file);
    }

    pub fn next(&mut self, size: usize) -> Result<Next> {
        let mut held_bytes = 0;
        while self.held.is_empty() || (self.settler.is_in_doubt() && held_bytes > 0) {
            let next = if held_bytes < MAX_DOUBTFUL_BYTES { self.read(size)? } else { None };
            let Some((block, passage)) = next else { break };
            let was_settled = self.settler.is_settled();
            self.settler.observe(&self.partition, &block);
            held_bytes += if was_settled { 0 } else { block.bytes.len() };
            self.held.push_back((block, passage));
        }
        if let Some(detected) = self.detected.as_ref().filter(|_| held_bytes > 0) {
            let side_order = &mut self.known.get().date_order;
            *side_order = side_order.or(self.settler.proven_order());
            self.facts = Some(self.settler.apply(&self.partition, detected, *side_order)?);
        }
        Ok(match self.held.pop_front().zip(self.facts.as_ref()) {
            Some(((block, passage), facts)) => {
                Next::Block(Block { layout: Arc::clone(&facts.layout), ..block }, passage)
            }
            None if self.files.len() > 1 => Next::Soon,
            None => Next::Nothing,
        })
    }

    fn read(&mut self, size: usize) -> Result<Option<(Block, Passage)>> {
        self.look_at_path().map_err(|error| self.partition.error(None, error))?;
        while let Some(mut file) = self.files.pop_front() {
            let block = self.read_file(&mut file, size)?;
            let fate = file.tail.get().fate;
            if block.is_some() || !file.has_ended || fate == Fate::Growing {
                self.files.push_front(file);
                return Ok(block);
            }
            if fate == Fate::Gone && file.tail.get().has_unread() {
                return Err(self
                    .partition
                    .error(None, "the file was removed before it had been read to its end"));
            }
            if fate == Fate::Truncated {
                let Partition { side, name, .. } = &self.partition;
                self.progress.notify(format!(
                    "{side} side, {name}: the file was truncated, and is read from its start"
                ));
                self.add(Generation::new(file.tail.get().anew(), None, None));
                self.files.rotate_right(1);
            }
        }
        Ok(None)
    }

    fn read_file(&mut self, file: &mut Generation, size: usize) -> Result<Option<(Block, Passage)>> {
        {
            let mut tail = file.tail.get();
            file.is_starved &= !tail.look().map_err(|error| self.partition.error(None, error))?;
            let is_left = |next: &Generation| tail.changed_at.max(next.found_at).elapsed() >= LINGER;
            if tail.fate == Fate::Growing && self.files.front().is_some_and(is_left) {
                tail.fate = Fate::Replaced;
            }
            if file.has_ended || (file.is_starved && tail.fate == Fate::Growing && !tail.has_unread()) {
                return Ok(None);
            }
        }
        file.is_starved = true;
        if file.reader.is_none() {
            self.open(file)?;
        }
        let Some(reader) = &mut file.reader else { return Ok(None) };
        let Some((block, passage)) = reader.next_block(size)?.zip(reader.passage()) else {
            file.has_ended = reader.has_ended();
            return Ok(None);
        };
        self.facts.iter_mut().for_each(|facts| facts.note(reader.later_note()));
        let is_in_new_file = !std::mem::replace(&mut file.has_given_block, true);
        file.is_starved = false;
        Ok(Some((block, Passage { is_in_new_file, ..passage })))
    }

    /// Gives a file its reader, unless it has too little as yet.
    fn open(&mut self, file: &mut Generation) -> Result<()> {
        if file.place.is_none() {
            let mut tail = file.tail.get();
            if tail.fate == Fate::Truncated || tail.fate == Fate::Gone {
                file.has_ended = true;
                return Ok(());
            }
            tail.rewind();
        }
        // A later file goes on as the first began. It may repeat the header, as any line may.
        let facts = self.detected.as_ref().map(Facts::without_header);
        let start = Start { facts, place: file.place, mark: Some(file.mark.clone()) };
        file.reader = Reader::new(&self.partition, file.tail.clone(), start, &self.progress)?;
        if let (None, Some(reader)) = (&self.detected, &file.reader) {
            // A file that ends with nothing in it says nothing of the next.
            self.detected = Some(reader.facts().clone()).filter(|facts| !facts.layout.syntax.is_blank());
            self.facts.clone_from(&self.detected);
        }
        Ok(())
    }

    /// Takes on the file that the path leads to, if that is new.
    fn look_at_path(&mut self) -> io::Result<()> {
        let path = &self.partition.path;
        let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
            return Ok(());
        };
        let seen = (Identity::new(path, &file), Stamp::of(&file));
        if self.files.iter().any(|file| file.tail.get().identity == seen.0)
            || self.passed_over.as_ref() == Some(&seen)
        {
            return Ok(());
        }
        if self.files.len() > MAX_REPLACEMENTS {
            return Err(io::Error::other(format!(
                "more than {MAX_REPLACEMENTS} replacements are waiting to be read"
            )));
        }
        let tail = match Tail::open(path, 0, self.stays_open()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            tail => tail?,
        };
        let mut known = self.known.get();
        if tail.identity != seen.0 || known.has(path, &seen.0) {
            self.passed_over = Some(seen);
            return Ok(());
        }
        let file = Generation::new(tail, None, None);
        known.add(path, &file.mark);
        self.files.push_back(file);
        Ok(())
    }
}
