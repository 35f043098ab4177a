//! Where a join's rows are written: one stream, a directory with a file for each kind, a publisher or a collector.
//!
//! A Parquet file is of no use until it is closed, and cannot be cut back to a checkpoint. So with a state
//! its rows are staged there, and converted when the run ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use abreast_convert::{ColumnType, ParquetWriter};
use abreast_format::join::{Encoder, NumberedRow, OutputFormat, Stream, Style};

use super::columns::Columns;
use super::output::Encoding;
use super::piece::Piece;
use crate::connect::Publisher;
use crate::embed::Collector;
use crate::error::{Error, Result};
use crate::input::Partitions;
use crate::live::Overseer;
use crate::out_dir::OutFiles;
use crate::publish;
use crate::state::Outputs;
use crate::storage::{Unsynced, at};

pub(crate) enum Destination<'a> {
    Writer(&'a mut (dyn Write + Send)),
    Directory(&'a Path),
    Publisher(&'a dyn Publisher),
    Collector(&'a mut dyn Collector),
}

impl<'a> Destination<'a> {
    pub fn directory(&self) -> Option<&'a Path> {
        if let Destination::Directory(directory) = self { Some(directory) } else { None }
    }

    pub fn publisher(&self) -> Option<&'a dyn Publisher> {
        if let Destination::Publisher(publisher) = self { Some(*publisher) } else { None }
    }

    /// The same destination, for no longer than the job's other parts live.
    pub fn reborrow(&mut self) -> Destination<'_> {
        match self {
            Destination::Writer(writer) => Destination::Writer(&mut **writer),
            Destination::Directory(directory) => Destination::Directory(directory),
            Destination::Publisher(publisher) => Destination::Publisher(*publisher),
            Destination::Collector(collector) => Destination::Collector(&mut **collector),
        }
    }
}

pub(super) enum Sink<'a> {
    Writer(&'a mut (dyn Write + Send)),
    Directory(Box<Directory>),
    Publisher(&'a dyn Publisher),
    Collector(&'a mut dyn Collector),
}

pub(super) struct Directory {
    files: OutFiles,
    staged: Option<OutFiles>,
    parquet: [Option<ParquetWriter>; Stream::COUNT],
}

/// Every file of rows that a run, in any format, can write.
fn own_names() -> Vec<String> {
    let styles = OutputFormat::ALL.iter().map(|&format| Style::by_kind(format));
    styles.flat_map(Style::files).map(|(_, name)| name).collect()
}

impl<'a> Sink<'a> {
    /// Fails if writing would destroy an input.
    pub fn new(destination: Destination<'a>, overseer: &Overseer, inputs: &Partitions) -> Result<Self> {
        let directory = match destination {
            Destination::Writer(writer) => return Ok(Sink::Writer(writer)),
            Destination::Publisher(publisher) => return Ok(Sink::Publisher(publisher)),
            Destination::Collector(collector) => {
                collector.begin(inputs.iter().map(|partition| partition.name.clone()).collect());
                return Ok(Sink::Collector(collector));
            }
            Destination::Directory(directory) => directory,
        };
        let (storage, store) = (overseer.storage(), overseer.store.as_ref());
        let files = OutFiles::new(&storage, directory, own_names(), store.map(|store| store.kept().files));
        let staged = store
            .map(|store| OutFiles::new(&storage, &store.staging(), own_names(), Some(store.kept().staged)));
        files.protect(inputs)?;
        Ok(Sink::Directory(Box::new(Directory { files, staged, parquet: Default::default() })))
    }

    pub fn write(&mut self, pieces: &[Arc<Piece>], encoding: Option<&Encoding>, style: Style) -> Result<()> {
        for (stream, name) in style.files() {
            let mut parts =
                pieces.iter().map(|piece| &piece.streams[stream.index()]).filter(|bytes| !bytes.is_empty());
            match self {
                Sink::Writer(writer) => {
                    let written =
                        parts.try_for_each(|bytes| writer.write_all(bytes)).and_then(|()| writer.flush());
                    written.map_err(|cause| Error::output("the output", &cause))?;
                }
                Sink::Directory(directory) => {
                    parts.try_for_each(|bytes| directory.append((stream, &name), bytes, encoding, style))?;
                }
                Sink::Publisher(publisher) => {
                    parts.try_for_each(|frames| publish::send(*publisher, stream.kind().name(), frames))?;
                }
                Sink::Collector(collector) => parts
                    .flat_map(|bytes| NumberedRow::read_all(stream.kind(), bytes))
                    .for_each(|row| collector.take(row)),
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        if let Sink::Publisher(publisher) = self { publisher.flush() } else { Ok(()) }
    }

    /// Leaves in a directory only the rows that are this run's.
    pub fn begin(&mut self) -> Result<()> {
        if let Sink::Directory(directory) = self { directory.files.begin().map(drop) } else { Ok(()) }
    }

    /// Closes the files. With `makes_all`, it writes those that exist even without rows.
    pub fn finish(&mut self, encoding: &Encoding, style: Style, makes_all: bool) -> Result<()> {
        self.begin().and_then(|()| self.flush())?;
        let Sink::Directory(directory) = self else { return Ok(()) };
        for (stream, name) in style.files() {
            if stream.always_exists() && makes_all {
                directory.append((stream, &name), &[], Some(encoding), style)?;
            }
            if style.format == OutputFormat::Parquet {
                directory.close_parquet((stream, &name), encoding)?;
            }
        }
        Ok(())
    }

    /// Hands a checkpoint all that has been written. Until it `is_final`, Parquet counts only as staged.
    pub fn secure(&mut self, format: Option<OutputFormat>, is_final: bool) -> Result<(Outputs, Unsynced)> {
        let (mut outputs, mut unsynced) = (Outputs::default(), Unsynced::default());
        self.flush()?;
        if let Sink::Directory(directory) = self {
            match directory.staged.as_mut().filter(|_| format == Some(OutputFormat::Parquet) && !is_final) {
                Some(staged) => outputs.staged = staged.secure(&mut unsynced)?,
                None => outputs.files = directory.files.secure(&mut unsynced)?,
            }
        }
        Ok((outputs, unsynced))
    }

    /// Call it once a final checkpoint no longer counts on the staged rows.
    pub fn discard_staged(&mut self) -> Result<()> {
        let Sink::Directory(directory) = self else { return Ok(()) };
        directory.staged.iter_mut().try_for_each(OutFiles::discard)
    }
}

impl Directory {
    fn append(
        &mut self,
        (stream, name): (Stream, &str),
        bytes: &[u8],
        encoding: Option<&Encoding>,
        style: Style,
    ) -> Result<()> {
        let header =
            || style.header_line(&Encoder::header(encoding.map(|encoding| &encoding.encoder), stream));
        match (style.format, &mut self.staged) {
            (OutputFormat::Parquet, Some(staged)) => staged.file(name, Vec::new)?.append(bytes),
            (OutputFormat::Parquet, None) => self.write_parquet((stream, name), bytes, encoding),
            (OutputFormat::Csv, _) => self.files.file(name, header)?.append(bytes),
            _ => self.files.file(name, Vec::new)?.append(bytes),
        }
    }

    fn write_parquet(
        &mut self,
        (stream, name): (Stream, &str),
        bytes: &[u8],
        encoding: Option<&Encoding>,
    ) -> Result<()> {
        let path = self.files.directory.join(name);
        let writer = match &mut self.parquet[stream.index()] {
            Some(writer) => writer,
            slot => slot.insert(at(
                &path,
                parquet_writer(self.files.file(name, Vec::new)?.handle()?, stream, encoding),
            )?),
        };
        at(&path, writer.write(bytes))
    }

    fn close_parquet(&mut self, (stream, name): (Stream, &str), encoding: &Encoding) -> Result<()> {
        if let Some(staged) = &mut self.staged
            && staged.begin()?.contains_key(name)
        {
            let (path, mut chunk) = (staged.directory.join(name), vec![0; 1 << 20]);
            let mut rows = at(&path, File::open(&path))?;
            loop {
                let read = at(&path, rows.read(&mut chunk))?;
                self.write_parquet((stream, name), &chunk[..read], Some(encoding))?;
                if read == 0 {
                    break;
                }
            }
        }
        let Some(writer) = self.parquet[stream.index()].take() else { return Ok(()) };
        at(&self.files.directory.join(name), writer.finish())?;
        self.files.file(name, Vec::new)?.measure()
    }
}

fn parquet_writer(file: File, stream: Stream, encoding: Option<&Encoding>) -> io::Result<ParquetWriter> {
    let (header, no_columns) =
        (Encoder::header(encoding.map(|encoding| &encoding.encoder), stream), Columns::default());
    let types = encoding.map_or(&no_columns, |encoding| &encoding.columns);
    let mut columns: Vec<_> =
        header.into_iter().map(|(name, content)| (name, types.column_type(content))).collect();
    // An empty input has no columns, and other programs refuse a file that has none.
    columns.extend(columns.is_empty().then(|| ("empty".to_owned(), ColumnType::text())));
    ParquetWriter::new(file, &columns)
}
