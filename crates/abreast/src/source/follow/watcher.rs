//! Finds the files that appear in a followed directory or pattern, and tells them from those that a side
//! has read already under another name.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::FollowedOrigin;
use super::rotation::bases;
use crate::base::error::{ErrorKind, Result};
use crate::base::locks::Shared;
use crate::source::file::{FileId, FileStamp, MAX_FORMER, SharedFingerprint};
use crate::source::input::SideInput;
use crate::source::interface::Watcher;
use crate::source::partition::Partition;
use crate::source::path::paths;

/// The wait between two listings: at least, and for each file that they have.
const LEAST_INTERVAL: Duration = Duration::from_millis(40);
const INTERVAL_PER_FILE: Duration = Duration::from_micros(800);

/// The files that one side has read, or is about to.
#[derive(Debug, Default)]
pub(crate) struct KnownFiles {
    by_identity: HashMap<FileId, SharedFingerprint>,
    by_partition: HashMap<PathBuf, VecDeque<SharedFingerprint>>,
    /// What each followed path led to when it was last looked at.
    pub at_paths: HashMap<PathBuf, Option<FileId>>,
}

impl KnownFiles {
    /// Notes a file of the partition with this path.
    pub fn add(&mut self, partition: &Path, mark: &SharedFingerprint) {
        self.by_identity.insert(mark.lock().identity.clone(), mark.clone());
        let marks = self.by_partition.entry(partition.to_owned()).or_default();
        marks.push_back(mark.clone());
        if marks.len() > MAX_FORMER
            && let Some(oldest) = marks.pop_front().map(|oldest| oldest.lock().identity.clone())
            && !marks.iter().any(|mark| mark.lock().identity == oldest)
        {
            self.by_identity.remove(&oldest);
        }
    }

    /// Whether a path leads to one of them, or to a copy with a rotated form of its partition's name.
    pub fn has(&self, path: &Path, identity: &FileId) -> bool {
        let namesakes = bases(path).filter_map(|base| {
            self.by_partition.get(&base).or_else(|| self.by_partition.get(base.strip_prefix(".").ok()?))
        });
        let mut originals = namesakes.flatten().map(|mark| mark.lock().clone());
        self.by_identity.get(identity).is_some_and(|mark| mark.lock().is_at(path))
            || originals.any(|mark| mark.has_records && mark.has_head_of(path))
    }

    /// Whether a path is a rotated form of one whose follower has yet to see that, and may then take it on.
    fn may_be_taken_on(&self, path: &Path) -> bool {
        bases(path).any(|base| self.at_paths.get(&base).is_some_and(|seen| *seen != FileId::of(&base)))
    }
}

pub(crate) type SharedKnownFiles = Shared<KnownFiles>;

pub(crate) struct DirectoryWatcher {
    input: Arc<SideInput>,
    known: SharedKnownFiles,
    followed: HashSet<PathBuf>,
    /// The paths that were no new files at the last look, as they were then.
    passed_over: HashMap<PathBuf, (FileId, FileStamp)>,
    due: Instant,
}

impl Watcher for DirectoryWatcher {
    fn look(&mut self) -> Result<Vec<Partition>> {
        let mut found = Vec::new();
        let listed = self.find_new(&mut found)?;
        self.due = Instant::now() + LEAST_INTERVAL.max(listed as u32 * INTERVAL_PER_FILE);
        Ok(found)
    }

    fn due(&self) -> Instant {
        self.due
    }
}

impl DirectoryWatcher {
    pub fn new(input: &Arc<SideInput>, known: &SharedKnownFiles, partitions: &[&Partition]) -> Self {
        let live = partitions.iter().filter(|partition| partition.is_live());
        DirectoryWatcher {
            input: Arc::clone(input),
            known: known.clone(),
            followed: live.map(|partition| partition.path.clone()).collect(),
            passed_over: HashMap::new(),
            due: Instant::now(),
        }
    }

    /// Returns how many files the location has.
    fn find_new(&mut self, found: &mut Vec<Partition>) -> Result<usize> {
        let location = &self.input.request.input.location;
        let paths = match paths(location) {
            // A directory below it was removed while it was listed.
            Err(problem) if problem.kind() == io::ErrorKind::NotFound => return Ok(0),
            paths => paths.map_err(|problem| self.input.error(ErrorKind::Input, problem))?,
        };
        let (passed_over, listed) = (std::mem::take(&mut self.passed_over), paths.len());
        for path in paths {
            if self.followed.contains(&path) || self.known.lock().may_be_taken_on(&path) {
                continue;
            }
            // An empty file cannot be told from a copy that is about to be made.
            let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
                continue;
            };
            let seen = (FileId::new(&path, &file), FileStamp::of(&file));
            if passed_over.get(&path) == Some(&seen) || self.known.lock().has(&path, &seen.0) {
                self.passed_over.insert(path, seen);
            } else {
                self.followed.insert(path.clone());
                found.push(Partition::new(&self.input, path, FollowedOrigin::new(&self.known)));
            }
        }
        Ok(listed)
    }
}
