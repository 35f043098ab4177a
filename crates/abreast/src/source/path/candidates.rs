//! The files that are there now, among which a resumed run looks for those that its state knows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::base::storage::{absolute, parent};
use crate::source::checksum::MIN_BYTES_TO_RECOGNISE;
use crate::source::file::{FileId, Fingerprint};
use crate::source::follow::{is_rotated_from, sibling_paths};
use crate::source::partition::Partition;
use crate::source::resume::SavedPartition;

/// Once this much of a followed file has been read, its identity and its first bytes are enough to recognise it.
/// Reading it all again would delay each restart.
const MAX_CHECKED_BYTES: u64 = 256 << 20;

pub(crate) struct CandidateFiles {
    /// The listed files. A slot is emptied when its file is matched with a known partition.
    unmatched: Vec<Option<Partition>>,
    index_by_name: HashMap<String, usize>,
    /// The files of each directory that has been searched.
    directories: HashMap<PathBuf, Vec<(PathBuf, FileId)>>,
}

/// Zero if there is no such file.
pub(crate) fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl CandidateFiles {
    pub fn new(listed: Vec<Partition>) -> Self {
        let index_by_name =
            listed.iter().enumerate().map(|(index, each)| (each.name.clone(), index)).collect();
        let unmatched = listed.into_iter().map(Some).collect();
        CandidateFiles { unmatched, index_by_name, directories: HashMap::new() }
    }

    pub fn into_unmatched(self) -> Vec<Partition> {
        self.unmatched.into_iter().flatten().collect()
    }

    /// Whether a file with this partition's name was listed, matched or not.
    pub fn has_name_of(&self, saved: &SavedPartition) -> bool {
        self.index_by_name.contains_key(&saved.name)
    }

    /// Takes the file with this partition's name, if it passes the test.
    pub fn take_named(&mut self, saved: &SavedPartition, test: impl Fn(&Path) -> bool) -> Option<Partition> {
        let index = *self.index_by_name.get(&saved.name)?;
        self.unmatched[index].take_if(|named| test(&named.path))
    }

    /// Removes the empty slots, which speeds up later searches. No file can be taken by its name afterwards.
    pub fn compact(&mut self) {
        self.unmatched.retain(Option::is_some);
    }

    /// Takes a file of at least `min_length` bytes that begins with what was read. That is the same file under
    /// another name, or a copy of it.
    pub fn take_alike(
        &mut self,
        saved: &SavedPartition,
        read: &Fingerprint,
        min_length: u64,
    ) -> Option<Partition> {
        let saved_path = Path::new(&saved.name);
        let is_alike = |candidate: &mut Partition| {
            let length = length_of(&candidate.path);
            let may_be_copy = || {
                length == read.known_length()
                    || read.bytes_read() >= MIN_BYTES_TO_RECOGNISE
                    || absolute(&candidate.path) == absolute(saved_path)
                    || is_rotated_from(&candidate.path, saved_path)
            };
            let is_same_file = candidate.file_id.as_ref() == Some(&read.identity);
            length >= min_length
                && (is_same_file || (read.has_records && may_be_copy()))
                && read.is_start_of(&candidate.path)
        };
        self.unmatched.iter_mut().find_map(|slot| slot.take_if(is_alike))
    }

    /// Finds a file that used to be at `path`, either there or elsewhere in that directory. It need not be listed.
    pub fn locate(&mut self, read: &Fingerprint, path: &Path) -> Option<PathBuf> {
        let has_content = |path: &Path| match read.bytes_read() {
            0 => read.is_at(path),
            MAX_CHECKED_BYTES.. => read.is_at(path) || read.is_start_of(path),
            _ => read.is_start_of(path),
        };
        if has_content(path) {
            return Some(path.to_owned());
        }
        let list =
            || sibling_paths(path).filter_map(|each| Some((each.clone(), FileId::of(&each)?))).collect();
        let directory = self.directories.entry(parent(path).to_owned()).or_insert_with(list);
        let mut renamed = directory.iter().filter(|(_, identity)| *identity == read.identity);
        let mut found = renamed.find(|(each, _)| has_content(each));
        // Rotation by copying and truncating leaves the path in place, and the content in a new file.
        if found.is_none() && read.has_records && path.exists() {
            found = directory.iter().find(|(each, _)| has_content(each));
        }
        found.map(|(path, _)| path.clone())
    }
}
