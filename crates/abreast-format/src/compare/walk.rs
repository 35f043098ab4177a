//! Walks the fields of two records side by side, and applies the rules for equal values to each pair.

use std::collections::HashMap;

use abreast_core::{Side, Sides};

use super::{ComparedFields, Comparison, FieldDifference, RecordRef};
use crate::SourceTypes;
use crate::cell::{Cell, CellForm};
use crate::decimal::Decimal;
use crate::json::{is_container, write_compact, write_seconds, write_string};
use crate::scan::{NamedCell, all_fields, named_fields, nested_fields};
use crate::text::trim;
use crate::time::{calendar_instant, nanos_between};

/// A cell, together with the bytes that it points into.
#[derive(Clone, Copy)]
struct FieldValue<'a> {
    cell: Cell,
    bytes: &'a [u8],
}

/// One comparison of two records, and its result so far.
pub(super) struct FieldWalk<'a> {
    comparison: &'a Comparison,
    records: Sides<RecordRef<'a>>,
    pub are_equal: bool,
    /// The differing fields, or `None` if the caller only asks whether the records are equal.
    pub differences: Option<Vec<FieldDifference>>,
}

impl<'a> FieldWalk<'a> {
    /// Compares two records. If `differences` is given, the differing fields are added to it.
    pub fn run(
        comparison: &'a Comparison,
        records: Sides<RecordRef<'a>>,
        differences: Option<Vec<FieldDifference>>,
    ) -> Self {
        let mut walk = FieldWalk { comparison, records, are_equal: true, differences };
        let bytes = Sides::from_fn(|side| records[side].text);
        match &comparison.values {
            ComparedFields::Listed(names) => {
                let cells = Sides::from_fn(|side| {
                    named_fields(&records[side].layout.syntax, bytes[side], &names[side])
                });
                for nth in 0..names[Side::Left].len() {
                    let values =
                        Sides::from_fn(|side| FieldValue { cell: cells[side][nth], bytes: bytes[side] });
                    walk.compare_values(Sides::from_fn(|side| names[side][nth].as_str()), values);
                }
            }
            ComparedFields::AllBut(_) => {
                let fields = Sides::from_fn(|side| all_fields(&records[side].layout.syntax, bytes[side]));
                // The names of CSV columns match in any case, and those of JSON members only exactly.
                let either_is_csv = records.iter().any(|record| record.layout.syntax.table().is_some());
                walk.compare_members(None, bytes, &fields, either_is_csv);
            }
        }
        walk
    }

    /// Pairs the fields by name and compares each pair. For nested fields, `parent` is the path of the object
    /// or array that holds them.
    fn compare_members(
        &mut self,
        parent: Option<Sides<&str>>,
        bytes: Sides<&[u8]>,
        fields: &Sides<Vec<NamedCell<'_>>>,
        ignore_name_case: bool,
    ) {
        for pair in pair_by_name(fields, ignore_name_case) {
            let paths = Sides::from_fn(|side| {
                let (name, _) =
                    pair[side].or(pair[side.other()]).expect("`pair_by_name` returns no empty pair");
                let name = String::from_utf8_lossy(name);
                parent.map_or(name.clone(), |parent| format!("{}.{name}", parent[side]).into())
            });
            let values = Sides::from_fn(|side| {
                let syntax = &self.records[side].layout.syntax;
                let is_left_out = self.comparison.leaves_out(side, syntax, paths[side].as_bytes());
                let cell = match pair[side] {
                    Some((_, cell)) if !is_left_out => *cell,
                    _ => Cell::default(),
                };
                FieldValue { cell, bytes: bytes[side] }
            });
            self.compare_values(Sides::from_fn(|side| &*paths[side]), values);
        }
    }

    /// Compares the two values of one field, and descends into them if they are objects or arrays.
    fn compare_values(&mut self, paths: Sides<&str>, values: Sides<FieldValue<'_>>) {
        let Comparison { exact, sameness, .. } = self.comparison;
        let values = Sides::from_fn(|side| {
            let FieldValue { cell, bytes } = values[side];
            let means_null = cell.form != CellForm::Absent && sameness.is_null(trim(&cell.text(bytes)));
            let cell = if means_null { Cell { form: CellForm::Null, ..Cell::default() } } else { cell };
            FieldValue { cell, bytes }
        });
        let kinds = Sides::from_fn(|side| values[side].cell.kind());
        let texts = Sides::from_fn(|side| values[side].cell.text(values[side].bytes));
        let (left, right) = (trim(&texts[Side::Left]), trim(&texts[Side::Right]));
        let is_same_kind = kinds[Side::Left] == kinds[Side::Right];
        let is_same_text =
            if *exact { is_same_kind && texts[Side::Left] == texts[Side::Right] } else { left == right };
        if is_same_text && !self.means_different_times(paths, left) {
            return;
        }
        if values.iter().any(|value| value.cell.is_nested()) && (is_same_kind || !exact) {
            // One side may have the object as a text that contains JSON, as a CSV export does.
            let trimmed = Sides::new(left, right);
            let has_same_bracket = left.first() == right.first();
            if has_same_bracket && trimmed.iter().all(|text| is_container(text)) {
                let fields = Sides::from_fn(|side| nested_fields(trimmed[side], 0));
                // Arrays of different lengths are reported whole, instead of element by element.
                if left[0] == b'{' || fields[Side::Left].len() == fields[Side::Right].len() {
                    return self.compare_members(Some(paths), trimmed, &fields, false);
                }
            }
        }
        self.compare_by_meaning(paths, values, Sides::new(left, right));
    }

    /// Whether `name`, as the user gave it, refers to the field at `paths` on either side.
    fn refers_to_field(&self, name: &str, paths: Sides<&str>) -> bool {
        Side::BOTH
            .into_iter()
            .any(|side| self.records[side].layout.syntax.refers_to(name, paths[side].as_bytes()))
    }

    /// Returns right − left in nanoseconds, if both texts are times.
    fn nanos_apart(&self, texts: Sides<&[u8]>) -> Option<i128> {
        nanos_between(Side::BOTH.map(|side| (texts[side], &self.records[side].layout.times)))
    }

    /// Whether a text that both records have is a different time on each side. That can happen in a field
    /// whose tolerance is a duration, for example when the sides have different time zones.
    #[inline]
    fn means_different_times(&self, paths: Sides<&str>, text: &[u8]) -> bool {
        self.comparison.time_fields().any(|name| self.refers_to_field(name, paths))
            && self.records[Side::Left].layout.times != self.records[Side::Right].layout.times
            && self.nanos_apart(Sides::new(text, text)).is_some_and(|nanos| nanos != 0)
    }

    /// Compares values that their trimmed `texts` do not show to be equal. They may still be the same date,
    /// be the same number, or lie within a tolerance. Otherwise the difference is recorded.
    fn compare_by_meaning(&mut self, paths: Sides<&str>, values: Sides<FieldValue<'_>>, texts: Sides<&[u8]>) {
        let Comparison { exact, numeric, tolerances, .. } = self.comparison;
        let (left, right) = (texts[Side::Left], texts[Side::Right]);
        let refers_to_field = |name: &String| self.refers_to_field(name, paths);

        let was_typed_on = |side: Side| values[side].was_typed(&self.records[side].layout.types, paths[side]);
        let was_typed = !exact && Side::BOTH.into_iter().any(was_typed_on);
        if was_typed
            && left != right
            && calendar_instant(left).is_some_and(|instant| Some(instant) == calendar_instant(right))
        {
            return;
        }

        let numbers = Decimal::parse(left).zip(Decimal::parse(right));
        let equal_as_numbers = numbers.is_some_and(|(left, right)| left == right);
        let is_typed =
            was_typed || (!exact && values.iter().any(|value| value.cell.kind() == CellForm::Number));
        if equal_as_numbers && (is_typed || numeric.iter().any(refers_to_field)) {
            return;
        }

        let mut nanos_apart = None;
        for (_, tolerance) in tolerances.iter().filter(|(name, _)| refers_to_field(name)) {
            let is_tolerated = match (tolerance.as_span(), numbers) {
                (Some(span), _) => {
                    nanos_apart = self.nanos_apart(texts);
                    nanos_apart.is_some_and(|nanos| nanos.abs() <= span.as_nanos().into())
                }
                (None, Some((left, right))) => tolerance.covers(left, right),
                (None, None) => texts.iter().all(|text| text.eq_ignore_ascii_case(b"nan")),
            };
            if is_tolerated {
                return;
            }
        }

        self.are_equal = false;
        let Some(differences) = &mut self.differences else { return };
        let seconds = nanos_apart.map(|nanos| {
            let mut seconds = Vec::new();
            write_seconds(&mut seconds, nanos);
            String::from_utf8_lossy(&seconds).into_owned()
        });
        let (left_path, right_path) = (paths[Side::Left], paths[Side::Right]);
        differences.push(FieldDifference {
            name: if left_path == right_path {
                left_path.to_owned()
            } else {
                format!("{left_path}={right_path}")
            },
            left: values[Side::Left].to_json(),
            right: values[Side::Right].to_json(),
            equal_as_numbers,
            difference: seconds.or_else(|| numbers.and_then(|(left, right)| right.minus(left))),
        });
    }
}

/// The left and the right field of one name. A side whose record lacks the field has `None`.
type FieldPair<'a, 'b> = Sides<Option<&'a NamedCell<'b>>>;

/// Pairs the fields that have the same name. If a record repeats a name, its last field of that name counts.
///
/// With `ignore_name_case`, the fields that remain unpaired are then paired if their names differ only in
/// case.
fn pair_by_name<'a, 'b>(
    fields: &'a Sides<Vec<NamedCell<'b>>>,
    ignore_name_case: bool,
) -> Vec<FieldPair<'a, 'b>> {
    let mut pairs: Vec<FieldPair<'_, '_>> = Vec::with_capacity(fields[Side::Left].len());
    let mut index_by_name =
        HashMap::with_capacity_and_hasher(pairs.capacity(), foldhash::fast::RandomState::default());
    for side in Side::BOTH {
        for field @ (name, _) in &fields[side] {
            let index = *index_by_name.entry(&**name).or_insert(pairs.len());
            if index == pairs.len() {
                pairs.push(Sides::default());
            }
            pairs[index][side] = Some(field);
        }
    }
    if ignore_name_case && pairs.len() > fields[Side::Left].len() {
        pair_remaining_ignoring_case(&mut pairs);
    }
    pairs
}

/// Moves each unpaired right field to the unpaired left field whose name differs only in case.
fn pair_remaining_ignoring_case(pairs: &mut Vec<FieldPair<'_, '_>>) {
    let unpaired_name = |pair: &FieldPair<'_, '_>, side: Side| match (pair[side], pair[side.other()]) {
        (Some((name, _)), None) => Some(String::from_utf8_lossy(name).to_lowercase()),
        _ => None,
    };
    let mut unpaired_lefts: HashMap<String, usize> = pairs
        .iter()
        .enumerate()
        .filter_map(|(index, pair)| Some((unpaired_name(pair, Side::Left)?, index)))
        .collect();
    for right in 0..pairs.len() {
        if let Some(name) = unpaired_name(&pairs[right], Side::Right)
            && let Some(left) = unpaired_lefts.remove(&name)
        {
            pairs[left][Side::Right] = pairs[right][Side::Right].take();
        }
    }
    pairs.retain(|pair| pair.iter().any(Option::is_some));
}

impl FieldValue<'_> {
    /// Whether the value of the field at `path` was typed in its source, before the conversion to text.
    fn was_typed(self, types: &SourceTypes, path: &str) -> bool {
        match types {
            SourceTypes::None => false,
            SourceTypes::Times(names) => names.iter().any(|name| name == path),
            SourceTypes::Unquoted => !self.bytes[..self.cell.range.start as usize].ends_with(b"\""),
        }
    }

    /// Formats the value as JSON, or returns `None` if the record lacks the field.
    fn to_json(self) -> Option<String> {
        let mut json = Vec::new();
        match self.cell.kind() {
            CellForm::Absent => return None,
            CellForm::Null => json.extend(b"null"),
            CellForm::Text => write_string(&mut json, &String::from_utf8_lossy(&self.cell.text(self.bytes))),
            _ => write_compact(&mut json, self.cell.range.slice(self.bytes)),
        }
        Some(String::from_utf8_lossy(&json).into_owned())
    }
}
