//! Arrow's data in memory: what a side is kept as, and what a result is made of.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader};
use arrow_json::ReaderBuilder;
use arrow_pyarrow::FromPyArrow;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::gather::{CHUNK_ROWS, Picks, gather};
use crate::{errors, values};

/// Some columns of equal length.
#[pyclass(frozen, from_py_object, module = "abreast._native")]
#[derive(Clone, Debug)]
pub struct Columns {
    pub schema: SchemaRef,
    pub batches: Arc<[RecordBatch]>,
}

/// `place` says whose data it is, for a message.
pub fn open_stream(data: &Bound<'_, PyAny>, place: &str) -> PyResult<RecordBatchStreamReader> {
    let stream = RecordBatchStreamReader::from_pyarrow_bound(data).map_err(|error| {
        let message = error.value(data.py()).to_string();
        if message.starts_with("C Data interface") {
            errors::input(format!("{place}: {message}"))
        } else {
            error
        }
    })?;
    let (schema, mut names) = (stream.schema(), HashSet::new());
    match schema.fields().iter().find(|field| !names.insert(field.name())) {
        Some(field) => Err(errors::input(format!("{place}: several columns are named '{}'", field.name()))),
        None => Ok(stream),
    }
}

pub fn next_batch(
    py: Python<'_>,
    stream: &mut RecordBatchStreamReader,
    place: &str,
) -> PyResult<Option<RecordBatch>> {
    py.detach(|| stream.next()).transpose().map_err(|cause| match cause.to_string() {
        // A stream that runs Python hears Ctrl-C first, and passes on only the traceback.
        message if message.lines().any(|line| line == "KeyboardInterrupt") => {
            PyKeyboardInterrupt::new_err(())
        }
        message => errors::input(format!("{place}: {message}")),
    })
}

/// It may have no columns, and still has its rows.
pub fn batch_of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)
}

/// A type, as `abreast._types` describes it.
#[derive(FromPyObject)]
enum Type {
    Named(String),
    Struct(Vec<(String, Type)>),
    List(Vec<Type>),
}

fn fields(members: Vec<(String, Type)>) -> Result<Vec<Field>, ArrowError> {
    members.into_iter().map(|(name, of)| Ok(Field::new(name, data_type(of)?, true))).collect()
}

fn data_type(described: Type) -> Result<DataType, ArrowError> {
    match described {
        Type::Named(name) => name.parse(),
        Type::Struct(members) => Ok(DataType::Struct(fields(members)?.into())),
        Type::List(mut item) => {
            Ok(DataType::new_list(item.pop().map_or(Ok(DataType::Null), data_type)?, true))
        }
    }
}

impl Columns {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Columns { schema, batches: batches.into() }
    }

    pub fn decode(schema: SchemaRef, text: &[u8]) -> Result<Self, ArrowError> {
        let batches = ReaderBuilder::new(Arc::clone(&schema)).with_batch_size(8_192).build(text)?;
        Ok(Columns::new(schema, batches.collect::<Result<_, _>>()?))
    }

    /// The columns of several that were cut into batches at the same rows.
    pub fn side_by_side(parts: &[Columns], names: Vec<String>) -> Result<Self, ArrowError> {
        let fields = parts.iter().flat_map(|part| part.schema.fields().iter()).zip(names);
        let schema = Arc::new(Schema::new(Vec::from_iter(
            fields.map(|(field, name)| (**field).clone().with_name(name)),
        )));
        let batch = |(nth, first): (usize, &RecordBatch)| {
            let arrays = parts.iter().flat_map(|part| part.batches[nth].columns()).cloned();
            batch_of(&schema, arrays.collect(), first.num_rows())
        };
        let batches = parts[0].batches.iter().enumerate().map(batch).collect::<Result<_, _>>()?;
        Ok(Columns::new(schema, batches))
    }

    /// Cut at the rows at which picked columns are.
    pub fn in_chunks(whole: &RecordBatch) -> Self {
        let chunk = |start| whole.slice(start, CHUNK_ROWS.min(whole.num_rows() - start));
        Columns::new(whole.schema(), (0..whole.num_rows()).step_by(CHUNK_ROWS).map(chunk).collect())
    }

    /// The row with this number, from 0.
    pub fn row(&self, mut number: usize) -> Option<RecordBatch> {
        let has_it =
            |batch: &&RecordBatch| number.checked_sub(batch.num_rows()).map(|rest| number = rest).is_none();
        let batch = self.batches.iter().find(has_it)?;
        Some(batch.slice(number, 1))
    }
}

#[pymethods]
impl Columns {
    #[staticmethod]
    pub fn read(data: &Bound<'_, PyAny>, place: &str) -> PyResult<Self> {
        let (mut stream, mut batches) = (open_stream(data, place)?, Vec::new());
        while let Some(batch) = next_batch(data.py(), &mut stream, place)? {
            data.py().check_signals()?;
            batches.push(batch);
        }
        Ok(Columns::new(stream.schema(), batches))
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, text: &[u8], types: Vec<(String, Type)>) -> PyResult<Self> {
        py.detach(|| Columns::decode(Arc::new(Schema::new(fields(types)?)), text)).map_err(errors::input)
    }

    #[staticmethod]
    fn beside(parts: Vec<Columns>, names: Vec<String>) -> PyResult<Self> {
        Columns::side_by_side(&parts, names).map_err(errors::input)
    }

    #[getter]
    fn names(&self) -> Vec<&String> {
        self.schema.fields().iter().map(|field| field.name()).collect()
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn take(&self, py: Python<'_>, picks: &Picks) -> PyResult<Self> {
        gather(py, self, picks)
    }

    /// A list for each column, with the values of up to so many rows.
    fn to_lists<'py>(&self, py: Python<'py>, rows: usize) -> PyResult<Vec<Bound<'py, PyList>>> {
        let list = |(column, field): (usize, &Arc<Field>)| {
            let (list, mut wanted) = (PyList::empty(py), rows);
            for batch in self.batches.iter() {
                let array = batch.column(column).slice(0, wanted.min(batch.num_rows()));
                wanted -= array.len();
                values::to_python(py, field, &array)?.into_iter().try_for_each(|value| list.append(value))?;
                py.check_signals()?;
            }
            Ok(list)
        };
        self.schema.fields().iter().enumerate().map(list).collect()
    }

    /// A schema that is asked for is a wish, which the consumer meets by casting.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = RecordBatchIterator::new(
            Vec::from_iter(self.batches.iter().cloned().map(Ok)),
            Arc::clone(&self.schema),
        );
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }
}
