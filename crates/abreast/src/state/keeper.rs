//! The trait by which a connector commits a checkpoint together with its rows.

use std::fmt::Debug;
use std::path::Path;

use abreast_core::Side;

use crate::base::error::{Error, Result};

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
