//! The files that are there now, and which of them a state knows by what it has read of one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::base::storage::{absolute, parent};
use crate::source::file::{FileId, Fingerprint};
use crate::source::follow::{is_rotated_from, neighbours};
use crate::source::partition::Partition;
use crate::source::resume::SavedPartition;

/// A followed file that is still in its place is not read again to check more than this much of it.
const MAX_CHECKED: u64 = 256 << 20;

/// A longer file that begins with this much of another is taken to be that one, grown. With less, it could
/// well have the same first records.
const LEAST_TELLING: u64 = 1 << 10;

pub(crate) struct Found {
    /// Those of the inputs that have not been given their place.
    pub all: Vec<Option<Partition>>,
    by_name: HashMap<String, usize>,
    /// The files of the directories that have been searched.
    directories: HashMap<PathBuf, Vec<(PathBuf, FileId)>>,
}

pub(crate) fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Found {
    pub fn new(all: Vec<Partition>) -> Self {
        let by_name = all.iter().enumerate().map(|(number, each)| (each.name.clone(), number)).collect();
        Found { all: all.into_iter().map(Some).collect(), by_name, directories: HashMap::new() }
    }

    pub fn has_name_of(&self, saved: &SavedPartition) -> bool {
        self.by_name.contains_key(&saved.name)
    }

    pub fn take_named(&mut self, saved: &SavedPartition, is_it: impl Fn(&Path) -> bool) -> Option<Partition> {
        self.all[*self.by_name.get(&saved.name)?].take_if(|named| is_it(&named.path))
    }

    /// Drops the places that have been emptied, once no more is taken by name.
    pub fn close_up(&mut self) {
        self.all.retain(Option::is_some);
    }

    /// An input that has what was read of a file, and at least so many bytes: the file under another name, or a copy.
    pub fn take_alike(
        &mut self,
        saved: &SavedPartition,
        mark: &Fingerprint,
        least_length: u64,
    ) -> Option<Partition> {
        let name = Path::new(&saved.name);
        let may_be = |each: &Partition, length: u64| {
            let is_namesake = || absolute(&each.path) == absolute(name) || is_rotated_from(&each.path, name);
            let is_copy =
                length == mark.stamp.length.max(mark.length) || mark.length >= LEAST_TELLING || is_namesake();
            length >= least_length
                && (each.file_id.as_ref() == Some(&mark.identity) || (mark.has_records && is_copy))
        };
        let is_it = |each: &Partition| may_be(each, length_of(&each.path)) && mark.is_start_of(&each.path);
        self.all.iter_mut().find_map(|each| each.take_if(|each| is_it(each)))
    }

    /// Where a file is that was at this path: there, or beside that.
    pub fn locate(&mut self, mark: &Fingerprint, path: &Path) -> Option<PathBuf> {
        let is_it = |path: &Path| match mark.length {
            0 | MAX_CHECKED.. if mark.is_at(path) => true,
            length => length > 0 && mark.is_start_of(path),
        };
        if is_it(path) {
            return Some(path.to_owned());
        }
        let list = || neighbours(path).filter_map(|each| Some((each.clone(), FileId::of(&each)?))).collect();
        let beside = self.directories.entry(parent(path).to_owned()).or_insert_with(list);
        let renamed = beside.iter().filter(|(_, identity)| *identity == mark.identity);
        let copies = beside.iter().take(if mark.has_records && path.exists() { usize::MAX } else { 0 });
        renamed.chain(copies).map(|(each, _)| each).find(|each| is_it(each)).cloned()
    }
}
