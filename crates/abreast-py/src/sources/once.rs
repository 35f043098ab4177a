//! A side that can be read only once, and only by the calling thread.

use std::fmt::{self, Debug};
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use abreast::embed::{self, Opened, Table};
use abreast_convert::{BatchLines, Spellings};
use arrow_array::{RecordBatch, RecordBatchReader};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use super::describe;
use super::spool::Spool;
use crate::caller::Caller;
use crate::columns::{next_batch, open_stream};
use crate::fields::Fields;
use crate::json::RecordWriter;

/// How much text is made from Python's records at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// An iterable or an Arrow stream.
pub struct Once {
    pub data: Arc<Py<PyAny>>,
    /// Its side and its name, for a message.
    pub place: String,
    pub is_arrow: bool,
    pub fields: Fields,
    /// Whether it is both sides.
    pub is_shared: bool,
    pub goes_first: bool,
    pub caller: Caller,
    pub temp_dir: PathBuf,
    pub begun: Mutex<Option<Begun>>,
}

#[derive(Clone)]
pub struct Begun {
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
        let (data, caller, place) = (Arc::clone(&self.data), self.caller.clone(), self.place.clone());
        let stream = caller.ask(move |py| open_stream(data.bind(py), &place))?;
        let ((columns, time_fields), mut stream) =
            (describe(&stream.schema()), Some((stream, self.place.clone())));
        let mut next = move || -> io::Result<Option<RecordBatch>> {
            let Some((mut reader, place)) = stream.take() else { return Ok(None) };
            let (batch, rest) =
                caller.ask(move |py| Ok((next_batch(py, &mut reader, &place)?, (reader, place))))?;
            stream = batch.is_some().then_some(rest);
            Ok(batch)
        };
        let text = BatchLines::new(std::iter::from_fn(move || next().transpose()), Spellings::default());
        Ok(Begun { spool: Spool::new(text, &self.temp_dir), columns: Some(columns), time_fields })
    }

    fn begin_records(&self) -> io::Result<Begun> {
        let (data, writer, place) =
            (Arc::clone(&self.data), RecordWriter::new(self.fields.clone()), self.place.clone());
        let (text, rest) = self.caller.ask(move |py| {
            let mut rest =
                Records { iterator: Ok(Some(data.bind(py).try_iter()?.unbind())), writer, read: 0, place };
            Ok((rest.chunk(py)?, rest))
        })?;
        let time_fields = rest.writer.time_fields.clone();
        let text = RecordLines { caller: self.caller.clone(), rest: Some(rest), text: Cursor::new(text) };
        Ok(Begun { spool: Spool::new(text, &self.temp_dir), columns: None, time_fields })
    }
}

struct Records {
    /// Nothing after its end; or its exception, which waits until the records before it have been read.
    iterator: PyResult<Option<Py<PyIterator>>>,
    writer: RecordWriter,
    read: u64,
    place: String,
}

impl Records {
    /// It is empty only at the end.
    fn chunk(&mut self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let Some(iterator) = std::mem::replace(&mut self.iterator, Ok(None))? else { return Ok(Vec::new()) };
        let (mut text, mut iterator) = (Vec::with_capacity(2 * CHUNK_BYTES), iterator.into_bound(py));
        while text.len() < CHUNK_BYTES {
            let (Some(record), whole) = (iterator.next(), text.len()) else { return Ok(text) };
            self.read += 1;
            let noted = |error: &PyErr| {
                _ = error
                    .is_instance_of::<PyException>(py)
                    .then(|| error.add_note(py, format!("{}, record {}", self.place, self.read)));
            };
            match record.and_then(|record| self.writer.write(&record, &mut text).inspect_err(noted)) {
                Ok(()) => {}
                Err(error) if whole == 0 || !error.is_instance_of::<PyException>(py) => return Err(error),
                Err(error) => {
                    self.iterator = Err(error);
                    text.truncate(whole);
                    return Ok(text);
                }
            }
        }
        self.iterator = Ok(Some(iterator.unbind()));
        Ok(text)
    }
}

struct RecordLines {
    caller: Caller,
    rest: Option<Records>,
    text: Cursor<Vec<u8>>,
}

impl Read for RecordLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_spent = self.text.position() == self.text.get_ref().len() as u64;
        if let Some(mut rest) = self.rest.take_if(|_| is_spent) {
            let (text, rest) = self.caller.ask(move |py| Ok((rest.chunk(py)?, rest)))?;
            (self.rest, self.text) = ((!text.is_empty()).then_some(rest), Cursor::new(text));
        }
        self.text.read(buffer)
    }
}
