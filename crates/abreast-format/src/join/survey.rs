//! Scans a block before the join runs, to learn one thing about it: its times, its keys, the types of its
//! fields, or its values.

use abreast_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::JoinFields;
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::filter::RecordFilter;
use crate::prepare::Preparation;
use crate::record_fields::RecordFields;
use crate::scan::{RecordVisitor, all_fields, for_each_record, nested_fields, scan};
use crate::text::{TextArena, trim};
use crate::time::{TimeEvidence, TimeParser};
use crate::typed::PackedBlock;
use crate::{Block, RecordFault, TextEquality};

// This alias is part of the released interface.
/// An alias of [`InferredType`].
pub use InferredType as Shape;

/// Calls `take` with each readable record's line and the text of its time.
struct TimeTextVisitor<'a, F> {
    texts: TextArena<'a>,
    /// The number of fields that make up the time.
    fields: usize,
    take: F,
}

impl<F: FnMut(u64, &[u8])> RecordVisitor for TimeTextVisitor<'_, F> {
    fn record(&mut self, _: ByteRange, line: u64, cells: &[Cell]) {
        let text = self.texts.joined(cells, b' ');
        (self.take)(line, self.texts.get(text));
    }

    fn unreadable(&mut self, _: ByteRange, _: u64, _: RecordFault) {}

    fn fast_path_fields(&self) -> Option<[usize; 3]> {
        (self.fields == 1).then_some([0; 3])
    }

    #[inline(always)]
    fn try_fast_path(&mut self, _: ByteRange, line: u64, plain: impl Fn(usize) -> Option<ByteRange>) -> bool {
        let Some(time) = plain(0) else { return false };
        (self.take)(line, time.slice(self.texts.block));
        true
    }
}

fn each_time_text(block: &Block, preparation: &Preparation, time: &[String], take: impl FnMut(u64, &[u8])) {
    if preparation.adds_any_of(time, block) {
        let (block, records) = preparation.prepare_copy(block, time);
        return records.scan(&mut TimeTextVisitor {
            texts: TextArena::new(&block.bytes),
            fields: time.len(),
            take,
        });
    }
    let block = &*block.as_text();
    scan(block, time, &mut TimeTextVisitor { texts: TextArena::new(&block.bytes), fields: time.len(), take });
}

/// Calls `take` with each readable record that passes `--filter`, the bytes that it is in, and its named fields.
fn each_prepared_record(
    block: &Block,
    preparation: &Preparation,
    names: &[String],
    mut take: impl FnMut(ByteRange, &mut TextArena<'_>, &[Cell]),
) {
    let (block, records) = preparation.prepare_copy(block, names);
    let mut texts = TextArena::new(&block.bytes);
    for (text, cells) in records.passed() {
        take(text, &mut texts, cells);
    }
}

/// The usable times of a block that has some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UsableTimes {
    /// The time of the first record that has one.
    pub first: Timestamp,
    /// The earliest of the times.
    pub earliest: Timestamp,
    /// How many records have one.
    pub count: u64,
}

/// Sums up the usable times of a block. `time` names the fields that make up the time.
pub fn usable_times(block: &Block, preparation: &Preparation, time: &[String]) -> Option<UsableTimes> {
    let mut first = None;
    let mut earliest = Timestamp::END;
    let mut count = 0;
    let valid_times = preparation.valid_times();
    let mut add = |time: Timestamp| {
        if valid_times.is_none_or(|bounds| bounds.contains(time)) {
            first.get_or_insert(time);
            earliest = earliest.min(time);
            count += 1;
        }
    };
    let style = &block.layout.times;
    let rows = PackedBlock::of(block).filter(|_| !preparation.adds_any_of(time, block));
    if let Some(times) = rows.and_then(|rows| rows.times(&block.bytes, time, style)) {
        times.into_iter().flatten().for_each(add);
    } else {
        let mut parser = TimeParser::new(style);
        each_time_text(block, preparation, time, |_, text| {
            if let Ok(time) = parser.parse(text) {
                add(time);
            }
        });
    }
    Some(UsableTimes { first: first?, earliest, count })
}

/// Returns the first and the earliest of the [usable times](usable_times) of a block.
pub fn first_and_earliest(block: &Block, time: &[String]) -> Option<(Timestamp, Timestamp)> {
    usable_times(block, &Preparation::default(), time).map(|times| (times.first, times.earliest))
}

/// Calls `take` with what each time shows about the partition's time format, and with the time's line and
/// text. Stops when `take` returns false.
pub fn evidence(block: &Block, time: &[String], mut take: impl FnMut(TimeEvidence, u64, &[u8]) -> bool) {
    time_texts(block, &Preparation::default(), time, |line, text| {
        TimeEvidence::of(text).is_none_or(|evidence| take(evidence, line, text))
    });
}

/// Calls `take` with the line of each readable record, and the text of its time. Stops when `take` returns false.
pub fn time_texts(
    block: &Block,
    preparation: &Preparation,
    time: &[String],
    mut take: impl FnMut(u64, &[u8]) -> bool,
) {
    let mut wants_more = true;
    let take: &mut dyn FnMut(u64, &[u8]) = &mut |line, text| wants_more = wants_more && take(line, text);
    each_time_text(block, preparation, time, take);
}

/// Calls `take` with the normalized key of each record that has a key and passes the filters.
pub fn keys(block: &Block, fields: &JoinFields, take: impl FnMut(&[u8])) {
    prepared_keys(block, &Preparation::default(), fields, take);
}

/// As [`keys`], for records that are prepared first.
pub fn prepared_keys(
    block: &Block,
    preparation: &Preparation,
    fields: &JoinFields,
    mut take: impl FnMut(&[u8]),
) {
    each_prepared_record(block, preparation, &fields.names, |_, texts, cells| {
        let key = texts.key(&cells[fields.key.clone()], &fields.sameness);
        if key.len() >= fields.key.len()
            && fields.filter.passes(texts, &cells[fields.id.end..], &fields.sameness)
        {
            take(texts.get(key));
        }
    });
}

/// Calls `take` with the normalized key of each readable record that passes `--filter`, even if that key is empty.
pub fn all_keys(block: &Block, preparation: &Preparation, fields: &JoinFields, mut take: impl FnMut(&[u8])) {
    each_prepared_record(block, preparation, &fields.names, |_, texts, cells| {
        let key = texts.key(&cells[fields.key.clone()], &fields.sameness);
        take(texts.get(key));
    });
}

/// The narrowest type that holds a field's values exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InferredType {
    /// The field has had no value so far.
    Empty,
    /// True or false.
    Bool,
    /// Numbers without an exponent. The two counts are the most digits before the point and the most after
    /// it.
    Number(usize, usize),
    /// Any other values, or a mixture of types.
    Text,
}

impl InferredType {
    fn of(cell: Cell, record: &[u8]) -> InferredType {
        let text = cell.range.slice(record);
        match cell.form {
            CellForm::Absent | CellForm::Null => InferredType::Empty,
            CellForm::Bool => InferredType::Bool,
            CellForm::Number if !text.iter().any(u8::is_ascii_alphabetic) => {
                let mut parts =
                    text.strip_prefix(b"-").unwrap_or(text).split(|&byte| byte == b'.').map(<[u8]>::len);
                InferredType::Number(parts.next().unwrap_or(0), parts.next().unwrap_or(0))
            }
            _ => InferredType::Text,
        }
    }

    /// Returns the narrowest type that holds the values of both types.
    pub fn with(self, other: InferredType) -> InferredType {
        match (self, other) {
            (InferredType::Empty, shape) | (shape, InferredType::Empty) => shape,
            (InferredType::Bool, InferredType::Bool) => InferredType::Bool,
            (InferredType::Number(whole, fraction), InferredType::Number(other_whole, other_fraction)) => {
                InferredType::Number(whole.max(other_whole), fraction.max(other_fraction))
            }
            _ => InferredType::Text,
        }
    }
}

/// Returns the name and the inferred type of each field of the records, in order of first appearance.
pub fn field_shapes(block: &Block) -> Vec<(String, InferredType)> {
    let block = &*block.as_text();
    let mut fields = Vec::new();
    let mut index_by_name = foldhash::HashMap::default();
    for_each_record(block, &[], |text, _, _| {
        let record = text.slice(&block.bytes);
        for (name, cell) in all_fields(&block.layout.syntax, record) {
            let index = *index_by_name.entry(name).or_insert_with_key(|name| {
                fields.push((String::from_utf8_lossy(name).into_owned(), InferredType::Empty));
                fields.len() - 1
            });
            let (_, inferred) = &mut fields[index];
            *inferred = inferred.with(InferredType::of(cell, record));
        }
    });
    fields
}

/// Calls `take` with the dotted path and the trimmed text of each value in the records that pass `filters`.
/// Arrays and deeply nested objects are skipped.
pub fn values(
    block: &Block,
    filters: &[(String, String)],
    sameness: &TextEquality,
    take: impl FnMut(&[u8], &[u8]),
) {
    prepared_values(block, &Preparation::default(), filters, sameness, take);
}

/// As [`values`], for records that are prepared first. Their added fields count too.
pub fn prepared_values(
    block: &Block,
    preparation: &Preparation,
    filters: &[(String, String)],
    sameness: &TextEquality,
    mut take: impl FnMut(&[u8], &[u8]),
) {
    const MAX_DEPTH: usize = 4;
    fn descend(path: &[u8], cell: Cell, record: &[u8], depth: usize, take: &mut impl FnMut(&[u8], &[u8])) {
        match cell.form {
            CellForm::Object if depth < MAX_DEPTH => {
                for (name, inner) in nested_fields(record, cell.range.start) {
                    descend(&[path, b".", &name].concat(), inner, record, depth + 1, take);
                }
            }
            CellForm::Object | CellForm::Array => {}
            _ => take(path, trim(&cell.text(record))),
        }
    }
    let filter = RecordFilter::new(filters, sameness);
    each_prepared_record(block, preparation, &filter.names, |text, texts, cells| {
        if filter.passes(texts, cells, sameness) {
            let record = RecordFields::of(RecordRef { layout: &block.layout, text: text.slice(texts.block) });
            for (name, cell) in record.all() {
                descend(&name, cell, &record.bytes, 0, &mut take);
            }
        }
    });
}
