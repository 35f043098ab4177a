//! Checks one JSON value and says where its members are.

use wide::u8x16;

use super::{MAX_DEPTH, Member, Name};
use crate::MAX_FIELDS;
use crate::cell::{Cell, Form};

/// Why bytes are not JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Invalid {
    /// What should have come at [`Parser::position`].
    Expected(&'static str),
    TooDeep,
    TooWide,
}

type Parsed<T> = Result<T, Invalid>;

/// The bytes are taken to be UTF-8; that is checked for a whole block at once.
pub(crate) struct Parser<'a> {
    bytes: &'a [u8],
    pub position: usize,
    /// Whether a line feed is white space, or ends the record.
    spans_lines: bool,
}

impl<'a> Parser<'a> {
    pub fn new(bytes: &'a [u8], position: usize, spans_lines: bool) -> Self {
        Parser { bytes, position, spans_lines }
    }

    /// The next byte that is not white space; 0 at the end.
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
        // A branch, not arithmetic: the processor then runs ahead without waiting for the byte.
        if is_next {
            self.position += 1;
        }
        is_next
    }

    /// Reads an object or an array, and hands each of its members to `member`.
    #[inline(always)]
    pub fn record(&mut self, member: impl FnMut(Member)) -> Parsed<()> {
        self.container(1, MAX_FIELDS, member)
    }

    /// Like [`record`](Self::record), for a value inside one, which may have any number of members.
    pub fn nested(&mut self, member: impl FnMut(Member)) -> Parsed<()> {
        self.container(1, usize::MAX, member)
    }

    #[inline(always)]
    fn container(&mut self, depth: usize, most: usize, mut member: impl FnMut(Member)) -> Parsed<()> {
        let (is_object, close, after_member) = match self.peek() {
            b'{' => (true, b'}', "',' or '}'"),
            b'[' => (false, b']', "',' or ']'"),
            _ => return Err(Invalid::Expected("an object or an array")),
        };
        self.position += 1;
        if self.eat(close) {
            return Ok(());
        }
        for position in 1.. {
            if position as usize > most {
                return Err(Invalid::TooWide);
            }
            let name = if is_object { Name::Text(self.name()?) } else { Name::Position(position) };
            member(Member { name, value: self.value(depth)? });
            if !self.eat(b',') {
                break;
            }
        }
        if self.eat(close) { Ok(()) } else { Err(Invalid::Expected(after_member)) }
    }

    #[inline(always)]
    fn name(&mut self) -> Parsed<Cell> {
        if self.peek() != b'"' {
            return Err(Invalid::Expected("a member name in double quotes"));
        }
        let name = self.string()?;
        if self.eat(b':') { Ok(name) } else { Err(Invalid::Expected("':'")) }
    }

    #[inline(always)]
    pub fn value(&mut self, depth: usize) -> Parsed<Cell> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            _ => {
                // On a copy, so that this parser's fields can stay in registers.
                let mut inner = Parser::new(self.bytes, self.position, self.spans_lines);
                let value = inner.rarer_value(depth);
                self.position = inner.position;
                value
            }
        }
    }

    #[inline(never)]
    fn rarer_value(&mut self, depth: usize) -> Parsed<Cell> {
        let start = self.position;
        let (length, form) = match &self.bytes[start..] {
            [b'{' | b'[', ..] if depth >= MAX_DEPTH => return Err(Invalid::TooDeep),
            [open @ (b'{' | b'['), ..] => {
                self.container(depth + 1, usize::MAX, |_| {})?;
                (0, if *open == b'{' { Form::Object } else { Form::Array })
            }
            [b't', b'r', b'u', b'e', ..] => (4, Form::Bool),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Form::Bool),
            [b'n', b'u', b'l', b'l', ..] => (4, Form::Null),
            _ => return Err(Invalid::Expected("a value")),
        };
        self.position += length;
        Ok(Cell::new(start, if form == Form::Null { start } else { self.position }, form))
    }

    #[inline(always)]
    fn string(&mut self) -> Parsed<Cell> {
        let (start, mut form) = (self.position + 1, Form::Text);
        self.position = start;
        loop {
            self.position += plain_length(&self.bytes[self.position..]);
            if self.byte() == b'"' {
                self.position += 1;
                return Ok(Cell::new(start, self.position - 1, form));
            }
            self.position += escape_length(&self.bytes[self.position..])?;
            form = Form::JsonEscaped;
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Parsed<Cell> {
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
        Ok(Cell::new(start, self.position, Form::Number))
    }

    #[inline(always)]
    fn digits(&mut self) -> Parsed<()> {
        let is_other = |lanes: u8x16| {
            let value = lanes - u8x16::splat(b'0');
            value.max(u8x16::splat(10)).simd_eq(value)
        };
        let length = length_before(&self.bytes[self.position..], is_other);
        self.position += length;
        if length == 0 { Err(Invalid::Expected("a digit")) } else { Ok(()) }
    }
}

#[cold]
fn escape_length(bytes: &[u8]) -> Parsed<usize> {
    match bytes {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(2),
        [b'\\', b'u', rest @ ..]
            if rest.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) =>
        {
            Ok(6)
        }
        [b'\\', ..] => Err(Invalid::Expected("a valid escape")),
        _ => Err(Invalid::Expected("a closing quote")),
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    length_before(bytes, |lanes| {
        let is_control = lanes.min(u8x16::splat(0x1F)).simd_eq(lanes);
        lanes.simd_eq(u8x16::splat(b'"')) | lanes.simd_eq(u8x16::splat(b'\\')) | is_control
    })
}

/// How many bytes come before the first that `stops`, which must hold for a zero byte.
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
