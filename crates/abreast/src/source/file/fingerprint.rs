//! What has been read of a file, by which it is recognised again under any name.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use abreast_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::bytes::FileId;
use crate::base::locks::Shared;

/// How many of a file's first bytes have a checksum of their own, for a quick look.
const HEAD_BYTES: u64 = 4 << 10;

/// A file's length and when it was last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub length: u64,
    pub modified: Option<Timestamp>,
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        FileStamp { length: metadata.len(), modified: metadata.modified().ok().map(Timestamp::from) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub identity: FileId,
    /// As the file was opened.
    pub stamp: FileStamp,
    /// How many of its bytes have been read.
    pub length: u64,
    /// CRC-32 of those, and of the first few.
    checksum: u32,
    head: u32,
    /// Without records, it is like any other file that has this header.
    pub has_records: bool,
}

fn extended(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

impl Fingerprint {
    pub fn new(identity: FileId, stamp: FileStamp) -> Self {
        Fingerprint { identity, stamp, length: 0, checksum: 0, head: 0, has_records: false }
    }

    /// The mark of a file that is known to begin with what was read `before`.
    pub fn continued(before: Option<&Fingerprint>, identity: FileId, stamp: FileStamp) -> Self {
        match before {
            Some(before) => Fingerprint { identity, stamp, ..*before },
            None => Fingerprint::new(identity, stamp),
        }
    }

    /// Whether a file begins as this one did, going by its first bytes.
    pub fn has_head_of(&self, path: &Path) -> bool {
        self.read_anew(path, self.length.min(HEAD_BYTES)).is_some_and(|anew| anew.head == self.head)
    }

    /// Whether a file begins with all that was read. Unless it is this file and has not been written to,
    /// it is read that far.
    pub fn is_start_of(&self, path: &Path) -> bool {
        let Ok(metadata) = path.metadata() else { return false };
        let is_untouched =
            FileId::new(path, &metadata) == self.identity && FileStamp::of(&metadata) == self.stamp;
        let has_all = || self.read_anew(path, self.length).is_some_and(|anew| anew.checksum == self.checksum);
        metadata.is_file()
            && metadata.len() >= self.length
            && self.has_head_of(path)
            && (is_untouched || has_all())
    }

    /// Whether a path leads to this very file, going by its identity, its length and its first bytes.
    pub fn is_at(&self, path: &Path) -> bool {
        let is_alike =
            |file: Metadata| FileId::new(path, &file) == self.identity && file.len() >= self.length;
        path.metadata().is_ok_and(is_alike) && self.has_head_of(path)
    }

    fn read_anew(&self, path: &Path, length: u64) -> Option<Fingerprint> {
        let mut anew = Fingerprint::new(self.identity.clone(), self.stamp);
        let mut start = BufReader::with_capacity(
            length.clamp(1, 256 << 10) as usize,
            File::open(path).ok()?.take(length),
        );
        (io::copy(&mut start, &mut anew).ok()? == length).then_some(anew)
    }
}

/// Takes the file's next bytes.
impl Write for Fingerprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let in_head = HEAD_BYTES.saturating_sub(self.length).min(bytes.len() as u64);
        (self.head, self.checksum) =
            (extended(self.head, &bytes[..in_head as usize]), extended(self.checksum, bytes));
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A mark that grows as its file is read.
pub(crate) type SharedFingerprint = Shared<Fingerprint>;

/// Adds to a mark whatever it reads beyond that.
pub(crate) struct Fingerprinting<R> {
    pub bytes: R,
    pub position: u64,
    pub fingerprint: SharedFingerprint,
}

impl<R: Read> Read for Fingerprinting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, mut mark) = (self.bytes.read(buffer)?, self.fingerprint.lock());
        let known = mark.length.saturating_sub(self.position).min(read as u64);
        mark.write_all(&buffer[known as usize..read])?;
        self.position += read as u64;
        Ok(read)
    }
}
