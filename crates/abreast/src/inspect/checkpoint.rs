//! A look into a state, which takes no lock and changes nothing.

use std::path::{Path, PathBuf};

use abreast_core::diff::{SavedKey, SavedQueued};
use abreast_core::join::{Admitted, Kind, Saved};
use abreast_core::{Side, Timestamp};
use abreast_format::compare::record_to_json;
use abreast_format::diff::{Held, Key};
use abreast_format::display_key;
use abreast_format::join::{Stored, StoredAhead};
use abreast_format::json::Object;
use abreast_format::time::display_time;

use crate::base::error::{Error, Result};
use crate::sink::Located;
use crate::state::{CHECKPOINT, Frame, FrameReader, Manifest, Phase, Section};

/// The last checkpoint of a [`State`](crate::State): what `abreast state` shows. A job may be using it.
pub struct Checkpoint {
    pub(super) directory: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) totals: Totals,
    pub(super) frames: FrameReader,
}

pub(super) enum Totals {
    Join(Box<crate::join::checkpoint::JoinTotals>),
    Diff(Box<crate::diff::checkpoint::DiffTotals>),
}

/// A record that a checkpoint holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenRecord {
    /// Its side.
    pub side: Side,
    /// Its key, with commas between the fields.
    pub key: String,
    /// The record, and where it is from.
    pub located: Located,
    /// In a join, when it happened.
    pub time: Option<Timestamp>,
    /// In a join, whether it has still to take effect.
    pub is_ahead: bool,
    /// In a join, the kind of the last row that it was written in. With one, the ledger no longer counts
    /// it as open, and it is held because it can still pair.
    pub last_row: Option<Kind>,
}

impl OpenRecord {
    /// The record as one line of JSON, as `abreast state --json` prints it.
    pub fn to_json(&self) -> String {
        let (mut json, Located { source, line, record }) = (Object::new(), &self.located);
        json.string("kind", if self.last_row.is_some() { "held" } else { "open" });
        json.string("side", self.side.name());
        json.string("key", &self.key);
        self.time.into_iter().for_each(|time| json.string("time", &display_time(time)));
        self.time.into_iter().for_each(|_| json.raw("ahead", self.is_ahead));
        self.last_row.into_iter().for_each(|kind| json.string("last_row", kind.name()));
        json.position(source, *line);
        json.raw("record", record);
        json.finish() + "\n"
    }
}

impl Checkpoint {
    /// Reads the last checkpoint in a directory, and checks all of it for damage.
    pub fn open(directory: impl AsRef<Path>) -> Result<Checkpoint, Error> {
        let directory = directory.as_ref();
        let absent =
            if directory.is_dir() { "it has no checkpoint yet" } else { "there is no such directory" };
        Self::open_file(directory, &directory.join(CHECKPOINT))?
            .ok_or_else(|| Error::state(directory, absent))
    }

    /// The same for a file that a [keeper](crate::connect::Keeper) has kept, if it is there. Messages name the `state`.
    pub fn open_file(state: &Path, file: &Path) -> Result<Option<Checkpoint>, Error> {
        let Some(mut frames) = FrameReader::open(state, file)? else { return Ok(None) };
        while frames.next()?.is_some() {}
        frames.rewind()?;
        let manifest: Manifest = frames.json(Section::Manifest)?;
        let totals = match manifest.command.as_str() {
            "join" => Totals::Join(frames.json(Section::Totals)?),
            _ => Totals::Diff(frames.json(Section::Totals)?),
        };
        Ok(Some(Checkpoint { directory: state.to_owned(), manifest, totals, frames }))
    }

    /// Whether its job has taken nothing yet, so that one with other settings may take its place.
    pub fn is_blank(&self) -> bool {
        self.manifest.is_blank()
    }

    /// Whether its job has ended for good.
    pub fn is_final(&self) -> bool {
        self.manifest.phase == Phase::Ended
    }

    /// Whether it is that of a diff which has stopped at a proof.
    pub fn has_proof(&self) -> bool {
        matches!(&self.totals, Totals::Diff(totals) if totals.proof.is_some())
    }

    /// The records that it holds: a join's in the order in which they took effect, then those ahead of the
    /// clock; a diff's key by key. They are read as they are asked for.
    pub fn into_records(mut self) -> impl Iterator<Item = Result<OpenRecord, Error>> {
        let mut has_failed = false;
        let next_frame = move || {
            let frame = if has_failed { None } else { self.frames.next().transpose() }?;
            let records = frame.and_then(|frame| self.records_in(&frame));
            has_failed = records.is_err();
            Some(
                records
                    .map_or_else(|error| vec![Err(error)], |records| records.into_iter().map(Ok).collect()),
            )
        };
        std::iter::from_fn(next_frame).flatten()
    }

    fn records_in(&self, frame: &Frame) -> Result<Vec<OpenRecord>> {
        let record = |side: Side, key: String, (partition, line, text): (u32, u64, &[u8])| {
            let partition = self.manifest.partitions.get(partition as usize)?;
            let record = record_to_json(&partition.format.as_ref()?.layout, text);
            let located = Located { source: partition.name.clone(), line, record };
            Some(OpenRecord { side, key, located, time: None, is_ahead: false, last_row: None })
        };
        let stored = |side, time, Stored { partition, line, text, key }: Stored<'_>| {
            Some(OpenRecord { time: Some(time), ..record(side, display_key(key), (partition, line, text))? })
        };
        let admitted = |each: Admitted<Stored<'_>>| {
            Some(OpenRecord { last_row: each.last_row(), ..stored(each.side, each.time, each.record)? })
        };
        let held = |side, key: &Key, held: &Held| {
            record(side, key.display(), (held.partition, held.line, held.text()))
        };
        let records: Option<Vec<OpenRecord>> = match frame.section {
            Section::Open => {
                let all = self.frames.items::<Saved<Stored<'_>>>(frame)?.into_iter();
                all.flat_map(|saved| [saved.this].into_iter().chain(saved.newest)).map(admitted).collect()
            }
            Section::Ahead | Section::Spilled => {
                let all = self.frames.items::<StoredAhead<'_>>(frame)?.into_iter();
                all.map(|each| {
                    Some(OpenRecord { is_ahead: true, ..stored(each.side, each.time, each.record)? })
                })
                .collect()
            }
            Section::Keys => {
                let all = self.frames.items::<SavedKey<Key, Held>>(frame)?;
                all.iter()
                    .flat_map(|saved| saved.records().map(|(side, record)| held(side, &saved.key, record)))
                    .collect()
            }
            Section::Queued => {
                let all = self.frames.items::<SavedQueued<Key, Held>>(frame)?;
                all.iter().map(|each| held(each.side, &each.key, &each.record)).collect()
            }
            _ => Some(Vec::new()),
        };
        records.ok_or_else(|| self.frames.inconsistent())
    }
}
