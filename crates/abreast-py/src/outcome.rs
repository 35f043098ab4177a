//! What a job found, apart from its rows, in the form in which Python gets it.

use std::path::PathBuf;

use abreast::{DiffJob, Summary, Verdict, escaped};
use abreast_cli::jobs;
use pyo3::prelude::*;

/// Python gets this as a dict.
#[derive(IntoPyObject)]
pub struct Outcome {
    /// The summary, verdict or profile, as the command writes it in JSON.
    json: String,
    /// The same, as the command writes it for people.
    text: String,
    warnings: Vec<String>,
    /// The message that says why `fail_on` applies, if it does.
    failure: Option<String>,
    /// For a join, the text that `explain` asked for. For a diff, the first difference as JSON.
    detail: Option<String>,
}

/// Escapes control characters, since the text may quote the data, and drops the final line feed.
fn printable(text: &str) -> String {
    escaped(text.trim_end())
}

impl Outcome {
    pub fn new(json: String, text: &str, warnings: &[String]) -> Self {
        let warnings = warnings.iter().map(|warning| printable(warning)).collect();
        Outcome { json, text: printable(text), warnings, failure: None, detail: None }
    }

    pub fn of_join(summary: &Summary, out: Option<&PathBuf>, fail_on: &[jobs::FailOn]) -> Self {
        Outcome {
            failure: jobs::failure(&summary.tally, fail_on),
            detail: summary.story.as_deref().map(printable),
            ..Outcome::new(
                summary.to_json(),
                &jobs::describe(&summary.tally, &summary.mismatched_fields, out),
                &summary.warnings,
            )
        }
    }

    pub fn of_diff(verdict: &Verdict, job: &DiffJob) -> Self {
        let first_few = verdict.differences.iter().flat_map(|differences| &differences.first_entries);
        let text: String =
            first_few.map(|entry| entry.describe(job)).chain([verdict.describe(job)]).collect();
        let detail = verdict.proof.as_ref().map(|proof| proof.to_json());
        Outcome { detail, ..Outcome::new(verdict.to_json(), &text, &verdict.warnings) }
    }
}
