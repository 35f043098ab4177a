//! Turns a job's checkpoints into snapshots, and brings the right one back.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use abreast::connect::{Draft, Keeper};
use abreast::{Error, Side};

use super::recovery::{Committed, Impasse, choose};
use super::snapshots::{CHECKPOINT, CLOCK, last_marked};
use super::{Name, Snapshots};
use crate::output::Transactions;
use crate::{Result, locked};

/// A clock log of this name, beside the job's checkpoint, goes with each snapshot.
pub(crate) const CLOCK_LOG: &str = "clock.jsonl";

/// What a commit has just done.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Rows,
    Snapshot,
    Offset,
    Transaction,
    Mark,
}

impl Step {
    /// In a debug build, `ABREAST_CRASH_AFTER=Snapshot:3` ends the process when it gets here for the third time.
    pub fn pass(self) {
        #[cfg(debug_assertions)]
        if let Some(time) = std::env::var("ABREAST_CRASH_AFTER")
            .ok()
            .as_deref()
            .and_then(|text| text.strip_prefix(&format!("{self:?}:")))
        {
            static PASSED: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
            if time.parse() == Ok(PASSED.fetch_add(1, Relaxed)) {
                std::process::exit(137);
            }
        }
    }
}

/// Hears of each commit, with the offsets that come next.
type Witness = Box<dyn Fn(Name, &[(Side, u32, u64)]) + Send + Sync>;

pub(crate) struct SnapshotKeeper {
    snapshots: Snapshots,
    transactions: Option<Transactions>,
    pub keeps_clock_log: bool,
    pub witness: Option<Witness>,
    last: Mutex<Option<Name>>,
    is_superseded: AtomicBool,
}

impl fmt::Debug for SnapshotKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshots.fmt(f)
    }
}

impl SnapshotKeeper {
    pub fn new(snapshots: Snapshots, transactions: Option<Transactions>) -> Self {
        let (last, is_superseded) = Default::default();
        SnapshotKeeper { snapshots, transactions, keeps_clock_log: false, witness: None, last, is_superseded }
    }

    /// Whether it has failed because another process is at work on the same snapshots.
    pub fn is_superseded(&self) -> bool {
        self.is_superseded.load(Relaxed)
    }

    /// Whether another process has committed since this one last did.
    pub fn has_successor(&self) -> bool {
        let marked = self.snapshots.list().ok().and_then(|listing| last_marked(&listing));
        marked.zip(*locked(&self.last)).is_some_and(|((name, _), own)| name.serial > own.serial)
    }

    fn superseded(&self) -> Error {
        self.is_superseded.store(true, Relaxed);
        self.snapshots.location.refusal(format!("another process is at work on {}", self.snapshots.folder))
    }

    fn refusal(&self, impasse: Impasse) -> Error {
        let (folder, id) =
            (&self.snapshots.folder, self.transactions.as_ref().map_or("", |transactions| &transactions.id));
        self.snapshots.location.refusal(match impasse {
            Impasse::Missing(name) => format!(
                "the rows in Kafka go with the snapshot {name}, which its folder '{folder}' lacks.\n  Use the state that they were \
                 written with. To start anew and write every row again, delete the consumer group '{id}', or pass another \
                 --out-kafka transactional.id=NAME."
            ),
            Impasse::Behind(name) => format!(
                "{folder} is further than the rows in Kafka, which go with the snapshot {name}; is it the cluster that the state was made with?"
            ),
            Impasse::InDoubt(name) => format!(
                "the consumer group '{id}' has lost its offset, so nothing says whether the rows of {folder}/{name} were \
                 committed.\n  If the last rows in Kafka are as new as that snapshot, make an empty file {name}.committed \
                 beside it; if not, remove its files."
            ),
        })
    }

    fn chosen(&self) -> Result<Option<Name>> {
        let Some(transactions) = &self.transactions else {
            return choose(Committed::NotAsked, &self.snapshots.list()?)
                .map_err(|impasse| self.refusal(impasse));
        };
        // A process that has the wrong state must not fence the one that has the right one.
        if let Some(name) = transactions.peek()
            && self.snapshots.list()?.keys().all(|known| known.serial < name.serial)
        {
            return Err(self.refusal(Impasse::Missing(name)));
        }
        transactions.start()?;
        let committed = transactions.committed()?;
        match choose(committed.map_or(Committed::Nothing, Committed::Name), &self.snapshots.list()?) {
            Err(_) if transactions.committed()? != committed => Err(self.superseded()),
            chosen => chosen.map_err(|impasse| self.refusal(impasse)),
        }
    }
}

impl Keeper for SnapshotKeeper {
    fn recover(&self, checkpoint: &Path) -> Result<()> {
        let Some(name) = self.chosen()? else { return Ok(()) };
        let (snapshots, copy) = (&self.snapshots, checkpoint.with_added_extension("new"));
        if !snapshots.get(name, CHECKPOINT, &copy)? {
            return Err(self.superseded());
        }
        if self.keeps_clock_log
            && !snapshots.get(name, CLOCK, &checkpoint.with_file_name(CLOCK_LOG))?
            && snapshots.list()?.keys().all(|&known| known != name)
        {
            return Err(self.superseded());
        }
        snapshots.location.at("put its checkpoint in place", std::fs::rename(copy, checkpoint))?;
        *locked(&self.last) = Some(name);
        // The process that committed it may have died before it could mark it.
        let is_final = abreast::Checkpoint::open_file(&snapshots.location.path, checkpoint)?
            .is_some_and(|found| found.is_final());
        snapshots.mark(name, is_final)
    }

    fn commit(&self, draft: Draft<'_>) -> Result<()> {
        let (snapshots, name) = (&self.snapshots, Name::after(*locked(&self.last)));
        Step::Rows.pass();
        let log = self.keeps_clock_log.then(|| (CLOCK, draft.path.with_file_name(CLOCK_LOG)));
        for (part, file) in log.into_iter().chain([(CHECKPOINT, draft.path.to_owned())]) {
            if !snapshots.put(name, part, &file)? {
                return Err(self.superseded());
            }
        }
        Step::Snapshot.pass();
        self.transactions.iter().try_for_each(|transactions| transactions.commit(name))?;
        Step::Transaction.pass();
        *locked(&self.last) = Some(name);
        snapshots.mark(name, draft.is_final)?;
        Step::Mark.pass();
        self.witness.iter().for_each(|witness| witness(name, draft.offsets));
        Ok(())
    }
}
