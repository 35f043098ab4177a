//! A state whose checkpoints are kept as snapshots, which are never changed.
//!
//! Each has a name of its own, so a process that has been replaced cannot spoil those of its successor. A
//! snapshot is made durable; then the rows before it are committed, in a transaction that names it; then it is
//! marked, and the older ones are removed. Recovery loads the snapshot that the last transaction names.

mod charter;
mod directory;
mod keeper;
mod recovery;
#[cfg(feature = "s3")]
mod s3;
mod shared;
mod snapshots;

use std::fmt::{Debug, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abreast::{Error, ErrorKind};

use crate::Result;
pub(crate) use charter::Charter;
pub(crate) use keeper::{CLOCK_LOG, SnapshotKeeper, Step};
pub use shared::SharedState;
pub(crate) use snapshots::{Name, Snapshots};

/// Where snapshots are kept. Paths are relative, with slashes. What has been put is whole and durable.
trait Vault: Debug + Send + Sync {
    /// The names of the files and folders in a folder, which need not exist.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    fn put(&self, path: &str, file: &Path) -> io::Result<()>;

    /// Leaves a file alone that is there already.
    fn put_new(&self, path: &str, bytes: &[u8]) -> io::Result<()>;

    fn get(&self, path: &str, file: &Path) -> io::Result<()>;

    /// One that is not there is no failure.
    fn remove(&self, path: &str) -> io::Result<()>;
}

/// What `--state` names.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub path: PathBuf,
    vault: Arc<dyn Vault>,
}

impl Location {
    pub fn is_remote(path: &Path) -> bool {
        path.to_str().is_some_and(|text| text.starts_with("s3://"))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let vault: Arc<dyn Vault> = match path.to_str().filter(|_| Self::is_remote(path)) {
            None => Arc::new(directory::Directory(path.to_owned())),
            #[cfg(feature = "s3")]
            Some(url) => Arc::new(s3::Bucket::open(url).map_err(|cause| refusal(path, cause))?),
            #[cfg(not(feature = "s3"))]
            Some(_) => return Err(refusal(path, "this build has no S3; build abreast with --features full")),
        };
        Ok(Location { path: path.to_owned(), vault })
    }

    pub fn refusal(&self, problem: impl Display) -> Error {
        refusal(&self.path, problem)
    }

    fn at<T>(&self, doing: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| self.refusal(format!("cannot {doing}: {cause}")))
    }

    /// Those of a group's task, or of a job by itself.
    pub fn snapshots(&self, task: Option<u32>) -> Snapshots {
        Snapshots::new(self, task.map_or("snapshots".to_owned(), |task| format!("task-{task}")))
    }
}

fn refusal(path: &Path, problem: impl Display) -> Error {
    Error::new(ErrorKind::State, format!("--state {}: {problem}", path.display()))
}
