//! A job, checked once and put in the form that the stages use.

use std::sync::{Arc, OnceLock};

use abreast_core::diff::Mode;
use abreast_core::{Side, Sides};
use abreast_format::compare::{Comparison, Values};
use abreast_format::diff::{Batch, Comparer, Fields};
use abreast_format::message::Envelope;

use abreast_format::{Block, Hasher, Syntax, Types, excerpt};

use super::job::{DiffJob, DiffSide};
use crate::base::error::{Error, Result};
use crate::base::resources::{Budget, JobNeeds};
use crate::runtime::{Inputs, Replay};
use crate::source::{FieldCheck, NamedField, Partition, PartitionFormat, Partitions, RunMode, SideRequest};

pub(crate) struct DiffPlan {
    pub job: DiffJob,
    pub partitions: Arc<Partitions>,
    pub mode: RunMode,
    pub replay: Replay,
    /// For each partition that is a file, or that an earlier run has seen.
    pub formats: Vec<Option<PartitionFormat>>,
    pub comparer: Comparer,
    pub budget: Budget,
}

/// Whether the job asks for more than the first proof of a difference in order.
pub(crate) fn needs_auditor(job: &DiffJob) -> bool {
    job.rules.all || job.rules.mode != Mode::Ordered || has_labels(job)
}

/// Whether records may have ids or marks.
pub(crate) fn has_labels(job: &DiffJob) -> bool {
    job.sides.iter().any(|side| !(side.id.is_empty() && side.barrier.is_empty() && side.deleted.is_empty()))
}

/// What a diff wants to read.
pub(crate) fn side_requests(job: &DiffJob) -> Sides<SideRequest> {
    Sides::from_fn(|side| {
        let side = &job.sides[side];
        let fields = [&side.key[..], &side.compare, &side.id].concat();
        let markers = side.barrier.iter().chain(&side.deleted).map(|(field, _)| field);
        let named = fields.iter().chain(markers).chain(&job.ignore);
        SideRequest {
            input: side.input.clone(),
            envelope: Envelope::of_diff(named, side.compare.is_empty()),
            fields,
            time_fields: Vec::new(),
            time_style: side.time_style(),
            temp_dir: job.resources.temp_dir(),
        }
    })
}

/// Fails if the inputs cannot do what the job asks of them.
fn check_inputs(job: &DiffJob, partitions: &Partitions) -> Result<()> {
    if job.max_lag.is_some() && !job.live.follow && !partitions.iter().any(Partition::is_live) {
        return Err(Error::settings(
            "--max-lag is for feeds that can be silent: pass --follow, or read pipes",
        ));
    }
    let mut consumed = partitions.iter().filter(|partition| partition.is_consumed_by_reading());
    while let Some(partition) = consumed.next() {
        if consumed.clone().any(|other| other.is_same_stream_as(partition)) {
            let problem =
                format!("{} is named twice, and a {} can be only one feed", partition.name, partition.noun());
            return Err(Error::settings(problem));
        }
    }
    Ok(())
}

impl DiffPlan {
    pub fn new(job: &DiffJob, comparison: Comparison, inputs: Inputs) -> Result<DiffPlan> {
        let Inputs { partitions, mode, replay, .. } = inputs;
        check_inputs(job, &partitions)?;
        let parallel =
            partitions.iter().filter(|each| each.input.abilities().has_parallel_partitions).count();
        // Larger blocks would push the waiting records out of the cache.
        let budget = Budget::new(
            &job.resources,
            JobNeeds {
                partitions: parallel.max(2),
                least_shards: 1 + usize::from(has_labels(job) || job.rules.mode != Mode::Ordered),
                block_bytes: 64 << 10,
            },
        )?;
        let formats = partitions.detect_formats()?;
        let known = partitions
            .iter()
            .zip(&formats)
            .map(|(each, formats)| (each.side, formats.as_ref().map(|formats| &formats.layout.syntax)));
        let to_come = Side::BOTH.into_iter().filter(|_| job.live.follow).map(|side| (side, None));
        let known: Vec<_> =
            known.filter(|(_, syntax)| !syntax.is_some_and(Syntax::is_blank)).chain(to_come).collect();
        let mut fields = Fields::new(comparison, &known);
        let [left, right] = Side::BOTH.map(|side| &partitions.inputs[side].request.time_style);
        let has_times = fields.comparison().time_fields().next().is_some();
        fields.distrusts_text = has_times && left != right;
        for side in Side::BOTH {
            let DiffSide { id, barrier, deleted, .. } = &job.sides[side];
            fields.label(side, id, &[&barrier[..], deleted].concat());
        }
        let comparer = Comparer {
            fields,
            layouts: formats
                .iter()
                .map(|formats| {
                    formats.as_ref().map_or_else(OnceLock::new, |formats| Arc::clone(&formats.layout).into())
                })
                .collect(),
            hasher: Hasher::default(),
            may_have_types: job.live.follow
                || formats.iter().any(|formats| {
                    formats.as_ref().is_none_or(|formats| formats.layout.types != Types::None)
                }),
        };
        Ok(DiffPlan { job: job.clone(), partitions, mode, replay, formats, comparer, budget })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, self.partitions[partition].side, &self.comparer.fields, &self.comparer.hasher)
    }

    pub fn presence(&self, side: Side) -> FieldCheck {
        let (job, own) = (&self.job, &self.job.sides[side]);
        let wanted = |name: &String| {
            let marks = |marker: &[(String, String)]| marker.iter().any(|(field, _)| field == name);
            let flags = [
                ("--key", own.key.contains(name)),
                ("--compare", own.compare.contains(name)),
                ("--id", own.id.contains(name)),
                ("--barrier", marks(&own.barrier)),
                ("--deleted", marks(&own.deleted)),
                ("--ignore", job.ignore.contains(name)),
                ("--numeric", job.numeric.contains(name)),
                ("--tolerance", job.tolerances.iter().any(|(field, _)| field == name)),
            ];
            // Any other name is a column that every header has.
            let flag =
                flags.into_iter().find(|&(_, names_it)| names_it).map_or("the header", |(flag, _)| flag);
            NamedField { name: name.clone(), flag, is_urgent: false }
        };
        FieldCheck::new(side, self.comparer.fields.names(side).iter().map(wanted).collect())
    }

    /// Fails if two tables differ in the columns that would be compared.
    pub fn check_headers(&self, one: (usize, &Syntax), other: (usize, &Syntax)) -> Result<()> {
        let comparison = self.comparer.fields.comparison();
        if matches!(comparison.values, Values::Listed(_)) || one.1.is_blank() || other.1.is_blank() {
            return Ok(());
        }
        if let (Some(first), Some(second)) = (one.1.table(), other.1.table())
            && ![first, second].iter().any(|table| table.guessed_titles.is_empty())
            && first.guessed_titles != second.guessed_titles
        {
            let problem = format!(
                "its first lines differ from those of {}, and could be titles or records. If they are titles, name a \
                 column with --key or --compare; if they are records, pass --no-header or --delimiter",
                self.partitions[one.0].name
            );
            return Err(self.partitions[other.0].error(None, problem));
        }
        let compared = |(partition, syntax): (usize, &Syntax)| {
            let is_compared = |name: &&String| {
                !comparison.leaves_out(self.partitions[partition].side, syntax, name.as_bytes())
            };
            Some(syntax.table()?.named_columns().filter(is_compared).cloned().collect::<Vec<_>>())
        };
        let only_in = |this: (usize, &Syntax), that: (usize, &Syntax)| {
            let (names, others) = (compared(this)?, compared(that)?);
            let table = that.1.table()?;
            let is_alone = |name: &&String| {
                !table.column(name).is_some_and(|column| others.contains(&table.columns[column]))
            };
            let alone: Vec<_> = names
                .iter()
                .filter(|_| names != others)
                .filter(is_alone)
                .map(|name| format!("'{}'", excerpt(name.as_bytes())))
                .collect();
            let partition = &self.partitions[this.0];
            (!alone.is_empty()).then(|| {
                format!("\n  Only the {} side's {} has {}.", partition.side, partition.name, alone.join(", "))
            })
        };
        let columns: String = only_in(one, other).into_iter().chain(only_in(other, one)).collect();
        if columns.is_empty() {
            return Ok(());
        }
        let remedy = "Leave columns out with --ignore, or list those to compare with --compare, which pairs \
                      different names as LEFT=RIGHT. If the first rows are records, pass --no-header; \
                      if they are titles, name a column with --key or --compare.";
        Err(self.partitions[other.0].error(None, format!("the headers differ.{columns}\n  {remedy}")))
    }
}
