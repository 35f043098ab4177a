//! Settles the output's format and columns, which depend on the inputs, as soon as those are known.

pub(crate) mod columns;
mod labeller;
pub(crate) mod outlet;
pub(crate) mod piece;
pub(crate) mod rejections;
pub(crate) mod write;

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::join::{Batch, Encoder, OutputFormat, Style};
use abreast_format::{Framing, Layout, Origin, Syntax, Types};

use super::job::JoinJob;
use super::plan::JoinPlan;
use crate::base::error::{Error, Result};
use crate::sink::RowForm;
use crate::source::{Container, Partition, PartitionFormat, ReadStage};
use crate::state::Recovery;
use columns::{Columns, Values};

pub(crate) struct Output {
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
pub(crate) struct Encoding {
    pub edition: usize,
    pub encoder: Encoder,
    pub columns: Columns,
}

/// Fails if the job's format needs files, and its rows go to a stream of this form.
pub(crate) fn check_format(job: &JoinJob, row_form: Option<RowForm>) -> Result<()> {
    if row_form.is_some() && job.format.is_some_and(|format| format != OutputFormat::JsonLines) {
        return Err(Error::settings(
            "each kind of row has its own columns, so this --format needs --out DIR; elsewhere rows are JSON",
        ));
    }
    Ok(())
}

impl Output {
    /// `row_form` is `None` if the rows go to a directory.
    pub fn new(job: &JoinJob, plan: &JoinPlan, row_form: Option<RowForm>) -> Self {
        let needs_text = Sides::from_fn(|side| !plan.partitions.abilities(side).is_held_by_caller);
        let style = Style {
            format: OutputFormat::JsonLines,
            by_kind: row_form != Some(RowForm::JsonLines),
            positions: job.positions,
            escape_formulas: job.escape_formulas,
            compares: !job.sides[Side::Left].compare.is_empty(),
            numbered: (row_form == Some(RowForm::Numbered)).then_some(needs_text),
        };
        Output {
            stated_format: job.format.or(row_form.map(|_| OutputFormat::JsonLines)),
            style,
            is_settled: false,
            columns: Columns::default(),
            encoding: None,
            made_for: None,
        }
    }

    /// Whether a partition's columns are needed, and can be found only in its records.
    pub fn needs_members_of(&self, formats: &Option<PartitionFormat>) -> bool {
        let is_json = |formats: &PartitionFormat| {
            formats.container.is_none() && formats.layout.syntax.table().is_none()
        };
        self.has_stated_header() && formats.as_ref().is_some_and(is_json)
    }

    fn has_stated_header(&self) -> bool {
        self.stated_format.is_some_and(|format| format != OutputFormat::JsonLines)
    }

    /// The format, if it is settled.
    pub fn format(&self) -> Option<OutputFormat> {
        self.is_settled.then_some(self.style.format)
    }

    /// Goes on from a checkpoint. A next run has its own files, and so its own format and headers.
    pub fn restore(&mut self, columns: Columns, format: Option<OutputFormat>, recovery: Recovery) {
        self.columns = columns;
        match format.filter(|_| !recovery.has_own_output()) {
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
    pub fn style(
        &mut self,
        plan: &JoinPlan,
        formats: &[Option<PartitionFormat>],
        must: bool,
    ) -> Option<Style> {
        if !self.is_settled {
            let is_table = |(partition, formats): (&Partition, &Option<PartitionFormat>)| match formats {
                Some(formats) => Some(formats.layout.syntax.table().is_some()),
                None if partition.is_spent => Some(true),
                None => partition.has_header_by_name(),
            };
            let mut are_tables = plan.partitions.iter().zip(formats).map(is_table);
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
    pub fn make_encoder(&mut self, plan: &JoinPlan, input: &ReadStage<'_, Batch>) -> Result<()> {
        if self.made_for.replace(input.discoveries) == Some(input.discoveries) {
            return Ok(());
        }
        let style = self.style(plan, &input.formats, true).expect("it must");
        // No record of a partition is written before its layout is known.
        let unknown = Arc::new(Layout {
            syntax: Syntax::Json(Framing::Lines),
            times: Default::default(),
            types: Types::None,
        });
        let mut origins = Vec::new();
        for (partition, formats) in plan.partitions.iter().zip(&input.formats) {
            let layout = Arc::clone(formats.as_ref().map_or(&unknown, |formats| &formats.layout));
            match (formats.as_ref().and_then(|formats| formats.container.as_ref()), layout.syntax.table()) {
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
