//! Reads a record by the shape of an earlier one.
//!
//! Records that one program wrote differ only in their values. So everything between the values is
//! compared with what an earlier record had there, and only the values are parsed.

use super::{Member, Parser};
use crate::cell::Cell;
use crate::text::{Extent, same};

struct Part {
    /// What comes before the value: a bracket or a comma, and the name.
    before: Box<[u8]>,
    /// Which of the wanted cells the value is; 3 if none.
    wanted: usize,
}

pub(crate) struct Template {
    parts: Vec<Part>,
    ending: Box<[u8]>,
    /// For each wanted cell, the first that is the same member.
    aliases: [usize; 3],
}

impl Template {
    /// The shape of a valid record, if it is on one line and the `wanted` cells are its own members.
    pub fn learn(bytes: &[u8], text: Extent, members: &[Member], wanted: [Cell; 3]) -> Option<Template> {
        let is_member = |cell: &Cell| members.iter().any(|member| member.value == *cell);
        if text.of(bytes).contains(&b'\n') || !wanted.iter().all(is_member) {
            return None;
        }
        let which = |cell: Cell| wanted.iter().position(|&each| each == cell).unwrap_or(wanted.len());
        let mut position = text.start;
        let part = |member: &Member| {
            let Extent { start, end } = member.value.as_json();
            let before = Extent { start: std::mem::replace(&mut position, end), end: start };
            Part { before: before.of(bytes).into(), wanted: which(member.value) }
        };
        let parts = members.iter().map(part).collect();
        Some(Template {
            parts,
            ending: Extent { start: position, end: text.end }.of(bytes).into(),
            aliases: wanted.map(which),
        })
    }

    /// The end of the record at `start` and its wanted cells, if it is valid and has this shape.
    #[inline(always)]
    pub fn fit(&self, bytes: &[u8], start: usize) -> Option<(usize, [Cell; 3])> {
        let past = |position: usize, expected: &[u8]| {
            let end = position + expected.len();
            same(bytes.get(position..end)?, expected).then_some(end)
        };
        let (mut position, mut cells) = (start, [Cell::default(); 4]);
        for part in &self.parts {
            let mut parser = Parser::new(bytes, past(position, &part.before)?, false);
            cells[part.wanted % 4] = parser.value(1).ok()?;
            position = parser.position;
        }
        Some((past(position, &self.ending)?, self.aliases.map(|alias| cells[alias % 4])))
    }
}
