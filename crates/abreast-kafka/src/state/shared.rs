//! A state that a group shares, or that is in S3, as a whole.

use std::path::{Path, PathBuf};

use abreast::{Checkpoint, Error, OpenRecord, Tasks};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Location;
use crate::Result;

const CHARTER: &str = "group.json";
const FORMAT: u32 = 1;

/// What the first worker of a group writes down for the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    format: u32,
    pub group: String,
    /// By this, workers find out that they have different states.
    pub id: String,
    /// How many there were at first.
    pub tasks: u32,
}

impl Charter {
    fn read(location: &Location) -> Result<Option<Charter>> {
        if !location.at("list it", location.vault.list(""))?.iter().any(|name| name == CHARTER) {
            return Ok(None);
        }
        let read = tempfile::NamedTempFile::new().and_then(|file| {
            location.vault.get(CHARTER, file.path()).and_then(|()| std::fs::read(file.path()))
        });
        match serde_json::from_slice::<Charter>(&location.at(&format!("read its {CHARTER}"), read)?) {
            Ok(charter) if charter.format > FORMAT => {
                Err(location.refusal("a later release has written it; use that one"))
            }
            charter => charter
                .map(Some)
                .map_err(|cause| location.refusal(format!("its {CHARTER} is damaged: {cause}"))),
        }
    }

    /// That of the state, which is made if need be. Fails if the state is another group's, or no group's.
    pub fn settle(location: &Location, group: &str, tasks: u32) -> Result<Charter> {
        let names = location.at("list it", location.vault.list(""))?;
        if names.iter().any(|name| matches!(name.as_str(), "checkpoint" | "snapshots")) {
            return Err(location.refusal("it is the state of a single process, so a group needs another"));
        }
        let new = Charter {
            format: FORMAT,
            group: group.to_owned(),
            id: format!("{:016x}", fastrand::u64(..)),
            tasks,
        };
        let json = serde_json::to_string(&new).expect("it has only names and numbers") + "\n";
        location.at(&format!("write its {CHARTER}"), location.vault.put_new(CHARTER, json.as_bytes()))?;
        match Charter::read(location)?.unwrap_or(new) {
            charter if charter.group != group => {
                Err(location.refusal(format!("it is the state of --group {}", charter.group)))
            }
            charter => Ok(charter),
        }
    }

    /// Fails if the state is a group's.
    pub fn refuse(location: &Location) -> Result<()> {
        let refusal = |charter: Charter| {
            location.refusal(format!("it is the state of --group {}, which this run lacks", charter.group))
        };
        Charter::read(location)?.map(refusal).map_or(Ok(()), Err)
    }
}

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
        let names = location.at("list it", location.vault.list(""))?;
        let begun =
            names.iter().filter_map(|name| name.strip_prefix("task-")?.parse::<u32>().ok()?.checked_add(1));
        let count = Charter::read(location)?.map(|charter| begun.fold(charter.tasks.max(tasks), u32::max));
        let (folder, mut copies) =
            (location.at("make a temporary directory", tempfile::tempdir_in(temp_dir))?, Vec::new());
        for task in count.map_or(vec![None], |count| (0..count).map(Some).collect()) {
            let copy = folder.path().join(copies.len().to_string());
            copies.extend(location.snapshots(task).get_last(&copy)?.then_some(copy));
        }
        Ok(SharedState { path: location.path.clone(), _folder: folder, copies, count: count.unwrap_or(1) })
    }

    fn checkpoints(&self) -> impl Iterator<Item = Result<Checkpoint>> + '_ {
        self.copies.iter().filter_map(|copy| Checkpoint::open_file(&self.path, copy).transpose())
    }

    /// Its checkpoints, added up. Fails if it has none yet.
    pub fn tasks(&self) -> Result<Tasks, Error> {
        let mut checkpoints = self.checkpoints();
        let first =
            checkpoints.next().ok_or_else(|| super::refusal(&self.path, "it has no checkpoint yet"))??;
        let mut tasks = Tasks::new(first, self.count);
        checkpoints.try_for_each(|checkpoint| tasks.add(checkpoint?)).map(|()| tasks)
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
