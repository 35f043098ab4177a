//! The fields that a message has besides the members of its value: `@key`, `@timestamp`, `@header.NAME`,
//! `@value` and `@tombstone`.

use std::io::Write;

use super::Message;
use crate::json::{write_compact, write_name, write_string};
use crate::text::trim;

const HEADER: &str = "@header.";

/// Starts a percent-encoded string, such as `bytes:k%FF`, which stands for bytes that cannot be written as
/// they are.
const PERCENT_ENCODED_PREFIX: &str = "bytes:";

/// Which of a message's `@` fields a job names.
#[derive(Clone, Debug, Default)]
pub struct Envelope {
    pub(super) has_key: bool,
    has_timestamp: bool,
    has_value: bool,
    has_tombstone: bool,
    /// The names of the headers, each with its `@header.` prefix.
    headers: Vec<String>,
    /// Whether the job reads any member of the value, so that the value must be a JSON record.
    pub(super) needs_members: bool,
    /// Whether a message without a value is unreadable.
    pub(super) refuses_tombstones: bool,
    /// Whether the values are [change events](crate::debezium), so that a tombstone needs its key.
    pub(super) has_change_events: bool,
}

impl Envelope {
    /// Creates the envelope for a join that names these fields. If the join reads members of the value, a
    /// tombstone is unreadable unless `@tombstone` is named.
    pub fn of_join<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let envelope = Self::of_diff(names, false);
        Envelope { refuses_tombstones: envelope.needs_members && !envelope.has_tombstone, ..envelope }
    }

    /// Creates the envelope for a diff that names these fields. A tombstone is a record like any other.
    /// `compares_all` says whether the diff compares every member of the value.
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

    /// Adds that the messages' values are change events.
    pub fn for_change_events(self) -> Self {
        Envelope { has_change_events: true, needs_members: true, refuses_tombstones: false, ..self }
    }

    /// Whether the job reads this message's key.
    pub(super) fn wants_key_of(&self, message: &dyn Message) -> bool {
        self.has_key || (self.has_change_events && message.value().is_none())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !(self.has_key || self.has_timestamp || self.has_value || self.has_tombstone)
            && self.headers.is_empty()
    }

    /// Whether the value is wanted only as the bytes of `@value`, and need not be parsed.
    pub(super) fn wants_only_raw_value(&self) -> bool {
        self.has_value && !self.needs_members
    }

    /// Appends the `@` fields to the unfinished object in `out`, and closes the object.
    ///
    /// `key` is the message's key as JSON, if it was decoded. `with_value` adds `@value` even if the job does
    /// not name it.
    pub(super) fn close(
        &self,
        out: &mut Vec<u8>,
        message: &dyn Message,
        key: Option<&[u8]>,
        with_value: bool,
    ) {
        if self.wants_key_of(message) {
            write_name(out, b"@key");
            match key {
                Some(json) => write_compact(out, json),
                None => write_bytes(out, message.key(), |_| true),
            }
        }
        if self.has_timestamp {
            write_name(out, b"@timestamp");
            // The timestamp is written as text, because a small number of milliseconds would be read as
            // seconds.
            match message.timestamp().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok()) {
                Some(time) => write!(out, "\"{time}\"").expect("writing to a `Vec` cannot fail"),
                None => out.extend(b"null"),
            }
        }
        for name in &self.headers {
            if let Some(bytes) = message.header(&name[HEADER.len()..]) {
                write_name(out, name.as_bytes());
                write_bytes(out, Some(bytes), |_| true);
            }
        }
        if self.has_value || with_value {
            write_name(out, b"@value");
            // A comparison trims spaces, and takes an empty value for a missing one. Values that would be
            // affected are percent-encoded, so that they stay distinct.
            write_bytes(out, message.value(), |bytes| !bytes.is_empty() && trim(bytes).len() == bytes.len());
        }
        if self.has_tombstone || message.value().is_none() {
            write_name(out, b"@tombstone");
            out.extend(if message.value().is_none() { b"true" } else { b"null" });
        }
        out.push(b'}');
    }
}

/// Writes bytes as a JSON string, such that different bytes always give different strings. Valid UTF-8 that
/// `may_be_verbatim` accepts is written as it is, and anything else is percent-encoded.
fn write_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>, may_be_verbatim: fn(&[u8]) -> bool) {
    let Some(bytes) = bytes else { return out.extend(b"null") };
    if let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.starts_with(PERCENT_ENCODED_PREFIX) && may_be_verbatim(bytes))
    {
        return write_string(out, text);
    }
    out.push(b'"');
    out.extend(PERCENT_ENCODED_PREFIX.as_bytes());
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
