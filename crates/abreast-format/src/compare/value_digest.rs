//! Hashes the compared values of a record, so that the record need not be kept to recognise them later.
//!
//! Unlike a fingerprint, a digest tells apart all values that could compare differently, such as the texts `1.1` and
//! `1.10`. It is meant only for records of one side. Checkpoints store digests, so any change to how they are made needs
//! a new state format.

use abreast_core::Side;
use twox_hash::XxHash3_64;

use super::{CombinedComparison, ComparedFields, Comparison, RecordRef};
use crate::cell::{Cell, CellForm};
use crate::decimal::Decimal;
use crate::record_fields::RecordFields;
use crate::scan::{NamedCell, nested_fields};
use crate::text::trim;

impl CombinedComparison {
    /// Returns `None` if a field has a tolerance, since a digest cannot tell whether two values are near.
    pub(crate) fn value_digest(&self, side: Side, record: RecordRef<'_>) -> Option<u64> {
        if !self.given().tolerances.is_empty() {
            return None;
        }
        let record = &RecordFields::of(record);
        let digests = self.parts().map(|comparison| ValueHasher { comparison, side, record }.hash_record());
        // It is never 0, which stands for a key without a value.
        Some(
            digests
                .fold(0, |earlier, part| XxHash3_64::oneshot_with_seed(earlier, &part.to_le_bytes()))
                .max(1),
        )
    }
}

/// Sums one hash for each value, so that the order of the fields does not matter.
struct ValueHasher<'a> {
    comparison: &'a Comparison,
    side: Side,
    record: &'a RecordFields<'a>,
}

impl ValueHasher<'_> {
    fn hash_record(&self) -> u64 {
        let bytes = &self.record.bytes;
        match &self.comparison.values {
            ComparedFields::AllBut(_) => self.hash_members(&mut Vec::new(), self.record.all(), bytes),
            ComparedFields::Listed(names) => {
                let fields = names[self.side].iter().zip(self.record.named(&names[self.side]));
                let hashes =
                    fields.map(|(name, cell)| self.hash_value(&mut name.clone().into(), cell, bytes));
                hashes.fold(0, u64::wrapping_add)
            }
        }
    }

    /// `path` is that of the object which has the fields, with a dot at its end unless it is empty.
    fn hash_members(&self, path: &mut Vec<u8>, fields: Vec<NamedCell<'_>>, bytes: &[u8]) -> u64 {
        let parent_length = path.len();
        let mut sum = 0_u64;
        for (name, cell) in fields {
            path.truncate(parent_length);
            path.extend_from_slice(&name);
            if !self.comparison.leaves_out(self.side, &self.record.layout.syntax, path) {
                sum = sum.wrapping_add(self.hash_value(path, cell, bytes));
            }
        }
        sum
    }

    fn hash_value(&self, path: &mut Vec<u8>, cell: Cell, bytes: &[u8]) -> u64 {
        let seed = XxHash3_64::oneshot_with_seed(cell.kind() as u64, path);
        if cell.is_nested() {
            let members = nested_fields(bytes, cell.range.start);
            // An array's length counts, even if it ends with nulls.
            let length = if cell.form == CellForm::Array { members.len() as u64 } else { 0 };
            path.push(b'.');
            let shape = XxHash3_64::oneshot_with_seed(seed, &length.to_le_bytes());
            return shape.wrapping_add(self.hash_members(path, members, bytes));
        }
        let untrimmed = cell.text(bytes);
        let text = trim(&untrimmed);
        let is_number = || cell.form == CellForm::Number || self.is_named_as_number(path);
        match cell.form {
            CellForm::Absent => 0,
            _ if self.comparison.exact => XxHash3_64::oneshot_with_seed(seed, &untrimmed),
            _ if text.is_empty() || self.comparison.sameness.is_null(text) => 0,
            _ => match Decimal::parse(text).filter(|_| is_number()).and_then(Decimal::to_plain_string) {
                Some(plain) => XxHash3_64::oneshot_with_seed(seed, plain.as_bytes()),
                None => XxHash3_64::oneshot_with_seed(seed, text),
            },
        }
    }

    fn is_named_as_number(&self, path: &[u8]) -> bool {
        self.comparison.numeric.iter().any(|name| self.record.layout.syntax.refers_to(name, path))
    }
}
