//! A diff's verdict and its differences, as text for people.

use abreast_core::diff::{Mode, Reason};
use abreast_core::{Side, Sides};
use abreast_format::compare::FieldDifference;
use abreast_format::message::line_word;

use super::evidence::Evidence;
use super::verdict::{Differences, Verdict};
use crate::base::words::{Align, grouped, shortened, table};
use crate::diff::job::DiffJob;

/// How many differing fields are listed for one difference.
const MAX_FIELDS: usize = 20;

/// How many characters of a record are shown.
const MAX_RECORD_CHARACTERS: usize = 600;

/// How many characters of a key, a name or a value are shown.
const MAX_VALUE_CHARACTERS: usize = 100;

impl Evidence {
    /// The difference as `abreast diff --all` shows it to people.
    pub fn describe(&self, job: &DiffJob) -> String {
        let overdue = if self.is_overdue { ", after --max-lag" } else { "" };
        let heading = format!("{}{}{overdue}", self.reason, at_key(self, job));
        format!("{heading}\n{}{}\n", describe_records(self), field_table(&self.fields))
    }
}

impl Verdict {
    /// The verdict as `abreast diff` shows it to people. Under `--all`, the text is meant to follow the
    /// [first](Differences::first) differences.
    pub fn describe(&self, job: &DiffJob) -> String {
        let mut text = describe_outcome(self, job);
        if let Some(open) = self.open {
            text += &format!("In flight, waiting for their counterparts: {}.\n", left_and_right(open));
        }
        for (name, counts) in self.set_aside() {
            text += &format!("Not compared, as {name}: {}.\n", left_and_right(counts));
        }
        text
    }
}

/// A count for each side, such as "1,200 left, 7 right".
pub(crate) fn left_and_right(counts: Sides<u64>) -> String {
    format!("{} left, {} right", grouped(counts[Side::Left]), grouped(counts[Side::Right]))
}

/// The words after "The feeds are equivalent" that say in which sense they are.
pub(crate) fn sense_of_equivalence(mode: Mode) -> &'static str {
    match mode {
        Mode::Unordered => ", order aside",
        Mode::Last => " in each key's last value",
        Mode::Aligned => " where they overlap",
        _ => "",
    }
}

fn describe_outcome(verdict: &Verdict, job: &DiffJob) -> String {
    let read = format!("Records read: {}.", left_and_right(verdict.read));
    if let Some(proof) = &verdict.proof {
        return match (&verdict.differences, verdict.matched) {
            (Some(differences), Some(matched)) => {
                format!("{}\n{read} Pairs matched: {}.\n", summarize(differences, job), grouped(matched))
            }
            _ => format!("{}\nStopped at this proof. {read}\n", describe_proof(proof, job)),
        };
    }
    if verdict.lacks_overlap {
        format!(
            "The feeds do not overlap: no key has a record that is in both, so nothing was compared. {read}\n"
        )
    } else if verdict.open.is_some() {
        format!("No difference listed so far, and no verdict: the feeds may go on. {read}\n")
    } else if let Some(matched) = verdict.matched {
        format!(
            "The feeds are equivalent{}. {read} Pairs matched: {}.\n",
            sense_of_equivalence(job.rules.mode),
            grouped(matched)
        )
    } else {
        format!(
            "The feeds are equivalent. Records on each side: {}. Most waiting at once: {}.\n",
            grouped(verdict.read[Side::Left] - verdict.filtered.map_or(0, |filtered| filtered[Side::Left])),
            grouped(verdict.peak_lag)
        )
    }
}

/// The words " at key 'A'", or nothing if the job has no key.
fn at_key(difference: &Evidence, job: &DiffJob) -> String {
    if job.has_key() {
        format!(" at key '{}'", shortened(&difference.key, MAX_VALUE_CHARACTERS))
    } else {
        String::new()
    }
}

/// Describes the one difference at which a diff has stopped.
fn describe_proof(proof: &Evidence, job: &DiffJob) -> String {
    let unpaired_side = Side::BOTH.into_iter().find(|side| proof.records[side.other()].is_none());
    let for_key = if job.has_key() { " for that key" } else { "" };
    let explanation = match (unpaired_side, job.rules.mode) {
        (Some(side), Mode::Last) => format!("only the {side} feed ends with a value{for_key}"),
        (None, Mode::Last) => format!("these records are the last{for_key}, and are not equal"),
        (Some(side), _) if proof.is_overdue => {
            let limit = job.max_lag.map(|limit| format!(", which is {limit}")).unwrap_or_default();
            format!("this {side} record had no answer from the {} feed within --max-lag{limit}", side.other())
        }
        (Some(side), _) => {
            let or_barrier = if job.sides[side].barrier.is_empty() { "" } else { " or reached a barrier" };
            format!(
                "the {} feed has ended{or_barrier}, and this {side} record has no counterpart",
                side.other()
            )
        }
        (None, _) => format!("these records are next{for_key}, and are not equal"),
    };
    let mut text = format!("The feeds differ{} ({}): {explanation}.\n\n", at_key(proof, job), proof.reason);
    text += &describe_records(proof);
    if !proof.fields.is_empty() {
        text += &format!("\n{}{}", field_table(&proof.fields), hint(std::slice::from_ref(proof), job));
    }
    text
}

/// Sums up all the differences of a diff under `--all`.
fn summarize(differences: &Differences, job: &DiffJob) -> String {
    let Differences { by_kind, by_field, by_key, first } = differences;
    let total: u64 = by_kind.iter().map(|(_, count)| count).sum();
    let mut text = format!("The feeds differ. Differences: {}", grouped(total));
    if let Some(directory) = &job.out {
        text += &format!(", all in {}.\n", directory.display());
    } else if total > first.len() as u64 {
        text += &format!(". The first {} are above; --out or --json gives all.\n", first.len());
    } else {
        text += ".\n";
    }
    let found_kinds = by_kind.iter().filter(|&&(_, count)| count > 0);
    let found_kinds: Vec<_> = found_kinds.map(|(kind, count)| (kind.to_string(), *count)).collect();
    text += &count_table("kind", &found_kinds, true);
    text += &count_table("field", &by_field.top, by_field.is_exact);
    if job.has_key() {
        text += &count_table("key", &by_key.top, by_key.is_exact);
    }
    text + &hint(first, job)
}

/// A table of names with their numbers of differences, after an empty line. Without names there is no text.
fn count_table(heading: &str, counts: &[(String, u64)], are_exact: bool) -> String {
    if counts.is_empty() {
        return String::new();
    }
    let count_heading = if are_exact { "differences" } else { "at least" };
    let mut rows = vec![[heading, count_heading].map(String::from)];
    for (name, count) in counts {
        rows.push([shortened(name, MAX_VALUE_CHARACTERS), grouped(*count)]);
    }
    format!("\n{}", table(&rows, [Align::Left, Align::Right]))
}

/// Two lines for each record of a difference: where it is from, and its text.
fn describe_records(difference: &Evidence) -> String {
    let mut text = String::new();
    for side in Side::BOTH {
        let Some(located) = &difference.records[side] else { continue };
        text += &format!("  {side:<6} {} {} {}\n", located.source, line_word(&located.source), located.line);
        text += &format!("         {}\n", shortened(&located.record, MAX_RECORD_CHARACTERS));
    }
    text
}

/// A table of the fields that differ, with each side's value.
fn field_table(fields: &[FieldDifference]) -> String {
    let show = |value: &Option<String>| match value {
        Some(json) => shortened(json, MAX_VALUE_CHARACTERS),
        None => "(absent)".to_owned(),
    };
    let mut rows = Vec::new();
    if !fields.is_empty() {
        rows.push(["field", "left", "right"].map(String::from));
    }
    for field in fields.iter().take(MAX_FIELDS) {
        rows.push([shortened(&field.name, MAX_VALUE_CHARACTERS), show(&field.left), show(&field.right)]);
    }
    let mut text = table(&rows, [Align::Left; 3]);
    if fields.len() > MAX_FIELDS {
        text += &format!("  and {} more; --json lists all\n", fields.len() - MAX_FIELDS);
    }
    text
}

/// A hint at a setting that may explain these differences, or no text if none is likely to.
fn hint(differences: &[Evidence], job: &DiffJob) -> String {
    let fields: Vec<&FieldDifference> =
        differences.iter().flat_map(|difference| &difference.fields).collect();
    if let Some(field) = fields.iter().find(|field| has_unusable_tolerance(field, job)) {
        return format!(
            "\nThe tolerance of '{}' did not apply. An amount or a share needs numbers in one currency, and a duration needs times.\n",
            shortened(&field.name, MAX_VALUE_CHARACTERS)
        );
    }
    if !fields.is_empty() && fields.iter().all(|field| field.equal_as_numbers) {
        // A field that the sides name differently is called LEFT=RIGHT. The hint uses its left name.
        let mut names: Vec<&str> =
            fields.iter().map(|field| field.name.split('=').next().unwrap_or("")).collect();
        names.sort_unstable();
        names.dedup();
        return format!(
            "\nOnly the spelling of numbers differs. To compare them by value, pass --numeric {}\n",
            shortened(&names.join(","), MAX_RECORD_CHARACTERS)
        );
    }
    let may_be_out_of_order =
        |difference: &Evidence| matches!(difference.reason, Reason::Mismatch | Reason::Moved);
    if !job.has_key() && job.rules.mode != Mode::Last && differences.iter().any(may_be_out_of_order) {
        return "\nWithout --key, all records must be in the same order. If only those of one key must, name it.\n"
            .to_owned();
    }
    String::new()
}

/// Whether a field has a tolerance, and both its values have digits, but they could not be subtracted.
fn has_unusable_tolerance(field: &FieldDifference, job: &DiffJob) -> bool {
    let has_tolerance =
        job.tolerances.iter().any(|(tolerated, _)| field.name.split('=').any(|name| name == tolerated));
    let has_digits =
        |value: &Option<String>| value.as_ref().is_some_and(|json| json.contains(char::is_numeric));
    has_tolerance && has_digits(&field.left) && has_digits(&field.right) && field.difference.is_none()
}
