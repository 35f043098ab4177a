//! A naive model of a join with rules. It shares no code with the engine, applies each rule to all the records that are
//! left, and searches all of them each time. Times are whole seconds, amounts are cents, and side 0 is the left.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use abreast::{Cardinality, Choose, Kind};

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub key: Vec<&'static str>,
    pub window: (i64, i64),
    pub cardinality: Cardinality,
    pub choose: Option<Choose>,
    /// Whether only the records of the type `sale` take part.
    pub takes_only_sales: bool,
    pub requires_amount: bool,
    pub compares_amount: bool,
    pub tolerance: i64,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub rules: Vec<Rule>,
    pub disorder: Option<i64>,
    pub grace: i64,
    pub report_after: Option<i64>,
    pub revise: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// Tells the record from all others of both sides.
    pub number: u64,
    pub side: usize,
    pub time: i64,
    /// The effective time.
    pub at: i64,
    pub id: String,
    pub reference: String,
    pub batch: String,
    pub account: String,
    pub currency: String,
    pub cents: i64,
    /// `sale`, `fee` or `void`. Under revisions, `void` is a deletion.
    pub record_type: &'static str,
}

/// What stands at the end: a pair, a group, or a record that is in neither.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub kind: &'static str,
    pub rule: Option<String>,
    pub records: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Outcome {
    /// Each finding, with the time of its row if that depends on nothing but its own records.
    pub findings: Vec<(Finding, Option<i64>)>,
    pub conflicts: BTreeSet<u64>,
    /// The records that had a candidate under a rule that takes only an only candidate.
    pub ambiguous: BTreeSet<u64>,
}

impl Record {
    fn key(&self, fields: &[&str]) -> Vec<&str> {
        let value = |field: &&str| match *field {
            "reference" => &*self.reference,
            "batch" => &self.batch,
            "account" => &self.account,
            _ => &self.currency,
        };
        fields.iter().map(value).collect()
    }

    fn is_version_of(&self, other: &Record) -> bool {
        !self.id.is_empty() && (self.side, &self.id) == (other.side, &other.id)
    }

    fn differs_from(&self, other: &Record) -> bool {
        (self.cents, &self.currency) != (other.cents, &other.currency)
    }
}

impl Rule {
    fn key_fields(&self) -> Vec<&'static str> {
        let adds_currency = self.cardinality == Cardinality::Group && !self.key.contains(&"currency");
        self.key.iter().copied().chain(adds_currency.then_some("currency")).collect()
    }

    fn applies_to(&self, record: &Record) -> bool {
        !record.key(&self.key_fields()).contains(&"")
            && (!self.takes_only_sales || record.record_type == "sale")
    }

    fn amounts_agree(&self, one: &Record, other: &Record) -> bool {
        one.currency == other.currency && (one.cents - other.cents).abs() <= self.tolerance
    }

    fn can_pair(&self, one: &Record, other: &Record) -> bool {
        let delay = if one.side == 0 { other.time - one.time } else { one.time - other.time };
        one.side != other.side
            && one.key(&self.key) == other.key(&self.key)
            && (self.window.0..=self.window.1).contains(&delay)
            && (!self.requires_amount || self.amounts_agree(one, other))
    }

    fn is_exclusive(&self, side: usize) -> bool {
        match self.cardinality {
            Cardinality::OneToOne => true,
            Cardinality::OneToMany | Cardinality::Latest => side == 1,
            Cardinality::ManyToOne => side == 0,
            _ => false,
        }
    }

    /// The longest that the rule keeps a record from the next rule, as the manual gives it.
    fn longest_hold(&self, grace: i64) -> i64 {
        let (lower, upper) = self.window;
        match (self.cardinality, self.choose) {
            (Cardinality::Group, _) => upper,
            (_, None) => upper.max(-lower) + grace,
            (_, Some(_)) => upper.max(-lower).max(upper - lower) + grace,
        }
    }

    pub fn can_outlast_window(&self) -> bool {
        self.choose == Some(Choose::Nearest) && self.cardinality == Cardinality::OneToOne
    }

    /// The pairs that form as the records take effect, by their positions in `records`.
    fn pairs_in_turn(&self, records: &[&Record]) -> Vec<[usize; 2]> {
        let mut pairs: Vec<[usize; 2]> = Vec::new();
        for (position, record) in records.iter().enumerate() {
            let is_free = |other: usize| {
                !self.is_exclusive(records[other].side) || !pairs.as_flattened().contains(&other)
            };
            let mut candidates = Vec::from_iter(
                (0..position).filter(|&other| self.can_pair(record, records[other]) && is_free(other)),
            );
            candidates.sort_by_key(|&other| records[other].time);
            if self.is_exclusive(record.side) {
                let chosen =
                    if self.is_exclusive(1 - record.side) { candidates.first() } else { candidates.last() };
                candidates = Vec::from_iter(chosen.copied());
            }
            pairs.extend(
                candidates
                    .into_iter()
                    .map(|other| if record.side == 0 { [position, other] } else { [other, position] }),
            );
        }
        pairs
    }

    fn possible_pairs(&self, records: &[&Record]) -> Vec<[usize; 2]> {
        let lefts = (0..records.len()).filter(|&left| records[left].side == 0);
        let all = lefts.flat_map(|left| (0..records.len()).map(move |right| [left, right]));
        all.filter(|&[left, right]| self.can_pair(records[left], records[right])).collect()
    }

    fn chosen_pairs(&self, choose: Choose, records: &[&Record]) -> Vec<[usize; 2]> {
        let mut possible = self.possible_pairs(records);
        let compete = |one: &[usize; 2], other: &[usize; 2]| {
            one != other && (0..2).any(|side| self.is_exclusive(side) && one[side] == other[side])
        };
        if choose == Choose::Only {
            return possible
                .iter()
                .filter(|pair| !possible.iter().any(|other| compete(pair, other)))
                .copied()
                .collect();
        }
        possible.sort_by_key(|&[left, right]| {
            let times = [records[left].time, records[right].time];
            (times[0].abs_diff(times[1]), times[0] + times[1], Reverse([left, right]))
        });
        let mut pairs = Vec::new();
        for pair in possible {
            if !pairs.iter().any(|formed| compete(&pair, formed)) {
                pairs.push(pair);
            }
        }
        pairs
    }

    fn groups<'a>(&self, records: &[&'a Record]) -> Vec<Vec<&'a Record>> {
        let fields = self.key_fields();
        let mut groups: Vec<Vec<&Record>> = Vec::new();
        for record in records {
            let is_open = |group: &&mut Vec<&Record>| {
                group[0].key(&fields) == record.key(&fields) && record.at <= group[0].at + self.window.1
            };
            match groups.iter_mut().find(is_open) {
                Some(group) => group.push(record),
                None => groups.push(vec![record]),
            }
        }
        groups
    }
}

/// The right's cents less the left's.
pub fn difference<'a>(records: impl IntoIterator<Item = &'a Record>) -> i64 {
    records.into_iter().map(|record| if record.side == 1 { record.cents } else { -record.cents }).sum()
}

impl Settings {
    /// How far the clock of the rule with this index is behind the join's. The index may be one past the last rule.
    pub fn lag(&self, rule: usize) -> i64 {
        self.revise.unwrap_or(0)
            + self.rules[..rule].iter().map(|rule| rule.longest_hold(self.grace)).sum::<i64>()
    }

    pub fn shared_key(&self) -> Vec<&'static str> {
        let mut fields = self.rules[0].key_fields();
        fields.retain(|field| self.rules.iter().all(|rule| rule.key_fields().contains(field)));
        fields
    }

    fn remembers(&self, kept: &Record, later: &Record) -> bool {
        let widest = self.rules.iter().map(|rule| rule.window.1 - rule.window.0).max().unwrap();
        let shared_key = if self.revise.is_some() { Vec::new() } else { self.shared_key() };
        later.is_version_of(kept)
            && later.key(&shared_key) == kept.key(&shared_key)
            && later.at <= kept.time + widest + self.grace + self.revise.unwrap_or(0)
    }

    fn is_late(&self, record: &Record) -> bool {
        record.at - record.time > self.grace
    }
}

impl Outcome {
    fn add(&mut self, kind: Kind, rule: Option<&Rule>, records: &[&Record], time: Option<i64>) {
        let records = records.iter().map(|record| record.number).collect();
        self.findings
            .push((Finding { kind: kind.name(), rule: rule.map(|rule| rule.name.clone()), records }, time));
    }

    /// Returns the records that go on to the rules.
    fn admit<'a>(&mut self, settings: &Settings, records: &'a [Record]) -> Vec<&'a Record> {
        let mut admitted: Vec<&Record> = Vec::new();
        for (position, record) in records.iter().enumerate() {
            let kept = admitted.iter().find(|kept| settings.remembers(kept, record));
            let is_deletion = settings.revise.is_some() && record.record_type == "void";
            let wait_end = record.at + settings.revise.unwrap_or(0);
            let is_revision = |later: &&Record| {
                later.is_version_of(record) && later.at <= wait_end && !settings.is_late(later)
            };
            let revision =
                records[position + 1..].iter().find(is_revision).filter(|_| settings.revise.is_some());
            let (kind, time) = match (revision, kept) {
                _ if settings.is_late(record) && (settings.revise.is_some() || kept.is_none()) => {
                    (Kind::Late, record.at)
                }
                (Some(revision), _) => (Kind::Superseded, revision.at),
                (None, Some(kept)) => {
                    self.conflicts
                        .extend((is_deletion || record.differs_from(kept)).then_some(record.number));
                    (Kind::Duplicate, wait_end)
                }
                _ if is_deletion => (Kind::Superseded, wait_end),
                _ => {
                    admitted.push(record);
                    continue;
                }
            };
            self.add(kind, None, &[record], Some(time));
        }
        admitted
    }

    /// `lag` is `None` if an earlier rule can hold this one back for any time.
    fn add_groups(&mut self, rule: &Rule, records: &[&Record], lag: Option<i64>) {
        for members in rule.groups(records) {
            let has_both_sides = members.iter().any(|member| member.side != members[0].side);
            let kind = match difference(members.iter().copied()).abs() <= rule.tolerance {
                true if members.len() > 1 => Kind::Balanced,
                false if has_both_sides && !rule.requires_amount => Kind::Unbalanced,
                _ => continue,
            };
            self.add(kind, Some(rule), &members, lag.map(|lag| members[0].at + rule.window.1 + lag));
        }
    }

    fn add_pairs(&mut self, rule: &Rule, records: &[&Record], lag: Option<i64>) {
        let pairs = rule
            .choose
            .map_or_else(|| rule.pairs_in_turn(records), |choose| rule.chosen_pairs(choose, records));
        if rule.choose == Some(Choose::Only) {
            self.ambiguous
                .extend(rule.possible_pairs(records).as_flattened().iter().map(|&each| records[each].number));
        }
        let is_latest = rule.cardinality == Cardinality::Latest;
        for &[left, right] in &pairs {
            let is_newer = |other: &[usize; 2]| {
                other[0] == left && (records[other[1]].time, other[1]) > (records[right].time, right)
            };
            let is_superseded = is_latest && pairs.iter().any(is_newer);
            let [left, right] = [records[left], records[right]];
            if is_superseded {
                self.add(Kind::Superseded, None, &[right], None);
                continue;
            }
            let disagrees = rule.compares_amount && !rule.amounts_agree(left, right);
            let time =
                lag.filter(|_| rule.choose.is_none() && !is_latest).map(|lag| left.at.max(right.at) + lag);
            self.add(
                if disagrees { Kind::Mismatched } else { Kind::Matched },
                Some(rule),
                &[left, right],
                time,
            );
        }
    }
}

/// `records` are those of both sides, in the order in which they take effect.
pub fn reconcile(settings: &Settings, records: &[Record]) -> Outcome {
    let mut outcome = Outcome::default();
    let mut remaining = outcome.admit(settings, records);
    for (index, rule) in settings.rules.iter().enumerate() {
        let lag =
            (!settings.rules[..index].iter().any(Rule::can_outlast_window)).then(|| settings.lag(index));
        let taking_part = Vec::from_iter(remaining.iter().copied().filter(|record| rule.applies_to(record)));
        match rule.cardinality {
            Cardinality::Group => outcome.add_groups(rule, &taking_part, lag),
            _ => outcome.add_pairs(rule, &taking_part, lag),
        }
        remaining.retain(|record| {
            outcome.findings.iter().all(|(finding, _)| !finding.records.contains(&record.number))
        });
    }
    for record in remaining {
        outcome.add([Kind::Pending, Kind::Orphaned][record.side], None, &[record], None);
    }
    outcome
}
