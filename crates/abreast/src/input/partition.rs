//! A job's partitions, and what is known of each.

use std::fmt::Display;
use std::ops::Index;
use std::path::PathBuf;
use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::Layout;
use abreast_format::detect::InputFormat;
use abreast_format::message::{Envelope, line_word};
use abreast_format::time::{Evidence, TimeStyle};
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use super::mark::Stamp;
use super::{Absence, Container, Identity, Input, Offsets, Position, Table, list, message_layout};
use crate::connect::Topic;
use crate::error::{Error, ErrorKind, Result};

/// How many partitions both sides may have together.
pub(crate) const MAX_PARTITIONS: usize = 1 << 18;

/// With more files than this, each is opened anew for every read.
const MAX_OPEN_FILES: usize = 32;

/// How one side is to be read.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub input: Input,
    /// The fields that a header is expected to have.
    pub fields: Vec<String>,
    /// The fields that make up the time; none in a diff.
    pub time: Vec<String>,
    /// What the user stated about times.
    pub times: TimeStyle,
    /// What it takes of a message besides its value.
    pub envelope: Envelope,
    pub temp_dir: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// It is read up to the length that it had when the job began.
    File {
        stamp: Stamp,
        stays_open: bool,
    },
    /// Whichever file its path leads to, as that grows.
    Followed {
        stays_open: bool,
    },
    /// Anything that can be read only once.
    Pipe,
    Stdin,
    Topic(Box<Offsets>),
    Table(Arc<dyn Table>),
    /// An earlier run has read all that it had.
    Spent,
}

/// What an earlier run knew of a partition.
#[derive(Clone, Debug)]
pub(crate) struct Resume {
    pub facts: Option<Facts>,
    pub position: Position,
    /// Where the file of the bookmark is now, if anywhere.
    pub path: Option<PathBuf>,
}

/// One ordered source of a side.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub side: Side,
    pub name: String,
    pub identity: Option<Identity>,
    pub reading: Arc<Reading>,
    pub path: PathBuf,
    pub source: Source,
    pub resume: Option<Arc<Resume>>,
}

/// What the start of a partition showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub layout: Arc<Layout>,
    /// What was unusual, in words.
    pub notes: Vec<String>,
    /// What its first time looked like.
    pub first_time: Option<Evidence>,
    pub container: Option<Container>,
    pub(super) has_cr_endings: bool,
    /// How many bytes of text come before its first record.
    pub(super) skip: usize,
}

impl Partition {
    pub fn new(side: Side, reading: &Arc<Reading>, path: PathBuf, source: Source) -> Self {
        let (name, reading) = (path.to_string_lossy().into_owned(), Arc::clone(reading));
        Partition { side, name, identity: None, reading, path, source, resume: None }
    }

    /// Whether it is a regular file that is read to its end, or a table, which is as good.
    pub fn is_file(&self) -> bool {
        matches!(self.source, Source::File { .. } | Source::Table(_))
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.source, Source::Pipe | Source::Stdin)
    }

    pub fn is_followed(&self) -> bool {
        matches!(self.source, Source::Followed { .. })
    }

    pub fn topic(&self) -> Option<&dyn Topic> {
        self.reading.input.topic.as_deref()
    }

    /// What is to be read of it, if it is a topic's.
    pub fn offsets(&self) -> Option<&Offsets> {
        if let Source::Topic(offsets) = &self.source { Some(offsets) } else { None }
    }

    /// Whether it is neither surveyed before it is read, nor followed in a file.
    pub fn is_stream(&self) -> bool {
        self.is_pipe() || self.offsets().is_some()
    }

    /// Whether it can be silent.
    pub fn is_live(&self) -> bool {
        self.is_pipe() || self.is_followed() || self.offsets().is_some_and(|offsets| offsets.until.is_none())
    }

    pub fn is_spent(&self) -> bool {
        matches!(self.source, Source::Spent)
    }

    /// What is known of how it is written without reading it.
    pub fn known_facts(&self) -> Option<Facts> {
        let of_messages = |_| Facts::of_layout(message_layout(self.reading.times.clone()));
        self.resume.as_ref().and_then(|resume| resume.facts.clone()).or_else(|| self.topic().map(of_messages))
    }

    /// How far it has been taken as the job begins.
    pub(super) fn first_position(&self) -> Position {
        let mut position = self.resume.as_ref().map(|resume| resume.position.clone()).unwrap_or_default();
        position.offsets = position.offsets.or(self.offsets().cloned());
        position
    }

    /// A line of it, for people.
    pub fn place(&self, line: u64) -> String {
        format!("{} {} {line}", self.name, line_word(&self.name))
    }

    pub fn bookmark(&self) -> Option<&Bookmark> {
        self.resume.as_ref()?.position.bookmark.as_ref()
    }

    /// Whether its name says that it has a header; `None` if that says nothing.
    pub fn is_table_by_name(&self) -> Option<bool> {
        let format = self.reading.input.format.or_else(|| self.format_by_extension())?;
        Some(matches!(format, InputFormat::Csv | InputFormat::Xlsx))
    }

    /// Whether both are one pipe, which can be read only once.
    pub fn shares_pipe_with(&self, other: &Partition) -> bool {
        let is_same = self.path == other.path || (self.identity.is_some() && self.identity == other.identity);
        self.is_pipe() && other.is_pipe() && is_same
    }

    /// The format that the file's name claims, before any `.gz` or `.zst`.
    pub(super) fn format_by_extension(&self) -> Option<InputFormat> {
        let name = self.path.file_name()?.to_str()?.to_ascii_lowercase();
        let name =
            [".gz", ".zst", ".zstd"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        InputFormat::from_extension(name.rsplit_once('.')?.1)
    }

    /// The names in directories such as `region=eu` below the location, which data lakes use as columns.
    pub(super) fn fields_in_path(&self) -> impl Iterator<Item = &str> {
        let below = self.path.strip_prefix(&self.reading.input.location).unwrap_or(&self.path);
        below
            .parent()
            .into_iter()
            .flatten()
            .filter_map(|directory| Some(directory.to_str()?.split_once('=')?.0))
    }

    pub fn error(&self, line: Option<u64>, problem: impl Display) -> Error {
        let line = line.map(|line| format!(", {} {line}", line_word(&self.name))).unwrap_or_default();
        Error::new(ErrorKind::Input, format!("{} side, {}{line}: {problem}", self.side, self.name))
    }
}

/// A job's partitions by their numbers. While it follows files, more can come.
#[derive(Debug)]
pub(crate) struct Partitions {
    all: boxcar::Vec<Partition>,
    pub readings: Sides<Arc<Reading>>,
}

impl Partitions {
    pub fn new(readings: Sides<Arc<Reading>>, all: Vec<Partition>) -> Result<Self> {
        let (partitions, are_few) =
            (Partitions { all: boxcar::Vec::new(), readings }, all.len() <= MAX_OPEN_FILES);
        all.into_iter().try_for_each(|partition| partitions.add(partition, are_few).map(drop))?;
        Ok(partitions)
    }

    /// Those of a job that reads its inputs once, from their start.
    pub fn list(readings: Sides<Reading>) -> Result<Self> {
        let readings = Sides::from_fn(|side| Arc::new(readings[side].clone()));
        let all = list(&readings, false, Absence::IsTrouble)?;
        Self::new(readings, all)
    }

    /// Adds one that has appeared, and returns its number.
    pub fn push(&self, partition: Partition) -> Result<usize> {
        self.add(partition, self.len() < MAX_OPEN_FILES)
    }

    fn add(&self, mut partition: Partition, may_stay_open: bool) -> Result<usize> {
        if let Source::File { stays_open, .. } | Source::Followed { stays_open } = &mut partition.source {
            *stays_open = may_stay_open;
        }
        if self.len() == MAX_PARTITIONS {
            return Err(Error::settings(format!(
                "the sides have more than the limit of {MAX_PARTITIONS} partitions"
            )));
        }
        Ok(self.all.push(partition))
    }

    pub fn len(&self) -> usize {
        self.all.count()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> + Clone {
        (0..self.len()).map(|number| &self[number])
    }

    /// The numbers of a side's partitions.
    pub fn of_side(&self, side: Side) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).filter(move |&number| self[number].side == side)
    }
}

impl Index<usize> for Partitions {
    type Output = Partition;

    fn index(&self, number: usize) -> &Partition {
        &self.all[number]
    }
}

impl Facts {
    /// Those of records that we have written out ourselves.
    pub(super) fn of_layout(layout: Arc<Layout>) -> Facts {
        Facts { layout, notes: Vec::new(), first_time: None, container: None, has_cr_endings: false, skip: 0 }
    }

    /// Lets the last partition use the layout of the one before if that is the same, as it is for
    /// thousands of hourly files.
    pub fn share_layout(facts: &mut [Option<Facts>]) {
        if let [.., Some(before), Some(last)] = facts
            && before.layout == last.layout
        {
            last.layout = Arc::clone(&before.layout);
        }
    }

    /// The same for a file that need not begin with what comes before the records.
    pub(super) fn without_header(&self) -> Facts {
        Facts { skip: 0, ..self.clone() }
    }

    /// Adds a note unless it is there.
    pub(super) fn note(&mut self, note: Option<&str>) {
        self.notes
            .extend(note.filter(|note| !self.notes.iter().any(|known| known == note)).map(String::from));
    }
}

/// How much of a partition there is to read, unless it is live or is not read from start to end.
pub(crate) fn bytes_to_read(partition: &Partition, facts: &Option<Facts>) -> Option<u64> {
    let start = partition.bookmark().map_or(0, |bookmark| bookmark.place.start());
    match partition.source {
        Source::Spent => Some(0),
        Source::File { stamp, .. } if facts.as_ref()?.container.is_none() => {
            Some(stamp.length.saturating_sub(start))
        }
        _ => None,
    }
}

/// The same for all partitions together.
pub(crate) fn total_bytes(partitions: &Partitions, facts: &[Option<Facts>]) -> Option<u64> {
    partitions.iter().zip(facts).map(|(partition, facts)| bytes_to_read(partition, facts)).sum()
}

/// What detection found unusual, with partitions that are alike said once.
pub(crate) fn unusual(partitions: &Partitions, facts: &[Option<Facts>]) -> Vec<String> {
    const MAX_NOTES: usize = 10;
    let mut groups: Vec<(&Partition, &[String], usize)> = Vec::new();
    let noted = partitions
        .iter()
        .zip(facts)
        .filter_map(|(partition, facts)| Some((partition, &facts.as_ref()?.notes)));
    for (partition, notes) in noted.filter(|(_, notes)| !notes.is_empty()) {
        match groups.iter().position(|(first, known, _)| first.side == partition.side && known == notes) {
            Some(group) => groups[group].2 += 1,
            None if groups.len() < MAX_NOTES => groups.push((partition, notes, 0)),
            None => {}
        }
    }
    let describe = |(first, notes, others): (&Partition, &[String], usize)| {
        let others = if others == 0 { String::new() } else { format!(" and {others} more") };
        format!("{} side, {}{others}: read with {}", first.side, first.name, notes.join("; "))
    };
    groups.into_iter().map(describe).collect()
}
