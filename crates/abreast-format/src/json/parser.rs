//! Validates one JSON value, and reports where its members are.

use wide::u8x16;

use super::{MAX_DEPTH, Member, MemberName};
use crate::MAX_FIELDS;
use crate::cell::{Cell, CellForm};

/// Why the bytes are not acceptable JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonError {
    /// What should have come at [`Parser::position`].
    Expected(&'static str),
    /// Values nest deeper than [`MAX_DEPTH`].
    TooDeep,
    /// A record has more than [`MAX_FIELDS`] members.
    TooWide,
}

type ParseResult<T> = Result<T, JsonError>;

/// A recursive-descent parser. It does not validate UTF-8, which callers check for a whole block at once.
pub(crate) struct Parser<'a> {
    bytes: &'a [u8],
    pub position: usize,
    /// Whether a line feed is white space. If not, a line feed ends the record.
    spans_lines: bool,
}

impl<'a> Parser<'a> {
    pub fn new(bytes: &'a [u8], position: usize, spans_lines: bool) -> Self {
        Parser { bytes, position, spans_lines }
    }

    /// Skips white space, and returns the next byte without consuming it. Returns 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !(matches!(byte, b' ' | b'\t' | b'\r') || (byte == b'\n' && self.spans_lines)) {
                return byte;
            }
            self.position += 1;
        }
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.bytes.get(self.position).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == byte;
        // A branch is faster here than adding `is_next`, because the processor can predict the branch and run
        // ahead without waiting for the byte.
        if is_next {
            self.position += 1;
        }
        is_next
    }

    /// Parses a record, which is an object or an array, and calls `member` with each of its members.
    #[inline(always)]
    pub fn record(&mut self, member: impl FnMut(Member)) -> ParseResult<()> {
        self.container(1, MAX_FIELDS, member)
    }

    /// Like [`record`](Self::record), but for a value inside a record, which may have any number of members.
    pub fn nested(&mut self, member: impl FnMut(Member)) -> ParseResult<()> {
        self.container(1, usize::MAX, member)
    }

    #[inline(always)]
    fn container(&mut self, depth: usize, most: usize, mut member: impl FnMut(Member)) -> ParseResult<()> {
        let (is_object, close, after_member) = match self.peek() {
            b'{' => (true, b'}', "',' or '}'"),
            b'[' => (false, b']', "',' or ']'"),
            _ => return Err(JsonError::Expected("an object or an array")),
        };
        self.position += 1;
        if self.eat(close) {
            return Ok(());
        }
        for position in 1.. {
            if position as usize > most {
                return Err(JsonError::TooWide);
            }
            let name =
                if is_object { MemberName::Text(self.name()?) } else { MemberName::Position(position) };
            member(Member { name, value: self.value(depth)? });
            if !self.eat(b',') {
                break;
            }
        }
        if self.eat(close) { Ok(()) } else { Err(JsonError::Expected(after_member)) }
    }

    #[inline(always)]
    fn name(&mut self) -> ParseResult<Cell> {
        if self.peek() != b'"' {
            return Err(JsonError::Expected("a member name in double quotes"));
        }
        let name = self.string()?;
        if self.eat(b':') { Ok(name) } else { Err(JsonError::Expected("':'")) }
    }

    #[inline(always)]
    pub fn value(&mut self, depth: usize) -> ParseResult<Cell> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            _ => {
                // The call gets a copy of the parser, so that this parser's fields can stay in registers.
                let mut inner = Parser::new(self.bytes, self.position, self.spans_lines);
                let value = inner.other_value(depth);
                self.position = inner.position;
                value
            }
        }
    }

    /// Parses any value other than a string or a number. These are rarer, so the function is not inlined.
    #[inline(never)]
    fn other_value(&mut self, depth: usize) -> ParseResult<Cell> {
        let start = self.position;
        let (length, form) = match &self.bytes[start..] {
            [b'{' | b'[', ..] if depth >= MAX_DEPTH => return Err(JsonError::TooDeep),
            [open @ (b'{' | b'['), ..] => {
                self.container(depth + 1, usize::MAX, |_| {})?;
                (0, if *open == b'{' { CellForm::Object } else { CellForm::Array })
            }
            [b't', b'r', b'u', b'e', ..] => (4, CellForm::Bool),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, CellForm::Bool),
            [b'n', b'u', b'l', b'l', ..] => (4, CellForm::Null),
            _ => return Err(JsonError::Expected("a value")),
        };
        self.position += length;
        Ok(Cell::new(start, if form == CellForm::Null { start } else { self.position }, form))
    }

    #[inline(always)]
    fn string(&mut self) -> ParseResult<Cell> {
        let start = self.position + 1;
        let mut form = CellForm::Text;
        self.position = start;
        loop {
            self.position += unescaped_length(&self.bytes[self.position..]);
            if self.byte() == b'"' {
                self.position += 1;
                return Ok(Cell::new(start, self.position - 1, form));
            }
            self.position += escape_length(&self.bytes[self.position..])?;
            form = CellForm::JsonEscaped;
        }
    }

    #[inline(always)]
    fn number(&mut self) -> ParseResult<Cell> {
        let start = self.position;
        self.position += usize::from(self.byte() == b'-');
        if self.byte() == b'0' {
            self.position += 1;
        } else {
            self.digits()?;
        }
        if self.byte() == b'.' {
            self.position += 1;
            self.digits()?;
        }
        if self.byte() | 0x20 == b'e' {
            self.position += 1;
            self.position += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(Cell::new(start, self.position, CellForm::Number))
    }

    #[inline(always)]
    fn digits(&mut self) -> ParseResult<()> {
        let is_other = |lanes: u8x16| {
            let value = lanes - u8x16::splat(b'0');
            value.max(u8x16::splat(10)).simd_eq(value)
        };
        let length = length_before(&self.bytes[self.position..], is_other);
        self.position += length;
        if length == 0 { Err(JsonError::Expected("a digit")) } else { Ok(()) }
    }
}

/// Whether `text` is exactly one valid object or array.
pub(crate) fn is_container(text: &[u8]) -> bool {
    let mut parser = Parser::new(text, 0, true);
    parser.nested(|_| {}).is_ok() && parser.position == text.len()
}

#[cold]
fn escape_length(bytes: &[u8]) -> ParseResult<usize> {
    match bytes {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(2),
        [b'\\', b'u', rest @ ..]
            if rest.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) =>
        {
            Ok(6)
        }
        [b'\\', ..] => Err(JsonError::Expected("a valid escape")),
        _ => Err(JsonError::Expected("a closing quote")),
    }
}

/// Returns the number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub(super) fn unescaped_length(bytes: &[u8]) -> usize {
    length_before(bytes, |lanes| {
        let is_control = lanes.min(u8x16::splat(0x1F)).simd_eq(lanes);
        lanes.simd_eq(u8x16::splat(b'"')) | lanes.simd_eq(u8x16::splat(b'\\')) | is_control
    })
}

/// Returns the number of bytes before the first one that `stops` selects. `stops` must select a zero byte,
/// because the end of `bytes` is padded with zeros.
#[inline(always)]
fn length_before(bytes: &[u8], stops: impl Fn(u8x16) -> u8x16) -> usize {
    let mut length = 0;
    loop {
        let lanes = bytes[length..].first_chunk().copied().unwrap_or_else(|| padded(&bytes[length..]));
        let mask = stops(u8x16::from_array(lanes)).to_bitmask();
        if mask != 0 {
            return length + mask.trailing_zeros() as usize;
        }
        length += 16;
    }
}

#[inline(never)]
fn padded(tail: &[u8]) -> [u8; 16] {
    let mut lanes = [0; 16];
    lanes[..tail.len()].copy_from_slice(tail);
    lanes
}
