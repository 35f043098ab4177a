//! Holds the rows and the totals of a join with rules against the model.

use std::collections::{BTreeMap, BTreeSet};

use abreast::embed::{NumberedRow, RowLabels};
use abreast::{Amount, Cardinality, Kind, Side, Tally};
use serde_json::Value;

use super::cases::{Case, as_decimal};
use super::model::{Finding, Outcome, Record, Rule, difference};

/// A row, which names its records by their numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub kind: Kind,
    pub records: BTreeSet<u64>,
    left: Option<u64>,
    rule: Option<String>,
    group: Option<String>,
    corrects: Option<Kind>,
    has_fields: bool,
    is_ambiguous: bool,
    is_conflict: bool,
}

impl Row {
    pub fn from_pushed(row: NumberedRow<'_>, labels: &RowLabels<'_>) -> Row {
        Row {
            kind: row.kind,
            records: row.records.iter().flatten().map(|record| record.line).collect(),
            left: row.records[Side::Left].map(|record| record.line),
            rule: labels.rule.map(String::from),
            group: labels.group.map(String::from),
            corrects: row.corrects,
            has_fields: !row.remark.is_empty(),
            is_ambiguous: labels.is_ambiguous,
            is_conflict: labels.is_conflict,
        }
    }

    pub fn from_json(line: &str) -> Row {
        let row: Value = serde_json::from_str(line).unwrap();
        let text = |member: &str| row[member].as_str().map(String::from);
        let number = |side: &str| row[side]["number"].as_u64().or(row[side]["record"]["number"].as_u64());
        Row {
            kind: text("kind").unwrap().parse().unwrap(),
            records: ["left", "right"].into_iter().filter_map(number).collect(),
            left: number("left"),
            rule: text("rule"),
            group: text("group"),
            corrects: text("corrects").map(|kind| kind.parse().unwrap()),
            has_fields: row["fields"].is_array(),
            is_ambiguous: row["ambiguous"] == true,
            is_conflict: row["conflict"] == true,
        }
    }

    fn is_unmatched(&self) -> bool {
        matches!(self.kind, Kind::Pending | Kind::Orphaned)
    }
}

/// What stands after all corrections, each with the position of its row. A row must say what it corrects.
pub fn standing_findings(case: &Case, rows: &[Row]) -> BTreeMap<Finding, usize> {
    let is_latest = |name: &Option<String>| {
        case.settings
            .rules
            .iter()
            .any(|rule| Some(&rule.name) == name.as_ref() && rule.cardinality == Cardinality::Latest)
    };
    let mut standing: BTreeMap<Finding, usize> = BTreeMap::new();
    let mut members: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    let mut closed_groups = BTreeSet::new();
    for (position, row) in rows.iter().enumerate() {
        let is_withdrawn = |earlier: &Row| {
            let is_replaced_pair =
                is_latest(&earlier.rule) && (row.kind == Kind::Superseded || row.left == earlier.left);
            !earlier.records.is_disjoint(&row.records) && (earlier.is_unmatched() || is_replaced_pair)
        };
        let withdrawn = Vec::from_iter(standing.extract_if(.., |_, earlier| is_withdrawn(&rows[*earlier])));
        let withdraws_alarm = withdrawn.iter().any(|&(_, earlier)| rows[earlier].is_unmatched());
        assert_eq!(withdraws_alarm, matches!(row.corrects, Some(Kind::Pending | Kind::Orphaned)), "{row:?}");
        let (kind, records) = match (row.kind, row.group.as_deref()) {
            (Kind::Member, Some(group)) => {
                members.entry(group).or_default().extend(&row.records);
                continue;
            }
            (kind, Some(group)) => {
                assert!(closed_groups.insert(group), "two groups have the id {group}");
                (kind, members.remove(group).expect("members come before their total"))
            }
            (Kind::Corrected, _) => {
                (if row.has_fields { Kind::Mismatched } else { Kind::Matched }, row.records.clone())
            }
            (kind, _) => (kind, row.records.clone()),
        };
        let finding = Finding { kind: kind.name(), rule: row.rule.clone(), records };
        assert!(standing.insert(finding, position).is_none(), "{row:?} is repeated");
    }
    assert!(members.is_empty(), "these members have no total: {members:?}");
    standing
}

pub fn check_findings(case: &Case, rows: &[Row], expected: &Outcome) {
    let found = BTreeSet::from_iter(standing_findings(case, rows).into_keys());
    let wanted = BTreeSet::from_iter(expected.findings.iter().map(|(finding, _)| finding.clone()));
    let [extra, missing] = [found.difference(&wanted), wanted.difference(&found)].map(Vec::from_iter);
    assert!(extra.is_empty() && missing.is_empty(), "extra: {extra:?}\nmissing: {missing:?}");
    let conflicts = rows.iter().filter(|row| row.is_conflict).flat_map(|row| row.records.clone());
    assert_eq!(BTreeSet::from_iter(conflicts), expected.conflicts);
}

/// `times` has the time on the join's clock at which each row was written.
pub fn check_times(case: &Case, rows: &[Row], times: &[i64], expected: &Outcome) {
    let settings = &case.settings;
    let standing = standing_findings(case, rows);
    for (finding, time) in &expected.findings {
        assert!(time.is_none_or(|time| time == times[standing[finding]]), "{finding:?} is due at {time:?}");
    }
    let longest_wait =
        (!settings.rules.iter().any(Rule::can_outlast_window)).then(|| settings.lag(settings.rules.len()));
    // Under `latest`, a right's row waits for its left's window, which may end a whole width after the right's time.
    let widths = settings
        .rules
        .iter()
        .filter(|rule| rule.cardinality == Cardinality::Latest)
        .map(|rule| rule.window.1 - rule.window.0);
    let longest_wait = longest_wait.map(|wait| wait + widths.max().unwrap_or(0));
    for record in case.records() {
        let own = Vec::from_iter(
            (0..rows.len()).filter(|&position| rows[position].records.contains(&record.number)),
        );
        let (first, first_time) = (&rows[own[0]], times[own[0]]);
        let alarm_time = settings.report_after.map(|wait| record.at.max(record.time + wait));
        assert!(first_time >= record.at, "{record:?}");
        assert!(alarm_time.is_none_or(|alarm_time| first_time <= alarm_time), "no alarm for {record:?}");
        for &position in &own {
            assert!(
                longest_wait.is_none_or(|wait| times[position] <= record.at + wait),
                "{record:?} waited too long"
            );
            assert!(
                position == own[0] || !rows[position].is_unmatched(),
                "{record:?} is reported after another row"
            );
        }
        if first.is_unmatched() && own.len() > 1 {
            assert_eq!(
                (Some(first_time), first.is_ambiguous),
                (alarm_time, false),
                "only an alarm is corrected: {record:?}"
            );
        } else if first.is_unmatched() && Some(first_time) != alarm_time {
            assert_eq!(first.is_ambiguous, expected.ambiguous.contains(&record.number), "{record:?}");
        }
    }
}

fn amount(cents: i64) -> Amount {
    as_decimal(cents).parse().unwrap()
}

/// The count of the ledger that has the records of a finding.
fn place_of(finding: &Finding) -> &'static str {
    match finding.kind {
        "pending" | "orphaned" => "unmatched",
        _ if finding.rule.is_some() => "matched",
        kind => kind,
    }
}

pub fn check_totals(case: &Case, tally: &Tally, expected: &Outcome) {
    let records = case.records();
    let findings = || expected.findings.iter().map(|(finding, _)| finding);
    let records_where = |is_wanted: &dyn Fn(&Finding) -> bool, side: Side| {
        let is_in_one = |record: &&Record| {
            findings().any(|finding| is_wanted(finding) && finding.records.contains(&record.number))
        };
        Vec::from_iter(records.iter().filter(|record| record.side == side as usize).filter(is_in_one))
    };
    for side in Side::BOTH {
        for (index, (place, count)) in tally.ledger[side].places().enumerate() {
            let in_place = records_where(&|finding| place_of(finding) == place, side);
            assert_eq!(count, in_place.len() as u64, "{side} {place}");
            for account in &tally.amounts {
                let in_currency =
                    in_place.iter().filter(|record| Some(&record.currency) == account.currency.as_ref());
                let total = amount(in_currency.map(|record| record.cents).sum());
                assert_eq!(
                    account.ledger[side].places().nth(index),
                    Some((place, total)),
                    "{side} {:?}",
                    account.currency
                );
            }
        }
        for rule in &tally.rules {
            let taken = records_where(&|finding| finding.rule.as_ref() == Some(&rule.name), side);
            assert_eq!(rule.records[side], taken.len() as u64, "{side} {}", rule.name);
        }
    }
    assert_eq!(tally.amounts.len(), BTreeSet::from_iter(records.iter().map(|record| &record.currency)).len());
    assert_eq!(tally.rules.len(), case.settings.rules.len());
    for (rule, (kind, count)) in
        tally.rules.iter().flat_map(|rule| rule.kinds().map(move |each| (rule, each)))
    {
        let of_kind = findings()
            .filter(|finding| finding.kind == kind.name() && finding.rule.as_ref() == Some(&rule.name));
        assert_eq!(count, of_kind.count() as u64, "{kind} by {}", rule.name);
    }
    check_differences(case, tally, expected);
}

/// Checks what makes up the difference between the two sides' matched amounts.
fn check_differences(case: &Case, tally: &Tally, expected: &Outcome) {
    let records = case.records();
    let compares_amounts = |finding: &Finding| {
        let is_its_rule = |rule: &&Rule| Some(&rule.name) == finding.rule.as_ref();
        case.settings
            .rules
            .iter()
            .find(is_its_rule)
            .is_some_and(|rule| rule.compares_amount || rule.requires_amount)
    };
    for account in &tally.amounts {
        let total = |kinds: &[&str]| {
            let findings = expected.findings.iter().map(|(finding, _)| finding);
            let counted =
                findings.filter(|finding| kinds.contains(&finding.kind) && compares_amounts(finding));
            let members = counted
                .flat_map(|finding| records.iter().filter(|record| finding.records.contains(&record.number)));
            amount(difference(members.filter(|record| Some(&record.currency) == account.currency.as_ref())))
        };
        assert_eq!(
            [account.tolerated, account.mismatched, account.unbalanced],
            [total(&["matched", "balanced"]), total(&["mismatched"]), total(&["unbalanced"])],
            "{:?}",
            account.currency
        );
    }
}
