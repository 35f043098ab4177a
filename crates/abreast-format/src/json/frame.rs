//! Finds where records end in JSON that may span lines, by brackets and strings alone.

use serde::{Deserialize, Serialize};

use super::{MAX_DEPTH, is_white_space};
use crate::Malformed;

/// What may come next between records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Expect {
    /// Records follow each other with no array around them.
    AnyRecord,
    Open,
    RecordOrClose,
    Record,
    CommaOrClose,
    Nothing,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Framer {
    expect: Expect,
}

impl Framer {
    pub fn new(is_array: bool) -> Self {
        Framer { expect: if is_array { Expect::Open } else { Expect::AnyRecord } }
    }

    /// How many of the bytes are whole records. The array's own brackets and commas among them are
    /// blanked. A fault is reported only when no record comes before it.
    pub fn cut(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, Malformed> {
        let mut position = 0;
        let fault = loop {
            position += bytes[position..].iter().take_while(|&&byte| is_white_space(byte)).count();
            let Some(&byte) = bytes.get(position) else {
                let is_finished = matches!(self.expect, Expect::AnyRecord | Expect::Open | Expect::Nothing);
                break (is_last && !is_finished).then_some(Malformed::UnclosedArray);
            };
            self.expect = match (self.expect, byte) {
                (Expect::Open, b'[') => Expect::RecordOrClose,
                (Expect::CommaOrClose, b',') => Expect::Record,
                (Expect::CommaOrClose | Expect::RecordOrClose, b']') => Expect::Nothing,
                (Expect::Nothing, _) => break Some(Malformed::AfterArray),
                (Expect::Open | Expect::CommaOrClose, _)
                | (Expect::Record | Expect::RecordOrClose, b',' | b']') => {
                    break Some(Malformed::BrokenArray);
                }
                (expect, _) => {
                    position += match value_end(&bytes[position..]) {
                        Err(too_deep) => break Some(too_deep),
                        Ok(Some(length)) => length,
                        Ok(None) => break is_last.then_some(Malformed::UnclosedRecord),
                    };
                    self.expect = if expect == Expect::AnyRecord { expect } else { Expect::CommaOrClose };
                    continue;
                }
            };
            // White space that also ends whatever invalid text comes before it, as the comma did.
            bytes[position] = b'\r';
            position += 1;
        };
        fault.filter(|_| position == 0).map_or(Ok(position), Err)
    }
}

/// The length of what starts here, valid or not: up to the bracket or quote that balances its first,
/// or for anything else up to a comma, a closing bracket or the end of the line.
pub(crate) fn value_end(bytes: &[u8]) -> Result<Option<usize>, Malformed> {
    if !matches!(bytes.first(), Some(b'{' | b'[' | b'"')) {
        return Ok(bytes
            .iter()
            .skip(1)
            .position(|byte| matches!(byte, b',' | b']' | b'\r' | b'\n'))
            .map(|at| at + 1));
    }
    let (mut position, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(position) {
        position += 1;
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(Malformed::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => match string_end(bytes, position) {
                Some(end) => position = end,
                None => return Ok(None),
            },
            _ => continue,
        }
        if depth == 0 {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

/// A string cannot span lines, so one that lacks its quote ends with its line.
fn string_end(bytes: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += super::parser::plain_length(bytes.get(position..)?);
        match bytes.get(position)? {
            b'"' | b'\n' => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}
