//! Whole jobs: `join`, `diff` and `profile`.

use std::collections::HashMap;
use std::ffi::OsString;

use abreast::embed::{self, Collector, Declared, NumberedRow};
use abreast::{Evidence, Kind, Side, Sides};
use abreast_cli::jobs::{self, JoinCall};
use abreast_convert::{Spellings, schema_of};
use pyo3::prelude::*;

use crate::columns::Columns;
use crate::errors;
use crate::fields::Fields;
use crate::gather::Picks;
use crate::outcome::Outcome;
use crate::rows::{Facts, Rows};
use crate::sources::{Source, attach};

/// The records in the rows, of a side that the caller does not keep.
#[derive(Default)]
struct Copies {
    json: Vec<u8>,
    count: u64,
}

#[derive(IntoPyObject)]
pub enum Copied {
    Typed(Columns),
    Json(Vec<u8>),
}

/// For each side, unless the caller keeps it.
struct Picker(Sides<Option<Copies>>);

impl Picker {
    fn new(sources: &Sides<Source<'_>>) -> Self {
        Picker(Sides::from_fn(|side| (!sources[side].is_kept).then(Copies::default)))
    }

    #[inline]
    fn pick(&mut self, side: Side, line: u64, json: &[u8]) -> u64 {
        let Some(copies) = &mut self.0[side] else { return line - 1 };
        copies.json.extend_from_slice(json);
        copies.json.push(b'\n');
        copies.count += 1;
        copies.count - 1
    }

    fn finish(self, columns: &Declared) -> Vec<Option<Copied>> {
        let copied = |(copies, columns): (Option<Copies>, &Option<embed::Columns>)| {
            let json = copies?.json;
            let typed = columns.as_ref().and_then(|columns| Columns::decode(schema_of(columns), &json).ok());
            Some(typed.map_or(Copied::Json(json), Copied::Typed))
        };
        self.0.into_iter().zip(columns.iter()).map(copied).collect()
    }
}

/// Our own columns, and each side's picks.
type Table = (Columns, Picks, Picks);

fn table(rows: &mut Rows) -> Table {
    let (own, picks) = rows.take();
    let [left, right] = <[_; 2]>::try_from(Vec::from_iter(picks)).ok().expect("there are two sides");
    (own, left, right)
}

type Found = (Outcome, HashMap<&'static str, Table>, Vec<Option<Copied>>);

struct JoinRows {
    /// By the place of each kind among all.
    tables: Vec<Rows>,
    picker: Picker,
    held: Sides<Option<Columns>>,
    sources: Vec<String>,
}

impl Collector for JoinRows {
    fn begin(&mut self, sources: Vec<String>) {
        self.sources = sources;
    }

    fn take(&mut self, row: NumberedRow<'_>) {
        let (mut facts, mut picks) =
            (Facts::of_row(&row, |number| &self.sources[number as usize]), Sides::default());
        for (side, record) in Side::BOTH.into_iter().filter_map(|side| Some((side, row.records[side]?))) {
            if row.kind != Kind::Rejected {
                picks[side] = Some(self.picker.pick(side, record.line, record.text));
            } else if let Some(whole) =
                self.held[side].as_ref().and_then(|held| whole_record(held, record.line))
            {
                facts.text = Some(whole.into());
            }
        }
        let place = Kind::ALL.iter().position(|&kind| kind == row.kind).expect("it is a kind");
        self.tables[place].push(&facts, picks);
    }
}

/// The engine has seen only the columns that it reads.
fn whole_record(held: &Columns, line: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    Spellings::default().write(&held.row(line as usize - 1)?, &mut text).ok()?;
    text.pop().map(|_| text)
}

/// Fails if the command's parser would.
#[pyfunction]
pub fn check(command: &str, words: Vec<OsString>) -> PyResult<()> {
    let parsed = match command {
        "join" => jobs::join(words).map(drop),
        "diff" => jobs::diff(words).map(drop),
        _ => jobs::profile(words).map(drop),
    };
    parsed.map_err(errors::settings)
}

/// `own` has, for each kind, the names of our own columns.
#[pyfunction]
pub fn join(
    py: Python<'_>,
    words: Vec<OsString>,
    left: Source<'_>,
    right: Source<'_>,
    mut own: HashMap<String, Vec<String>>,
) -> PyResult<Found> {
    let JoinCall { mut job, out, fail_on } = jobs::join(words).map_err(errors::settings)?;
    let sources = Sides::new(left, right);
    let shows_records = out.is_some() || job.report.is_some() || job.explain.is_some();
    let fields = Sides::from_fn(|side| Fields::of_join(&job.sides[side]));
    let inputs = job.sides.as_mut().map(|side| &mut side.input);
    let errands = attach(inputs, &sources, (fields, shows_records), &job.resources)?;
    if let Some(out) = out {
        let directory = out.clone();
        let summary = errands.run(py, move || job.run_to_directory(directory))?;
        return Ok((Outcome::of_join(&summary, Some(&out), &fail_on), HashMap::new(), Vec::new()));
    }
    let tables = Kind::ALL.iter().map(|kind| Rows::new(own.remove(kind.name()).unwrap_or_default()));
    let mut rows = JoinRows {
        tables: tables.collect::<PyResult<_>>()?,
        picker: Picker::new(&sources),
        held: Sides::from_fn(|side| sources[side].held()),
        sources: Vec::new(),
    };
    errands.run(py, move || {
        let summary = embed::collect(&job, &mut rows)?;
        let tables =
            Kind::ALL.iter().map(|kind| kind.name()).zip(rows.tables.iter_mut().map(table)).collect();
        Ok((Outcome::of_join(&summary, None, &fail_on), tables, rows.picker.finish(&summary.columns)))
    })
}

/// Its one table has the differences: all of them, unless they go to files or only the first is wanted.
#[pyfunction]
pub fn diff(
    py: Python<'_>,
    words: Vec<OsString>,
    left: Source<'_>,
    right: Source<'_>,
    own: Vec<String>,
) -> PyResult<Found> {
    let mut job = jobs::diff(words).map_err(errors::settings)?;
    let sources = Sides::new(left, right);
    let fields = Sides::from_fn(|side| Fields::of_diff(&job, side));
    let inputs = job.sides.as_mut().map(|side| &mut side.input);
    let errands = attach(inputs, &sources, (fields, true), &job.resources)?;
    let lists_all = job.rules.all && job.out.is_none();
    if lists_all && (job.live.follow || job.state.is_some()) {
        return Err(errors::settings(
            "with --follow or --state, --all needs --out, since rows in memory do not last",
        ));
    }
    let (mut rows, mut picker) = (Rows::new(own)?, Picker::new(&sources));
    errands.run(py, move || {
        let mut take = |difference: &Evidence| {
            let pick = |side: Side| {
                difference.records[side]
                    .as_ref()
                    .map(|each| picker.pick(side, each.line, each.record.as_bytes()))
            };
            rows.push(&Facts::of_difference(difference), Sides::from_fn(pick));
        };
        let verdict = if lists_all { job.run_with(&mut take) } else { job.run() }?;
        verdict.proof.iter().filter(|_| !lists_all).for_each(take);
        let tables = HashMap::from([("differences", table(&mut rows))]);
        Ok((Outcome::of_diff(&verdict, &job), tables, picker.finish(&verdict.columns)))
    })
}

/// Without a key or a time, it suggests fields.
#[pyfunction]
pub fn profile(
    py: Python<'_>,
    words: Vec<OsString>,
    left: Source<'_>,
    right: Source<'_>,
) -> PyResult<Outcome> {
    let mut job = jobs::profile(words).map_err(errors::settings)?;
    let sources = Sides::new(left, right);
    let fields = Sides::from_fn(|side| Fields::of_join(&job.sides[side]));
    let inputs = job.sides.as_mut().map(|side| &mut side.input);
    let errands = attach(inputs, &sources, (fields, true), &job.resources)?;
    errands.run(py, move || {
        if job.sides.iter().any(|side| side.key.is_empty() || side.time.is_empty()) {
            let suggestions = job.suggest_fields()?;
            return Ok(Outcome::new(suggestions.to_json(), &suggestions.to_string(), &[]));
        }
        let profile = job.run()?;
        Ok(Outcome::new(profile.to_json(), &profile.to_string(), &profile.warnings))
    })
}
