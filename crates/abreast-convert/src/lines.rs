//! Converts Arrow's record batches to JSON Lines. Row `n` is on line `n`.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch, StructArray};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, Field, FieldRef, Schema};

use crate::ColumnType;
use crate::encoders::CustomEncoders;

/// Roughly how much text is encoded at a time. The size of the previous rows decides how many rows that is.
const TEXT_BYTES: usize = 64 << 10;
/// The most rows that are encoded at a time.
const MAX_ROWS: usize = 2_048;

/// Encodes the rows of record batches as JSON Lines.
#[derive(Clone, Debug, Default)]
pub struct JsonLinesEncoder(Arc<CustomEncoders>);

impl JsonLinesEncoder {
    /// Returns the name of each of a schema's columns, with the type that its JSON is read back as.
    pub fn columns(&self, schema: &Schema) -> Vec<(String, ColumnType)> {
        schema.fields().iter().map(|field| (field.name().clone(), ColumnType::of(field))).collect()
    }

    /// Appends a line for each row.
    pub fn write(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        let options = self.options();
        let rows = StructArray::from(batch.clone());
        let field = Arc::new(Field::new_struct("", rows.fields().clone(), false));
        let mut encoder = make_encoder(&field, &rows, &options)?;
        for row in 0..batch.num_rows() {
            encoder.encode(row, out);
            out.push(b'\n');
        }
        Ok(())
    }

    /// Returns an array with the JSON of each of a column's values, and null where the value is.
    pub(crate) fn write_column(&self, field: &FieldRef, array: &dyn Array) -> Result<ArrayRef, ArrowError> {
        let options = self.options();
        let mut encoder = make_encoder(field, array, &options)?;
        let mut strings = LargeBinaryBuilder::with_capacity(array.len(), 0);
        let mut json = Vec::new();
        for row in 0..array.len() {
            json.clear();
            if !encoder.is_null(row) {
                encoder.encode(row, &mut json);
            }
            strings.append_option(Some(&json).filter(|json| !json.is_empty() && *json != b"null"));
        }
        Ok(Arc::new(LargeStringArray::try_from_binary(strings.finish())?))
    }

    fn options(&self) -> EncoderOptions {
        EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::clone(&self.0) as _)
    }
}

/// Reads the rows of record batches as JSON Lines. The text is encoded on demand.
pub struct BatchLines<I> {
    batches: I,
    encoder: JsonLinesEncoder,
    /// The rows of the current batch that have not been encoded yet.
    rest: Option<RecordBatch>,
    rows_at_a_time: usize,
    /// The text that has been encoded, and how much of it has been read.
    text: Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<RecordBatch>>> BatchLines<I> {
    /// Creates a reader. It takes a batch from `batches` only when it needs more text.
    pub fn new(batches: I, encoder: JsonLinesEncoder) -> Self {
        BatchLines { batches, encoder, rest: None, rows_at_a_time: 1, text: Cursor::default() }
    }
}

impl<I: Iterator<Item = io::Result<RecordBatch>>> Read for BatchLines<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            let batch = match self.rest.take() {
                Some(rest) => rest,
                None => match self.batches.next() {
                    Some(batch) => batch?,
                    None => return Ok(0),
                },
            };
            let rows = self.rows_at_a_time.min(batch.num_rows());
            self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            self.text.set_position(0);
            let text = self.text.get_mut();
            text.clear();
            self.encoder.write(&batch.slice(0, rows), text).map_err(io::Error::other)?;
            self.rows_at_a_time = (rows * TEXT_BYTES / text.len().max(1)).clamp(1, MAX_ROWS);
        }
        self.text.read(buffer)
    }
}
