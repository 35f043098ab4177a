//! Reads what one rule of a join needs from the fields of its records: whether a record takes part, its key, whether
//! two records agree, and the sums of a group.

mod group;
mod requirement;

use abreast_core::join::chain::{MadeKey, RuleKey};
use abreast_core::{Side, Sides};

pub use group::{ClosedGroup, GroupTotal, SummedField};
use requirement::RequirementReader;

use crate::cell::{Cell, CellForm};
use crate::compare::{Comparison, FieldDifference, PairComparer, RecordRef};
use crate::filter::{RecordFilter, RecordMarker};
use crate::keys::has_empty_field;
use crate::money::{currency_name, read_amount};
use crate::record_fields::{FieldFinder, RecordFields};
use crate::text::{FIELD_SEPARATOR, key_fields};
use crate::{KeyHasher, TextEquality};

/// The fields that a rule names on one side.
#[derive(Clone, Debug, Default)]
pub struct RuleSideFields {
    /// The fields of the key.
    pub key: Vec<String>,
    /// The fields and values of the rule's own `where`.
    pub filters: Vec<(String, String)>,
    /// The derived fields that must be true, one for each of the rule's own conditions.
    pub conditions: Vec<String>,
}

/// The fields that a rule names, and how it compares them.
#[derive(Clone, Debug, Default)]
pub struct RuleFields {
    /// What it names on each side.
    pub sides: Sides<RuleSideFields>,
    /// Whether the rule's key is the one that records are given as they are parsed.
    pub has_parsed_key: bool,
    /// How candidates must agree, if the rule makes pairs.
    pub required: Option<Comparison>,
    /// How a pair is compared.
    pub compared: Option<Comparison>,
    /// The fields whose sums are compared. It is empty unless the rule makes groups.
    pub summed: Vec<SummedField>,
    /// The field of `--currency`, if candidates must have the same one.
    pub required_currency: Option<Sides<String>>,
    /// The field of `--currency`, if a pair must have the same one to agree.
    pub compared_currency: Option<Sides<String>>,
    /// In a rule that makes groups, which of the key's fields is that of `--currency`.
    pub currency_in_key: Option<KeyCurrency>,
    /// Which texts count as equal.
    pub sameness: TextEquality,
}

/// Where a group's key has its currency.
#[derive(Clone, Copy, Debug)]
pub struct KeyCurrency {
    /// The field's index in the key.
    pub index: usize,
    /// Whether the user has named the field in the key. If not, the group's row leaves it out of that.
    pub is_named: bool,
}

/// Why a record passes a rule by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bypass {
    /// It fails the rule's `where`.
    Where,
    /// It fails the rule's condition with this index.
    Condition(usize),
    /// The key field with this index is empty.
    EmptyKey(usize),
    /// The summed field with this index is not a number.
    NotSummable(usize),
}

/// The fields that are looked up in each record of one side, as one list.
#[derive(Clone, Debug)]
struct SideReader {
    /// The fields of the key, of `where`, of the conditions and of the sums, then any required currency, and then the
    /// field that orders candidates.
    names: Vec<String>,
    filter: RecordFilter,
    finder: FieldFinder,
}

/// The cells that a [`SideReader`] has found, by their purposes.
struct RuleCells<'a> {
    filter: &'a [Cell],
    conditions: &'a [Cell],
    summed: &'a [Cell],
    currency: &'a [Cell],
    ordering: &'a [Cell],
}

/// Applies one rule to the fields of records.
#[derive(Clone, Debug)]
pub struct RuleReader {
    fields: RuleFields,
    sides: Sides<SideReader>,
    /// Whether a record's parsed key is all that decides how it takes part.
    needs_only_parsed_key: bool,
    requirement: Option<RequirementReader>,
    comparer: Option<PairComparer>,
    currency_finders: Sides<FieldFinder>,
    hasher: KeyHasher,
    /// The key of the latest record that was looked at. It is a field so that its allocation is reused.
    key: Vec<u8>,
}

impl RuleReader {
    /// Creates a reader whose keys are hashed with `hasher`.
    pub fn new(fields: &RuleFields, hasher: &KeyHasher) -> Self {
        let requirement = fields.required.as_ref().map(RequirementReader::new);
        let sides = Sides::from_fn(|side| {
            let RuleSideFields { key, filters, conditions } = &fields.sides[side];
            let filter = RecordFilter::new(filters, &fields.sameness);
            let mut names = [&key[..], &filter.names, conditions].concat();
            names.extend(fields.summed.iter().map(|summed| summed.names[side].clone()));
            names.extend(fields.required_currency.as_ref().map(|currency| currency[side].clone()));
            names.extend(requirement.as_ref().and_then(|requirement| requirement.ordering_field(side)));
            SideReader { names, filter, finder: FieldFinder::default() }
        });
        let reads_only_key = Side::BOTH.into_iter().all(|side| sides[side].names == fields.sides[side].key);
        RuleReader {
            needs_only_parsed_key: fields.has_parsed_key && reads_only_key && requirement.is_none(),
            fields: fields.clone(),
            sides,
            requirement,
            comparer: fields.compared.clone().map(PairComparer::new),
            currency_finders: Sides::default(),
            hasher: hasher.clone(),
            key: Vec::new(),
        }
    }

    /// Returns the fields that the rule names.
    pub fn fields(&self) -> &RuleFields {
        &self.fields
    }

    /// Returns a record's key under the rule. `parsed_key` is the one that the record was given as it was parsed.
    #[inline(always)]
    pub fn rule_key<'a>(
        &mut self,
        side: Side,
        parsed_key: &[u8],
        record: impl FnOnce() -> RecordRef<'a>,
    ) -> RuleKey {
        if !self.needs_only_parsed_key {
            self.make_key(side, record())
        } else if has_empty_field(parsed_key, self.fields.sides[side].key.len()) {
            RuleKey::None
        } else {
            RuleKey::Own
        }
    }

    #[inline(never)]
    fn make_key(&mut self, side: Side, record: RecordRef<'_>) -> RuleKey {
        let fields = RecordFields::of(record);
        if self.find_bypass(side, &fields).is_some() {
            return RuleKey::None;
        }
        if self.requirement.is_none() && self.fields.has_parsed_key {
            return RuleKey::Own;
        }
        let mut key = std::mem::take(&mut self.key);
        let requirement = self.requirement.as_ref().map(|requirement| {
            let (cells, sameness) = (self.cells(side), &self.fields.sameness);
            key.push(FIELD_SEPARATOR);
            sameness.append_key(&mut key, &fields.bytes, cells.currency, sameness.ignore_case);
            requirement.append_class(&mut key, side, record, &self.hasher);
            requirement.requirement(&fields, cells.ordering.first().copied())
        });
        let made = MadeKey { hash: self.hasher.hash(&key), bytes: key[..].into(), requirement };
        self.key = key;
        RuleKey::Made(Box::new(made))
    }

    /// Returns the normalized text of a record's key fields, or why the record passes the rule by.
    pub fn key(&mut self, side: Side, record: RecordRef<'_>) -> Result<Vec<u8>, Bypass> {
        self.find_bypass(side, &RecordFields::of(record)).map_or_else(|| Ok(self.key.clone()), Err)
    }

    /// Returns the normalized text of a record's key fields, even if the record passes the rule by.
    pub fn key_text(&mut self, side: Side, record: RecordRef<'_>) -> Vec<u8> {
        self.read(side, &RecordFields::of(record));
        self.key.clone()
    }

    /// Finds a record's [cells](Self::cells) and its key.
    fn read(&mut self, side: Side, record: &RecordFields<'_>) {
        let SideReader { names, finder, .. } = &mut self.sides[side];
        finder.find(record, names);
        let sameness = &self.fields.sameness;
        let key_cells = &finder.cells[..self.fields.sides[side].key.len()];
        self.key.clear();
        sameness.append_key(&mut self.key, &record.bytes, key_cells, sameness.ignore_case);
    }

    /// [Reads](Self::read) a record, and returns why it passes the rule by, if it does.
    fn find_bypass(&mut self, side: Side, record: &RecordFields<'_>) -> Option<Bypass> {
        self.read(side, record);
        let (cells, sameness) = (self.cells(side), &self.fields.sameness);
        let bytes = &*record.bytes;
        if !self.sides[side].filter.accepts(cells.filter.iter().map(|cell| cell.text(bytes)), sameness) {
            return Some(Bypass::Where);
        }
        let is_true = |cell: &Cell| cell.form == CellForm::Bool && cell.range.slice(bytes) == b"true";
        if let Some(condition) = cells.conditions.iter().position(|cell| !is_true(cell)) {
            return Some(Bypass::Condition(condition));
        }
        if let Some(field) = key_fields(&self.key).position(<[u8]>::is_empty) {
            return Some(Bypass::EmptyKey(field));
        }
        let is_unusable = |&cell: &Cell| read_amount(record, cell, sameness).amount().is_none();
        cells.summed.iter().position(is_unusable).map(Bypass::NotSummable)
    }

    /// The cells of the latest record of a side that was looked at.
    fn cells(&self, side: Side) -> RuleCells<'_> {
        let (reader, own) = (&self.sides[side], &self.fields.sides[side]);
        let rest = &reader.finder.cells[own.key.len()..];
        let (filter, rest) = rest.split_at(reader.filter.names.len());
        let (conditions, rest) = rest.split_at(own.conditions.len());
        let (summed, rest) = rest.split_at(self.fields.summed.len());
        let (currency, ordering) = rest.split_at(usize::from(self.fields.required_currency.is_some()));
        RuleCells { filter, conditions, summed, currency, ordering }
    }

    /// Whether two records with the same [key](Self::rule_key) agree in the required fields.
    pub fn meets_requirement(&mut self, pair: Sides<RecordRef<'_>>) -> bool {
        self.requirement.as_mut().is_none_or(|requirement| requirement.comparer.are_equal(pair))
    }

    /// Returns the required fields in which two records differ.
    pub fn unmet_requirements(&mut self, pair: Sides<RecordRef<'_>>) -> Vec<FieldDifference> {
        let Some(requirement) = &mut self.requirement else { return Vec::new() };
        let differences = requirement.comparer.differences(pair);
        self.with_currency_difference(differences, |fields| &fields.required_currency, pair)
    }

    /// Whether the rule compares the records of its pairs.
    #[inline(always)]
    pub fn compares(&self) -> bool {
        self.comparer.is_some()
    }

    /// Returns the compared fields in which a pair differs.
    pub fn differences(&mut self, pair: Sides<RecordRef<'_>>) -> Vec<FieldDifference> {
        let Some(comparer) = &mut self.comparer else { return Vec::new() };
        let differences = comparer.differences(pair);
        self.with_currency_difference(differences, |fields| &fields.compared_currency, pair)
    }

    /// Adds the currency to a pair's differences, if `currency_field` names one and the records differ in it.
    fn with_currency_difference(
        &mut self,
        mut differences: Vec<FieldDifference>,
        currency_field: impl FnOnce(&RuleFields) -> &Option<Sides<String>>,
        pair: Sides<RecordRef<'_>>,
    ) -> Vec<FieldDifference> {
        let Some(names) = currency_field(&self.fields) else { return differences };
        let records = pair.map(RecordFields::of);
        let [left, right] = Side::BOTH.map(|side| {
            let finder = &mut self.currency_finders[side];
            finder.find(&records[side], std::slice::from_ref(&names[side]));
            finder.cells[0].text(&records[side].bytes)
        });
        if left == right {
            return differences;
        }
        let [left, right] = [left, right].map(|text| currency_name(&text, &self.fields.sameness));
        if left != right {
            let names = Sides::from_fn(|side| &*names[side]);
            differences.push(FieldDifference::of_texts(names, Sides::new(&left, &right)));
        }
        differences
    }
}

/// Tests one record after another for the values of `--deleted`.
#[derive(Clone, Debug)]
pub struct DeletionTest {
    marker: RecordMarker,
    sameness: TextEquality,
    finder: FieldFinder,
}

impl DeletionTest {
    /// A record is a deletion if every field in `values` has one of the values given for it. Without any, none is.
    pub fn new(values: &[(String, String)], sameness: &TextEquality) -> Self {
        DeletionTest {
            marker: RecordMarker::new(values, sameness),
            sameness: sameness.clone(),
            finder: FieldFinder::default(),
        }
    }

    /// Takes a change event that deletes its row for a deletion too.
    pub fn add_deleted_rows(&mut self) {
        self.marker.mark_deleted_rows();
    }

    /// Whether the record is a deletion.
    pub fn matches(&mut self, record: RecordRef<'_>) -> bool {
        self.marker.marks_record(record, &mut self.finder, &self.sameness)
    }
}
