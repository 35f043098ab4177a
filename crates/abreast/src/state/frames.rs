//! The file of a checkpoint: a version, then frames, each with a checksum of all the file up to it.
//!
//! `docs/state-format.md` describes it. Whatever is serialised into it is a stored format: a
//! change needs a new [`VERSION`], and the fixtures of the old ones must go on opening.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::storage::Appender;

const MAGIC: &[u8; 12] = b"abreast\0ckpt";
pub(crate) const VERSION: u32 = 3;

/// A frame is closed once it has this much.
const FRAME_BYTES: usize = 256 << 10;

/// What a frame has: one JSON document, or any number of items in postcard's encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Manifest,
    Totals,
    Open,
    /// A frame's records are in the order in which they will take effect.
    Ahead,
    /// The same, and they did not fit in memory.
    Spilled,
    Ids,
    Keys,
    Queued,
    End,
}

const SECTIONS: [Section; 9] = {
    use Section::*;
    [Manifest, Totals, Open, Ahead, Spilled, Ids, Keys, Queued, End]
};

pub(crate) struct FrameWriter {
    file: Appender,
    checksum: crc32fast::Hasher,
    section: Section,
    payload: Vec<u8>,
}

impl FrameWriter {
    pub(crate) fn new(file: Appender) -> Result<Self> {
        let (checksum, payload) = Default::default();
        let mut writer = FrameWriter { file, checksum, section: Section::Manifest, payload };
        writer.write(&[&MAGIC[..], &VERSION.to_le_bytes()].concat()).map(|()| writer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.file.append(bytes)
    }

    pub fn json(&mut self, section: Section, document: &impl Serialize) -> Result<()> {
        self.close_frame()?;
        (self.section, self.payload) =
            (section, serde_json::to_vec(document).expect("its maps have names as keys"));
        self.close_frame()
    }

    #[inline]
    pub fn add(&mut self, section: Section, item: &impl Serialize) -> Result<()> {
        if section != self.section || self.payload.len() >= FRAME_BYTES {
            self.close_frame()?;
            self.section = section;
        }
        postcard::to_io(item, &mut self.payload).expect("its sequences know their lengths");
        Ok(())
    }

    pub fn close_frame(&mut self) -> Result<()> {
        if self.payload.is_empty() && self.section != Section::End {
            return Ok(());
        }
        let mut frame = Vec::with_capacity(self.payload.len() + 13);
        frame.push(self.section as u8);
        frame.extend((self.payload.len() as u64).to_le_bytes());
        frame.append(&mut self.payload);
        self.checksum.update(&frame);
        frame.extend(self.checksum.clone().finalize().to_le_bytes());
        self.file.append(&frame)
    }

    pub(crate) fn finish(mut self) -> Result<Appender> {
        self.close_frame()?;
        self.section = Section::End;
        self.close_frame().map(|()| self.file)
    }
}

pub(crate) struct FrameReader {
    directory: PathBuf,
    file: BufReader<File>,
    unread: u64,
    checksum: crc32fast::Hasher,
    pub version: u32,
}

/// One frame that has been checked.
pub(crate) struct Frame {
    pub section: Section,
    payload: Vec<u8>,
}

impl FrameReader {
    /// `None` if the directory has no checkpoint.
    pub(crate) fn open(directory: &Path, path: &Path) -> Result<Option<Self>> {
        let unreadable =
            |cause: io::Error| Error::state(directory, format!("cannot read its checkpoint: {cause}"));
        let file = match File::open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(unreadable)?,
        };
        let (unread, checksum) = (file.metadata().map_err(unreadable)?.len(), crc32fast::Hasher::new());
        let mut reader = FrameReader {
            directory: directory.to_owned(),
            file: BufReader::new(file),
            unread,
            checksum,
            version: 0,
        };
        if reader.take_checked::<12>()? != *MAGIC {
            return Err(reader.damaged("it does not begin as a checkpoint does"));
        }
        reader.version = u32::from_le_bytes(reader.take_checked()?);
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

    /// Goes back to the first frame, of the file that it has open.
    pub(crate) fn rewind(&mut self) -> Result<()> {
        let length = self.file.rewind().and_then(|()| self.file.get_ref().metadata()).map(|file| file.len());
        (self.unread, self.checksum) =
            (length.map_err(|cause| self.damaged(&cause.to_string()))?, Default::default());
        self.take_checked::<16>().map(drop)
    }

    pub fn damaged(&self, how: &str) -> Error {
        let remedy = "Put back a copy of the directory, or remove it to start again from nothing.";
        Error::state(&self.directory, format!("its checkpoint is damaged: {how}.\n  {remedy}"))
    }

    fn take(&mut self, length: u64) -> Result<Vec<u8>> {
        self.unread = self.unread.checked_sub(length).ok_or_else(|| self.damaged("it is cut short"))?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact(&mut bytes).map(|()| bytes).map_err(|cause| self.damaged(&cause.to_string()))
    }

    fn take_checked<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.take(N as u64)?;
        self.checksum.update(&bytes);
        Ok(bytes.try_into().expect("that many were taken"))
    }

    /// `None` at the end, when all has been checked.
    pub fn next(&mut self) -> Result<Option<Frame>> {
        let ([number], length) = (self.take_checked()?, u64::from_le_bytes(self.take_checked()?));
        let payload = self.take(length)?;
        self.checksum.update(&payload);
        if self.take(4)? != self.checksum.clone().finalize().to_le_bytes() {
            return Err(self.damaged("a checksum does not match"));
        }
        match SECTIONS.get(usize::from(number)) {
            Some(Section::End) if self.unread == 0 => Ok(None),
            Some(Section::End) => Err(self.damaged("more follows its end")),
            Some(&section) => Ok(Some(Frame { section, payload })),
            None => Err(self.damaged("it has an unknown part")),
        }
    }

    /// The next frame, which must be this one.
    pub fn json<T: for<'a> Deserialize<'a>>(&mut self, section: Section) -> Result<T> {
        let frame = self
            .next()?
            .filter(|frame| frame.section == section)
            .ok_or_else(|| self.damaged("a part is missing"))?;
        serde_json::from_slice(&frame.payload).map_err(|cause| self.damaged(&cause.to_string()))
    }

    pub fn items<'a, T: Deserialize<'a>>(&self, frame: &'a Frame) -> Result<Vec<T>> {
        let (mut rest, mut items) = (&frame.payload[..], Vec::new());
        while !rest.is_empty() {
            let (item, after) =
                postcard::take_from_bytes(rest).map_err(|cause| self.damaged(&cause.to_string()))?;
            items.push(item);
            rest = after;
        }
        Ok(items)
    }

    /// The trouble with something in a frame that does not go with the rest.
    pub fn inconsistent(&self) -> Error {
        self.damaged("its parts do not go together")
    }
}
