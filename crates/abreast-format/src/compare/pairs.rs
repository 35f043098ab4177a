//! Compares the listed fields of one pair after another, as a join does.
//!
//! Nearly all pairs have the same text or the same plain number in every listed field. Seeing that needs no
//! allocation, so the full comparison runs only for the others.

use abreast_core::{Side, Sides};

use super::{ComparedFields, Comparison, FieldDifference, RecordRef};
use crate::cell::{Cell, CellForm};
use crate::decimal::Decimal;
use crate::number::DecimalMark;
use crate::record_fields::{FieldFinder, RecordFields};
use crate::text::bytes_equal;
use crate::typed::{PackedRow, RowSchema};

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

    /// Returns the settings that it compares by.
    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// As [`Comparison::differences`].
    pub fn differences(&mut self, records: Sides<RecordRef<'_>>) -> Vec<FieldDifference> {
        if self.is_same_text_equal && self.are_plainly_equal(records) {
            return Vec::new();
        }
        self.comparison.differences(records)
    }

    /// As [`Comparison::are_equal`].
    pub fn are_equal(&mut self, records: Sides<RecordRef<'_>>) -> bool {
        (self.is_same_text_equal && self.are_plainly_equal(records)) || self.comparison.are_equal(records)
    }

    fn are_plainly_equal(&mut self, records: Sides<RecordRef<'_>>) -> bool {
        let ComparedFields::Listed(names) = &self.comparison.values else { return false };
        if let [Some(left), Some(right)] = Side::BOTH.map(|side| PackedRow::of(records[side].text))
            && self.packed_columns.have_same_values(Sides::new(left, right), names)
        {
            return true;
        }
        let records = records.map(RecordFields::of);
        // Under the decimal comma, a text such as `1.250` is not the number that it is elsewhere.
        if records.iter().any(|record| record.spelling.decimal_mark != DecimalMark::Point) {
            return false;
        }
        for side in Side::BOTH {
            self.finders[side].find(&records[side], &names[side]);
        }
        let Comparison { exact, numeric, sameness, .. } = &self.comparison;
        let is_same = |((left, right), name): ((&Cell, &Cell), &String)| {
            let left_text = left.range.slice(&records[Side::Left].bytes);
            let right_text = right.range.slice(&records[Side::Right].bytes);
            let may_differ_in_form = !exact && !left.is_escaped() && !right.is_escaped();
            let is_number =
                || left.form == CellForm::Number || right.form == CellForm::Number || numeric.contains(name);
            let is_same_number =
                || Decimal::parse(left_text).is_some_and(|number| Some(number) == Decimal::parse(right_text));
            ((left.form == right.form || may_differ_in_form) && bytes_equal(left_text, right_text))
                || (may_differ_in_form && sameness.nulls.is_empty() && is_number() && is_same_number())
        };
        let cells = self.finders[Side::Left].cells.iter().zip(&self.finders[Side::Right].cells);
        cells.zip(&names[Side::Left]).all(is_same)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::TimeStyle;
    use crate::{CsvLayout, Framing, Layout, SourceTypes, Syntax};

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
                shortcuts += usize::from(comparer.are_plainly_equal(records));
            }
            assert!(shortcuts > 100, "only {shortcuts} pairs took the shortcut");
        }
    }
}
