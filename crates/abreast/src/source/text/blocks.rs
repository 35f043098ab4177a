//! Cuts a partition's bytes into blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use abreast_format::detect::BOM;
use abreast_format::{Block, Cutter, Syntax, count_lines};

use super::buffer::{Arrival, SKIP_BYTES, TextBuffer};
use super::container::RandomAccess;
use super::decode::{Bytes, Decoded, decode};
use super::detection::detect;
use super::encoding::EncodingSoFar;
use super::offset::TextOffset;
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
    buffer: TextBuffer,
    cutter: Cutter,
    format: PartitionFormat,
    block_bytes: usize,
    /// The line on which the buffer starts.
    line: u64,
    /// Whether the text is the stored bytes themselves.
    is_verbatim: bool,
}

/// Adds the bytes that it reads to a job's progress.
struct CountingReader(Bytes, Progress);

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add_bytes(read))
    }
}

impl BlockReader {
    /// Reads until it knows how the partition is written. Returns `None` if the bytes are
    /// [growing](Arrival::Growing), and are still too few to tell.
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
            // A container is read out of order and not through `bytes`, so its text is counted instead.
            text = Box::new(CountingReader(text, progress.clone()));
        }
        let encoding = if is_utf8 { EncodingSoFar::Utf8 } else { EncodingSoFar::Ascii };
        let mut buffer = TextBuffer::new(text, input.arrival, encoding);
        let format = match input.format {
            Some(known) => Some(known),
            None => detect(partition, &mut buffer, container, notes)?,
        };
        let Some(format) = format else { return Ok(None) };
        buffer.has_cr_endings = format.has_cr_endings;
        // JSON is UTF-8 by definition, so other bytes in it are damage.
        if format.layout.syntax.table().is_none() {
            buffer.encoding = EncodingSoFar::Utf8;
        }
        let mut reader =
            BlockReader { is_verbatim, ..Self::at_start(partition, buffer, format, block_bytes) };
        match input.offset {
            Some(offset) => reader.skip_to(offset).map_err(unreadable)?,
            None => reader.skip_header().map_err(unreadable)?,
        }
        Ok(Some(reader))
    }

    /// Like [`open`](Self::open), for bytes that are not growing.
    pub fn open_complete(
        partition: &Partition,
        input: ByteInput,
        block_bytes: usize,
        progress: &Progress,
    ) -> Result<BlockReader> {
        let reader = Self::open(partition, input, block_bytes, progress)?;
        Ok(reader.expect("only growing bytes can be too few to detect their format"))
    }

    /// A reader for UTF-8 text that needs neither decoding nor detection.
    pub fn of_generated_text(
        partition: &Partition,
        text: Bytes,
        format: PartitionFormat,
        block_bytes: usize,
    ) -> Self {
        let buffer = TextBuffer::new(text, Arrival::Generated, EncodingSoFar::Utf8);
        Self::at_start(partition, buffer, format, block_bytes)
    }

    fn at_start(
        partition: &Partition,
        buffer: TextBuffer,
        format: PartitionFormat,
        block_bytes: usize,
    ) -> Self {
        let cutter = Cutter::new(&format.layout.syntax);
        BlockReader {
            partition: partition.clone(),
            buffer,
            cutter,
            format,
            block_bytes,
            line: 1,
            is_verbatim: false,
        }
    }

    fn skip_header(&mut self) -> io::Result<()> {
        let header_bytes = match self.format.header_bytes {
            0 if self.buffer.arrival == Arrival::Growing => self.bom_length_of_followed_file()?,
            known => known,
        };
        let buffer = &mut self.buffer;
        // One more byte shows whether the text ends with its header. A live input might never give that byte.
        let lookahead = usize::from(!buffer.is_live());
        buffer.fill(header_bytes.saturating_sub(buffer.bytes.len()) + lookahead)?;
        buffer.transcode();
        let header = buffer.take(header_bytes.min(buffer.bytes.len()));
        self.line += count_lines(&header);
        Ok(())
    }

    /// The later files of a followed path skip detection, so their byte order mark is found here.
    fn bom_length_of_followed_file(&mut self) -> io::Result<usize> {
        let buffer = &mut self.buffer;
        buffer.fill_to(BOM.len())?;
        // A writer that does not append leaves zero bytes where the file was truncated.
        while buffer.bytes.first() == Some(&0) {
            buffer.take(buffer.bytes.iter().take_while(|&&byte| byte == 0).count());
            buffer.fill(if buffer.bytes.is_empty() { SKIP_BYTES } else { 0 })?;
        }
        Ok(if buffer.bytes.starts_with(BOM) { BOM.len() } else { 0 })
    }

    fn skip_to(&mut self, offset: TextOffset) -> io::Result<()> {
        if offset.is_verbatim {
            self.buffer.offset = offset.bytes;
            self.buffer.encoding = offset.encoding;
        }
        self.line = offset.line;
        self.cutter.resume(offset.cutter);
        self.buffer.skip_to(offset.bytes)
    }

    /// Where the next block will begin.
    pub fn offset(&self) -> TextOffset {
        let encoding = self.buffer.encoding;
        TextOffset {
            bytes: self.buffer.offset,
            line: self.line,
            is_verbatim: self.is_verbatim && encoding != EncodingSoFar::Windows1252,
            cutter: self.cutter.state(),
            encoding,
        }
    }

    /// How many bytes have been read and are in no block yet, apart from white space around them.
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.bytes.trim_ascii().len()
    }

    /// Whether the text has ended, so that the lack of a next block is final.
    pub fn has_ended(&self) -> bool {
        self.buffer.has_ended
    }

    pub fn format(&self) -> &PartitionFormat {
        &self.format
    }

    /// The next block, which has about the wanted size unless a record is longer or a live input has less.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let block = self.cut_block()?;
        // Detection sees only the start of the text, and the first byte that is not ASCII may come later.
        if self.buffer.encoding == EncodingSoFar::Windows1252 {
            self.format.add_notes(&["Windows-1252 text"]);
        }
        Ok(block)
    }

    fn cut_block(&mut self) -> Result<Option<Block>> {
        // The cutter never sees more than this, so no longer record can pass. A line end has up to two bytes.
        let max_size = self.partition.input.request.input.max_record_size.as_usize() + 2;
        let mut size = self.block_bytes.min(max_size);
        let mut is_first_try = true;
        loop {
            let buffer = &mut self.buffer;
            // A live input may stay silent, so what it has already delivered is tried first.
            if !(buffer.is_live() && is_first_try) {
                buffer.fill_to(size).map_err(|error| self.partition.error(None, error))?;
                buffer.transcode();
            }
            let visible = buffer.bytes.len().min(size);
            let sees_whole_buffer = visible == buffer.bytes.len();
            let is_last = buffer.has_ended && sees_whole_buffer;
            let cut = self.cutter.cut(&mut buffer.bytes[..visible], is_last);
            match cut.map_err(|malformed| self.partition.error(Some(self.line), malformed))? {
                0 if is_last => return Ok(None),
                0 if visible == max_size => {
                    return Err(record_too_long(&self.partition, self.line, Some(self)));
                }
                0 if !is_first_try && self.buffer.is_caught_up && sees_whole_buffer => return Ok(None),
                0 if visible == size => size = (2 * size).min(max_size),
                0 => {}
                length => return Ok(Some(self.take_block(length))),
            }
            is_first_try = false;
        }
    }

    fn take_block(&mut self, length: usize) -> Block {
        let block = Block::new(self.buffer.take(length), self.line, Arc::clone(&self.format.layout));
        self.line += block.lines;
        block
    }
}

pub(super) fn record_too_long(partition: &Partition, line: u64, reader: Option<&BlockReader>) -> Error {
    let limit = partition.input.request.input.max_record_size;
    // A line end within a record of CSV must be in quotes.
    let is_in_quotes = reader.is_some_and(|reader| {
        matches!(reader.format.layout.syntax, Syntax::Csv(_))
            && reader.buffer.bytes.iter().take(limit.as_usize()).any(|&byte| byte == b'\n')
    });
    let problem = if is_in_quotes {
        format!("a quote opens here and is not closed within the limit of {limit}")
    } else {
        format!("the record is longer than the limit of {limit}")
    };
    partition.error(Some(line), problem + "; --max-record-size raises it")
}
