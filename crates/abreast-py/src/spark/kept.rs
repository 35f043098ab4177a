//! One side's records in a Spark partition, for as long as the engine may name them.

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
use crate::fields::Fields;
use crate::gather::Picks;
use crate::sources::describe;

/// So many more than twice the open records may be kept.
const SLACK: usize = 1 << 14;

pub struct Kept {
    side: Side,
    fields: Fields,
    /// Each has one column, of structs.
    batches: Vec<RecordBatch>,
    /// For each of their rows; they rise.
    lines: Vec<u64>,
    read: u64,
    open_at_pruning: usize,
}

/// Some records as JSON Lines, with only the fields that are read.
pub fn spell(records: &RecordBatch, fields: &Fields) -> Result<Vec<u8>, ArrowError> {
    let mut text = Vec::new();
    Spellings::default().write(&fields.project(records), &mut text).map(|()| text)
}

impl Kept {
    pub fn new(side: Side, fields: Fields) -> Self {
        Kept { side, fields, batches: Vec::new(), lines: Vec::new(), read: 0, open_at_pruning: 0 }
    }

    /// Takes its side's records from a batch that has a column named after each side.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<Lines, ArrowError> {
        let own = batch.project(&[batch.schema().index_of(self.side.name())?])?;
        let is_own = BooleanArray::from_iter((0..own.num_rows()).map(|row| own.column(0).is_valid(row)));
        let own = filter_record_batch(&own, &is_own)?;
        let (members, arrays, _) = own.column(0).as_struct().clone().into_parts();
        let records = RecordBatch::try_new(Arc::new(Schema::new(members)), arrays)?;
        let first_line = self.read + 1;
        self.read += own.num_rows() as u64;
        self.lines.extend(first_line..=self.read);
        self.batches.push(own);
        let (_, time_fields) = describe(records.schema_ref());
        Ok(Lines { side: self.side, text: spell(&records, &self.fields)?, first_line, time_fields })
    }

    pub fn pick(&self, line: u64) -> u64 {
        self.lines.binary_search(&line).expect("an open record is kept") as u64
    }

    /// Some batch must have been added.
    pub fn take(&self, py: Python<'_>, picks: &Picks) -> PyResult<Columns> {
        Columns::new(self.batches[0].schema(), self.batches.clone()).take(py, picks)
    }

    pub fn needs_pruning(&self) -> bool {
        self.lines.len() + self.batches.len() > 2 * self.open_at_pruning + SLACK
    }

    pub fn keep_only(&mut self, py: Python<'_>, mut lines: Vec<u64>) -> PyResult<()> {
        lines.sort_unstable();
        let open = self.take(py, &Picks(lines.iter().map(|&line| self.pick(line)).collect()))?;
        self.batches = [&[RecordBatch::new_empty(open.schema)], &open.batches[..]].concat();
        (self.open_at_pruning, self.lines) = (lines.len(), lines);
        Ok(())
    }
}
