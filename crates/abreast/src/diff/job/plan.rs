//! A job, checked once and put in the form that the stages use.

use std::sync::{Arc, OnceLock};

use abreast_core::{Side, Sides};
use abreast_format::diff::{Batch, Comparison, Fields, Values};
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Hasher, Layout, Sameness, Syntax, excerpt};

use super::DiffJob;
use crate::Progress;
use crate::error::{Error, Result};
use crate::input::{Facts, Partition, Presence, Reader, Reading, Wanted, partitions};
use crate::resources::{Budget, Needs};

pub(super) struct Plan {
    pub partitions: Vec<Partition>,
    /// For each partition that is a file.
    pub facts: Vec<Option<Facts>>,
    /// For each partition, once one of its batches has been taken.
    pub layouts: Vec<OnceLock<Arc<Layout>>>,
    pub fields: Fields,
    pub budget: Budget,
    hasher: Hasher,
}

impl Plan {
    pub fn new(job: &DiffJob) -> Result<Plan> {
        let comparison = comparison(job)?;
        let partitions = partitions(Sides::from_fn(|side| {
            let side = &job.sides[side];
            let fields = [&side.key[..], &side.compare].concat();
            Reading {
                input: side.input.clone(),
                fields,
                time: Vec::new(),
                times: TimeStyle::default(),
                temp_dir: job.resources.temp_dir(),
            }
        }))?;
        let mut pipes = partitions.iter().filter(|partition| partition.is_pipe());
        while let Some(pipe) = pipes.next() {
            if pipes.clone().any(|other| other.shares_pipe_with(pipe)) {
                return Err(Error::settings(format!(
                    "{} is named twice, and a pipe can be only one feed",
                    pipe.name
                )));
            }
        }
        // Larger blocks would push the waiting records out of the cache.
        let budget =
            Budget::new(&job.resources, Needs { partitions: 2, least_shards: 1, block_bytes: 64 << 10 })?;
        let look = |partition: &Partition| {
            let reader =
                (!partition.is_pipe()).then(|| Reader::open_file(partition, None, &Progress::default()));
            Ok(reader.transpose()?.map(|reader| reader.facts().clone()))
        };
        let facts = partitions.iter().map(look).collect::<Result<Vec<_>>>()?;
        let known = partitions
            .iter()
            .zip(&facts)
            .map(|(each, facts)| (each.side, facts.as_ref().map(|facts| &facts.layout.syntax)));
        let known: Vec<_> = known.filter(|(_, syntax)| !syntax.is_some_and(Syntax::is_blank)).collect();
        let fields = Fields::new(comparison, &known);
        Ok(Plan {
            layouts: vec![OnceLock::new(); partitions.len()],
            partitions,
            facts,
            fields,
            budget,
            hasher: Hasher::default(),
        })
    }

    pub fn parse(&self, partition: usize, block: Block) -> Batch {
        Batch::parse(block, self.partitions[partition].side, &self.fields, &self.hasher)
    }

    pub fn presence(&self, side: Side) -> Presence<'_> {
        let Comparison { key, values, numeric, .. } = self.fields.comparison();
        let (compared, ignored) = match values {
            Values::Listed(names) => (&names[side][..], &[][..]),
            Values::AllBut(names) => (&[][..], &names[..]),
        };
        let flags = [
            ("--key", &key[side][..]),
            ("--compare", compared),
            ("--ignore", ignored),
            ("--numeric", numeric),
        ];
        let wanted = |name: &String| {
            // Any other name is a column that every header has.
            let flag =
                flags.iter().find(|(_, names)| names.contains(name)).map_or("the header", |&(flag, _)| flag);
            Wanted { name: name.clone(), flag, is_urgent: false }
        };
        Presence::new(side, self.fields.names(side).iter().map(wanted).collect())
    }

    /// Fails if two tables differ in the columns that would be compared.
    pub fn check_headers(&self, one: (usize, &Syntax), other: (usize, &Syntax)) -> Result<()> {
        let comparison = self.fields.comparison();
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

fn comparison(job: &DiffJob) -> Result<Comparison> {
    let key = Sides::from_fn(|side| job.sides[side].key.clone());
    let compare = Sides::from_fn(|side| job.sides[side].compare.clone());
    for (what, names) in [("key", &key), ("compared", &compare)] {
        let [left, right] = Side::BOTH.map(|side| names[side].len());
        if left != right {
            return Err(Error::settings(format!(
                "the left side has {left} {what} fields and the right {right}; they must pair up"
            )));
        }
    }
    let values = match (compare[Side::Left].is_empty(), job.ignore.is_empty()) {
        (true, _) => Values::AllBut(job.ignore.clone()),
        (false, true) => Values::Listed(compare),
        (false, false) => {
            return Err(Error::settings(
                "--compare lists all that is compared, so it cannot go with --ignore",
            ));
        }
    };
    let sameness = Sameness { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
    Ok(Comparison {
        numeric: job.numeric.clone(),
        exact: job.exact,
        sameness,
        ..Comparison::new(key, values)
    })
}
