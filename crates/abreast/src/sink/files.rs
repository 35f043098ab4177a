//! What both commands do about the files that they write.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::storage::{Appender, Storage, Unsynced, naming_path};
use crate::source::Partitions;

/// Written last, so a directory that has one holds a run that has ended or was stopped.
pub(crate) const SUMMARY: &str = "summary.json";

/// Fails if writing to a path, which `flag` leads to, would destroy an input.
pub(crate) fn protect_inputs(flag: &str, path: &Path, inputs: &Partitions) -> Result<()> {
    match inputs.stored_at(path) {
        Some(input) => Err(Error::settings(format!(
            "{flag} would replace {}, which is an input of the {} side; write elsewhere",
            path.display(),
            input.side
        ))),
        None => Ok(()),
    }
}

/// Fails if a file that is written last, which is a bad time to find out, cannot be or would destroy an
/// input. `out` is a directory that will have been made by then.
pub(crate) fn check_file(flag: &str, path: &Path, out: Option<&Path>, inputs: &Partitions) -> Result<()> {
    let is_missing =
        |folder: &&Path| *folder != "" && !folder.is_dir() && !out.is_some_and(|out| out.starts_with(folder));
    match path.parent().filter(is_missing) {
        Some(folder) => Err(Error::settings(format!("{flag}: there is no directory {}", folder.display()))),
        None if path.is_dir() => {
            Err(Error::settings(format!("{flag}: {} is a directory; name a file", path.display())))
        }
        None => protect_inputs(flag, path, inputs),
    }
}

/// Removes an earlier run's summary as a run begins, so that it cannot speak for one that fails.
pub(crate) fn withdraw_summary(storage: &dyn Storage, directory: Option<&Path>) -> Result<()> {
    directory.map_or(Ok(()), |directory| remove_file(storage, &directory.join(SUMMARY)))
}

/// Leaves a file alone if it says that already.
pub(crate) fn write_summary(path: &Path, summary: &str) -> Result<()> {
    if path.metadata().is_ok_and(|file| file.is_file() && file.len() == summary.len() as u64)
        && fs::read(path).is_ok_and(|known| known == summary.as_bytes())
    {
        return Ok(());
    }
    // Standard output may be a file that already has the rows, and must not be emptied.
    let is_stream = ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == *stream);
    let file = File::options().create(true).write(true).append(is_stream).truncate(!is_stream).open(path);
    naming_path(path, file.and_then(|mut file| file.write_all(summary.as_bytes())))
}

fn remove_file(storage: &dyn Storage, path: &Path) -> Result<()> {
    // A link to a device or a pipe was put there on purpose, and is written through.
    if path.symlink_metadata().is_err() || path.metadata().is_ok_and(|target| !target.is_file()) {
        return Ok(());
    }
    match storage.remove(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => naming_path(path, removed),
    }
}

/// The length of each of a directory's files, by name.
pub(crate) type FileLengths = BTreeMap<String, u64>;

/// The files of rows in one directory.
pub(crate) struct RowFiles {
    storage: Arc<dyn Storage>,
    pub directory: PathBuf,
    /// Every name that a run can write.
    own_names: Vec<String>,
    /// For a run with checkpoints, what the last one vouches for.
    kept: Option<FileLengths>,
    /// `None` until there is something to put in the place of an earlier run's files.
    open: Option<BTreeMap<String, Appender>>,
    has_been_secured: bool,
}

impl RowFiles {
    pub fn new(
        storage: &Arc<dyn Storage>,
        directory: &Path,
        own_names: Vec<String>,
        kept: Option<FileLengths>,
    ) -> Self {
        RowFiles {
            storage: Arc::clone(storage),
            directory: directory.to_owned(),
            own_names,
            kept,
            open: None,
            has_been_secured: false,
        }
    }

    /// Fails if writing would destroy an input.
    pub fn protect(&self, inputs: &Partitions) -> Result<()> {
        let mut names = self.own_names.iter().map(String::as_str).chain([SUMMARY]);
        names.try_for_each(|name| protect_inputs("--out", &self.directory.join(name), inputs))
    }

    /// Makes the directory, and drops from it all rows but those that the checkpoint vouches for.
    pub fn begin(&mut self) -> Result<&mut BTreeMap<String, Appender>> {
        if self.open.is_none() {
            naming_path(&self.directory, self.storage.create_directory(&self.directory))?;
            let mut open = BTreeMap::new();
            for name in &self.own_names {
                let path = self.directory.join(name);
                match self.kept.as_ref().and_then(|kept| kept.get(name)) {
                    Some(&length) => {
                        drop(open.insert(name.clone(), Appender::open(&self.storage, &path, length, true)?))
                    }
                    None => remove_file(&*self.storage, &path)?,
                }
            }
            self.open = Some(open);
        }
        Ok(self.open.get_or_insert_default())
    }

    /// A file, which starts with the `header` if it is new.
    pub fn file(&mut self, name: &str, header: impl FnOnce() -> Vec<u8>) -> Result<&mut Appender> {
        if !self.begin()?.contains_key(name) {
            let mut file = Appender::open(&self.storage, &self.directory.join(name), 0, self.kept.is_some())?;
            file.append(&header())?;
            self.begin()?.insert(name.to_owned(), file);
        }
        Ok(self.begin()?.get_mut(name).expect("it has just been opened"))
    }

    /// Hands a checkpoint all that has been written.
    pub fn secure(&mut self, unsynced: &mut Unsynced) -> Result<FileLengths> {
        let lengths =
            self.begin()?.iter_mut().map(|(name, file)| (name.clone(), unsynced.add(file))).collect();
        unsynced.add_directory(&self.directory);
        if !std::mem::replace(&mut self.has_been_secured, true) {
            unsynced.add_parents(&self.directory);
        }
        Ok(lengths)
    }

    /// Whether it has a file of this run, or of the run that this one resumes.
    pub fn has_files(&self) -> bool {
        match &self.open {
            Some(open) => !open.is_empty(),
            None => self.kept.as_ref().is_some_and(|kept| !kept.is_empty()),
        }
    }

    /// Removes the files, and the directory if that leaves it empty.
    pub fn discard(&mut self) -> Result<()> {
        self.open = None;
        self.own_names.iter().try_for_each(|name| remove_file(&*self.storage, &self.directory.join(name)))?;
        drop(fs::remove_dir(&self.directory));
        Ok(())
    }
}
