//! Runs a job, or one task of a group, with its writer and its keeper.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abreast::{Error, ErrorKind, Span};
use tempfile::TempDir;

use crate::client::Endpoint;
use crate::job::Parts;
use crate::output::{Setback, Transactions, Writer};
use crate::state::{CLOCK_LOG, Charter, Location, SnapshotKeeper};
use crate::{Delivery, Job, Kafka, Result, settings};

/// Brokers allow a transaction 15 minutes, unless they have been told otherwise.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(900);
const LONGEST_INTERVAL: Span = Span::from_secs(600);

/// What a transaction may take beyond the time between two checkpoints.
const SLACK: Duration = Duration::from_secs(120);

/// How long the brokers have to start the transactions of a job that is just beginning.
const FIRST_START: Duration = Duration::from_secs(30);

const WORKING_PREFIX: &str = "abreast-working-";

/// Why an attempt has ended early.
pub(crate) struct Failure {
    pub error: Error,
    pub setback: Option<Setback>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure { error, setback: None }
    }
}

pub(crate) struct Runner<'a, J: Job> {
    output: Option<Endpoint>,
    /// With transactions: the id of the job's, and their timeout.
    transactions: Option<(String, Duration)>,
    pub state: Option<Location>,
    pub temp_dir: PathBuf,
    otherwise: &'a (dyn Fn(&J) -> Result<J::Outcome> + Sync),
}

impl<'a, J: Job> Runner<'a, J> {
    /// Fails if the settings do not go together, or the state or the output's cluster cannot be reached.
    pub fn new(
        kafka: &Kafka,
        job: Parts<'_>,
        otherwise: &'a (dyn Fn(&J) -> Result<J::Outcome> + Sync),
    ) -> Result<Self> {
        let is_remote = job.state.as_ref().is_some_and(|state| Location::is_remote(&state.directory));
        if job.live.clock_log.is_some() && (is_remote || kafka.group.is_some()) {
            return Err(settings(
                "a shared state keeps the clock log beside each snapshot, so leave --clock-log out",
            ));
        }
        let transactions = transactions(kafka, &job)?;
        let state = job.state.as_ref().map(|state| Location::open(&state.directory)).transpose()?;
        state.iter().filter(|_| kafka.group.is_none()).try_for_each(Charter::refuse)?;
        let output = kafka.output.clone().map(|output| Endpoint {
            address: output.address,
            properties: output.properties,
            progress: job.resources.progress.clone(),
            role: "--out".to_owned(),
            kind: ErrorKind::Output,
        });
        if let Some(endpoint) = &output {
            let prefix = format!("{}.", endpoint.address.topic);
            let is_own = |topic: &str| topic.strip_prefix(&prefix).is_some_and(is_kind);
            if endpoint.address.partition.is_some() {
                return Err(endpoint.error("it ends with the prefix of the topics, and takes no partition"));
            } else if kafka.sources().iter().flatten().any(|source| {
                source.address.brokers == endpoint.address.brokers && is_own(&source.address.topic)
            }) {
                return Err(endpoint.error("the job would read its own rows; choose another prefix"));
            }
            _ = endpoint.scout()?.first_count(&(prefix + J::first_kind()))?;
        }
        let temp_dir = job.resources.temp_dir();
        if is_remote || kafka.group.is_some() {
            remove_abandoned(&temp_dir);
        }
        Ok(Runner { output, transactions, state, temp_dir, otherwise })
    }

    /// Where and how the rows go, in words that no other address of the brokers changes.
    pub fn output_settings(&self) -> impl Iterator<Item = String> {
        let out = self.output.iter().map(|endpoint| format!("--out kafka://…/{}", endpoint.address.topic));
        out.chain(self.transactions.iter().map(|(id, _)| format!("exactly once as {id}")))
    }

    /// Runs a job that is no task. If an outage outlasts its transaction, it goes back to its last checkpoint.
    pub fn run_alone(&self, job: &J) -> Result<J::Outcome> {
        let (mut limit, progress) =
            (Some(FIRST_START), job.clone_sharing_progress().parts().resources.progress.clone());
        loop {
            match self.attempt(job.clone_sharing_progress(), None, limit.take(), |_| {}) {
                Err(Failure { error, setback: Some(Setback::Expired) }) if !progress.is_stopping() => {
                    progress.notify(format!("{error}; the job goes on from its last checkpoint"));
                }
                ended => return ended.map_err(|failure| failure.error),
            }
        }
    }

    /// Runs it once, from its last checkpoint. `limit` is how long the brokers have to start its transactions.
    pub fn attempt(
        &self,
        mut job: J,
        task: Option<u32>,
        limit: Option<Duration>,
        adapt: impl FnOnce(&mut SnapshotKeeper),
    ) -> Result<J::Outcome, Failure> {
        let Parts { state, live, resources, has_timer, .. } = job.parts();
        let id = self
            .transactions
            .as_ref()
            .map(|(id, timeout)| (task.map_or(id.clone(), |task| format!("{id}.{task}")), *timeout));
        let writer = |endpoint: &Endpoint| {
            let endpoint = Endpoint { progress: resources.progress.clone(), ..endpoint.clone() };
            Writer::new(&endpoint, id.as_ref().map(|(id, timeout)| (id.as_str(), *timeout))).map(Arc::new)
        };
        let (writer, mut keeper, mut working) = (self.output.as_ref().map(writer).transpose()?, None, None);
        if let Some((state, location)) = state.as_mut().zip(self.state.as_ref()) {
            let is_shared = task.is_some() || Location::is_remote(&location.path);
            if is_shared {
                state.directory = working.insert(working_directory(&self.temp_dir)?).path().to_owned();
                live.clock_log = has_timer.then(|| state.directory.join(CLOCK_LOG));
            }
            let transactions = writer
                .as_ref()
                .zip(id.as_ref())
                .map(|(writer, (id, _))| Transactions::new(writer, id, J::first_kind(), limit));
            if is_shared || transactions.is_some() {
                let mut own = SnapshotKeeper::new(location.snapshots(task), transactions.transpose()?);
                own.keeps_clock_log = is_shared && has_timer;
                adapt(&mut own);
                state.keeper = Some(Arc::clone(keeper.insert(Arc::new(own))) as _);
            }
        }
        let ended = writer.as_ref().map_or_else(|| (self.otherwise)(&job), |writer| job.publish(&**writer));
        ended.map_err(|error| {
            // A process that wakes from a long sleep finds its transaction expired, and must not take the job back.
            let expired = writer.as_ref().filter(|writer| writer.setback() == Some(Setback::Expired));
            if let Some(writer) =
                expired.filter(|_| keeper.as_ref().is_some_and(|keeper| keeper.has_successor()))
            {
                return Failure { error: writer.fenced(), setback: Some(Setback::Superseded) };
            }
            let superseded =
                keeper.is_some_and(|keeper| keeper.is_superseded()).then_some(Setback::Superseded);
            // People know the state by the name that they gave it.
            let names = working.as_ref().zip(self.state.as_ref()).map(|(working, state)| {
                [working.path(), &state.path].map(|path| format!("--state {}", path.display()))
            });
            let error = names
                .map(|[own, given]| Error::new(error.kind(), error.to_string().replace(&own, &given)))
                .unwrap_or(error);
            Failure { error, setback: writer.and_then(|writer| writer.setback()).or(superseded) }
        })
    }
}

fn is_kind(name: &str) -> bool {
    name.parse::<abreast::Kind>().is_ok() || abreast::Reason::KINDS.iter().any(|kind| kind.name() == name)
}

/// The id and the timeout of the job's transactions, if it is to have any.
fn transactions(kafka: &Kafka, job: &Parts<'_>) -> Result<Option<(String, Duration)>> {
    let Some(output) = kafka.output.as_ref().filter(|output| output.delivery != Some(Delivery::AtLeastOnce))
    else {
        return Ok(None);
    };
    let Some(state) = job.state.as_ref() else {
        let problem = "--delivery exactly-once needs --state, to resume from after a crash";
        return output.delivery.map_or(Ok(None), |_| Err(settings(problem)));
    };
    let stated = output.properties.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
    let longest = stated.map_or(LONGEST_INTERVAL, |millis: u64| Duration::from_millis(millis / 3 * 2).into());
    if state.checkpoint_every > longest {
        return Err(settings(format!(
            "a transaction lasts from one checkpoint to the next, so --checkpoint-every can be {longest} at most, unless \
             the brokers allow a longer -X transaction.timeout.ms"
        )));
    }
    let usual = format!("abreast.{}", kafka.group.as_deref().unwrap_or(&output.address.topic));
    let interval = Duration::from_nanos(state.checkpoint_every.as_nanos().unsigned_abs());
    Ok(Some((
        output.properties.get("transactional.id").map_or(usual, String::from),
        stated.map_or((2 * interval + SLACK).min(LONGEST_TRANSACTION), Duration::from_millis),
    )))
}

/// Where a job whose state is shared writes its checkpoints, before they become snapshots.
fn working_directory(temp_dir: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let made = builder.prefix(WORKING_PREFIX).tempdir_in(temp_dir);
    made.map_err(|cause| {
        Error::new(ErrorKind::Output, format!("cannot make a directory in {}: {cause}", temp_dir.display()))
    })
}

/// Removes the working directories of processes that were killed.
fn remove_abandoned(temp_dir: &Path) {
    let is_working = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(WORKING_PREFIX.as_bytes()))
    };
    for path in
        temp_dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_working)
    {
        if path.join("checkpoint").is_file()
            && File::open(path.join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            drop(std::fs::remove_dir_all(path));
        }
    }
}
