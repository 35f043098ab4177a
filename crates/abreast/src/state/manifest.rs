//! What a checkpoint says of its run, whichever command that is.

use std::collections::BTreeMap;
use std::path::Path;

use abreast_core::{Side, Sides, Timestamp};
use serde::{Deserialize, Serialize};

use super::settings::StoredSettings;
use crate::base::storage::absolute;
use crate::sink::FileLengths;
use crate::source::SavedPartition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    Running,
    /// The run has finished, and left what was not due for the next.
    Kept,
    Ended,
}

/// A path that a later run may spell in the same way from elsewhere, or in another way from here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredPath {
    pub given: String,
    absolute: String,
}

impl StoredPath {
    pub fn new(path: &Path) -> Self {
        let text =
            |path: &Path| path.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned();
        StoredPath { given: text(path), absolute: text(&absolute(path)) }
    }

    pub fn are_same(one: Option<&StoredPath>, other: Option<&StoredPath>) -> bool {
        match (one, other) {
            (Some(one), Some(other)) => one.given == other.given || one.absolute == other.absolute,
            (one, other) => one.is_none() && other.is_none(),
        }
    }
}

/// How much has been written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outputs {
    /// In `--out`.
    pub files: FileLengths,
    /// For each of those, CRC-32 of its last KiB.
    pub endings: BTreeMap<String, u32>,
    /// In the state: rows that become Parquet when the run ends.
    pub staged: FileLengths,
    pub clock_log: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub command: String,
    pub settings: StoredSettings,
    pub written_at: Timestamp,
    pub phase: Phase,
    /// Whether the run was open to files that it did not begin with.
    pub takes_new_files: bool,
    pub out: Option<StoredPath>,
    pub clock_log: Option<StoredPath>,
    pub outputs: Outputs,
    /// Which sides can have no more records.
    pub is_closed: Sides<bool>,
    /// Which sides' files run beside each other in time, each to be continued by one of the next run's.
    pub is_parallel: Sides<bool>,
    pub partitions: Vec<SavedPartition>,
}

impl Manifest {
    /// `--out`, as the run spelled it.
    pub(crate) fn out_directory(&self) -> Option<&Path> {
        self.out.as_ref().map(|out| Path::new(&out.given))
    }

    /// For each partition of a topic: its side, its number and the offset that comes next.
    pub(crate) fn offsets(&self) -> Vec<(Side, u32, u64)> {
        let to_commit = |saved: &SavedPartition| {
            let (partition, next) = saved.position.offset_to_commit()?;
            Some((saved.side, partition, next))
        };
        self.partitions.iter().filter_map(to_commit).collect()
    }

    /// Whether nothing has been taken from any input.
    pub(crate) fn is_blank(&self) -> bool {
        self.phase == Phase::Running && self.partitions.iter().all(|each| !each.position.has_begun())
    }
}
