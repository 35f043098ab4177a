//! Keeps sorted records in a temporary file. The file has no name, so it disappears however the process ends.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use abreast_format::join::SortedRun;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::locked;

#[derive(Debug)]
pub(crate) struct SpillFile {
    file: Mutex<File>,
    /// The directory that has the file, for error messages.
    directory: PathBuf,
}

/// One sorted run in a spill file.
#[derive(Debug)]
pub(crate) struct SpilledChunk {
    file: Arc<SpillFile>,
    offset: u64,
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
        Ok(SpillFile { file: Mutex::new(file), directory: directory.to_owned() })
    }

    pub fn write(self: Arc<Self>, run: &SortedRun) -> Result<SpilledChunk> {
        let parts = run.as_bytes();
        let offset = self.append(parts).map_err(|cause| spill_error(&self.directory, cause))?;
        Ok(SpilledChunk { file: self, offset, part_lengths: parts.map(<[u8]>::len) })
    }

    /// Writes the parts at the end of the file, and returns the offset of the first.
    fn append(&self, parts: [&[u8]; 2]) -> io::Result<u64> {
        let mut file = locked(&self.file);
        let offset = file.seek(SeekFrom::End(0))?;
        for part in parts {
            file.write_all(part)?;
        }
        Ok(offset)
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
            .read_at(self.offset, self.part_lengths)
            .map_err(|cause| spill_error(&self.file.directory, cause))
    }
}
