//! Turns each side's location into its partitions.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::detect::InputFormat;

use super::mark::Stamp;
use super::{Identity, Input, Offsets, Partition, Reading, Source};
use crate::ByteSize;
use crate::connect::{Extent, Topic};
use crate::error::{Error, ErrorKind, Result};

/// Offsets within a block have 32 bits, and a block holds a record and the texts made from it.
const MAX_RECORD_SIZE: ByteSize = ByteSize(512 << 20);

/// What it means if a location has no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    IsTrouble,
    /// A directory or a pattern may get files later.
    MayFill,
    /// Even a path that names one file may lead nowhere for now.
    MayReturn,
}

/// The partitions of the left side, then those of the right.
pub(crate) fn list(
    readings: &Sides<Arc<Reading>>,
    is_following: bool,
    absence: Absence,
) -> Result<Vec<Partition>> {
    let mut all = Vec::new();
    for side in Side::BOTH {
        let reading = &readings[side];
        let Input { location, max_record_size, delimiter, .. } = &reading.input;
        if *max_record_size > MAX_RECORD_SIZE {
            return Err(Error::settings(format!("--max-record-size can be {MAX_RECORD_SIZE} at most")));
        }
        if delimiter.is_some_and(|byte| !byte.is_ascii() || matches!(byte, b'"' | b'\n' | b'\r')) {
            return Err(Error::settings(
                "--delimiter must be an ASCII character other than a quote or a line end",
            ));
        }
        if let Some(table) = &reading.input.table {
            all.push(Partition::new(side, reading, location.clone(), Source::Table(Arc::clone(table))));
            continue;
        }
        if let Some(topic) = &reading.input.topic {
            check_topic(side, &reading.input, &**topic, is_following)?;
            let range = |extent: &Extent| (extent.wanted.start, (!is_following).then_some(extent.wanted.end));
            all.extend(
                topic.partitions().iter().map(|extent| of_topic(side, reading, extent, range(extent))),
            );
            continue;
        }
        let unreadable = |path: &Path, problem: io::Error| {
            Error::new(ErrorKind::Input, format!("{side} side, {}: {problem}", path.display()))
        };
        let paths = paths(location).map_err(|problem| unreadable(location, problem))?;
        if paths.is_empty() && absence == Absence::IsTrouble {
            let problem =
                if location.is_dir() { "the directory has no files" } else { "no file matches this pattern" };
            return Err(unreadable(location, io::Error::other(problem)));
        }
        for path in paths {
            let (identity, source) = match source(&path) {
                Err(problem)
                    if problem.kind() == io::ErrorKind::NotFound && absence == Absence::MayReturn =>
                {
                    (None, Source::Followed { stays_open: true })
                }
                Ok((identity, Source::File { .. })) if is_following => {
                    (identity, Source::Followed { stays_open: true })
                }
                found => found.map_err(|problem| unreadable(&path, problem))?,
            };
            all.push(Partition { identity, ..Partition::new(side, reading, path, source) });
        }
    }
    Ok(all)
}

fn check_topic(side: Side, input: &Input, topic: &dyn Topic, is_following: bool) -> Result<()> {
    let is_json = matches!(input.format, None | Some(InputFormat::Json | InputFormat::JsonLines));
    let problem = if is_following && topic.flags().iter().any(|(name, _)| *name == "until") {
        "--follow never ends, so it cannot go with --until".to_owned()
    } else if !is_json {
        format!(
            "a topic's values are JSON or Avro; for a file on the other side, pass --{}-input-format",
            side.other()
        )
    } else {
        return Ok(());
    };
    Err(Error::settings(format!("{side} side, {}: {problem}", input.location.display())))
}

/// A topic's partition, to be read from one offset up to another.
pub(crate) fn of_topic(
    side: Side,
    reading: &Arc<Reading>,
    extent: &Extent,
    (next, until): (u64, Option<u64>),
) -> Partition {
    let topic = reading.input.topic.as_ref().expect("it has an extent");
    let (topic, cluster) = (topic.name().to_owned(), topic.cluster().map(String::from));
    let offsets = Offsets { topic, cluster, partition: extent.number, next, until, has_records: false };
    Partition::new(side, reading, PathBuf::from(&extent.source), Source::Topic(Box::new(offsets)))
}

/// The partition of a file that its side's location does not list.
pub(crate) fn file_at(side: Side, reading: &Arc<Reading>, path: PathBuf) -> Option<Partition> {
    let (identity, source) = source(&path).ok()?;
    Some(Partition { identity, ..Partition::new(side, reading, path, source) })
}

fn pattern(location: &Path) -> Option<&str> {
    location.to_str().filter(|text| text.contains(['*', '?', '[']) && !location.exists())
}

/// Whether a location is neither a directory nor a pattern.
pub(crate) fn is_one_path(location: &Path) -> bool {
    location == "-" || (pattern(location).is_none() && !location.is_dir())
}

pub(super) fn paths(location: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if is_one_path(location) {
        paths.push(location.to_owned());
    } else if let Some(pattern) = pattern(location) {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        for path in glob::glob_with(pattern, options).map_err(io::Error::other)? {
            paths.push(path.map_err(io::Error::other)?);
        }
        paths.retain(|path| !path.is_dir());
    } else {
        list_directory(location, &mut paths, 0)?;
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
        Source::File { stamp: Stamp::of(&metadata), stays_open: true }
    } else {
        Source::Pipe
    };
    Ok((Some(Identity::new(path, &metadata)), source))
}
