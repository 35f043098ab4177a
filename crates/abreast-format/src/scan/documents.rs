//! Walks the records of a block of JSON.

use super::{Fault, Visitor, is_text, json_fault};
use crate::cell::Cell;
use crate::detect::BOM;
use crate::json::{self, Invalid, Member, Parser, Template};
use crate::message::Aside;
use crate::text::Extent;
use crate::{Block, Framing, count_lines};

/// How many times a block's template is learnt anew. Records that vary more are all read carefully.
const MAX_TEMPLATES: usize = 8;

#[inline]
pub(super) fn scan(block: &Block, framing: Framing, names: &[String], visitor: &mut impl Visitor) {
    let (spans_lines, are_messages) =
        (matches!(framing, Framing::Sequence | Framing::Array), framing == Framing::Messages);
    let (bytes, mut start, mut line) = (&block.bytes[..], 0, block.first_line);
    let cells = vec![Cell::default(); names.len()];
    let mut careful = Careful {
        bytes,
        spans_lines,
        are_messages,
        all_text: is_text(bytes),
        names,
        members: Vec::new(),
        cells,
    };
    let quick_fields = visitor.quick_fields().filter(|_| careful.all_text);
    let (mut template, mut templates) = (None::<Template>, 0);
    loop {
        while let Some(&byte) = bytes.get(start).filter(|&&byte| json::is_white_space(byte)) {
            line += u64::from(byte == b'\n');
            start += 1;
        }
        if start == bytes.len() {
            return;
        }
        let fit = template
            .as_ref()
            .filter(|_| visitor.is_ready_for_quick())
            .and_then(|template| template.fit(bytes, start));
        if let Some((end, cells)) = fit
            && (spans_lines || matches!(bytes.get(end), Some(b'\n')) || bytes[end..].starts_with(b"\r\n"))
            && visitor.quick(
                Extent::new(start, end),
                line,
                #[inline(always)]
                |nth| cells[nth].plain(bytes),
            )
        {
            start = end;
            continue;
        }
        if are_messages && let Some((aside, length)) = Aside::read(&bytes[start..]) {
            start += length;
            match aside {
                Aside::Offset(offset) => line = offset,
                Aside::Unreadable { reason, text } => visitor.unreadable(
                    Extent::new(start - text.len(), start),
                    line,
                    Fault::Message(reason.into()),
                ),
            }
            continue;
        }
        // Files that each start with a byte order mark may have been joined.
        if !spans_lines && bytes[start..].starts_with(BOM) {
            start += BOM.len();
            continue;
        }
        let (text, is_readable) = careful.read(start, line, visitor);
        if let Some(fields) =
            quick_fields.filter(|_| is_readable && fit.is_none() && templates < MAX_TEMPLATES)
        {
            template =
                Template::learn(bytes, text, &careful.members, fields.map(|field| careful.cells[field]));
            templates += 1;
        }
        line += if spans_lines { count_lines(text.of(bytes)) } else { 0 };
        start = text.end as usize;
    }
}

struct Careful<'a> {
    bytes: &'a [u8],
    spans_lines: bool,
    are_messages: bool,
    all_text: bool,
    names: &'a [String],
    members: Vec<Member>,
    cells: Vec<Cell>,
}

impl Careful<'_> {
    /// Returns the record's text, and whether it was readable.
    #[inline(never)]
    fn read(&mut self, start: usize, line: u64, visitor: &mut impl Visitor) -> (Extent, bool) {
        let (bytes, mut parser) = (self.bytes, Parser::new(self.bytes, start, self.spans_lines));
        self.members.clear();
        let mut parsed = parser.record(|member| self.members.push(member));
        let mut text = Extent::new(start, parser.position);
        if parsed.is_ok()
            && !self.spans_lines
            && parser.peek() != b'\n'
            && (self.are_messages || !matches!(parser.peek(), b'{' | b'['))
            && parser.position < bytes.len()
        {
            parsed = Err(Invalid::Expected("the end of the line"));
        }
        let fault = match parsed {
            Ok(()) if self.all_text || is_text(text.of(bytes)) => {
                for (cell, name) in self.cells.iter_mut().zip(self.names) {
                    *cell = json::find(bytes, &self.members, name.as_bytes());
                }
                visitor.record(text, line, &self.cells);
                return (text, true);
            }
            Ok(()) => Fault::NotText,
            Err(invalid) => json_fault(invalid, parser.position - start),
        };
        if parsed.is_err() {
            text = broken_json(bytes, start, self.spans_lines);
        }
        visitor.unreadable(text, line, fault);
        (text, false)
    }
}

#[cold]
fn broken_json(bytes: &[u8], start: usize, spans_lines: bool) -> Extent {
    let rest = &bytes[start..];
    let length = if spans_lines { json::value_end(rest).ok().flatten() } else { memchr::memchr(b'\n', rest) };
    let text = &rest[..length.unwrap_or(rest.len())];
    Extent::new(start, start + text.strip_suffix(b"\r").unwrap_or(text).len())
}
