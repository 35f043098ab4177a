//! A partition's text, and what has been read of it but not yet handed on.

use std::io::{self, Read};

use super::decode::Bytes;
use super::encoding::Guess;

const HUGE_RECORD: usize = 1 << 20;

/// How a stream's bytes become available.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// All are there, as in a file.
    Stored,
    /// A program makes them as they are read. If that fails, the records before the failure still count.
    Generated,
    /// A read waits until there are some, as from a pipe.
    Blocking,
    /// A read fails with `WouldBlock` while there are no more, as from a followed file.
    Growing,
}

pub(crate) struct Stream {
    text: Bytes,
    pub buffer: Vec<u8>,
    /// How much text has been handed on.
    pub offset: u64,
    pub arrival: Arrival,
    /// Whether a followed file had no more at the last look.
    pub is_starved: bool,
    pub has_ended: bool,
    /// Whether a carriage return ends a line, and is read as a line feed.
    pub has_cr_endings: bool,
    pub encoding: Guess,
    /// How much of the buffer has had its encoding seen to.
    repaired: usize,
    /// The failure of generated text, which waits until the records before it have been handed on.
    failure: Option<io::Error>,
}

impl Stream {
    pub fn new(text: Bytes, arrival: Arrival, encoding: Guess) -> Self {
        Stream {
            text,
            buffer: Vec::new(),
            offset: 0,
            arrival,
            is_starved: false,
            has_ended: false,
            has_cr_endings: false,
            encoding,
            repaired: 0,

            failure: None,
        }
    }

    /// Whether more bytes may be long in coming, so that those at hand should not wait for them.
    pub fn is_live(&self) -> bool {
        matches!(self.arrival, Arrival::Blocking | Arrival::Growing)
    }

    /// Reads `wanted` more bytes of a file, or as many of them as a live input has ready.
    pub fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let (start, mut filled) = (self.buffer.len(), self.buffer.len());
        // Each fill has the buffer scanned again, so a huge record must come in few of them.
        let least = if !self.is_live() {
            wanted
        } else if start > HUGE_RECORD {
            wanted.min(start / 4)
        } else {
            wanted.min(1)
        };
        self.buffer.reserve_exact(wanted);
        self.buffer.resize(start + wanted, 0);
        self.is_starved = false;
        while filled < start + least && !self.has_ended && !self.is_starved {
            match self.failure.take().map_or_else(|| self.text.read(&mut self.buffer[filled..]), Err) {
                Ok(read) => (filled, self.has_ended) = (filled + read, read == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error)
                    if error.kind() == io::ErrorKind::WouldBlock && self.arrival == Arrival::Growing =>
                {
                    self.is_starved = true
                }
                Err(error)
                    if self.arrival == Arrival::Generated && self.buffer[..filled].contains(&b'\n') =>
                {
                    self.failure = Some(error);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        self.buffer.truncate(filled);
        self.convert_endings(start);
        Ok(())
    }

    fn convert_endings(&mut self, start: usize) {
        if self.has_cr_endings {
            self.buffer[start..]
                .iter_mut()
                .for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
        }
    }

    /// Looks at how the first line ends. Returns false if the next byte is needed to tell.
    pub fn detect_endings(&mut self) -> bool {
        let first = memchr::memchr2(b'\r', b'\n', &self.buffer).map_or(&[][..], |at| &self.buffer[at..]);
        match first {
            [b'\r'] if !self.has_ended => return false,
            [b'\r', b'\n', ..] | [b'\n', ..] | [] => {}
            _ => self.has_cr_endings = true,
        }
        self.convert_endings(0);
        true
    }

    /// Turns the buffer's whole lines into UTF-8 if they are Windows-1252.
    pub fn repair(&mut self) {
        if self.encoding == Guess::Utf8 {
            return;
        }
        let rest = &self.buffer[self.repaired..];
        let lines = if self.has_ended {
            rest
        } else {
            &rest[..memchr::memrchr(b'\n', rest).map_or(0, |last| last + 1)]
        };
        let (start, mut length) = (self.repaired, lines.len());
        if let Some(repaired) = self.encoding.repair(lines) {
            let old = std::mem::replace(&mut length, repaired.len());
            self.buffer.splice(start..start + old, repaired);
        }
        self.repaired = start + length;
    }

    /// Drops the text before an offset that an earlier reading has reached.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        while self.offset < offset {
            self.fill(self.buffer.len().max(256 << 10))?;
            self.repair();
            let ready = if self.encoding == Guess::Utf8 { self.buffer.len() } else { self.repaired };
            self.take((offset - self.offset).min(ready as u64) as usize);
            if self.offset < offset && (self.has_ended || self.is_starved) {
                return Err(io::Error::other("it ends before the place that the state has reached in it"));
            }
        }
        Ok(())
    }

    /// Removes the first `length` bytes, and gives them.
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        self.repaired = self.repaired.saturating_sub(length);
        self.offset += length as u64;
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        if bytes.len() < bytes.capacity() / 2 { bytes.as_slice().to_vec() } else { bytes }
    }
}
