//! Reads Parquet as JSON Lines, decoding one small batch of rows at a time. Row `n` is on line `n`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::parquet_ranges::{ByteRanges, RangedFile};
use crate::{BatchLines, ColumnType, JsonLinesEncoder, catch_read_errors};

/// Roughly how much of a file is decoded at a time. The row group with the largest average row decides how
/// many rows that is.
const BATCH_BYTES: i64 = 256 << 10;
/// The most rows that are decoded at a time.
const MAX_BATCH_ROWS: i64 = 2_048;

/// Opens a file anew for each read, so that thousands of input files do not each hold a descriptor.
pub type Opener = Box<dyn Fn() -> io::Result<File> + Send + Sync>;

/// A file that is opened anew for each read.
struct ReopenedFile {
    open: Opener,
    length: u64,
}

impl Length for ReopenedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for ReopenedFile {
    type T = BufReader<File>;

    fn get_read(&self, start: u64) -> Result<BufReader<File>, ParquetError> {
        let mut file = (self.open)()?;
        file.seek(SeekFrom::Start(start))?;
        Ok(BufReader::new(file))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("it is cut short".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// A Parquet file's batches, with their errors converted to [`io::Error`].
struct ParquetBatches(ParquetRecordBatchReader);

impl Iterator for ParquetBatches {
    type Item = io::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|batch| batch.map_err(io::Error::other))
    }
}

/// Reads a Parquet file's rows as JSON Lines.
pub struct ParquetLines {
    text: BatchLines<ParquetBatches>,
    columns: Vec<(String, ColumnType)>,
    /// The file, if it is fetched by ranges.
    ranged_file: Option<RangedFile>,
}

impl ParquetLines {
    /// Opens a file and reads its footer.
    pub fn open(open: Opener) -> io::Result<Self> {
        let file = ReopenedFile { length: open()?.metadata()?.len(), open };
        catch_read_errors("Parquet", || {
            let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
            Self::with_metadata(file, &stored)
        })
    }

    /// Opens a file that is fetched by ranges, and reads its footer.
    pub fn open_ranges(storage: Arc<dyn ByteRanges>) -> io::Result<Self> {
        let file = RangedFile::new(storage);
        let opened = catch_read_errors("Parquet", || {
            let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
            file.set_layout(stored.metadata());
            Self::with_metadata(file.clone(), &stored)
        });
        let lines = opened.map_err(|error| file.take_fetch_error().unwrap_or(error))?;
        Ok(ParquetLines { ranged_file: Some(file), ..lines })
    }

    fn with_metadata(
        file: impl ChunkReader + 'static,
        stored: &ArrowReaderMetadata,
    ) -> Result<Self, ParquetError> {
        let options = ArrowReaderOptions::new().with_schema(Arc::new(schema_to_read(stored)));
        let metadata = ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?;
        let row_groups = metadata.metadata().row_groups().iter();
        let mean_row_bytes = row_groups.map(|group| group.total_byte_size() / group.num_rows().max(1));
        let largest_row_bytes = mean_row_bytes.max().unwrap_or(1).max(1);
        let rows = (BATCH_BYTES / largest_row_bytes).clamp(1, MAX_BATCH_ROWS);
        let parquet_fields = stored.parquet_schema().root_schema().get_fields().iter();
        let uuids = parquet_fields
            .filter(|field| field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid));
        let encoder = JsonLinesEncoder::with_uuids(uuids.map(|field| field.name().to_owned()).collect());
        let columns = encoder.columns(metadata.schema());
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
            .with_batch_size(rows as usize)
            .build()?;
        Ok(ParquetLines {
            text: BatchLines::new(ParquetBatches(batches), encoder),
            columns,
            ranged_file: None,
        })
    }

    /// Returns the names and types of the file's columns.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }
}

/// Returns the file's schema, changed so that Spark's 96-bit timestamps are read in microseconds. In
/// nanoseconds, a date in the year 9999 would overflow.
fn schema_to_read(stored: &ArrowReaderMetadata) -> Schema {
    let parquet_fields = stored.parquet_schema().root_schema().get_fields();
    let fields =
        stored.schema().fields().iter().zip(parquet_fields).map(|(field, parquet_field)| {
            match field.data_type() {
                DataType::Timestamp(_, zone)
                    if parquet_field.is_primitive() && parquet_field.get_physical_type() == Type::INT96 =>
                {
                    (**field).clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
                }
                _ => (**field).clone(),
            }
        });
    Schema::new(fields.collect::<Vec<_>>())
}

impl Read for ParquetLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        catch_read_errors("Parquet", || self.text.read(buffer)).map_err(|error| {
            self.ranged_file.as_ref().and_then(RangedFile::take_fetch_error).unwrap_or(error)
        })
    }
}
