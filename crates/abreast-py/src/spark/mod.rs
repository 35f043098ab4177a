//! The engine's part in Spark: it labels records for the shuffle, and streams over a sorted partition.

mod kept;
mod sorted;

use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use abreast::embed::{self, Lines, PushedDiff, PushedJoin};
use abreast::{DiffJob, DiffSide, JoinSide, Side, Sides};
use abreast_cli::jobs;
use arrow_array::builder::{BinaryBuilder, Int64Builder};
use arrow_array::{ArrayRef, RecordBatch};
use pyo3::prelude::*;

use crate::columns::Columns;
use crate::errors;
use crate::fields::Fields;
use crate::outcome::Outcome;
use crate::pushed::{locked, side_of};
pub use sorted::{SortedDiff, SortedJoin};

fn pushed_join(words: Vec<OsString>) -> PyResult<PushedJoin> {
    let job = jobs::join(words).map_err(errors::settings)?.job;
    let mut join = PushedJoin::new(job, Sides::new(1, 1)).map_err(errors::of_engine)?;
    join.is_share = true;
    Ok(join)
}

fn pushed_diff(words: Vec<OsString>) -> PyResult<PushedDiff> {
    let mut diff =
        PushedDiff::new(jobs::diff(words).map_err(errors::settings)?).map_err(errors::of_engine)?;
    diff.is_share = true;
    Ok(diff)
}

enum Job {
    Join(Box<PushedJoin>),
    Diff(Box<DiffJob>),
}

/// Gives records their keys and times as the engine reads them, which Spark's own equality would not.
#[pyclass(frozen, module = "abreast._native")]
pub struct Labeller {
    job: Mutex<Job>,
    side: Side,
}

impl Labeller {
    fn label_batch(&self, records: &RecordBatch) -> PyResult<RecordBatch> {
        let (mut keys, mut times, side) = (BinaryBuilder::new(), Int64Builder::new(), self.side);
        let text = kept::spell(records, &Fields::ALL).map_err(errors::input)?;
        let mut labels = vec![(Vec::new(), None); records.num_rows()];
        let labelled = match &mut *locked(&self.job) {
            Job::Join(join) => {
                join.label(Lines { side, text, first_line: 0, time_fields: Vec::new() }, |line, key, time| {
                    labels[line as usize] = (key.to_vec(), Some(time.as_nanos()));
                })
            }
            Job::Diff(job) => {
                labels
                    .iter_mut()
                    .zip(embed::diff_keys(job, side, &text))
                    .for_each(|(label, key)| label.0 = key);
                Ok(())
            }
        };
        labelled.map_err(errors::of_engine)?;
        for (key, time) in labels {
            keys.append_value(key);
            times.append_option(time);
        }
        let columns: [(_, ArrayRef, _); 2] =
            [("key", Arc::new(keys.finish()), true), ("time", Arc::new(times.finish()), true)];
        RecordBatch::try_from_iter_with_nullable(columns).map_err(errors::input)
    }
}

#[pymethods]
impl Labeller {
    #[new]
    fn new(command: &str, words: Vec<OsString>, side: usize) -> PyResult<Self> {
        let job = match command {
            "join" => Job::Join(Box::new(pushed_join(words)?)),
            _ => Job::Diff(Box::new(pushed_diff(words)?.job().clone())),
        };
        Ok(Labeller { job: Mutex::new(job), side: side_of(side) })
    }

    /// The fields that a label is made from, those that this side must have, and those that either must.
    fn fields(&self) -> (Vec<String>, Vec<String>, Vec<String>) {
        fn names<T>(with_values: &[(String, T)]) -> Vec<String> {
            with_values.iter().map(|(name, _)| name.clone()).collect()
        }
        match &*locked(&self.job) {
            Job::Join(join) => {
                let JoinSide { key, time, id, filters, compare, .. } = &join.job().sides[self.side];
                let of_label = [&key[..], time, &names(filters)].concat();
                (of_label.clone(), [&of_label[..], id, compare].concat(), Vec::new())
            }
            Job::Diff(job) => {
                let DiffSide { key, compare, id, deleted, .. } = &job.sides[self.side];
                let of_either =
                    [&job.ignore[..], &job.numeric, &names(&job.tolerances), &names(deleted)].concat();
                (key.clone(), [&key[..], compare, id].concat(), of_either)
            }
        }
    }

    fn label(&self, py: Python<'_>, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let records = Columns::read(records, "a batch from Spark")?;
        let schema = self.label_batch(&RecordBatch::new_empty(records.schema))?.schema();
        let batches = py.detach(|| {
            records.batches.iter().map(|batch| self.label_batch(batch)).collect::<PyResult<_>>()
        })?;
        Ok(Columns::new(schema, batches))
    }
}

/// The summary of a join, from the totals of its partitions.
#[pyfunction]
pub fn add_up(words: Vec<OsString>, shares: Vec<Vec<u8>>) -> PyResult<Outcome> {
    let job = jobs::join(words).map_err(errors::settings)?.job;
    Ok(Outcome::of_join(&embed::add_up(job, &shares).map_err(errors::of_engine)?, None, &[]))
}
