//! Reads one partition from whichever files its path leads to, one after another, and never waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abreast_core::Timestamp;
use abreast_format::Block;

use super::bookmark::{Passage, Place};
use super::mark::SharedMark;
use super::reader::Start;
use super::rotation::Rotation;
use super::tail::{Fate, SharedTail, Tail};
use super::times::MAX_DOUBTFUL_BYTES;
use super::watcher::SharedKnown;
use super::{Facts, Mark, Partition, Reader, Source, TimeSettler};
use crate::Progress;
use crate::error::Result;
use crate::words::count;

/// How long a renamed file must have been still, beside its replacement, to count as drained.
const LINGER: Duration = Duration::from_millis(500);

/// For how long after that people are told if it is written to.
const WATCHED: Duration = Duration::from_secs(600);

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
    fn new(tail: Tail, mark: SharedMark, place: Option<Place>) -> Self {
        Generation {
            mark,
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
    rotation: Rotation,
    /// The last file that was replaced and drained.
    retired: Option<SharedTail>,
    settler: TimeSettler,
    /// Blocks that have waited for a date to prove the order of day and month.
    held: VecDeque<(Block, Passage)>,
    detected: Option<Facts>,
    pub facts: Option<Facts>,
}

impl Follower {
    pub fn new(partition: &Partition, known: &SharedKnown, progress: &Progress) -> Result<Self> {
        let (facts, stays_open) =
            (partition.known_facts(), matches!(partition.source, Source::Followed { stays_open: true }));
        let (resume, trouble) = (partition.resume.as_deref(), |error| partition.error(None, error));
        let mark = resume.and_then(|resume| resume.position.mark());
        let mut follower = Follower {
            partition: partition.clone(),
            known: known.clone(),
            progress: progress.clone(),
            files: VecDeque::new(),
            rotation: Rotation::new(&partition.path, known, stays_open, mark),
            retired: None,
            settler: TimeSettler::new(partition),
            held: VecDeque::new(),
            detected: facts.clone(),
            facts,
        };
        if let Some((path, mark)) = resume.and_then(|resume| resume.path.as_ref()).zip(mark) {
            let place = partition.bookmark().map(|bookmark| bookmark.place);
            let tail =
                Tail::open(path, place.map_or(0, |place| place.start()), stays_open).map_err(trouble)?;
            let file = follower.generation(tail, Some(mark), place);
            follower.files.push_back(file);
        }
        follower.look_at_path().map(|()| follower)
    }

    /// The file that it is at.
    pub fn mark(&self) -> Option<Mark> {
        Some(self.files.front()?.mark.get().clone())
    }

    /// When its last file was written, as of the last look.
    pub fn modified(&self) -> Option<Timestamp> {
        self.files.back()?.tail.get().stamp.modified
    }

    fn generation(&mut self, tail: Tail, before: Option<&Mark>, place: Option<Place>) -> Generation {
        let mark = SharedMark::new(Mark::continued(before, tail.identity.clone(), tail.stamp));
        self.known.get().add(&self.partition.path, &mark);
        self.rotation.note_taken(&tail.identity);
        Generation::new(tail, mark, place)
    }

    fn tell(&self, what: &str) {
        self.progress.notify(format!("{} side, {}: {what}", self.partition.side, self.partition.name));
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
        self.look_at_path()?;
        self.look_at_retired();
        while let Some(mut file) = self.files.pop_front() {
            let block = self.read_file(&mut file, size)?;
            let fate = file.tail.get().fate;
            match fate {
                _ if block.is_some() => {}
                Fate::Truncated if self.go_on_after_truncation(&mut file) => {
                    self.files.push_front(file);
                    continue;
                }
                Fate::Truncated | Fate::Gone => {
                    let lost =
                        file.tail.get().unread() + file.reader.as_ref().map_or(0, Reader::leftover) as u64;
                    if lost > 0 {
                        self.tell(&format!(
                            "at least {} that had not been read went with the file",
                            count(lost, "byte")
                        ));
                    }
                    continue;
                }
                Fate::Replaced if file.has_ended => {
                    file.tail.get().fate = Fate::Growing;
                    self.retired = file.reader.is_some().then_some(file.tail);
                    continue;
                }
                Fate::Growing | Fate::Replaced => {}
            }
            self.files.push_front(file);
            return Ok(block);
        }
        Ok(None)
    }

    /// Lines a truncated file up anew. Returns whether the rest of what it had is in a copy.
    fn go_on_after_truncation(&mut self, file: &mut Generation) -> bool {
        if self.rotation.is_archive() {
            return false;
        }
        self.tell("the file was truncated, and is read from its start");
        let mut tail = file.tail.get();
        let anew = self.generation(tail.anew(), None, None);
        self.files.push_front(anew);
        tail.move_to_copy();
        tail.fate == Fate::Replaced
    }

    fn look_at_retired(&mut self) {
        let Some(retired) = self.retired.take() else { return };
        let mut tail = retired.get();
        match tail.look().map(|_| (tail.fate, tail.unread())) {
            Ok((Fate::Growing, 0)) if tail.changed_at.elapsed() < WATCHED => {
                self.retired = Some(retired.clone())
            }
            Ok((Fate::Growing, 1..)) => {
                self.tell("the file that it replaced has been written to again, and is not read any further");
            }
            _ => {}
        }
    }

    fn read_file(&mut self, file: &mut Generation, size: usize) -> Result<Option<(Block, Passage)>> {
        {
            let mut tail = file.tail.get();
            file.is_starved &= !tail.look().map_err(|error| self.partition.error(None, error))?;
            let is_left = |next: &Generation| tail.changed_at.max(next.found_at).elapsed() >= LINGER;
            if tail.fate == Fate::Growing && self.files.front().is_some_and(is_left) {
                tail.fate = Fate::Replaced;
            }
            if file.has_ended || (file.is_starved && tail.fate == Fate::Growing && tail.unread() == 0) {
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

    fn look_at_path(&mut self) -> Result<()> {
        let found = self.rotation.look().map_err(|error| self.partition.error(None, error))?;
        self.files.extend(found.into_iter().map(|(tail, mark)| Generation::new(tail, mark, None)));
        Ok(())
    }
}
