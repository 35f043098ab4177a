//! Rows as messages: their ids, and how they travel from the thread that encodes them to the publisher.

use std::io::Write;
use std::path::Path;

use abreast_core::Side;
use abreast_format::message::partition_number;

use crate::connect::{Publication, Publisher};
use crate::error::Result;

/// Stands for the length of the key if there is none.
const NO_KEY: u32 = u32::MAX;

/// Writes a row's id: its kind, and where each of its records is.
///
/// A topic's offsets tell records apart for good. A file's lines do not, since a line may have several, and a
/// rotated or a later file has them again. So a file's record also has its checksum, and its row a number.
pub(crate) struct RowId<'a> {
    out: &'a mut Vec<u8>,
    has_file: bool,
}

impl<'a> RowId<'a> {
    pub fn new(out: &'a mut Vec<u8>, kind: &str) -> Self {
        out.extend_from_slice(kind.as_bytes());
        RowId { out, has_file: false }
    }

    pub fn record(&mut self, side: Side, source: &str, line: u64, text: &[u8]) {
        let mut parts = source.rsplitn(3, '/');
        let written = match partition_number(source).and(parts.next().zip(parts.next())) {
            Some((number, topic)) => write!(self.out, " {side}={topic}/{number}@{line}"),
            None => {
                self.has_file = true;
                let name = Path::new(source).file_name().unwrap_or_default();
                write!(self.out, " {side}={}:{line}:{:08x}", name.display(), crc32fast::hash(text))
            }
        };
        written.expect("a vector takes any amount");
    }

    /// `number` tells the row from any other of its kind that has the same lines.
    pub fn finish(self, number: impl std::fmt::Display) {
        if self.has_file {
            write!(self.out, " #{number}").expect("a vector takes any amount");
        }
    }
}

/// Appends a row with its key and its id. `json` ends it with a line feed.
pub(crate) fn frame(
    out: &mut Vec<u8>,
    key: Option<&[u8]>,
    id: impl FnOnce(&mut Vec<u8>),
    json: impl FnOnce(&mut Vec<u8>),
) {
    out.extend(key.map_or(NO_KEY, |key| key.len() as u32).to_le_bytes());
    out.extend_from_slice(key.unwrap_or_default());
    with_length(out, id);
    with_length(out, json);
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
}

/// Sends rows that have been [framed](frame).
pub(crate) fn send(publisher: &dyn Publisher, kind: &'static str, mut frames: &[u8]) -> Result<()> {
    while !frames.is_empty() {
        let [key, id, json] = [(); 3].map(|()| {
            let length = u32::from_le_bytes(frames.split_off(..size_of::<u32>())?.try_into().ok()?);
            (length != NO_KEY).then(|| frames.split_off(..length as usize))?
        });
        let (id, json) = id.zip(json).expect("every row has both");
        publisher.send(Publication { kind, key, id, json: json.trim_ascii_end() })?;
    }
    Ok(())
}
