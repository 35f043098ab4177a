//! Settles the output's format and columns, which depend on the inputs, as soon as those are known.

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::join::{Batch, Encoder, OutputFormat, Style};
use abreast_format::{Framing, Layout, Origin, Syntax, Types};

use super::JoinJob;
use super::columns::{Columns, Values};
use super::plan::Plan;
use super::sink::Destination;
use crate::error::{Error, Result};
use crate::input::{Container, Facts, Intake, Partition};

pub(super) struct Output {
    /// By the user, or by settling.
    stated_format: Option<OutputFormat>,
    /// Its format counts only once it is settled.
    style: Style,
    is_settled: bool,
    pub columns: Columns,
    pub encoding: Option<Arc<Encoding>>,
    /// The intake's discoveries when that was made, unless columns have been added since.
    made_for: Option<usize>,
}

/// It is made once the clock has moved, and anew when more is known of a live input.
pub(super) struct Encoding {
    pub edition: usize,
    pub encoder: Encoder,
    pub columns: Columns,
}

impl Output {
    pub fn new(job: &JoinJob, destination: &Destination<'_>) -> Result<Self> {
        let is_directory = destination.directory().is_some();
        let is_collected = matches!(destination, Destination::Collector(_));
        let style = Style {
            format: OutputFormat::JsonLines,
            by_kind: is_directory || is_collected || destination.publisher().is_some(),
            positions: job.positions,
            escape_formulas: job.escape_formulas,
            compares: !job.sides[Side::Left].compare.is_empty(),
            numbered: is_collected.then(|| Sides::from_fn(|side| job.sides[side].input.table.is_none())),
        };
        let stated_format = job.format.or((!is_directory).then_some(style.format));
        let output = Output {
            stated_format,
            style,
            is_settled: false,
            columns: Columns::default(),
            encoding: None,
            made_for: None,
        };
        if output.has_stated_header() && !is_directory {
            return Err(Error::settings(
                "each kind of row has its own columns, so this --format needs --out DIR; elsewhere rows are JSON",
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

    /// The format, if it is settled.
    pub fn format(&self) -> Option<OutputFormat> {
        self.is_settled.then_some(self.style.format)
    }

    /// Goes on from a checkpoint. A next run has its own files, and so its own format and headers.
    pub fn restore(&mut self, columns: Columns, format: Option<OutputFormat>, is_next_run: bool) {
        self.columns = columns;
        match format.filter(|_| !is_next_run) {
            Some(format) => self.stated_format = Some(format),
            None => self.columns.set_fixed(false),
        }
    }

    /// Takes the members of a live JSON input's first record.
    pub fn add_members(&mut self, partition: &Partition, names: Vec<String>) -> Result<()> {
        self.made_for = None;
        self.columns.add(partition, names.into_iter().map(|name| (name, Values::TEXT)))
    }

    /// The style, once it can be told: when every partition has begun or has a name that tells. With `must`,
    /// it goes by those that have.
    pub fn style(&mut self, plan: &Plan, facts: &[Option<Facts>], must: bool) -> Option<Style> {
        if !self.is_settled {
            let is_table = |(partition, facts): (&Partition, &Option<Facts>)| match facts {
                Some(facts) => Some(facts.layout.syntax.table().is_some()),
                None if partition.is_spent() => Some(true),
                None => partition.is_table_by_name().filter(|_| partition.is_followed()),
            };
            let mut are_tables = plan.partitions.iter().zip(facts).map(is_table);
            let has_both_sides =
                Side::BOTH.into_iter().all(|side| plan.partitions.of_side(side).next().is_some());
            if self.stated_format.is_none()
                && !must
                && !(has_both_sides && are_tables.clone().all(|each| each.is_some()))
            {
                return None;
            }
            let natural = if are_tables.any(|each| each == Some(false)) {
                OutputFormat::JsonLines
            } else {
                OutputFormat::Csv
            };
            self.style.format = *self.stated_format.get_or_insert(natural);
            self.is_settled = true;
        }
        Some(self.style)
    }

    /// Brings the encoder up to date. Call it before records are released.
    pub fn make_encoder(&mut self, plan: &Plan, intake: &Intake<'_, Batch>) -> Result<()> {
        if self.made_for.replace(intake.discoveries) == Some(intake.discoveries) {
            return Ok(());
        }
        let style = self.style(plan, &intake.facts, true).expect("it must");
        // No record of a partition is written before its layout is known.
        let unknown = Arc::new(Layout {
            syntax: Syntax::Json(Framing::Lines),
            times: Default::default(),
            types: Types::None,
        });
        let mut origins = Vec::new();
        for (partition, facts) in plan.partitions.iter().zip(&intake.facts) {
            let layout = Arc::clone(facts.as_ref().map_or(&unknown, |facts| &facts.layout));
            match (facts.as_ref().and_then(|facts| facts.container.as_ref()), layout.syntax.table()) {
                _ if style.format == OutputFormat::JsonLines => {}
                (Some(Container::Parquet(columns)), _) => {
                    let declared =
                        columns.iter().map(|(name, column)| (name.clone(), Values::Declared(column.clone())));
                    self.columns.add(partition, declared)?;
                }
                (_, Some(table)) => self.columns.add_table(partition, table)?,
                (_, None) => {}
            }
            origins.push(Origin { name: partition.name.clone(), side: partition.side, layout });
        }
        self.columns.set_fixed(true);
        let sides =
            Sides::from_fn(|side| self.columns.for_encoder(side, style.format == OutputFormat::Parquet));
        let (encoder, columns) = (Encoder::new(style, &origins.into(), sides), self.columns.clone());
        let edition = self.encoding.as_ref().map_or(0, |last| last.edition + 1);
        self.encoding = Some(Arc::new(Encoding { edition, encoder, columns }));
        Ok(())
    }
}
