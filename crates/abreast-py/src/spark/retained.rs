//! Retains one side's records in a Spark partition, for as long as a row from the engine may name them.

use std::sync::Arc;

use abreast::Side;
use abreast::embed::Lines;
use abreast_convert::Spellings;
use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_schema::{ArrowError, Schema};
use arrow_select::filter::filter_record_batch;
use pyo3::prelude::*;

use crate::columns::Columns;
use crate::gather::Picks;
use crate::sources::columns_and_time_fields;
use crate::used_fields::UsedFields;

/// Pruning waits until the retained records number this many more than twice those that were last found open.
/// That keeps its cost constant for each record.
const PRUNING_MARGIN: usize = 1 << 14;

pub struct RetainedRecords {
    side: Side,
    fields: UsedFields,
    /// Each batch has one column, whose structs are the records.
    batches: Vec<RecordBatch>,
    /// The line of each row of `batches`, in ascending order.
    lines: Vec<u64>,
    records_read: u64,
    open_at_last_pruning: usize,
}

/// Writes records as JSON Lines, with only the fields that the job reads.
pub fn to_json_lines(records: &RecordBatch, fields: &UsedFields) -> Result<Vec<u8>, ArrowError> {
    let mut text = Vec::new();
    Spellings::default().write(&fields.project(records), &mut text)?;
    Ok(text)
}

impl RetainedRecords {
    pub fn new(side: Side, fields: UsedFields) -> Self {
        RetainedRecords {
            side,
            fields,
            batches: Vec::new(),
            lines: Vec::new(),
            records_read: 0,
            open_at_last_pruning: 0,
        }
    }

    /// Retains this side's records from a batch that has the columns `left` and `right`, and returns them as
    /// JSON for the engine.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<Lines, ArrowError> {
        let side_column = batch.project(&[batch.schema().index_of(self.side.name())?])?;
        let has_record = (0..side_column.num_rows()).map(|row| side_column.column(0).is_valid(row));
        let structs = filter_record_batch(&side_column, &BooleanArray::from_iter(has_record))?;
        let (members, arrays, _) = structs.column(0).as_struct().clone().into_parts();
        let records = RecordBatch::try_new(Arc::new(Schema::new(members)), arrays)?;
        let first_line = self.records_read + 1;
        self.records_read += structs.num_rows() as u64;
        self.lines.extend(first_line..=self.records_read);
        self.batches.push(structs);
        let (_, time_fields) = columns_and_time_fields(records.schema_ref());
        Ok(Lines { side: self.side, text: to_json_lines(&records, &self.fields)?, first_line, time_fields })
    }

    /// The index among the retained records of the record on this line.
    pub fn index_of(&self, line: u64) -> u64 {
        self.lines.binary_search(&line).expect("the engine names only open records, and those are retained")
            as u64
    }

    /// Copies the picked records. A batch must have been added before, to supply the schema.
    pub fn take(&self, py: Python<'_>, picks: &Picks) -> PyResult<Columns> {
        Columns::new(self.batches[0].schema(), self.batches.clone()).take(py, picks)
    }

    pub fn needs_pruning(&self) -> bool {
        self.lines.len() + self.batches.len() > 2 * self.open_at_last_pruning + PRUNING_MARGIN
    }

    /// Drops every record but those on `open_lines`.
    pub fn prune(&mut self, py: Python<'_>, mut open_lines: Vec<u64>) -> PyResult<()> {
        open_lines.sort_unstable();
        let open = self.take(py, &Picks(open_lines.iter().map(|&line| self.index_of(line)).collect()))?;
        // The empty batch keeps the schema, in case no record is open.
        self.batches = [&[RecordBatch::new_empty(open.schema)], &open.batches[..]].concat();
        self.open_at_last_pruning = open_lines.len();
        self.lines = open_lines;
        Ok(())
    }
}
