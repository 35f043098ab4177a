//! Reads one partition as blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use abreast_format::detect::BOM;
use abreast_format::{Block, Cutter, Syntax, count_lines};

use super::bookmark::{Bookmark, Passage, Place};
use super::decode::{Bytes, Decoded, decode};
use super::detection::detect;
use super::encoding::Guess;
use super::file::FileBytes;
use super::mark::{Marking, SharedMark};
use super::stream::Stream;
use super::{Container, Facts, Mark, Opened, Partition, Partitions, Source, table_layout};
use crate::Progress;
use crate::error::{Error, Result};

pub(crate) struct Reader {
    partition: Partition,
    stream: Stream,
    cutter: Cutter,
    facts: Facts,
    /// The line on which the buffer starts.
    line: u64,
    is_verbatim: bool,
    /// Where the last block began.
    block_start: Option<Place>,
    mark: Option<SharedMark>,
}

/// What is known of a partition before it is read.
#[derive(Default)]
pub(super) struct Start {
    /// With these, nothing is detected again.
    pub facts: Option<Facts>,
    /// Where to go on. The bytes then begin at its [`start`](Place::start).
    pub place: Option<Place>,
    /// Where to note what is read.
    pub mark: Option<SharedMark>,
}

/// What one reading of a partition is for.
#[derive(Clone, Copy, Default)]
pub(super) struct Pass {
    /// Whether it tells the [`passage`](Reader::passage) of each block.
    pub keeps_mark: bool,
    pub is_last: bool,
}

struct Counted<R>(R, Progress);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add_bytes(read))
    }
}

impl Reader {
    /// Opens a regular file or a table, where an earlier run left off if one did.
    pub fn open_file(partition: &Partition, facts: Option<Facts>, progress: &Progress) -> Result<Reader> {
        Self::open(partition, facts, Pass::default(), progress)
    }

    pub(super) fn open(
        partition: &Partition,
        facts: Option<Facts>,
        Pass { keeps_mark, is_last }: Pass,
        progress: &Progress,
    ) -> Result<Reader> {
        if let Source::Table(table) = &partition.source {
            let opened = table.open(is_last).map_err(|error| partition.error(None, error))?;
            return Ok(Self::of_table(partition, opened, facts));
        }
        let (&Source::File { stamp, stays_open }, Some(identity)) = (&partition.source, &partition.identity)
        else {
            unreachable!("live inputs have their own ways in");
        };
        let (bookmark, identity) = (partition.bookmark(), identity.clone());
        let place = bookmark.map(|bookmark| bookmark.place);
        let range = place.map_or(0, |place| place.start())..stamp.length;
        let bytes = FileBytes::new(&partition.path, &identity, range, stays_open);
        let mark = keeps_mark
            .then(|| SharedMark::new(Mark::continued(bookmark.map(|each| &each.file), identity, stamp)));
        Ok(Self::new(partition, bytes, Start { facts, place, mark }, progress)?
            .expect("only a followed file starves"))
    }

    fn of_table(partition: &Partition, opened: Opened, facts: Option<Facts>) -> Reader {
        let Opened { text, columns, time_fields } = opened;
        let facts = facts.unwrap_or_else(|| Facts {
            container: columns.map(Container::Parquet),
            ..Facts::of_layout(table_layout(partition.reading.times.clone(), time_fields))
        });
        let (stream, cutter) = (Stream::new(text, partition, Guess::Utf8), Cutter::new(&facts.layout.syntax));
        let partition = partition.clone();
        Reader {
            partition,
            stream,
            cutter,
            facts,
            line: 1,
            is_verbatim: false,
            block_start: None,
            mark: None,
        }
    }

    /// `None` if a followed file has too little as yet to tell how it is written.
    pub(super) fn new(
        partition: &Partition,
        bytes: impl Read + Send + 'static,
        Start { facts, place, mark }: Start,
        progress: &Progress,
    ) -> Result<Option<Reader>> {
        let (unreadable, position) =
            (|error| partition.error(None, error), place.map_or(0, |place| place.start()));
        let bytes: Bytes = match mark.clone() {
            Some(mark) => Box::new(Counted(Marking { bytes, position, mark }, progress.clone())),
            None => Box::new(Counted(bytes, progress.clone())),
        };
        let decoded = match place.filter(|place| place.is_verbatim) {
            Some(_) => Ok(Decoded {
                text: bytes,
                container: None,
                is_utf8: false,
                is_verbatim: true,
                notes: Vec::new(),
            }),
            None => decode(partition, bytes, mark.is_some()),
        };
        let Decoded { mut text, container, is_utf8, is_verbatim, notes } = match decoded {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && partition.is_followed() => {
                return Ok(None);
            }
            decoded => decoded.map_err(unreadable)?,
        };
        if container.is_some() {
            text = Box::new(Counted(text, progress.clone()));
        }
        let mut stream = Stream::new(text, partition, if is_utf8 { Guess::Utf8 } else { Guess::Ascii });
        let Some(facts) = facts
            .map_or_else(|| detect(partition, &mut stream, container, notes), |facts| Ok(Some(facts)))?
        else {
            return Ok(None);
        };
        stream.has_cr_endings = facts.has_cr_endings;
        // JSON is UTF-8 by definition, so other bytes in it are damage.
        if facts.layout.syntax.table().is_none() {
            stream.encoding = Guess::Utf8;
        }
        let (partition, cutter) = (partition.clone(), Cutter::new(&facts.layout.syntax));
        let mut reader =
            Reader { partition, stream, cutter, facts, line: 1, is_verbatim, block_start: None, mark };
        match place {
            Some(place) => reader.go_to(place),
            None => reader.pass_header(),
        }
        .map_err(unreadable)?;
        Ok(Some(reader))
    }

    fn pass_header(&mut self) -> io::Result<()> {
        let (stream, mut skip) = (&mut self.stream, self.facts.skip);
        if skip == 0 && self.partition.is_followed() {
            stream.fill(BOM.len().saturating_sub(stream.buffer.len()))?;
            // A writer that does not append leaves a hole where the file was truncated.
            while stream.buffer.first() == Some(&0) {
                stream.take(stream.buffer.iter().take_while(|&&byte| byte == 0).count());
                stream.fill(if stream.buffer.is_empty() { 256 << 10 } else { 0 })?;
            }
            skip = if stream.buffer.starts_with(BOM) { BOM.len() } else { 0 };
        }
        // Whatever was read ahead in detecting stays in the buffer.
        stream.fill(skip.saturating_sub(stream.buffer.len()) + usize::from(!stream.is_live))?;
        stream.repair();
        self.line += count_lines(&stream.take(skip.min(stream.buffer.len())));
        Ok(())
    }

    fn go_to(&mut self, place: Place) -> io::Result<()> {
        if place.is_verbatim {
            (self.stream.offset, self.stream.encoding) = (place.offset, place.encoding);
        }
        self.line = place.line;
        self.cutter.resume(place.cutter);
        self.stream.skip_to(place.offset)
    }

    fn place(&self) -> Place {
        let Stream { offset, encoding, .. } = self.stream;
        let is_verbatim = self.is_verbatim && encoding != Guess::Windows1252;
        Place { offset, line: self.line, is_verbatim, cutter: self.cutter.state(), encoding }
    }

    /// Where the last block lies, or the end, if a mark is kept.
    pub(super) fn passage(&self) -> Option<Passage> {
        let to = Bookmark { file: self.mark.as_ref()?.get().clone(), place: self.place() };
        Some(Passage { from: self.block_start?, to, is_in_new_file: false })
    }

    /// How many bytes it has read and not handed on.
    pub fn leftover(&self) -> usize {
        self.stream.buffer.trim_ascii().len()
    }

    /// Whether the lack of a next block is final.
    pub fn has_ended(&self) -> bool {
        self.stream.has_ended
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// What has been unusual about the text since it was detected.
    pub fn later_note(&self) -> Option<&'static str> {
        (self.stream.encoding == Guess::Windows1252).then_some("Windows-1252 text")
    }

    /// The next block, of about `size` bytes unless a record is longer or a live input has less.
    pub fn next_block(&mut self, mut size: usize) -> Result<Option<Block>> {
        // The cutter never sees more than this, so no longer record can pass. Two bytes end a line.
        let longest = self.partition.reading.input.max_record_size.as_usize() + 2;
        let mut is_first_try = true;
        self.block_start = self.mark.is_some().then(|| self.place());
        loop {
            size = size.min(longest);
            let stream = &mut self.stream;
            // A live input may stay silent, so what it has already delivered is tried first.
            if !(stream.is_live && is_first_try) {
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
        let block = Block::new(self.stream.take(length), self.line, Arc::clone(&self.facts.layout));
        self.line += block.lines;
        self.mark.iter().for_each(|mark| mark.get().has_records = true);
        block
    }
}

/// What the start of each partition shows, if that is a file or an earlier run has seen it.
pub(crate) fn facts_of_files(partitions: &Partitions) -> Result<Vec<Option<Facts>>> {
    let look = |partition: &Partition| match partition.known_facts() {
        None if partition.is_file() => {
            Ok(Some(Reader::open_file(partition, None, &Progress::default())?.facts))
        }
        known => Ok(known),
    };
    partitions.iter().map(look).collect()
}

pub(super) fn too_long(partition: &Partition, line: u64, reader: Option<&Reader>) -> Error {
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
