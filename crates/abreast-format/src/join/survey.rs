//! Looks at a block ahead of the join, for one fact at a time.

use abreast_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::Fields;
use crate::cell::{Cell, Form};
use crate::filter::Filter;
use crate::scan::{Visitor, all_fields, nested_fields, scan};
use crate::text::{Extent, Texts, trim};
use crate::time::{Evidence, TimeParser};
use crate::{Block, Fault, Sameness};

struct Readable<F>(F);

impl<F: FnMut(Extent, u64, &[Cell])> Visitor for Readable<F> {
    #[inline(always)]
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]) {
        self.0(text, line, cells);
    }

    fn unreadable(&mut self, _: Extent, _: u64, _: Fault) {}

    fn quick_fields(&self) -> Option<[usize; 3]> {
        None
    }

    fn quick(&mut self, _: Extent, _: u64, _: impl Fn(usize) -> Option<Extent>) -> bool {
        false
    }
}

/// Hands on each record's line and the text of its time.
struct Times<'a, F> {
    texts: Texts<'a>,
    fields: usize,
    take: F,
}

impl<F: FnMut(u64, &[u8])> Visitor for Times<'_, F> {
    fn record(&mut self, _: Extent, line: u64, cells: &[Cell]) {
        let text = self.texts.joined(cells, b' ');
        (self.take)(line, self.texts.get(text));
    }

    fn unreadable(&mut self, _: Extent, _: u64, _: Fault) {}

    fn quick_fields(&self) -> Option<[usize; 3]> {
        (self.fields == 1).then_some([0; 3])
    }

    #[inline(always)]
    fn quick(&mut self, _: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool {
        plain(0).map(|time| (self.take)(line, time.of(self.texts.block))).is_some()
    }
}

fn each_time_text(block: &Block, time: &[String], take: impl FnMut(u64, &[u8])) {
    scan(block, time, &mut Times { texts: Texts::new(&block.bytes), fields: time.len(), take });
}

/// The first and the earliest of the usable times in the fields named `time`.
pub fn first_and_earliest(block: &Block, time: &[String]) -> Option<(Timestamp, Timestamp)> {
    let (mut parser, mut first, mut earliest) = (TimeParser::new(&block.layout.times), None, Timestamp::END);
    each_time_text(block, time, |_, text| {
        if let Ok(time) = parser.parse(text) {
            first.get_or_insert(time);
            earliest = earliest.min(time);
        }
    });
    Some((first?, earliest))
}

/// Hands `take` what each time shows, with its line and text, until `take` returns false.
pub fn evidence(block: &Block, time: &[String], mut take: impl FnMut(Evidence, u64, &[u8]) -> bool) {
    let mut wants_more = true;
    each_time_text(block, time, |line, text| {
        if wants_more && let Some(evidence) = Evidence::of(text) {
            wants_more = take(evidence, line, text);
        }
    });
}

/// Hands `take` the key, as it compares, of each record that has one and passes the filters.
pub fn keys(block: &Block, fields: &Fields, mut take: impl FnMut(&[u8])) {
    let mut texts = Texts::new(&block.bytes);
    let mut visitor = Readable(|_, _, cells: &[Cell]| {
        let key = texts.key(&cells[fields.key.clone()], &fields.sameness);
        if key.len() >= fields.key.len()
            && fields.filter.passes(&mut texts, &cells[fields.id.end..], &fields.sameness)
        {
            take(texts.get(key));
        }
    });
    scan(block, &fields.names, &mut visitor);
}

/// The narrowest type that holds a field's values exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// It has had no value.
    Empty,
    /// True or false.
    Bool,
    /// Numbers with up to so many digits before the point, and after it.
    Number(usize, usize),
    /// Anything else, or a mixture.
    Text,
}

impl Shape {
    fn of(cell: Cell, record: &[u8]) -> Shape {
        let text = cell.extent.of(record);
        match cell.form {
            Form::Absent | Form::Null => Shape::Empty,
            Form::Bool => Shape::Bool,
            Form::Number if !text.iter().any(u8::is_ascii_alphabetic) => {
                let mut parts =
                    text.strip_prefix(b"-").unwrap_or(text).split(|&byte| byte == b'.').map(<[u8]>::len);
                Shape::Number(parts.next().unwrap_or(0), parts.next().unwrap_or(0))
            }
            _ => Shape::Text,
        }
    }

    /// The shape that holds both.
    pub fn with(self, other: Shape) -> Shape {
        match (self, other) {
            (Shape::Empty, shape) | (shape, Shape::Empty) => shape,
            (Shape::Bool, Shape::Bool) => Shape::Bool,
            (Shape::Number(whole, fraction), Shape::Number(other_whole, other_fraction)) => {
                Shape::Number(whole.max(other_whole), fraction.max(other_fraction))
            }
            _ => Shape::Text,
        }
    }
}

/// The names and shapes of the records' fields, in order of first appearance.
pub fn field_shapes(block: &Block) -> Vec<(String, Shape)> {
    let (mut fields, mut numbers) = (Vec::new(), foldhash::HashMap::default());
    let mut visitor = Readable(|text: Extent, _, _: &[Cell]| {
        let record = text.of(&block.bytes);
        for (name, cell) in all_fields(&block.layout.syntax, record) {
            let number = *numbers.entry(name).or_insert_with_key(|name| {
                fields.push((String::from_utf8_lossy(name).into_owned(), Shape::Empty));
                fields.len() - 1
            });
            fields[number].1 = fields[number].1.with(Shape::of(cell, record));
        }
    });
    scan(block, &[], &mut visitor);
    fields
}

/// Hands `take` the name or path and the trimmed text of every value in the records that pass `filters`.
pub fn values(
    block: &Block,
    filters: &[(String, String)],
    sameness: &Sameness,
    mut take: impl FnMut(&[u8], &[u8]),
) {
    const MAX_DEPTH: usize = 4;
    fn descend(path: &[u8], cell: Cell, record: &[u8], depth: usize, take: &mut impl FnMut(&[u8], &[u8])) {
        match cell.form {
            Form::Object if depth < MAX_DEPTH => {
                for (name, inner) in nested_fields(record, cell.extent.start) {
                    descend(&[path, b".", &name].concat(), inner, record, depth + 1, take);
                }
            }
            Form::Object | Form::Array => {}
            _ => take(path, trim(&cell.text(record))),
        }
    }
    let (filter, mut texts) = (Filter::new(filters, sameness), Texts::new(&block.bytes));
    let mut visitor = Readable(|text: Extent, _, cells: &[Cell]| {
        let record = text.of(&block.bytes);
        if filter.passes(&mut texts, cells, sameness) {
            all_fields(&block.layout.syntax, record)
                .into_iter()
                .for_each(|(name, cell)| descend(&name, cell, record, 0, &mut take));
        }
    });
    scan(block, &filter.names, &mut visitor);
}
