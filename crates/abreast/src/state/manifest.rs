//! The manifest, which is the first frame of a checkpoint. It describes the run in the same way for every command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abreast_core::{Side, Sides, Timestamp};
use serde::{Deserialize, Serialize};

use super::settings::StoredSettings;
use crate::base::storage::absolute;
use crate::sink::FileLengths;
use crate::source::SavedPartition;

/// How far the run had got when it took the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// The run has not finished. It is still running, was stopped, or has crashed.
    Running,
    /// The run has finished with `--at-end keep`, and has left its open records for the next run.
    Kept,
    /// The run has finished for good.
    Ended,
}

/// A path, both as it was given and in its absolute form. A later run has the same path if either form agrees. So it
/// may say `out` again after the whole directory has been moved, or name the same place from another directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredPath {
    pub given: String,
    absolute: String,
}

impl StoredPath {
    pub fn new(path: &Path) -> Self {
        // Rebuilding a path from its components drops any doubled or trailing slash.
        let normalize = |path: &Path| path.components().collect::<PathBuf>().to_string_lossy().into_owned();
        StoredPath { given: normalize(path), absolute: normalize(&absolute(path)) }
    }

    pub fn are_same(one: Option<&StoredPath>, other: Option<&StoredPath>) -> bool {
        match (one, other) {
            (Some(one), Some(other)) => one.given == other.given || one.absolute == other.absolute,
            (None, None) => true,
            _ => false,
        }
    }
}

/// How much of each output had been written at the checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outputs {
    /// The lengths of the files in `--out`.
    pub files: FileLengths,
    /// The CRC-32 of the last KiB of each file in `--out`.
    #[serde(rename = "endings")]
    pub tail_checksums: BTreeMap<String, u32>,
    /// The lengths of the files in the state's directory whose rows become Parquet or a workbook when the run ends.
    pub staged: FileLengths,
    /// The length of the clock log.
    pub clock_log: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub command: String,
    pub settings: StoredSettings,
    pub written_at: Timestamp,
    pub phase: Phase,
    /// Whether the run accepts files that it did not begin with, as under `--follow` or `--at-end keep`.
    pub takes_new_files: bool,
    pub out: Option<StoredPath>,
    pub clock_log: Option<StoredPath>,
    pub outputs: Outputs,
    /// Which sides can have no more records.
    pub is_closed: Sides<bool>,
    /// Which sides have files that cover the same stretch of time. One of the next run's files continues each of them.
    pub is_parallel: Sides<bool>,
    pub partitions: Vec<SavedPartition>,
}

impl Manifest {
    /// Returns the path of `--out`, as it was given.
    pub(crate) fn out_directory(&self) -> Option<&Path> {
        self.out.as_ref().map(|out| Path::new(&out.given))
    }

    /// Returns for each partition of a topic its side, its number and the offset that comes next.
    pub(crate) fn offsets(&self) -> Vec<(Side, u32, u64)> {
        let to_commit = |saved: &SavedPartition| {
            let (partition, next) = saved.position.offset_to_commit()?;
            Some((saved.side, partition, next))
        };
        self.partitions.iter().filter_map(to_commit).collect()
    }

    /// Whether the run is unfinished, and has taken nothing from any input.
    pub(crate) fn is_blank(&self) -> bool {
        self.phase == Phase::Running && self.partitions.iter().all(|each| !each.position.has_begun())
    }
}
