//! The functions that cut and change texts, with DuckDB's meanings. Positions count characters from 1.

use std::borrow::Cow;
use std::ops::Range;

/// Returns a part of a text, without copying it if the text is borrowed.
pub(super) fn part<'a>(text: Cow<'a, str>, bytes: Range<usize>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => Cow::Borrowed(&text[bytes]),
        Cow::Owned(text) => Cow::Owned(text[bytes].to_owned()),
    }
}

/// Returns where in the text the characters are that have these indices, which may lie outside it.
fn byte_range(text: &str, characters: Range<i64>) -> Range<usize> {
    let offset =
        |index: i64| text.char_indices().nth(index.max(0) as usize).map_or(text.len(), |(offset, _)| offset);
    offset(characters.start)..offset(characters.end.max(characters.start))
}

fn character_count(text: &str) -> i64 {
    text.chars().count() as i64
}

/// A negative `start` counts from the end, and a negative `length` takes the characters before the start.
pub(super) fn substring(text: &str, start: i64, length: Option<i64>) -> Range<usize> {
    let first = if start < 0 { character_count(text) + start } else { start - 1 };
    let other_end = first.saturating_add(length.unwrap_or(i64::MAX));
    byte_range(text, first.min(other_end)..first.max(other_end))
}

/// A negative `count` takes all but that many.
pub(super) fn left(text: &str, count: i64) -> Range<usize> {
    byte_range(text, 0..if count < 0 { character_count(text) + count } else { count })
}

/// A negative `count` takes all but that many.
pub(super) fn right(text: &str, count: i64) -> Range<usize> {
    let first = if count < 0 { count.saturating_neg() } else { character_count(text) - count };
    byte_range(text, first..i64::MAX)
}

/// Without `characters`, spaces are removed, including those that do not break. Tabs and line ends are not.
pub(super) fn trimmed(text: &str, characters: Option<&str>, at_start: bool, at_end: bool) -> Range<usize> {
    let is_removed = |character: char| match characters {
        Some(characters) => characters.contains(character),
        None => character.is_whitespace() && !character.is_control(),
    };
    let start = if at_start { text.len() - text.trim_start_matches(is_removed).len() } else { 0 };
    let end = if at_end { text.trim_end_matches(is_removed).len() } else { text.len() };
    start..end.max(start)
}

/// A negative `position` counts from the end. An empty separator splits between all characters.
pub(super) fn split_part<'a>(text: &'a str, separator: &str, position: i64) -> &'a str {
    let parts: Vec<&str> = if separator.is_empty() {
        text.split_inclusive(|_| true).collect()
    } else {
        text.split(separator).collect()
    };
    let index = if position < 0 { parts.len() as i64 + position } else { position - 1 };
    usize::try_from(index).ok().and_then(|index| parts.get(index)).copied().unwrap_or_default()
}

/// Each character stays one character, so `ß` becomes the capital `ẞ` and not `SS`.
pub(super) fn upper(text: &str) -> String {
    let convert = |character: char| match character.to_uppercase() {
        mut one if one.len() == 1 => one.next().unwrap_or(character),
        _ if character == 'ß' => 'ẞ',
        _ => character,
    };
    if text.is_ascii() { text.to_ascii_uppercase() } else { text.chars().map(convert).collect() }
}

pub(super) fn lower(text: &str) -> String {
    let convert = |character: char| character.to_lowercase().next().unwrap_or(character);
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(convert).collect() }
}
