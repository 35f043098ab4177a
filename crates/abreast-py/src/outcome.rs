//! What a job found, apart from its rows, as the package takes it.

use abreast::{DiffJob, Kind, Summary, Verdict, escaped};
use abreast_cli::jobs::{describe, failure};
use pyo3::prelude::*;
use std::path::PathBuf;

#[derive(IntoPyObject)]
pub struct Outcome {
    /// As the command writes it.
    json: String,
    /// For people.
    text: String,
    warnings: Vec<String>,
    /// Why `fail_on` applies.
    failure: Option<String>,
    /// A join's story of a key, or a diff's first difference as JSON.
    detail: Option<String>,
}

fn shown(text: &str) -> String {
    escaped(text.trim_end())
}

impl Outcome {
    pub fn new(json: String, text: &str, warnings: &[String]) -> Self {
        let warnings = warnings.iter().map(|warning| shown(warning)).collect();
        Outcome { json, text: shown(text), warnings, failure: None, detail: None }
    }

    pub fn of_join(summary: &Summary, out: Option<&PathBuf>, fail_on: &[Kind]) -> Self {
        Outcome {
            failure: failure(&summary.tally, fail_on.iter().copied()),
            detail: summary.story.as_deref().map(shown),
            ..Outcome::new(summary.to_json(), &describe(&summary.tally, out), &summary.warnings)
        }
    }

    pub fn of_diff(verdict: &Verdict, job: &DiffJob) -> Self {
        let first = verdict.differences.iter().flat_map(|differences| &differences.first);
        let text: String = first.map(|each| each.describe(job)).chain([verdict.describe(job)]).collect();
        let detail = verdict.proof.as_ref().map(|proof| proof.to_json());
        Outcome { detail, ..Outcome::new(verdict.to_json(), &text, &verdict.warnings) }
    }
}
