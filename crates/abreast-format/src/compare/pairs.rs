//! Compares the listed fields of one pair after another, as a join does.
//!
//! Nearly all pairs have the same text in every listed field. Seeing that needs no allocation, so the full comparison
//! runs only for the others.

use abreast_core::{Side, Sides};

use super::{ComparedFields, Comparison, FieldDifference, RecordRef};
use crate::cell::Cell;
use crate::csv::RowReader;
use crate::json::{self, Member, Parser};
use crate::text::bytes_equal;
use crate::typed::{PackedRow, RowSchema, record_text};
use crate::{CsvLayout, Syntax};

/// A [`Comparison`] with buffers that it reuses from pair to pair.
#[derive(Clone, Debug)]
pub struct PairComparer {
    comparison: Comparison,
    /// If false, the same text may be two times, as when the sides have different zones.
    is_same_text_equal: bool,
    finders: Sides<FieldFinder>,
    packed_columns: PackedColumns,
}

impl PairComparer {
    /// Creates a comparer that gives the results of `comparison`.
    pub fn new(comparison: Comparison) -> Self {
        let is_same_text_equal = comparison.time_fields().next().is_none();
        PairComparer {
            comparison,
            is_same_text_equal,
            finders: Sides::default(),
            packed_columns: PackedColumns::default(),
        }
    }

    /// As [`Comparison::differences`].
    pub fn differences(&mut self, records: Sides<RecordRef<'_>>) -> Vec<FieldDifference> {
        if self.is_same_text_equal && self.have_same_texts(records) {
            return Vec::new();
        }
        self.comparison.differences(records)
    }

    fn have_same_texts(&mut self, records: Sides<RecordRef<'_>>) -> bool {
        let ComparedFields::Listed(names) = &self.comparison.values else { return false };
        if let [Some(left), Some(right)] = Side::BOTH.map(|side| PackedRow::of(records[side].text))
            && self.packed_columns.have_same_values(Sides::new(left, right), names)
        {
            return true;
        }
        let texts = Sides::from_fn(|side| record_text(records[side].text));
        let texts = Sides::from_fn(|side| &*texts[side]);
        for side in Side::BOTH {
            self.finders[side].find(RecordRef { text: texts[side], ..records[side] }, &names[side]);
        }
        let is_same = |(left, right): (&Cell, &Cell)| {
            let may_differ_in_form = !self.comparison.exact && !left.is_escaped() && !right.is_escaped();
            (left.form == right.form || may_differ_in_form)
                && bytes_equal(left.range.slice(texts[Side::Left]), right.range.slice(texts[Side::Right]))
        };
        self.finders[Side::Left].cells.iter().zip(&self.finders[Side::Right].cells).all(is_same)
    }
}

/// Compares the listed fields of two packed rows, without writing them as text.
#[derive(Clone, Debug, Default)]
struct PackedColumns {
    /// The schemas of the latest pair.
    schemas: Option<Sides<&'static RowSchema>>,
    /// Each field's column in those schemas, if every field is a column of the same kind in both.
    columns: Option<Vec<Sides<usize>>>,
}

impl PackedColumns {
    fn have_same_values(&mut self, rows: Sides<PackedRow<'_>>, names: &Sides<Vec<String>>) -> bool {
        let schemas = Sides::from_fn(|side| rows[side].schema);
        if self.schemas != Some(schemas) {
            let columns_of = |nth: usize| {
                let [left, right] = Side::BOTH.map(|side| schemas[side].column(&names[side][nth]));
                let columns = Sides::new(left?, right?);
                let [left, right] = Side::BOTH.map(|side| schemas[side].columns[columns[side]].kind);
                (left == right).then_some(columns)
            };
            self.columns = (0..names[Side::Left].len()).map(columns_of).collect();
            self.schemas = Some(schemas);
        }
        let is_same = |columns: &Sides<usize>| {
            rows[Side::Left].value(columns[Side::Left]) == rows[Side::Right].value(columns[Side::Right])
        };
        self.columns.as_ref().is_some_and(|columns| columns.iter().all(is_same))
    }
}

/// Finds the same named fields in one record after another.
#[derive(Clone, Debug, Default)]
struct FieldFinder {
    /// The value of each name in the latest record.
    cells: Vec<Cell>,
    /// The column of each name in the latest CSV record.
    last_columns: Vec<usize>,
    field_starts: Vec<u32>,
    members: Vec<Member>,
}

impl FieldFinder {
    fn find(&mut self, record: RecordRef<'_>, names: &[String]) {
        self.cells.clear();
        match &record.layout.syntax {
            Syntax::Csv(table) => self.find_in_csv(record.text, table, names),
            Syntax::Json(_) => self.find_in_json(record.text, names),
        }
    }

    fn find_in_csv(&mut self, text: &[u8], table: &CsvLayout, names: &[String]) {
        let mut rows = RowReader::reuse(std::mem::take(&mut self.field_starts), text, table);
        rows.next_row();
        self.last_columns.resize(names.len(), 0);
        for (name, last_column) in names.iter().zip(&mut self.last_columns) {
            // The records of a side nearly always have the same header, but they need not.
            let is_in_place = table
                .columns
                .get(*last_column)
                .is_some_and(|column| bytes_equal(column.as_bytes(), name.as_bytes()));
            let column = if is_in_place { Some(*last_column) } else { table.column(name) };
            *last_column = column.unwrap_or(0);
            self.cells.push(column.map_or_else(Cell::default, |column| rows.cell(column)));
        }
        self.field_starts = rows.into_buffer();
    }

    fn find_in_json(&mut self, text: &[u8], names: &[String]) {
        self.members.clear();
        let parsed = Parser::new(text, 0, true).nested(|member| self.members.push(member));
        debug_assert!(parsed.is_ok(), "the record was checked when it was read");
        self.cells.extend(names.iter().map(|name| json::find(text, &self.members, name.as_bytes())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::TimeStyle;
    use crate::{Framing, Layout, SourceTypes};

    fn layout(syntax: Syntax) -> Layout {
        Layout { syntax, times: TimeStyle::default(), types: SourceTypes::None }
    }

    fn csv(columns: [&str; 2]) -> Layout {
        layout(Syntax::Csv(CsvLayout {
            delimiter: b',',
            padded: false,
            columns: columns.map(String::from).to_vec(),
            header: Vec::new(),
            guessed_titles: Vec::new(),
        }))
    }

    #[test]
    fn the_shortcut_changes_no_result() {
        // Each of these is a value in both CSV and JSON, though not always the same one.
        let values =
            ["1", "1.0", "\"1\"", "\" 1\"", "null", "\"\"", "\"NA\"", r#""a\\b""#, r#""a\nb""#, "true"];
        let layouts =
            [csv(["a", "b"]), csv(["b", "a"]), csv(["A", "c"]), layout(Syntax::Json(Framing::Lines))];
        let mut rng = fastrand::Rng::with_seed(1);
        for exact in [false, true] {
            let names = Sides::from_fn(|_| vec!["a".to_owned(), "b".to_owned()]);
            let mut comparison = Comparison::new(Sides::default(), ComparedFields::Listed(names));
            comparison.exact = exact;
            comparison.sameness.nulls = vec!["NA".to_owned()];
            let mut comparer = PairComparer::new(comparison.clone());
            let mut shortcuts = 0;
            for _ in 0..20_000 {
                let pair = Sides::from_fn(|_| {
                    let layout = &layouts[rng.usize(..layouts.len())];
                    let [a, b] = [(); 2].map(|()| values[rng.usize(..values.len())]);
                    match layout.syntax {
                        Syntax::Csv(_) => (layout, format!("{a},{b}")),
                        Syntax::Json(_) => (layout, format!(r#"{{"a":{a},"b":{b}}}"#)),
                    }
                });
                let records =
                    Sides::from_fn(|side| RecordRef { layout: pair[side].0, text: pair[side].1.as_bytes() });
                assert_eq!(comparer.differences(records), comparison.differences(records), "{pair:?}");
                shortcuts += usize::from(comparer.have_same_texts(records));
            }
            assert!(shortcuts > 100, "only {shortcuts} pairs took the shortcut");
        }
    }
}
