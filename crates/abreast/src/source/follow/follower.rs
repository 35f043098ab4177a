//! Reads one partition from whichever files its path leads to, one after another, and never waits.

use std::collections::VecDeque;

use std::time::{Duration, Instant};

use abreast_core::Timestamp;
use abreast_format::Block;

use super::FollowedOrigin;
use super::rotation::Rotation;
use super::tail::{Fate, SharedTail, Tail};
use super::watcher::SharedKnownFiles;
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::base::words::count;
use crate::source::file::{Bookmark, FilePlace, Fingerprint, Fingerprinting, SharedFingerprint};
use crate::source::format::PartitionFormat;
use crate::source::interface::{OpenRequest, Poll, Reader};
use crate::source::partition::Partition;
use crate::source::position::Place;
use crate::source::text::{Arrival, BlockReader, ByteInput, TextOffset};

/// How long a renamed file must have been still, beside its replacement, to count as drained.
const LINGER: Duration = Duration::from_millis(500);

/// For how long after that people are told if it is written to.
const WATCHED: Duration = Duration::from_secs(600);

/// One of the partition's files.
struct Generation {
    tail: SharedTail,
    mark: SharedFingerprint,
    /// Where an earlier run left off.
    offset: Option<TextOffset>,
    reader: Option<BlockReader>,
    /// Whether reading is of no use until the file changes.
    is_starved: bool,
    has_ended: bool,
    has_given_block: bool,
    found_at: Instant,
}

impl Generation {
    fn new(tail: Tail, mark: SharedFingerprint, offset: Option<TextOffset>) -> Self {
        Generation {
            mark,
            tail: SharedTail::new(tail),
            offset,
            reader: None,
            is_starved: false,
            has_ended: false,
            has_given_block: offset.is_some(),
            found_at: Instant::now(),
        }
    }
}

pub(crate) struct Follower {
    partition: Partition,
    known: SharedKnownFiles,
    progress: Progress,
    block_bytes: usize,
    /// The file being read, then its replacements.
    files: VecDeque<Generation>,
    rotation: Rotation,
    /// The last file that was replaced and drained.
    retired: Option<SharedTail>,
    format: Option<PartitionFormat>,
    place: FilePlace,
}

impl Reader for Follower {
    fn poll(&mut self) -> Result<Poll> {
        Ok(match self.read()? {
            Some(block) => Poll::Block(block),
            // A replacement has records, which must wait a little for the file before it.
            None if self.files.len() > 1 => Poll::Behind,
            None => Poll::Silent,
        })
    }

    fn format(&self) -> Option<&PartitionFormat> {
        self.format.as_ref()
    }

    fn place(&self) -> Option<Place> {
        Some(Place::File(self.place.clone()))
    }

    fn last_written(&self) -> Option<Timestamp> {
        self.files.back()?.tail.lock().stamp.modified
    }
}

impl Follower {
    pub fn new(partition: &Partition, origin: &FollowedOrigin, request: OpenRequest) -> Result<Self> {
        let place = FilePlace::resumed(partition);
        let mut follower = Follower {
            partition: partition.clone(),
            known: origin.known.clone(),
            progress: request.progress,
            block_bytes: request.block_bytes,
            files: VecDeque::new(),
            rotation: Rotation::new(
                &partition.path,
                &origin.known,
                request.may_stay_open,
                place.current_file(),
            ),
            retired: None,
            format: request.format,
            place: place.clone(),
        };
        if let Some((path, read_so_far)) = origin.resumed_file.as_ref().zip(place.current_file()) {
            let start = TextOffset::first_stored_byte(place.offset());
            let tail = Tail::open(path, start, request.may_stay_open)
                .map_err(|error| partition.error(None, error))?;
            let file = follower.generation(tail, Some(read_so_far), place.offset());
            follower.files.push_back(file);
        }
        follower.look_at_path()?;
        if place.bookmark.is_none() {
            follower.place.unread = follower.files.front().map(|file| file.mark.lock().clone());
        }
        Ok(follower)
    }

    fn generation(
        &mut self,
        tail: Tail,
        before: Option<&Fingerprint>,
        offset: Option<TextOffset>,
    ) -> Generation {
        let mark = SharedFingerprint::new(Fingerprint::continued(before, tail.identity.clone(), tail.stamp));
        self.known.lock().add(&self.partition.path, &mark);
        self.rotation.note_taken(&tail.identity);
        Generation::new(tail, mark, offset)
    }

    fn tell(&self, what: &str) {
        self.progress.notify(format!("{} side, {}: {what}", self.partition.side, self.partition.name));
    }

    fn read(&mut self) -> Result<Option<Block>> {
        self.look_at_path()?;
        self.look_at_retired();
        while let Some(mut file) = self.files.pop_front() {
            let block = self.read_file(&mut file)?;
            let fate = file.tail.lock().fate;
            match fate {
                _ if block.is_some() => {}
                Fate::Truncated if self.go_on_after_truncation(&mut file) => {
                    self.files.push_front(file);
                    continue;
                }
                Fate::Truncated | Fate::Gone => {
                    let lost = file.tail.lock().unread()
                        + file.reader.as_ref().map_or(0, BlockReader::buffered_bytes) as u64;
                    if lost > 0 {
                        self.tell(&format!(
                            "at least {} that had not been read went with the file",
                            count(lost, "byte")
                        ));
                    }
                    continue;
                }
                Fate::Replaced if file.has_ended => {
                    file.tail.lock().fate = Fate::Growing;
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
        let mut tail = file.tail.lock();
        let anew = self.generation(tail.anew(), None, None);
        self.files.push_front(anew);
        tail.move_to_copy();
        tail.fate == Fate::Replaced
    }

    fn look_at_retired(&mut self) {
        let Some(retired) = self.retired.take() else { return };
        let mut tail = retired.lock();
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

    fn read_file(&mut self, file: &mut Generation) -> Result<Option<Block>> {
        {
            let mut tail = file.tail.lock();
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
        let start = reader.offset();
        let Some(block) = reader.next_block()? else {
            file.has_ended = reader.has_ended();
            return Ok(None);
        };
        file.is_starved = false;
        if let Some(format) = &mut self.format {
            format.add_notes(&reader.format().notes);
        }
        let is_in_new_file = !std::mem::replace(&mut file.has_given_block, true);
        if is_in_new_file && let Some(before) = self.place.bookmark.take() {
            self.place.add_former(before.file);
        }
        let mut fingerprint = file.mark.lock();
        fingerprint.has_records = true;
        self.place.pass_block(start, Bookmark { file: fingerprint.clone(), offset: reader.offset() });
        Ok(Some(block))
    }

    /// Gives a file its reader, unless it has too little as yet.
    fn open(&mut self, file: &mut Generation) -> Result<()> {
        if file.offset.is_none() {
            let mut tail = file.tail.lock();
            if tail.fate == Fate::Truncated || tail.fate == Fate::Gone {
                return Ok(());
            }
            tail.rewind();
        }
        let position = TextOffset::first_stored_byte(file.offset);
        let input = ByteInput {
            bytes: Box::new(Fingerprinting {
                bytes: file.tail.clone(),
                position,
                fingerprint: file.mark.clone(),
            }),
            arrival: Arrival::Growing,
            random_access: None,
            // A later file goes on as the first began. It may repeat the header, as any line may.
            format: self.format.as_ref().map(PartitionFormat::without_header),
            offset: file.offset,
        };
        file.reader = BlockReader::open(&self.partition, input, self.block_bytes, &self.progress)?;
        if let (None, Some(reader)) = (&self.format, &file.reader) {
            // A file that ends with nothing in it says nothing of the next.
            self.format = Some(reader.format().clone()).filter(|format| !format.layout.syntax.is_blank());
        }
        Ok(())
    }

    fn look_at_path(&mut self) -> Result<()> {
        let found = self.rotation.look().map_err(|error| self.partition.error(None, error))?;
        self.files.extend(found.into_iter().map(|(tail, mark)| Generation::new(tail, mark, None)));
        Ok(())
    }
}
