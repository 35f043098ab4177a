//! A temporary file of every record of a join and of what became of it, from which `--explain` tells its story.
//!
//! Under several rules a record's fate depends on records with other keys, and which of those matter is known only once
//! the record itself has been read. So all are kept, on disk, and are gone through when the join has ended.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use abreast_core::join::Kind;
use abreast_core::reorder::{Run, Turn};
use abreast_core::{Side, Span, Timestamp};
use abreast_format::join::{RecordView, SortedRun, StoredAhead};
use abreast_format::rule::GroupTotal;
use serde::{Deserialize, Serialize};

use super::story::describe_differences;
use crate::base::error::Result;
use crate::base::storage::with_path_context;
use crate::base::words::count;
use crate::join::evaluator::{Evaluator, JoinRow};

/// A record's partition and line. Several records of JSON may share those, and are then taken for one.
pub(super) type RecordPlace = (usize, u64);

fn place_of(view: RecordView<'_>) -> RecordPlace {
    (view.partition(), view.line())
}

/// One row of a record, or a group of its that was dissolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fate {
    pub record: RecordPlace,
    /// When the row was due.
    pub at: Timestamp,
    /// The row's index in [`Kind::ALL`]. A dissolved group has no row.
    kind: Option<usize>,
    pub rule: Option<usize>,
    /// The other record of a pair, and the pair's delay.
    pub partner: Option<(RecordPlace, Span)>,
    /// The fields in which a pair disagrees, or the sums of a group, in words.
    pub remark: String,
    pub is_ambiguous: bool,
    pub is_conflict: bool,
}

impl Fate {
    pub fn kind(&self) -> Option<Kind> {
        Kind::ALL.get(self.kind?).copied()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Entry<'a> {
    Record(#[serde(borrow)] StoredAhead<'a>),
    Fate(Fate),
}

/// Says how many records each side has in a group, and what they add up to.
pub(super) fn describe_sums(group: &GroupTotal) -> String {
    let [left, right] = Side::BOTH.map(|side| {
        format!("{} in {}", group.first_sums[side], count(group.records[side], &format!("{side} record")))
    });
    format!("{left} against {right}")
}

/// Encoded entries on their way to the journal.
#[derive(Clone, Debug, Default)]
pub(crate) struct JournalEntries(Vec<u8>);

impl JournalEntries {
    fn add(&mut self, entry: &Entry<'_>) {
        let bytes =
            postcard::to_stdvec(entry).expect("an entry holds only values that postcard can represent");
        self.0.extend((bytes.len() as u64).to_le_bytes());
        self.0.extend(bytes);
    }

    /// Adds the fate of each record of the row that is being written.
    #[inline(never)]
    pub fn add_row(&mut self, turn: Turn, row: &JoinRow<'_>, evaluator: &Evaluator) {
        let remark = match evaluator.details(row).group {
            Some(group) => describe_sums(group),
            None if row.disagrees => describe_differences(&evaluator.differences),
            None => String::new(),
        };
        for (own, other) in [(row.left, row.right), (row.right, row.left)] {
            let Some(own) = own else { continue };
            self.add(&Entry::Fate(Fate {
                record: place_of(own),
                at: turn.at,
                kind: Kind::ALL.iter().position(|&kind| kind == row.kind),
                rule: row.rule,
                partner: other.map(place_of).zip(row.delay),
                remark: remark.clone(),
                is_ambiguous: row.is_ambiguous,
                is_conflict: row.is_conflict,
            }));
        }
    }

    pub fn add_dissolved_group(&mut self, rule: usize, members: &[RecordView<'_>], total: &GroupTotal) {
        for &member in members {
            self.add(&Entry::Fate(Fate {
                record: place_of(member),
                at: Timestamp::START,
                kind: None,
                rule: Some(rule),
                partner: None,
                remark: describe_sums(total),
                is_ambiguous: false,
                is_conflict: false,
            }));
        }
    }
}

pub(crate) struct Journal {
    file: BufWriter<File>,
    /// The directory that the file is in, which errors name.
    directory: PathBuf,
}

impl Journal {
    pub fn new(directory: &Path) -> Result<Self> {
        let file = with_path_context(directory, tempfile::tempfile_in(directory))?;
        Ok(Journal { file: BufWriter::new(file), directory: directory.to_owned() })
    }

    pub fn add_records(&mut self, records: &SortedRun) -> Result<()> {
        let mut entries = JournalEntries::default();
        for entry in records.items() {
            entries.add(&Entry::Record(records.record(entry).stored()));
        }
        self.add_entries(entries)
    }

    pub fn add_entries(&mut self, entries: JournalEntries) -> Result<()> {
        with_path_context(&self.directory, self.file.write_all(&entries.0))
    }

    /// Calls `take` with each entry. No entry may be added afterwards.
    pub(super) fn for_each(&mut self, mut take: impl FnMut(Entry<'_>)) -> Result<()> {
        let mut read_all = || {
            self.file.rewind()?;
            let mut file = BufReader::new(self.file.get_ref());
            let (mut length, mut bytes) = ([0; size_of::<u64>()], Vec::new());
            loop {
                match file.read_exact(&mut length) {
                    Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                    outcome => outcome?,
                }
                bytes.resize(u64::from_le_bytes(length) as usize, 0);
                file.read_exact(&mut bytes)?;
                take(postcard::from_bytes(&bytes).map_err(io::Error::other)?);
            }
        };
        with_path_context(&self.directory, read_all())
    }
}
