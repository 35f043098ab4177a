//! The join and the diff of one sorted Spark partition.
//!
//! An input batch has the struct columns `left` and `right`, and in each row one of the two is null. An
//! output batch has the metadata columns that `own` names, followed by `left` and `right`.

use std::ffi::OsString;
use std::sync::Mutex;

use abreast::embed::{JoinStep, NumberedRow, PushedDiff, PushedJoin, RowLabels};
use abreast::{Error, ErrorKind, Evidence, Side, Sides, Timestamp};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::ArrowError;
use pyo3::prelude::*;

use super::retained::RetainedRecords;
use super::{pushed_diff, pushed_join};
use crate::columns::Columns;
use crate::errors;
use crate::pushed::lock;
use crate::rows::{RowMetadata, TableBuilder};
use crate::used_fields::UsedFields;

fn input_error(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Input, cause.to_string())
}

/// A partition's rows that Spark has not yet taken, and the records that rows may still name.
struct PartitionOutput {
    retained: Sides<RetainedRecords>,
    table: TableBuilder,
}

impl PartitionOutput {
    fn new(fields: impl Fn(Side) -> UsedFields, metadata_columns: Vec<String>) -> PyResult<Self> {
        Ok(PartitionOutput {
            retained: Sides::from_fn(|side| RetainedRecords::new(side, fields(side))),
            table: TableBuilder::new(metadata_columns)?,
        })
    }

    fn push(&mut self, metadata: &RowMetadata<'_>) {
        let pick = |side: Side| metadata.positions[side].map(|(_, line)| self.retained[side].index_of(line));
        self.table.push(metadata, Sides::from_fn(pick));
    }

    fn push_row(&mut self, row: NumberedRow<'_>, labels: &RowLabels<'_>) {
        // Rows for Spark have no source column, so partitions need no names.
        self.push(&RowMetadata::of_row(&row, labels, |_| ""));
    }

    fn push_differences(&mut self, differences: &[Evidence]) {
        for difference in differences {
            self.push(&RowMetadata::of_difference(difference));
        }
    }

    /// Returns the rows so far. If many records are retained, it then drops all but those on `open_lines`.
    fn take(&mut self, py: Python<'_>, open_lines: impl FnOnce() -> Sides<Vec<u64>>) -> PyResult<Columns> {
        let (metadata, picks) = self.table.take();
        let [left, right] = Side::BOTH.map(|side| self.retained[side].take(py, &picks[side]));
        let parts = [metadata, left?, right?];
        let names =
            parts.iter().flat_map(|part| part.schema.fields().iter()).map(|field| field.name().clone());
        let rows = Columns::side_by_side(&parts, names.collect()).map_err(errors::input)?;
        if self.retained.iter().any(RetainedRecords::needs_pruning) {
            for (retained, lines) in self.retained.iter_mut().zip(open_lines()) {
                retained.prune(py, lines)?;
            }
        }
        Ok(rows)
    }
}

/// Joins a partition whose records come in order of time.
#[pyclass(frozen, module = "abreast._native")]
pub struct SortedJoin(Mutex<PartitionJoin>);

struct PartitionJoin {
    engine: PushedJoin,
    output: PartitionOutput,
}

impl PartitionJoin {
    fn step(&mut self, step: JoinStep) -> Result<Option<Timestamp>, Error> {
        self.engine.step(step, &mut |row, labels| self.output.push_row(row, labels))
    }

    fn push(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let mut latest_time = None;
        for side in Side::BOTH {
            let lines = self.output.retained[side].add(batch).map_err(input_error)?;
            latest_time = latest_time.max(self.step(JoinStep::Push(0, lines))?);
        }
        // The records are sorted, so no later batch has an earlier time on either side.
        if let Some(time) = latest_time {
            self.step(JoinStep::Advance(time))?;
        }
        Ok(())
    }
}

#[pymethods]
impl SortedJoin {
    #[new]
    fn new(words: Vec<OsString>, own: Vec<String>) -> PyResult<Self> {
        let engine = pushed_join(words)?;
        let output = PartitionOutput::new(|side| UsedFields::of_join(engine.job(), side), own)?;
        Ok(SortedJoin(Mutex::new(PartitionJoin { engine, output })))
    }

    /// Takes the next records, and returns the rows that have become due.
    fn push(&self, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let batches = Columns::read(records, "a batch from Spark")?.batches;
        let join = &mut *lock(&self.0);
        batches.iter().try_for_each(|batch| join.push(batch)).map_err(errors::from_engine)?;
        join.output.take(records.py(), || join.engine.open_lines())
    }

    /// Returns the last rows, and this partition's totals for `add_up`. A batch must have been pushed before.
    fn finish(&self, py: Python<'_>) -> PyResult<(Columns, Vec<u8>)> {
        let join = &mut *lock(&self.0);
        join.step(JoinStep::Finish).map_err(errors::from_engine)?;
        Ok((join.output.take(py, Sides::default)?, join.engine.share()))
    }
}

/// Compares a partition whose records are grouped by the column `key`. Within a key the sides alternate,
/// starting with the left, until one of them runs out. Each key is compared as two feeds of its own.
#[pyclass(frozen, module = "abreast._native")]
pub struct SortedDiff(Mutex<PartitionDiff>);

struct PartitionDiff {
    engine: PushedDiff,
    output: PartitionOutput,
    current_key: Vec<u8>,
    /// How many records of the current key each side has had.
    read_of_key: Sides<u64>,
}

impl PartitionDiff {
    fn push(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        for side in Side::BOTH {
            let lines = self.output.retained[side].add(batch).map_err(input_error)?;
            self.engine.load(lines)?;
        }
        let keys = &batch["key"];
        let left_records = &batch[Side::Left.name()];
        for row in 0..batch.num_rows() {
            let key = match keys.as_binary_opt::<i32>() {
                Some(keys) => keys.value(row),
                None => keys.as_binary::<i64>().value(row),
            };
            if key != self.current_key {
                self.end_key()?;
                key.clone_into(&mut self.current_key);
            }
            let side = if left_records.is_valid(row) { Side::Left } else { Side::Right };
            // If the other side has missed its turn, it has no more records of this key. Ending it now means
            // that this side's remaining records need not wait in memory.
            let turns_due_to_other = self.read_of_key[side] + u64::from(side == Side::Right);
            if self.read_of_key[side.other()] < turns_due_to_other {
                self.output.push_differences(&self.engine.end(side.other())?);
            }
            self.read_of_key[side] += 1;
            self.output.push_differences(&self.engine.take(side)?);
        }
        Ok(())
    }

    /// Ends both feeds of the current key, and resets the engine for the next key.
    fn end_key(&mut self) -> Result<(), Error> {
        // The side whose turn is next ends first, as it would in a diff of files.
        let is_left_ahead = self.read_of_key[Side::Left] > self.read_of_key[Side::Right];
        let next_side = if is_left_ahead { Side::Right } else { Side::Left };
        self.output.push_differences(&self.engine.end(next_side)?);
        self.output.push_differences(&self.engine.finish()?);
        self.engine.restart();
        self.read_of_key = Sides::default();
        Ok(())
    }
}

#[pymethods]
impl SortedDiff {
    #[new]
    fn new(words: Vec<OsString>, own: Vec<String>) -> PyResult<Self> {
        let engine = pushed_diff(words)?;
        let output = PartitionOutput::new(|side| UsedFields::of_diff(engine.job(), side), own)?;
        let diff = PartitionDiff { engine, output, current_key: Vec::new(), read_of_key: Sides::default() };
        Ok(SortedDiff(Mutex::new(diff)))
    }

    /// Takes the next records, and returns the differences that have become certain.
    fn push(&self, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let batches = Columns::read(records, "a batch from Spark")?.batches;
        let diff = &mut *lock(&self.0);
        batches.iter().try_for_each(|batch| diff.push(batch)).map_err(errors::from_engine)?;
        diff.output.take(records.py(), || diff.engine.open_lines())
    }

    /// Returns the last differences. A batch must have been pushed before.
    fn finish(&self, py: Python<'_>) -> PyResult<Columns> {
        let diff = &mut *lock(&self.0);
        diff.end_key().map_err(errors::from_engine)?;
        diff.output.take(py, Sides::default)
    }
}
