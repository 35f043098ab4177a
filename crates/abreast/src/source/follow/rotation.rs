//! Finds the files that a followed path leads to, one after another.
//!
//! A log can be rotated twice between two checks, or while the run is down. A file is then missed at the path. It is
//! found by its name, such as `app.log.1`, and by having been written later than the files that are known.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use abreast_core::Timestamp;

use super::known_files::SharedKnownFiles;
use super::tail::Tail;
use crate::base::storage::parent;
use crate::source::file::{FileId, FileStamp, Fingerprint, SharedFingerprint};

/// A missed file must have been written after the file that was found this many files ago. Comparing it with the
/// latest file would not work, since files that are rotated quickly can have the same modification time.
const REMEMBERED_FILES: usize = 16;

/// The paths of which `path` could be a rotated form. A rotated name is the whole original name, then a separator,
/// then a number or a date. For example, `app.log.1` and `app.log-20260301` both have the base `app.log`.
pub(crate) fn rotation_bases(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.match_indices(['.', '-', '_'])
        .filter(move |&(separator, _)| separator > 0 && is_number_or_date(&name[separator + 1..]))
        .map(move |(separator, _)| path.with_file_name(&name[..separator]))
}

fn is_number_or_date(suffix: &str) -> bool {
    suffix.starts_with(|first: char| first.is_ascii_digit())
        && suffix.chars().all(|character| character.is_ascii_digit() || ".-_:TZ".contains(character))
}

/// Whether the file name of `path` is a rotated form of the file name of `base`.
pub(crate) fn is_rotated_from(path: &Path, base: &Path) -> bool {
    rotation_bases(path).any(|candidate| candidate.file_name() == base.file_name())
}

/// The entries of the directory that contains `path`. Those that cannot be read are left out.
pub(crate) fn sibling_paths(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = parent(path).read_dir().into_iter().flatten();
    entries.filter_map(|entry| Some(entry.ok()?.path()))
}

/// A regular file as it was at one moment.
#[derive(PartialEq)]
pub(super) struct FileVersion {
    pub identity: FileId,
    stamp: FileStamp,
}

impl FileVersion {
    /// Returns `None` if the path does not lead to a regular file.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(FileVersion { identity: FileId::new(path, &metadata), stamp: FileStamp::of(&metadata) })
    }

    pub fn has_bytes(&self) -> bool {
        self.stamp.length > 0
    }
}

/// A file that the follower has yet to read.
pub(super) struct NewFile {
    pub tail: Tail,
    /// The fingerprint under which the file has been added to the side's known files.
    pub fingerprint: SharedFingerprint,
}

pub(super) struct RotationTracker {
    path: PathBuf,
    known: SharedKnownFiles,
    stays_open: bool,
    /// The file that the path led to at the last check.
    last_seen: Option<FileVersion>,
    /// Whether the follower has that file. If it has not, as with an empty file, each change is a reason to look again.
    is_last_seen_claimed: bool,
    /// The modification times that the last few files had when they were found, oldest first.
    modification_times: VecDeque<Option<Timestamp>>,
    /// Whether the path has been checked before, by this run or by an earlier one.
    has_checked: bool,
}

impl RotationTracker {
    /// `resumed` is the file that an earlier run was reading.
    pub fn new(
        path: &Path,
        known: &SharedKnownFiles,
        stays_open: bool,
        resumed: Option<&Fingerprint>,
    ) -> Self {
        RotationTracker {
            path: path.to_owned(),
            known: known.clone(),
            stays_open,
            last_seen: resumed.map(|file| FileVersion { identity: file.identity.clone(), stamp: file.stamp }),
            is_last_seen_claimed: false,
            modification_times: resumed.iter().map(|file| file.stamp.modified).collect(),
            has_checked: resumed.is_some(),
        }
    }

    /// Whether the path is itself a rotated form of a followed path, as `app.log.1` is of `app.log`. Any file that
    /// arrives here later has already been read there.
    pub fn is_archive(&self) -> bool {
        let known = self.known.lock();
        rotation_bases(&self.path).any(|base| known.is_followed(&base))
    }

    /// Returns the files that are new since the last check, oldest first.
    pub fn find_new_files(&mut self) -> io::Result<Vec<NewFile>> {
        let seen = FileVersion::at(&self.path);
        let is_same_file =
            seen.as_ref().map(|file| &file.identity) == self.last_seen.as_ref().map(|file| &file.identity);
        let is_first_check = !self.has_checked;
        self.has_checked = true;
        if !is_first_check {
            let has_nothing_new = is_same_file
                && (self.is_last_seen_claimed || seen == self.last_seen)
                && self.known.lock().is_followed(&self.path);
            if has_nothing_new || self.is_archive() {
                return Ok(Vec::new());
            }
        }

        // The path is opened before the directory is searched, so that a file which is rotated meanwhile is not lost.
        let has_bytes = seen.as_ref().is_some_and(FileVersion::has_bytes);
        let current = if has_bytes { self.open_if_present(&self.path)? } else { None };
        let mut tails = if is_first_check || is_same_file {
            Vec::new()
        } else {
            self.open_missed_files(current.as_ref())?
        };
        self.last_seen = match &current {
            Some(tail) => Some(FileVersion { identity: tail.identity.clone(), stamp: tail.stamp }),
            None => seen,
        };
        self.is_last_seen_claimed = false;
        tails.extend(current);
        Ok(self.claim_unknown_files(tails))
    }

    /// Adds the files that the side does not know yet to its known files, and returns them.
    fn claim_unknown_files(&mut self, tails: Vec<Tail>) -> Vec<NewFile> {
        // The lock is held throughout, so that the directory watcher cannot take one of the files for a new partition.
        let shared_known = self.known.clone();
        let mut known = shared_known.lock();
        known.set_file_at(&self.path, self.last_seen.as_ref().map(|file| file.identity.clone()));
        let mut claimed = Vec::new();
        for tail in tails {
            if known.contains(&tail.path, &tail.identity) {
                continue;
            }
            self.mark_claimed(&tail.identity);
            self.modification_times.push_back(tail.stamp.modified);
            let fingerprint = SharedFingerprint::new(Fingerprint::new(tail.identity.clone(), tail.stamp));
            known.add(&self.path, &fingerprint);
            claimed.push(NewFile { tail, fingerprint });
        }
        if self.modification_times.is_empty() {
            // With no file to compare with, a missed file is one that is written from now on.
            self.modification_times.push_back(Some(SystemTime::now().into()));
        }
        let excess = self.modification_times.len().saturating_sub(REMEMBERED_FILES);
        self.modification_times.drain(..excess);
        claimed
    }

    /// Records that the follower has this file, in case it is the one at the path.
    pub fn mark_claimed(&mut self, identity: &FileId) {
        if self.last_seen.as_ref().is_some_and(|file| file.identity == *identity) {
            self.is_last_seen_claimed = true;
        }
    }

    fn open_if_present(&self, path: &Path) -> io::Result<Option<Tail>> {
        match Tail::open(path, 0, self.stays_open) {
            Ok(tail) => Ok(Some(tail)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Opens the files that came to the path and were rotated away between two checks, oldest first. `current` is the
    /// file that is at the path now.
    fn open_missed_files(&self, current: Option<&Tail>) -> io::Result<Vec<Tail>> {
        let mut tails = Vec::new();
        for path in sibling_paths(&self.path) {
            if is_rotated_from(&path, &self.path) && self.is_missed_file(&path, current) {
                tails.extend(self.open_if_present(&path)?);
            }
        }
        // Of two files with the same times, the one with the higher number is the older, as logrotate names them.
        let times = |tail: &Tail| (tail.identity.born, tail.stamp.modified);
        tails.sort_by(|one, other| times(one).cmp(&times(other)).then(other.path.cmp(&one.path)));
        Ok(tails)
    }

    fn is_missed_file(&self, path: &Path, current: Option<&Tail>) -> bool {
        let Some(FileVersion { identity, stamp }) = FileVersion::at(path).filter(FileVersion::has_bytes)
        else {
            return false;
        };
        let is_recent = self.modification_times.front().is_some_and(|&oldest| stamp.modified > oldest);
        let precedes_current =
            current.is_none_or(|tail| tail.identity != identity && identity.born <= tail.identity.born);
        is_recent && precedes_current && !self.known.lock().contains(path, &identity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_name_has_a_number_or_a_date_after_the_whole_name() {
        let is_rotated = |name: &str| is_rotated_from(Path::new(name), Path::new("logs/app.log"));
        for name in ["app.log.1", "logs/app.log-20260301", "app.log.2026-03-01_09"] {
            assert!(is_rotated(name), "{name}");
        }
        for name in ["app.log", "app.log.1.gz", "app.log2", "app.log.", "app.1.log", "app.log.bak"] {
            assert!(!is_rotated(name), "{name}");
        }
    }
}
