//! A directory with a file for each kind of row.
//!
//! A Parquet file is of no use until it is closed, and cannot be cut back to a checkpoint. So a run with a state
//! stages such rows in the state's directory, and converts them when it ends. The rows of a workbook are always staged,
//! because its sheets are written one after another.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{FileLengths, RowFiles};
use crate::base::convert::{ColumnType, ParquetWriter, RowGroup, RowGroupWriter};
use crate::base::error::Result;
use crate::base::storage::{Storage, Unsynced, with_path_context};
use crate::source::{Columns, Partitions};

/// How much of a staged file is converted at a time.
const CONVERT_BYTES: usize = 1 << 20;

/// How much has been written of each file.
#[derive(Clone, Debug, Default)]
pub(crate) struct WrittenLengths {
    /// The files in the output directory.
    pub files: FileLengths,
    /// The files in the staging directory.
    pub staged: FileLengths,
}

/// What a state tells the directory of a run that takes checkpoints.
pub(crate) struct Durability {
    /// Where rows wait until they are converted to Parquet.
    pub staging_directory: PathBuf,
    /// The lengths that the last checkpoint recorded. Whatever was written after that is dropped.
    pub checkpointed: WrittenLengths,
}

pub(crate) struct RowDirectory {
    files: RowFiles,
    /// The rows that will become Parquet or a workbook. A run without checkpoints stages nothing, and has `None`.
    staged: Option<RowFiles>,
    /// The open Parquet files that are written from JSON Lines, by name.
    parquet_writers: BTreeMap<String, ParquetWriter>,
    /// The open Parquet files that are written from encoded row groups, by name.
    row_group_writers: BTreeMap<String, RowGroupWriter>,
    /// In a run without checkpoints, a file without a name for the rows of each sheet of a workbook.
    sheet_rows: BTreeMap<String, File>,
}

impl RowDirectory {
    /// Fails if writing would destroy an input. Nothing is written yet. `file_names` has every file that the command
    /// can write, in any format.
    pub fn new(
        storage: &Arc<dyn Storage>,
        path: &Path,
        file_names: Vec<String>,
        durability: Option<Durability>,
        inputs: &Partitions,
    ) -> Result<Self> {
        let checkpointed_files = durability.as_ref().map(|durability| durability.checkpointed.files.clone());
        let files = RowFiles::new(storage, path, file_names.clone(), checkpointed_files);
        files.check_none_is_an_input(inputs)?;
        let staged = durability.map(|Durability { staging_directory, checkpointed }| {
            RowFiles::new(storage, &staging_directory, file_names, Some(checkpointed.staged))
        });
        Ok(RowDirectory {
            files,
            staged,
            parquet_writers: BTreeMap::new(),
            row_group_writers: BTreeMap::new(),
            sheet_rows: BTreeMap::new(),
        })
    }

    /// Creates the directory, and removes any rows from it that are not this run's. The first write does that too.
    pub fn begin(&mut self) -> Result<()> {
        self.files.open_files()?;
        Ok(())
    }

    /// Appends rows to a text file. If the file is new, the `header` is written first.
    pub fn append_text(&mut self, name: &str, header: impl FnOnce() -> Vec<u8>, rows: &[u8]) -> Result<()> {
        self.files.file(name, header)?.append(rows)
    }

    /// Appends rows, given as JSON Lines, to a Parquet file.
    pub fn append_parquet(
        &mut self,
        name: &str,
        columns: impl FnOnce() -> Columns,
        rows: &[u8],
    ) -> Result<()> {
        match &mut self.staged {
            Some(staged) => staged.file(name, Vec::new)?.append(rows),
            None if rows.is_empty() && self.row_group_writers.contains_key(name) => Ok(()),
            None => self.write_parquet(name, columns, rows),
        }
    }

    /// Appends a row group to a Parquet file that gets no rows as JSON Lines, or reports why it could not be encoded.
    pub fn append_row_group(
        &mut self,
        name: &str,
        columns: &Columns,
        group: io::Result<RowGroup>,
    ) -> Result<()> {
        let path = self.files.directory.join(name);
        let writer = match self.row_group_writers.entry(name.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(missing) => {
                let file = self.files.file(name, Vec::new)?.clone_handle()?;
                missing.insert(with_path_context(&path, RowGroupWriter::new(file, columns))?)
            }
        };
        with_path_context(&path, group.and_then(|group| writer.append(group)))
    }

    fn write_parquet(&mut self, name: &str, columns: impl FnOnce() -> Columns, rows: &[u8]) -> Result<()> {
        let path = self.files.directory.join(name);
        if !self.parquet_writers.contains_key(name) {
            let mut columns = columns();
            if columns.is_empty() {
                // An empty input has no columns, and other programs refuse a file that has none.
                columns.push(("empty".to_owned(), ColumnType::text()));
            }
            let file = self.files.file(name, Vec::new)?.clone_handle()?;
            let writer = with_path_context(&path, ParquetWriter::new(file, &columns))?;
            self.parquet_writers.insert(name.to_owned(), writer);
        }
        let writer = self.parquet_writers.get_mut(name).expect("the writer was made above if it was missing");
        with_path_context(&path, writer.write(rows))
    }

    /// Converts a Parquet file's staged rows, and closes it. It does nothing if nothing was appended to the file.
    pub fn close_parquet(&mut self, name: &str, columns: impl Fn() -> Columns) -> Result<()> {
        self.convert_staged_rows(name, columns)?;
        let finished = match (self.parquet_writers.remove(name), self.row_group_writers.remove(name)) {
            (Some(writer), _) => writer.finish(),
            (_, Some(writer)) => writer.finish(),
            (None, None) => return Ok(()),
        };
        with_path_context(&self.files.directory.join(name), finished)?;
        self.files.file(name, Vec::new)?.refresh_length()
    }

    fn convert_staged_rows(&mut self, name: &str, columns: impl Fn() -> Columns) -> Result<()> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        if !staged.open_files()?.contains_key(name) {
            return Ok(());
        }
        let path = staged.directory.join(name);
        let mut staged_rows = with_path_context(&path, File::open(&path))?;
        let mut chunk = vec![0; CONVERT_BYTES];
        loop {
            let length = with_path_context(&path, staged_rows.read(&mut chunk))?;
            // The empty last chunk is written too, so that a staged file without rows still becomes a Parquet file.
            self.write_parquet(name, &columns, &chunk[..length])?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    /// Appends rows, given as JSON Lines, to those that are gathered under this name for a sheet of a workbook.
    pub fn append_sheet_rows(&mut self, name: &str, rows: &[u8]) -> Result<()> {
        if let Some(staged) = &mut self.staged {
            return staged.file(name, Vec::new)?.append(rows);
        }
        self.begin()?;
        let directory = &self.files.directory;
        let file = match self.sheet_rows.entry(name.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(missing) => {
                missing.insert(with_path_context(directory, tempfile::tempfile_in(directory))?)
            }
        };
        with_path_context(directory, file.write_all(rows))
    }

    /// Opens the rows that have been gathered under a name, if any were appended.
    pub fn sheet_rows(&mut self, name: &str) -> Result<Option<File>> {
        let Some(staged) = &mut self.staged else { return Ok(self.sheet_rows.remove(name)) };
        let path = staged.directory.join(name);
        staged
            .open_files()?
            .contains_key(name)
            .then(|| with_path_context(&path, File::open(&path)))
            .transpose()
    }

    /// Creates a file, and has `write` fill it. That also gets the directory, for any temporary files.
    pub fn write_whole_file(
        &mut self,
        name: &str,
        write: impl FnOnce(File, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let file = self.files.file(name, Vec::new)?.clone_handle()?;
        with_path_context(&self.files.directory.join(name), write(file, &self.files.directory))?;
        self.files.file(name, Vec::new)?.refresh_length()
    }

    /// Adds the files to those that a checkpoint has to sync, and returns the lengths for it to record. If rows are
    /// staged, a checkpoint records only the staged files, unless it `is_final` and so comes after their conversion.
    pub fn prepare_checkpoint(&mut self, is_final: bool, unsynced: &mut Unsynced) -> Result<WrittenLengths> {
        let mut lengths = WrittenLengths::default();
        if let Some(staged) = &mut self.staged
            && staged.has_files()
            && !is_final
        {
            lengths.staged = staged.prepare_checkpoint(unsynced)?;
        } else {
            lengths.files = self.files.prepare_checkpoint(unsynced)?;
        }
        Ok(lengths)
    }

    /// Removes the staged rows. Call it only after the final checkpoint, since the earlier ones rely on them.
    pub fn discard_staged(&mut self) -> Result<()> {
        match &mut self.staged {
            Some(staged) => staged.discard(),
            None => Ok(()),
        }
    }
}
