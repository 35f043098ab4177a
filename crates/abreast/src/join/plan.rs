//! A join's plan: its job, checked once and put in the form that the stages use.

use std::sync::Arc;

use abreast_core::join::Rules;
use abreast_core::{Side, Sides, Span};
use abreast_format::compare::{ComparedFields, Comparison, is_within};
use abreast_format::join::{FieldRole, JoinBatch, JoinFields, OutputFormat};
use abreast_format::message::Envelope;
use abreast_format::prepare::{Preparation, SidePreparation};
use abreast_format::{Block, KeyHasher, TextEquality};

use super::job::{JoinJob, JoinSide};
use crate::base::error::{Error, Result};
use crate::base::resources::{Budget, JobNeeds, Resources};
use crate::base::words::count;
use crate::runtime::{Inputs, Replay};
use crate::source::{FieldCheck, NamedField, Partition, Partitions, RunMode, SideRequest};
use crate::state::{AtEnd, PartitionMapping};

pub(crate) struct JoinPlan {
    pub rules: Rules,
    pub partitions: Arc<Partitions>,
    pub mapping: PartitionMapping,
    pub replay: Replay,
    pub mode: RunMode,
    pub has_clock_log: bool,
    /// How long a live partition may be silent before it stops holding the clock.
    pub idle: Option<Span>,
    pub at_end: AtEnd,
    pub fields: Sides<JoinFields>,
    pub key_field_count: usize,
    /// How the records of a pair are compared, if they are.
    pub comparison: Option<Comparison>,
    /// The key that `--explain` names, normalized as the records' keys are.
    pub explained_key: Option<Vec<u8>>,
    pub wants_report: bool,
    /// Whether rows go to a publisher, so that each needs a key and an id.
    pub publishes: bool,
    pub budget: Budget,
    pub hasher: KeyHasher,
}

impl JoinPlan {
    pub fn new(job: &JoinJob, inputs: Inputs) -> Result<JoinPlan> {
        let Inputs { partitions, mode, mapping, replay } = inputs;
        check_inputs(job, &partitions)?;
        let CheckedFields { fields, comparison } = CheckedFields::new(job)?;
        let explained_key = job.explain.as_ref().map(|values| fields[Side::Left].key_from(values));
        let needs = JobNeeds {
            partitions: partitions.iter().filter(|partition| !partition.is_spent).count(),
            // With ids or long-lived records, a single shard would keep the second of two threads waiting.
            min_shards: 2,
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
            key_field_count: job.sides[Side::Left].key.len(),
            comparison,
            explained_key,
            wants_report: job.report.is_some(),
            publishes: false,
            budget,
            hasher: KeyHasher::default(),
        })
    }

    /// Prepares and parses a block of the partition with this number.
    pub fn parse(&self, partition: usize, block: Block, mut preparation: Preparation) -> JoinBatch {
        // A report, a story and a message each read a record's key again, and a later run on a state may have a report.
        let reads_fields_later = self.comparison.is_some()
            || self.wants_report
            || self.explained_key.is_some()
            || self.publishes
            || self.mode.keeps_state;
        if !reads_fields_later {
            preparation = preparation.for_parsing_only();
        }
        JoinBatch::prepare_and_parse(
            block,
            &preparation,
            &self.fields[self.partitions[partition].side],
            &self.hasher,
        )
    }

    /// Creates the check that a side has the fields that the job names.
    pub fn new_field_check(&self, side: Side) -> FieldCheck {
        let mut named_fields = Vec::new();
        for (index, name) in self.fields[side].names().iter().enumerate() {
            let role = self.fields[side].role(index);
            let flag = match role {
                FieldRole::Key => "--key",
                FieldRole::Time => "--time",
                FieldRole::Id => "--id",
                FieldRole::Compare => "--compare",
                FieldRole::Filter if side == Side::Left => "--left-where",
                FieldRole::Filter => "--right-where",
            };
            let must_appear_early = matches!(role, FieldRole::Key | FieldRole::Time);
            named_fields.push(NamedField { name: name.clone(), flag, must_appear_early });
        }
        named_fields.extend(NamedField::inputs_of(&self.partitions.inputs[side]));
        FieldCheck::new(side, named_fields)
    }
}

/// The fields that a job's settings name, once they are known to go together.
struct CheckedFields {
    fields: Sides<JoinFields>,
    comparison: Option<Comparison>,
}

impl CheckedFields {
    fn new(job: &JoinJob) -> Result<Self> {
        check_keys_and_times(job)?;
        let equality = TextEquality { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
        let comparison = checked_comparison(job, &equality)?;
        let fields = Sides::from_fn(|side| {
            let JoinSide { key, time, id, filters, compare, .. } = &job.sides[side];
            // A tolerance may name `price.net` while `--compare` names `price`. Both must then be in the records.
            let is_inside_compared =
                |path: &&String| compare.iter().any(|field| path.starts_with(&format!("{field}.")));
            let nested = comparison.iter().flat_map(Comparison::special_fields).filter(is_inside_compared);
            JoinFields::new(key, time, id, filters, &equality).with_compared(compare.iter().chain(nested))
        });
        check_explained_key(job)?;
        Ok(CheckedFields { fields, comparison })
    }
}

/// Fails unless each side has a key and a time, and the two keys have the same number of fields.
fn check_keys_and_times(job: &JoinJob) -> Result<()> {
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
    Ok(())
}

/// Fails if `--explain` does not have one value for each field of the key.
fn check_explained_key(job: &JoinJob) -> Result<()> {
    let key_field_count = job.sides[Side::Left].key.len();
    if let Some(values) = &job.explain
        && values.len() != key_field_count
    {
        return Err(Error::settings(format!(
            "the key has {}, and --explain has {}; give one for each, with commas between and \\, for a comma within one",
            count(key_field_count as u64, "field"),
            count(values.len() as u64, "value")
        )));
    }
    Ok(())
}

/// How the job compares the records of a pair, or `None` if it does not. Fails if its settings disagree.
fn checked_comparison(job: &JoinJob, equality: &TextEquality) -> Result<Option<Comparison>> {
    let compared = Sides::from_fn(|side| job.sides[side].compare.clone());
    if compared.iter().all(Vec::is_empty) {
        if job.exact || !job.numeric.is_empty() || !job.tolerances.is_empty() {
            return Err(Error::settings(
                "--numeric, --exact and --tolerance say how a pair's fields compare; name those with --compare",
            ));
        }
        return Ok(None);
    }
    for name in &job.numeric {
        if !compared.iter().flatten().any(|field| is_within(name, field)) {
            return Err(Error::settings(format!("--numeric names '{name}', but --compare does not list it")));
        }
    }
    let comparison = Comparison {
        numeric: job.numeric.clone(),
        tolerances: job.tolerances.clone(),
        exact: job.exact,
        sameness: equality.clone(),
        ..Comparison::new(Sides::default(), ComparedFields::Listed(compared))
    };
    comparison.validate()?;
    Ok(Some(comparison))
}

/// Fails if the inputs cannot do what the job asks of them.
fn check_inputs(job: &JoinJob, partitions: &Partitions) -> Result<()> {
    if job.idle.is_some() && !job.live.follow && !partitions.iter().any(Partition::is_live) {
        return Err(Error::settings("--idle is for inputs that can be silent: pass --follow, or read pipes"));
    }
    let needs_two_passes = job.rules.disorder.is_none() && !job.hold_pipes;
    if needs_two_passes && let Some(partition) = partitions.iter().find(|partition| partition.is_read_once())
    {
        return Err(Error::settings(format!(
            "{} side, {}: a {} is read only once, so say how far out of time order its records can be: \
             --disorder 30s, say, or --disorder 0 if it is sorted, or --disorder all to hold it to its end",
            partition.side,
            partition.input.request.input.name(),
            partition.noun()
        )));
    }
    Ok(())
}

/// Fails if the job runs live or keeps a state, and has a setting that cannot go with that.
pub(crate) fn check_live_settings(job: &JoinJob) -> Result<()> {
    job.live.validate(("--idle", job.idle), job.state.is_some())?;
    let open_ended_flag = open_ended_flag(job);
    if job.rules.disorder.is_none()
        && let Some(flag) = open_ended_flag
    {
        return Err(Error::settings(format!(
            "{flag} needs --disorder, since records are still to come: say how far out of time order they can be, \
             such as --disorder 30s, or --disorder 0 if they are sorted"
        )));
    }
    let state_flag = job.state.is_some().then_some("--state");
    if job.explain.is_some()
        && let Some(flag) = open_ended_flag.or(state_flag)
    {
        return Err(Error::settings(format!(
            "--explain tells a key's story from the first record to the last, so it cannot go with {flag}"
        )));
    }
    if job.live.follow && job.format == Some(OutputFormat::Parquet) {
        return Err(Error::settings(
            "a Parquet file can be read only once it is closed, so --follow needs --format csv or jsonl",
        ));
    }
    Ok(())
}

/// The first of the job's flags that treats the inputs as unfinished, so that more records may still come.
fn open_ended_flag(job: &JoinJob) -> Option<&'static str> {
    if job.live.follow {
        Some("--follow")
    } else if job.idle.is_some() {
        Some("--idle")
    } else if AtEnd::of(job.state.as_ref()) == AtEnd::Keep {
        Some("--at-end keep")
    } else if job.live.replay_clock.is_some() {
        Some("--replay-clock")
    } else {
        None
    }
}

/// What a join asks of each side's source. Fails if the job's rules or fields do not go together.
pub(crate) fn side_requests(job: &JoinJob) -> Result<Sides<SideRequest>> {
    job.rules.validate()?;
    let CheckedFields { fields, comparison } = CheckedFields::new(job)?;
    Sides::try_from_fn(|side| {
        let mut preparation = side_preparation(job, side)?;
        if let Some(comparison) = &comparison {
            preparation = preparation.with_comparison(comparison, side);
        }
        Ok(side_request(&job.sides[side], fields[side].names(), preparation, &job.resources))
    })
}

/// What is done to a side's records before the join looks at them, apart from what comparing them needs.
pub(crate) fn side_preparation(job: &JoinJob, side: Side) -> Result<SidePreparation> {
    let JoinSide { input, derived, conditions, filters, valid_times, timezone, .. } = &job.sides[side];
    let equality = TextEquality { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
    let bounds = valid_times.as_ref().map(|valid| valid.bounds(timezone.as_ref())).transpose()?;
    Ok(SidePreparation::new(derived, conditions, &equality)?
        .with_filter(filters)
        .with_letter_booleans(input.has_letter_booleans())
        .with_valid_times(bounds))
}

/// The request to read the fields with these names from one side.
pub(crate) fn side_request(
    side: &JoinSide,
    names: &[String],
    preparation: SidePreparation,
    resources: &Resources,
) -> SideRequest {
    let fields = preparation.source_fields(names);
    SideRequest {
        input: side.input.clone(),
        envelope: Envelope::of_join(&fields),
        fields,
        optional_fields: Vec::new(),
        preparation: Arc::new(preparation),
        time_fields: side.time.clone(),
        time_style: side.time_style(),
        temp_dir: resources.temp_dir(),
        progress: resources.progress.clone(),
    }
}
