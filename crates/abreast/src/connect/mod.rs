//! What a connector, such as `abreast-kafka`, implements to bring a job its records, take its rows, and
//! commit those together with its checkpoints.
//!
//! The methods that a later release adds to these traits will have defaults.

mod placement;
mod topic;

use std::fmt::Debug;
use std::path::Path;

use abreast_core::Side;
pub use abreast_format::message::{Decoded, Message, Messages};

pub use placement::Placement;
pub use topic::{Cursor, Extent, Reach, Topic};

use crate::flags::Flags;
use crate::state::bears_on_rows;
use crate::{DiffJob, Error, JoinJob};

fn settings(mut flags: Flags) -> Vec<String> {
    flags.flags.retain(|(name, _)| bears_on_rows(name));
    flags.words()
}

/// The flags in which the jobs that share a join must agree, each with its value.
pub fn settings_of_join(job: &JoinJob) -> Vec<String> {
    settings(crate::join::job::run::settings(job, None))
}

/// The same for a diff.
pub fn settings_of_diff(job: &DiffJob) -> Vec<String> {
    settings(Flags::of_diff(job))
}

/// One row, as a message.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Publication<'a> {
    /// The name of its kind.
    pub kind: &'static str,
    /// Its key, with commas between the fields. A rejected record has none.
    pub key: Option<&'a [u8]>,
    /// It is unique to the row, and the same on every replay.
    pub id: &'a [u8],
    /// The row, on one line.
    pub json: &'a [u8],
}

/// Takes a job's rows, from one thread at a time.
pub trait Publisher: Sync {
    /// The names and values of the flags that say where the rows go, which a state holds later runs to.
    fn flags(&self) -> Vec<(&'static str, String)>;

    /// Hears which kinds of rows there can be, before the first.
    fn prepare(&self, kinds: &[&'static str]) -> Result<(), Error>;

    /// Takes the next row.
    fn send(&self, row: Publication<'_>) -> Result<(), Error>;

    /// Waits until no row so far can be lost.
    fn flush(&self) -> Result<(), Error>;
}

/// A checkpoint that is whole and on the disk, and does not count yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Draft<'a> {
    /// The file, which the job moves afterwards and does not change.
    pub path: &'a Path,
    /// Whether the job has ended for good.
    pub is_final: bool,
    /// For each partition of a topic: its side, its number and the offset that comes next.
    pub offsets: &'a [(Side, u32, u64)],
}

/// Has the last word on which of a [`State`](crate::State)'s checkpoints counts.
pub trait Keeper: Debug + Send + Sync {
    /// Puts the checkpoint that counts at this path, if there is one. The job holds the state's lock by then.
    fn recover(&self, checkpoint: &Path) -> Result<(), Error>;

    /// Makes a draft count, with the rows that came before it. The job sends no row meanwhile.
    fn commit(&self, draft: Draft<'_>) -> Result<(), Error>;
}
