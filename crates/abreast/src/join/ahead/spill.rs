//! Sorted records in a temporary file. The file has no name, so it goes however the process ends.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use abreast_format::join::Sorted;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::locks::locked;

#[derive(Debug)]
pub(crate) struct SpillFile {
    file: Mutex<File>,
    directory: PathBuf,
}

/// One run in the file.
#[derive(Debug)]
pub(crate) struct Chunk {
    file: Arc<SpillFile>,
    offset: u64,
    lengths: [usize; 2],
}

fn trouble(directory: &Path, cause: io::Error) -> Error {
    let remedy = "--temp-dir chooses another place, and a larger --memory may make it unnecessary";
    Error::new(
        ErrorKind::Output,
        format!("cannot spill records to {}: {cause}; {remedy}", directory.display()),
    )
}

impl SpillFile {
    pub fn create(directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).map_err(|cause| trouble(directory, cause))?;
        Ok(SpillFile { file: Mutex::new(file), directory: directory.to_owned() })
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        locked(&self.file)
    }

    pub fn write(self: Arc<Self>, run: &Sorted) -> Result<Chunk> {
        let append = |file: &mut File| {
            let offset = file.seek(SeekFrom::End(0))?;
            run.as_bytes().iter().try_for_each(|bytes| file.write_all(bytes)).map(|()| offset)
        };
        let offset = append(&mut self.lock()).map_err(|cause| trouble(&self.directory, cause))?;
        Ok(Chunk { file: self, offset, lengths: run.as_bytes().map(<[u8]>::len) })
    }
}

impl Chunk {
    pub fn file(&self) -> &Arc<SpillFile> {
        &self.file
    }

    pub fn read(&self) -> Result<Sorted> {
        let mut file = self.file.lock();
        let run =
            file.seek(SeekFrom::Start(self.offset)).and_then(|_| Sorted::read(&mut *file, self.lengths));
        run.map_err(|cause| trouble(&self.file.directory, cause))
    }
}
