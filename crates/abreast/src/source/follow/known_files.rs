//! Remembers the files that one side has read, so that none is read again after it is renamed or copied.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use super::rotation::rotation_bases;
use crate::base::locks::Shared;
use crate::source::file::{FileId, MAX_FORMER, SharedFingerprint};

/// The files that one side has read, or is about to read.
#[derive(Debug, Default)]
pub(crate) struct KnownFiles {
    by_identity: HashMap<FileId, SharedFingerprint>,
    /// The latest files of each partition, oldest first, by the partition's path.
    by_partition: HashMap<PathBuf, VecDeque<SharedFingerprint>>,
    /// The file that each followed path led to when its follower last checked.
    followed_paths: HashMap<PathBuf, Option<FileId>>,
}

/// All the followers of a side, and its directory watcher, use the same [`KnownFiles`].
pub(crate) type SharedKnownFiles = Shared<KnownFiles>;

impl KnownFiles {
    /// Adds a file to the partition with this path. Beyond [`MAX_FORMER`] files, the partition's oldest is forgotten.
    pub fn add(&mut self, partition: &Path, fingerprint: &SharedFingerprint) {
        self.by_identity.insert(fingerprint.lock().identity.clone(), fingerprint.clone());
        let files = self.by_partition.entry(partition.to_owned()).or_default();
        files.push_back(fingerprint.clone());
        if files.len() > MAX_FORMER
            && let Some(oldest) = files.pop_front()
        {
            let identity = oldest.lock().identity.clone();
            // A file that has been truncated is in the list more than once.
            if !files.iter().any(|file| file.lock().identity == identity) {
                self.by_identity.remove(&identity);
            }
        }
    }

    /// Whether a path leads to a known file, or to a rotated copy of one.
    pub(super) fn contains(&self, path: &Path, identity: &FileId) -> bool {
        let is_known_file = self.by_identity.get(identity).is_some_and(|file| file.lock().is_at(path));
        is_known_file || self.is_rotated_copy(path)
    }

    /// Whether a path has a rotated form of a partition's name, and begins as one of that partition's files does.
    fn is_rotated_copy(&self, path: &Path) -> bool {
        for base in rotation_bases(path) {
            // A listing of the working directory has `./app.log.1`, where the partition may be `app.log`.
            let files =
                self.by_partition.get(&base).or_else(|| self.by_partition.get(base.strip_prefix(".").ok()?));
            let Some(files) = files else { continue };
            for file in files {
                let original = file.lock().clone();
                if original.has_records && original.has_head_of(path) {
                    return true;
                }
            }
        }
        false
    }

    /// Records which file a follower has just found at its path, if any.
    pub(super) fn set_file_at(&mut self, followed_path: &Path, identity: Option<FileId>) {
        self.followed_paths.insert(followed_path.to_owned(), identity);
    }

    pub(super) fn is_followed(&self, path: &Path) -> bool {
        self.followed_paths.contains_key(path)
    }

    /// Whether a path, such as `app.log.1`, is a rotated form of a followed path whose follower has not noticed the
    /// latest rotation yet. That follower may still claim the file.
    pub(super) fn may_be_claimed_by_follower(&self, path: &Path) -> bool {
        rotation_bases(path).any(|base| {
            self.followed_paths.get(&base).is_some_and(|last_seen| *last_seen != FileId::of(&base))
        })
    }
}
