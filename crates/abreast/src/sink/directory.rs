//! A directory with a file for each kind of row.
//!
//! A Parquet file is of no use until it is closed, and cannot be cut back to a checkpoint. So a run with a state
//! stages such rows in the state's directory, and converts them when it ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{FileLengths, RowFiles};
use crate::base::convert::ColumnType;
use crate::base::convert::ParquetWriter;
use crate::base::error::Result;
use crate::base::storage::{Storage, Unsynced, naming_path};
use crate::source::{Columns, Partitions};

/// How much of a staged file is converted at a time.
const CONVERT_BYTES: usize = 1 << 20;

/// How much has been written of each file.
#[derive(Clone, Debug, Default)]
pub(crate) struct WrittenLengths {
    pub files: FileLengths,
    pub staged: FileLengths,
}

/// What the directory of a run with checkpoints needs to know.
pub(crate) struct Durability {
    pub staging_directory: PathBuf,
    /// What the last checkpoint vouches for. All else is dropped.
    pub kept: WrittenLengths,
}

pub(crate) struct RowDirectory {
    files: RowFiles,
    /// `None` in a run without checkpoints.
    staged: Option<RowFiles>,
    parquet_writers: BTreeMap<String, ParquetWriter>,
}

impl RowDirectory {
    /// `names` has every file that such a job can write, in any format. Nothing is written yet. Fails if writing
    /// would destroy an input.
    pub fn new(
        storage: &Arc<dyn Storage>,
        path: &Path,
        names: Vec<String>,
        durability: Option<Durability>,
        inputs: &Partitions,
    ) -> Result<Self> {
        let kept_files = durability.as_ref().map(|durability| durability.kept.files.clone());
        let files = RowFiles::new(storage, path, names.clone(), kept_files);
        files.protect(inputs)?;
        let staged = durability.map(|Durability { staging_directory, kept }| {
            RowFiles::new(storage, &staging_directory, names, Some(kept.staged))
        });
        Ok(RowDirectory { files, staged, parquet_writers: BTreeMap::new() })
    }

    /// Makes the directory, and leaves in it only the rows that are this run's. Writing does that too.
    pub fn begin(&mut self) -> Result<()> {
        self.files.begin().map(drop)
    }

    /// Appends to a file of text, which starts with the `header` if it is new.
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
            None => self.convert(name, columns, rows),
        }
    }

    fn convert(&mut self, name: &str, columns: impl FnOnce() -> Columns, rows: &[u8]) -> Result<()> {
        let path = self.files.directory.join(name);
        if !self.parquet_writers.contains_key(name) {
            let mut columns = columns();
            if columns.is_empty() {
                // An empty input has no columns, and other programs refuse a file that has none.
                columns.push(("empty".to_owned(), ColumnType::text()));
            }
            let file = self.files.file(name, Vec::new)?.handle()?;
            self.parquet_writers
                .insert(name.to_owned(), naming_path(&path, ParquetWriter::new(file, &columns))?);
        }
        let writer = self.parquet_writers.get_mut(name).expect("the writer was made above if it was missing");
        naming_path(&path, writer.write(rows))
    }

    /// Converts a Parquet file's staged rows, and closes it. It does nothing if nothing was appended to the file.
    pub fn close_parquet(&mut self, name: &str, columns: impl Fn() -> Columns) -> Result<()> {
        if let Some(staged) = &mut self.staged
            && staged.begin()?.contains_key(name)
        {
            let path = staged.directory.join(name);
            let mut staged_rows = naming_path(&path, File::open(&path))?;
            let mut chunk = vec![0; CONVERT_BYTES];
            loop {
                let read = naming_path(&path, staged_rows.read(&mut chunk))?;
                self.convert(name, &columns, &chunk[..read])?;
                if read == 0 {
                    break;
                }
            }
        }
        let Some(writer) = self.parquet_writers.remove(name) else { return Ok(()) };
        naming_path(&self.files.directory.join(name), writer.finish())?;
        self.files.file(name, Vec::new)?.measure()
    }

    /// Hands a checkpoint all that has been written. Until the checkpoint `is_final`, Parquet counts only as staged.
    pub(crate) fn secure(&mut self, is_final: bool, unsynced: &mut Unsynced) -> Result<WrittenLengths> {
        let mut lengths = WrittenLengths::default();
        match self.staged.as_mut().filter(|staged| staged.has_files() && !is_final) {
            Some(staged) => lengths.staged = staged.secure(unsynced)?,
            None => lengths.files = self.files.secure(unsynced)?,
        }
        Ok(lengths)
    }

    /// Call it once a final checkpoint no longer counts on the staged rows.
    pub fn discard_staged(&mut self) -> Result<()> {
        self.staged.as_mut().map_or(Ok(()), RowFiles::discard)
    }
}
