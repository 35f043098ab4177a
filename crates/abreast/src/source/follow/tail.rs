//! One file that is still being written, under whatever name it has by now.
//!
//! Its length cannot show that it was truncated and has grown again, so after every read its first bytes
//! and those before the place of reading are held against what they were.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::rotation::is_rotated_from;
use crate::base::locks::Shared;
use crate::base::storage::parent;
use crate::source::file::{FileId, FileStamp};

/// How many bytes are held against what they were, in each of the two places.
const WITNESS_BYTES: u64 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Growing,
    /// Another file has taken its place, so its end is final.
    Replaced,
    /// What had been read is no longer there.
    Truncated,
    /// No path leads to it any more.
    Gone,
}

#[derive(Debug)]
pub(crate) struct Tail {
    pub path: PathBuf,
    pub identity: FileId,
    pub stamp: FileStamp,
    pub changed_at: Instant,
    pub fate: Fate,
    stays_open: bool,
    file: Option<File>,
    position: u64,
    known_length: u64,
    witnesses: [Vec<u8>; 2],
}

/// The bytes at a file's start, and those before `position`.
fn witnesses(mut file: &File, position: u64) -> io::Result<[Vec<u8>; 2]> {
    let (length, mut witnesses) = (position.min(WITNESS_BYTES), [Vec::new(), Vec::new()]);
    for (bytes, start) in witnesses.iter_mut().zip([0, position - length]) {
        bytes.reserve(length as usize);
        file.seek(SeekFrom::Start(start))?;
        file.take(length).read_to_end(bytes)?;
    }
    Ok(witnesses)
}

/// The files in the directory of a path.
pub(crate) fn neighbours(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    parent(path).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Tail {
    pub fn open(path: &Path, position: u64, stays_open: bool) -> io::Result<Tail> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Tail {
            path: path.to_owned(),
            identity: FileId::new(path, &metadata),
            stamp: FileStamp::of(&metadata),
            changed_at: Instant::now(),
            fate: Fate::Growing,
            stays_open,
            position,
            known_length: metadata.len(),
            witnesses: witnesses(&file, position)?,
            file: stays_open.then_some(file),
        })
    }

    pub fn rewind(&mut self) {
        (self.position, self.witnesses) = Default::default();
    }

    /// The same file from its start. What this has open goes to that.
    pub fn anew(&mut self) -> Tail {
        let (path, identity, file) = (self.path.clone(), self.identity.clone(), self.file.take());
        Tail {
            path,
            identity,
            file,
            fate: Fate::Growing,
            position: 0,
            known_length: self.stamp.length,
            witnesses: Default::default(),
            ..*self
        }
    }

    /// Goes on in the copy that was made before the file was truncated, if there is one.
    pub fn move_to_copy(&mut self) {
        let copies =
            neighbours(&self.path).filter(|path| self.position > 0 && is_rotated_from(path, &self.path));
        let copies = copies.filter_map(|path| Tail::open(&path, self.position, self.stays_open).ok());
        let copy = { copies }.find(|copy| copy.witnesses == self.witnesses);
        if let Some(copy) = copy {
            *self = Tail { fate: Fate::Replaced, ..copy };
        }
    }

    /// Hands `work` the file. `None` if that has gone.
    fn with_file<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &File) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let is_it = |path: &PathBuf| FileId::of(path).as_ref() == Some(&self.identity);
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let Some(path) =
                    Some(self.path.clone()).filter(is_it).or_else(|| neighbours(&self.path).find(is_it))
                else {
                    self.fate = Fate::Gone;
                    return Ok(None);
                };
                self.path = path;
                match self.identity.open(&self.path) {
                    Ok(file) => file,
                    Err(error) if FileId::of(&self.path).as_ref() == Some(&self.identity) => {
                        return Err(error);
                    }
                    // It was renamed again just now.
                    Err(_) => return Ok(None),
                }
            }
        };
        let outcome = work(self, &file);
        self.file = self.stays_open.then_some(file);
        outcome.map(Some)
    }

    /// Returns whether the file has changed since the last look.
    pub fn look(&mut self) -> io::Result<bool> {
        if self.fate != Fate::Growing {
            return Ok(false);
        }
        let has_changed = self.with_file(|tail, file| {
            let metadata = file.metadata()?;
            if std::mem::replace(&mut tail.stamp, FileStamp::of(&metadata)) == tail.stamp {
                // Holding a deleted file open would keep its space from being freed.
                tail.stays_open &=
                    !(is_deleted(&metadata) && tail.position == metadata.len() && tail.is_cold());
                return Ok(false);
            }
            tail.changed_at = Instant::now();
            tail.check(file)?;
            if tail.fate != Fate::Truncated {
                tail.known_length = metadata.len();
            }
            Ok(true)
        })?;
        Ok(has_changed.unwrap_or(self.fate == Fate::Gone))
    }

    fn is_cold(&self) -> bool {
        self.changed_at.elapsed().as_secs() >= 60
    }

    fn check(&mut self, file: &File) -> io::Result<()> {
        if witnesses(file, self.position)? != self.witnesses {
            self.fate = Fate::Truncated;
        }
        Ok(())
    }

    /// How much more than has been read it had, at the last look before any truncation.
    pub fn unread(&self) -> u64 {
        self.known_length.saturating_sub(self.position)
    }

    fn read_from(&mut self, mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
        file.seek(SeekFrom::Start(self.position))?;
        let read = file.read(buffer)?;
        self.check(file)?;
        if self.fate == Fate::Truncated {
            return Ok(0);
        }
        let ([head, recent], most) = (&mut self.witnesses, WITNESS_BYTES as usize);
        head.extend(buffer[..read].iter().take(most - head.len()));
        recent.extend(&buffer[read.saturating_sub(most)..read]);
        recent.drain(..recent.len().saturating_sub(most));
        self.position += read as u64;
        Ok(read)
    }
}

#[cfg(unix)]
fn is_deleted(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(metadata) == 0
}

#[cfg(not(unix))]
fn is_deleted(_: &std::fs::Metadata) -> bool {
    false
}

/// A tail that its reader and its follower both have.
pub(crate) type SharedTail = Shared<Tail>;

/// It has an end only once it has been replaced. Otherwise it fails with `WouldBlock` there, so that half a line
/// is never taken for a record.
impl Read for SharedTail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut tail = self.lock();
        let read = match tail.fate {
            _ if buffer.is_empty() => return Ok(0),
            Fate::Growing | Fate::Replaced => tail.with_file(|tail, file| tail.read_from(file, buffer))?,
            Fate::Truncated | Fate::Gone => None,
        };
        read.filter(|&read| read > 0 || tail.fate == Fate::Replaced)
            .ok_or_else(|| io::ErrorKind::WouldBlock.into())
    }
}
