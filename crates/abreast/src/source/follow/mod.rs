//! Follows a path, as `tail -F` does: its file grows, and other files take its place when it is rotated.
//!
//! | Module | Job |
//! | --- | --- |
//! | `tail` | Reads one growing file, and notices when it is truncated or deleted |
//! | `rotation` | Finds the files that take a path's place, one after another |
//! | `follower` | Reads those files in order, as one partition |
//! | `watcher` | Finds the new partitions in a followed directory or pattern |
//! | `known_files` | Remembers a side's files, so that none is read twice under different names |

mod follower;
mod known_files;
mod rotation;
mod tail;
mod watcher;

use std::path::PathBuf;

use follower::Follower;
pub(super) use known_files::SharedKnownFiles;
pub(super) use rotation::{is_rotated_from, rotation_bases, sibling_paths};
pub(super) use watcher::DirectoryWatcher;

use super::interface::{OpenRequest, Origin, PartitionAbilities, Polling, Reader};
use super::partition::Partition;
use super::settling::{SettlingReader, WhenSilent};
use crate::base::error::Result;

#[derive(Debug)]
pub(super) struct FollowedOrigin {
    /// The files that the partition's side has read, or is about to read.
    pub known_files: SharedKnownFiles,
    /// The present path of the file that an earlier run was reading, if that file has been found.
    pub resumed_file: Option<PathBuf>,
}

impl FollowedOrigin {
    pub fn new(known_files: &SharedKnownFiles) -> Self {
        FollowedOrigin { known_files: known_files.clone(), resumed_file: None }
    }
}

impl Origin for FollowedOrigin {
    fn noun(&self) -> &'static str {
        "followed file"
    }

    fn abilities(&self) -> PartitionAbilities {
        // A log may be truncated or deleted at any time, so its backlog is not safe.
        PartitionAbilities { can_reread: false, can_resume: true, is_live: true, keeps_backlog: false }
    }

    fn polling(&self) -> Polling {
        Polling::Periodic
    }

    fn open(&self, partition: &Partition, request: OpenRequest) -> Result<Box<dyn Reader>> {
        let waker = request.waker.clone();
        let follower = Follower::new(partition, self, request)?;
        Ok(SettlingReader::around(follower, partition, waker, WhenSilent::Decide))
    }
}
