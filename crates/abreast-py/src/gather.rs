//! Picks rows out of columns.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array, Int32DictionaryArray, RecordBatch, UInt64Array, new_null_array};
use arrow_schema::{ArrowError, DataType, FieldRef, Schema, SchemaRef};
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use pyo3::prelude::*;

use crate::columns::{Columns, batch_of};
use crate::errors;

/// How many rows a batch of a result has.
pub const CHUNK_ROWS: usize = 1 << 16;

/// For each row of a result, the number of its record among those of one side, from 0; or none.
#[pyclass(frozen, module = "abreast._native")]
pub struct Picks(pub UInt64Array);

#[pymethods]
impl Picks {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// Those of up to so many rows.
    fn to_list(&self, rows: usize) -> Vec<Option<u64>> {
        self.0.iter().take(rows).collect()
    }

    /// The same among only the records that it picks.
    fn renumbered(&self) -> Picks {
        let mut numbers = 0..;
        Picks(self.0.iter().map(|pick| pick.and_then(|_| numbers.next())).collect())
    }
}

pub fn gather(py: Python<'_>, source: &Columns, picks: &Picks) -> PyResult<Columns> {
    let gathered = match gather_as_typed(py, source, picks)? {
        Err(ArrowError::DictionaryKeyOverflowError) => {
            gather_as_typed(py, &with_wide_keys(source).map_err(errors::input)?, picks)?
        }
        gathered => gathered,
    };
    gathered.map_err(|cause| errors::input(format!("cannot gather the rows: {cause}")))
}

/// Batches that each have a dictionary of their own may have more values between them than a key can count.
fn with_wide_keys(source: &Columns) -> Result<Columns, ArrowError> {
    let widen_field = |field: &FieldRef| match field.data_type() {
        DataType::Dictionary(_, values) => {
            (**field).clone().with_data_type(DataType::Dictionary(Box::new(DataType::Int32), values.clone()))
        }
        _ => (**field).clone(),
    };
    let widen = |array: &ArrayRef| -> Result<ArrayRef, ArrowError> {
        let Some(narrow) = array.as_any_dictionary_opt() else { return Ok(Arc::clone(array)) };
        let numbers = Int32Array::from_iter_values(0..narrow.values().len() as i32);
        let keys = take(&numbers, narrow.keys(), None)?.as_primitive().clone();
        Ok(Arc::new(Int32DictionaryArray::try_new(keys, Arc::clone(narrow.values()))?))
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(source.schema.fields().iter().map(widen_field))));
    let batch = |batch: &RecordBatch| {
        batch_of(&schema, batch.columns().iter().map(widen).collect::<Result<_, _>>()?, batch.num_rows())
    };
    let batches = source.batches.iter().map(batch).collect::<Result<_, _>>()?;
    Ok(Columns::new(schema, batches))
}

fn gather_as_typed(
    py: Python<'_>,
    source: &Columns,
    Picks(picks): &Picks,
) -> PyResult<Result<Columns, ArrowError>> {
    let nullable = source.schema.fields().iter().map(|field| (**field).clone().with_nullable(true));
    let schema = Arc::new(Schema::new(Vec::from_iter(nullable)));
    let ends = Vec::from_iter(source.batches.iter().scan(0, |end, batch| {
        *end += batch.num_rows() as u64;
        Some(*end)
    }));
    let chunk = |start: usize| {
        gather_chunk(
            &schema,
            (&source.batches, &ends),
            &picks.slice(start, CHUNK_ROWS.min(picks.len() - start)),
        )
    };
    let (starts, mut batches) = (Vec::from_iter((0..picks.len()).step_by(CHUNK_ROWS)), Vec::new());
    let threads =
        if starts.len() > 1 { std::thread::available_parallelism().map_or(1, NonZero::get) } else { 1 };
    for round in starts.chunks(threads) {
        let made: Vec<_> = py.detach(|| {
            std::thread::scope(|scope| {
                let others =
                    Vec::from_iter(round[1..].iter().map(|&start| scope.spawn(move || chunk(start))));
                let others =
                    others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
                [chunk(round[0])].into_iter().chain(others).collect()
            })
        });
        match made.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(made) => batches.extend(made),
            Err(error) => return Ok(Err(error)),
        }
        py.check_signals()?;
    }
    Ok(Ok(Columns::new(schema, batches)))
}

/// `ends` has the number of the row after each batch.
fn gather_chunk(
    schema: &SchemaRef,
    (batches, ends): (&[RecordBatch], &[u64]),
    picks: &UInt64Array,
) -> Result<RecordBatch, ArrowError> {
    if let [batch] = batches {
        let arrays = batch.columns().iter().map(|array| take(array, picks, None));
        return batch_of(schema, arrays.collect::<Result<_, _>>()?, picks.len());
    }
    // Only the batches that are picked from are handed over, since the work grows with their number.
    let (mut used, mut places, mut last) = (Vec::new(), vec![None; batches.len() + 1], (0..0, 0));
    let mut place_of = |batch: usize| {
        *places[batch].get_or_insert_with(|| {
            used.push(batch);
            used.len() - 1
        })
    };
    let locate = |pick: Option<u64>| {
        let Some(pick) = pick else { return (place_of(batches.len()), 0) };
        if !last.0.contains(&pick) {
            let batch = ends.partition_point(|&end| end <= pick);
            last = (ends[batch] - batches[batch].num_rows() as u64..ends[batch], place_of(batch));
        }
        (last.1, (pick - last.0.start) as usize)
    };
    let located = Vec::from_iter(picks.iter().map(locate));
    let column = |column: usize| -> Result<ArrayRef, ArrowError> {
        let null = new_null_array(schema.field(column).data_type(), 1);
        let arrays =
            used.iter().map(|&batch| &**batches.get(batch).map_or(&null, |batch| batch.column(column)));
        interleave(&Vec::from_iter(arrays), &located)
    };
    batch_of(schema, (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?, picks.len())
}
