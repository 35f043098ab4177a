//! The file format of a checkpoint: a header with the version, and then frames. Each frame ends with a checksum of
//! the whole file up to there.
//!
//! `docs/state-format.md` describes the format. Every type that is serialised into a frame is part of it: a
//! change needs a new [`VERSION`], and the fixtures of the old versions must still open.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use abreast_core::ContentDigest;
use abreast_format::StoredId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::storage::Appender;

const MAGIC: &[u8; 12] = b"abreast\0ckpt";
pub(crate) const VERSION: u32 = 6;

/// The header has the magic bytes and the version.
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();

/// Besides its payload, a frame has its section, the payload's length and a checksum.
const FRAME_OVERHEAD_BYTES: usize = size_of::<u8>() + size_of::<u64>() + size_of::<u32>();

/// A frame takes no more items once its payload is this large.
const FRAME_BYTES: usize = 256 << 10;

/// Says what a frame's payload is. The manifest and the totals are one JSON document each, and the other sections have
/// any number of items in postcard's encoding.
///
/// A section is stored as its position in this list, so the order must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    /// The [`Manifest`](super::Manifest), which is always the first frame.
    Manifest,
    /// The job's counts.
    Totals,
    /// A join's open records.
    Open,
    /// A join's records that are ahead of the clock. Within a frame, they are in the order in which they will take
    /// effect.
    Ahead,
    /// Records like those of `Ahead`, which had been spilled because they did not fit in memory.
    Spilled,
    /// The remembered ids, as formats 1 to 4 have them.
    Ids,
    /// A diff's keys, each with its waiting records.
    Keys,
    /// A diff's records that wait at a barrier.
    Queued,
    /// The last frame, which has no payload. It shows that the file is complete.
    End,
    /// The open records of a join that has a chain of rules.
    Chained,
    /// The remembered ids, each with the digest of its record.
    IdsWithDigests,
    /// Under `--unique`, each key with the feeds that have had it.
    SeenKeys,
    /// The keys of a replica's check that have records.
    Changes,
    /// Its keys that have an agreed value, each with the digests of that.
    AgreedKeys,
}

/// The sections, by their stored numbers.
const SECTIONS: [Section; 14] = {
    use Section::*;
    [
        Manifest,
        Totals,
        Open,
        Ahead,
        Spilled,
        Ids,
        Keys,
        Queued,
        End,
        Chained,
        IdsWithDigests,
        SeenKeys,
        Changes,
        AgreedKeys,
    ]
};

pub(crate) struct FrameWriter {
    file: Appender,
    /// The checksum of all that has been written, except for the earlier checksums.
    checksum: crc32fast::Hasher,
    /// The section of the frame that is being filled.
    section: Section,
    /// The payload of the frame that is being filled.
    payload: Vec<u8>,
}

impl FrameWriter {
    /// Writes the header to an empty file.
    pub fn new(mut file: Appender) -> Result<Self> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&header);
        file.append(&header)?;
        Ok(FrameWriter { file, checksum, section: Section::Manifest, payload: Vec::new() })
    }

    /// Writes a JSON document as a frame of its own.
    pub fn write_json(&mut self, section: Section, document: &impl Serialize) -> Result<()> {
        self.close_frame()?;
        self.section = section;
        self.payload =
            serde_json::to_vec(document).expect("every stored map has names as its keys, as JSON requires");
        self.close_frame()
    }

    /// Adds an item. It starts a new frame if the current one is full, or belongs to another section.
    #[inline]
    pub fn add(&mut self, section: Section, item: &impl Serialize) -> Result<()> {
        if section != self.section || self.payload.len() >= FRAME_BYTES {
            self.close_frame()?;
            self.section = section;
        }
        postcard::to_io(item, &mut self.payload)
            .expect("every stored sequence knows its length, as postcard requires");
        Ok(())
    }

    /// Writes the frame that is being filled, unless it is empty. The next item then starts a new one.
    pub fn close_frame(&mut self) -> Result<()> {
        if self.payload.is_empty() && self.section != Section::End {
            return Ok(());
        }
        let mut frame = Vec::with_capacity(self.payload.len() + FRAME_OVERHEAD_BYTES);
        frame.push(self.section as u8);
        frame.extend((self.payload.len() as u64).to_le_bytes());
        frame.append(&mut self.payload);
        self.checksum.update(&frame);
        frame.extend(self.checksum.clone().finalize().to_le_bytes());
        self.file.append(&frame)
    }

    /// Writes the last frame, and returns the file, which has not been synced yet.
    pub fn finish(mut self) -> Result<Appender> {
        self.close_frame()?;
        self.section = Section::End;
        self.close_frame()?;
        Ok(self.file)
    }
}

pub(crate) struct FrameReader {
    /// The state's directory, which errors name.
    directory: PathBuf,
    file: BufReader<File>,
    remaining_bytes: u64,
    /// The checksum of all that has been read, except for the earlier checksums.
    checksum: crc32fast::Hasher,
    pub version: u32,
}

/// One frame, whose checksum has been verified.
pub(crate) struct Frame {
    pub section: Section,
    payload: Vec<u8>,
}

impl FrameReader {
    /// Opens the checkpoint at `path` and checks its header, or returns `None` if there is no such file. `directory` is
    /// the state to name in errors.
    pub fn open(directory: &Path, path: &Path) -> Result<Option<Self>> {
        let unreadable =
            |cause: io::Error| Error::state(directory, format!("cannot read its checkpoint: {cause}"));
        let file = match File::open(path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(unreadable(cause)),
        };
        let length = file.metadata().map_err(unreadable)?.len();
        let mut reader = FrameReader {
            directory: directory.to_owned(),
            file: BufReader::new(file),
            remaining_bytes: length,
            checksum: crc32fast::Hasher::new(),
            version: 0,
        };
        if reader.read_into_checksum::<{ MAGIC.len() }>()? != *MAGIC {
            return Err(reader.damaged("it does not begin as a checkpoint does"));
        }
        reader.version = u32::from_le_bytes(reader.read_into_checksum()?);
        if reader.version > VERSION {
            let problem = format!(
                "its checkpoint says that it has format {}, which is newer than this release's {VERSION}; use the \
                 release that wrote it, or a later one. If there is none, the checkpoint is damaged",
                reader.version
            );
            return Err(Error::state(directory, problem));
        }
        Ok(Some(reader))
    }

    /// Goes back to the first frame. It stays with the file that it has open, even if a running job has committed a
    /// newer checkpoint since.
    pub fn rewind(&mut self) -> Result<()> {
        self.file.rewind().map_err(|cause| self.damaged(&cause.to_string()))?;
        let metadata = self.file.get_ref().metadata().map_err(|cause| self.damaged(&cause.to_string()))?;
        self.remaining_bytes = metadata.len();
        self.checksum = crc32fast::Hasher::new();
        self.read_into_checksum::<HEADER_BYTES>()?;
        Ok(())
    }

    /// Returns the error for a checkpoint that has this problem.
    pub fn damaged(&self, problem: &str) -> Error {
        let remedy = "Put back a copy of the directory, or remove it to start again from nothing.";
        Error::state(&self.directory, format!("its checkpoint is damaged: {problem}.\n  {remedy}"))
    }

    /// Returns the error for a checkpoint whose frames are intact, but contradict each other.
    pub fn inconsistent(&self) -> Error {
        self.damaged("its parts do not go together")
    }

    fn read_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        // This check comes first, so that a damaged length cannot cause a huge allocation.
        if length > self.remaining_bytes {
            return Err(self.damaged("it is cut short"));
        }
        self.remaining_bytes -= length;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact(&mut bytes).map_err(|cause| self.damaged(&cause.to_string()))?;
        Ok(bytes)
    }

    /// Reads `N` bytes, and adds them to the running checksum.
    fn read_into_checksum<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.read_bytes(N as u64)?;
        self.checksum.update(&bytes);
        Ok(bytes.try_into().expect("`read_bytes` returns exactly as many bytes as it is asked for"))
    }

    /// Reads the next frame. It returns `None` at the end, and by then the whole file has been verified.
    pub fn next(&mut self) -> Result<Option<Frame>> {
        let [section_number] = self.read_into_checksum()?;
        let length = u64::from_le_bytes(self.read_into_checksum()?);
        let payload = self.read_bytes(length)?;
        self.checksum.update(&payload);
        let stored_checksum = self.read_bytes(size_of::<u32>() as u64)?;
        if stored_checksum != self.checksum.clone().finalize().to_le_bytes() {
            return Err(self.damaged("a checksum does not match"));
        }
        match SECTIONS.get(usize::from(section_number)) {
            Some(Section::End) if self.remaining_bytes == 0 => Ok(None),
            Some(Section::End) => Err(self.damaged("more follows its end")),
            Some(&section) => Ok(Some(Frame { section, payload })),
            None => Err(self.damaged("it has an unknown part")),
        }
    }

    /// Reads the next frame as a JSON document. It fails unless the frame belongs to this section.
    pub fn read_json<T: for<'a> Deserialize<'a>>(&mut self, section: Section) -> Result<T> {
        match self.next()? {
            Some(frame) if frame.section == section => {
                serde_json::from_slice(&frame.payload).map_err(|cause| self.damaged(&cause.to_string()))
            }
            _ => Err(self.damaged("a part is missing")),
        }
    }

    /// Decodes a frame of either section of ids. The digests of an earlier format's ids are not known.
    pub fn ids<'a>(&self, frame: &'a Frame) -> Result<Vec<(StoredId<'a>, ContentDigest)>> {
        if frame.section == Section::IdsWithDigests {
            return self.items(frame);
        }
        Ok(self.items(frame)?.into_iter().map(|id| (id, ContentDigest::default())).collect())
    }

    /// Decodes all the items of a frame.
    pub fn items<'a, T: Deserialize<'a>>(&self, frame: &'a Frame) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut rest = &frame.payload[..];
        while !rest.is_empty() {
            let (item, after) =
                postcard::take_from_bytes(rest).map_err(|cause| self.damaged(&cause.to_string()))?;
            items.push(item);
            rest = after;
        }
        Ok(items)
    }
}
