//! A state's directory, while a job has it: whether the job goes with it, and its checkpoints.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use abreast_core::{Sides, Span};

use super::manifest::Spelled;
use super::refusals::ending;
use super::{AtEnd, FrameReader, FrameWriter, Manifest, Outputs, Phase, Section, Snapshot, State};
use crate::connect::Draft;
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::live::ClockLog;
use crate::out_dir::SUMMARY;
use crate::storage::{Appender, Storage, at, joined};
use crate::{Live, Progress};

pub(super) const CHECKPOINT: &str = "checkpoint";
const DRAFT: &str = "checkpoint.new";
const LOCK: &str = "lock";
const STAGED: &str = "staged";

/// A job runs for at least this many times as long as it was at rest for the last checkpoint.
const WORK_PER_REST: u32 = 4;

/// What a job says of itself.
pub(crate) struct Run<'a> {
    pub command: &'static str,
    pub settings: Flags,
    pub out: Option<&'a Path>,
    pub live: &'a Live,
}

pub(crate) struct Store {
    pub state: State,
    _lock: File,
    progress: Progress,
    /// This run's, but for what only a checkpoint can tell.
    pub(super) own: Manifest,
    pub earlier: Option<Manifest>,
    /// The rest of the last checkpoint, until the job takes it.
    pub frames: Option<FrameReader>,
    /// Whether the checkpoint is that of a finished run, and this one has its own output.
    pub is_next_run: bool,
    /// Whether an input has something that no run has taken.
    pub(super) has_news: bool,
    due: Instant,
    commit: Option<JoinHandle<Result<()>>>,
    is_first_commit: bool,
}

impl Store {
    pub fn open(state: &State, run: Run<'_>, progress: &Progress) -> Result<Store> {
        if state.checkpoint_every < Span::ZERO {
            return Err(Error::settings("--checkpoint-every cannot be negative"));
        }
        let (directory, lock) = (&state.directory, lock(state)?);
        state.keeper.iter().try_for_each(|keeper| keeper.recover(&directory.join(CHECKPOINT)))?;
        // A keeper may bring a state back in another directory, and then the log that lies in it.
        let moves_along = |log: &&Path| state.keeper.is_some() && log.starts_with(directory);
        let mut frames = FrameReader::open(directory, &directory.join(CHECKPOINT))?;
        let mut earlier: Option<Manifest> =
            frames.as_mut().map(|frames| frames.json(Section::Manifest)).transpose()?;
        let own = Manifest {
            command: run.command.to_owned(),
            settings: run.settings.flags,
            written_at: SystemTime::now().into(),
            phase: Phase::Running,
            takes_new_files: run.live.follow || state.at_end == AtEnd::Keep,
            out: run.out.map(Spelled::new),
            clock_log: run.live.clock_log.as_deref().filter(|log| !moves_along(log)).map(Spelled::new),
            outputs: Outputs::default(),
            is_closed: Sides::default(),
            is_parallel: Sides::default(),
            partitions: Vec::new(),
        };
        // A run that was given a wrong field has read nothing, and may be put right.
        if earlier.take_if(|earlier| earlier.is_blank() && earlier.settings != own.settings).is_some() {
            frames = None;
        }
        let is_next_run = earlier.as_ref().is_some_and(|earlier| {
            let has_rows = |out: &Path| earlier.outputs.files.keys().any(|name| out.join(name).exists());
            earlier.phase == Phase::Kept
                && !(Spelled::are_same(earlier.out.as_ref(), own.out.as_ref())
                    && run.out.is_some_and(has_rows))
        });
        let (state, progress, due) = (state.clone(), progress.clone(), Instant::now() + interval(state));
        let store = Store {
            state,
            _lock: lock,
            progress,
            own,
            earlier,
            frames,
            is_next_run,
            has_news: true,
            due,
            commit: None,
            is_first_commit: true,
        };
        if let Some(earlier) = &store.earlier {
            store.check_settings(earlier)?;
            store.check_outputs(earlier, run.out, run.live.clock_log.as_deref())?;
        }
        store.progress.note_checkpoint(Instant::now());
        Ok(store)
    }

    pub fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::state(&self.state.directory, problem)
    }

    /// Hears what the inputs have. Fails if the rows would replace those of an earlier run.
    pub(super) fn note_inputs(&mut self, has_news: bool, is_parallel: Sides<bool>) -> Result<()> {
        (self.has_news, self.own.is_parallel) = (has_news, is_parallel);
        let is_sealed = |earlier: &Manifest| {
            earlier.phase == Phase::Kept
                && earlier.outputs.files.keys().any(|name| name.ends_with(".parquet"))
        };
        let is_taken = if self.is_next_run {
            self.out_has_summary()
        } else {
            self.earlier.as_ref().is_some_and(is_sealed)
        };
        match &self.own.out {
            Some(out) if is_taken && !self.is_done_already() => Err(self.refusal(format!(
                "{} has the rows of a run that has finished, so give this one its own --out",
                out.given
            ))),
            _ => Ok(()),
        }
    }

    fn out_has_summary(&self) -> bool {
        self.own.out.as_ref().is_some_and(|out| Path::new(&out.given).join(SUMMARY).exists())
    }

    /// Whether a run has finished, and this one has nothing to add.
    pub fn is_done_already(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| match earlier.phase {
            Phase::Running => false,
            Phase::Kept => {
                let has_new_out = self.is_next_run && self.own.out.is_some() && !self.out_has_summary();
                !self.has_news && self.state.at_end == AtEnd::Keep && !has_new_out
            }
            Phase::Ended => true,
        })
    }

    /// What to do about `--out` if the run [is done already](Self::is_done_already).
    pub fn leftover(&self) -> Leftover {
        match (self.is_done_already(), self.is_next_run) {
            (true, false) => Leftover::Summary,
            (true, true) => Leftover::Nothing,
            (false, _) => Leftover::All,
        }
    }

    /// What is to stay of the outputs.
    pub fn kept(&self) -> Outputs {
        self.earlier
            .as_ref()
            .filter(|_| !self.is_next_run)
            .map(|earlier| earlier.outputs.clone())
            .unwrap_or_default()
    }

    pub fn staging(&self) -> PathBuf {
        self.state.directory.join(STAGED)
    }

    /// Whether to take a checkpoint now, after so many changes since the last. It fails if that one did.
    pub fn is_due(&mut self, now: Instant, changes: u64) -> Result<bool> {
        if let Some(enough) = self.state.every_changes {
            return Ok(changes >= enough);
        }
        joined(self.commit.take_if(|commit| commit.is_finished()))?;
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
        mut snapshot: Snapshot<'_>,
        log: &mut ClockLog,
        write_job: impl FnOnce(&mut FrameWriter) -> Result<()>,
    ) -> Result<()> {
        self.wait()?;
        let (started, partitions, written_at) =
            (Instant::now(), snapshot.saved_partitions(), SystemTime::now().into());
        let Snapshot { phase, mut outputs, mut unsynced, is_closed, .. } = snapshot;
        outputs.clock_log = log.0.as_mut().map_or(0, |file| unsynced.add(file));
        let out = Path::new(self.own.out.as_ref().map_or("", |out| &out.given));
        outputs.endings = outputs
            .files
            .iter()
            .filter_map(|(name, &length)| Some((name.clone(), ending(&out.join(name), length)?)))
            .collect();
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
        self.commit = Some(at(&self.state.directory, thread::Builder::new().spawn(commit))?);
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
        joined(self.commit.take())
    }
}

/// What a run has to write in `--out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leftover {
    All,
    /// The rows are there, and a crash may have come before the summary.
    Summary,
    /// It has the results of an earlier run, to which this one adds nothing.
    Nothing,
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
    at(directory, state.storage.create_directory(directory))?;
    let file = at(&path, File::options().create(true).append(true).open(&path))?;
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
    at(&path, storage.rename(&directory.join(DRAFT), &path))?;
    at(directory, storage.sync_directory(directory))
}

/// On a full disk, that gives its space back.
fn drop_draft(storage: &dyn Storage, directory: &Path) {
    drop(storage.remove(&directory.join(DRAFT)));
}
