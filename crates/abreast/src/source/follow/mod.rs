//! A path that is followed: its file grows, and other files take its place when it is rotated.

mod follower;
mod rotation;
mod tail;
mod watcher;

use std::path::PathBuf;

use follower::Follower;
pub(super) use rotation::{bases, is_rotated_from};
pub(super) use tail::neighbours;
pub(super) use watcher::{DirectoryWatcher, SharedKnownFiles};

use super::interface::{OpenRequest, Origin, PartitionAbilities, Polling, Reader};
use super::partition::Partition;
use super::times::{SettlingReader, WhenSilent};
use crate::base::error::Result;

#[derive(Debug)]
pub(super) struct FollowedOrigin {
    pub known: SharedKnownFiles,
    /// Where the file that an earlier run was reading is now, if it has been found.
    pub resumed_file: Option<PathBuf>,
}

impl FollowedOrigin {
    pub fn new(known: &SharedKnownFiles) -> Self {
        FollowedOrigin { known: known.clone(), resumed_file: None }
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
