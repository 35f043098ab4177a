//! One folder of snapshots. Each is a few files that begin with its name.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;

use super::Location;
use crate::Result;

pub(super) const CHECKPOINT: &str = "checkpoint";
pub(super) const CLOCK: &str = "clock.jsonl";
const COMMITTED: &str = "committed";
const FINAL: &str = "final";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    /// One more than that of the snapshot which it goes on from.
    pub serial: u64,
    /// It keeps two processes that go on from the same one apart.
    nonce: u64,
}

impl Name {
    pub fn after(last: Option<Name>) -> Self {
        Name { serial: last.map_or(1, |last| last.serial + 1), nonce: fastrand::u64(..) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{:016x}", self.serial, self.nonce)
    }
}

impl FromStr for Name {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (serial, nonce) = text.split_once('-').unwrap_or_default();
        Ok(Name { serial: serial.parse()?, nonce: u64::from_str_radix(nonce, 16)? })
    }
}

/// How far a snapshot has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    /// Its rows may have been committed, or not.
    Unmarked,
    Committed,
    /// And its job has ended.
    Final,
}

/// The snapshots that are whole.
pub(crate) type Listing = BTreeMap<Name, Standing>;

pub(crate) fn last_marked(listing: &Listing) -> Option<(Name, Standing)> {
    listing
        .iter()
        .map(|(&name, &standing)| (name, standing))
        .rfind(|&(_, standing)| standing != Standing::Unmarked)
}

#[derive(Clone, Debug)]
pub(crate) struct Snapshots {
    pub location: Location,
    pub folder: String,
}

impl Snapshots {
    pub(super) fn new(location: &Location, folder: String) -> Self {
        Snapshots { location: location.clone(), folder }
    }

    fn path(&self, name: Name, part: &str) -> String {
        format!("{}/{name}.{part}", self.folder)
    }

    fn files(&self) -> Result<Vec<(Name, String)>> {
        let names = self.location.at("list it", self.location.vault.list(&self.folder))?;
        let parsed = |file: String| {
            file.split_once('.').and_then(|(name, part)| Some((name.parse().ok()?, part.to_owned())))
        };
        Ok(names.into_iter().filter_map(parsed).collect())
    }

    pub(super) fn list(&self) -> Result<Listing> {
        let files = self.files()?;
        let has = |name: Name, part: &str| files.iter().any(|file| file.0 == name && file.1 == part);
        let standing = |name| match (has(name, FINAL), has(name, COMMITTED)) {
            (true, _) => Standing::Final,
            (_, true) => Standing::Committed,
            _ => Standing::Unmarked,
        };
        Ok(files
            .iter()
            .filter(|(_, part)| part == CHECKPOINT)
            .map(|&(name, _)| (name, standing(name)))
            .collect())
    }

    /// Whether the job has ended for good.
    pub fn is_final(&self) -> Result<bool> {
        Ok(last_marked(&self.list()?).is_some_and(|(_, standing)| standing == Standing::Final))
    }

    /// False if it is not there, as when another process has just removed it.
    fn is_there(&self, doing: &str, outcome: io::Result<()>) -> Result<bool> {
        match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            other => self.location.at(doing, other).map(|()| true),
        }
    }

    pub(super) fn put(&self, name: Name, part: &str, file: &Path) -> Result<bool> {
        self.is_there("write a snapshot", self.location.vault.put(&self.path(name, part), file))
    }

    pub(super) fn get(&self, name: Name, part: &str, file: &Path) -> Result<bool> {
        self.is_there("read a snapshot", self.location.vault.get(&self.path(name, part), file))
    }

    /// Marks one as committed, and removes those that it makes of no use.
    pub(super) fn mark(&self, name: Name, is_final: bool) -> Result<()> {
        let (vault, mark) = (&self.location.vault, self.path(name, if is_final { FINAL } else { COMMITTED }));
        self.is_there("mark a snapshot", vault.put_new(&mark, &[]))?;
        let mut older = self.files()?.into_iter().filter(|(other, _)| other.serial < name.serial);
        self.location.at(
            "remove a snapshot",
            older.try_for_each(|(other, part)| vault.remove(&self.path(other, &part))),
        )
    }

    /// Copies the last checkpoint that is known to count. Returns whether there is one.
    pub fn get_last(&self, file: &Path) -> Result<bool> {
        // A listing can miss both the snapshot that is being removed and the one that has replaced it.
        for _ in 0..100 {
            let listing = self.list()?;
            match last_marked(&listing) {
                Some((name, _)) if self.get(name, CHECKPOINT, file)? => return Ok(true),
                None if listing.keys().all(|name| name.serial == 1) => return Ok(false),
                _ => std::thread::sleep(std::time::Duration::from_millis(10)),
            }
        }
        Err(self.location.refusal(format!("no snapshot in {} is marked as committed", self.folder)))
    }
}
