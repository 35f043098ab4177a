//! A diff's verdict, for people.

use abreast_format::message::line_word;

use super::evidence::Evidence;
use super::verdict::{Differences, Verdict};
use crate::base::top_counter::Ranking;
use crate::base::words::{Align, grouped, shortened, table};
use crate::diff::job::DiffJob;
use abreast_core::Side;
use abreast_core::diff::{Mode, Reason};
use abreast_format::compare::FieldDifference;

/// How many fields are listed, and how many characters of a record or a value are shown.
const MAX_FIELDS: usize = 20;
const MAX_RECORD: usize = 600;
const MAX_VALUE: usize = 100;

impl Evidence {
    /// One of all the differences of a job, as `abreast diff --all` shows it to people.
    pub fn describe(&self, job: &DiffJob) -> String {
        let overdue = if self.is_overdue { ", after --max-lag" } else { "" };
        format!("{}{}{overdue}\n{}{}\n", self.reason, at_key(self, job), records(self), fields(&self.fields))
    }
}

impl Verdict {
    /// The verdict on a job, as `abreast diff` shows it to people; under `--all`, after the first differences.
    pub fn describe(&self, job: &DiffJob) -> String {
        describe(self, job)
    }
}

fn describe(verdict: &Verdict, job: &DiffJob) -> String {
    let [left, right] = Side::BOTH.map(|side| grouped(verdict.read[side]));
    let (read, lag) = (format!("Records read: {left} left, {right} right."), grouped(verdict.peak_lag));
    let set_aside = verdict.set_aside().map(|(name, counts)| {
        format!(
            "Not compared, as {name}: {} left, {} right.\n",
            grouped(counts[Side::Left]),
            grouped(counts[Side::Right])
        )
    });
    let text = match (&verdict.proof, &verdict.differences, verdict.matched.map(grouped)) {
        (None, ..) if verdict.lacks_overlap => {
            format!(
                "The feeds do not overlap: no key has a record that is in both, so nothing was compared. {read}\n"
            )
        }
        (None, ..) if verdict.open.is_some() => {
            format!("No difference listed so far, and no verdict: the feeds may go on. {read}\n")
        }
        (None, _, None) => {
            format!("The feeds are equivalent. Records on each side: {left}. Most waiting at once: {lag}.\n")
        }
        (None, _, Some(matched)) => {
            format!(
                "The feeds are equivalent{}. {read} Pairs matched: {matched}.\n",
                in_what_sense(job.rules.mode)
            )
        }
        (Some(_), Some(differences), Some(matched)) => {
            format!("{}\n{read} Pairs matched: {matched}.\n", all_differences(differences, job))
        }
        (Some(proof), ..) => format!("{}\nStopped at this proof. {read}\n", first_proof(proof, job)),
    };
    let open = verdict.open.map(|open| {
        format!(
            "In flight, waiting for their counterparts: {} left, {} right.\n",
            grouped(open[Side::Left]),
            grouped(open[Side::Right])
        )
    });
    text + &open.into_iter().chain(set_aside).collect::<String>()
}

pub(crate) fn in_what_sense(mode: Mode) -> &'static str {
    match mode {
        Mode::Unordered => ", order aside",
        Mode::Last => " in each key's last value",
        Mode::Aligned => " where they overlap",
        _ => "",
    }
}

fn has_key(job: &DiffJob) -> bool {
    !job.sides[Side::Left].key.is_empty()
}

fn at_key(difference: &Evidence, job: &DiffJob) -> String {
    if has_key(job) { format!(" at key '{}'", shortened(&difference.key, MAX_VALUE)) } else { String::new() }
}

fn first_proof(proof: &Evidence, job: &DiffJob) -> String {
    let lone = Side::BOTH.into_iter().find(|side| proof.records[side.other()].is_none());
    let for_key = if has_key(job) { " for that key" } else { "" };
    let how = match (lone, job.rules.mode) {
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
    let mut text =
        format!("The feeds differ{} ({}): {how}.\n\n{}", at_key(proof, job), proof.reason, records(proof));
    if !proof.fields.is_empty() {
        text += &format!("\n{}{}", fields(&proof.fields), hints(std::slice::from_ref(proof), job));
    }
    text
}

fn all_differences(
    Differences { by_kind, by_field, by_key, first, .. }: &Differences,
    job: &DiffJob,
) -> String {
    let total: u64 = by_kind.iter().map(|(_, count)| count).sum();
    let mut text = format!("The feeds differ. Differences: {}", grouped(total));
    text += &match (&job.out, total > first.len() as u64) {
        (Some(directory), _) => format!(", all in {}.\n", directory.display()),
        (None, true) => format!(". The first {} are above; --out or --json gives all.\n", first.len()),
        (None, false) => ".\n".to_owned(),
    };
    let kinds =
        by_kind.iter().filter(|&&(_, count)| count > 0).map(|(kind, count)| (kind.to_string(), *count));
    text += &counts("kind", kinds, true);
    let ranked =
        |heading, Ranking { top, is_exact, .. }: &Ranking| counts(heading, top.iter().cloned(), *is_exact);
    text += &ranked("field", by_field);
    text += &if has_key(job) { ranked("key", by_key) } else { String::new() };
    text + &hints(first, job)
}

fn counts(heading: &str, counts: impl Iterator<Item = (String, u64)>, are_exact: bool) -> String {
    let mut rows = vec![[heading, if are_exact { "differences" } else { "at least" }].map(String::from)];
    rows.extend(counts.map(|(name, count)| [shortened(&name, MAX_VALUE), grouped(count)]));
    if rows.len() > 1 { format!("\n{}", table(&rows, [Align::Left, Align::Right])) } else { String::new() }
}

fn records(difference: &Evidence) -> String {
    let describe = |side: Side| {
        let located = difference.records[side].as_ref()?;
        let record = shortened(&located.record, MAX_RECORD);
        Some(format!(
            "  {side:<6} {} {} {}\n         {record}\n",
            located.source,
            line_word(&located.source),
            located.line
        ))
    };
    Side::BOTH.into_iter().filter_map(describe).collect()
}

fn fields(fields: &[FieldDifference]) -> String {
    let value = |value: &Option<String>| {
        value.as_deref().map_or("(absent)".to_owned(), |json| shortened(json, MAX_VALUE))
    };
    let mut rows = Vec::from_iter(fields.first().map(|_| ["field", "left", "right"].map(String::from)));
    let shown = fields.iter().take(MAX_FIELDS);
    rows.extend(
        shown.map(|field| [shortened(&field.name, MAX_VALUE), value(&field.left), value(&field.right)]),
    );
    let mut text = table(&rows, [Align::Left; 3]);
    if fields.len() > MAX_FIELDS {
        text += &format!("  and {} more; --json lists all\n", fields.len() - MAX_FIELDS);
    }
    text
}

fn hints(differences: &[Evidence], job: &DiffJob) -> String {
    let fields = || differences.iter().flat_map(|difference| &difference.fields);
    let is_out_of_order =
        |difference: &Evidence| matches!(difference.reason, Reason::Mismatch | Reason::Moved);
    let has_tolerance = |field: &FieldDifference| {
        job.tolerances.iter().any(|(name, _)| field.name.split('=').any(|each| each == name))
    };
    let has_values = |field: &FieldDifference| {
        [&field.left, &field.right]
            .iter()
            .all(|value| value.as_ref().is_some_and(|json| json.contains(char::is_numeric)))
    };
    if let Some(field) =
        fields().find(|field| has_tolerance(field) && has_values(field) && field.difference.is_none())
    {
        format!(
            "\nThe tolerance of '{}' did not apply. An amount or a share needs numbers such as 12.40, and a duration needs times.\n",
            shortened(&field.name, MAX_VALUE)
        )
    } else if fields().next().is_some() && fields().all(|field| field.equal_as_numbers) {
        let mut names: Vec<&str> = fields().map(|field| field.name.split('=').next().unwrap_or("")).collect();
        names.sort_unstable();
        names.dedup();
        format!(
            "\nOnly the spelling of numbers differs. To compare them by value, pass --numeric {}\n",
            shortened(&names.join(","), MAX_RECORD)
        )
    } else if !has_key(job) && job.rules.mode != Mode::Last && differences.iter().any(is_out_of_order) {
        "\nWithout --key, all records must be in the same order. If only those of one key must, name it.\n"
            .to_owned()
    } else {
        String::new()
    }
}
