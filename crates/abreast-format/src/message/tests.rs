use super::*;
use crate::cell::Cell;
use crate::scan::{Visitor, scan};
use crate::text::Extent;
use crate::{Fault, Framing, Syntax, Types};

struct Sent<'a>(u64, Option<&'a [u8]>);

impl Message for Sent<'_> {
    fn offset(&self) -> u64 {
        self.0
    }

    fn timestamp(&self) -> Option<i64> {
        Some(1_500)
    }

    fn key(&self) -> Option<&[u8]> {
        Some(b"k\xff")
    }

    fn value(&self) -> Option<&[u8]> {
        self.1
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        (name == "trace.id").then_some(b"7")
    }
}

/// Each record's line, with its text or its fault.
struct Seen<'a>(&'a [u8], Vec<(u64, String)>);

impl Visitor for Seen<'_> {
    fn record(&mut self, text: Extent, line: u64, _: &[Cell]) {
        self.1.push((line, String::from_utf8(text.of(self.0).to_vec()).unwrap()));
    }

    fn unreadable(&mut self, text: Extent, line: u64, fault: Fault) {
        self.1.push((line, format!("{fault} <{}>", text.of(self.0).escape_ascii())));
    }

    fn quick_fields(&self) -> Option<[usize; 3]> {
        None
    }

    fn quick(&mut self, _: Extent, _: u64, _: impl Fn(usize) -> Option<Extent>) -> bool {
        false
    }
}

fn read(names: &str, sent: &[Sent<'_>]) -> Vec<(u64, String)> {
    let names: Vec<String> = names.split(' ').map(String::from).collect();
    let mut messages = Messages::new(Envelope::of_join(&names), 0, 1 << 10, 40);
    sent.iter().for_each(|message| messages.push(message, Decoded::default()));
    let layout =
        Layout { syntax: Syntax::Json(Framing::Messages), times: Default::default(), types: Types::None };
    let (layout, mut all) = (Arc::new(layout), Vec::new());
    while let Some((block, next)) = messages.take(&layout) {
        assert!(next - block.first_line <= u32::MAX.into());
        let mut seen = Seen(&block.bytes, Vec::new());
        scan(&block, &[], &mut seen);
        all.extend(seen.1);
    }
    all
}

#[test]
fn a_message_becomes_the_record_that_the_named_fields_call_for() {
    let cases: &[(&str, Option<&[u8]>, &str)] = &[
        ("a", Some(br#"{"a": 1}"#), r#"{"a": 1}"#),
        ("a", Some(b"\xef\xbb\xbf {\r\n \"a\": 1\n}\n"), r#"{"a":1}"#),
        (
            "a",
            Some(b"{\"a\":\"x\ny\"}"),
            r#"invalid JSON: expected a closing quote at byte 8 of the record <{\"a\":\"x\ny\"}>"#,
        ),
        ("a", Some(b"{}{}"), "invalid JSON: expected the end of the line at byte 3 of the record <{}{}>"),
        ("a", Some(b"{}\n{}"), r"more follows the JSON record in the message <{}\n{}>"),
        ("a", Some(b" "), "the message is empty < >"),
        ("a", Some(b"@5;"), "invalid JSON: expected an object or an array at byte 1 of the record <@5;>"),
        (
            "a",
            Some(b"\0\0\0\0\x01"),
            r"the value is not JSON; if it is Avro, pass --schema-registry <\x00\x00\x00\x00\x01>",
        ),
        ("a", None, "the message is a tombstone: it has no value <>"),
        ("a @tombstone", None, r#"{"@tombstone":true}"#),
        ("a @key", Some(b"{ }"), r#"{"@key":"bytes:k%FF"}"#),
        ("1 @timestamp", Some(b"[null, {}]"), r#"{"1":null,"2":{},"@timestamp":"1970-01-01T00:00:01.5Z"}"#),
        ("@header.trace.id @header.other", Some(br#"{"a":1}"#), r#"{"a":1,"@header.trace.id":"7"}"#),
        ("@header.trace.id", Some(b"\x08\x01"), r#"{"@header.trace.id":"7","@value":"\u0008\u0001"}"#),
        ("@value", Some(br#"{"a":1}"#), r#"{"@value":"{\"a\":1}"}"#),
        ("@value", Some(b"a "), r#"{"@value":"bytes:a%20"}"#),
        ("@value", Some(b"bytes:a%20"), r#"{"@value":"bytes:bytes:a%2520"}"#),
        ("@value", Some(b""), r#"{"@value":"bytes:"}"#),
        ("@value", None, r#"{"@value":null,"@tombstone":true}"#),
    ];
    for &(names, value, expected) in cases {
        assert_eq!(read(names, &[Sent(9, value)]), [(9, expected.to_owned())], "{names}");
    }
}

#[test]
fn any_bytes_are_one_record_at_their_offset() {
    let (mut random, alphabet) = (fastrand::Rng::with_seed(8), b"{}[]\"\n\r ,:1@!;\0\xff\\");
    for round in 0..2_000 {
        let mut value = || {
            Vec::from_iter(
                (0..random.usize(0..45) % 41 / (1 + round % 8))
                    .map(|_| alphabet[random.usize(..alphabet.len())]),
            )
        };
        let values: Vec<Vec<u8>> = (0..6).map(|_| value()).chain([vec![b'{'; 50]]).collect();
        let offsets = [0, 1, 5, 6, 7, 1 << 40, (1 << 40) + 1];
        let sent =
            Vec::from_iter(offsets.iter().zip(&values).map(|(&offset, value)| Sent(offset, Some(value))));
        let lines = read(["a", "a @key", "@key"][round % 3], &sent).into_iter().map(|(line, _)| line);
        assert_eq!(Vec::from_iter(lines), offsets, "{values:?}");
    }
}
