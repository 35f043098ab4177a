//! Indexes records by the fields of `--require`, so that a record's candidates are found without a scan of its key.
//!
//! The fields without a tolerance are hashed into the key. One field with a tolerance gives each record a number, by
//! which a key's records are ordered. Both only narrow the search: the comparison itself then decides.

use abreast_core::join::Requirement;
use abreast_core::{Side, Sides};

use crate::KeyHasher;
use crate::cell::Cell;
use crate::compare::{ComparedFields, Comparison, PairComparer, RecordRef, Tolerance, is_within};
use crate::number::WrittenNumber;
use crate::record_fields::RecordFields;
use crate::text::trim;
use crate::time::compared_times;

/// The range of agreeing values is widened by this share, which is far more than rounding to floats can move them.
const ROUNDING_SHARE: f64 = 1e-13;

/// The place in the order of the values that are neither numbers nor times, and so agree only with the same text.
const UNREADABLE: i64 = Requirement::UNORDERED + 1;

/// The field by which candidates are ordered.
#[derive(Clone, Debug)]
struct OrderingField {
    names: Sides<String>,
    tolerances: Vec<Tolerance>,
}

#[derive(Clone, Debug)]
pub(super) struct RequirementReader {
    pub comparer: PairComparer,
    ordering: Option<OrderingField>,
    /// Whether some required field has no tolerance.
    has_hashed_fields: bool,
}

impl RequirementReader {
    pub fn new(comparison: &Comparison) -> Self {
        // A number without a tolerance is ordered too, because its hash is the same for 1 as for 1,000.
        let ordering_name =
            comparison.tolerances.iter().map(|(name, _)| name).chain(&comparison.numeric).next();
        let ordering = ordering_name.map(|name| {
            let names = Sides::from_fn(|side| comparison.name_on_side(name, side));
            let is_own = |other: &str| names.iter().any(|own| own.eq_ignore_ascii_case(other));
            let tolerances = comparison.tolerances.iter().filter(|(other, _)| is_own(other));
            OrderingField { tolerances: tolerances.map(|(_, tolerance)| tolerance.clone()).collect(), names }
        });
        let has_hashed_fields = match &comparison.values {
            ComparedFields::Listed(names) => (0..names[Side::Left].len()).any(|nth| {
                let is_tolerated = |name: &str| names.iter().any(|listed| is_within(name, &listed[nth]));
                !comparison.tolerances.iter().any(|(name, _)| is_tolerated(name))
            }),
            ComparedFields::AllBut(_) => true,
        };
        RequirementReader { comparer: PairComparer::new(comparison.clone()), ordering, has_hashed_fields }
    }

    pub fn ordering_field(&self, side: Side) -> Option<String> {
        Some(self.ordering.as_ref()?.names[side].clone())
    }

    /// Appends bytes that are the same for all records that agree.
    pub fn append_class(&self, key: &mut Vec<u8>, side: Side, record: RecordRef<'_>, hasher: &KeyHasher) {
        if self.has_hashed_fields {
            key.extend(
                self.comparer.comparison().fingerprint(side, record, hasher, true).value.to_le_bytes(),
            );
        }
    }

    /// Where a record's candidates are in the order. `cell` has the record's [ordering field](Self::ordering_field).
    pub fn requirement(&self, record: &RecordFields<'_>, cell: Option<Cell>) -> Requirement {
        let only = |value| Requirement { value, agreeing_values: value..=value };
        let (Some(ordering), Some(cell)) = (&self.ordering, cell) else { return only(0) };
        let unescaped = cell.text(&record.bytes);
        let text = trim(&unescaped);
        let value = if self.comparer.comparison().sameness.is_null(text) {
            None
        } else if ordering.tolerances.iter().any(|tolerance| tolerance.as_span().is_some()) {
            match compared_times(text, &record.layout.times) {
                [day_first, month_first] if day_first == month_first => {
                    day_first.map(|time| time.as_nanos() as f64 / 1e9)
                }
                _ => {
                    return Requirement {
                        value: Requirement::UNORDERED,
                        agreeing_values: i64::MIN..=i64::MAX,
                    };
                }
            }
        } else {
            approximate_number(record, cell, text)
        };
        let Some(value) = value else { return only(UNREADABLE) };
        let tolerated =
            ordering.tolerances.iter().map(|tolerance| tolerance.margin_around(value)).fold(0.0, f64::max);
        let margin = tolerated + (tolerated * 1e3 + value.abs()) * ROUNDING_SHARE + f64::MIN_POSITIVE;
        Requirement {
            value: place_of(value),
            agreeing_values: place_of(value - margin)..=place_of(value + margin),
        }
    }
}

/// The nearest float to a number. One that is too large for a float gives the largest that there is.
fn approximate_number(record: &RecordFields<'_>, cell: Cell, text: &[u8]) -> Option<f64> {
    let number = WrittenNumber::parse(text)?;
    let is_typed = record.layout.is_typed_number(cell, &record.bytes);
    let plain = if is_typed { text.into() } else { number.plain(record.spelling.decimal_mark) };
    let value: f64 = str::from_utf8(&plain).ok()?.parse().ok()?;
    Some(value.clamp(f64::MIN, f64::MAX))
}

/// Maps floats to integers that are in the same order.
fn place_of(value: f64) -> i64 {
    let size = value.abs().to_bits() as i64;
    if value < 0.0 { -size } else { size }
}
