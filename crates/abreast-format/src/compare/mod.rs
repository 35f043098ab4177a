//! Compares two records field by field, for the diff and the join alike. This is the definition; digests
//! and fingerprints only spare it work.

mod fingerprint;
mod settings;
mod tolerance;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use abreast_core::{Side, Sides};
use serde::{Deserialize, Serialize};

use crate::cell::{Cell, Form};
use crate::decimal::Decimal;
use crate::json::{Object, Parser, RecordWriter, write_compact, write_seconds};
use crate::scan::{all_fields, named_fields, nested_fields};
use crate::text::trim;
use crate::time::{calendar_instant, nanos_between};
use crate::{Layout, Sameness, Syntax, Types};

pub use settings::is_within;
pub use tolerance::Tolerance;

/// Which fields make up a record's value.
#[derive(Clone, Debug)]
pub enum Values {
    /// These, paired by position.
    Listed(Sides<Vec<String>>),
    /// All but the key and these, matched by name.
    AllBut(Vec<String>),
}

/// What makes two records equal.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Each side's key fields.
    pub key: Sides<Vec<String>>,
    /// The fields that are compared.
    pub values: Values,
    /// Fields that are numbers even when both are text.
    pub numeric: Vec<String>,
    /// Fields whose values may be a little apart.
    pub tolerances: Vec<(String, Tolerance)>,
    /// Whether values need the same type and text.
    pub exact: bool,
    /// Which texts are the same.
    pub sameness: Sameness,
}

/// A readable record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// How it is written.
    pub layout: &'a Layout,
    /// Its bytes.
    pub text: &'a [u8],
}

/// A record as JSON: as it came, or an object of strings.
pub fn record_to_json(layout: &Arc<Layout>, text: &[u8]) -> String {
    let mut json = Vec::new();
    RecordWriter::new(layout).write(&mut json, text, &mut Vec::new());
    String::from_utf8_lossy(&json).into_owned()
}

/// A field in which two records differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldDifference {
    /// Its name or dotted path; `left=right` if the sides name it differently.
    pub name: String,
    /// The left value as JSON, or `None` if it is absent.
    pub left: Option<String>,
    /// The right value as JSON, or `None` if it is absent.
    pub right: Option<String>,
    /// Whether the two are spellings of one number.
    pub equal_as_numbers: bool,
    /// Right − left as an exact decimal, if both are numbers; in seconds, if the field's tolerance is a time.
    pub difference: Option<String>,
}

/// A field in which two records differ, as output shows it.
pub fn field_to_json(field: &FieldDifference, with_difference: bool) -> Object {
    let mut json = Object::new();
    json.string("field", &field.name);
    let difference = field.difference.as_ref().filter(|_| with_difference);
    for (name, value) in
        [("left", field.left.as_ref()), ("right", field.right.as_ref()), ("difference", difference)]
    {
        value.into_iter().for_each(|value| json.raw(name, value));
    }
    json
}

/// Those of a pair, as a JSON array.
pub fn fields_to_json(fields: &[FieldDifference]) -> String {
    let each = Vec::from_iter(fields.iter().map(|field| field_to_json(field, true).finish()));
    format!("[{}]", each.join(","))
}

/// A cell with the bytes that it lies in.
#[derive(Clone, Copy)]
struct Value<'a> {
    cell: Cell,
    bytes: &'a [u8],
}

type Named<'a> = (Cow<'a, [u8]>, Cell);

impl Comparison {
    /// A comparison by the default rules for values.
    pub fn new(key: Sides<Vec<String>>, values: Values) -> Self {
        Comparison {
            key,
            values,
            numeric: Vec::new(),
            tolerances: Vec::new(),
            exact: false,
            sameness: Sameness::default(),
        }
    }

    /// Whether the field at `path` is left out of a side's value when all others are in.
    pub fn leaves_out(&self, side: Side, syntax: &Syntax, path: &[u8]) -> bool {
        let Values::AllBut(ignored) = &self.values else { return false };
        self.key[side].iter().chain(ignored).any(|name| syntax.refers_to(name, path))
    }

    /// The fields in which two records differ; none if they are equal.
    pub fn differences(&self, records: Sides<Record<'_>>) -> Vec<FieldDifference> {
        self.walk(records, Some(Vec::new())).found.unwrap_or_default()
    }

    /// Whether two records are equal.
    pub fn are_equal(&self, records: Sides<Record<'_>>) -> bool {
        self.walk(records, None).are_equal
    }

    fn walk<'a>(&'a self, records: Sides<Record<'a>>, found: Option<Vec<FieldDifference>>) -> Walk<'a> {
        let mut walk = Walk { comparison: self, records, are_equal: true, found };
        let bytes = Sides::from_fn(|side| records[side].text);
        match &self.values {
            Values::Listed(names) => {
                let cells = Sides::from_fn(|side| {
                    named_fields(&records[side].layout.syntax, bytes[side], &names[side])
                });
                for nth in 0..names[Side::Left].len() {
                    let values = Sides::from_fn(|side| Value { cell: cells[side][nth], bytes: bytes[side] });
                    walk.values(Sides::from_fn(|side| names[side][nth].as_str()), values);
                }
            }
            Values::AllBut(_) => {
                let fields = Sides::from_fn(|side| all_fields(&records[side].layout.syntax, bytes[side]));
                walk.members(
                    None,
                    bytes,
                    &fields,
                    records.iter().any(|record| record.layout.syntax.table().is_some()),
                );
            }
        }
        walk
    }
}

struct Walk<'a> {
    comparison: &'a Comparison,
    records: Sides<Record<'a>>,
    are_equal: bool,
    /// `None` if the fields are not wanted.
    found: Option<Vec<FieldDifference>>,
}

impl Walk<'_> {
    fn members(
        &mut self,
        parent: Option<Sides<&str>>,
        bytes: Sides<&[u8]>,
        fields: &Sides<Vec<Named<'_>>>,
        any_case: bool,
    ) {
        for pair in pair_by_name(fields, any_case) {
            let paths = Sides::from_fn(|side| {
                let (name, _) = pair[side].or(pair[side.other()]).expect("a pair has at least one field");
                let name = String::from_utf8_lossy(name);
                parent.map_or(name.clone(), |parent| format!("{}.{name}", parent[side]).into())
            });
            let values = Sides::from_fn(|side| {
                let is_left_out = self.comparison.leaves_out(
                    side,
                    &self.records[side].layout.syntax,
                    paths[side].as_bytes(),
                );
                let cell = pair[side].filter(|_| !is_left_out).map_or_else(Cell::default, |(_, cell)| *cell);
                Value { cell, bytes: bytes[side] }
            });
            self.values(Sides::from_fn(|side| &*paths[side]), values);
        }
    }

    fn values(&mut self, paths: Sides<&str>, values: Sides<Value<'_>>) {
        let Comparison { exact, sameness, .. } = self.comparison;
        let values = Sides::from_fn(|side| match values[side] {
            Value { cell, bytes }
                if cell.form != Form::Absent && sameness.is_null(trim(&cell.text(bytes))) =>
            {
                Value { cell: Cell { form: Form::Null, ..Cell::default() }, bytes }
            }
            value => value,
        });
        let kinds = Sides::from_fn(|side| values[side].cell.kind());
        let texts = Sides::from_fn(|side| values[side].cell.text(values[side].bytes));
        let (left, right) = (trim(&texts[Side::Left]), trim(&texts[Side::Right]));
        let is_same_kind = kinds[Side::Left] == kinds[Side::Right];
        let is_same =
            if *exact { is_same_kind && texts[Side::Left] == texts[Side::Right] } else { left == right };
        if is_same && !self.is_other_time(paths, left) {
            return;
        }
        if values.iter().any(|value| value.cell.is_nested()) && (is_same_kind || !exact) {
            // A text may spell the other side's object, as a CSV export of it does.
            let trimmed = Sides::new(left, right);
            let opens_alike = left.first() == right.first();
            if opens_alike && trimmed.iter().all(|text| is_container(text)) {
                let fields = Sides::from_fn(|side| nested_fields(trimmed[side], 0));
                if left[0] == b'{' || fields[Side::Left].len() == fields[Side::Right].len() {
                    return self.members(Some(paths), trimmed, &fields, false);
                }
            }
        }
        self.unlike(paths, values, Sides::new(left, right));
    }

    fn is_named(&self, name: &str, paths: Sides<&str>) -> bool {
        Side::BOTH
            .into_iter()
            .any(|side| self.records[side].layout.syntax.refers_to(name, paths[side].as_bytes()))
    }

    fn nanos_apart(&self, texts: Sides<&[u8]>) -> Option<i128> {
        nanos_between(Side::BOTH.map(|side| (texts[side], &self.records[side].layout.times)))
    }

    /// Whether one text is two times, in a field that is a time and on sides that read those differently.
    #[inline]
    fn is_other_time(&self, paths: Sides<&str>, text: &[u8]) -> bool {
        self.comparison.time_fields().any(|name| self.is_named(name, paths))
            && self.records[Side::Left].layout.times != self.records[Side::Right].layout.times
            && self.nanos_apart(Sides::new(text, text)).is_some_and(|nanos| nanos != 0)
    }

    /// Compares values whose trimmed texts do not settle it.
    fn unlike(&mut self, paths: Sides<&str>, values: Sides<Value<'_>>, texts: Sides<&[u8]>) {
        let (Comparison { exact, numeric, tolerances, .. }, records) = (self.comparison, self.records);
        let (left, right) = (texts[Side::Left], texts[Side::Right]);
        let is_named = |name: &String| self.is_named(name, paths);
        let had_type = |side: Side| match (&records[side].layout.types, values[side]) {
            (Types::None, _) => false,
            (Types::Times(names), _) => names.iter().any(|name| name == paths[side]),
            (Types::Unquoted, Value { cell, bytes }) => !bytes[..cell.extent.start as usize].ends_with(b"\""),
        };
        let had_type = !exact && Side::BOTH.into_iter().any(had_type);
        if had_type
            && left != right
            && calendar_instant(left).is_some_and(|instant| Some(instant) == calendar_instant(right))
        {
            return;
        }
        let numbers = Decimal::parse(left).zip(Decimal::parse(right));
        let equal_as_numbers = numbers.is_some_and(|(left, right)| left == right);
        let is_typed = had_type || (!exact && values.iter().any(|value| value.cell.kind() == Form::Number));
        if equal_as_numbers && (is_typed || numeric.iter().any(is_named)) {
            return;
        }
        let mut nanos_apart = None;
        for (_, tolerance) in tolerances.iter().filter(|(name, _)| is_named(name)) {
            let is_covered = match tolerance.as_span() {
                Some(span) => {
                    nanos_apart = self.nanos_apart(texts);
                    nanos_apart.is_some_and(|nanos| nanos.abs() <= span.as_nanos().into())
                }
                None => numbers.map_or_else(
                    || texts.iter().all(|text| text.eq_ignore_ascii_case(b"nan")),
                    |(left, right)| tolerance.covers(left, right),
                ),
            };
            if is_covered {
                return;
            }
        }
        self.are_equal = false;
        let Some(found) = &mut self.found else { return };
        let seconds = nanos_apart.map(|nanos| {
            let mut seconds = Vec::new();
            write_seconds(&mut seconds, nanos);
            String::from_utf8_lossy(&seconds).into_owned()
        });
        let (name, other_name) = (paths[Side::Left], paths[Side::Right]);
        found.push(FieldDifference {
            name: if name == other_name { name.to_owned() } else { format!("{name}={other_name}") },
            left: values[Side::Left].to_json(),
            right: values[Side::Right].to_json(),
            equal_as_numbers,
            difference: seconds.or_else(|| numbers.and_then(|(left, right)| right.minus(left))),
        });
    }
}

fn is_container(text: &[u8]) -> bool {
    let mut parser = Parser::new(text, 0, true);
    parser.nested(|_| {}).is_ok() && parser.position == text.len()
}

/// Pairs fields of the same name, and then, with `any_case`, those left over that differ in case only.
/// Of several fields with one name, the last counts.
fn pair_by_name<'a, 'b>(
    fields: &'a Sides<Vec<Named<'b>>>,
    any_case: bool,
) -> Vec<Sides<Option<&'a Named<'b>>>> {
    let mut pairs: Vec<Sides<Option<&Named<'_>>>> = Vec::with_capacity(fields[Side::Left].len());
    let mut by_name =
        HashMap::with_capacity_and_hasher(pairs.capacity(), foldhash::fast::RandomState::default());
    for side in Side::BOTH {
        for field in &fields[side] {
            let index = *by_name.entry(&*field.0).or_insert(pairs.len());
            pairs.resize(pairs.len().max(index + 1), Sides::default());
            pairs[index][side] = Some(field);
        }
    }
    if any_case && pairs.len() > fields[Side::Left].len() {
        let alone = |pair: &Sides<Option<&Named<'_>>>, side: Side| {
            pair[side]
                .filter(|_| pair[side.other()].is_none())
                .map(|field| String::from_utf8_lossy(&field.0).to_lowercase())
        };
        let mut lefts: HashMap<String, usize> = pairs
            .iter()
            .enumerate()
            .filter_map(|(index, pair)| Some((alone(pair, Side::Left)?, index)))
            .collect();
        for right in 0..pairs.len() {
            if let Some(left) = alone(&pairs[right], Side::Right).and_then(|name| lefts.remove(&name)) {
                pairs[left][Side::Right] = pairs[right][Side::Right].take();
            }
        }
        pairs.retain(|pair| pair.iter().any(Option::is_some));
    }
    pairs
}

impl Value<'_> {
    fn to_json(self) -> Option<String> {
        let mut json = Vec::new();
        match self.cell.kind() {
            Form::Absent => return None,
            Form::Null => json.extend(b"null"),
            Form::Text => {
                crate::json::write_string(&mut json, &String::from_utf8_lossy(&self.cell.text(self.bytes)))
            }
            _ => write_compact(&mut json, self.cell.extent.of(self.bytes)),
        }
        Some(String::from_utf8_lossy(&json).into_owned())
    }
}
