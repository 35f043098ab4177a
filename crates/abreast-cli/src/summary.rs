//! Writes a join's totals as text for people.

use std::path::PathBuf;

use abreast::{Kind, Side, Tally};
use indicatif::HumanCount;

/// Lists counts of rows by kind, as in `3 matched, 1 pending`.
fn list_counts(kinds: impl IntoIterator<Item = (Kind, u64)>) -> String {
    kinds
        .into_iter()
        .map(|(kind, rows)| format!("{} {kind}", HumanCount(rows)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The message that says why `--fail-on` applies, or `None` if no row of these kinds stands after
/// corrections.
pub fn failure(tally: &Tally, kinds: impl IntoIterator<Item = Kind>) -> Option<String> {
    let standing = kinds.into_iter().map(|kind| (kind, tally.standing(kind))).filter(|&(_, rows)| rows > 0);
    let counts = list_counts(standing);
    (!counts.is_empty()).then(|| format!("--fail-on applies: {counts}"))
}

/// A join's summary: where its records stand, its rows, and its delays. `directory` is where the rows went.
pub fn describe(tally: &Tally, mismatched_fields: &[(String, u64)], directory: Option<&PathBuf>) -> String {
    let mut text = ledger_table(tally) + "\n";
    let is_shown = |&(kind, rows): &(Kind, u64)| {
        rows > 0 || matches!(kind, Kind::Matched | Kind::Pending | Kind::Orphaned)
    };
    let row_counts = list_counts(Kind::ALL.iter().map(|&kind| (kind, tally.rows[kind])).filter(is_shown));
    let in_directory = directory.map(|directory| format!(", in {}", directory.display())).unwrap_or_default();
    text += &format!("rows   {row_counts}{in_directory}\n");
    if tally.corrected_mismatches > 0 {
        text +=
            &format!("       {} of the corrected pairs disagree\n", HumanCount(tally.corrected_mismatches));
    }
    if !mismatched_fields.is_empty() {
        let counts =
            mismatched_fields.iter().map(|(name, pairs)| format!("{} in {name}", HumanCount(*pairs)));
        text += &format!("differ {}\n", Vec::from_iter(counts).join(", "));
    }
    let quantiles = [("min", 0.0), ("median", 0.5), ("p90", 0.9), ("p99", 0.99), ("max", 1.0)];
    let delays =
        quantiles.iter().map(|&(name, share)| Some(format!("{name} {}", tally.delays.quantile(share)?)));
    // A join without pairs has no delays.
    if let Some(delays) = delays.collect::<Option<Vec<_>>>() {
        text += &format!("delay  {}\n", delays.join(", "));
    }
    let cut_short =
        [(Kind::Pending, tally.cut_short[Side::Left]), (Kind::Orphaned, tally.cut_short[Side::Right])];
    if cut_short.iter().any(|&(_, rows)| rows > 0) {
        let rows = list_counts(cut_short.into_iter().filter(|&(_, rows)| rows > 0));
        text += &format!("cut short by the end of input: {rows}\n");
    }
    text
}

/// Where each side's records stand, laid out as a sum that adds up to the records read.
fn ledger_table(tally: &Tally) -> String {
    let (left, right) = (&tally.ledger[Side::Left], &tally.ledger[Side::Right]);
    let width = HumanCount(left.read.max(right.read)).to_string().len().max("right".len());
    let line =
        |label: &str, left: &str, right: &str| format!("{label:<12}  {left:>width$}  {right:>width$}\n");
    let line_of_counts = |label: &str, left: u64, right: u64| {
        line(label, &HumanCount(left).to_string(), &HumanCount(right).to_string())
    };
    let mut text = line("records", "left", "right");
    for (index, ((place, left), (_, right))) in left.places().zip(right.places()).enumerate() {
        // The first two places, matched and unmatched, are shown even when they are empty.
        if index < 2 || left + right > 0 {
            let sign = if index == 0 { ' ' } else { '+' };
            text += &line_of_counts(&format!("{sign} {place}"), left, right);
        }
    }
    let rule = "-".repeat(width);
    text + &line("", &rule, &rule) + &line_of_counts("= read", left.read, right.read)
}
