//! Cuts the stream of a `COPY` into blocks.

use std::io::Read;
use std::sync::Arc;

use abreast_format::postgres::{CopyDecoder, Decoded, PostgresType};

use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::source::format::PartitionFormat;
use crate::source::interface::{Poll, Reader};
use crate::source::partition::Partition;
use crate::source::text::{Bytes, record_too_long};

/// The blocks depend on the stream's bytes alone, and not on how those arrive.
pub(super) struct CopyReader {
    partition: Partition,
    stream: Bytes,
    decoder: CopyDecoder,
    format: PartitionFormat,
    block_bytes: usize,
    progress: Progress,
    /// The bytes that have been read, and are in no block yet.
    buffer: Vec<u8>,
}

impl CopyReader {
    pub fn new(
        partition: &Partition,
        stream: Bytes,
        columns: Vec<(String, PostgresType)>,
        format: PartitionFormat,
        block_bytes: usize,
        progress: Progress,
    ) -> Result<Self> {
        let decoder = CopyDecoder::new(columns, Arc::clone(&format.layout));
        Ok(CopyReader {
            partition: partition.clone(),
            stream,
            decoder: decoder.map_err(|error| partition.error(None, error))?,
            format,
            block_bytes,
            progress,
            buffer: Vec::new(),
        })
    }

    /// Reads this many bytes more, or all that is left. Returns how many it has read.
    fn read_more(&mut self, length: usize) -> Result<usize> {
        self.buffer.reserve(length);
        let read = self.stream.by_ref().take(length as u64).read_to_end(&mut self.buffer);
        read.map_err(|error| self.partition.error(None, error))
    }
}

impl Reader for CopyReader {
    fn poll(&mut self) -> Result<Poll> {
        let max_row_bytes = self.partition.input.request.input.max_record_size.as_usize();
        self.read_more(self.block_bytes.min(max_row_bytes).saturating_sub(self.buffer.len()))?;
        loop {
            let row = self.decoder.next_row();
            match self.decoder.decode(&self.buffer).map_err(|error| self.partition.error(Some(row), error))? {
                Decoded::Rows(block, length) => {
                    self.buffer.drain(..length);
                    self.progress.add_bytes(length);
                    return Ok(Poll::Block(block));
                }
                Decoded::NeedsMore(length) if self.buffer.len() + length > max_row_bytes => {
                    return Err(record_too_long(&self.partition, row, None));
                }
                Decoded::NeedsMore(length) => {
                    if self.read_more(length)? < length {
                        return Err(self
                            .partition
                            .error(Some(row), "the connection ended before the last row"));
                    }
                }
                Decoded::End => return Ok(Poll::Ended),
            }
        }
    }

    fn format(&self) -> Option<&PartitionFormat> {
        Some(&self.format)
    }
}
