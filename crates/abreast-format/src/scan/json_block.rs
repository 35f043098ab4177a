//! Walks the records of a block of JSON.

use super::{RecordFault, RecordVisitor, is_utf8, json_fault};
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::detect::BOM;
use crate::json::{self, JsonError, Member, Parser, Template};
use crate::message::Directive;
use crate::{Block, Framing, count_lines};

/// The most templates that are learnt in one block. After that, a record that does not match the last
/// template always takes the general path.
const MAX_TEMPLATES: usize = 8;

#[inline]
pub(super) fn scan(block: &Block, framing: Framing, names: &[String], visitor: &mut impl RecordVisitor) {
    let spans_lines = matches!(framing, Framing::Sequence | Framing::Array);
    let are_messages = framing == Framing::Messages;
    let bytes = &block.bytes[..];
    let mut start = 0;
    let mut line = block.first_line;
    let cells = vec![Cell::default(); names.len()];
    let mut general = GeneralJsonScanner {
        bytes,
        spans_lines,
        are_messages,
        is_all_utf8: is_utf8(bytes),
        names,
        members: Vec::new(),
        cells,
    };
    let fast_path_fields = visitor.fast_path_fields().filter(|_| general.is_all_utf8);
    let mut template: Option<Template> = None;
    let mut templates_learnt = 0;
    loop {
        while let Some(&byte) = bytes.get(start).filter(|&&byte| json::is_white_space(byte)) {
            line += u64::from(byte == b'\n');
            start += 1;
        }
        if start == bytes.len() {
            return;
        }
        let matched = template
            .as_ref()
            .filter(|_| visitor.is_ready_for_fast_path())
            .and_then(|template| template.try_match(bytes, start));
        if let Some((end, cells)) = matched
            && (spans_lines || matches!(bytes.get(end), Some(b'\n')) || bytes[end..].starts_with(b"\r\n"))
            && visitor.try_fast_path(
                ByteRange::new(start, end),
                line,
                #[inline(always)]
                |nth| cells[nth].plain(bytes),
            )
        {
            start = end;
            continue;
        }
        if are_messages && let Some((directive, length)) = Directive::read(&bytes[start..]) {
            start += length;
            match directive {
                Directive::Offset(offset) => line = offset,
                Directive::Unreadable { reason, text } => visitor.unreadable(
                    ByteRange::new(start - text.len(), start),
                    line,
                    RecordFault::Message(reason.into()),
                ),
            }
            continue;
        }
        // The input may be several files concatenated, each starting with a byte order mark.
        if !spans_lines && bytes[start..].starts_with(BOM) {
            start += BOM.len();
            continue;
        }
        let (text, is_readable) = general.read(start, line, visitor);
        if let Some(fields) =
            fast_path_fields.filter(|_| is_readable && matched.is_none() && templates_learnt < MAX_TEMPLATES)
        {
            template =
                Template::learn(bytes, text, &general.members, fields.map(|field| general.cells[field]));
            templates_learnt += 1;
        }
        line += if spans_lines { count_lines(text.slice(bytes)) } else { 0 };
        start = text.end as usize;
    }
}

/// The general path, which reads any record and reports the faults of an unreadable one.
struct GeneralJsonScanner<'a> {
    bytes: &'a [u8],
    spans_lines: bool,
    are_messages: bool,
    /// Whether the whole block is valid UTF-8, so that records need no check of their own.
    is_all_utf8: bool,
    names: &'a [String],
    /// The members of the latest record.
    members: Vec<Member>,
    /// The value of each of `names` in the latest readable record.
    cells: Vec<Cell>,
}

impl GeneralJsonScanner<'_> {
    /// Passes the record at `start` to the visitor. Returns the record's range, and whether it was readable.
    #[inline(never)]
    fn read(&mut self, start: usize, line: u64, visitor: &mut impl RecordVisitor) -> (ByteRange, bool) {
        let bytes = self.bytes;
        let mut parser = Parser::new(bytes, start, self.spans_lines);
        self.members.clear();
        let mut parsed = parser.record(|member| self.members.push(member));
        let mut text = ByteRange::new(start, parser.position);
        // In JSON Lines, only another record may follow a record on its line. In a message, nothing may.
        if parsed.is_ok()
            && !self.spans_lines
            && parser.peek() != b'\n'
            && (self.are_messages || !matches!(parser.peek(), b'{' | b'['))
            && parser.position < bytes.len()
        {
            parsed = Err(JsonError::Expected("the end of the line"));
        }
        let fault = match parsed {
            Ok(()) if self.is_all_utf8 || is_utf8(text.slice(bytes)) => {
                for (cell, name) in self.cells.iter_mut().zip(self.names) {
                    *cell = json::find(bytes, &self.members, name.as_bytes());
                }
                visitor.record(text, line, &self.cells);
                return (text, true);
            }
            Ok(()) => RecordFault::NotText,
            Err(invalid) => json_fault(invalid, parser.position - start),
        };
        if parsed.is_err() {
            text = invalid_record_range(bytes, start, self.spans_lines);
        }
        visitor.unreadable(text, line, fault);
        (text, false)
    }
}

/// Returns the range of the invalid record at `start`, so that reading can continue after it.
#[cold]
fn invalid_record_range(bytes: &[u8], start: usize, spans_lines: bool) -> ByteRange {
    let rest = &bytes[start..];
    let length = if spans_lines { json::value_end(rest).ok().flatten() } else { memchr::memchr(b'\n', rest) };
    let text = &rest[..length.unwrap_or(rest.len())];
    ByteRange::new(start, start + text.strip_suffix(b"\r").unwrap_or(text).len())
}
