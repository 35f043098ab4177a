//! Opens a checkpoint for inspection, and lists the records in it.

use std::path::{Path, PathBuf};

use abreast_core::diff::{SavedChanges, SavedKey, SavedQueued};
use abreast_core::join::chain::SavedInChain;
use abreast_core::join::{Admitted, Kind, Saved};
use abreast_core::{Side, Timestamp};
use abreast_format::compare::record_to_json;
use abreast_format::diff::{DiffKey, HeldDiffRecord};
use abreast_format::join::{StoredAhead, StoredJoinRecord};
use abreast_format::json::Object;
use abreast_format::time::display_time;
use abreast_format::{EMPTY_KEY, display_key};

use crate::base::error::{Error, Result};
use crate::diff::checkpoint::DiffTotals;
use crate::join::checkpoint::JoinTotals;
use crate::sink::Located;
use crate::state::{CHECKPOINT, Frame, FrameReader, Manifest, Phase, Section};

/// The last checkpoint of a [`State`](crate::State), as `abreast state` shows it.
///
/// It is safe to open while a job is using the state.
pub struct Checkpoint {
    pub(super) directory: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) totals: CommandTotals,
    pub(super) frames: FrameReader,
}

/// A checkpoint's totals, whose form depends on the command that took it.
pub(super) enum CommandTotals {
    Join(Box<JoinTotals>),
    Diff(Box<DiffTotals>),
}

/// A record that a checkpoint holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenRecord {
    /// The record's side.
    pub side: Side,
    /// The record's key, with commas between the fields.
    pub key: String,
    /// The record, and where it is from.
    pub located: Located,
    /// In a join, the record's event time.
    pub time: Option<Timestamp>,
    /// In a join, whether the record is ahead of the clock, and so has not taken effect yet.
    pub is_ahead: bool,
    /// In a join, the kind of the last row that the record was written in. If there is one, the ledger no longer
    /// counts the record as open, and it is held only because it can still pair.
    pub last_row: Option<Kind>,
    /// In a join with named rules, the rule that has the record or that the record waits for.
    pub rule: Option<String>,
}

impl OpenRecord {
    /// The record as one line of JSON, as `abreast state --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.string("kind", if self.last_row.is_some() { "held" } else { "open" });
        json.string("side", self.side.name());
        json.string("key", &self.key);
        if let Some(time) = self.time {
            json.string("time", &display_time(time));
            json.raw("ahead", self.is_ahead);
        }
        if let Some(kind) = self.last_row {
            json.string("last_row", kind.name());
        }
        if let Some(rule) = &self.rule {
            json.string("rule", rule);
        }
        json.position(&self.located.source, self.located.line);
        json.raw("record", &self.located.record);
        json.finish() + "\n"
    }
}

impl Checkpoint {
    /// Reads the last checkpoint in a directory, and checks all of it for damage.
    pub fn open(directory: impl AsRef<Path>) -> Result<Checkpoint, Error> {
        let directory = directory.as_ref();
        let problem_if_absent =
            if directory.is_dir() { "it has no checkpoint yet" } else { "there is no such directory" };
        Self::open_file(directory, &directory.join(CHECKPOINT))?
            .ok_or_else(|| Error::state(directory, problem_if_absent))
    }

    /// Like [`open`](Self::open), for a checkpoint's file that a [keeper](crate::connect::Keeper) has kept. Returns
    /// `None` if there is no such file. Error messages name `state` instead of the file.
    pub fn open_file(state: &Path, file: &Path) -> Result<Option<Checkpoint>, Error> {
        let Some(mut frames) = FrameReader::open(state, file)? else { return Ok(None) };
        // Reading every frame checks it for damage.
        while frames.next()?.is_some() {}
        frames.rewind()?;
        let manifest: Manifest = frames.read_json(Section::Manifest)?;
        let totals = match manifest.command.as_str() {
            "join" => CommandTotals::Join(frames.read_json(Section::Totals)?),
            _ => CommandTotals::Diff(frames.read_json(Section::Totals)?),
        };
        Ok(Some(Checkpoint { directory: state.to_owned(), manifest, totals, frames }))
    }

    /// Whether the job has read no records yet, so that a job with other settings may take its place.
    pub fn is_blank(&self) -> bool {
        self.manifest.is_blank()
    }

    /// Whether the job has ended for good, so that no later run can continue it.
    pub fn is_final(&self) -> bool {
        self.manifest.phase == Phase::Ended
    }

    /// Whether the job is a diff that has stopped at a proof.
    pub fn has_proof(&self) -> bool {
        matches!(&self.totals, CommandTotals::Diff(totals) if totals.proof.is_some())
    }

    /// The records in the checkpoint, which are read as they are asked for. The iterator ends after an error.
    ///
    /// A join's records come in the order in which they took effect, followed by those that are ahead of the clock.
    /// A diff's records come key by key.
    pub fn into_records(mut self) -> impl Iterator<Item = Result<OpenRecord, Error>> {
        let mut has_failed = false;
        let next_frame = move || {
            if has_failed {
                return None;
            }
            match self.read_next_frame() {
                Ok(Some(records)) => Some(records.into_iter().map(Ok).collect()),
                Ok(None) => None,
                Err(error) => {
                    has_failed = true;
                    Some(vec![Err(error)])
                }
            }
        };
        std::iter::from_fn(next_frame).flatten()
    }

    /// The records of the next frame, or `None` if there are no more frames.
    fn read_next_frame(&mut self) -> Result<Option<Vec<OpenRecord>>> {
        match self.frames.next()? {
            Some(frame) => self.records_in(&frame).map(Some),
            None => Ok(None),
        }
    }

    fn records_in(&self, frame: &Frame) -> Result<Vec<OpenRecord>> {
        let mut records = Vec::new();
        match frame.section {
            Section::Open => {
                for saved in self.frames.items::<Saved<StoredJoinRecord<'_>>>(frame)? {
                    records.push(self.admitted_record(&saved.this)?);
                    if let Some(newest) = saved.newest {
                        records.push(self.admitted_record(&newest)?);
                    }
                }
            }
            Section::Chained => {
                for saved in self.frames.items::<SavedInChain<StoredJoinRecord<'_>>>(frame)? {
                    let rule =
                        self.tally().and_then(|tally| tally.rules.get(saved.rule())).map(|rule| &rule.name);
                    for admitted in saved.records() {
                        records.push(OpenRecord { rule: rule.cloned(), ..self.admitted_record(admitted)? });
                    }
                }
            }
            Section::Ahead | Section::Spilled => {
                for ahead in self.frames.items::<StoredAhead<'_>>(frame)? {
                    let record = self.join_record(ahead.side, ahead.time, ahead.record)?;
                    records.push(OpenRecord { is_ahead: true, ..record });
                }
            }
            Section::Keys => {
                for saved in self.frames.items::<SavedKey<DiffKey, HeldDiffRecord>>(frame)? {
                    for (side, record) in saved.records() {
                        records.push(self.diff_record(side, &saved.key, record)?);
                    }
                }
            }
            Section::Changes => {
                for saved in self.frames.items::<SavedChanges<DiffKey, HeldDiffRecord>>(frame)? {
                    for (side, record) in saved.unanswered() {
                        records.push(self.diff_record(side, &saved.key, record)?);
                    }
                }
            }
            Section::Queued => {
                for queued in self.frames.items::<SavedQueued<DiffKey, HeldDiffRecord>>(frame)? {
                    records.push(self.diff_record(queued.side, &queued.key, &queued.record)?);
                }
            }
            _ => {}
        }
        Ok(records)
    }

    fn admitted_record(&self, admitted: &Admitted<StoredJoinRecord<'_>>) -> Result<OpenRecord> {
        let last_row = admitted.last_row();
        Ok(OpenRecord { last_row, ..self.join_record(admitted.side, admitted.time, admitted.record)? })
    }

    fn join_record(&self, side: Side, time: Timestamp, record: StoredJoinRecord<'_>) -> Result<OpenRecord> {
        let located = self.locate(record.partition, record.line, record.text)?;
        let key = if record.key == EMPTY_KEY { String::new() } else { display_key(record.key) };
        Ok(OpenRecord { side, key, located, time: Some(time), is_ahead: false, last_row: None, rule: None })
    }

    fn diff_record(&self, side: Side, key: &DiffKey, record: &HeldDiffRecord) -> Result<OpenRecord> {
        let located = self.locate(record.partition, record.line, record.text())?;
        Ok(OpenRecord {
            side,
            key: key.display(),
            located,
            time: None,
            is_ahead: false,
            last_row: None,
            rule: None,
        })
    }

    /// Converts a record's text to JSON, and names its source. Fails if the manifest lacks its partition's format.
    fn locate(&self, partition: u32, line: u64, text: &[u8]) -> Result<Located> {
        let inconsistent = || self.frames.inconsistent();
        let partition = self.manifest.partitions.get(partition as usize).ok_or_else(inconsistent)?;
        let format = partition.format.as_ref().ok_or_else(inconsistent)?;
        Ok(Located { source: partition.name.clone(), line, record: record_to_json(&format.layout, text) })
    }
}
