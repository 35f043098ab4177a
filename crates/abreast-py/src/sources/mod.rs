//! Lets a job read Python's data, by implementing the engine's [`Table`] for each kind of data.

mod in_memory;
mod one_shot;

use std::sync::{Arc, Mutex};

use abreast::embed::{self, Table};
use abreast::{Input, Resources, Side, Sides};
use abreast_convert::{Spellings, meaning_of};
use abreast_format::ColumnMeaning;
use arrow_schema::Schema;
use pyo3::prelude::*;

use crate::calling_thread::JobRunner;
use crate::columns::Columns;
use crate::used_fields::UsedFields;
use in_memory::InMemoryTable;
use one_shot::OneShotTable;

/// One side's input, read from the attributes of an `abreast._inputs.SideInput`.
#[derive(FromPyObject)]
pub struct SideInput<'py> {
    /// `None` for a path. Otherwise [`Columns`], an object with an Arrow stream, or an iterable of records.
    pub data: Option<Bound<'py, PyAny>>,
    /// Whether Python keeps the records, so that it can find one by its line.
    pub is_kept: bool,
    /// Whether this side must be read to its end before the other side is opened.
    pub goes_first: bool,
}

impl SideInput<'_> {
    pub fn in_memory_columns(&self) -> Option<Columns> {
        Some(self.data.as_ref()?.cast::<Columns>().ok()?.get().clone())
    }
}

/// Gives each input that is not a path a [`Table`] over Python's data. The job must then be run by the
/// returned runner.
///
/// A table in memory passes the engine only the `fields` that the job reads, unless `shows_records` says that
/// the job shows whole records, in its files, its report or its messages.
pub fn connect_inputs(
    inputs: Sides<&mut Input>,
    sides: &Sides<SideInput<'_>>,
    fields: Sides<UsedFields>,
    shows_records: bool,
    resources: &Resources,
) -> PyResult<JobRunner> {
    let [left, right] = Side::BOTH.map(|side| sides[side].data.as_ref());
    let is_both_sides = left.zip(right).is_some_and(|(left, right)| left.is(right));
    let runner = JobRunner::new(resources.progress.clone());
    let mut last_one_shot: Option<Arc<dyn Table>> = None;
    for ((side, input), fields) in Side::BOTH.into_iter().zip(inputs).zip(fields) {
        let Some(data) = &sides[side].data else { continue };
        let table: Arc<dyn Table> = if let Some(columns) = sides[side].in_memory_columns() {
            Arc::new(InMemoryTable { columns, fields: if shows_records { UsedFields::ALL } else { fields } })
        } else if is_both_sides && let Some(table) = last_one_shot.take() {
            // The data can be read only once, so the right side reuses the left side's table.
            table
        } else {
            let table = Arc::new(OneShotTable {
                place: format!("{side} side, {}", input.location.display()),
                is_arrow: data.hasattr("__arrow_c_stream__")?,
                data: Arc::new(data.clone().unbind()),
                fields,
                is_both_sides,
                goes_first: sides[side].goes_first,
                calling_thread: runner.calling_thread(),
                temp_dir: resources.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
                started: Mutex::new(None),
            });
            last_one_shot = Some(table.clone());
            table
        };
        input.table = Some(table);
    }
    Ok(runner)
}

/// A schema's columns as the engine describes them, and the names of those that hold times or lengths of time.
pub fn columns_and_time_fields(schema: &Schema) -> (embed::Columns, Vec<String>) {
    let columns = Spellings::default().columns(schema);
    let times = schema.fields().iter().filter(|field| meaning_of(field) == Some(ColumnMeaning::Time));
    (columns, times.map(|field| field.name().clone()).collect())
}
