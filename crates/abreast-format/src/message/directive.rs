//! The directives that a block of messages has between its records.
//!
//! A directive starts with `@` or `!`, which no JSON record does. `@17;` sets the offset of the next message.
//! `!5;3;wrongabc` stands for an unreadable message, and gives the lengths of its reason and its text,
//! followed by both.

use std::io::Write;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Directive<'a> {
    /// The next message has this offset.
    Offset(u64),
    /// Stands in for a message that cannot be read as a record.
    Unreadable { reason: &'a str, text: &'a [u8] },
}

impl<'a> Directive<'a> {
    pub fn write(self, out: &mut Vec<u8>) {
        let written = match self {
            Directive::Offset(offset) => write!(out, "@{offset};"),
            Directive::Unreadable { reason, text } => {
                write!(out, "!{};{};{reason}", reason.len(), text.len()).and_then(|()| out.write_all(text))
            }
        };
        written.expect("writing to a `Vec` cannot fail");
    }

    /// Parses the directive at the start of `bytes`, if there is one, and returns it with its length.
    pub fn read(bytes: &'a [u8]) -> Option<(Directive<'a>, usize)> {
        let (directive, rest) = match bytes.split_first()? {
            (b'@', rest) => number(rest).map(|(offset, rest)| (Directive::Offset(offset), rest))?,
            (b'!', rest) => {
                let (reason_length, rest) = number(rest)?;
                let (text_length, rest) = number(rest)?;
                let (reason, rest) = rest.split_at(reason_length as usize);
                let (text, rest) = rest.split_at(text_length as usize);
                (Directive::Unreadable { reason: str::from_utf8(reason).ok()?, text }, rest)
            }
            _ => return None,
        };
        Some((directive, bytes.len() - rest.len()))
    }
}

/// Parses a number that ends with `;`, and returns it with the bytes that follow.
fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b';')?;
    Some((str::from_utf8(&bytes[..end]).ok()?.parse().ok()?, &bytes[end + 1..]))
}
