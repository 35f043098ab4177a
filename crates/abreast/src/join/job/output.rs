//! Settles the output's format and columns, which depend on the inputs, as soon as those are known.

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::Origin;
use abreast_format::join::{Encoder, OutputFormat, Style};

use super::JoinJob;
use super::columns::{Columns, Values};
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::input::{Container, Facts};

pub(super) struct Output {
    stated_format: Option<OutputFormat>,
    /// Its format counts only once it is settled.
    style: Style,
    is_settled: bool,
    pub columns: Columns,
    pub encoding: Option<Arc<Encoding>>,
}

/// What is fixed once the clock has moved.
pub(super) struct Encoding {
    pub encoder: Encoder,
    pub columns: Columns,
}

impl Output {
    pub fn new(job: &JoinJob, is_directory: bool) -> Result<Self> {
        let style = Style {
            format: OutputFormat::JsonLines,
            by_kind: is_directory,
            positions: job.positions,
            escape_formulas: job.escape_formulas,
            compares: !job.sides[Side::Left].compare.is_empty(),
        };
        let stated_format = job.format.or((!is_directory).then_some(style.format));
        let output =
            Output { stated_format, style, is_settled: false, columns: Columns::default(), encoding: None };
        if output.has_stated_header() && !is_directory {
            return Err(Error::settings(
                "each kind of row has its own columns, so this --format needs --out DIR",
            ));
        }
        Ok(output)
    }

    /// Whether a partition's columns are needed, and can be found only in its records.
    pub fn needs_members_of(&self, facts: &Option<Facts>) -> bool {
        let is_json = |facts: &Facts| facts.container.is_none() && facts.layout.syntax.table().is_none();
        self.has_stated_header() && facts.as_ref().is_some_and(is_json)
    }

    fn has_stated_header(&self) -> bool {
        self.stated_format.is_some_and(|format| format != OutputFormat::JsonLines)
    }

    /// The style, once every partition has begun.
    pub fn style(&mut self, facts: &[Option<Facts>]) -> Option<Style> {
        if !self.is_settled && facts.iter().all(Option::is_some) {
            let are_tables = facts.iter().flatten().all(|facts| facts.layout.syntax.table().is_some());
            let natural = if are_tables { OutputFormat::Csv } else { OutputFormat::JsonLines };
            (self.style.format, self.is_settled) = (self.stated_format.unwrap_or(natural), true);
        }
        self.is_settled.then_some(self.style)
    }

    /// Makes the encoder. Call it once the clock has moved, when every partition has begun.
    pub fn make_encoder(&mut self, plan: &Plan, facts: &[Option<Facts>]) -> Result<()> {
        if self.encoding.is_some() {
            return Ok(());
        }
        let style = self.style(facts).expect("every partition has begun");
        let mut origins = Vec::new();
        for (partition, facts) in plan.partitions.iter().zip(facts.iter().flatten()) {
            match (&facts.container, facts.layout.syntax.table()) {
                _ if style.format == OutputFormat::JsonLines => {}
                (Some(Container::Parquet(columns)), _) => {
                    let declared =
                        columns.iter().map(|(name, column)| (name.clone(), Values::Declared(column.clone())));
                    self.columns.add(partition, declared)?;
                }
                (_, Some(table)) => self.columns.add_table(partition, table)?,
                (_, None) => {}
            }
            origins.push(Origin {
                name: partition.name.clone(),
                side: partition.side,
                layout: Arc::clone(&facts.layout),
            });
        }
        let columns = std::mem::take(&mut self.columns);
        let sides = Sides::from_fn(|side| columns.for_encoder(side, style.format == OutputFormat::Parquet));
        self.encoding =
            Some(Arc::new(Encoding { encoder: Encoder::new(style, &origins.into(), sides), columns }));
        Ok(())
    }
}
