//! Finds a field among a record's members.

use std::borrow::Cow;

use super::Parser;
use crate::cell::{Cell, Form};
use crate::text::same;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Name {
    Text(Cell),
    /// In an array, from 1.
    Position(u32),
}

impl Name {
    pub fn text(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Name::Text(cell) => cell.text(bytes),
            Name::Position(position) => Cow::Owned(position.to_string().into_bytes()),
        }
    }

    #[inline(always)]
    pub fn is(self, bytes: &[u8], name: &[u8]) -> bool {
        match self {
            Name::Text(Cell { extent, form: Form::Text }) => {
                extent.len() == name.len() && same(extent.of(bytes), name)
            }
            _ => self.is_spelled_otherwise(bytes, name),
        }
    }

    fn is_spelled_otherwise(self, bytes: &[u8], name: &[u8]) -> bool {
        match self {
            Name::Text(cell) => *cell.text(bytes) == *name,
            Name::Position(position) => itoa::Buffer::new().format(position).as_bytes() == name,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub name: Name,
    pub value: Cell,
}

/// The members of the valid object or array at `start`.
pub(crate) fn members_of(bytes: &[u8], start: u32) -> Vec<Member> {
    let mut members = Vec::new();
    let parsed = Parser::new(bytes, start as usize, true).nested(|member| members.push(member));
    debug_assert!(parsed.is_ok(), "the value was checked when it was read");
    members
}

/// The name and the text of each member of a valid object or array. A string is given without its quotes.
pub fn member_texts(json: &str) -> impl Iterator<Item = (String, String)> + '_ {
    let (bytes, lossy) = (json.as_bytes(), |text: &[u8]| String::from_utf8_lossy(text).into_owned());
    members_of(bytes, 0).into_iter().map(move |Member { name, value }| {
        (
            lossy(&name.text(bytes)),
            if value.form == Form::Null { "null".to_owned() } else { lossy(&value.text(bytes)) },
        )
    })
}

/// The member with exactly this name, or else the one that it is a dotted path to.
/// Of several members with one name the last counts, as in most readers of JSON.
#[inline(always)]
pub(crate) fn find(bytes: &[u8], members: &[Member], path: &[u8]) -> Cell {
    match members.iter().rfind(|member| member.name.is(bytes, path)) {
        Some(member) => member.value,
        None => find_nested(bytes, members, path),
    }
}

#[inline(never)]
fn find_nested(bytes: &[u8], members: &[Member], path: &[u8]) -> Cell {
    let inside = |dot: usize| {
        let outer = members.iter().rfind(|member| member.name.is(bytes, &path[..dot]))?.value;
        let inner = outer.is_nested().then(|| members_of(bytes, outer.extent.start))?;
        Some(find(bytes, &inner, &path[dot + 1..])).filter(|cell| cell.form != Form::Absent)
    };
    (0..path.len()).rev().filter(|&at| path[at] == b'.').find_map(inside).unwrap_or_default()
}
