//! The fast path for JSON: parses a record by using an earlier record as a template.
//!
//! Records that one program wrote usually differ only in their values. So the bytes between the values are
//! just compared with those of the template, and only the values are parsed.

use super::{Member, Parser};
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::text::bytes_equal;

/// One member of the template.
struct TemplateMember {
    /// The bytes before the value: a bracket or a comma, and the member's name.
    before: Box<[u8]>,
    /// The index of this value among the three wanted cells, or 3 if the value is not wanted.
    wanted: usize,
}

/// The bytes that an earlier record had around its values.
pub(crate) struct Template {
    members: Vec<TemplateMember>,
    /// The bytes after the last value.
    ending: Box<[u8]>,
    /// For each wanted cell, the index of the first wanted cell that is the same member. One member can be
    /// wanted twice, for example as the key and as the id.
    aliases: [usize; 3],
}

impl Template {
    /// Makes a template from a valid record. Returns `None` if the record spans lines, or if one of the
    /// `wanted` cells is not a top-level member.
    pub fn learn(bytes: &[u8], text: ByteRange, members: &[Member], wanted: [Cell; 3]) -> Option<Template> {
        let is_member = |cell: &Cell| members.iter().any(|member| member.value == *cell);
        if text.slice(bytes).contains(&b'\n') || !wanted.iter().all(is_member) {
            return None;
        }
        let wanted_index = |cell: Cell| wanted.iter().position(|&each| each == cell).unwrap_or(wanted.len());
        let mut position = text.start;
        let to_template_member = |member: &Member| {
            let ByteRange { start, end } = member.value.json_range();
            let before = ByteRange { start: std::mem::replace(&mut position, end), end: start };
            TemplateMember { before: before.slice(bytes).into(), wanted: wanted_index(member.value) }
        };
        let members = members.iter().map(to_template_member).collect();
        Some(Template {
            members,
            ending: ByteRange { start: position, end: text.end }.slice(bytes).into(),
            aliases: wanted.map(wanted_index),
        })
    }

    /// Parses the record at `start`, and returns its end and its wanted cells. Returns `None` if the record
    /// is invalid or does not match the template.
    #[inline(always)]
    pub fn try_match(&self, bytes: &[u8], start: usize) -> Option<(usize, [Cell; 3])> {
        let skip_expected = |position: usize, expected: &[u8]| {
            let end = position + expected.len();
            bytes_equal(bytes.get(position..end)?, expected).then_some(end)
        };
        let mut position = start;
        // The fourth cell receives the unwanted values, and `% 4` avoids a bounds check.
        let mut cells = [Cell::default(); 4];
        for member in &self.members {
            let mut parser = Parser::new(bytes, skip_expected(position, &member.before)?, false);
            cells[member.wanted % 4] = parser.value(1).ok()?;
            position = parser.position;
        }
        Some((skip_expected(position, &self.ending)?, self.aliases.map(|alias| cells[alias % 4])))
    }
}
