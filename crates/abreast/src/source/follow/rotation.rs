//! Finds the files that a followed path leads to, one after another.
//!
//! A log can be rotated twice between two looks, or while the run is down. The file in between is then
//! found by its name, such as `app.log.1`, and by having been written later than those that are known.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use abreast_core::Timestamp;

use super::tail::{Tail, neighbours};
use super::watcher::SharedKnownFiles;
use crate::source::file::{FileId, FileStamp, Fingerprint, SharedFingerprint};

/// A file in between was written after the one that was found this many files ago. The last one would not do,
/// since files that are rotated quickly can have the same time.
const REMEMBERED: usize = 16;

/// The paths of which this could be a rotated form: those that it has a separator and a number or a date after.
pub(crate) fn bases(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_suffix = |suffix: &str| {
        suffix.starts_with(|first: char| first.is_ascii_digit())
            && suffix.chars().all(|each| each.is_ascii_digit() || ".-_:TZ".contains(each))
    };
    let cuts =
        name.match_indices(['.', '-', '_']).filter(move |&(at, _)| at > 0 && is_suffix(&name[at + 1..]));
    cuts.map(move |(at, _)| path.with_file_name(&name[..at]))
}

pub(crate) fn is_rotated_from(path: &Path, base: &Path) -> bool {
    bases(path).any(|each| each.file_name() == base.file_name())
}

pub(crate) struct Rotation {
    path: PathBuf,
    known: SharedKnownFiles,
    stays_open: bool,
    /// What the path led to at the last look, and whether that has been taken on.
    last_seen: Option<(FileId, FileStamp, bool)>,
    /// When each of the last few files had been written as it was found.
    written: VecDeque<Option<Timestamp>>,
    has_looked: bool,
}

impl Rotation {
    /// `resumed` is the file that an earlier run was at.
    pub fn new(
        path: &Path,
        known: &SharedKnownFiles,
        stays_open: bool,
        resumed: Option<&Fingerprint>,
    ) -> Self {
        Rotation {
            path: path.to_owned(),
            known: known.clone(),
            stays_open,
            last_seen: resumed.map(|mark| (mark.identity.clone(), mark.stamp, false)),
            written: resumed.map(|mark| mark.stamp.modified).into_iter().collect(),
            has_looked: resumed.is_some(),
        }
    }

    /// Whether it is itself a rotated form of a path that is followed, so that whatever it comes to hold has been read there.
    pub fn is_archive(&self) -> bool {
        let known = self.known.lock();
        bases(&self.path).any(|base| known.at_paths.contains_key(&base))
    }

    /// The files that are new since the last look, oldest first, each with a mark that the side knows it by.
    pub fn look(&mut self) -> io::Result<Vec<(Tail, SharedFingerprint)>> {
        let metadata = self.path.metadata().ok().filter(|file| file.is_file());
        let seen = metadata.map(|file| (FileId::new(&self.path, &file), FileStamp::of(&file)));
        let is_same = seen.as_ref().map(|seen| &seen.0) == self.last_seen.as_ref().map(|last| &last.0);
        let is_settled =
            self.last_seen.as_ref().zip(seen.as_ref()).is_none_or(|(last, seen)| last.2 || last.1 == seen.1);
        let is_first = !std::mem::replace(&mut self.has_looked, true);
        let is_registered = || self.known.lock().at_paths.contains_key(&self.path);
        if !is_first && ((is_same && is_settled && is_registered()) || self.is_archive()) {
            return Ok(Vec::new());
        }
        // The path is opened first, so that a file which is rotated meanwhile is not missed.
        let current = seen
            .iter()
            .filter(|(_, stamp)| stamp.length > 0)
            .find_map(|_| self.open(&self.path).transpose())
            .transpose()?;
        let mut tails = if is_first || is_same { Vec::new() } else { self.in_between(current.as_ref())? };
        self.last_seen = current
            .as_ref()
            .map(|tail| (tail.identity.clone(), tail.stamp))
            .or(seen)
            .map(|(identity, stamp)| (identity, stamp, false));
        tails.extend(current);

        let (mut known, mut found) = (self.known.lock(), Vec::new());
        known.at_paths.insert(self.path.clone(), self.last_seen.as_ref().map(|last| last.0.clone()));
        for tail in tails {
            if known.has(&tail.path, &tail.identity) {
                continue;
            }
            self.last_seen.iter_mut().for_each(|last| last.2 |= last.0 == tail.identity);
            self.written.push_back(tail.stamp.modified);
            let mark = SharedFingerprint::new(Fingerprint::new(tail.identity.clone(), tail.stamp));
            known.add(&self.path, &mark);
            found.push((tail, mark));
        }
        self.written.extend(self.written.is_empty().then(|| Some(SystemTime::now().into())));
        self.written.drain(..self.written.len().saturating_sub(REMEMBERED));
        Ok(found)
    }

    /// Says that the file at the path is being read already.
    pub fn note_taken(&mut self, identity: &FileId) {
        self.last_seen.iter_mut().for_each(|last| last.2 |= last.0 == *identity);
    }

    fn open(&self, path: &Path) -> io::Result<Option<Tail>> {
        match Tail::open(path, 0, self.stays_open) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            tail => tail.map(Some),
        }
    }

    fn in_between(&self, current: Option<&Tail>) -> io::Result<Vec<Tail>> {
        let age = |identity: &FileId, stamp: FileStamp| (identity.born, stamp.modified);
        let is_between = |path: &PathBuf| {
            let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
                return false;
            };
            let (identity, stamp) = (FileId::new(path, &file), FileStamp::of(&file));
            self.written.front().is_some_and(|&since| stamp.modified > since)
                && current.is_none_or(|tail| tail.identity != identity && identity.born <= tail.identity.born)
                && !self.known.lock().has(path, &identity)
        };
        let paths =
            neighbours(&self.path).filter(|path| is_rotated_from(path, &self.path)).filter(is_between);
        let mut tails =
            paths.filter_map(|path| self.open(&path).transpose()).collect::<io::Result<Vec<_>>>()?;
        // Of two with the same times, the one with the higher number is the older, as logrotate has it.
        tails.sort_by(|one, other| {
            age(&one.identity, one.stamp)
                .cmp(&age(&other.identity, other.stamp))
                .then(other.path.cmp(&one.path))
        });
        Ok(tails)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_name_has_a_number_or_a_date_after_the_whole_name() {
        let is_rotated = |name: &&str| is_rotated_from(Path::new(name), Path::new("logs/app.log"));
        assert!(["app.log.1", "logs/app.log-20260301", "app.log.2026-03-01_09"].iter().all(is_rotated));
        assert!(
            !["app.log", "app.log.1.gz", "app.log2", "app.log.", "app.1.log", "app.log.bak"]
                .iter()
                .any(is_rotated)
        );
    }
}
