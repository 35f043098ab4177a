//! A job, checked once and put in the form that the stages use.

use std::sync::Arc;

use abreast_core::join::Rules;
use abreast_core::{Side, Sides, Span};
use abreast_format::compare::{Comparison, Values, is_within};
use abreast_format::join::{Batch, Fields, Role};
use abreast_format::message::Envelope;

use abreast_format::{Block, Hasher, Sameness};

use super::job::{JoinJob, JoinSide};
use crate::base::error::{Error, Result};
use crate::base::resources::{Budget, JobNeeds, Resources};
use crate::base::words::count;
use crate::runtime::{Inputs, Replay};
use crate::source::{FieldCheck, NamedField, Partition, Partitions, RunMode, SideRequest};
use crate::state::{AtEnd, PartitionMapping};
use abreast_format::join::OutputFormat;

pub(crate) struct JoinPlan {
    pub rules: Rules,
    pub partitions: Arc<Partitions>,
    pub mapping: PartitionMapping,
    pub replay: Replay,
    pub mode: RunMode,
    pub has_clock_log: bool,
    pub idle: Option<Span>,
    pub at_end: AtEnd,
    pub fields: Sides<Fields>,
    pub key_fields: usize,
    /// What a pair must agree in, if anything.
    pub comparison: Option<Comparison>,
    /// The key whose story is wanted, as it compares.
    pub explained: Option<Vec<u8>>,
    pub wants_report: bool,
    /// Whether rows get their keys and ids, for a publisher.
    pub publishes: bool,

    pub budget: Budget,
    pub hasher: Hasher,
}

/// What a join makes of the fields that its settings name.
struct CheckedFields {
    fields: Sides<Fields>,
    comparison: Option<Comparison>,
}

impl CheckedFields {
    fn new(job: &JoinJob) -> Result<Self> {
        for side in Side::BOTH {
            for (flag, names) in [("key", &job.sides[side].key), ("time", &job.sides[side].time)] {
                if names.is_empty() {
                    return Err(Error::settings(format!(
                        "the {side} side has no {flag}: pass --{flag} or --{side}-{flag}"
                    )));
                }
            }
        }
        let [left, right] = Side::BOTH.map(|side| job.sides[side].key.len());
        if left != right {
            return Err(Error::settings(format!(
                "the left key has {left} fields and the right key {right}; they must pair up"
            )));
        }
        let sameness = Sameness { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
        let comparison = comparison(job, &sameness)?;
        let fields = Sides::from_fn(|side| {
            let JoinSide { key, time, id, filters, compare, .. } = &job.sides[side];
            let is_path_into =
                |path: &&String| compare.iter().any(|field| path.starts_with(&format!("{field}.")));
            let inner = comparison.iter().flat_map(Comparison::special_fields).filter(is_path_into);
            Fields::new(key, time, id, filters, &sameness).with_compared(compare.iter().chain(inner))
        });
        if let Some(values) = job.explain.as_ref().filter(|values| values.len() != left) {
            return Err(Error::settings(format!(
                "the key has {}, and --explain has {}; give one for each, with commas between and \\, for a comma within one",
                count(left as u64, "field"),
                count(values.len() as u64, "value")
            )));
        }
        Ok(CheckedFields { fields, comparison })
    }
}

/// What a join wants to read. Fails if its rules or its fields do not go together.
pub(crate) fn side_requests(job: &JoinJob) -> Result<Sides<SideRequest>> {
    job.rules.validate()?;
    let fields = CheckedFields::new(job)?.fields;
    Ok(Sides::from_fn(|side| side_request(&job.sides[side], fields[side].names(), &job.resources)))
}

/// Fails if the inputs cannot do what the job asks of them.
fn check_inputs(job: &JoinJob, partitions: &Partitions) -> Result<()> {
    if job.idle.is_some() && !job.live.follow && !partitions.iter().any(Partition::is_live) {
        return Err(Error::settings("--idle is for inputs that can be silent: pass --follow, or read pipes"));
    }
    let is_exact = job.rules.disorder.is_none() && !job.hold_pipes;
    match partitions.iter().find(|partition| is_exact && partition.is_read_once()) {
        Some(partition) => Err(Error::settings(format!(
            "{} side, {}: a {} is read only once, so say how far out of time order its records can be: \
             --disorder 30s, say, or --disorder 0 if it is sorted, or --disorder all to hold it to its end",
            partition.side,
            partition.input.request.input.name(),
            partition.noun()
        ))),
        None => Ok(()),
    }
}

impl JoinPlan {
    pub fn new(job: &JoinJob, inputs: Inputs) -> Result<JoinPlan> {
        let Inputs { partitions, mode, mapping, replay } = inputs;
        check_inputs(job, &partitions)?;
        let CheckedFields { fields, comparison } = CheckedFields::new(job)?;
        let explained = job.explain.as_ref().map(|values| fields[Side::Left].key_from(values));
        // With ids or long-lived records, one shard would keep the second of two threads waiting.
        let needs = JobNeeds {
            partitions: partitions.iter().filter(|each| !each.is_spent).count(),
            least_shards: 2,
            block_bytes: 256 << 10,
        };
        let budget = Budget::new(&job.resources, needs)?;
        Ok(JoinPlan {
            rules: job.rules.clone(),
            partitions,
            mapping,
            replay,
            mode,
            has_clock_log: job.live.clock_log.is_some(),
            idle: job.idle,
            at_end: AtEnd::of(job.state.as_ref()),
            fields,
            key_fields: job.sides[Side::Left].key.len(),
            comparison,
            explained,
            wants_report: job.report.is_some(),
            publishes: false,

            budget,
            hasher: Hasher::default(),
        })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, &self.fields[self.partitions[partition].side], &self.hasher)
    }

    pub fn presence(&self, side: Side) -> FieldCheck {
        let wanted = |(index, name): (usize, &String)| {
            let role = self.fields[side].role(index);
            let flag = match role {
                Role::Key => "--key",
                Role::Time => "--time",
                Role::Id => "--id",
                Role::Compare => "--compare",
                Role::Filter => side.order("--left-where", "--right-where").0,
            };
            NamedField { name: name.clone(), flag, is_urgent: matches!(role, Role::Key | Role::Time) }
        };
        FieldCheck::new(side, self.fields[side].names().iter().enumerate().map(wanted).collect())
    }
}

/// Refuses what cannot go with running live or from a state.
pub(crate) fn check_live(job: &JoinJob) -> Result<()> {
    job.live.validate(("--idle", job.idle), job.state.is_some())?;
    let goes_on = [
        ("--follow", job.live.follow),
        ("--idle", job.idle.is_some()),
        ("--at-end keep", AtEnd::of(job.state.as_ref()) == AtEnd::Keep),
        ("--replay-clock", job.live.replay_clock.is_some()),
    ];
    let flag = goes_on.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag));
    let problem = match (flag, flag.or(job.state.as_ref().map(|_| "--state"))) {
        (Some(flag), _) if job.rules.disorder.is_none() => format!(
            "{flag} needs --disorder, since records are still to come: say how far out of time order they can be, \
             such as --disorder 30s, or --disorder 0 if they are sorted"
        ),
        (_, Some(flag)) if job.explain.is_some() => {
            format!(
                "--explain tells a key's story from the first record to the last, so it cannot go with {flag}"
            )
        }
        _ if job.live.follow && job.format == Some(OutputFormat::Parquet) => {
            "a Parquet file can be read only once it is closed, so --follow needs --format csv or jsonl"
                .to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::settings(problem))
}

fn comparison(job: &JoinJob, sameness: &Sameness) -> Result<Option<Comparison>> {
    let compare = Sides::from_fn(|side| job.sides[side].compare.clone());
    if compare == Sides::default() {
        let has_settings = job.exact || !job.numeric.is_empty() || !job.tolerances.is_empty();
        let problem =
            "--numeric, --exact and --tolerance say how a pair's fields compare; name those with --compare";
        return if has_settings { Err(Error::settings(problem)) } else { Ok(None) };
    }
    if let Some(name) =
        job.numeric.iter().find(|name| !compare.iter().flatten().any(|field| is_within(name, field)))
    {
        return Err(Error::settings(format!("--numeric names '{name}', but --compare does not list it")));
    }
    let comparison = Comparison {
        numeric: job.numeric.clone(),
        tolerances: job.tolerances.clone(),
        exact: job.exact,
        sameness: sameness.clone(),
        ..Comparison::new(Sides::default(), Values::Listed(compare))
    };
    comparison.validate()?;
    Ok(Some(comparison))
}

pub(crate) fn side_request(side: &JoinSide, fields: &[String], resources: &Resources) -> SideRequest {
    SideRequest {
        input: side.input.clone(),
        fields: fields.to_vec(),
        time_fields: side.time.clone(),
        time_style: side.time_style(),
        envelope: Envelope::of_join(fields),
        temp_dir: resources.temp_dir(),
    }
}
