//! A partition's text, and what has been read of it but not yet handed on.

use std::io::{self, Read};

use super::decode::Bytes;
use super::encoding::Guess;

const HUGE_RECORD: usize = 1 << 20;

pub(super) struct Stream {
    text: Bytes,
    pub buffer: Vec<u8>,
    pub is_pipe: bool,
    pub has_ended: bool,
    /// Whether a carriage return ends a line, and is read as a line feed.
    pub has_cr_endings: bool,
    pub encoding: Guess,
    /// How much of the buffer has had its encoding seen to.
    repaired: usize,
}

impl Stream {
    pub fn new(text: Bytes, is_pipe: bool, encoding: Guess) -> Self {
        Stream {
            text,
            buffer: Vec::new(),
            is_pipe,
            has_ended: false,
            has_cr_endings: false,
            encoding,
            repaired: 0,
        }
    }

    /// Reads `wanted` more bytes of a file, or as many of them as a pipe has ready.
    pub fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let (start, mut filled) = (self.buffer.len(), self.buffer.len());
        // Each fill has the buffer scanned again, so a huge record must come in few of them.
        let least = if !self.is_pipe {
            wanted
        } else if start > HUGE_RECORD {
            wanted.min(start / 4)
        } else {
            wanted.min(1)
        };
        self.buffer.reserve_exact(wanted);
        self.buffer.resize(start + wanted, 0);
        while filled < start + least && !self.has_ended {
            match self.text.read(&mut self.buffer[filled..]) {
                Ok(read) => (filled, self.has_ended) = (filled + read, read == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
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

    /// Removes the first `length` bytes, and gives them.
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        self.repaired = self.repaired.saturating_sub(length);
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        if bytes.len() < bytes.capacity() / 2 { bytes.as_slice().to_vec() } else { bytes }
    }
}
