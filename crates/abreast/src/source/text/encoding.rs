//! Text in other encodings than UTF-8.

use std::fmt;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::str::FromStr;

use abreast_core::InvalidValue;
use encoding_rs::{Decoder, DecoderResult, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use super::decode::Bytes;
use crate::base::error::Result;

/// A character encoding. It parses from the labels that browsers know, such as `utf-8`, `utf-16le`,
/// `windows-1252` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = InvalidValue;

    fn from_str(label: &str) -> Result<Self, InvalidValue> {
        let known =
            encoding_rs::Encoding::for_label_no_replacement(label.replace("latin-", "latin").as_bytes());
        let example = "give one such as utf-8, utf-16le or windows-1252";
        known
            .map(Encoding)
            .ok_or_else(|| InvalidValue::new(format!("'{label}' is not an encoding: {example}")))
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

/// UTF-16, by its byte order mark or by the zero halves of two ASCII characters.
pub(crate) fn by_first_bytes(start: &[u8]) -> Option<io::Result<Encoding>> {
    Some(match start {
        [0xFF, 0xFE, 0, 0] | [0, 0, 0xFE, 0xFF] => {
            Err(io::Error::other("it is UTF-32, which is not read; save it as UTF-8"))
        }
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, 1..=0x7F, 0] => Ok(Encoding(UTF_16LE)),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, 0, 1..=0x7F] => Ok(Encoding(UTF_16BE)),
        _ => return None,
    })
}

impl Encoding {
    pub(crate) const UTF_8: Encoding = Encoding(&encoding_rs::UTF_8_INIT);

    pub(crate) fn decode(self, bytes: Bytes) -> Bytes {
        Box::new(Decoding {
            bytes: BufReader::new(bytes),
            decoder: Some(self.0.new_decoder()),
            text: Cursor::default(),
        })
    }
}

struct Decoding {
    bytes: BufReader<Bytes>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.bytes.fill_buf()?;
            let (mut text, is_last) = (vec![0; 3 * bytes.len() + 16], bytes.is_empty());
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            text.truncate(written);
            // A byte that UTF-8 never has gets the record rejected, where a stand-in character would pass.
            text.extend(matches!(result, DecoderResult::Malformed(..)).then_some(0xFF));
            self.bytes.consume(read);
            self.text = Cursor::new(text);
            self.decoder.take_if(|_| is_last && result == DecoderResult::InputEmpty);
        }
        self.text.read(buffer)
    }
}

/// What a table's lines have shown of its encoding. The first line that is not ASCII settles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Guess {
    Ascii,
    Utf8,
    Windows1252,
}

impl Guess {
    /// Whole lines as UTF-8, unless they are as they should stay. A line that is valid UTF-8 always is.
    pub fn repair(&mut self, lines: &[u8]) -> Option<Vec<u8>> {
        if *self == Guess::Utf8 || lines.is_ascii() {
            return None;
        }
        let mut repaired = Vec::with_capacity(lines.len() + lines.len() / 8);
        for line in lines.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            // Five bytes mean nothing in Windows-1252, and `ÿ` is far more often damage than text.
            let is_unlikely = |byte: &u8| {
                matches!(byte, 0 | 0x81 | 0x8D | 0x8F | 0x90 | 0x9D)
                    || (*byte == 0xFF && *self == Guess::Ascii)
            };
            match str::from_utf8(line) {
                Ok(text) if *self == Guess::Ascii && !text.is_ascii() => {
                    *self = Guess::Utf8;
                    return None;
                }
                Err(_) if !line.iter().any(is_unlikely) => {
                    *self = Guess::Windows1252;
                    repaired.extend_from_slice(WINDOWS_1252.decode_without_bom_handling(line).0.as_bytes());
                }
                _ => repaired.extend_from_slice(line),
            }
        }
        Some(repaired)
    }
}
