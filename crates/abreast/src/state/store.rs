//! A state's directory while a job has it: its lock, the checkpoint that was there, and the writing of new ones.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use abreast_core::{Side, Sides, Span};

use super::frames::{FrameReader, FrameWriter, Section};
use super::keeper::Draft;
use super::manifest::{Manifest, Outputs, Phase, StoredPath};
use super::mapping::{Matched, PartitionMapping};
use super::recovery;
use super::recovery::{CheckpointFacts, Recovery, Refusal, RunFacts};
use super::refusals::{Comparison, ending_checksum};
use super::settings::StoredSettings;
use super::{AtEnd, State};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::base::settings::Settings;
use crate::base::storage::{Appender, Storage, Unsynced, join_thread, naming_path};
use crate::sink::{Durability, SUMMARY, WrittenLengths};
use crate::source::{EarlierRun, Partition, Relation, SavedPartition, SideInput};

pub(crate) const CHECKPOINT: &str = "checkpoint";
const DRAFT: &str = "checkpoint.new";
const LOCK: &str = "lock";
const STAGED: &str = "staged";

/// A job runs for at least this many times as long as it was at rest for the last checkpoint.
const WORK_PER_REST: u32 = 4;

/// What a state is told of the run that opens it.
pub(crate) struct RunDescription<'a> {
    pub command: &'static str,
    pub settings: Settings,
    pub out: Option<&'a Path>,
    pub clock_log: Option<&'a Path>,
    pub is_following: bool,
}

/// What every checkpoint has, whichever job takes it.
pub(crate) struct Snapshot {
    pub phase: Phase,
    pub partitions: Vec<SavedPartition>,
    /// Which sides can have no more records.
    pub is_closed: Sides<bool>,
    pub written: WrittenLengths,
    pub clock_log_length: u64,
    /// The files that those lengths are of.
    pub unsynced: Unsynced,
}

/// The checkpoint that a run goes on from.
struct Earlier {
    manifest: Manifest,
    facts: CheckpointFacts,
    /// The frames after the manifest, until the job takes them.
    frames: Option<FrameReader>,
}

pub(crate) struct Store {
    pub state: State,
    _lock: File,
    progress: Progress,
    /// This run's manifest, except for what changes from one checkpoint to the next.
    own: Manifest,
    run: RunFacts,
    earlier: Option<Earlier>,
    recovery: Recovery,
    /// When the next checkpoint is due.
    due: Instant,
    commit: Option<JoinHandle<Result<()>>>,
    is_first_commit: bool,
}

impl Store {
    /// Locks the state, and fails unless the run may go on from its checkpoint.
    pub fn open(state: &State, run: RunDescription<'_>, progress: &Progress) -> Result<Store> {
        if state.checkpoint_every < Span::ZERO {
            return Err(Error::settings("--checkpoint-every cannot be negative"));
        }
        let directory = &state.directory;
        let lock = lock(state)?;
        if let Some(keeper) = &state.keeper {
            keeper.recover(&directory.join(CHECKPOINT))?;
        }
        // A keeper may bring a state back in another directory, along with a clock log that lies in it.
        let moves_along = |log: &&Path| state.keeper.is_some() && log.starts_with(directory);
        let own = Manifest {
            command: run.command.to_owned(),
            settings: StoredSettings::Typed(run.settings),
            written_at: SystemTime::now().into(),
            phase: Phase::Running,
            takes_new_files: run.is_following || state.at_end == AtEnd::Keep,
            out: run.out.map(StoredPath::new),
            clock_log: run.clock_log.filter(|log| !moves_along(log)).map(StoredPath::new),
            outputs: Outputs::default(),
            is_closed: Sides::default(),
            is_parallel: Sides::default(),
            partitions: Vec::new(),
        };
        let mut store = Store {
            state: state.clone(),
            _lock: lock,
            progress: progress.clone(),
            own,
            run: RunFacts {
                is_following: run.is_following,
                at_end: state.at_end,
                has_out: run.out.is_some(),
                out_has_summary: run.out.is_some_and(|out| out.join(SUMMARY).exists()),
            },
            earlier: None,
            recovery: Recovery::Fresh,
            due: Instant::now() + interval(state),
            commit: None,
            is_first_commit: true,
        };
        store.read_checkpoint(run.clock_log)?;
        progress.note_checkpoint(Instant::now());
        Ok(store)
    }

    fn read_checkpoint(&mut self, clock_log: Option<&Path>) -> Result<()> {
        let directory = &self.state.directory;
        let Some(mut frames) = FrameReader::open(directory, &directory.join(CHECKPOINT))? else {
            return Ok(());
        };
        let manifest: Manifest = frames.json(Section::Manifest)?;
        let facts = self.compare_with(&manifest, clock_log).facts();
        self.recovery = recovery::decide(Some(facts), self.run)
            .map_err(|refusal| self.refuse(&manifest, clock_log, refusal))?;
        if self.recovery != Recovery::Fresh {
            self.earlier = Some(Earlier { manifest, facts, frames: Some(frames) });
        }
        Ok(())
    }

    fn compare_with<'a>(&'a self, earlier: &'a Manifest, clock_log: Option<&'a Path>) -> Comparison<'a> {
        Comparison {
            earlier,
            own: &self.own,
            clock_log,
            staging_directory: self.state.directory.join(STAGED),
        }
    }

    fn refuse(&self, earlier: &Manifest, clock_log: Option<&Path>, refusal: Refusal) -> Error {
        Error::state(&self.state.directory, self.compare_with(earlier, clock_log).explain(refusal))
    }

    /// It is final once the inputs have been [matched](Self::match_inputs).
    pub fn recovery(&self) -> Recovery {
        self.recovery
    }

    /// Matches the partitions that are listed now with those of the checkpoint, and completes the decision on recovery.
    pub fn match_inputs(
        &mut self,
        inputs: &Sides<Arc<SideInput>>,
        listed: Vec<Partition>,
    ) -> Result<(Vec<Partition>, PartitionMapping)> {
        let Some(Earlier { manifest, facts, .. }) = &self.earlier else {
            return Ok((listed, PartitionMapping::default()));
        };
        let relation = match manifest.phase {
            Phase::Running => Relation::Unfinished,
            Phase::Kept if self.recovery == Recovery::NextRun => Relation::Previous,
            Phase::Kept => Relation::Kept,
            Phase::Ended => Relation::Ended,
        };
        let mut new = Vec::new();
        let mut known_of_side = Sides::try_from_fn(|side: Side| {
            let earlier = EarlierRun {
                partitions: manifest.partitions.iter().filter(|saved| saved.side == side).collect(),
                relation,
                took_new_input: manifest.takes_new_files,
                is_side_closed: manifest.is_closed[side],
                is_following: self.run.is_following,
                progress: &self.progress,
            };
            let of_side = listed.iter().filter(|partition| partition.side == side).cloned().collect();
            let resumed = inputs[side].resume(of_side, &earlier)?;
            new.extend(resumed.new);
            Ok(resumed.known.into_iter())
        })
        .map_err(|error: Error| error.about_state(&self.state.directory))?;
        let known = manifest.partitions.iter().filter_map(|saved| known_of_side[saved.side].next()).collect();
        let (partitions, mapping) = Matched { earlier: manifest, known, new }.arrange();

        let has_new_input = partitions.iter().any(|partition| !partition.is_spent);
        self.recovery = recovery::decide_with_inputs(self.recovery, *facts, self.run, has_new_input)
            .map_err(|refusal| self.refuse(manifest, None, refusal))?;
        self.own.is_parallel = mapping.is_parallel;
        Ok((partitions, mapping))
    }

    /// The job's own part of the checkpoint that the run goes on from.
    pub fn take_frames(&mut self) -> Option<FrameReader> {
        self.earlier.as_mut()?.frames.take()
    }

    /// The outputs that this run appends to.
    fn kept_outputs(&self) -> Outputs {
        match &self.earlier {
            Some(earlier) if !self.recovery.has_own_output() => earlier.manifest.outputs.clone(),
            _ => Outputs::default(),
        }
    }

    pub fn kept_clock_log_length(&self) -> u64 {
        self.kept_outputs().clock_log
    }

    /// What the directory of rows needs to know.
    pub fn durability(&self) -> Durability {
        let Outputs { files, staged, .. } = self.kept_outputs();
        Durability {
            staging_directory: self.state.directory.join(STAGED),
            kept: WrittenLengths { files, staged },
        }
    }

    /// Whether to take a checkpoint now, after so many changes since the last. It fails if that one did.
    pub fn is_due(&mut self, now: Instant, changes: u64) -> Result<bool> {
        if let Some(enough) = self.state.every_changes {
            return Ok(changes >= enough);
        }
        join_thread(self.commit.take_if(|commit| commit.is_finished()))?;
        if self.commit.is_some() || now < self.due {
            return Ok(false);
        }
        if changes == 0 {
            self.progress.note_checkpoint(now);
            self.due = now + interval(&self.state).max(Duration::from_millis(100));
        }
        Ok(changes > 0)
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(if self.commit.is_some() { Instant::now() + Duration::from_millis(10) } else { self.due })
    }

    /// Writes a checkpoint, whose later frames `write_job` adds, and starts to commit it.
    pub fn write(
        &mut self,
        snapshot: Snapshot,
        write_job: impl FnOnce(&mut FrameWriter) -> Result<()>,
    ) -> Result<()> {
        self.wait()?;
        let started = Instant::now();
        let Snapshot { phase, partitions, is_closed, written, clock_log_length, mut unsynced } = snapshot;
        let out = self.own.out_directory().unwrap_or(Path::new(""));
        let endings = written
            .files
            .iter()
            .filter_map(|(name, &length)| Some((name.clone(), ending_checksum(&out.join(name), length)?)))
            .collect();
        let outputs =
            Outputs { files: written.files, endings, staged: written.staged, clock_log: clock_log_length };
        let written_at = SystemTime::now().into();
        let manifest = Manifest { written_at, phase, outputs, is_closed, partitions, ..self.own.clone() };
        let (storage, directory) = (Arc::clone(&self.state.storage), self.state.directory.clone());
        let draft = || {
            let mut frames = FrameWriter::new(Appender::open(&storage, &directory.join(DRAFT), 0, true)?)?;
            frames.json(Section::Manifest, &manifest)?;
            write_job(&mut frames).and_then(|()| frames.finish())
        };
        unsynced.add(&mut draft().inspect_err(|_| drop_draft(&*storage, &directory))?);
        if std::mem::take(&mut self.is_first_commit) {
            unsynced.add_parents(&directory);
            self.own.clock_log.iter().for_each(|log| unsynced.add_parents(Path::new(&log.given)));
        }
        let (progress, keeper, offsets) =
            (self.progress.clone(), self.state.keeper.clone(), manifest.offsets());
        let commit = move || {
            let draft =
                Draft { path: &directory.join(DRAFT), is_final: phase == Phase::Ended, offsets: &offsets };
            (unsynced.sync(&*storage))
                .and_then(|()| keeper.map_or(Ok(()), |keeper| keeper.commit(draft)))
                .and_then(|()| put_in_place(&*storage, &directory))
                .inspect_err(|_| drop_draft(&*storage, &directory))?;
            progress.note_checkpoint(started);
            Ok(())
        };
        self.commit = Some(naming_path(&self.state.directory, thread::Builder::new().spawn(commit))?);
        self.due = (started + interval(&self.state)).max(Instant::now() + WORK_PER_REST * started.elapsed());
        if self.state.keeper.is_some() {
            self.wait()?;
            self.due =
                self.due.max(Instant::now() + (WORK_PER_REST * started.elapsed()).min(interval(&self.state)));
        }
        self.state.every_changes.map_or(Ok(()), |_| self.wait())
    }

    /// Has the next checkpoint come soon, so that a run which has just begun has something to show.
    pub fn hasten(&mut self) {
        self.due = self.due.min(Instant::now() + Duration::from_secs(1));
    }

    /// Until the last checkpoint is on the disk.
    pub fn wait(&mut self) -> Result<()> {
        join_thread(self.commit.take())
    }
}

/// The lock is held until the last checkpoint has been dealt with.
impl Drop for Store {
    fn drop(&mut self) {
        drop(self.wait());
    }
}

fn interval(state: &State) -> Duration {
    Duration::from_nanos(state.checkpoint_every.as_nanos().unsigned_abs())
}

fn lock(state: &State) -> Result<File> {
    let (directory, path) = (&state.directory, state.directory.join(LOCK));
    naming_path(directory, state.storage.create_directory(directory))?;
    let file = naming_path(&path, File::options().create(true).append(true).open(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(Error::state(directory, "it is in use: another process holds its lock"))
        }
        Err(TryLockError::Error(cause)) => {
            Err(Error::state(directory, format!("it cannot be locked: {cause}")))
        }
    }
}

fn put_in_place(storage: &dyn Storage, directory: &Path) -> Result<()> {
    let path = directory.join(CHECKPOINT);
    naming_path(&path, storage.rename(&directory.join(DRAFT), &path))?;
    naming_path(directory, storage.sync_directory(directory))
}

/// On a full disk, that gives its space back.
fn drop_draft(storage: &dyn Storage, directory: &Path) {
    drop(storage.remove(&directory.join(DRAFT)));
}
