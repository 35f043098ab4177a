//! Python's data as the tables that a job reads.

use std::fmt::{self, Debug};
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use abreast::embed::{self, Opened, STRETCH_LINES, Table};
use abreast::{Input, Resources, Side, Sides, Timestamp};
use abreast_convert::{BatchLines, Spellings};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowTimestampType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Schema, TimeUnit};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::caller::Caller;
use crate::columns::{Columns, open_stream};
use crate::fields::Fields;
use crate::json::RecordWriter;
use crate::spool::Spool;

/// How much text is made from Python's records at a time.
const CHUNK_BYTES: usize = 64 << 10;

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

/// What a job needs of a side's records.
pub struct Needs {
    pub fields: Fields,
    /// Whether it shows whole records, in its files, its report or its messages.
    pub shows_records: bool,
}

/// Gives the inputs that are not paths their tables.
pub fn attach(
    inputs: Sides<&mut Input>,
    sources: &Sides<Source<'_>>,
    needs: impl Fn(Side) -> Needs,
    (caller, resources): (Caller, &Resources),
) -> PyResult<()> {
    let [left, right] = Side::BOTH.map(|side| sources[side].data.as_ref());
    let is_shared = left.zip(right).is_some_and(|(left, right)| left.is(right));
    let mut once: Option<Arc<dyn Table>> = None;
    for (side, input) in Side::BOTH.into_iter().zip(inputs) {
        let (Some(data), Needs { fields, shows_records }) = (&sources[side].data, needs(side)) else {
            continue;
        };
        input.table = Some(match (sources[side].held(), once.take().filter(|_| is_shared)) {
            (Some(columns), _) => {
                Arc::new(Held { columns, fields: if shows_records { Fields::ALL } else { fields } })
            }
            (_, Some(table)) => table,
            _ => Arc::clone(once.insert(Arc::new(Once {
                is_arrow: data.hasattr("__arrow_c_stream__")?,
                data: Arc::new(data.clone().unbind()),
                fields,
                is_shared,
                goes_first: sources[side].goes_first,
                caller: caller.clone(),
                temp_dir: resources.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
                begun: Mutex::new(None),
            }))),
        });
    }
    Ok(())
}

/// A schema's columns, and those of them that have dates or timestamps.
pub fn describe(schema: &Schema) -> (embed::Columns, Vec<String>) {
    let columns = Spellings::default().columns(schema);
    let times = columns.iter().filter(|(_, column)| column.is_time()).map(|(name, _)| name.clone()).collect();
    (columns, times)
}

#[derive(Debug)]
struct Held {
    columns: Columns,
    fields: Fields,
}

impl Table for Held {
    fn open(&self, _: bool) -> io::Result<Opened> {
        let (columns, time_fields) = describe(&self.columns.schema);
        let batches = Vec::from_iter(self.columns.batches.iter().map(|batch| Ok(self.fields.project(batch))));
        let text = Box::new(BatchLines::new(batches.into_iter(), Spellings::default()));
        Ok(Opened { text, columns: Some(columns), time_fields })
    }

    fn earliest_times(&self, field: &str) -> Option<Vec<Timestamp>> {
        let mut named =
            self.columns.schema.fields().iter().enumerate().filter(|(_, each)| each.name() == field);
        let ((column, field), None) = (named.next()?, named.next()) else { return None };
        let arrays = self.columns.batches.iter().map(|batch| batch.column(column));
        Some(match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => earliest::<TimestampSecondType>(arrays),
            DataType::Timestamp(TimeUnit::Millisecond, _) => earliest::<TimestampMillisecondType>(arrays),
            DataType::Timestamp(TimeUnit::Microsecond, _) => earliest::<TimestampMicrosecondType>(arrays),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => earliest::<TimestampNanosecondType>(arrays),
            _ => return None,
        })
    }
}

fn earliest<'a, T: ArrowTimestampType>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Vec<Timestamp> {
    // A zone's offset is spelled in whole minutes, and those of long ago had seconds.
    const SLACK: i64 = 60_000_000_000;
    let (mut least, nanos) = (Vec::new(), 1_000_i64.pow(3 - T::UNIT as u32));
    for (row, time) in arrays.flat_map(|array| array.as_primitive::<T>()).enumerate() {
        least.extend((row % STRETCH_LINES == 0).then_some(i64::MAX));
        least[row / STRETCH_LINES] = least[row / STRETCH_LINES].min(time.unwrap_or(i64::MAX));
    }
    least
        .into_iter()
        .map(|time| Timestamp::from_nanos(time.saturating_mul(nanos).saturating_sub(SLACK)))
        .collect()
}

/// An iterable or an Arrow stream.
struct Once {
    data: Arc<Py<PyAny>>,
    is_arrow: bool,
    fields: Fields,
    /// Whether it is both sides.
    is_shared: bool,
    goes_first: bool,
    caller: Caller,
    temp_dir: PathBuf,
    begun: Mutex<Option<Begun>>,
}

#[derive(Clone)]
struct Begun {
    spool: Spool,
    columns: Option<embed::Columns>,
    time_fields: Vec<String>,
}

impl Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

impl Table for Once {
    fn open(&self, is_last: bool) -> io::Result<Opened> {
        let mut begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner);
        let Begun { spool, columns, time_fields } = match &*begun {
            Some(begun) => begun.clone(),
            None => begun.insert(self.begin()?).clone(),
        };
        Ok(Opened { text: Box::new(spool.read(self.is_shared || !is_last)), columns, time_fields })
    }
}

impl Once {
    fn begin(&self) -> io::Result<Begun> {
        let begun = if self.is_arrow { self.begin_stream() } else { self.begin_records() }?;
        if self.goes_first {
            io::copy(&mut begun.spool.read(true), &mut io::sink())?;
        }
        Ok(begun)
    }

    fn begin_stream(&self) -> io::Result<Begun> {
        let (data, caller) = (Arc::clone(&self.data), self.caller.clone());
        let stream = caller.ask(move |py| open_stream(data.bind(py)))?;
        let ((columns, time_fields), mut stream) = (describe(&stream.schema()), Some(stream));
        let mut next = move || -> io::Result<Option<RecordBatch>> {
            let Some(mut reader) = stream.take() else { return Ok(None) };
            let (batch, reader) = caller.ask(move |py| Ok(py.detach(|| (reader.next(), reader))))?;
            let batch = batch.transpose().map_err(io::Error::other)?;
            stream = batch.is_some().then_some(reader);
            Ok(batch)
        };
        let text = BatchLines::new(std::iter::from_fn(move || next().transpose()), Spellings::default());
        Ok(Begun { spool: Spool::new(text, &self.temp_dir), columns: Some(columns), time_fields })
    }

    fn begin_records(&self) -> io::Result<Begun> {
        let data = Arc::clone(&self.data);
        let records = self.caller.ask(move |py| Ok(data.bind(py).try_iter()?.unbind()))?;
        let rest = Rest::Some(records, RecordWriter::new(self.fields.clone()));
        let mut text = RecordLines { caller: self.caller.clone(), rest, text: Cursor::default() };
        text.refill()?;
        let time_fields = match &text.rest {
            Rest::Some(_, writer) | Rest::None(writer) => writer.time_fields.clone(),
            Rest::Failed => Vec::new(),
        };
        Ok(Begun { spool: Spool::new(text, &self.temp_dir), columns: None, time_fields })
    }
}

enum Rest {
    Some(Py<PyIterator>, RecordWriter),
    None(RecordWriter),
    Failed,
}

struct RecordLines {
    caller: Caller,
    rest: Rest,
    text: Cursor<Vec<u8>>,
}

impl RecordLines {
    fn refill(&mut self) -> io::Result<()> {
        let Rest::Some(records, mut writer) = std::mem::replace(&mut self.rest, Rest::Failed) else {
            return Err(io::Error::other("Python has raised an exception"));
        };
        (self.text, self.rest) = self.caller.ask(move |py| {
            let (mut text, mut records) = (Vec::with_capacity(2 * CHUNK_BYTES), records.into_bound(py));
            while text.len() < CHUNK_BYTES {
                let Some(record) = records.next() else { return Ok((Cursor::new(text), Rest::None(writer))) };
                writer.write(&record?, &mut text)?;
            }
            Ok((Cursor::new(text), Rest::Some(records.unbind(), writer)))
        })?;
        Ok(())
    }
}

impl Read for RecordLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 && !matches!(self.rest, Rest::None(_)) {
            self.refill()?;
        }
        self.text.read(buffer)
    }
}
