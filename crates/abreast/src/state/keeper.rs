//! The trait by which a connector commits a checkpoint together with its rows.

use std::fmt::Debug;
use std::path::Path;

use abreast_core::Side;

use crate::base::error::{Error, Result};

/// A checkpoint that has been written and synced, but not yet committed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Draft<'a> {
    /// The checkpoint's file. After the commit, the job renames it and does not change its content.
    pub path: &'a Path,
    /// Whether the job has ended for good.
    pub is_final: bool,
    /// For each partition of a topic: its side, its number and the offset that comes next.
    pub offsets: &'a [(Side, u32, u64)],
}

/// Commits a [`State`](crate::State)'s checkpoints somewhere else, such as in a Kafka transaction. The keeper, and
/// not the state's directory, then decides which checkpoint a run goes on from.
pub trait Keeper: Debug + Send + Sync {
    /// Puts the last committed checkpoint at this path, if there is one. The job holds the state's lock by then.
    fn recover(&self, checkpoint: &Path) -> Result<(), Error>;

    /// Commits a draft, together with the rows that came before it. The job sends no row meanwhile.
    fn commit(&self, draft: Draft<'_>) -> Result<(), Error>;
}
