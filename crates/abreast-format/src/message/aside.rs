//! What a block of messages says between its records, in ASCII that no record begins with.

use std::io::Write;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Aside<'a> {
    /// The next message has this offset.
    Offset(u64),
    /// Stands for a message that is no record.
    Unreadable { reason: &'a str, text: &'a [u8] },
}

impl<'a> Aside<'a> {
    pub fn write(self, out: &mut Vec<u8>) {
        let written = match self {
            Aside::Offset(offset) => write!(out, "@{offset};"),
            Aside::Unreadable { reason, text } => {
                write!(out, "!{};{};{reason}", reason.len(), text.len()).and_then(|()| out.write_all(text))
            }
        };
        written.expect("a vector takes any amount");
    }

    /// The one that the bytes begin with, and its length.
    pub fn read(bytes: &'a [u8]) -> Option<(Aside<'a>, usize)> {
        let (aside, rest) = match bytes.split_first()? {
            (b'@', rest) => number(rest).map(|(offset, rest)| (Aside::Offset(offset), rest))?,
            (b'!', rest) => {
                let (reason_length, rest) = number(rest)?;
                let (text_length, rest) = number(rest)?;
                let (reason, rest) = rest.split_at(reason_length as usize);
                let (text, rest) = rest.split_at(text_length as usize);
                (Aside::Unreadable { reason: str::from_utf8(reason).ok()?, text }, rest)
            }
            _ => return None,
        };
        Some((aside, bytes.len() - rest.len()))
    }
}

fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b';')?;
    Some((str::from_utf8(&bytes[..end]).ok()?.parse().ok()?, &bytes[end + 1..]))
}
