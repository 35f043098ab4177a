//! Reads a regular file as it was when the job began.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use abreast_core::Timestamp;
use serde::{Deserialize, Serialize};

/// Tells whether two paths lead to one file. A new file may get the inode of a deleted one, so its creation time
/// counts too, where the system records that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
    pub(crate) born: Option<Timestamp>,
}

impl FileId {
    #[cfg(unix)]
    pub fn new(_path: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: metadata.created().ok().map(Timestamp::from),
        }
    }

    #[cfg(not(unix))]
    pub fn new(path: &Path, metadata: &Metadata) -> Self {
        let inode = crc32fast::hash(path.canonicalize().unwrap_or_default().as_os_str().as_encoded_bytes());
        FileId { device: 0, inode: inode.into(), born: metadata.created().ok().map(Timestamp::from) }
    }

    /// Opens the path, if it still leads to this file.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let file = File::open(path)?;
        if FileId::new(path, &file.metadata()?) != *self {
            return Err(io::Error::other("the file was replaced during the run"));
        }
        Ok(file)
    }

    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::new(path, &path.metadata().ok()?))
    }
}

/// Stops at the length that the file had, so that two passes see the same bytes.
#[derive(Debug)]
pub(crate) struct FileBytes {
    path: PathBuf,
    identity: FileId,
    length: u64,
    position: u64,
    /// Whether to keep the file open between reads, which thousands of partitions cannot all do.
    stays_open: bool,
    file: Option<File>,
}

impl FileBytes {
    pub fn new(path: &Path, identity: &FileId, range: Range<u64>, stays_open: bool) -> Self {
        FileBytes {
            path: path.to_owned(),
            identity: identity.clone(),
            length: range.end,
            position: range.start.min(range.end),
            stays_open,
            file: None,
        }
    }

    fn open(&self) -> io::Result<File> {
        let mut file = self.identity.open(&self.path)?;
        file.seek(SeekFrom::Start(self.position))?;
        Ok(file)
    }
}

impl Read for FileBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(usize::try_from(self.length - self.position).unwrap_or(usize::MAX));
        if wanted == 0 {
            return Ok(0);
        }
        let mut file = match self.file.take() {
            Some(file) => file,
            None => self.open()?,
        };
        let read = file.read(&mut buffer[..wanted])?;
        if read == 0 {
            return Err(io::Error::other("the file was truncated during the run"));
        }
        self.position += read as u64;
        self.file = self.stays_open.then_some(file);
        Ok(read)
    }
}
