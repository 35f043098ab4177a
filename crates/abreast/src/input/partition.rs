//! Turns each side's location into its partitions.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::Layout;
use abreast_format::detect::InputFormat;
use abreast_format::time::{Evidence, TimeStyle};

use super::{Container, Identity, Input};
use crate::ByteSize;
use crate::error::{Error, ErrorKind, Result};

/// How many partitions both sides may have together.
const MAX_PARTITIONS: usize = 1 << 18;

/// Offsets within a block have 32 bits, and a block holds a record and the texts made from it.
const MAX_RECORD_SIZE: ByteSize = ByteSize(512 << 20);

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
    pub temp_dir: PathBuf,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    File {
        length: u64,
        stays_open: bool,
    },
    /// Anything that can be read only once.
    Pipe,
    Stdin,
}

/// One ordered source of a side.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub side: Side,
    pub name: String,
    pub identity: Option<Identity>,
    pub reading: Arc<Reading>,
    pub(super) path: PathBuf,
    pub(super) source: Source,
}

/// What the start of a partition showed.
#[derive(Clone, Debug)]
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
    pub fn is_pipe(&self) -> bool {
        !matches!(self.source, Source::File { .. })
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
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        Error::new(ErrorKind::Input, format!("{} side, {}{line}: {problem}", self.side, self.name))
    }
}

/// The partitions of the left side, then those of the right.
pub(crate) fn partitions(readings: Sides<Reading>) -> Result<Vec<Partition>> {
    let mut all = Vec::new();
    for side in Side::BOTH {
        let reading = Arc::new(readings[side].clone());
        let Input { location, max_record_size, delimiter, .. } = &reading.input;
        if *max_record_size > MAX_RECORD_SIZE {
            return Err(Error::settings(format!("--max-record-size can be {MAX_RECORD_SIZE} at most")));
        }
        if delimiter.is_some_and(|byte| !byte.is_ascii() || matches!(byte, b'"' | b'\n' | b'\r')) {
            return Err(Error::settings(
                "--delimiter must be an ASCII character other than a quote or a line end",
            ));
        }
        let unreadable = |path: &Path, problem: io::Error| {
            Error::new(ErrorKind::Input, format!("{side} side, {}: {problem}", path.display()))
        };
        for path in paths(location).map_err(|problem| unreadable(location, problem))? {
            let (identity, source) = source(&path).map_err(|problem| unreadable(&path, problem))?;
            let name = path.to_string_lossy().into_owned();
            all.push(Partition { side, name, identity, reading: Arc::clone(&reading), path, source });
        }
    }
    if all.len() > MAX_PARTITIONS {
        return Err(Error::settings(format!("the sides have more than the limit of {MAX_PARTITIONS} files")));
    }
    let are_few = all.len() <= MAX_OPEN_FILES;
    for partition in &mut all {
        if let Source::File { stays_open, .. } = &mut partition.source {
            *stays_open = are_few;
        }
    }
    Ok(all)
}

fn paths(location: &Path) -> io::Result<Vec<PathBuf>> {
    let pattern = location.to_str().filter(|text| text.contains(['*', '?', '[']) && !location.exists());
    let mut paths = Vec::new();
    if let Some(pattern) = pattern {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        for path in glob::glob_with(pattern, options).map_err(io::Error::other)? {
            paths.push(path.map_err(io::Error::other)?);
        }
        paths.retain(|path| !path.is_dir());
        if paths.is_empty() {
            return Err(io::Error::other("no file matches this pattern"));
        }
    } else if location != "-" && location.is_dir() {
        list_directory(location, &mut paths, 0)?;
        if paths.is_empty() {
            return Err(io::Error::other("the directory has no files"));
        }
    } else {
        paths.push(location.to_owned());
    }
    paths.sort();
    Ok(paths)
}

/// Names that start with `.` or `_` are passed over: data lakes use them for markers and checksums.
fn list_directory(directory: &Path, paths: &mut Vec<PathBuf>, depth: usize) -> io::Result<()> {
    const MAX_DEPTH: usize = 16;
    if depth == MAX_DEPTH {
        return Err(io::Error::other(format!("directories nest deeper than the limit of {MAX_DEPTH}")));
    }
    for entry in directory.read_dir()? {
        let entry = entry?;
        match entry.path() {
            _ if matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]) => {}
            path if path.is_dir() => list_directory(&path, paths, depth + 1)?,
            path => paths.push(path),
        }
    }
    Ok(())
}

fn source(path: &Path) -> io::Result<(Option<Identity>, Source)> {
    if path == "-" {
        return Ok((Identity::of(Path::new("/dev/stdin")), Source::Stdin));
    }
    let metadata = path.metadata()?;
    let source = if metadata.is_file() {
        Source::File { length: metadata.len(), stays_open: true }
    } else {
        Source::Pipe
    };
    Ok((Some(Identity::new(path, &metadata)), source))
}

impl Facts {
    /// Lets the last partition use the layout of the one before if that is the same, as it is for
    /// thousands of hourly files.
    pub fn share_layout(facts: &mut [Option<Facts>]) {
        if let [.., Some(before), Some(last)] = facts
            && before.layout == last.layout
        {
            last.layout = Arc::clone(&before.layout);
        }
    }

    /// Adds a note unless it is there.
    pub(super) fn note(&mut self, note: Option<&str>) {
        self.notes
            .extend(note.filter(|note| !self.notes.iter().any(|known| known == note)).map(String::from));
    }
}

/// The size of all partitions, unless one is a pipe or is not read from start to end.
pub(crate) fn total_bytes(partitions: &[Partition], facts: &[Option<Facts>]) -> Option<u64> {
    if facts.iter().flatten().any(|facts| facts.container.is_some()) {
        return None;
    }
    let length = |partition: &Partition| match partition.source {
        Source::File { length, .. } => Some(length),
        Source::Pipe | Source::Stdin => None,
    };
    partitions.iter().map(length).sum()
}

/// What detection found unusual, with partitions that are alike said once.
pub(crate) fn unusual(partitions: &[Partition], facts: &[Option<Facts>]) -> Vec<String> {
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
