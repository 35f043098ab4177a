//! Builds small JSON documents, into which a user's values can be inserted exactly as they were written.

use std::fmt::Display;

use abreast_core::Span;

use super::{write_seconds, write_string};

/// A JSON object, with its members in the order added.
#[derive(Debug, Default)]
pub struct Object(Vec<u8>);

impl Object {
    /// Creates an object with no members.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates an object whose members are whole numbers.
    pub fn of_counts<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Self {
        let mut object = Self::new();
        for (name, count) in counts {
            object.raw(name, count);
        }
        object
    }

    /// Writes a member's name, and returns the buffer for its value.
    fn member(&mut self, name: &str) -> &mut Vec<u8> {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        write_string(&mut self.0, name);
        self.0.push(b':');
        &mut self.0
    }

    /// Adds a value without quoting it. The value must display as valid JSON.
    pub fn raw(&mut self, name: &str, value: impl Display) {
        self.member(name).extend(value.to_string().bytes());
    }

    /// Adds a string.
    pub fn string(&mut self, name: &str, text: &str) {
        write_string(self.member(name), text);
    }

    /// Adds a record's source and line. For a message of a topic, also adds its partition and offset.
    pub fn position(&mut self, source: &str, line: u64) {
        self.string("source", source);
        self.raw("line", line);
        if let Some(number) = crate::message::partition_number(source) {
            self.raw("partition", number);
            self.raw("offset", line);
        }
    }

    /// Adds a span as an exact number of seconds.
    pub fn seconds(&mut self, name: &str, span: Span) {
        write_seconds(self.member(name), span.as_nanos().into());
    }

    /// Adds an object.
    pub fn object(&mut self, name: &str, object: Object) {
        self.raw(name, object.finish());
    }

    /// Adds an object, or null.
    pub fn optional(&mut self, name: &str, object: Option<Object>) {
        self.raw(name, object.map_or("null".to_owned(), Object::finish));
    }

    /// Adds an array of strings.
    pub fn strings(&mut self, name: &str, texts: &[String]) {
        self.array(name, texts, |out, text| write_string(out, text));
    }

    /// Adds an array of objects.
    pub fn objects(&mut self, name: &str, objects: impl IntoIterator<Item = Object>) {
        self.array(name, objects, |out, object| out.extend(object.finish().bytes()));
    }

    fn array<T>(&mut self, name: &str, items: impl IntoIterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
        let out = self.member(name);
        out.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            write(out, item);
        }
        out.push(b']');
    }

    /// Returns the object as JSON text.
    pub fn finish(self) -> String {
        format!("{{{}}}", String::from_utf8_lossy(&self.0))
    }
}
