//! A job, checked once and put in the form that the stages use.

use abreast_core::join::Rules;
use abreast_core::{Side, Sides, Span};
use abreast_format::compare::{Comparison, Values, is_within};
use abreast_format::join::{Batch, Fields, Role};
use abreast_format::message::Envelope;
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Hasher, Sameness};

use super::{JoinJob, JoinSide};
use crate::error::{Error, Result};
use crate::input::{Partition, Partitions, Presence, Reading, Wanted};
use crate::live::Replay;
use crate::resources::{Budget, Needs};
use crate::state::{Inputs, Lineup, Store};
use crate::words::count;
use crate::{AtEnd, OutputFormat, Resources};

pub(crate) struct Plan {
    pub rules: Rules,
    pub partitions: Partitions,
    pub lineup: Lineup,
    pub replay: Replay,
    pub is_following: bool,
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
    /// Whether other jobs read the rest of a side, so that nothing can be said about all of it.
    pub is_share: bool,
    pub budget: Budget,
    pub hasher: Hasher,
}

impl Plan {
    pub fn new(job: &JoinJob, store: Option<&mut Store>) -> Result<Plan> {
        job.rules.validate()?;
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
        let explained = job.explain.as_ref().map(|values| fields[Side::Left].key_from(values));
        let readings = Sides::from_fn(|side| reading(&job.sides[side], fields[side].names(), &job.resources));
        let Inputs { partitions, lineup, replay } =
            Inputs::settle(readings, &job.live, store, &job.resources.progress)?;
        if job.idle.is_some() && !job.live.follow && !partitions.iter().any(Partition::is_pipe) {
            return Err(Error::settings(
                "--idle is for inputs that can be silent: pass --follow, or read pipes",
            ));
        }
        if let Some(pipe) = partitions.iter().find(|partition| partition.is_stream())
            && job.rules.disorder.is_none()
            && !job.hold_pipes
        {
            return Err(Error::settings(format!(
                "{} side, {}: a {} read only once, so say how far out of time order its records can be: \
                 --disorder 30s, say, or --disorder 0 if it is sorted, or --disorder all to hold it to its end",
                pipe.side,
                pipe.reading.input.location.display(),
                if pipe.is_pipe() { "pipe can be" } else { "topic is" }
            )));
        }
        // With ids or long-lived records, one shard would keep the second of two threads waiting.
        let needs = Needs {
            partitions: partitions.iter().filter(|each| !each.is_spent()).count(),
            least_shards: 2,
            block_bytes: 256 << 10,
        };
        let budget = Budget::new(&job.resources, needs)?;
        Ok(Plan {
            rules: job.rules.clone(),
            partitions,
            lineup,
            replay,
            is_following: job.live.follow,
            idle: job.idle,
            at_end: AtEnd::of(job.state.as_ref()),
            fields,
            key_fields: left,
            comparison,
            explained,
            wants_report: job.report.is_some(),
            publishes: false,
            is_share: job.sides.iter().any(|side| side.input.is_share()),
            budget,
            hasher: Hasher::default(),
        })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, &self.fields[self.partitions[partition].side], &self.hasher)
    }

    pub fn presence(&self, side: Side) -> Presence {
        let wanted = |(index, name): (usize, &String)| {
            let role = self.fields[side].role(index);
            let flag = match role {
                Role::Key => "--key",
                Role::Time => "--time",
                Role::Id => "--id",
                Role::Compare => "--compare",
                Role::Filter => side.order("--left-where", "--right-where").0,
            };
            Wanted { name: name.clone(), flag, is_urgent: matches!(role, Role::Key | Role::Time) }
        };
        Presence::new(side, self.fields[side].names().iter().enumerate().map(wanted).collect())
    }
}

/// Refuses what cannot go with running live or from a state.
pub(super) fn check_live(job: &JoinJob) -> Result<()> {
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

pub(crate) fn reading(side: &JoinSide, fields: &[String], resources: &Resources) -> Reading {
    let JoinSide { time_format, timezone, date_order, .. } = side.clone();
    let times = TimeStyle { format: time_format, zone: timezone, date_order, ..TimeStyle::default() };
    Reading {
        input: side.input.clone(),
        fields: fields.to_vec(),
        time: side.time.clone(),
        times,
        envelope: Envelope::of_join(fields),
        temp_dir: resources.temp_dir(),
    }
}
