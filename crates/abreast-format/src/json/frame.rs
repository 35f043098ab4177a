//! Finds where records end in JSON that may span lines. Only brackets and strings are tracked: the records
//! are validated later, when their block is parsed.

use serde::{Deserialize, Serialize};

use super::{MAX_DEPTH, is_white_space};
use crate::FramingError;

/// What may come next between records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Expect {
    /// Any number of records, with no array around them.
    AnyRecord,
    /// The `[` of the top-level array.
    Open,
    /// The first record, or the `]` of an empty array.
    RecordOrClose,
    /// A record, after a comma.
    Record,
    /// A comma or `]`, after a record.
    CommaOrClose,
    /// Only white space, after the `]`.
    Nothing,
}

/// Tracks the position within a top-level array from one cut to the next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Framer {
    expect: Expect,
}

impl Framer {
    pub fn new(is_array: bool) -> Self {
        Framer { expect: if is_array { Expect::Open } else { Expect::AnyRecord } }
    }

    /// Returns how many leading bytes are whole records. The top-level array's own brackets and commas among
    /// them are overwritten with white space.
    ///
    /// An error is returned only if it is at the very start. Otherwise the bytes before it are returned
    /// first, and the next call reports the error.
    pub fn cut(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, FramingError> {
        let mut position = 0;
        let fault = loop {
            position += bytes[position..].iter().take_while(|&&byte| is_white_space(byte)).count();
            let Some(&byte) = bytes.get(position) else {
                let is_finished = matches!(self.expect, Expect::AnyRecord | Expect::Open | Expect::Nothing);
                break (is_last && !is_finished).then_some(FramingError::UnclosedArray);
            };
            self.expect = match (self.expect, byte) {
                (Expect::Open, b'[') => Expect::RecordOrClose,
                (Expect::CommaOrClose, b',') => Expect::Record,
                (Expect::CommaOrClose | Expect::RecordOrClose, b']') => Expect::Nothing,
                (Expect::Nothing, _) => break Some(FramingError::AfterArray),
                (Expect::Open | Expect::CommaOrClose, _)
                | (Expect::Record | Expect::RecordOrClose, b',' | b']') => {
                    break Some(FramingError::BrokenArray);
                }
                (expect, _) => {
                    position += match value_end(&bytes[position..]) {
                        Err(too_deep) => break Some(too_deep),
                        Ok(Some(length)) => length,
                        Ok(None) => break is_last.then_some(FramingError::UnclosedRecord),
                    };
                    self.expect = if expect == Expect::AnyRecord { expect } else { Expect::CommaOrClose };
                    continue;
                }
            };
            // A carriage return is white space, but it also ends any invalid text before it, as the comma
            // did.
            bytes[position] = b'\r';
            position += 1;
        };
        match fault {
            Some(fault) if position == 0 => Err(fault),
            _ => Ok(position),
        }
    }
}

/// Returns the length of the value at the start of `bytes`, whether valid or not, or `None` if the value does
/// not end within them.
///
/// An object, array or string ends with the bracket or quote that matches its first. Anything else ends
/// before a comma, a `]` or the end of the line.
pub(crate) fn value_end(bytes: &[u8]) -> Result<Option<usize>, FramingError> {
    if !matches!(bytes.first(), Some(b'{' | b'[' | b'"')) {
        let is_end = |byte: &u8| matches!(byte, b',' | b']' | b'\r' | b'\n');
        return Ok(bytes.iter().skip(1).position(is_end).map(|at| at + 1));
    }
    let mut position = 0;
    let mut depth = 0;
    while let Some(&byte) = bytes.get(position) {
        position += 1;
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(FramingError::TooDeep),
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

/// Returns the offset after the string whose contents start at `position`. A string cannot span lines, so a
/// string without a closing quote ends with its line.
fn string_end(bytes: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += super::parser::unescaped_length(bytes.get(position..)?);
        match bytes.get(position)? {
            b'"' | b'\n' => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}
