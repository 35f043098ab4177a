//! What a checkpoint says of its run, whichever command that is.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use abreast_core::{Side, Sides, Timestamp};
use serde::{Deserialize, Serialize};

use crate::input::{Facts, Partitions, Position, Reading};
use crate::out_dir::Lengths;
use crate::storage::{Unsynced, absolute};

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
pub(crate) struct Spelled {
    pub given: String,
    absolute: String,
}

impl Spelled {
    pub fn new(path: &Path) -> Self {
        let text =
            |path: &Path| path.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned();
        Spelled { given: text(path), absolute: text(&absolute(path)) }
    }

    pub fn are_same(one: Option<&Spelled>, other: Option<&Spelled>) -> bool {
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
    pub files: Lengths,
    /// For each of those, CRC-32 of its last KiB.
    pub endings: BTreeMap<String, u32>,
    /// In the state: rows that become Parquet when the run ends.
    pub staged: Lengths,
    pub clock_log: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedPartition {
    pub side: Side,
    pub name: String,
    pub facts: Option<Facts>,
    pub position: Position,
    /// Whether it holds the clock for a next run, though it has been read to its end.
    pub is_resting: bool,
}

impl SavedPartition {
    /// With what a checkpoint leaves to the flags.
    pub(super) fn facts_for(&self, reading: &Reading) -> Option<Facts> {
        let mut facts = self.facts.clone()?;
        let times = &mut Arc::make_mut(&mut facts.layout).times;
        (times.format, times.zone) = (reading.times.format.clone(), reading.times.zone.clone());
        Some(facts)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub command: String,
    /// The flags that bear on rows.
    pub settings: Vec<(String, Option<String>)>,
    pub written_at: Timestamp,
    pub phase: Phase,
    /// Whether the run was open to files that it did not begin with.
    pub takes_new_files: bool,
    pub out: Option<Spelled>,
    pub clock_log: Option<Spelled>,
    pub outputs: Outputs,
    /// Which sides can have no more records.
    pub is_closed: Sides<bool>,
    /// Which sides' files run beside each other in time, each to be continued by one of the next run's.
    pub is_parallel: Sides<bool>,
    pub partitions: Vec<SavedPartition>,
}

impl Manifest {
    /// For each partition of a topic: its side, its number and the offset that comes next.
    pub(super) fn offsets(&self) -> Vec<(Side, u32, u64)> {
        let of_topic = |each: &SavedPartition| {
            each.position.offsets.as_ref().map(|offsets| (each.side, offsets.partition, offsets.next))
        };
        self.partitions.iter().filter_map(of_topic).collect()
    }

    /// Whether nothing has been taken from any input.
    pub(super) fn is_blank(&self) -> bool {
        self.phase == Phase::Running && self.partitions.iter().all(|each| !each.position.has_begun())
    }
}

/// What a job hands over for a checkpoint, besides its own totals and records.
pub(crate) struct Snapshot<'a> {
    pub phase: Phase,
    pub outputs: Outputs,
    pub unsynced: Unsynced,
    pub is_closed: Sides<bool>,
    pub partitions: &'a Partitions,
    pub facts: &'a [Option<Facts>],
    pub positions: Vec<Position>,
    pub is_resting: &'a dyn Fn(usize) -> bool,
}

impl Snapshot<'_> {
    pub(super) fn saved_partitions(&mut self) -> Vec<SavedPartition> {
        let saved = |(number, position): (usize, Position)| SavedPartition {
            side: self.partitions[number].side,
            name: self.partitions[number].name.clone(),
            // A file that nothing has been taken from may yet be another.
            facts: self.facts[number].clone().filter(|_| position.has_begun()),
            position,
            is_resting: (self.is_resting)(number),
        };
        std::mem::take(&mut self.positions).into_iter().enumerate().map(saved).collect()
    }
}
