//! Builds a result's tables. For each row it stores the indices of the row's records, and the metadata
//! columns: those that abreast adds to the records' own fields, such as `delay`.

use std::borrow::Cow;
use std::sync::Arc;

use abreast::embed::{NumberedRow, RowLabels, fields_to_json};
use abreast::{Amount, Evidence, Kind, Side, Sides};
use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, LargeStringBuilder, UInt64Builder};
use arrow_array::{ArrayRef, Decimal128Array, LargeStringArray};
use arrow_schema::{DECIMAL128_MAX_PRECISION, Field, Schema};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::columns::{Columns, new_batch};
use crate::gather::Picks;

/// Everything in a join's row or a diff's difference, apart from the fields of its records.
#[derive(Default)]
pub struct RowMetadata<'a> {
    pub kind: &'a str,
    /// The source and the line of each side's record.
    pub positions: Sides<Option<(&'a str, u64)>>,
    /// A pair's delay, or how late a record was.
    pub seconds: Option<f64>,
    pub corrects: Option<Kind>,
    pub labels: Option<&'a RowLabels<'a>>,
    /// The key of a difference, or of a group's total.
    pub key: Option<&'a str>,
    /// The fields in which the two records differ, as JSON.
    pub differing_fields: Option<Cow<'a, str>>,
    /// Why the record was rejected.
    pub reason: Option<&'a str>,
    /// The bytes of a rejected record.
    pub rejected_text: Option<Cow<'a, [u8]>>,
}

impl<'a> RowMetadata<'a> {
    /// `partition_name` gives the source for a partition's number.
    #[inline]
    pub fn of_row(
        row: &NumberedRow<'a>,
        labels: &'a RowLabels<'a>,
        partition_name: impl Fn(u32) -> &'a str,
    ) -> Self {
        let remark = Some(row.remark).filter(|text| !text.is_empty());
        let is_rejected = row.kind == Kind::Rejected;
        let rejected_record = row.records.iter().flatten().next().filter(|_| is_rejected);
        RowMetadata {
            kind: row.kind.name(),
            positions: row
                .records
                .map(|record| record.map(|record| (partition_name(record.partition), record.line))),
            seconds: row.seconds,
            corrects: row.corrects,
            labels: Some(labels),
            key: labels.total.as_ref().map(|total| &*total.key),
            differing_fields: remark.filter(|_| !is_rejected).map(Cow::from),
            reason: remark.filter(|_| is_rejected),
            rejected_text: rejected_record.map(|record| record.text.into()),
        }
    }

    pub fn of_difference(difference: &'a Evidence) -> Self {
        let position = |side| difference.records[side].as_ref().map(|record| (&*record.source, record.line));
        RowMetadata {
            kind: difference.reason.name(),
            positions: Sides::from_fn(position),
            key: Some(&difference.key),
            differing_fields: (!difference.fields.is_empty())
                .then(|| fields_to_json(&difference.fields).into()),
            ..RowMetadata::default()
        }
    }

    /// The side of the row's only record, or `None` if the row has two records or none.
    fn only_side(&self) -> Option<Side> {
        Side::BOTH
            .into_iter()
            .find(|&side| self.positions[side].is_some() && self.positions[side.other()].is_none())
    }

    /// The source and the line of this side's record. Without a side, those of the row's only record.
    fn position(&self, side: Option<Side>) -> Option<(&'a str, u64)> {
        self.positions[side.or_else(|| self.only_side())?]
    }

    /// The bytes of a rejected record in hexadecimal, if they are not valid UTF-8.
    fn hex(&self) -> Option<String> {
        let bytes = self.rejected_text.as_deref().filter(|bytes| str::from_utf8(bytes).is_err())?;
        Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

type TextGetter = for<'a> fn(&'a RowMetadata<'a>) -> Option<Cow<'a, str>>;

/// One metadata column while it is built. `Source` and `Line` without a side are about a row's only record.
enum MetadataColumn {
    Text(LargeStringBuilder, TextGetter),
    Source(LargeStringBuilder, Option<Side>),
    Line(Int64Builder, Option<Side>),
    /// The flag is true for `delay`, which only pairs have, and false for `late_by`, which only lone records
    /// have.
    Seconds(Float64Builder, bool),
    Flag(BooleanBuilder, fn(&RowLabels<'_>) -> bool),
    /// How many records of a side a group has.
    Records(Int64Builder, Side),
    /// A side's sum in a group. Without a side, the difference between the sums.
    Sum(Vec<Option<Amount>>, Option<Side>),
}

impl MetadataColumn {
    fn named(name: &str) -> Option<MetadataColumn> {
        let text = |getter: TextGetter| MetadataColumn::Text(LargeStringBuilder::new(), getter);
        let flag = |getter| MetadataColumn::Flag(BooleanBuilder::new(), getter);
        let side = Side::BOTH.into_iter().find(|side| name.starts_with(side.name()));
        Some(match name {
            "kind" => text(|metadata| Some(metadata.kind.into())),
            "side" => text(|metadata| Some(metadata.only_side()?.name().into())),
            "corrects" => text(|metadata| Some(metadata.corrects?.name().into())),
            "key" => text(|metadata| Some(metadata.key?.into())),
            "rule" => text(|metadata| Some(metadata.labels?.rule?.into())),
            "group" => text(|metadata| Some(metadata.labels?.group?.into())),
            "currency" => text(|metadata| Some(metadata.labels?.total.as_ref()?.currency.as_str().into())),
            "ambiguous" => flag(|labels| labels.is_ambiguous),
            "cut_short" => flag(|labels| labels.is_cut_short),
            "conflict" => flag(|labels| labels.is_conflict),
            "left_records" | "right_records" => MetadataColumn::Records(Int64Builder::new(), side?),
            "left_sum" | "right_sum" | "difference" => MetadataColumn::Sum(Vec::new(), side),
            "fields" => text(|metadata| Some(metadata.differing_fields.as_deref()?.into())),
            "reason" => text(|metadata| Some(metadata.reason?.into())),
            "text" => text(|metadata| Some(String::from_utf8_lossy(metadata.rejected_text.as_ref()?))),
            "hex" => text(|metadata| Some(metadata.hex()?.into())),
            "source" | "left_source" | "right_source" => {
                MetadataColumn::Source(LargeStringBuilder::new(), side)
            }
            "line" | "left_line" | "right_line" => MetadataColumn::Line(Int64Builder::new(), side),
            "delay" | "late_by" => MetadataColumn::Seconds(Float64Builder::new(), name == "delay"),
            _ => return None,
        })
    }

    #[inline]
    fn push(&mut self, metadata: &RowMetadata<'_>) {
        let total = || metadata.labels?.total.as_deref();
        match self {
            MetadataColumn::Flag(builder, getter) => builder.append_option(metadata.labels.map(*getter)),
            MetadataColumn::Records(builder, side) => {
                builder.append_option(total().map(|total| total.records[*side] as i64))
            }
            MetadataColumn::Sum(amounts, Some(side)) => {
                amounts.push(total().map(|total| total.first_sums[*side]))
            }
            MetadataColumn::Sum(amounts, None) => amounts.push(total().map(|total| total.first_difference())),
            MetadataColumn::Text(builder, getter) => builder.append_option(getter(metadata)),
            MetadataColumn::Source(builder, side) => {
                builder.append_option(metadata.position(*side).map(|position| position.0))
            }
            MetadataColumn::Line(builder, side) => {
                builder.append_option(metadata.position(*side).map(|position| position.1 as i64))
            }
            MetadataColumn::Seconds(builder, is_for_pairs) => {
                builder.append_option(
                    metadata.seconds.filter(|_| metadata.only_side().is_none() == *is_for_pairs),
                );
            }
        }
    }

    /// Returns the values so far, and leaves the column empty.
    fn finish(&mut self) -> ArrayRef {
        match self {
            MetadataColumn::Text(builder, _) | MetadataColumn::Source(builder, _) => {
                Arc::new(builder.finish())
            }
            MetadataColumn::Line(builder, _) | MetadataColumn::Records(builder, _) => {
                Arc::new(builder.finish())
            }
            MetadataColumn::Seconds(builder, _) => Arc::new(builder.finish()),
            MetadataColumn::Flag(builder, _) => Arc::new(builder.finish()),
            MetadataColumn::Sum(amounts, _) => {
                let amounts = std::mem::take(amounts);
                let texts = || amounts.iter().map(|amount| amount.map(|amount| amount.to_string()));
                as_decimals(&amounts).unwrap_or_else(|| Arc::new(LargeStringArray::from_iter(texts())))
            }
        }
    }
}

/// The amounts as decimals with as many places as the longest has. `None` if one then has more than 38 digits.
fn as_decimals(amounts: &[Option<Amount>]) -> Option<ArrayRef> {
    let places = amounts.iter().flatten().map(|amount| amount.places()).max().unwrap_or(0);
    let unscaled = |amount: Amount| format!("{amount:.places$}").replace('.', "").parse::<i128>();
    let values =
        amounts.iter().map(|amount| amount.map(unscaled).transpose()).collect::<Result<Decimal128Array, _>>();
    let decimals = values.ok()?.with_precision_and_scale(DECIMAL128_MAX_PRECISION, places as i8).ok()?;
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).ok()?;
    Some(Arc::new(decimals))
}

/// Collects the rows of one table.
pub struct TableBuilder {
    columns: Vec<(String, MetadataColumn)>,
    picks: Sides<UInt64Builder>,
}

impl TableBuilder {
    /// `names` are the names of the metadata columns. An unknown name raises `KeyError`.
    pub fn new(names: Vec<String>) -> PyResult<Self> {
        let column = |name: String| match MetadataColumn::named(&name) {
            Some(column) => Ok((name, column)),
            None => Err(PyKeyError::new_err(name)),
        };
        Ok(TableBuilder {
            columns: names.into_iter().map(column).collect::<PyResult<_>>()?,
            picks: Sides::default(),
        })
    }

    #[inline]
    pub fn push(&mut self, metadata: &RowMetadata<'_>, picks: Sides<Option<u64>>) {
        for (_, column) in &mut self.columns {
            column.push(metadata);
        }
        for side in Side::BOTH {
            self.picks[side].append_option(picks[side]);
        }
    }

    /// Returns the metadata columns and each side's picks for the rows so far, and leaves the builder empty.
    pub fn take(&mut self) -> (Columns, Sides<Picks>) {
        let picks = self.picks.as_mut().map(|picks| Picks(picks.finish()));
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (name, column) in &mut self.columns {
            let array = column.finish();
            fields.push(Field::new(name.as_str(), array.data_type().clone(), true));
            arrays.push(array);
        }
        let batch = new_batch(&Arc::new(Schema::new(fields)), arrays, picks[Side::Left].0.len())
            .expect("`push` appends to every column, so all have the same length");
        (Columns::from_batch_in_chunks(&batch), picks)
    }
}
