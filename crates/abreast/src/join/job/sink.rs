//! Where a join's rows are written: one stream, or a directory with a file for each kind.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abreast_convert::{ColumnType, ParquetWriter};
use abreast_format::join::{Encoder, OutputFormat, Stream, Style};

use super::columns::Columns;
use super::output::Encoding;
use super::piece::Piece;
use crate::error::{Error, Result};
use crate::input::Partition;
use crate::out_dir::{self, SUMMARY, check_file, protect_inputs};

pub(super) enum Destination<'a> {
    Writer(&'a mut (dyn Write + Send)),
    Directory(&'a Path),
}

impl Destination<'_> {
    pub fn directory(&self) -> Option<&Path> {
        if let Destination::Directory(directory) = self { Some(directory) } else { None }
    }

    /// The same destination, for no longer than the job's other parts live.
    pub fn reborrow(&mut self) -> Destination<'_> {
        match self {
            Destination::Writer(writer) => Destination::Writer(&mut **writer),
            Destination::Directory(directory) => Destination::Directory(directory),
        }
    }
}

enum OpenFile {
    Text(File),
    Parquet(Box<ParquetWriter>),
}

impl OpenFile {
    fn create(path: &Path, stream: Stream, encoding: Option<&Encoding>, style: Style) -> io::Result<Self> {
        let (mut file, header) =
            (File::create(path)?, Encoder::header(encoding.map(|encoding| &encoding.encoder), stream));
        match style.format {
            OutputFormat::Csv => file.write_all(&style.header_line(&header))?,
            OutputFormat::Parquet => {
                let no_columns = Columns::default();
                let types = encoding.map_or(&no_columns, |encoding| &encoding.columns);
                let mut columns: Vec<_> =
                    header.into_iter().map(|(name, content)| (name, types.column_type(content))).collect();
                // An empty input has no columns, and other programs refuse a file that has none.
                columns.extend(columns.is_empty().then(|| ("empty".to_owned(), ColumnType::text())));
                return Ok(OpenFile::Parquet(Box::new(ParquetWriter::new(file, &columns)?)));
            }
            _ => {}
        }
        Ok(OpenFile::Text(file))
    }
}

pub(super) struct Sink<'a> {
    destination: Destination<'a>,
    files: [Option<OpenFile>; Stream::COUNT],
    /// An earlier run's files stay until there is something to put in their place.
    has_cleared: bool,
}

/// Every file that a run, in any format, can write into a directory.
fn own_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let styles = OutputFormat::ALL.iter().map(|&format| Style::by_kind(format));
    let rows = styles.flat_map(Style::files).map(|(_, name)| name);
    [SUMMARY.to_owned()].into_iter().chain(rows).map(|name| directory.join(name))
}

/// Standard output may be a file that already has the rows, and must not be emptied.
fn write_summary(path: &Path, summary: &str) -> io::Result<()> {
    let is_stream = ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == *stream);
    File::options()
        .create(true)
        .write(true)
        .append(is_stream)
        .truncate(!is_stream)
        .open(path)?
        .write_all(summary.as_bytes())
}

impl<'a> Sink<'a> {
    /// Fails if writing would destroy an input.
    pub fn new(
        destination: Destination<'a>,
        summary_file: Option<&Path>,
        inputs: &[Partition],
    ) -> Result<Self> {
        let out = destination.directory();
        summary_file.map_or(Ok(()), |path| check_file("--summary", path, out, inputs))?;
        out.into_iter().flat_map(own_files).try_for_each(|path| protect_inputs("--out", &path, inputs))?;
        Ok(Sink { destination, files: Default::default(), has_cleared: false })
    }

    pub fn directory(&self) -> Option<&Path> {
        self.destination.directory()
    }

    pub fn write(&mut self, pieces: &[Arc<Piece>], encoding: Option<&Encoding>, style: Style) -> Result<()> {
        for (stream, name) in style.files() {
            let mut parts =
                pieces.iter().map(|piece| &piece.streams[stream.index()]).filter(|bytes| !bytes.is_empty());
            match &mut self.destination {
                Destination::Writer(writer) => {
                    let written =
                        parts.try_for_each(|bytes| writer.write_all(bytes)).and_then(|()| writer.flush());
                    written.map_err(|cause| Error::output("the output", &cause))?;
                }
                Destination::Directory(directory) => {
                    let path = directory.join(name);
                    parts.try_for_each(|bytes| self.append(stream, &path, bytes, encoding, style))?;
                }
            }
        }
        Ok(())
    }

    fn append(
        &mut self,
        stream: Stream,
        path: &Path,
        bytes: &[u8],
        encoding: Option<&Encoding>,
        style: Style,
    ) -> Result<()> {
        self.clear()?;
        let write = |slot: &mut Option<OpenFile>| {
            let file = match slot {
                Some(file) => file,
                None => slot.insert(OpenFile::create(path, stream, encoding, style)?),
            };
            match file {
                OpenFile::Text(file) => file.write_all(bytes),
                OpenFile::Parquet(writer) => writer.write(bytes),
            }
        };
        write(&mut self.files[stream.index()]).map_err(|cause| Error::output(path.display(), &cause))
    }

    fn clear(&mut self) -> Result<()> {
        let (Destination::Directory(directory), false) = (&self.destination, self.has_cleared) else {
            return Ok(());
        };
        out_dir::clear(directory, own_files(directory))?;
        self.has_cleared = true;
        Ok(())
    }

    /// Writes the files that exist even without rows, and the summary.
    pub fn finish(
        &mut self,
        encoding: &Encoding,
        style: Style,
        summary: &str,
        summary_file: Option<&Path>,
    ) -> Result<()> {
        let mut summaries = Vec::from_iter(summary_file.map(Path::to_owned));
        if let Destination::Directory(directory) = self.destination {
            for (stream, name) in style.files() {
                let path = directory.join(name);
                if stream.always_exists() {
                    self.append(stream, &path, &[], Some(encoding), style)?;
                }
                if let Some(OpenFile::Parquet(writer)) = self.files[stream.index()].take() {
                    writer.finish().map_err(|cause| Error::output(path.display(), &cause))?;
                }
            }
            summaries.push(directory.join(SUMMARY));
        }
        summaries.iter().try_for_each(|path| {
            write_summary(path, summary).map_err(|cause| Error::output(path.display(), &cause))
        })
    }
}
