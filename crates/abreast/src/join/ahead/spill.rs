//! Keeps sorted records in a temporary file. The file has no name, so it disappears however the process ends.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use abreast_format::join::SortedRun;

use super::free_space::FreeSpace;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::locked;

#[derive(Debug)]
pub(crate) struct SpillFile {
    file: Mutex<File>,
    free_space: Mutex<FreeSpace>,
    /// The directory that has the file, for error messages.
    directory: PathBuf,
}

/// One sorted run in a spill file. Dropping it frees its space for other runs.
#[derive(Debug)]
pub(crate) struct SpilledChunk {
    file: Arc<SpillFile>,
    range: Range<u64>,
    /// The lengths of the two parts that [`SortedRun::as_bytes`] returns.
    part_lengths: [usize; 2],
}

fn spill_error(directory: &Path, cause: io::Error) -> Error {
    let remedy = "--temp-dir chooses another place, and a larger --memory may make it unnecessary";
    Error::new(
        ErrorKind::Output,
        format!("cannot spill records to {}: {cause}; {remedy}", directory.display()),
    )
}

impl SpillFile {
    pub fn create(directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).map_err(|cause| spill_error(directory, cause))?;
        Ok(SpillFile {
            file: Mutex::new(file),
            free_space: Mutex::default(),
            directory: directory.to_owned(),
        })
    }

    pub fn write(self: Arc<Self>, run: &SortedRun) -> Result<SpilledChunk> {
        let parts = run.as_bytes();
        let part_lengths = parts.map(<[u8]>::len);
        let range = locked(&self.free_space).take(part_lengths.iter().sum::<usize>() as u64);
        let chunk = SpilledChunk { file: self, range, part_lengths };
        let written = chunk.file.write_at(chunk.range.start, parts);
        written.map_err(|cause| spill_error(&chunk.file.directory, cause))?;
        Ok(chunk)
    }

    fn write_at(&self, offset: u64, parts: [&[u8]; 2]) -> io::Result<()> {
        let mut file = locked(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        parts.into_iter().try_for_each(|part| file.write_all(part))
    }

    fn read_at(&self, offset: u64, part_lengths: [usize; 2]) -> io::Result<SortedRun> {
        let mut file = locked(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        SortedRun::read(&mut *file, part_lengths)
    }
}

impl SpilledChunk {
    pub fn file(&self) -> &Arc<SpillFile> {
        &self.file
    }

    pub fn read(&self) -> Result<SortedRun> {
        self.file
            .read_at(self.range.start, self.part_lengths)
            .map_err(|cause| spill_error(&self.file.directory, cause))
    }
}

impl Drop for SpilledChunk {
    fn drop(&mut self) {
        // The lock is held while the file is cut, since another chunk could otherwise be given the space in between.
        let mut free_space = locked(&self.file.free_space);
        if let Some(length) = free_space.give_back(self.range.clone()) {
            // If this fails, the space is merely not returned before the file is closed.
            drop(locked(&self.file.file).set_len(length));
        }
    }
}

#[cfg(test)]
impl SpillFile {
    pub fn size(&self) -> u64 {
        locked(&self.file).metadata().unwrap().len()
    }
}
