//! Reads one partition as blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use abreast_format::detect::{self, BOM, Detected, Hints, InputFormat, Sample};
use abreast_format::{Block, Cutter, Layout, Syntax, Types, count_lines};

use super::decode::{Decoded, decode};
use super::encoding::Guess;
use super::file::FileBytes;
use super::partition::Source;
use super::stream::Stream;
use super::{Container, Facts, Partition};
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

struct Counted<R>(R, Progress);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add_bytes(read))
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
        let unreadable = |error| partition.error(None, error);
        let Decoded { mut text, container, is_utf8, notes } =
            decode(partition, Box::new(Counted(bytes, progress.clone()))).map_err(unreadable)?;
        if container.is_some() {
            text = Box::new(Counted(text, progress.clone()));
        }
        let mut stream =
            Stream::new(text, partition.is_pipe(), if is_utf8 { Guess::Utf8 } else { Guess::Ascii });
        let facts = facts.map_or_else(|| detect(partition, &mut stream, container, notes), Ok)?;
        stream.has_cr_endings = facts.has_cr_endings;
        // JSON is UTF-8 by definition, so other bytes in it are damage.
        if facts.layout.syntax.table().is_none() {
            stream.encoding = Guess::Utf8;
        }
        // Whatever was read ahead in detecting stays in the buffer.
        stream
            .fill(facts.skip.saturating_sub(stream.buffer.len()) + usize::from(!stream.is_pipe))
            .map_err(unreadable)?;
        stream.repair();
        let line = 1 + count_lines(&stream.take(facts.skip.min(stream.buffer.len())));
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

    /// What has been unusual about the text since it was detected.
    pub fn later_note(&self) -> Option<&'static str> {
        (self.stream.encoding == Guess::Windows1252).then_some("Windows-1252 text")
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
                stream.repair();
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
        let block = Block::new(self.stream.take(length), self.line, Arc::clone(&self.facts.layout));
        self.line += block.lines;
        block
    }
}

/// What the start of each partition shows, if that is a file.
pub(crate) fn facts_of_files(partitions: &[Partition]) -> Result<Vec<Option<Facts>>> {
    let look = |partition| Ok(Reader::open_file(partition, None, &Progress::default())?.facts);
    partitions.iter().map(|partition| (!partition.is_pipe()).then(|| look(partition)).transpose()).collect()
}

fn detect(
    partition: &Partition,
    stream: &mut Stream,
    container: Option<Container>,
    mut notes: Vec<String>,
) -> Result<Facts> {
    let input = &partition.reading.input;
    let (format, delimiter, types) = match &container {
        None => {
            // Files named .jsonl often hold one array, so only the flag rules that out.
            let any_json = |format| if format == InputFormat::JsonLines { InputFormat::Json } else { format };
            (
                input.format.or_else(|| partition.format_by_extension().map(any_json)),
                input.delimiter,
                Types::None,
            )
        }
        Some(Container::Workbook) => (Some(InputFormat::Csv), Some(b','), Types::Unquoted),
        Some(Container::Parquet(columns)) => {
            let times = columns.iter().filter(|(_, column)| column.is_time()).map(|(name, _)| name.clone());
            (Some(InputFormat::JsonLines), None, Types::Times(times.collect()))
        }
    };
    let hints =
        Hints { format, delimiter, no_header: input.no_header, fields: partition.reading.fields.clone() };
    let longest = input.max_record_size.as_usize().max(4 << 20);
    loop {
        stream.fill(stream.buffer.len().max(SAMPLE_BYTES)).map_err(|error| partition.error(None, error))?;
        let sample = Sample { is_whole: stream.has_ended, is_pipe: stream.is_pipe };
        if (!sample.is_whole && BOM.starts_with(&stream.buffer))
            || (container.is_none() && !stream.detect_endings())
        {
            continue;
        }
        if format == Some(InputFormat::Csv) || !matches!(stream.buffer.trim_ascii_start(), [b'{' | b'[', ..])
        {
            stream.repair();
        }
        let text = stream.buffer.strip_prefix(BOM).unwrap_or(&stream.buffer);
        match detect::detect(text, sample, &hints).map_err(|invalid| partition.error(None, invalid))? {
            Some(Detected { syntax, skip, notes: of_syntax }) => {
                let (skip, has_cr_endings) = (stream.buffer.len() - text.len() + skip, stream.has_cr_endings);
                notes.extend(has_cr_endings.then(|| "carriage returns as line ends".to_owned()));
                notes.extend(of_syntax);
                notes.extend(
                    partition
                        .fields_in_path()
                        .map(|name| format!("no field from the directories named '{name}=…'")),
                );
                let layout = Arc::new(Layout { syntax, times: partition.reading.times.clone(), types });
                return Ok(Facts { layout, notes, first_time: None, container, has_cr_endings, skip });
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
