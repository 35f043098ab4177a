//! A state that a group shares, or that is in S3, as a whole.

use std::path::{Path, PathBuf};

use abreast::{Checkpoint, Error, OpenRecord, Tasks};
use tempfile::TempDir;

use super::charter::CHARTER;
use super::{Charter, Location};
use crate::Result;

/// The last checkpoints of a state that a group shares, or that is in S3: what `abreast state` shows.
#[derive(Debug)]
pub struct SharedState {
    path: PathBuf,
    /// It has a copy of each checkpoint, since a worker may remove them at any time.
    _folder: TempDir,
    copies: Vec<PathBuf>,
    count: u32,
}

impl SharedState {
    /// `None` for the directory of a single process, which [`Checkpoint::open`] reads.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        if !Location::is_remote(path) && !path.join(CHARTER).exists() {
            return Ok(None);
        }
        Self::read(&Location::open(path)?, &std::env::temp_dir(), 0).map(Some)
    }

    /// A group is known to have at least so many `tasks`.
    pub(crate) fn read(location: &Location, temp_dir: &Path, tasks: u32) -> Result<Self> {
        let count = Charter::read(location)?.map(|charter| charter.known_tasks(location)).transpose()?;
        let count = count.map(|known| known.max(tasks));
        let (folder, mut copies) =
            (location.at("make a temporary directory", tempfile::tempdir_in(temp_dir))?, Vec::new());
        for task in count.map_or(vec![None], |count| (0..count).map(Some).collect()) {
            let copy = folder.path().join(copies.len().to_string());
            copies.extend(location.snapshots(task).get_last(&copy)?.then_some(copy));
        }
        Ok(SharedState { path: location.path.clone(), _folder: folder, copies, count: count.unwrap_or(1) })
    }

    pub(super) fn checkpoints(&self) -> impl Iterator<Item = Result<Checkpoint>> + '_ {
        self.copies.iter().filter_map(|copy| Checkpoint::open_file(&self.path, copy).transpose())
    }

    /// Its checkpoints, added up. Fails if it has none yet.
    pub fn tasks(&self) -> Result<Tasks, Error> {
        self.begun_tasks()?.ok_or_else(|| super::refusal(&self.path, "it has no checkpoint yet"))
    }

    pub(crate) fn begun_tasks(&self) -> Result<Option<Tasks>> {
        let mut checkpoints = self.checkpoints();
        let Some(first) = checkpoints.next().transpose()? else { return Ok(None) };
        let mut tasks = Tasks::new(first, self.count);
        checkpoints.try_for_each(|checkpoint| tasks.add(checkpoint?)).map(|()| Some(tasks))
    }

    /// The records that it holds, task by task.
    pub fn records(&self) -> impl Iterator<Item = Result<OpenRecord, Error>> + '_ {
        self.checkpoints().flat_map(|checkpoint| {
            let (records, failure) = checkpoint
                .map_or_else(|error| (None, Some(Err(error))), |found| (Some(found.into_records()), None));
            records.into_iter().flatten().chain(failure)
        })
    }
}
