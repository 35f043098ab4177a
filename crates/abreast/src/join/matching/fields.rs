//! The fields that a job reads from each side, and what is done to a record before its fields are read.

use abreast_core::Side;
use abreast_format::compare::Comparison;
use abreast_format::join::{FieldRole, JoinFields};
use abreast_format::prepare::SidePreparation;
use abreast_format::{ContentHasher, Expression, TextEquality};

use super::{Matching, Rule};
use crate::base::error::Result;
use crate::join::job::{JoinJob, JoinSide};
use crate::source::NamedField;

impl Rule {
    fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.fields.required.iter().chain(&self.fields.compared)
    }

    /// Each field that the rule names on a side, with the flag that names it.
    fn named_fields(&self, side: Side) -> Vec<(&'static str, &String)> {
        let own = &self.fields.sides[side];
        let mut named = Vec::from_iter(own.key.iter().map(|name| ("--key", name)));
        named.extend(own.filters.iter().map(|(name, _)| ("--where", name)));
        for (flag, fields) in [("--require", &self.require[side]), ("--compare", &self.compare[side])] {
            named.extend(fields.iter().map(|name| (flag, name)));
            // A tolerance may name `price.net` while `--compare` names `price`. Both must then be in the records.
            let is_inside =
                |path: &&String| fields.iter().any(|field| path.starts_with(&format!("{field}.")));
            let nested = self.comparisons().flat_map(Comparison::special_fields).filter(is_inside);
            named.extend(nested.map(|path| (flag, path)));
        }
        named
    }
}

impl Matching {
    /// The fields that a side's records are checked for, apart from the inputs of expressions. They are in the order of
    /// the [`join_fields`](Self::join_fields).
    pub fn named_fields(&self, job: &JoinJob, side: Side) -> Vec<NamedField> {
        let parsed = self.parsed_fields(job, side);
        let mut named = Vec::new();
        for (index, name) in parsed.names().iter().enumerate() {
            let role = parsed.role(index);
            let flag = match role {
                FieldRole::Key if job.sides[side].currency.as_ref() == Some(name) => "--currency",
                FieldRole::Key => "--key",
                FieldRole::Time => "--time",
                FieldRole::Id => "--id",
                FieldRole::Filter | FieldRole::Compare => side.order("--left-where", "--right-where").0,
            };
            // With named rules a record may lack a key, so the first records need not show its fields.
            let must_appear_early =
                role == FieldRole::Time || (role == FieldRole::Key && !self.has_named_rules);
            let rule = if flag == "--key" { self.rules[0].describe("key") } else { None };
            named.push(NamedField { name: name.clone(), flag, rule, must_appear_early });
        }
        let JoinSide { amount, currency, deleted, .. } = &job.sides[side];
        let mut add = |flag: &'static str, name: &String, rule: Option<String>| {
            if named.iter().all(|known| known.name != *name) {
                named.push(NamedField { name: name.clone(), flag, rule, must_appear_early: false });
            }
        };
        amount.iter().for_each(|name| add("--amount", name, None));
        currency.iter().for_each(|name| add("--currency", name, None));
        deleted.iter().for_each(|(name, _)| add("--deleted", name, None));
        for rule in &self.rules {
            for (flag, name) in rule.named_fields(side) {
                add(flag, name, rule.describe(flag.trim_start_matches('-')));
            }
        }
        named
    }

    /// Names the rule whose condition reads a field, if none of the job's own expressions does.
    pub fn rule_that_filters_by(&self, job: &JoinJob, side: Side, name: &String) -> Option<String> {
        let reads_it = |expression: &Expression| expression.fields().contains(name);
        let JoinSide { derived, conditions, .. } = &job.sides[side];
        if derived.iter().map(|(_, expression)| expression).chain(conditions).any(reads_it) {
            return None;
        }
        self.rules
            .iter()
            .find(|rule| rule.given.sides[side].conditions.iter().any(reads_it))?
            .describe("filter")
    }

    /// The fields whose values are taken as a record is parsed.
    fn parsed_fields(&self, job: &JoinJob, side: Side) -> JoinFields {
        let JoinSide { time, id, filters, .. } = &job.sides[side];
        JoinFields::new(&self.parsed_key[side], time, id, filters, &self.equality)
    }

    /// All the fields that parsing looks for in a side's records.
    pub fn join_fields(&self, job: &JoinJob, side: Side) -> JoinFields {
        let mut fields = self.parsed_fields(job, side);
        let named = self.named_fields(job, side);
        let read_later = &named[fields.names().len()..];
        fields = fields.with_compared(read_later.iter().map(|field| &field.name));
        if self.has_named_rules {
            fields = fields.keeping_empty_keys();
        }
        if self.has_revisions {
            fields = fields.with_revisions();
        }
        if self.money.is_some() { fields.keeping_filtered() } else { fields }
    }

    /// What is done to a side's records before the join looks at them.
    pub fn preparation(&self, job: &JoinJob, side: Side) -> Result<SidePreparation> {
        let conditions = self.rules.iter().flat_map(|rule| &rule.derived_conditions[side]);
        let derived = Vec::from_iter(job.sides[side].derived.iter().chain(conditions).cloned());
        let mut preparation = preparation_deriving(job, side, &derived, &self.equality)?;
        if let Some(money) = &self.money {
            preparation = preparation.with_amount(&money.amount[side]);
        }
        for rule in &self.rules {
            for summed in &rule.fields.summed {
                preparation = preparation.with_number_field(&summed.names[side], "--cardinality group");
            }
            for comparison in rule.comparisons() {
                preparation = preparation.with_comparison(comparison, side);
            }
        }
        Ok(preparation)
    }

    /// The fields in which a duplicate must equal the record that was kept, each with whether it is read as a number.
    /// If there are none, all fields count.
    pub fn conflict_fields(&self, side: Side) -> Vec<(String, bool)> {
        let mut fields: Vec<(String, bool)> = Vec::new();
        let mut add =
            |name: &String, is_number: bool| match fields.iter_mut().find(|(known, _)| known == name) {
                Some((_, known_as_number)) => *known_as_number |= is_number,
                None => fields.push((name.clone(), is_number)),
            };
        if let Some(money) = &self.money {
            add(&money.amount[side], true);
            // The same figure in another currency is another amount.
            money.currency.iter().for_each(|currency| add(&currency[side], false));
        }
        for rule in &self.rules {
            for name in rule.require[side].iter().chain(&rule.compare[side]) {
                add(
                    name,
                    !rule.fields.summed.is_empty()
                        || rule.comparisons().any(|each| each.is_special(name, side)),
                );
            }
        }
        fields
    }

    pub fn content_hasher(&self, side: Side) -> ContentHasher {
        let hasher = ContentHasher::new(self.conflict_fields(side), &self.equality);
        match self.money.as_ref().and_then(|money| money.currency.as_ref()) {
            Some(currency) if self.equality.ignore_case => hasher.ignoring_case_of(&currency[side]),
            _ => hasher,
        }
    }
}

/// What is done to a side's records, apart from what comparing them needs.
pub(crate) fn preparation_deriving(
    job: &JoinJob,
    side: Side,
    derived: &[(String, Expression)],
    equality: &TextEquality,
) -> Result<SidePreparation> {
    let JoinSide { input, conditions, filters, valid_times, timezone, .. } = &job.sides[side];
    let bounds = valid_times.as_ref().map(|valid| valid.bounds(timezone.as_ref())).transpose()?;
    Ok(SidePreparation::new(derived, conditions, equality)?
        .with_filter(filters)
        .with_postgres_text(input.may_have_postgres_text(&job.sides[side.other()].input))
        .with_change_events(input.envelope.is_some())
        .with_valid_times(bounds))
}
