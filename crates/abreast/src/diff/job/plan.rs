//! A job, checked once and put in the form that the stages use.

use std::sync::{Arc, OnceLock};

use abreast_core::diff::Mode;
use abreast_core::{Side, Sides};
use abreast_format::compare::{Comparison, Values};
use abreast_format::diff::{Batch, Comparer, Fields};
use abreast_format::message::Envelope;
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Hasher, Syntax, Types, excerpt};

use super::{DiffJob, DiffSide};
use crate::error::{Error, Result};
use crate::input::{Facts, Partition, Partitions, Presence, Reading, Wanted, facts_of_files};
use crate::live::Replay;
use crate::resources::{Budget, Needs};
use crate::state::{Inputs, Store};

pub(super) struct Plan {
    pub job: DiffJob,
    pub partitions: Partitions,
    pub replay: Replay,
    /// For each partition that is a file, or that an earlier run has seen.
    pub facts: Vec<Option<Facts>>,
    pub comparer: Comparer,
    pub budget: Budget,
}

/// Whether the job asks for more than the first proof of a difference in order.
pub(super) fn needs_auditor(job: &DiffJob) -> bool {
    job.rules.all || job.rules.mode != Mode::Ordered || has_labels(job)
}

/// Whether records may have ids or marks.
pub(super) fn has_labels(job: &DiffJob) -> bool {
    job.sides.iter().any(|side| !(side.id.is_empty() && side.barrier.is_empty() && side.deleted.is_empty()))
}

fn check_pipes(job: &DiffJob, partitions: &Partitions) -> Result<()> {
    let mut pipes = partitions.iter().filter(|partition| partition.is_pipe());
    if job.max_lag.is_some() && !job.live.follow && !partitions.iter().any(Partition::is_pipe) {
        return Err(Error::settings(
            "--max-lag is for feeds that can be silent: pass --follow, or read pipes",
        ));
    }
    while let Some(pipe) = pipes.next() {
        if pipes.clone().any(|other| other.shares_pipe_with(pipe)) {
            return Err(Error::settings(format!(
                "{} is named twice, and a pipe can be only one feed",
                pipe.name
            )));
        }
    }
    Ok(())
}

impl Plan {
    pub fn new(job: &DiffJob, comparison: Comparison, store: Option<&mut Store>) -> Result<Plan> {
        let readings = Sides::from_fn(|side| {
            let DiffSide { input, key, compare, id, time_format, timezone, date_order, .. } =
                job.sides[side].clone();
            let times = TimeStyle { format: time_format, zone: timezone, date_order, ..TimeStyle::default() };
            let (compares_all, own) = (compare.is_empty(), &job.sides[side]);
            let fields = [key, compare, id].concat();
            let markers = own.barrier.iter().chain(&own.deleted).map(|(field, _)| field);
            let envelope = Envelope::of_diff(fields.iter().chain(markers).chain(&job.ignore), compares_all);
            Reading { input, fields, time: Vec::new(), times, envelope, temp_dir: job.resources.temp_dir() }
        });
        let Inputs { partitions, replay, .. } =
            Inputs::settle(readings, &job.live, store, &job.resources.progress)?;
        check_pipes(job, &partitions)?;
        // Larger blocks would push the waiting records out of the cache.
        let budget = Budget::new(
            &job.resources,
            Needs {
                partitions: partitions.iter().filter(|each| each.topic().is_some()).count().max(2),
                least_shards: 1 + usize::from(has_labels(job) || job.rules.mode != Mode::Ordered),
                block_bytes: 64 << 10,
            },
        )?;
        let facts = facts_of_files(&partitions)?;
        let known = partitions
            .iter()
            .zip(&facts)
            .map(|(each, facts)| (each.side, facts.as_ref().map(|facts| &facts.layout.syntax)));
        let to_come = Side::BOTH.into_iter().filter(|_| job.live.follow).map(|side| (side, None));
        let known: Vec<_> =
            known.filter(|(_, syntax)| !syntax.is_some_and(Syntax::is_blank)).chain(to_come).collect();
        let mut fields = Fields::new(comparison, &known);
        let [left, right] = Side::BOTH.map(|side| &partitions.readings[side].times);
        let has_times = fields.comparison().time_fields().next().is_some();
        fields.distrusts_text = has_times && left != right;
        for side in Side::BOTH {
            let DiffSide { id, barrier, deleted, .. } = &job.sides[side];
            fields.label(side, id, &[&barrier[..], deleted].concat());
        }
        let comparer = Comparer {
            fields,
            layouts: facts
                .iter()
                .map(|facts| {
                    facts.as_ref().map_or_else(OnceLock::new, |facts| Arc::clone(&facts.layout).into())
                })
                .collect(),
            hasher: Hasher::default(),
            may_have_types: job.live.follow
                || facts
                    .iter()
                    .any(|facts| facts.as_ref().is_none_or(|facts| facts.layout.types != Types::None)),
        };
        Ok(Plan { job: job.clone(), partitions, replay, facts, comparer, budget })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, self.partitions[partition].side, &self.comparer.fields, &self.comparer.hasher)
    }

    pub fn presence(&self, side: Side) -> Presence {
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
            Wanted { name: name.clone(), flag, is_urgent: false }
        };
        Presence::new(side, self.comparer.fields.names(side).iter().map(wanted).collect())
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
