//! Settles the output's format and columns, which depend on the inputs, as soon as those are known.

use std::sync::Arc;

use abreast_format::Origin;
use abreast_format::join::{Encoder, OutputFormat, Style};

use super::JoinJob;
use super::columns::Columns;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::input::Facts;

pub(super) struct Output {
    stated_format: Option<OutputFormat>,
    /// Its format counts only once it is settled.
    style: Style,
    is_settled: bool,
    pub columns: Columns,
    pub encoder: Option<Encoder>,
}

impl Output {
    pub fn new(job: &JoinJob, is_directory: bool) -> Result<Self> {
        let style =
            Style { format: OutputFormat::JsonLines, by_kind: is_directory, positions: job.positions };
        let stated_format = job.format.or((!is_directory).then_some(style.format));
        let output =
            Output { stated_format, style, is_settled: false, columns: Columns::default(), encoder: None };
        if output.needs_json_columns() && !is_directory {
            return Err(Error::settings(
                "each kind of row has its own columns, so this --format needs --out DIR",
            ));
        }
        Ok(output)
    }

    /// Whether JSON records are to be written under a header.
    pub fn needs_json_columns(&self) -> bool {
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
        if self.encoder.is_some() {
            return Ok(());
        }
        let style = self.style(facts).expect("every partition has begun");
        let mut origins = Vec::new();
        for (partition, facts) in plan.partitions.iter().zip(facts.iter().flatten()) {
            if let Some(table) =
                facts.layout.syntax.table().filter(|_| style.format != OutputFormat::JsonLines)
            {
                self.columns.add_table(partition, table)?;
            }
            origins.push(Origin {
                name: partition.name.clone(),
                side: partition.side,
                layout: Arc::clone(&facts.layout),
            });
        }
        self.encoder = Some(Encoder::new(style, &origins.into(), &self.columns.names));
        Ok(())
    }
}
