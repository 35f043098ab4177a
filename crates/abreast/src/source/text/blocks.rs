//! Cuts a partition's bytes into blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use abreast_format::detect::BOM;
use abreast_format::{Block, Cutter, Syntax, count_lines};

use super::decode::{Bytes, Decoded, RandomAccess, decode};
use super::detection::detect;
use super::encoding::Guess;
use super::offset::TextOffset;
use super::stream::{Arrival, Stream};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::source::format::PartitionFormat;
use crate::source::partition::Partition;

/// A partition's stored bytes, and what is known of them.
pub(crate) struct ByteInput {
    /// They begin at the [first stored byte](TextOffset::first_stored_byte) of `offset`.
    pub bytes: Bytes,
    pub arrival: Arrival,
    pub random_access: Option<RandomAccess>,
    /// With a format, nothing is detected.
    pub format: Option<PartitionFormat>,
    /// Where an earlier run left off.
    pub offset: Option<TextOffset>,
}

pub(crate) struct BlockReader {
    partition: Partition,
    stream: Stream,
    cutter: Cutter,
    format: PartitionFormat,
    block_bytes: usize,
    /// The line on which the buffer starts.
    line: u64,
    is_verbatim: bool,
}

/// Adds what it reads to a job's progress.
struct CountingReader(Bytes, Progress);

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add_bytes(read))
    }
}

impl BlockReader {
    /// Reads until it knows how the partition is written. `None` if the bytes are [growing](Arrival::Growing), and
    /// too few as yet to tell that.
    pub fn open(
        partition: &Partition,
        input: ByteInput,
        block_bytes: usize,
        progress: &Progress,
    ) -> Result<Option<BlockReader>> {
        let unreadable = |error| partition.error(None, error);
        let bytes: Bytes = Box::new(CountingReader(input.bytes, progress.clone()));
        let decoded = if input.offset.is_some_and(|offset| offset.is_verbatim) {
            Decoded { text: bytes, container: None, is_utf8: false, is_verbatim: true, notes: Vec::new() }
        } else {
            match decode(partition, bytes, input.random_access) {
                Err(error)
                    if error.kind() == io::ErrorKind::WouldBlock && input.arrival == Arrival::Growing =>
                {
                    return Ok(None);
                }
                decoded => decoded.map_err(unreadable)?,
            }
        };
        let Decoded { mut text, container, is_utf8, is_verbatim, notes } = decoded;
        if container.is_some() {
            text = Box::new(CountingReader(text, progress.clone()));
        }
        let mut stream = Stream::new(text, input.arrival, if is_utf8 { Guess::Utf8 } else { Guess::Ascii });
        let format = match input.format {
            Some(known) => Some(known),
            None => detect(partition, &mut stream, container, notes)?,
        };
        let Some(format) = format else { return Ok(None) };
        stream.has_cr_endings = format.has_cr_endings;
        // JSON is UTF-8 by definition, so other bytes in it are damage.
        if format.layout.syntax.table().is_none() {
            stream.encoding = Guess::Utf8;
        }
        let mut reader =
            BlockReader { is_verbatim, ..Self::at_start(partition, stream, format, block_bytes) };
        match input.offset {
            Some(offset) => reader.go_to(offset).map_err(unreadable)?,
            None => reader.pass_header().map_err(unreadable)?,
        }
        Ok(Some(reader))
    }

    /// As [`open`](Self::open), for bytes that are not growing.
    pub fn open_complete(
        partition: &Partition,
        input: ByteInput,
        block_bytes: usize,
        progress: &Progress,
    ) -> Result<BlockReader> {
        let reader = Self::open(partition, input, block_bytes, progress)?;
        Ok(reader.expect("only growing bytes can be too few to detect their format"))
    }

    /// For UTF-8 text that needs neither decoding nor detection.
    pub fn of_generated_text(
        partition: &Partition,
        text: Bytes,
        format: PartitionFormat,
        block_bytes: usize,
    ) -> Self {
        Self::at_start(partition, Stream::new(text, Arrival::Generated, Guess::Utf8), format, block_bytes)
    }

    fn at_start(partition: &Partition, stream: Stream, format: PartitionFormat, block_bytes: usize) -> Self {
        let cutter = Cutter::new(&format.layout.syntax);
        BlockReader {
            partition: partition.clone(),
            stream,
            cutter,
            format,
            block_bytes,
            line: 1,
            is_verbatim: false,
        }
    }

    fn pass_header(&mut self) -> io::Result<()> {
        let (stream, mut skip) = (&mut self.stream, self.format.header_bytes);
        if skip == 0 && stream.arrival == Arrival::Growing {
            stream.fill(BOM.len().saturating_sub(stream.buffer.len()))?;
            // A writer that does not append leaves a hole where the file was truncated.
            while stream.buffer.first() == Some(&0) {
                stream.take(stream.buffer.iter().take_while(|&&byte| byte == 0).count());
                stream.fill(if stream.buffer.is_empty() { 256 << 10 } else { 0 })?;
            }
            skip = if stream.buffer.starts_with(BOM) { BOM.len() } else { 0 };
        }
        // Whatever was read ahead in detecting stays in the buffer.
        stream.fill(skip.saturating_sub(stream.buffer.len()) + usize::from(!stream.is_live()))?;
        stream.repair();
        self.line += count_lines(&stream.take(skip.min(stream.buffer.len())));
        Ok(())
    }

    fn go_to(&mut self, offset: TextOffset) -> io::Result<()> {
        if offset.is_verbatim {
            self.stream.offset = offset.bytes;
            self.stream.encoding = offset.encoding;
        }
        self.line = offset.line;
        self.cutter.resume(offset.cutter);
        self.stream.skip_to(offset.bytes)
    }

    /// Where the next block will begin.
    pub fn offset(&self) -> TextOffset {
        let encoding = self.stream.encoding;
        TextOffset {
            bytes: self.stream.offset,
            line: self.line,
            is_verbatim: self.is_verbatim && encoding != Guess::Windows1252,
            cutter: self.cutter.state(),
            encoding,
        }
    }

    /// How many bytes it has read and not handed on.
    pub fn leftover(&self) -> usize {
        self.stream.buffer.trim_ascii().len()
    }

    /// Whether the lack of a next block is final.
    pub fn has_ended(&self) -> bool {
        self.stream.has_ended
    }

    pub fn format(&self) -> &PartitionFormat {
        &self.format
    }

    /// The next block, which has about the wanted size unless a record is longer or a live input has less.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let block = self.cut_block()?;
        // Detection sees only the start of the text, and the first byte that is not ASCII may come later.
        if self.stream.encoding == Guess::Windows1252 {
            self.format.add_notes(&["Windows-1252 text"]);
        }
        Ok(block)
    }

    fn cut_block(&mut self) -> Result<Option<Block>> {
        let mut size = self.block_bytes;
        // The cutter never sees more than this, so no longer record can pass. Two bytes end a line.
        let longest = self.partition.input.request.input.max_record_size.as_usize() + 2;
        let mut is_first_try = true;

        loop {
            size = size.min(longest);
            let stream = &mut self.stream;
            // A live input may stay silent, so what it has already delivered is tried first.
            if !(stream.is_live() && is_first_try) {
                let wanted = size.saturating_sub(stream.buffer.len());
                stream.fill(wanted).map_err(|error| self.partition.error(None, error))?;
                stream.repair();
            }
            let seen = stream.buffer.len().min(size);
            let is_last = stream.has_ended && seen == stream.buffer.len();
            let cut = self.cutter.cut(&mut stream.buffer[..seen], is_last);
            match cut.map_err(|malformed| self.partition.error(Some(self.line), malformed))? {
                0 if is_last => return Ok(None),
                0 if seen == longest => return Err(too_long(&self.partition, self.line, Some(self))),
                0 if !is_first_try && self.stream.is_starved && seen == self.stream.buffer.len() => {
                    return Ok(None);
                }
                0 => size += if seen == size { size } else { 0 },
                length => return Ok(Some(self.take(length))),
            }
            is_first_try = false;
        }
    }

    fn take(&mut self, length: usize) -> Block {
        let block = Block::new(self.stream.take(length), self.line, Arc::clone(&self.format.layout));
        self.line += block.lines;

        block
    }
}

pub(crate) fn too_long(partition: &Partition, line: u64, reader: Option<&BlockReader>) -> Error {
    let limit = partition.input.request.input.max_record_size;
    let is_in_quotes = reader.is_some_and(|reader| {
        matches!(reader.format.layout.syntax, Syntax::Csv(_))
            && reader.stream.buffer.iter().take(limit.as_usize()).any(|&byte| byte == b'\n')
    });
    let problem = if is_in_quotes {
        format!("a quote opens here and is not closed within the limit of {limit}")
    } else {
        format!("the record is longer than the limit of {limit}")
    };
    partition.error(Some(line), problem + "; --max-record-size raises it")
}
