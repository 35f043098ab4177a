//! The private directory in which a job writes its checkpoints when its state is shared or in S3.
//!
//! The engine locks its state's directory and replaces files in it, so it cannot use a shared state directly. It is
//! given a temporary directory, and the keeper copies each checkpoint from there into the real state as a snapshot.

use std::fs::{self, File};
use std::path::Path;

use abreast::{Error, ErrorKind};
use tempfile::TempDir;

use crate::Result;

const NAME_PREFIX: &str = "abreast-working-";

/// Creates a working directory that only its owner can read, since checkpoints hold records.
pub(crate) fn create(temp_dir: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(NAME_PREFIX).tempdir_in(temp_dir).map_err(|cause| {
        Error::new(ErrorKind::Output, format!("cannot make a directory in {}: {cause}", temp_dir.display()))
    })
}

/// Removes the working directories of processes that were killed. Any failure to do so is ignored.
pub(crate) fn remove_abandoned(temp_dir: &Path) {
    let Ok(entries) = temp_dir.read_dir() else { return };
    for entry in entries.flatten() {
        let is_working_directory = entry.file_name().as_encoded_bytes().starts_with(NAME_PREFIX.as_bytes());
        if is_working_directory && is_abandoned(&entry.path()) {
            drop(fs::remove_dir_all(entry.path()));
        }
    }
}

/// Whether a job has used the directory and no longer holds its lock. A directory without a checkpoint may belong
/// to a job that is about to take the lock.
fn is_abandoned(directory: &Path) -> bool {
    directory.join("checkpoint").is_file()
        && File::open(directory.join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
}
