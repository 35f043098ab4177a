//! Arrow's batches as JSON Lines. Row `n` is on line `n`.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use arrow_array::{RecordBatch, StructArray};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, Field, Schema};

use crate::ColumnType;
use crate::values::Values;

/// How much text is made at a time, going by the rows so far, and from at most how many rows.
const TEXT_BYTES: usize = 64 << 10;
const MAX_ROWS: usize = 2_048;

/// How the values of some columns are written.
#[derive(Clone, Debug, Default)]
pub struct Spellings(Arc<Values>);

impl Spellings {
    /// `uuids` names the columns that hold UUIDs, though their Arrow fields do not say so.
    pub(crate) fn with_uuids(uuids: Vec<String>) -> Self {
        Spellings(Arc::new(Values { uuids }))
    }

    /// The names of a schema's columns, and the types that their text is read back as.
    pub fn columns(&self, schema: &Schema) -> Vec<(String, ColumnType)> {
        let column_type =
            |field| if self.0.is_uuid(field) { ColumnType::text() } else { ColumnType::of(field) };
        schema.fields().iter().map(|field| (field.name().clone(), column_type(field))).collect()
    }

    /// Appends a line for each row.
    pub fn write(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        let options = EncoderOptions::default()
            .with_explicit_nulls(true)
            .with_encoder_factory(Arc::clone(&self.0) as _);
        let rows = StructArray::from(batch.clone());
        let field = Arc::new(Field::new_struct("", rows.fields().clone(), false));
        let mut encoder = make_encoder(&field, &rows, &options)?;
        for row in 0..batch.num_rows() {
            encoder.encode(row, out);
            out.push(b'\n');
        }
        Ok(())
    }
}

/// The rows of some batches, as text that is made as it is read.
pub struct BatchLines<I> {
    batches: I,
    spellings: Spellings,
    rest: Option<RecordBatch>,
    rows_at_a_time: usize,
    text: Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<RecordBatch>>> BatchLines<I> {
    /// It takes no batch before it has to.
    pub fn new(batches: I, spellings: Spellings) -> Self {
        BatchLines { batches, spellings, rest: None, rows_at_a_time: 1, text: Cursor::default() }
    }
}

impl<I: Iterator<Item = io::Result<RecordBatch>>> Read for BatchLines<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()).transpose()? else {
                return Ok(0);
            };
            let rows = self.rows_at_a_time.min(batch.num_rows());
            self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            self.text.set_position(0);
            let text = self.text.get_mut();
            text.clear();
            self.spellings.write(&batch.slice(0, rows), text).map_err(io::Error::other)?;
            self.rows_at_a_time = (rows * TEXT_BYTES / text.len().max(1)).clamp(1, MAX_ROWS);
        }
        self.text.read(buffer)
    }
}
