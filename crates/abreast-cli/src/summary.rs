//! A join's totals, for people.

use std::path::PathBuf;

use abreast::{Kind, Side, Tally};
use indicatif::HumanCount;

/// `3 matched, 1 pending`
fn counts(kinds: impl IntoIterator<Item = (Kind, u64)>) -> String {
    kinds
        .into_iter()
        .map(|(kind, rows)| format!("{} {kind}", HumanCount(rows)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Why `--fail-on` applies to these kinds, if it does.
pub fn failure(tally: &Tally, kinds: impl IntoIterator<Item = Kind>) -> Option<String> {
    let standing = kinds.into_iter().map(|kind| (kind, tally.standing(kind))).filter(|&(_, rows)| rows > 0);
    Some(counts(standing)).filter(|rows| !rows.is_empty()).map(|rows| format!("--fail-on applies: {rows}"))
}

/// The totals, with where the rows are if they are in a directory.
pub fn describe(tally: &Tally, directory: Option<&PathBuf>) -> String {
    let mut text = ledger(tally) + "\n";
    let is_shown = |&(kind, rows): &(Kind, u64)| {
        rows > 0 || matches!(kind, Kind::Matched | Kind::Pending | Kind::Orphaned)
    };
    let place = directory.map(|directory| format!(", in {}", directory.display())).unwrap_or_default();
    text += &format!(
        "rows   {}{place}\n",
        counts(Kind::ALL.iter().map(|&kind| (kind, tally.rows[kind])).filter(is_shown))
    );
    if tally.corrected_mismatches > 0 {
        text +=
            &format!("       {} of the corrected pairs disagree\n", HumanCount(tally.corrected_mismatches));
    }
    let quantiles = [("min", 0.0), ("median", 0.5), ("p90", 0.9), ("p99", 0.99), ("max", 1.0)];
    let delays =
        quantiles.iter().map(|&(name, share)| Some(format!("{name} {}", tally.delays.quantile(share)?)));
    if let Some(delays) = delays.collect::<Option<Vec<_>>>() {
        text += &format!("delay  {}\n", delays.join(", "));
    }
    let cut_short =
        [(Kind::Pending, tally.cut_short[Side::Left]), (Kind::Orphaned, tally.cut_short[Side::Right])];
    if cut_short.iter().any(|&(_, rows)| rows > 0) {
        let rows = counts(cut_short.into_iter().filter(|&(_, rows)| rows > 0));
        text += &format!("cut short by the end of input: {rows}\n");
    }
    text
}

/// Where the records stand, as a sum for each side.
fn ledger(tally: &Tally) -> String {
    let (left, right) = (&tally.ledger[Side::Left], &tally.ledger[Side::Right]);
    let width = HumanCount(left.read.max(right.read)).to_string().len().max("right".len());
    let line =
        |label: &str, left: &str, right: &str| format!("{label:<12}  {left:>width$}  {right:>width$}\n");
    let numbers = |label: &str, left: u64, right: u64| {
        line(label, &HumanCount(left).to_string(), &HumanCount(right).to_string())
    };
    let mut text = line("records", "left", "right");
    for (nth, ((place, left), (_, right))) in left.places().zip(right.places()).enumerate() {
        if nth < 2 || left + right > 0 {
            text += &numbers(&format!("{} {place}", if nth == 0 { ' ' } else { '+' }), left, right);
        }
    }
    text + &line("", &"-".repeat(width), &"-".repeat(width)) + &numbers("= read", left.read, right.read)
}
