//! Finds a field among the members of a JSON record, by name or by dotted path.

use std::borrow::Cow;

use super::Parser;
use crate::cell::{Cell, CellForm};
use crate::text::bytes_equal;

/// The name of an object's member, or the position that serves as the name of an array's element.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MemberName {
    Text(Cell),
    /// The position in an array, counted from 1.
    Position(u32),
}

impl MemberName {
    pub fn text(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            MemberName::Text(cell) => cell.text(bytes),
            MemberName::Position(position) => Cow::Owned(position.to_string().into_bytes()),
        }
    }

    #[inline(always)]
    pub fn is(self, bytes: &[u8], name: &[u8]) -> bool {
        match self {
            MemberName::Text(Cell { range, form: CellForm::Text }) => {
                range.len() == name.len() && bytes_equal(range.slice(bytes), name)
            }
            _ => self.is_after_conversion(bytes, name),
        }
    }

    /// Compares a name that has escapes, or is a position.
    fn is_after_conversion(self, bytes: &[u8], name: &[u8]) -> bool {
        match self {
            MemberName::Text(cell) => *cell.text(bytes) == *name,
            MemberName::Position(position) => itoa::Buffer::new().format(position).as_bytes() == name,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub name: MemberName,
    pub value: Cell,
}

/// Returns the members of the object or array at `start`, which must be valid.
pub(crate) fn members_of(bytes: &[u8], start: u32) -> Vec<Member> {
    let mut members = Vec::new();
    let parsed = Parser::new(bytes, start as usize, true).nested(|member| members.push(member));
    debug_assert!(parsed.is_ok(), "the value was checked when it was read");
    members
}

/// Returns the name and the text of each member of a valid object or array. A string is unescaped, and has no
/// quotes.
pub fn member_texts(json: &str) -> impl Iterator<Item = (String, String)> + '_ {
    let bytes = json.as_bytes();
    let lossy = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
    members_of(bytes, 0).into_iter().map(move |Member { name, value }| {
        let text = if value.form == CellForm::Null { "null".to_owned() } else { lossy(&value.text(bytes)) };
        (lossy(&name.text(bytes)), text)
    })
}

/// Returns the value of the member named exactly `path`, or else of the nested member that `path` leads to,
/// as in `order.id`. If several members have one name, the last counts, as in most JSON readers.
#[inline(always)]
pub(crate) fn find(bytes: &[u8], members: &[Member], path: &[u8]) -> Cell {
    match members.iter().rfind(|member| member.name.is(bytes, path)) {
        Some(member) => member.value,
        None => find_nested(bytes, members, path),
    }
}

/// Tries each dot of `path`, from the last to the first, as the boundary between an outer name and a path
/// inside that member.
#[inline(never)]
fn find_nested(bytes: &[u8], members: &[Member], path: &[u8]) -> Cell {
    let inside = |dot: usize| {
        let outer = members.iter().rfind(|member| member.name.is(bytes, &path[..dot]))?.value;
        let inner = outer.is_nested().then(|| members_of(bytes, outer.range.start))?;
        Some(find(bytes, &inner, &path[dot + 1..])).filter(|cell| cell.form != CellForm::Absent)
    };
    (0..path.len()).rev().filter(|&at| path[at] == b'.').find_map(inside).unwrap_or_default()
}
