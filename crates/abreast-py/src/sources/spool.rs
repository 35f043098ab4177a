//! Lets a job read several times what can be had only once.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

/// More than this is kept in a temporary file.
const MOST_IN_MEMORY: usize = 16 << 20;

struct Shared {
    rest: Box<dyn Read + Send>,
    kept: SpooledTempFile,
    length: u64,
    /// Every reading must meet it, and none take it for the end.
    failure: Option<String>,
}

#[derive(Clone)]
pub struct Spool(Arc<Mutex<Shared>>);

struct Reading {
    spool: Spool,
    position: u64,
    keeps: bool,
}

impl Spool {
    pub fn new(text: impl Read + Send + 'static, temp_dir: &Path) -> Self {
        let kept = SpooledTempFile::new_in(MOST_IN_MEMORY, temp_dir);
        Spool(Arc::new(Mutex::new(Shared { rest: Box::new(text), kept, length: 0, failure: None })))
    }

    /// Reads from the start. Unless it `keeps` what is new, no other reading may go on or follow.
    pub fn read(&self, keeps: bool) -> impl Read + Send + use<> {
        Reading { spool: self.clone(), position: 0, keeps }
    }
}

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Shared { rest, kept, length, failure } =
            &mut *self.spool.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unusable =
            |cause: io::Error| io::Error::other(format!("cannot keep a copy in --temp-dir: {cause}"));
        let read = if self.position < *length {
            kept.seek(SeekFrom::Start(self.position)).and_then(|_| kept.read(buffer)).map_err(unusable)?
        } else if let Some(failure) = failure {
            return Err(io::Error::other(failure.clone()));
        } else {
            let read = rest.read(buffer);
            let keep = |read: usize| {
                if self.keeps {
                    kept.seek(SeekFrom::End(0))
                        .and_then(|_| kept.write_all(&buffer[..read]))
                        .map_err(unusable)?;
                    *length += read as u64;
                }
                Ok(read)
            };
            read.and_then(keep).inspect_err(|error| *failure = Some(error.to_string()))?
        };
        self.position += read as u64;
        Ok(read)
    }
}
