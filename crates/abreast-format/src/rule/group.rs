//! Adds up the members of a group, and decides what becomes of it.

use abreast_core::join::chain::GroupVerdict;
use abreast_core::{Amount, Side, Sides, Timestamp};

use super::RuleReader;
use crate::compare::{RecordRef, Tolerance, field_label};
use crate::decimal::Decimal;
use crate::json::Object;
use crate::money::{AmountValue, currency_name, read_amount};
use crate::number::Currency;
use crate::record_fields::RecordFields;
use crate::text::key_fields;
use crate::time::display_time;

/// A field whose sums are compared.
#[derive(Clone, Debug)]
pub struct SummedField {
    /// Each side's name for the field.
    pub names: Sides<String>,
    /// Whether `--require` names it, and not only `--compare`.
    pub is_required: bool,
    /// The sums agree if any of these covers them.
    pub tolerances: Vec<Tolerance>,
}

/// What the row of a group's total says.
#[derive(Clone, Debug, Default)]
pub struct GroupTotal {
    /// A text that no other group of the join has.
    pub id: String,
    /// The key, with commas between its fields.
    pub key: String,
    /// The whole key, normalized as its members' keys are.
    pub normalized_key: Vec<u8>,
    /// The value of `--currency`. It is empty without that flag.
    pub currency: String,
    /// How many members each side has.
    pub records: Sides<u64>,
    /// Each side's sum of the first summed field.
    pub first_sums: Sides<Amount>,
    /// The sums of all the summed fields, as a JSON array.
    pub fields_json: String,
}

impl GroupTotal {
    /// Right − left, of the first summed field.
    pub fn first_difference(&self) -> Amount {
        self.first_sums[Side::Right] - self.first_sums[Side::Left]
    }
}

/// The sums of one field so far.
#[derive(Clone, Copy, Default)]
struct FieldSums {
    sums: Sides<Amount>,
    /// The currency that the values name, as `$12.40` does, if any names one.
    currency: Option<Currency>,
    /// Whether two values name currencies that cannot be the same.
    has_mixed_currencies: bool,
}

impl FieldSums {
    fn add(&mut self, side: Side, value: AmountValue) {
        let AmountValue::Amount(amount, named) = value else { return };
        self.sums[side] += amount;
        if let Some(named) = named {
            let common = self.currency.map_or(Some(named), |currency| currency.narrowed_by(named));
            self.has_mixed_currencies |= common.is_none();
            self.currency = common;
        }
    }

    fn agree(&self, tolerances: &[Tolerance]) -> bool {
        let is_tolerated = || {
            let [left, right] = Side::BOTH.map(|side| self.sums[side].to_string());
            let decimals = Decimal::parse(left.as_bytes()).zip(Decimal::parse(right.as_bytes()));
            decimals
                .is_some_and(|(left, right)| tolerances.iter().any(|tolerance| tolerance.covers(left, right)))
        };
        !self.has_mixed_currencies && (self.sums[Side::Left] == self.sums[Side::Right] || is_tolerated())
    }

    fn to_json(self, field: &SummedField) -> String {
        let mut json = Object::new();
        json.string("field", &field_label(Sides::from_fn(|side| &*field.names[side])));
        for side in Side::BOTH {
            json.raw(side.name(), self.sums[side]);
        }
        json.raw("difference", self.sums[Side::Right] - self.sums[Side::Left]);
        if self.has_mixed_currencies {
            json.raw("mixed_currencies", true);
        }
        json.finish()
    }
}

/// A group that has closed, with its sums.
pub struct ClosedGroup {
    /// What becomes of the group.
    pub verdict: GroupVerdict,
    key: Vec<u8>,
    records: Sides<u64>,
    sums: Vec<FieldSums>,
}

impl RuleReader {
    /// Adds up the members of a group, and compares its sums.
    pub fn close_group<'a>(&mut self, members: impl Iterator<Item = (Side, RecordRef<'a>)>) -> ClosedGroup {
        let mut sums = vec![FieldSums::default(); self.fields.summed.len()];
        let mut records = Sides::new(0, 0);
        for (side, member) in members {
            let member = RecordFields::of(member);
            self.read(side, &member);
            records[side] += 1;
            for (sums, &cell) in sums.iter_mut().zip(self.cells(side).summed) {
                sums.add(side, read_amount(&member, cell, &self.fields.sameness));
            }
        }
        let fields = self.fields.summed.iter().zip(&sums);
        let mut disagreeing = fields.filter(|(field, sums)| !sums.agree(&field.tolerances)).peekable();
        let verdict = if disagreeing.peek().is_none() {
            if records.iter().sum::<u64>() > 1 { GroupVerdict::Balanced } else { GroupVerdict::Dissolved }
        } else if records.iter().all(|&count| count > 0) && disagreeing.all(|(field, _)| !field.is_required) {
            GroupVerdict::Unbalanced
        } else {
            GroupVerdict::Dissolved
        };
        ClosedGroup { verdict, key: self.key.clone(), records, sums }
    }

    /// Describes a group of the rule with this index, which its first member opened at the effective time `opened_at`.
    pub fn total_of(&self, group: &ClosedGroup, rule: usize, opened_at: Timestamp) -> GroupTotal {
        let mut key = Vec::from_iter(key_fields(&group.key).map(String::from_utf8_lossy));
        // A key has one group open at a time, so these three parts set a group apart wherever it is worked out.
        let escaped_key =
            Vec::from_iter(key.iter().map(|field| field.replace('\\', r"\\").replace(',', r"\,")));
        let id = format!("{}/{}/{}", rule + 1, escaped_key.join(","), display_time(opened_at));
        let mut currency = String::new();
        if let Some(in_key) = self.fields.currency_in_key {
            currency = currency_name(key[in_key.index].as_bytes(), &self.fields.sameness);
            if !in_key.is_named {
                key.remove(in_key.index);
            }
        }
        let fields = Vec::from_iter(
            group.sums.iter().zip(&self.fields.summed).map(|(sums, field)| sums.to_json(field)),
        );
        GroupTotal {
            id,
            key: key.join(", "),
            normalized_key: group.key.clone(),
            currency,
            records: group.records,
            first_sums: group.sums[0].sums,
            fields_json: format!("[{}]", fields.join(",")),
        }
    }
}
