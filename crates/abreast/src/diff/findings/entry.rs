//! The list of differences that people are shown, in which a run of missing records is one entry.

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::text::{describe_end_of_run, describe_without_gap};
use super::verdict::Differences;
use crate::diff::job::DiffJob;

/// One difference, or a run of records that the other feed lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DifferenceEntry {
    /// The difference, or the first of the run.
    pub first: Evidence,
    /// The last difference of the run, if there are several.
    pub last: Option<Evidence>,
    /// How many differences the entry stands for.
    pub length: u64,
}

impl DifferenceEntry {
    pub(crate) fn new(first: Evidence) -> Self {
        DifferenceEntry { first, last: None, length: 1 }
    }

    /// Adds the difference that comes next, if it continues the run. Returns whether it does.
    pub(crate) fn try_extend(&mut self, next: &Evidence) -> bool {
        if next.continues_run {
            self.last = Some(next.clone());
            self.length += 1;
        }
        next.continues_run
    }

    /// The entry as `abreast diff --all` shows it to people.
    pub fn describe(&self, job: &DiffJob) -> String {
        describe_without_gap(&self.first, job) + &describe_end_of_run(self, job)
    }
}

/// Gives the text of the first entries piece by piece, so that a live diff shows the start of a run at once.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct EntryPrinter {
    /// The entry whose end has not been given yet.
    open: Option<DifferenceEntry>,
    entry_count: usize,
}

impl EntryPrinter {
    /// The text to print for the next difference.
    pub fn add(&mut self, difference: &Evidence, job: &DiffJob) -> String {
        if self.open.as_mut().is_some_and(|open| open.try_extend(difference)) {
            return String::new();
        }
        let mut text = self.finish(job);
        if self.entry_count < Differences::FIRST {
            self.entry_count += 1;
            text += &describe_without_gap(difference, job);
            self.open = Some(DifferenceEntry::new(difference.clone()));
        }
        text
    }

    /// The text that ends the last entry.
    pub fn finish(&mut self, job: &DiffJob) -> String {
        self.open.take().map(|open| describe_end_of_run(&open, job)).unwrap_or_default()
    }
}
