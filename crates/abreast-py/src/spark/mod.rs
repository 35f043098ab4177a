//! The engine's two tasks under Spark. First it labels each record with its key and time, by which Spark
//! shuffles and sorts. Then it joins or compares the records of each sorted partition.

mod retained;
mod sorted;

use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use abreast::embed::{self, JoinNeeds, Lines, PushedDiff, PushedJoin};
use abreast::{DiffJob, DiffSide, Side, Sides};
use abreast_cli::jobs;
use arrow_array::builder::{BinaryBuilder, Int64Builder};
use arrow_array::{ArrayRef, RecordBatch};
use pyo3::prelude::*;

use crate::columns::Columns;
use crate::errors;
use crate::outcome::Outcome;
use crate::pushed::{lock, side_from_index};
use crate::used_fields::UsedFields;
pub use sorted::{SortedDiff, SortedJoin};

/// A join for one of Spark's partitions, which sees only a share of the keys.
fn pushed_join(words: Vec<OsString>) -> PyResult<PushedJoin> {
    let job = jobs::join(words).map_err(errors::settings)?.job;
    abreast::connect::check_join_can_be_divided(&job, "Spark").map_err(errors::from_engine)?;
    let mut join = PushedJoin::new(job, Sides::new(1, 1)).map_err(errors::from_engine)?;
    join.is_share = true;
    Ok(join)
}

/// A diff for one of Spark's partitions, which sees only a share of the keys.
fn pushed_diff(words: Vec<OsString>) -> PyResult<PushedDiff> {
    let job = jobs::diff(words).map_err(errors::settings)?;
    let mut diff = PushedDiff::new(job).map_err(errors::from_engine)?;
    diff.is_share = true;
    Ok(diff)
}

enum LabelledJob {
    Join(Box<PushedJoin>),
    Diff(Box<DiffJob>),
}

/// Labels one side's records with their keys and times as the engine reads them. Spark could not shuffle by
/// the raw fields, because its equality differs from the engine's, for which `47` and `"47"` are the same
/// key.
#[pyclass(frozen, module = "abreast._native")]
pub struct Labeller {
    job: Mutex<LabelledJob>,
    side: Side,
}

impl Labeller {
    fn label_batch(&self, records: &RecordBatch) -> PyResult<RecordBatch> {
        let side = self.side;
        let text = retained::to_json_lines(records, &UsedFields::ALL).map_err(errors::input)?;
        // A join gives no label to a record without a usable time, which keeps an empty key and a null time.
        let mut labels = vec![(Vec::new(), None); records.num_rows()];
        let labelled = match &mut *lock(&self.job) {
            LabelledJob::Join(join) => {
                join.label(Lines { side, text, first_line: 0, time_fields: Vec::new() }, |line, key, time| {
                    labels[line as usize] = (key.to_vec(), Some(time.as_nanos()));
                })
            }
            LabelledJob::Diff(job) => {
                for (label, key) in labels.iter_mut().zip(embed::diff_keys(job, side, &text)) {
                    *label = (key, None);
                }
                Ok(())
            }
        };
        labelled.map_err(errors::from_engine)?;
        let mut keys = BinaryBuilder::new();
        let mut times = Int64Builder::new();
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
            "join" => LabelledJob::Join(Box::new(pushed_join(words)?)),
            _ => LabelledJob::Diff(Box::new(pushed_diff(words)?.job().clone())),
        };
        Ok(Labeller { job: Mutex::new(job), side: side_from_index(side) })
    }

    /// Three lists of fields: those that a label is made from, those that this side must have, and those that
    /// at least one of the two sides must have.
    fn fields(&self) -> PyResult<(Vec<String>, Vec<String>, Vec<String>)> {
        fn names<T>(entries: &[(String, T)]) -> Vec<String> {
            entries.iter().map(|(name, _)| name.clone()).collect()
        }
        match &*lock(&self.job) {
            LabelledJob::Join(join) => {
                let needs = JoinNeeds::of(join.job(), self.side).map_err(errors::from_engine)?;
                Ok((needs.label_fields, needs.fields, Vec::new()))
            }
            LabelledJob::Diff(job) => {
                let DiffSide { key, compare, id, deleted, filters, derived, conditions, .. } =
                    &job.sides[self.side];
                let mut for_either_side = [
                    &job.ignore[..],
                    &job.numeric,
                    &job.exact_fields,
                    &names(&job.tolerances),
                    &names(deleted),
                ]
                .concat();
                for_either_side
                    .retain(|name| job.sides.iter().all(|side| !names(&side.derived).contains(name)));
                let renamed = Vec::from_iter(
                    job.renames.iter().map(|(left, right)| self.side.order(left, right).0.clone()),
                );
                let needed = [&key[..], compare, id, &names(filters), &renamed].concat();
                let [for_label, needed] =
                    [key, &needed].map(|names| embed::source_fields(names, derived, conditions));
                Ok((for_label, needed, for_either_side))
            }
        }
    }

    /// The columns `key` and `time` for an Arrow stream of records.
    fn label(&self, py: Python<'_>, records: &Bound<'_, PyAny>) -> PyResult<Columns> {
        let records = Columns::read(records, "a batch from Spark")?;
        let schema = self.label_batch(&RecordBatch::new_empty(records.schema))?.schema();
        let batches = py.detach(|| {
            records.batches.iter().map(|batch| self.label_batch(batch)).collect::<PyResult<_>>()
        })?;
        Ok(Columns::new(schema, batches))
    }
}

/// Adds up the totals of Spark's partitions into the summary of the whole join.
#[pyfunction]
pub fn add_up(words: Vec<OsString>, shares: Vec<Vec<u8>>) -> PyResult<Outcome> {
    let job = jobs::join(words).map_err(errors::settings)?.job;
    Ok(Outcome::of_join(&embed::add_up(job, &shares).map_err(errors::from_engine)?, None, &[]))
}
