//! What it takes to offer the jobs in another language: inputs that a program supplies, rows that refer to
//! those, and jobs that take their records one push at a time.
//!
//! The Python package is built on it. Nothing here is kept compatible between releases.

mod pushed;
mod pushed_diff;
mod pushed_join;
mod spellings;

use abreast_core::{Side, Sides};
use abreast_format::Sameness;
use abreast_format::compare::Record;
use abreast_format::join::Fields;

pub use abreast_format::compare::fields_to_json;
pub use abreast_format::join::{Numbered, NumberedRow};
pub use abreast_format::json::write_string;
pub use pushed::{Lines, MAX_TIME_FIELDS};

pub use pushed_diff::PushedDiff;
pub use pushed_join::{PushedJoin, add_up};

pub use crate::source::{Columns, Opened, STRETCH_LINES, Table};

use crate::base::error::{Error, Result};
use crate::diff::DiffJob;
use crate::join::{JoinJob, Summary};
use crate::sink::{Destination, RowForm, RowStream};
use crate::source::{Partitions, table_layout};

/// Takes the rows of a join.
pub trait Collector: Send {
    /// Hears the name of each partition, before any row.
    fn begin(&mut self, sources: Vec<String>);

    /// Takes the next row of its kind. Only records that are not from a [`Table`] come as JSON.
    fn take(&mut self, row: NumberedRow<'_>);
}

/// Runs a join that neither follows its inputs nor keeps a state.
pub fn collect(job: &JoinJob, collector: &mut dyn Collector) -> Result<Summary, Error> {
    if job.live.follow || job.state.is_some() {
        let flag = if job.live.follow { "--follow" } else { "--state" };
        return Err(Error::settings(format!("{flag} needs --out, since rows in memory do not last")));
    }
    job.run_to(Destination::to_stream(&mut CollectorStream(collector)))
}

/// Lets a collector take a join's numbered rows.
struct CollectorStream<'a>(&'a mut dyn Collector);

impl RowStream for CollectorStream<'_> {
    fn row_form(&self) -> RowForm {
        RowForm::Numbered
    }

    fn begin(&mut self, _: &[&'static str], partitions: &Partitions) -> Result<(), Error> {
        self.0.begin(partitions.iter().map(|partition| partition.name.clone()).collect());
        Ok(())
    }

    fn write(&mut self, kind: &'static str, rows: &[u8]) -> Result<(), Error> {
        for row in NumberedRow::read_all(kind.parse()?, rows) {
            self.0.take(row);
        }
        Ok(())
    }
}

/// The key of each of a side's records in a diff, as it compares.
pub fn diff_keys<'a>(job: &DiffJob, side: Side, lines: &'a [u8]) -> impl Iterator<Item = Vec<u8>> + use<'a> {
    let sameness = Sameness { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
    let fields = Fields::new(&job.sides[side].key, &[], &[], &[], &sameness);
    let layout = table_layout(Default::default(), Vec::new());
    let records = lines.split(|&byte| byte == b'\n').filter(|text| !text.is_empty());
    records.map(move |text| fields.key_of(Record { layout: &layout, text }))
}

/// Each side's columns, if its input declares them.
pub type Declared = Sides<Option<Columns>>;
