//! Reads one partition as blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use abreast_format::detect::{self, BOM, Detected, Hints, InputFormat, Sample};
use abreast_format::{Block, Cutter, Layout, Syntax, count_lines};

use super::file::FileBytes;
use super::partition::Source;
use super::{Facts, Partition};
use crate::Progress;
use crate::error::{Error, Result};

/// How much is read at a time while detecting.
const SAMPLE_BYTES: usize = 16 << 10;

pub(crate) struct Reader {
    partition: Partition,
    stream: Stream,
    cutter: Cutter,
    facts: Facts,
    /// The line on which the buffer starts.
    line: u64,
}

/// Text, and what has been read of it but not yet handed on.
struct Stream {
    text: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    is_pipe: bool,
    has_ended: bool,
}

struct Counted<R>(R, Progress);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add_bytes(read))
    }
}

impl Stream {
    /// Reads `wanted` more bytes of a file, or as many of them as a pipe has ready.
    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let (mut filled, full) = (self.buffer.len(), self.buffer.len() + wanted);
        self.buffer.reserve_exact(wanted);
        self.buffer.resize(full, 0);
        while filled < full && !self.has_ended {
            match self.text.read(&mut self.buffer[filled..]) {
                Ok(read) => (filled, self.has_ended) = (filled + read, read == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            }
            if self.is_pipe {
                break;
            }
        }
        self.buffer.truncate(filled);
        Ok(())
    }
}

impl Reader {
    /// Opens a regular file. With the `facts` of an earlier reading, nothing is detected again.
    pub fn open_file(partition: &Partition, facts: Option<Facts>, progress: &Progress) -> Result<Reader> {
        let (Source::File { length, stays_open }, Some(identity)) = (&partition.source, &partition.identity)
        else {
            unreachable!("pipes are opened by their own threads");
        };
        Self::new(partition, FileBytes::new(&partition.path, identity, *length, *stays_open), facts, progress)
    }

    pub(super) fn new(
        partition: &Partition,
        bytes: impl Read + Send + 'static,
        facts: Option<Facts>,
        progress: &Progress,
    ) -> Result<Reader> {
        let text = Box::new(Counted(bytes, progress.clone()));
        let mut stream = Stream { text, buffer: Vec::new(), is_pipe: partition.is_pipe(), has_ended: false };
        let facts = facts.map_or_else(|| detect(partition, &mut stream), Ok)?;
        // Whatever was read ahead in detecting stays in the buffer.
        stream
            .fill(facts.skip.saturating_sub(stream.buffer.len()))
            .map_err(|error| partition.error(None, error))?;
        let skipped = facts.skip.min(stream.buffer.len());
        let line = 1 + count_lines(&stream.buffer[..skipped]);
        stream.buffer.drain(..skipped);
        Ok(Reader {
            partition: partition.clone(),
            stream,
            cutter: Cutter::new(&facts.layout.syntax),
            facts,
            line,
        })
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// The next block, of about `size` bytes unless a record is longer or a pipe has less.
    pub fn next_block(&mut self, mut size: usize) -> Result<Option<Block>> {
        // The cutter never sees more than this, so no longer record can pass. Two bytes end a line.
        let longest = self.partition.reading.input.max_record_size.as_usize() + 2;
        let mut is_first_try = true;
        loop {
            size = size.min(longest);
            let stream = &mut self.stream;
            // A pipe may stay silent, so what it has already delivered is tried first.
            if !(stream.is_pipe && is_first_try) {
                let wanted = size.saturating_sub(stream.buffer.len());
                stream.fill(wanted).map_err(|error| self.partition.error(None, error))?;
            }
            let seen = stream.buffer.len().min(size);
            let is_last = stream.has_ended && seen == stream.buffer.len();
            let cut = self.cutter.cut(&mut stream.buffer[..seen], is_last);
            match cut.map_err(|malformed| self.partition.error(Some(self.line), malformed))? {
                0 if is_last => return Ok(None),
                0 if seen == longest => return Err(too_long(&self.partition, self.line, Some(self))),
                0 => size += if seen == size { size } else { 0 },
                length => return Ok(Some(self.take(length))),
            }
            is_first_try = false;
        }
    }

    fn take(&mut self, length: usize) -> Block {
        let rest = self.stream.buffer.split_off(length);
        let mut bytes = std::mem::replace(&mut self.stream.buffer, rest);
        if bytes.len() < bytes.capacity() / 2 {
            bytes = bytes.as_slice().to_vec();
        }
        let block = Block::new(bytes, self.line, Arc::clone(&self.facts.layout));
        self.line += block.lines;
        block
    }
}

fn detect(partition: &Partition, stream: &mut Stream) -> Result<Facts> {
    let input = &partition.reading.input;
    let by_extension = || InputFormat::from_extension(partition.path.extension()?.to_str()?);
    let hints = Hints {
        format: input.format.or_else(by_extension),
        delimiter: input.delimiter,
        no_header: input.no_header,
        fields: partition.reading.fields.clone(),
    };
    let longest = input.max_record_size.as_usize().max(4 << 20);
    loop {
        stream.fill(stream.buffer.len().max(SAMPLE_BYTES)).map_err(|error| partition.error(None, error))?;
        let sample = Sample { is_whole: stream.has_ended, is_pipe: stream.is_pipe };
        if !sample.is_whole && BOM.starts_with(&stream.buffer) {
            continue;
        }
        let text = stream.buffer.strip_prefix(BOM).unwrap_or(&stream.buffer);
        match detect::detect(text, sample, &hints).map_err(|invalid| partition.error(None, invalid))? {
            Some(Detected { syntax, skip, notes }) => {
                let layout = Arc::new(Layout { syntax, times: partition.reading.times.clone() });
                return Ok(Facts {
                    layout,
                    notes,
                    first_time: None,
                    skip: stream.buffer.len() - text.len() + skip,
                });
            }
            None if stream.buffer.len() > longest => return Err(too_long(partition, 1, None)),
            None => {}
        }
    }
}

fn too_long(partition: &Partition, line: u64, reader: Option<&Reader>) -> Error {
    let limit = partition.reading.input.max_record_size;
    let is_in_quotes = reader.is_some_and(|reader| {
        matches!(reader.facts.layout.syntax, Syntax::Csv(_))
            && reader.stream.buffer.iter().take(limit.as_usize()).any(|&byte| byte == b'\n')
    });
    let problem = if is_in_quotes {
        format!("a quote opens here and is not closed within the limit of {limit}")
    } else {
        format!("the record is longer than the limit of {limit}")
    };
    partition.error(Some(line), problem + "; --max-record-size raises it")
}
