//! A job, checked once and put in the form that the stages use.

use abreast_core::join::Rules;
use abreast_core::{Side, Sides};
use abreast_format::compare::{Comparison, Values, is_within};
use abreast_format::join::{Batch, Fields, Role};
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Hasher, Sameness};

use super::{JoinJob, JoinSide};
use crate::Resources;
use crate::error::{Error, Result};
use crate::input::{Partition, Presence, Reading, Wanted, partitions};
use crate::resources::{Budget, Needs};
use crate::words::count;

pub(crate) struct Plan {
    pub rules: Rules,
    pub partitions: Vec<Partition>,
    pub fields: Sides<Fields>,
    /// What a pair must agree in, if anything.
    pub comparison: Option<Comparison>,
    /// The key whose story is wanted, as it compares.
    pub explained: Option<Vec<u8>>,
    pub wants_report: bool,
    pub budget: Budget,
    hasher: Hasher,
}

impl Plan {
    pub fn new(job: &JoinJob) -> Result<Plan> {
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
                "the key has {}, and --explain has {}; give one for each, with commas between",
                count(left as u64, "field"),
                count(values.len() as u64, "value")
            )));
        }
        let explained = job.explain.as_ref().map(|values| fields[Side::Left].key_from(values));
        let partitions = partitions(Sides::from_fn(|side| {
            reading(&job.sides[side], fields[side].names(), &job.resources)
        }))?;
        if let Some(pipe) = partitions.iter().find(|partition| partition.is_pipe())
            && job.rules.disorder.is_none()
            && !job.hold_pipes
        {
            return Err(Error::settings(format!(
                "{} side, {}: a pipe can be read only once, so say how far out of time order its records can be: \
                 --disorder 30s, say, or --disorder 0 if it is sorted, or --disorder all to hold it to its end",
                pipe.side, pipe.name
            )));
        }
        // With ids or long-lived records, one shard would keep the second of two threads waiting.
        let needs = Needs { partitions: partitions.len(), least_shards: 2, block_bytes: 256 << 10 };
        let budget = Budget::new(&job.resources, needs)?;
        Ok(Plan {
            rules: job.rules.clone(),
            partitions,
            fields,
            comparison,
            explained,
            wants_report: job.report.is_some(),
            budget,
            hasher: Hasher::default(),
        })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, &self.fields[self.partitions[partition].side], &self.hasher)
    }

    pub fn presence(&self, side: Side) -> Presence<'_> {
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
    let times = TimeStyle { format: time_format, zone: timezone, date_order, has_compact_dates: false };
    Reading {
        input: side.input.clone(),
        fields: fields.to_vec(),
        time: side.time.clone(),
        times,
        temp_dir: resources.temp_dir(),
    }
}
