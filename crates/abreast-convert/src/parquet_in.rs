//! Reads Parquet as JSON Lines, a batch of a row group at a time. Row `n` is on line `n`.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_json::writer::{LineDelimited, WriterBuilder};
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::values::Spellings;
use crate::{ColumnType, guarded};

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

/// A Parquet file's rows as text.
pub struct ParquetLines {
    batches: ParquetRecordBatchReader,
    columns: Vec<(String, ColumnType)>,
    spellings: Arc<Spellings>,
    text: Cursor<Vec<u8>>,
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
            let spellings =
                Arc::new(Spellings { uuids: uuids.map(|field| field.name().to_owned()).collect() });
            let column_type =
                |field| if spellings.is_uuid(field) { ColumnType::text() } else { ColumnType::of(field) };
            let columns = metadata
                .schema()
                .fields()
                .iter()
                .map(|field| (field.name().clone(), column_type(field)))
                .collect();
            let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata)
                .with_batch_size(rows as usize)
                .build()?;
            Ok::<_, ParquetError>(ParquetLines { batches, columns, spellings, text: Cursor::default() })
        })
    }

    /// Its columns' names and types.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }

    fn next_lines(&mut self) -> Result<Option<Vec<u8>>, ArrowError> {
        let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
        let builder = WriterBuilder::new()
            .with_explicit_nulls(true)
            .with_encoder_factory(Arc::clone(&self.spellings) as _);
        let mut writer = builder.build::<_, LineDelimited>(Vec::new());
        writer.write(&batch)?;
        Ok(Some(writer.into_inner()))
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
        while self.text.position() == self.text.get_ref().len() as u64 {
            let Some(lines) = guarded("Parquet", || self.next_lines())? else { return Ok(0) };
            self.text = Cursor::new(lines);
        }
        self.text.read(buffer)
    }
}
