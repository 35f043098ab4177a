//! Writes Parquet from JSON Lines whose members are named by the numbers of their columns, from 0.

use std::error::Error;
use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_json::reader::{Decoder, ReaderBuilder};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use crate::values::has_text_keys;

/// A row group is held in memory until it is written, and a join can have nine files going.
const ROW_GROUP_BYTES: usize = 16 << 20;

/// The type of a column. Any column may have nulls.
#[derive(Clone, Debug)]
pub struct ColumnType(Field);

impl PartialEq for ColumnType {
    fn eq(&self, other: &ColumnType) -> bool {
        self.0.data_type() == other.0.data_type()
    }
}

impl ColumnType {
    fn new(data_type: DataType) -> Self {
        ColumnType(Field::new("", data_type, true))
    }

    pub(crate) fn of(field: &FieldRef) -> Self {
        let field = (*without_dictionaries(field)).clone().with_name("").with_nullable(true);
        let has_decoder =
            ReaderBuilder::new(Arc::new(Schema::new(vec![field.clone()]))).build_decoder().is_ok();
        if has_decoder && reads_back(field.data_type()) { ColumnType(field) } else { Self::text() }
    }

    /// Strings.
    pub fn text() -> Self {
        Self::new(DataType::Utf8)
    }

    /// True or false.
    pub fn boolean() -> Self {
        Self::new(DataType::Boolean)
    }

    /// Exact numbers with up to so many digits before and after the point; text if they are too many.
    pub fn number(whole_digits: usize, fraction_digits: usize) -> Self {
        match whole_digits + fraction_digits {
            ..=18 if fraction_digits == 0 => Self::new(DataType::Int64),
            digits @ ..=38 => Self::new(DataType::Decimal128(digits as u8, fraction_digits as i8)),
            _ => Self::text(),
        }
    }

    /// Whether its values are dates or timestamps.
    pub fn is_time(&self) -> bool {
        matches!(self.0.data_type(), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
    }
}

/// It is stored as Arrow's name for the type.
impl Serialize for ColumnType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0.data_type())
    }
}

impl<'de> Deserialize<'de> for ColumnType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Text holds any value, so a name that Arrow does not read back loses no record.
        Ok(String::deserialize(deserializer)?.parse().map_or_else(|_| Self::text(), Self::new))
    }
}

/// Whether Arrow reads values of this type in the form in which they are written as JSON.
fn reads_back(data_type: &DataType) -> bool {
    match data_type {
        DataType::Duration(_) | DataType::Interval(_) => false,
        DataType::Map(entries, _) => has_text_keys(entries) && reads_back(entries.data_type()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            reads_back(item.data_type())
        }
        DataType::Struct(members) => members.iter().all(|member| reads_back(member.data_type())),
        _ => true,
    }
}

/// A dictionary is a way to store values, which the writer chooses afresh, and not a type of them.
fn without_dictionaries(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) => (**values).clone(),
        DataType::List(item) => DataType::List(without_dictionaries(item)),
        DataType::LargeList(item) => DataType::LargeList(without_dictionaries(item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(without_dictionaries).collect()),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

/// One Parquet file being written. It is not valid until it is [finished](Self::finish).
pub struct ParquetWriter {
    decoder: Decoder,
    schema: Arc<Schema>,
    writer: ArrowWriter<File>,
}

fn attempt<T>(write: impl FnOnce() -> Result<T, Box<dyn Error + Send + Sync>>) -> io::Result<T> {
    write().map_err(io::Error::other)
}

impl ParquetWriter {
    /// Starts a file with these columns.
    pub fn new(file: File, columns: &[(String, ColumnType)]) -> io::Result<Self> {
        let schema = |name: &dyn Fn(usize) -> String| {
            let fields = columns
                .iter()
                .enumerate()
                .map(|(number, (_, column))| column.0.clone().with_name(name(number)));
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        };
        attempt(|| {
            let decoder = ReaderBuilder::new(schema(&|number| number.to_string())).build_decoder()?;
            let schema = schema(&|number| columns[number].0.clone());
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            Ok(ParquetWriter {
                decoder,
                writer: ArrowWriter::try_new(file, Arc::clone(&schema), Some(properties))?,
                schema,
            })
        })
    }

    /// Takes more lines. How they are split between calls has no effect on the file.
    pub fn write(&mut self, mut lines: &[u8]) -> io::Result<()> {
        loop {
            lines = &lines[self.decoder.decode(lines).map_err(io::Error::other)?..];
            if lines.is_empty() {
                return Ok(());
            }
            self.write_batch()?;
        }
    }

    fn write_batch(&mut self) -> io::Result<()> {
        attempt(|| {
            if let Some(batch) = self.decoder.flush()? {
                self.writer
                    .write(&RecordBatch::try_new(Arc::clone(&self.schema), batch.columns().to_vec())?)?;
            }
            if self.writer.in_progress_size() >= ROW_GROUP_BYTES {
                self.writer.flush()?;
            }
            Ok(())
        })
    }

    /// Writes the last rows and the footer.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_batch()?;
        self.writer.close().map(drop).map_err(io::Error::other)
    }
}
