//! Every operation on the files that a checkpoint vouches for, so that a test can make each one fail.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::error::{Error, Result};

/// Once a durable file has this much that is not on the disk, it is synced in the background, so that
/// little is left for a checkpoint to wait for.
const SYNC_AHEAD_BYTES: u64 = 32 << 20;

/// The methods do what they say, unless a test overrides them.
pub(crate) trait Storage: Debug + Send + Sync {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    /// Opens a file for writing after its first `length` bytes, and drops any others.
    fn open(&self, path: &Path, length: u64) -> io::Result<File> {
        if length == 0 && !path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
            return File::create(path);
        }
        let mut file = File::options().write(true).open(path)?;
        if file.metadata()?.len() != length {
            file.set_len(length)?;
        }
        file.seek(SeekFrom::Start(length)).map(|_| file)
    }

    fn write(&self, _path: &Path, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)
    }

    fn sync(&self, _path: &Path, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    /// Makes the names in a directory durable.
    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
    }
}

#[derive(Debug)]
pub(crate) struct Disk;

impl Storage for Disk {}

/// Says which path a failure is about.
pub(crate) fn naming_path<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| Error::output(path.display(), &cause))
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

/// A file that only grows.
pub(crate) struct Appender {
    target: Target,
    pub length: u64,
    /// For a durable file, its length when a sync last began.
    synced: Option<u64>,
    syncing: Option<JoinHandle<Result<()>>>,
}

#[derive(Clone)]
struct Target {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    file: Arc<File>,
}

impl Target {
    fn sync(&self) -> Result<()> {
        naming_path(&self.path, self.storage.sync(&self.path, &self.file))
    }
}

pub(crate) fn join_thread(thread: Option<JoinHandle<Result<()>>>) -> Result<()> {
    thread.map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

impl Appender {
    pub fn open(storage: &Arc<dyn Storage>, path: &Path, length: u64, is_durable: bool) -> Result<Self> {
        let file = Arc::new(naming_path(path, storage.open(path, length))?);
        let target = Target { storage: Arc::clone(storage), path: path.to_owned(), file };
        Ok(Appender { target, length, synced: is_durable.then_some(length), syncing: None })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let Target { storage, path, file } = &self.target;
        if !bytes.is_empty() {
            naming_path(path, storage.write(path, file, bytes))?;
        }
        self.length += bytes.len() as u64;
        if self.synced.is_some_and(|synced| self.length - synced >= SYNC_AHEAD_BYTES)
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            join_thread(self.syncing.take())?;
            let target = self.target.clone();
            // Without a thread, the checkpoint does it all.
            (self.synced, self.syncing) =
                (Some(self.length), thread::Builder::new().spawn(move || target.sync()).ok());
        }
        Ok(())
    }

    /// Lets a library write the rest of the file.
    pub fn handle(&self) -> Result<File> {
        naming_path(&self.target.path, self.target.file.try_clone())
    }

    /// Takes in what has been written through the [handle](Self::handle).
    pub fn measure(&mut self) -> Result<()> {
        self.length = naming_path(&self.target.path, self.target.file.metadata())?.len();
        Ok(())
    }
}

/// What must be on the disk before a checkpoint may say that it is.
#[derive(Default)]
pub(crate) struct Unsynced {
    files: Vec<(Target, Option<JoinHandle<Result<()>>>)>,
    directories: BTreeSet<PathBuf>,
    parents: BTreeSet<PathBuf>,
}

impl Unsynced {
    /// Adds a file as far as it has been written, and returns its length.
    pub fn add(&mut self, file: &mut Appender) -> u64 {
        self.files.push((file.target.clone(), file.syncing.take()));
        file.synced = file.synced.map(|_| file.length);
        file.length
    }

    /// Adds the names in a directory.
    pub fn add_directory(&mut self, directory: &Path) {
        self.directories.insert(absolute(directory));
    }

    /// Adds the directories above one, for when any of them may be new.
    pub fn add_parents(&mut self, directory: &Path) {
        self.parents.extend(absolute(directory).ancestors().skip(1).map(Path::to_owned));
    }

    pub fn sync(self, storage: &dyn Storage) -> Result<()> {
        // A failure is reported to one sync only, so that in the background must be heard too.
        self.files
            .into_iter()
            .try_for_each(|(target, syncing)| join_thread(syncing).and_then(|()| target.sync()))?;
        self.directories
            .iter()
            .try_for_each(|directory| naming_path(directory, storage.sync_directory(directory)))?;
        self.parents.difference(&self.directories).try_for_each(|parent| {
            match storage.sync_directory(parent) {
                // Then it is none that we made.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        PermissionDenied | InvalidInput | ReadOnlyFilesystem | Unsupported
                    ) =>
                {
                    Ok(())
                }
                synced => naming_path(parent, synced),
            }
        })
    }
}
