//! The engines over one partition. A batch has a column of structs for each side, one of which is null in
//! each row. What comes out has those two columns after our own.

use std::ffi::OsString;
use std::sync::Mutex;

use abreast::embed::{NumberedRow, PushedDiff, PushedJoin};
use abreast::{Error, ErrorKind, Evidence, Side, Sides};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::ArrowError;
use pyo3::prelude::*;

use super::kept::Kept;
use super::{pushed_diff, pushed_join};
use crate::columns::Columns;
use crate::errors;
use crate::fields::Fields;
use crate::pushed::locked;
use crate::rows::{Facts, Rows};

fn unreadable(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Input, cause.to_string())
}

struct Output {
    kept: Sides<Kept>,
    rows: Rows,
}

impl Output {
    fn new(fields: impl Fn(Side) -> Fields, own: Vec<String>) -> PyResult<Self> {
        Ok(Output { kept: Sides::from_fn(|side| Kept::new(side, fields(side))), rows: Rows::new(own)? })
    }

    fn push(&mut self, facts: &Facts<'_>) {
        let pick = |side: Side| facts.places[side].map(|(_, line)| self.kept[side].pick(line));
        self.rows.push(facts, Sides::from_fn(pick));
    }

    fn push_row(&mut self, row: NumberedRow<'_>) {
        self.push(&Facts::of_row(&row, |_| ""));
    }

    fn push_differences(&mut self, found: &[Evidence]) {
        found.iter().for_each(|difference| self.push(&Facts::of_difference(difference)));
    }

    /// Hands over the rows so far, and lets go of records that no later one can have.
    fn take(&mut self, py: Python<'_>, open_lines: impl FnOnce() -> Sides<Vec<u64>>) -> PyResult<Columns> {
        let (own, picks) = self.rows.take();
        let [left, right] = Side::BOTH.map(|side| self.kept[side].take(py, &picks[side]));
        let parts = [own, left?, right?];
        let names =
            parts.iter().flat_map(|part| part.schema.fields().iter()).map(|field| field.name().clone());
        let rows = Columns::side_by_side(&parts, names.collect()).map_err(errors::input)?;
        if self.kept.iter().any(Kept::needs_pruning) {
            self.kept.iter_mut().zip(open_lines()).try_for_each(|(kept, lines)| kept.keep_only(py, lines))?;
        }
        Ok(rows)
    }
}

/// Its records come in order of time.
#[pyclass(frozen, module = "abreast._native")]
pub struct SortedJoin(Mutex<(PushedJoin, Output)>);

#[pymethods]
impl SortedJoin {
    #[new]
    fn new(words: Vec<OsString>, own: Vec<String>) -> PyResult<Self> {
        let engine = pushed_join(words)?;
        let output = Output::new(|side| Fields::of_join(&engine.job().sides[side]), own)?;
        Ok(SortedJoin(Mutex::new((engine, output))))
    }

    fn push(&self, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let (batches, (engine, output)) =
            (Columns::read(records, "a batch from Spark")?.batches, &mut *locked(&self.0));
        let mut push = |batch: &RecordBatch| {
            let mut latest = None;
            for side in Side::BOTH {
                let lines = output.kept[side].add(batch).map_err(unreadable)?;
                latest = latest.max(engine.push(0, lines, |row| output.push_row(row))?);
            }
            latest.into_iter().for_each(|time| engine.advance(time, |row| output.push_row(row)));
            Ok(())
        };
        batches.iter().try_for_each(&mut push).map_err(errors::of_engine)?;
        output.take(records.py(), || engine.open_lines())
    }

    /// The last rows, and the totals. Some records must have been pushed.
    fn finish(&self, py: Python<'_>) -> PyResult<(Columns, Vec<u8>)> {
        let (engine, output) = &mut *locked(&self.0);
        engine.finish(|row| output.push_row(row)).map_err(errors::of_engine)?;
        Ok((output.take(py, Sides::default)?, engine.share()))
    }
}

/// Its records come by key, which a column has. Within a key the sides take turns, left first.
#[pyclass(frozen, module = "abreast._native")]
pub struct SortedDiff(Mutex<ByKey>);

struct ByKey {
    engine: PushedDiff,
    output: Output,
    key: Vec<u8>,
    read: Sides<u64>,
}

impl ByKey {
    fn push(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        for side in Side::BOTH {
            self.engine.load(self.output.kept[side].add(batch).map_err(unreadable)?)?;
        }
        let (keys, lefts) = (&batch["key"], &batch[Side::Left.name()]);
        for row in 0..batch.num_rows() {
            let key = keys
                .as_binary_opt::<i32>()
                .map_or_else(|| keys.as_binary::<i64>().value(row), |keys| keys.value(row));
            if key != self.key {
                self.end_key()?;
                key.clone_into(&mut self.key);
            }
            let side = if lefts.is_valid(row) { Side::Left } else { Side::Right };
            // A side that misses its turn has ended, so the other's records need not wait.
            if self.read[side] + side as u64 > self.read[side.other()] {
                self.output.push_differences(&self.engine.end(side.other())?);
            }
            self.read[side] += 1;
            self.output.push_differences(&self.engine.take(side)?);
        }
        Ok(())
    }

    fn end_key(&mut self) -> Result<(), Error> {
        // The left's turn comes first, unless it has had one more.
        let first = if self.read[Side::Left] > self.read[Side::Right] { Side::Right } else { Side::Left };
        self.output.push_differences(&self.engine.end(first)?);
        self.output.push_differences(&self.engine.finish()?);
        self.engine.restart();
        self.read = Sides::default();
        Ok(())
    }
}

#[pymethods]
impl SortedDiff {
    #[new]
    fn new(words: Vec<OsString>, own: Vec<String>) -> PyResult<Self> {
        let engine = pushed_diff(words)?;
        let output = Output::new(|side| Fields::of_diff(engine.job(), side), own)?;
        Ok(SortedDiff(Mutex::new(ByKey { engine, output, key: Vec::new(), read: Sides::default() })))
    }

    fn push(&self, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let (batches, diff) = (Columns::read(records, "a batch from Spark")?.batches, &mut *locked(&self.0));
        batches.iter().try_for_each(|batch| diff.push(batch)).map_err(errors::of_engine)?;
        diff.output.take(records.py(), || diff.engine.open_lines())
    }

    /// The last rows. Some records must have been pushed.
    fn finish(&self, py: Python<'_>) -> PyResult<Columns> {
        let diff = &mut *locked(&self.0);
        diff.end_key().map_err(errors::of_engine)?;
        diff.output.take(py, Sides::default)
    }
}
