//! Hands a join's encoded rows to its sink: one file or one stream for each kind of row.

use std::sync::Arc;

use abreast_format::join::{Encoder, OutputFormat, Stream, Style};

use super::Encoding;
use super::columns::Columns;
use super::piece::Piece;
use crate::base::convert::ColumnType;
use crate::base::error::Result;
use crate::sink::{RowDirectory, Sink};

/// Every file of rows that a join can write, in any format.
pub(crate) fn file_names() -> Vec<String> {
    let styles = OutputFormat::ALL.iter().map(|&format| Style::by_kind(format));
    styles.flat_map(Style::files).map(|(_, name)| name).collect()
}

/// `encoding` is `None` while only rejected rows have been written, which need none.
pub(crate) fn write_pieces(
    sink: &mut Sink<'_>,
    pieces: &[Arc<Piece>],
    encoding: Option<&Encoding>,
    style: Style,
) -> Result<()> {
    for (stream, name) in style.files() {
        let file = RowFile { stream, name: &name, encoding, style };
        for rows in pieces.iter().map(|piece| &piece.streams[stream.index()]).filter(|rows| !rows.is_empty())
        {
            if let Some(directory) = &mut sink.directory {
                file.append(directory, rows)?;
            }
            if let Some(row_stream) = &mut sink.stream {
                row_stream.write(stream.kind().name(), rows)?;
            }
        }
    }
    sink.stream.as_mut().map_or(Ok(()), |row_stream| row_stream.end_batch())
}

/// With `makes_empty_files`, it also makes the files that exist even when they have no rows.
pub(crate) fn close_files(
    sink: &mut Sink<'_>,
    encoding: &Encoding,
    style: Style,
    makes_empty_files: bool,
) -> Result<()> {
    let Some(directory) = &mut sink.directory else { return Ok(()) };
    for (stream, name) in style.files() {
        let file = RowFile { stream, name: &name, encoding: Some(encoding), style };
        if stream.always_exists() && makes_empty_files {
            file.append(directory, &[])?;
        }
        if style.format == OutputFormat::Parquet {
            directory.close_parquet(&name, || file.parquet_columns())?;
        }
    }
    Ok(())
}

/// The file for one kind of row.
struct RowFile<'a> {
    stream: Stream,
    name: &'a str,
    encoding: Option<&'a Encoding>,
    style: Style,
}

impl RowFile<'_> {
    fn append(&self, directory: &mut RowDirectory, rows: &[u8]) -> Result<()> {
        let encoder = self.encoding.map(|encoding| &encoding.encoder);
        let csv_header = || self.style.header_line(&Encoder::header(encoder, self.stream));
        match self.style.format {
            OutputFormat::Parquet => directory.append_parquet(self.name, || self.parquet_columns(), rows),
            OutputFormat::Csv => directory.append_text(self.name, csv_header, rows),
            _ => directory.append_text(self.name, Vec::new, rows),
        }
    }

    fn parquet_columns(&self) -> Vec<(String, ColumnType)> {
        let no_columns = Columns::default();
        let types = self.encoding.map_or(&no_columns, |encoding| &encoding.columns);
        let header = Encoder::header(self.encoding.map(|encoding| &encoding.encoder), self.stream);
        header.into_iter().map(|(name, content)| (name, types.column_type(content))).collect()
    }
}
