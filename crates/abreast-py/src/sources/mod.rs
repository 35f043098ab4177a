//! Python's data as the tables that a job reads.

mod held;
mod once;
mod spool;

use std::sync::{Arc, Mutex};

use abreast::embed::{self, Table};
use abreast::{Input, Resources, Side, Sides};
use abreast_convert::Spellings;
use arrow_schema::Schema;
use pyo3::prelude::*;

use crate::caller::Errands;
use crate::columns::Columns;
use crate::fields::Fields;
use held::Held;
use once::Once;

/// A side, as `abreast._inputs` has it.
#[derive(FromPyObject)]
pub struct Source<'py> {
    /// None for a path; else [`Columns`], something with an Arrow stream, or an iterable of records.
    pub data: Option<Bound<'py, PyAny>>,
    /// Whether the caller can find a record by its line.
    pub is_kept: bool,
    /// Whether it has to be read to its end before the other side is begun.
    pub goes_first: bool,
}

impl Source<'_> {
    pub fn held(&self) -> Option<Columns> {
        Some(self.data.as_ref()?.cast::<Columns>().ok()?.get().clone())
    }
}

/// Gives the inputs that are not paths their tables. A job that `shows_records`, in its files, its report or
/// its messages, needs more of them than the `fields` that it reads.
pub fn attach(
    inputs: Sides<&mut Input>,
    sources: &Sides<Source<'_>>,
    (fields, shows_records): (Sides<Fields>, bool),
    resources: &Resources,
) -> PyResult<Errands> {
    let [left, right] = Side::BOTH.map(|side| sources[side].data.as_ref());
    let is_shared = left.zip(right).is_some_and(|(left, right)| left.is(right));
    let (errands, mut once) = (Errands::new(resources.progress.clone()), None::<Arc<dyn Table>>);
    for ((side, input), fields) in Side::BOTH.into_iter().zip(inputs).zip(fields) {
        let Some(data) = &sources[side].data else { continue };
        input.table = Some(match (sources[side].held(), once.take().filter(|_| is_shared)) {
            (Some(columns), _) => {
                Arc::new(Held { columns, fields: if shows_records { Fields::ALL } else { fields } })
            }
            (_, Some(table)) => table,
            _ => Arc::clone(once.insert(Arc::new(Once {
                place: format!("{side} side, {}", input.location.display()),
                is_arrow: data.hasattr("__arrow_c_stream__")?,
                data: Arc::new(data.clone().unbind()),
                fields,
                is_shared,
                goes_first: sources[side].goes_first,
                caller: errands.caller(),
                temp_dir: resources.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
                begun: Mutex::new(None),
            }))),
        });
    }
    Ok(errands)
}

/// A schema's columns, and those of them that have dates or timestamps.
pub fn describe(schema: &Schema) -> (embed::Columns, Vec<String>) {
    let columns = Spellings::default().columns(schema);
    let times = columns.iter().filter(|(_, column)| column.is_time()).map(|(name, _)| name.clone()).collect();
    (columns, times)
}
