//! Rows as messages: their ids, and how they travel from the thread that encodes them to the publisher.

use std::io::Write;
use std::path::Path;

use abreast_core::Side;
use abreast_format::message::partition_number;

use super::stream::{RowForm, RowStream};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::source::Partitions;

/// One row, as a message.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Publication<'a> {
    /// The name of its kind.
    pub kind: &'static str,
    /// Its key, with commas between the fields. A rejected record has none.
    pub key: Option<&'a [u8]>,
    /// It is unique to the row, and the same on every replay.
    pub id: &'a [u8],
    /// The row, on one line.
    pub json: &'a [u8],
}

/// Takes a job's rows, from one thread at a time.
pub trait Publisher: Sync {
    /// The names and values of the flags that say where the rows go, which a state holds later runs to.
    fn flags(&self) -> Vec<(&'static str, String)>;

    /// Hears which kinds of rows there can be, before the first.
    fn prepare(&self, kinds: &[&'static str]) -> Result<(), Error>;

    /// Takes the next row.
    fn send(&self, row: Publication<'_>) -> Result<(), Error>;

    /// Waits until no row so far can be lost.
    fn flush(&self) -> Result<(), Error>;
}

/// Lets a publisher take a job's [framed](frame) rows.
pub(crate) struct PublisherStream<'a>(pub &'a dyn Publisher);

impl RowStream for PublisherStream<'_> {
    fn row_form(&self) -> RowForm {
        RowForm::Messages
    }

    fn add_settings(&self, settings: &mut Settings) {
        for (name, value) in self.0.flags() {
            settings.text(name, Some(value));
        }
    }

    fn begin(&mut self, kinds: &[&'static str], _: &Partitions) -> Result<()> {
        self.0.prepare(kinds)
    }

    fn write(&mut self, kind: &'static str, rows: &[u8]) -> Result<()> {
        send(self.0, kind, rows)
    }

    fn make_durable(&mut self) -> Result<()> {
        self.0.flush()
    }
}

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
fn send(publisher: &dyn Publisher, kind: &'static str, mut frames: &[u8]) -> Result<()> {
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
