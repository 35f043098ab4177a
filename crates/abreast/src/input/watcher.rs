//! Finds the files that appear in a followed directory or pattern, and tells them from those that a side
//! has read already under another name.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abreast_core::{Side, Sides};
use abreast_format::time::DateOrder;

use super::bookmark::MAX_FORMER;
use super::listing::paths;
use super::mark::{SharedMark, Stamp};
use super::{Identity, Partition, Partitions, Reading, Source, bases, is_one_path};
use crate::error::{Error, ErrorKind, Result};
use crate::locks::Shared;

/// The wait between two listings: at least, and for each file that they have.
const LEAST_INTERVAL: Duration = Duration::from_millis(40);
const INTERVAL_PER_FILE: Duration = Duration::from_micros(400);

/// The files that one side has read, or is about to.
#[derive(Debug, Default)]
pub(super) struct Known {
    by_identity: HashMap<Identity, SharedMark>,
    by_partition: HashMap<PathBuf, VecDeque<SharedMark>>,
    /// What each followed path led to when it was last looked at.
    pub at_paths: HashMap<PathBuf, Option<Identity>>,
    /// What any of them has proved.
    pub date_order: Option<DateOrder>,
}

impl Known {
    /// Notes a file of the partition with this path.
    pub fn add(&mut self, partition: &Path, mark: &SharedMark) {
        self.by_identity.insert(mark.get().identity.clone(), mark.clone());
        let marks = self.by_partition.entry(partition.to_owned()).or_default();
        marks.push_back(mark.clone());
        if marks.len() > MAX_FORMER
            && let Some(oldest) = marks.pop_front().map(|oldest| oldest.get().identity.clone())
            && !marks.iter().any(|mark| mark.get().identity == oldest)
        {
            self.by_identity.remove(&oldest);
        }
    }

    /// Whether a path leads to one of them, or to a copy with a rotated form of its partition's name.
    pub fn has(&self, path: &Path, identity: &Identity) -> bool {
        let namesakes = bases(path).filter_map(|base| {
            self.by_partition.get(&base).or_else(|| self.by_partition.get(base.strip_prefix(".").ok()?))
        });
        let mut originals = namesakes.flatten().map(|mark| mark.get().clone());
        self.by_identity.get(identity).is_some_and(|mark| mark.get().is_at(path))
            || originals.any(|mark| mark.has_records && mark.has_head_of(path))
    }

    /// Whether a path is a rotated form of one whose follower has yet to see that, and may then take it on.
    fn may_be_taken_on(&self, path: &Path) -> bool {
        bases(path).any(|base| self.at_paths.get(&base).is_some_and(|seen| *seen != Identity::of(&base)))
    }
}

pub(super) type SharedKnown = Shared<Known>;

struct Location {
    side: Side,
    reading: Arc<Reading>,
    known: SharedKnown,
    followed: HashSet<PathBuf>,
    /// The paths that were no new files at the last look, as they were then.
    passed_over: HashMap<PathBuf, (Identity, Stamp)>,
}

pub(super) struct Watcher {
    locations: Vec<Location>,
    pub due: Instant,
}

impl Watcher {
    /// `None` if no side can get more files.
    pub fn new(partitions: &Partitions, known: &Sides<SharedKnown>) -> Option<Self> {
        let location = |side: Side| {
            let of_side = partitions.of_side(side).map(|number| &partitions[number]);
            Location {
                side,
                reading: Arc::clone(&partitions.readings[side]),
                known: known[side].clone(),
                followed: of_side.filter(|each| each.is_live()).map(|each| each.path.clone()).collect(),
                passed_over: HashMap::new(),
            }
        };
        let mut locations = Vec::from(Side::BOTH.map(location));
        locations.retain(|Location { reading, .. }| {
            reading.input.topic.is_none() && !is_one_path(&reading.input.location)
        });
        (!locations.is_empty()).then(|| Watcher { locations, due: Instant::now() })
    }

    /// The files that have appeared.
    pub fn look(&mut self) -> Result<Vec<Partition>> {
        let (mut files, mut found) = (0, Vec::new());
        self.locations
            .iter_mut()
            .try_for_each(|location| location.look(&mut found).map(|listed| files += listed as u32))?;
        self.due = Instant::now() + LEAST_INTERVAL.max(files * INTERVAL_PER_FILE);
        Ok(found)
    }
}

impl Location {
    /// Returns how many files it has.
    fn look(&mut self, found: &mut Vec<Partition>) -> Result<usize> {
        let location = &self.reading.input.location;
        let paths = match paths(location) {
            // A directory below it was removed while it was listed.
            Err(problem) if problem.kind() == io::ErrorKind::NotFound => return Ok(0),
            paths => paths.map_err(|problem| {
                Error::new(ErrorKind::Input, format!("{} side, {}: {problem}", self.side, location.display()))
            })?,
        };
        let (passed_over, listed) = (std::mem::take(&mut self.passed_over), paths.len());
        for path in paths {
            if self.followed.contains(&path) || self.known.get().may_be_taken_on(&path) {
                continue;
            }
            // An empty file cannot be told from a copy that is about to be made.
            let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
                continue;
            };
            let seen = (Identity::new(&path, &file), Stamp::of(&file));
            if passed_over.get(&path) == Some(&seen) || self.known.get().has(&path, &seen.0) {
                self.passed_over.insert(path, seen);
            } else {
                self.followed.insert(path.clone());
                found.push(Partition::new(
                    self.side,
                    &self.reading,
                    path,
                    Source::Followed { stays_open: false },
                ));
            }
        }
        Ok(listed)
    }
}
