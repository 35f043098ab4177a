//! Reads a Parquet file's rows, as packed rows or as JSON Lines.

use std::io::{self, Read};
use std::sync::Arc;

use crate::parquet_file::{FilePart, Opener, ParquetBatches, ParquetFile};
use crate::parquet_ranges::ByteRanges;
use crate::{BatchLines, BatchRows, ColumnType};

impl ParquetFile {
    /// Starts decoding a part of the file.
    pub fn rows(&self, part: &FilePart) -> io::Result<BatchRows> {
        Ok(BatchRows::new(self.batches(part)?, self.encoder.clone()))
    }
}

/// Reads a Parquet file's rows as JSON Lines. Row `n` is on line `n`.
pub struct ParquetLines {
    text: BatchLines<ParquetBatches>,
    columns: Vec<(String, ColumnType)>,
}

impl ParquetLines {
    /// Opens a file and reads its footer.
    pub fn open(open: Opener) -> io::Result<Self> {
        Self::of(&ParquetFile::open(open)?)
    }

    /// Opens a file that is fetched by ranges, and reads its footer.
    pub fn open_ranges(storage: Arc<dyn ByteRanges>) -> io::Result<Self> {
        Self::of(&ParquetFile::open_ranges(storage)?)
    }

    fn of(file: &ParquetFile) -> io::Result<Self> {
        let text = BatchLines::new(file.batches(&file.whole())?, file.encoder.clone());
        Ok(ParquetLines { text, columns: file.columns().to_vec() })
    }

    /// Returns the names and types of the file's columns.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }
}

impl Read for ParquetLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.text.read(buffer)
    }
}
