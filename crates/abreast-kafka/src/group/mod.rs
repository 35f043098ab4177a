//! One worker of a consumer group. Each pair of like-numbered partitions is a task, which is a job of its own.
//!
//! Kafka's group protocol only says who is to run a task. That two workers never both count is up to the task's
//! transactions, and to its snapshots never being changed.

mod membership;
mod placement;
mod worker;

use abreast::connect::Topic;
use abreast::{AtEnd, Error, ErrorKind, Side, Sides};

use crate::address::is_name;
use crate::job::Parts;
use crate::runner::Runner;
use crate::source::KafkaTopic;
use crate::state::{Charter, SharedState};
use crate::{Job, Result, Source, settings};
use membership::Membership;
use placement::Sampler;
use worker::Worker;

/// Refuses what cannot go with a group.
pub(crate) fn check(name: &str, sources: Sides<Option<&Source>>, job: Parts<'_>) -> Result<()> {
    let conflicts = [
        (!is_name(name), "has a name of letters, digits, dots, dashes and underscores"),
        (
            sources.iter().any(|source| source.is_none_or(|source| source.address.partition.is_some())),
            "shares out partitions, so both sides must be whole topics",
        ),
        (job.state.is_none(), "needs a --state that all workers share: a directory, or s3://BUCKET/PREFIX"),
        (
            AtEnd::Keep == job.state.as_ref().map(|state| state.at_end).unwrap_or_default(),
            "cannot go with --at-end keep; stop the workers, and start them again",
        ),
        (job.has_report, "cannot go with --report, since no worker sees all records"),
    ];
    conflicts
        .into_iter()
        .find(|&(applies, _)| applies)
        .map_or(Ok(()), |(_, problem)| Err(settings(format!("--group {problem}"))))
}

fn counts(topics: &Sides<KafkaTopic>) -> [u32; 2] {
    Side::BOTH.map(|side| topics[side].partitions().len() as u32)
}

fn unequal(topics: &Sides<KafkaTopic>) -> Error {
    let ([left, right], names) = (counts(topics), Side::BOTH.map(|side| topics[side].name()));
    settings(format!(
        "--group pairs like-numbered partitions, and '{}' has {left} while '{}' has {right}. Give the topics as many, \
         or leave --group out: one process matches across any partitions",
        names[0], names[1]
    ))
}

/// Works until every task has ended, or the job is stopped.
pub(crate) fn work<J: Job>(
    name: &str,
    job: &J,
    topics: &Sides<KafkaTopic>,
    runner: &Runner<'_, J>,
) -> Result<J::Outcome> {
    let ([count, right], location, mut template) =
        (counts(topics), runner.state.as_ref().expect("it has been checked"), job.clone_sharing_progress());
    if count != right {
        return Err(unequal(topics));
    }
    let Parts { summary_file, has_key, resources, .. } = template.parts();
    let (summary_file, progress) = (summary_file.and_then(Option::take), resources.progress.clone());
    let (command, flags) = job.settings();
    let sides = Side::BOTH.map(|side| format!("the {side} topic '{}'", topics[side].name()));
    let settings = [command.to_owned()].into_iter().chain(sides).chain(flags).chain(runner.output_settings());
    let charter = Charter::settle(location, name, count, settings.collect())?;
    let known = charter.known_tasks(location)?;
    // Partitions that have come since a job ended are no part of it.
    let has_ended = (0..known)
        .try_fold(true, |all, task| Ok::<_, Error>(all && location.snapshots(Some(task)).is_final()?))?;
    let (count, membership) =
        (if has_ended { known } else { count }, Membership::join(topics, charter, location)?);
    let sampler = (has_key && count > 1).then(|| Sampler::start(job.placement(), topics, &progress));

    let mut warnings = Worker::work(&template, topics, runner, membership, count)?;
    warnings.extend(sampler.and_then(Sampler::finish));
    let tasks = SharedState::read(location, &runner.temp_dir, count)?.begun_tasks()?;
    let mut outcome = job.outcome_of(tasks.as_ref())?;
    warnings.retain(|warning| !J::warnings(&mut outcome).contains(warning));
    J::warnings(&mut outcome).extend(warnings);
    if let Some(path) = summary_file {
        let unwritable =
            |cause| Error::new(ErrorKind::Output, format!("cannot write {}: {cause}", path.display()));
        std::fs::write(&path, J::to_json(&outcome)).map_err(unwritable)?;
    }
    Ok(outcome)
}
