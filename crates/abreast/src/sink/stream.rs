//! A destination that takes rows as they come, instead of as files.

use std::io::Write;

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::source::Partitions;

/// The form in which a job has to encode its rows for a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowForm {
    /// JSON Lines, with all kinds of rows in one sequence.
    JsonLines,
    /// Each row with its key and its id, as [`frame`](super::frame) writes it.
    Messages,
    /// Rows that name their records by partition and line, for a caller that has the records itself.
    Numbered,
}

/// Takes a job's rows as they come. Only one thread at a time calls it.
pub(crate) trait RowStream: Send {
    fn row_form(&self) -> RowForm;

    /// Adds the settings that say where the rows go. A state stores them, and refuses a later run that has others.
    fn add_settings(&self, _settings: &mut Settings) {}

    /// Is called before the first row. `kinds` has every kind of row that the job can write.
    fn begin(&mut self, _kinds: &[&'static str], _partitions: &Partitions) -> Result<()> {
        Ok(())
    }

    /// Takes whole rows. They are all of this kind, unless their form is JSON Lines.
    fn write(&mut self, kind: &'static str, rows: &[u8]) -> Result<()>;

    /// Is called when the job has no more rows for the moment, so that the stream can flush any buffer.
    fn end_batch(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until none of the rows that have been written can be lost.
    fn make_durable(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Writes JSON Lines to a writer, such as standard output.
pub(crate) struct WriterStream<W>(pub W);

impl<W: Write + Send> RowStream for WriterStream<W> {
    fn row_form(&self) -> RowForm {
        RowForm::JsonLines
    }

    fn write(&mut self, _: &'static str, rows: &[u8]) -> Result<()> {
        self.0.write_all(rows).map_err(|cause| Error::output("the output", &cause))
    }

    fn end_batch(&mut self) -> Result<()> {
        self.0.flush().map_err(|cause| Error::output("the output", &cause))
    }
}
