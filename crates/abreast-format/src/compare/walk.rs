//! Walks the fields of two records side by side, and compares each pair of values by their texts. Where those do not
//! decide, the values are compared by their [meaning](super::meaning).

use std::collections::HashMap;

use abreast_core::{Side, Sides};

use super::{ComparedFields, Comparison, FieldDifference, RecordRef, postgres_text};
use crate::cell::{Cell, CellForm};
use crate::json::is_container;
use crate::record_fields::RecordFields;
use crate::scan::{NamedCell, nested_fields};
use crate::text::trim;

/// A cell, together with the bytes that it points into.
#[derive(Clone, Copy)]
pub(super) struct FieldValue<'a> {
    pub cell: Cell,
    pub bytes: &'a [u8],
}

/// One comparison of two records, and its result so far.
pub(super) struct FieldWalk<'a> {
    pub comparison: &'a Comparison,
    pub records: &'a Sides<RecordFields<'a>>,
    pub are_equal: bool,
    /// The differing fields, or `None` if the caller only asks whether the records are equal.
    pub differences: Option<Vec<FieldDifference>>,
}

impl FieldWalk<'_> {
    /// Returns whether two records are equal. If `differences` is given, it is returned with the differing fields.
    pub fn run(
        comparison: &Comparison,
        records: Sides<RecordRef<'_>>,
        differences: Option<Vec<FieldDifference>>,
    ) -> (bool, Vec<FieldDifference>) {
        let records = &records.map(RecordFields::of);
        let mut walk = FieldWalk { comparison, records, are_equal: true, differences };
        let bytes = Sides::from_fn(|side| &*records[side].bytes);
        match &comparison.values {
            ComparedFields::Listed(names) => {
                let cells = Sides::from_fn(|side| records[side].named(&names[side]));
                for nth in 0..names[Side::Left].len() {
                    let values =
                        Sides::from_fn(|side| FieldValue { cell: cells[side][nth], bytes: bytes[side] });
                    walk.compare_values(Sides::from_fn(|side| names[side][nth].as_str()), values);
                }
            }
            ComparedFields::AllBut(_) => {
                let fields = Sides::from_fn(|side| records[side].all());
                let ignore_name_case = records.iter().any(|record| record.layout.has_columns());
                walk.compare_members(None, bytes, &fields, ignore_name_case);
            }
        }
        (walk.are_equal, walk.differences.unwrap_or_default())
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

    /// In CSV, PostgreSQL writes null as nothing, and the empty text in quotes.
    fn is_postgres_null(&self, side: Side, FieldValue { cell, bytes }: FieldValue<'_>) -> bool {
        self.records[side].spelling.is_postgres_text
            && cell.form == CellForm::Text
            && cell.range.slice(bytes).is_empty()
            && !bytes[..cell.range.start as usize].ends_with(b"\"")
    }

    /// Compares the two values of one field, and descends into them if they are objects or arrays.
    fn compare_values(&mut self, paths: Sides<&str>, values: Sides<FieldValue<'_>>) {
        let Comparison { exact, sameness, .. } = self.comparison;
        let values = Sides::from_fn(|side| {
            let FieldValue { cell, bytes } = values[side];
            let means_null = cell.form != CellForm::Absent
                && (sameness.is_null(trim(&cell.text(bytes))) || self.is_postgres_null(side, values[side]));
            let cell = if means_null { Cell { form: CellForm::Null, ..Cell::default() } } else { cell };
            FieldValue { cell, bytes }
        });
        let kinds = Sides::from_fn(|side| values[side].cell.kind());
        let texts = Sides::from_fn(|side| values[side].cell.text(values[side].bytes));
        let (left, right) = (trim(&texts[Side::Left]), trim(&texts[Side::Right]));
        let is_same_kind = kinds[Side::Left] == kinds[Side::Right];
        let is_same_text =
            if *exact { is_same_kind && texts[Side::Left] == texts[Side::Right] } else { left == right };
        if is_same_text && !self.has_two_meanings(paths, values, left) {
            return;
        }
        if values.iter().any(|value| value.cell.is_nested()) && (is_same_kind || !exact) {
            // One side may have the object as a text that contains JSON, as a CSV export does.
            let trimmed = Sides::new(left, right);
            let dumped_arrays = Sides::from_fn(|side| {
                let may_be_array =
                    self.records[side].spelling.is_postgres_text && kinds[side.other()] == CellForm::Array;
                may_be_array.then(|| postgres_text::array_as_json(trimmed[side])).flatten()
            });
            let trimmed = Sides::from_fn(|side| dumped_arrays[side].as_deref().unwrap_or(trimmed[side]));
            let (left, right) = (trimmed[Side::Left], trimmed[Side::Right]);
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
