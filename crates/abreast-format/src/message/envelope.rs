//! The fields that a message has besides the members of its value.

use std::io::Write;

use super::Message;
use crate::json::{write_compact, write_string, write_string_bytes};
use crate::text::trim;

const HEADER: &str = "@header.";

/// Begins a text that spells other bytes, with `%` and two digits for each that is not plain.
const SPELLED: &str = "bytes:";

/// Which of those fields a job names.
#[derive(Clone, Debug, Default)]
pub struct Envelope {
    pub(super) has_key: bool,
    has_timestamp: bool,
    has_value: bool,
    has_tombstone: bool,
    /// With their prefix.
    headers: Vec<String>,
    /// Whether it reads any member of the value, which must then be a record.
    pub(super) needs_members: bool,
    pub(super) refuses_tombstones: bool,
}

impl Envelope {
    /// For a join, in which a record needs its key and its time.
    pub fn of_join<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let envelope = Self::of_diff(names, false);
        Envelope { refuses_tombstones: envelope.needs_members && !envelope.has_tombstone, ..envelope }
    }

    /// For a diff, in which a tombstone is a record like any other.
    pub fn of_diff<'a>(names: impl IntoIterator<Item = &'a String>, compares_all: bool) -> Self {
        let mut envelope = Envelope { needs_members: compares_all, ..Envelope::default() };
        for name in names {
            match name.as_str() {
                "@timestamp" => envelope.has_timestamp = true,
                "@value" => envelope.has_value = true,
                "@tombstone" => envelope.has_tombstone = true,
                key if key == "@key" || key.starts_with("@key.") => envelope.has_key = true,
                header if header.starts_with(HEADER) => envelope.headers.push(name.clone()),
                _ => envelope.needs_members = true,
            }
        }
        envelope.headers.sort();
        envelope.headers.dedup();
        envelope
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !(self.has_key || self.has_timestamp || self.has_value || self.has_tombstone)
            && self.headers.is_empty()
    }

    /// Whether the value is wanted only as bytes.
    pub(super) fn stands_alone(&self) -> bool {
        self.has_value && !self.needs_members
    }

    /// Adds the fields to an object, and closes it.
    pub(super) fn close(
        &self,
        out: &mut Vec<u8>,
        message: &dyn Message,
        key: Option<&[u8]>,
        with_value: bool,
    ) {
        if self.has_key {
            write_name(out, b"@key");
            match key {
                Some(json) => write_compact(out, json),
                None => write_bytes(out, message.key(), |_| true),
            }
        }
        if self.has_timestamp {
            write_name(out, b"@timestamp");
            // As a number, an early one would be taken for seconds.
            match message.timestamp().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok()) {
                Some(time) => write!(out, "\"{time}\"").expect("a vector takes any amount"),
                None => out.extend(b"null"),
            }
        }
        for (name, bytes) in
            self.headers.iter().filter_map(|name| Some((name, message.header(&name[HEADER.len()..])?)))
        {
            write_name(out, name.as_bytes());
            write_bytes(out, Some(bytes), |_| true);
        }
        if self.has_value || with_value {
            write_name(out, b"@value");
            // Values compare without the spaces around them, and an empty one equals none.
            write_bytes(out, message.value(), |bytes| !bytes.is_empty() && trim(bytes).len() == bytes.len());
        }
        if self.has_tombstone || message.value().is_none() {
            write_name(out, b"@tombstone");
            out.extend(if message.value().is_none() { b"true" } else { b"null" });
        }
        out.push(b'}');
    }
}

/// Begins a member of an object that is open.
pub(super) fn write_name(out: &mut Vec<u8>, name: &[u8]) {
    out.extend((out.last() != Some(&b'{')).then_some(b','));
    write_string_bytes(out, name);
    out.push(b':');
}

/// Writes bytes as a string that no other bytes give: as they are, if they are text and `may_stand`.
fn write_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>, may_stand: fn(&[u8]) -> bool) {
    let Some(bytes) = bytes else { return out.extend(b"null") };
    if let Some(text) =
        str::from_utf8(bytes).ok().filter(|text| !text.starts_with(SPELLED) && may_stand(bytes))
    {
        return write_string(out, text);
    }
    out.push(b'"');
    out.extend(SPELLED.as_bytes());
    for &byte in bytes {
        if byte.is_ascii_graphic() && !matches!(byte, b'%' | b'"' | b'\\') {
            out.push(byte);
        } else {
            let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
            out.extend([b'%', digit(byte >> 4), digit(byte & 15)]);
        }
    }
    out.push(b'"');
}
