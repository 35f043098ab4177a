//! The messages of a topic's partition, as a block of JSON with one record for each.
//!
//! A record's line is its message's offset. A value that is a JSON record on one line is taken as it came.
//! The parts of a message besides its value become members, but only those that the job names.

mod aside;
mod envelope;

use std::collections::VecDeque;
use std::sync::Arc;

use crate::detect::BOM;
use crate::json::{Parser, members_of, write_compact};
use crate::scan::{is_text, json_fault};
use crate::{Block, Layout};

pub(crate) use aside::Aside;
pub use envelope::Envelope;

/// How much is shown of a value that is over the limit.
const EXCERPT_BYTES: usize = 1 << 10;

/// How far apart the offsets of one block may be. A diff counts them in 32 bits.
const MAX_SPREAD: u64 = 1 << 31;

/// One message of a topic. A part is asked for only if the job needs it.
pub trait Message {
    /// Its place in its partition.
    fn offset(&self) -> u64;

    /// In milliseconds since 1970.
    fn timestamp(&self) -> Option<i64>;

    /// Its key.
    fn key(&self) -> Option<&[u8]>;

    /// Its value. A tombstone has none.
    fn value(&self) -> Option<&[u8]>;

    /// The last header of this name.
    fn header(&self, name: &str) -> Option<&[u8]>;
}

/// The parts of a message that are in another format than JSON, as JSON.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Decoded<'a> {
    /// Any JSON value.
    pub key: Option<&'a [u8]>,
    /// Or why it cannot be decoded.
    pub value: Option<Result<&'a [u8], &'a str>>,
}

/// Gathers one partition's messages, in order, into blocks.
#[derive(Debug)]
pub struct Messages {
    envelope: Envelope,
    enough_bytes: usize,
    max_record_size: usize,
    open: Stretch,
    /// Those that a wide gap has ended.
    closed: VecDeque<Stretch>,
}

#[derive(Debug)]
struct Stretch {
    bytes: Vec<u8>,
    count: u64,
    first_offset: u64,
    next_offset: u64,
}

impl Stretch {
    fn at(offset: u64) -> Self {
        Stretch { bytes: Vec::new(), count: 0, first_offset: offset, next_offset: offset }
    }
}

impl Messages {
    #[doc(hidden)]
    pub fn new(envelope: Envelope, first_offset: u64, enough_bytes: usize, max_record_size: usize) -> Self {
        Messages {
            envelope,
            enough_bytes,
            max_record_size,
            open: Stretch::at(first_offset),
            closed: VecDeque::new(),
        }
    }

    /// Whether the block takes no more.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.open.bytes.len() >= self.enough_bytes || !self.closed.is_empty()
    }

    /// Whether it has no message.
    pub fn is_empty(&self) -> bool {
        self.open.count == 0 && self.closed.is_empty()
    }

    /// The offset after the last message.
    #[inline]
    pub fn next_offset(&self) -> u64 {
        self.open.next_offset
    }

    /// Whether keys are worth decoding.
    pub fn wants_keys(&self) -> bool {
        self.envelope.has_key
    }

    /// Whether values are.
    pub fn wants_values(&self) -> bool {
        !self.envelope.stands_alone()
    }

    /// The size of the longest value, decoded or not.
    pub fn max_record_size(&self) -> usize {
        self.max_record_size
    }

    /// Says that no message is left before this offset.
    #[inline]
    pub fn skip_to(&mut self, offset: u64) {
        match &mut self.open {
            open if offset <= open.next_offset => {}
            open if open.count == 0 => *open = Stretch::at(offset),
            open if offset - open.first_offset > MAX_SPREAD => {
                self.closed.push_back(std::mem::replace(open, Stretch::at(offset)))
            }
            open => {
                open.next_offset = offset;
                Aside::Offset(offset).write(&mut open.bytes);
            }
        }
    }

    /// Adds the next message.
    #[inline]
    pub fn push(&mut self, message: &impl Message, decoded: Decoded<'_>) {
        self.skip_to(message.offset());
        if self.open.count == 0 {
            self.open.bytes.reserve(self.enough_bytes + (4 << 10));
        }
        match decoded.value.map_or_else(|| message.value(), Result::ok) {
            Some(json @ [b'{' | b'[', ..])
                if self.envelope.is_empty()
                    && json.len() <= self.max_record_size
                    && memchr::memchr(b'\n', json).is_none() =>
            {
                self.open.bytes.extend_from_slice(json)
            }
            _ => self.write_with_care(message, decoded),
        }
        self.open.bytes.push(b'\n');
        self.open.count += 1;
        self.open.next_offset += 1;
    }

    #[inline(never)]
    fn write_with_care(&mut self, message: &dyn Message, decoded: Decoded<'_>) {
        let (envelope, out, raw) = (&self.envelope, &mut self.open.bytes, message.value());
        let unreadable =
            |out: &mut Vec<u8>, reason: &str, text: &[u8]| Aside::Unreadable { reason, text }.write(out);
        let Some(raw) = raw else {
            return match envelope.refuses_tombstones {
                true => unreadable(out, "the message is a tombstone: it has no value", b""),
                false => envelope.close(start_object(out), message, decoded.key, false),
            };
        };
        if raw.len() > self.max_record_size {
            let reason = format!("the message has {} bytes, which is more than --max-record-size", raw.len());
            return unreadable(out, &reason, &raw[..EXCERPT_BYTES.min(raw.len())]);
        }
        if envelope.stands_alone() {
            return envelope.close(start_object(out), message, decoded.key, true);
        }
        match decoded.value.unwrap_or(Ok(raw)).map_err(str::to_owned).and_then(checked) {
            Ok(json) if envelope.is_empty() => write_compact(out, json),
            Ok(json) => envelope.close(write_members(out, json), message, decoded.key, false),
            Err(_) if !envelope.needs_members => {
                envelope.close(start_object(out), message, decoded.key, true)
            }
            Err(reason) => unreadable(out, &reason, raw),
        }
    }

    /// The block so far, if it has a message, and the offset after it.
    #[doc(hidden)]
    pub fn take(&mut self, layout: &Arc<Layout>) -> Option<(Block, u64)> {
        let next = Stretch::at(self.open.next_offset);
        let Stretch { mut bytes, count, first_offset, next_offset } =
            self.closed.pop_front().unwrap_or_else(|| std::mem::replace(&mut self.open, next));
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        (count > 0).then(|| {
            (Block { bytes, first_line: first_offset, lines: count, layout: Arc::clone(layout) }, next_offset)
        })
    }
}

/// The record that a value is, without the white space around it; or why it is none.
fn checked(value: &[u8]) -> Result<&[u8], String> {
    let json = value.strip_prefix(BOM).unwrap_or(value).trim_ascii();
    let mut parser = Parser::new(json, 0, true);
    match (json, parser.record(|_| {})) {
        ([], _) => Err("the message is empty".to_owned()),
        ([0, _, _, _, _, ..], _) => {
            Err("the value is not JSON; if it is Avro, pass --schema-registry".to_owned())
        }
        (_, Err(invalid)) => Err(json_fault(invalid, parser.position).to_string()),
        _ if parser.position < json.len() => Err("more follows the JSON record in the message".to_owned()),
        _ if !is_text(json) => Err("the value is not valid UTF-8".to_owned()),
        _ => Ok(json),
    }
}

fn start_object(out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.push(b'{');
    out
}

/// Writes a valid record as an object that is still open. An array's elements are named by their positions.
fn write_members<'a>(out: &'a mut Vec<u8>, json: &[u8]) -> &'a mut Vec<u8> {
    if json[0] == b'{' {
        write_compact(out, json);
        out.pop();
        out.truncate(out.trim_ascii_end().len());
        return out;
    }
    start_object(out);
    for member in members_of(json, 0) {
        envelope::write_name(out, &member.name.text(json));
        write_compact(out, member.value.as_json().of(json));
    }
    out
}

/// The number of a topic's partition, from a source's name such as `kafka://host/topic/3`. Its lines are offsets.
pub fn partition_number(source: &str) -> Option<u32> {
    let (topic, number) = source.rsplit_once('/')?;
    number.parse().ok().filter(|_| topic.contains("://"))
}

/// What a place in this source is called.
pub fn line_word(source: &str) -> &'static str {
    if partition_number(source).is_some() { "offset" } else { "line" }
}

#[cfg(test)]
mod tests;
