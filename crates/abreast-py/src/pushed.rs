//! The join and the diff that take one record at a time. The caller keeps the records, by their lines.

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use abreast::embed::{Lines, NumberedRow, PushedDiff, PushedJoin};
use abreast::{Evidence, Kind, Side, Sides, Timestamp};
use abreast_cli::jobs;
use pyo3::prelude::*;

use crate::errors;
use crate::fields::Fields;
use crate::json::RecordWriter;
use crate::outcome::Outcome;

pub fn locked<T>(engine: &Mutex<T>) -> MutexGuard<'_, T> {
    engine.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Python has 0 for the left and 1 for the right.
pub fn side_of(number: usize) -> Side {
    Side::BOTH[number.min(1)]
}

fn numbered(partition: i64) -> PyResult<usize> {
    partition
        .try_into()
        .map_err(|_| errors::settings(format!("partitions count from 0, so none is {partition}")))
}

/// A record's line of JSON, and its time fields.
fn spell(fields: &Fields, record: &Bound<'_, PyAny>) -> PyResult<(Vec<u8>, Vec<String>)> {
    let (mut writer, mut text) = (RecordWriter::new(fields.clone()), Vec::with_capacity(256));
    writer.write(record, &mut text)?;
    Ok((text, writer.time_fields))
}

/// Its kind, its records' lines, its seconds, what it corrects, and its remark.
type Row = (&'static str, Option<u64>, Option<u64>, Option<f64>, Option<&'static str>, String);

fn keep(rows: &mut Vec<Row>) -> impl FnMut(NumberedRow<'_>) {
    |row| {
        let [left, right] = Side::BOTH.map(|side| row.records[side].map(|record| record.line));
        rows.push((
            row.kind.name(),
            left,
            right,
            row.seconds,
            row.corrects.map(Kind::name),
            row.remark.into(),
        ));
    }
}

#[pyclass(frozen, module = "abreast._native")]
pub struct Join {
    engine: Mutex<PushedJoin>,
    fields: Sides<Fields>,
}

impl Join {
    fn of(engine: Result<PushedJoin, abreast::Error>) -> PyResult<Self> {
        let engine = engine.map_err(errors::of_engine)?;
        Ok(Join {
            fields: Sides::from_fn(|side| Fields::of_join(&engine.job().sides[side])),
            engine: Mutex::new(engine),
        })
    }

    fn rows<T>(
        &self,
        step: impl FnOnce(&mut PushedJoin, &mut Vec<Row>) -> Result<T, abreast::Error>,
    ) -> PyResult<Vec<Row>> {
        let mut rows = Vec::new();
        let outcome = step(&mut locked(&self.engine), &mut rows);
        outcome.map(|_| rows).map_err(errors::of_engine)
    }
}

#[pymethods]
impl Join {
    #[new]
    fn new(words: Vec<OsString>, left_partitions: usize, right_partitions: usize) -> PyResult<Self> {
        let job = jobs::join(words).map_err(errors::settings)?.job;
        Join::of(PushedJoin::new(job, Sides::new(left_partitions, right_partitions)))
    }

    #[staticmethod]
    fn restore(words: Vec<OsString>, snapshot: &[u8]) -> PyResult<Self> {
        Join::of(PushedJoin::restore(jobs::join(words).map_err(errors::settings)?.job, snapshot))
    }

    fn push(&self, side: usize, partition: i64, line: u64, record: &Bound<'_, PyAny>) -> PyResult<Vec<Row>> {
        let (text, time_fields) = spell(&self.fields[side_of(side)], record)?;
        let lines = Lines { side: side_of(side), text, first_line: line, time_fields };
        let partition = numbered(partition)?;
        self.rows(|engine, rows| engine.push(partition, lines, keep(rows)))
    }

    fn advance(&self, nanos: i64) -> PyResult<Vec<Row>> {
        self.rows(|engine, rows| {
            engine.advance(Timestamp::from_nanos(nanos), keep(rows));
            Ok(())
        })
    }

    fn end(&self, side: usize, partition: i64) -> PyResult<Vec<Row>> {
        let partition = numbered(partition)?;
        self.rows(|engine, rows| engine.end(side_of(side), partition, keep(rows)))
    }

    fn finish(&self) -> PyResult<Vec<Row>> {
        self.rows(|engine, rows| engine.finish(keep(rows)))
    }

    fn open_lines(&self) -> Vec<Vec<u64>> {
        locked(&self.engine).open_lines().into_iter().collect()
    }

    fn outcome(&self) -> Outcome {
        Outcome::of_join(&locked(&self.engine).summary(), None, &[])
    }

    fn snapshot(&self) -> Vec<u8> {
        locked(&self.engine).snapshot()
    }
}

#[pyclass(frozen, module = "abreast._native")]
pub struct Diff {
    engine: Mutex<PushedDiff>,
    fields: Sides<Fields>,
}

impl Diff {
    fn of(engine: Result<PushedDiff, abreast::Error>) -> PyResult<Self> {
        let engine = engine.map_err(errors::of_engine)?;
        Ok(Diff {
            fields: Sides::from_fn(|side| Fields::of_diff(engine.job(), side)),
            engine: Mutex::new(engine),
        })
    }

    /// Each as JSON.
    fn differences(
        &self,
        step: impl FnOnce(&mut PushedDiff) -> Result<Vec<Evidence>, abreast::Error>,
    ) -> PyResult<Vec<String>> {
        let found = step(&mut locked(&self.engine));
        Ok(found.map_err(errors::of_engine)?.iter().map(Evidence::to_json).collect())
    }
}

#[pymethods]
impl Diff {
    #[new]
    fn new(words: Vec<OsString>) -> PyResult<Self> {
        Diff::of(PushedDiff::new(jobs::diff(words).map_err(errors::settings)?))
    }

    #[staticmethod]
    fn restore(words: Vec<OsString>, snapshot: &[u8]) -> PyResult<Self> {
        Diff::of(PushedDiff::restore(jobs::diff(words).map_err(errors::settings)?, snapshot))
    }

    fn push(&self, side: usize, line: u64, record: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        let (text, time_fields) = spell(&self.fields[side_of(side)], record)?;
        let lines = Lines { side: side_of(side), text, first_line: line, time_fields };
        self.differences(|engine| engine.load(lines).and_then(|()| engine.take(side_of(side))))
    }

    fn end(&self, side: usize) -> PyResult<Vec<String>> {
        self.differences(|engine| engine.end(side_of(side)))
    }

    fn finish(&self) -> PyResult<Vec<String>> {
        self.differences(PushedDiff::finish)
    }

    fn open_lines(&self) -> Vec<Vec<u64>> {
        locked(&self.engine).open_lines().into_iter().collect()
    }

    fn outcome(&self) -> Outcome {
        let engine = locked(&self.engine);
        Outcome::of_diff(&engine.verdict(), engine.job())
    }

    fn snapshot(&self) -> Vec<u8> {
        locked(&self.engine).snapshot()
    }
}
