//! Reads Parquet as JSON Lines, a batch of a row group at a time. Row `n` is on line `n`.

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

use crate::{BatchLines, ColumnType, Spellings, guarded};

/// How much of a file is decoded at a time, going by its average row, and at most how many rows.
const BATCH_BYTES: i64 = 256 << 10;
const MAX_BATCH_ROWS: i64 = 2_048;

/// Opens the file for one read, so that thousands of files need no descriptor each.
pub type Opener = Box<dyn Fn() -> io::Result<File> + Send + Sync>;

struct Chunks {
    open: Opener,
    length: u64,
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Chunks {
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

struct Batches(ParquetRecordBatchReader);

impl Iterator for Batches {
    type Item = io::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|batch| batch.map_err(io::Error::other))
    }
}

/// A Parquet file's rows as text.
pub struct ParquetLines {
    text: BatchLines<Batches>,
    columns: Vec<(String, ColumnType)>,
}

impl ParquetLines {
    /// Reads the file's footer.
    pub fn open(open: Opener) -> io::Result<Self> {
        let chunks = Chunks { length: open()?.metadata()?.len(), open };
        guarded("Parquet", || {
            let stored = ArrowReaderMetadata::load(&chunks, ArrowReaderOptions::new())?;
            let options = ArrowReaderOptions::new().with_schema(Arc::new(schema_to_read(&stored)));
            let metadata = ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?;
            let row_bytes = metadata
                .metadata()
                .row_groups()
                .iter()
                .map(|group| group.total_byte_size() / group.num_rows().max(1));
            let rows = (BATCH_BYTES / row_bytes.max().unwrap_or(1).max(1)).clamp(1, MAX_BATCH_ROWS);
            let written = stored.parquet_schema().root_schema().get_fields().iter();
            let uuids =
                written.filter(|field| field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid));
            let spellings = Spellings::with_uuids(uuids.map(|field| field.name().to_owned()).collect());
            let columns = spellings.columns(metadata.schema());
            let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata)
                .with_batch_size(rows as usize)
                .build()?;
            Ok::<_, ParquetError>(ParquetLines {
                text: BatchLines::new(Batches(batches), spellings),
                columns,
            })
        })
    }

    /// Its columns' names and types.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }
}

/// Spark's 96-bit timestamps are read in microseconds: in nanoseconds, the year 9999 would wrap around.
fn schema_to_read(stored: &ArrowReaderMetadata) -> Schema {
    let written = stored.parquet_schema().root_schema().get_fields();
    let fields =
        stored.schema().fields().iter().zip(written).map(|(field, written)| match field.data_type() {
            DataType::Timestamp(_, zone)
                if written.is_primitive() && written.get_physical_type() == Type::INT96 =>
            {
                (**field).clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => (**field).clone(),
        });
    Schema::new(fields.collect::<Vec<_>>())
}

impl Read for ParquetLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        guarded("Parquet", || self.text.read(buffer))
    }
}
