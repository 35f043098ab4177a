//! Collects rows: which records each has, and the columns that are our own.

use std::borrow::Cow;
use std::sync::Arc;

use abreast::embed::{NumberedRow, fields_to_json};
use abreast::{Evidence, Kind, Side, Sides};
use arrow_array::builder::{ArrayBuilder, Float64Builder, Int64Builder, LargeStringBuilder, UInt64Builder};
use arrow_schema::{Field, Schema};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::columns::{Columns, batch_of};
use crate::gather::Picks;

/// What a row of a join, or a difference, has to say apart from its records.
#[derive(Default)]
pub struct Facts<'a> {
    pub kind: &'a str,
    /// Each record's source and line.
    pub places: Sides<Option<(&'a str, u64)>>,
    pub seconds: Option<f64>,
    pub corrects: Option<Kind>,
    pub key: Option<&'a str>,
    pub fields: Option<Cow<'a, str>>,
    pub reason: Option<&'a str>,
    /// A rejected record.
    pub text: Option<Cow<'a, [u8]>>,
}

impl<'a> Facts<'a> {
    #[inline]
    pub fn of_row(row: &NumberedRow<'a>, source: impl Fn(u32) -> &'a str) -> Self {
        let (remark, is_rejected) =
            (Some(row.remark).filter(|text| !text.is_empty()), row.kind == Kind::Rejected);
        let rejected = row.records.iter().flatten().next().filter(|_| is_rejected);
        Facts {
            kind: row.kind.name(),
            places: row.records.map(|record| record.map(|record| (source(record.partition), record.line))),
            seconds: row.seconds,
            corrects: row.corrects,
            key: None,
            fields: remark.filter(|_| !is_rejected).map(Cow::from),
            reason: remark.filter(|_| is_rejected),
            text: rejected.map(|record| record.text.into()),
        }
    }

    pub fn of_difference(difference: &'a Evidence) -> Self {
        let place = |side| difference.records[side].as_ref().map(|record| (&*record.source, record.line));
        Facts {
            kind: difference.reason.name(),
            places: Sides::from_fn(place),
            key: Some(&difference.key),
            fields: (!difference.fields.is_empty()).then(|| fields_to_json(&difference.fields).into()),
            ..Facts::default()
        }
    }

    /// That of its record, unless it has two.
    fn side(&self) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| self.places[side.other()].is_none())
    }

    /// With no side, that of its only record.
    fn place(&self, side: Option<Side>) -> Option<(&'a str, u64)> {
        self.places[side.or_else(|| self.side())?]
    }

    /// The bytes of a rejected record, if they are not text.
    fn hex(&self) -> Option<String> {
        let bytes = self.text.as_deref().filter(|bytes| str::from_utf8(bytes).is_err())?;
        Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

type TextOf = for<'a> fn(&'a Facts<'a>) -> Option<Cow<'a, str>>;

enum Column {
    Text(LargeStringBuilder, TextOf),
    Source(LargeStringBuilder, Option<Side>),
    Line(Int64Builder, Option<Side>),
    /// With whether it is that of pairs.
    Seconds(Float64Builder, bool),
}

impl Column {
    fn named(name: &str) -> Option<Column> {
        let text = |of: TextOf| Column::Text(LargeStringBuilder::new(), of);
        let side = Side::BOTH.into_iter().find(|side| name.starts_with(side.name()));
        Some(match name {
            "kind" => text(|facts| Some(facts.kind.into())),
            "side" => text(|facts| Some(facts.side()?.name().into())),
            "corrects" => text(|facts| Some(facts.corrects?.name().into())),
            "key" => text(|facts| Some(facts.key?.into())),
            "fields" => text(|facts| Some(facts.fields.as_deref()?.into())),
            "reason" => text(|facts| Some(facts.reason?.into())),
            "text" => text(|facts| Some(String::from_utf8_lossy(facts.text.as_ref()?))),
            "hex" => text(|facts| Some(facts.hex()?.into())),
            "source" | "left_source" | "right_source" => Column::Source(LargeStringBuilder::new(), side),
            "line" | "left_line" | "right_line" => Column::Line(Int64Builder::new(), side),
            "delay" | "late_by" => Column::Seconds(Float64Builder::new(), name == "delay"),
            _ => return None,
        })
    }

    #[inline]
    fn push(&mut self, facts: &Facts<'_>) {
        match self {
            Column::Text(values, of) => values.append_option(of(facts)),
            Column::Source(values, side) => values.append_option(facts.place(*side).map(|place| place.0)),
            Column::Line(values, side) => {
                values.append_option(facts.place(*side).map(|place| place.1 as i64))
            }
            Column::Seconds(values, of_pairs) => {
                values.append_option(facts.seconds.filter(|_| facts.side().is_none() == *of_pairs));
            }
        }
    }

    fn values(&mut self) -> &mut dyn ArrayBuilder {
        match self {
            Column::Text(values, _) | Column::Source(values, _) => values,
            Column::Line(values, _) => values,
            Column::Seconds(values, _) => values,
        }
    }
}

/// The rows of one table.
pub struct Rows {
    columns: Vec<(String, Column)>,
    picks: Sides<UInt64Builder>,
}

impl Rows {
    pub fn new(names: Vec<String>) -> PyResult<Self> {
        let column = |name: String| match Column::named(&name) {
            Some(column) => Ok((name, column)),
            None => Err(PyKeyError::new_err(name)),
        };
        Ok(Rows { columns: names.into_iter().map(column).collect::<PyResult<_>>()?, picks: Sides::default() })
    }

    #[inline]
    pub fn push(&mut self, facts: &Facts<'_>, picks: Sides<Option<u64>>) {
        self.columns.iter_mut().for_each(|(_, column)| column.push(facts));
        Side::BOTH.into_iter().for_each(|side| self.picks[side].append_option(picks[side]));
    }

    /// Hands over the rows so far.
    pub fn take(&mut self) -> (Columns, Sides<Picks>) {
        let picks = self.picks.as_mut().map(|picks| Picks(picks.finish()));
        let arrays = Vec::from_iter(self.columns.iter_mut().map(|(_, column)| column.values().finish()));
        let fields = self
            .columns
            .iter()
            .zip(&arrays)
            .map(|((name, _), array)| Field::new(name, array.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batch =
            batch_of(&schema, arrays, picks[Side::Left].0.len()).expect("every row is in every column");
        (Columns::in_chunks(&batch), picks)
    }
}
