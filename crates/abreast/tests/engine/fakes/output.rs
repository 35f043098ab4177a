//! A publisher and a keeper that share one transaction in memory, and that fail where a test tells them to.
//!
//! A row is *sent*, then *flushed*, and becomes *visible* when the keeper commits it together with a checkpoint.
//! Recovery aborts the open transaction, and restores the checkpoint that was committed last.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::{fmt, fs, mem};

use abreast::connect::{Draft, Keeper, Publication, Publisher};
use abreast::{Error, ErrorKind, Progress};

/// A row as a consumer would see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublishedRow {
    pub id: String,
    pub kind: &'static str,
    pub key: Option<String>,
    pub json: String,
}

/// A point in a job's calls to its output at which a fault can fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Send,
    Flush,
    /// The job has asked for a commit, which has not taken effect yet.
    BeforeCommit,
    /// The commit has taken effect, and the job does not know that yet.
    AfterCommit,
}

impl Step {
    pub const ALL: [Step; 4] = [Step::Send, Step::Flush, Step::BeforeCommit, Step::AfterCommit];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultEffect {
    /// The call returns an error. Later calls succeed, so a job that ignored the error would lose rows.
    Error,
    /// The call succeeds, and the job is asked to stop.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub step: Step,
    /// How many times the job passes the step before the fault fires.
    pub passes: usize,
    pub effect: FaultEffect,
}

/// Whether a commit is atomic. The broken variants exist to show that a test notices them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Atomicity {
    #[default]
    Atomic,
    /// A fault at [`Step::BeforeCommit`] leaves the rows visible without their checkpoint.
    RowsFirst,
    /// A fault at [`Step::BeforeCommit`] leaves the checkpoint committed without its rows.
    CheckpointFirst,
}

/// Both the [`Publisher`] and the [`Keeper`] of a job. It outlives the job's attempts, as a broker does.
#[derive(Default)]
pub struct FakeOutput {
    atomicity: Atomicity,
    on_commit_with_rows: Option<Box<dyn Fn(u64) + Send + Sync>>,
    contents: Mutex<OutputContents>,
}

#[derive(Default)]
struct OutputContents {
    kinds: Vec<&'static str>,
    sent: Vec<PublishedRow>,
    flushed: Vec<PublishedRow>,
    visible: Vec<PublishedRow>,
    checkpoint: Option<Vec<u8>>,
    commits_with_rows: u64,
    /// The fault that has yet to fire, and the progress of the job that it may stop.
    pending_fault: Option<(Fault, Progress)>,
}

impl OutputContents {
    /// Counts one pass of a step, and lets the pending fault fire if its turn has come.
    fn pass(&mut self, step: Step) -> Result<(), Error> {
        let Some((fault, progress)) = self.pending_fault.take_if(|(fault, _)| fault.step == step) else {
            return Ok(());
        };
        if fault.passes > 0 {
            self.pending_fault = Some((Fault { passes: fault.passes - 1, ..fault }, progress));
            return Ok(());
        }
        match fault.effect {
            FaultEffect::Error => Err(Error::new(ErrorKind::Output, FakeOutput::INJECTED_ERROR)),
            FaultEffect::Stop => {
                progress.stop();
                Ok(())
            }
        }
    }

    fn make_rows_visible(&mut self) {
        self.visible.append(&mut self.flushed);
    }
}

impl FakeOutput {
    /// The message of the error that a fault causes.
    pub const INJECTED_ERROR: &str = "the test has injected a fault";

    /// `on_commit_with_rows` is called for each commit that has rows, with the number of such commits so far.
    pub fn new(atomicity: Atomicity, on_commit_with_rows: impl Fn(u64) + Send + Sync + 'static) -> Self {
        let on_commit_with_rows = Some(Box::new(on_commit_with_rows) as _);
        FakeOutput { atomicity, on_commit_with_rows, contents: Mutex::default() }
    }

    /// Arms a fault, which fires once, for the job that has this progress.
    pub fn inject(&self, fault: Fault, progress: &Progress) {
        self.contents().pending_fault = Some((fault, progress.clone()));
    }

    /// Removes the injected fault and returns it, if the job never got far enough for it to fire.
    pub fn take_pending_fault(&self) -> Option<Fault> {
        self.contents().pending_fault.take().map(|(fault, _)| fault)
    }

    /// The rows that a consumer of committed data sees, in the order in which they were sent.
    pub fn visible_rows(&self) -> Vec<PublishedRow> {
        self.contents().visible.clone()
    }

    /// The rows that have been flushed and not committed. For a job without a keeper, these are all of its rows.
    pub fn uncommitted_rows(&self) -> Vec<PublishedRow> {
        self.contents().flushed.clone()
    }

    pub fn commits_with_rows(&self) -> u64 {
        self.contents().commits_with_rows
    }

    fn store_checkpoint(&self, contents: &mut OutputContents, draft: &Draft<'_>, has_rows: bool) {
        contents.checkpoint = Some(fs::read(draft.path).unwrap());
        if has_rows {
            contents.commits_with_rows += 1;
            if let Some(callback) = &self.on_commit_with_rows {
                callback(contents.commits_with_rows);
            }
        }
    }

    fn contents(&self) -> MutexGuard<'_, OutputContents> {
        self.contents.lock().unwrap()
    }
}

impl fmt::Debug for FakeOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeOutput").field("atomicity", &self.atomicity).finish_non_exhaustive()
    }
}

impl Publisher for FakeOutput {
    fn flags(&self) -> Vec<(&'static str, String)> {
        vec![("out", "fake://memory/rows".to_owned())]
    }

    fn prepare(&self, kinds: &[&'static str]) -> Result<(), Error> {
        self.contents().kinds = kinds.to_vec();
        Ok(())
    }

    fn send(&self, row: Publication<'_>) -> Result<(), Error> {
        let mut contents = self.contents();
        assert!(contents.kinds.contains(&row.kind), "the job did not announce the kind {}", row.kind);
        contents.pass(Step::Send)?;
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        contents.sent.push(PublishedRow {
            id: text(row.id),
            kind: row.kind,
            key: row.key.map(text),
            json: text(row.json),
        });
        Ok(())
    }

    /// A flush that fails loses the rows that were sent since the last flush.
    fn flush(&self) -> Result<(), Error> {
        let mut contents = self.contents();
        let sent = mem::take(&mut contents.sent);
        contents.pass(Step::Flush)?;
        contents.flushed.extend(sent);
        Ok(())
    }
}

impl Keeper for FakeOutput {
    fn recover(&self, checkpoint: &Path) -> Result<(), Error> {
        let mut contents = self.contents();
        contents.sent.clear();
        contents.flushed.clear();
        if let Some(bytes) = &contents.checkpoint {
            fs::write(checkpoint, bytes).unwrap();
        }
        Ok(())
    }

    fn commit(&self, draft: Draft<'_>) -> Result<(), Error> {
        let mut contents = self.contents();
        assert!(contents.sent.is_empty(), "the job must flush its rows before it commits");
        let has_rows = !contents.flushed.is_empty();
        match self.atomicity {
            Atomicity::Atomic => {
                contents.pass(Step::BeforeCommit)?;
                contents.make_rows_visible();
                self.store_checkpoint(&mut contents, &draft, has_rows);
            }
            Atomicity::RowsFirst => {
                contents.make_rows_visible();
                contents.pass(Step::BeforeCommit)?;
                self.store_checkpoint(&mut contents, &draft, has_rows);
            }
            Atomicity::CheckpointFirst => {
                self.store_checkpoint(&mut contents, &draft, has_rows);
                contents.pass(Step::BeforeCommit)?;
                contents.make_rows_visible();
            }
        }
        contents.pass(Step::AfterCommit)
    }
}
