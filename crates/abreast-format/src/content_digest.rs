//! Hashes what a record says, so that a duplicate that says something else can be told from a mere repeat.
//!
//! The digest is a sum over the fields that have a value. So it does not depend on their order, on quotes and spaces, on
//! the case of their names, or on whether the record is CSV or JSON. Numbers count by their values.
//!
//! Checkpoints store digests. Any change to how they are made needs a new state format.

use std::borrow::Cow;

use abreast_core::ContentDigest;
use twox_hash::XxHash3_64;

use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::csv::RowReader;
use crate::expression::Exact;
use crate::json::Parser;
use crate::money::{AmountValue, currency_name, read_amount};
use crate::record_fields::{FieldFinder, RecordFields};
use crate::text::trim;
use crate::{CsvLayout, Syntax, TextEquality};

/// The multiplier of the 64-bit FNV-1a hash, with which field names are hashed.
const FNV_PRIME: u64 = 0x100_0000_01B3;

/// Makes the digests of one side's records.
#[derive(Clone, Debug, Default)]
pub struct ContentHasher {
    /// The fields that count. If it is empty, all of the record's own fields do.
    names: Vec<String>,
    /// For each of `names`, whether the field is read as a number however that is written.
    is_number: Vec<bool>,
    /// The index in `names` of a field whose case does not count.
    caseless: Option<usize>,
    /// The hashes of the paths of the fields that do not count among all fields.
    ignored_paths: Vec<u64>,
    sameness: TextEquality,
    finder: FieldFinder,
    /// The caller's number for the latest table's partition, and the hashes of that table's column names.
    column_hashes: Option<(usize, Vec<u64>)>,
    field_starts: Vec<u32>,
}

impl ContentHasher {
    /// Creates a hasher of the `fields`, or of all fields if there are none. Each comes with whether it is read as a
    /// number.
    pub fn new(fields: Vec<(String, bool)>, sameness: &TextEquality) -> Self {
        let (names, is_number) = fields.into_iter().unzip();
        ContentHasher { names, is_number, sameness: sameness.clone(), ..ContentHasher::default() }
    }

    /// Leaves these fields out, if all fields count.
    pub fn ignoring(mut self, paths: &[String]) -> Self {
        for path in paths {
            let nested = path.split('.').fold(0, |parent, name| hash_name(parent, name.as_bytes()));
            self.ignored_paths.extend([hash_name(0, path.as_bytes()), nested]);
        }
        self
    }

    /// Lets the case of one of the named fields not count.
    pub fn ignoring_case_of(self, name: &str) -> Self {
        ContentHasher { caseless: self.names.iter().position(|each| each == name), ..self }
    }

    /// Returns the digest of a record. All records with the same `partition` must have the same layout.
    pub fn digest(&mut self, partition: usize, record: RecordRef<'_>) -> ContentDigest {
        let record = RecordFields::of(record);
        ContentDigest::new(match &record.layout.syntax {
            _ if !self.names.is_empty() => self.hash_named(&record),
            Syntax::Csv(table) => self.hash_row(partition, table, record.own()),
            Syntax::Json(_) => self.hash_members(0, record.own(), 0),
        })
    }

    fn hash_named(&mut self, record: &RecordFields<'_>) -> u64 {
        self.finder.find(record, &self.names);
        let mut sum = 0_u64;
        for ((position, &cell), &is_number) in (1..).zip(&self.finder.cells).zip(&self.is_number) {
            let amount = is_number.then(|| read_amount(record, cell, &self.sameness));
            let hash = match amount {
                Some(AmountValue::Amount(amount, currency)) => {
                    let number = hash_text(position, amount.to_string().as_bytes());
                    currency.map_or(number, |currency| {
                        XxHash3_64::oneshot_with_seed(number, currency.codes().as_bytes())
                    })
                }
                _ if self.caseless == Some(position as usize - 1) => {
                    hash_text(position, currency_name(&cell.text(&record.bytes), &self.sameness).as_bytes())
                }
                _ => self.hash_value(position, cell, &record.bytes),
            };
            sum = sum.wrapping_add(hash);
        }
        sum
    }

    fn hash_row(&mut self, partition: usize, table: &CsvLayout, text: &[u8]) -> u64 {
        let column_hashes = match self.column_hashes.take() {
            Some((latest, hashes)) if latest == partition => hashes,
            _ => table.columns.iter().map(|name| hash_name(0, name.as_bytes())).collect(),
        };
        let mut rows = RowReader::reuse(std::mem::take(&mut self.field_starts), text, table);
        rows.next_row();
        let mut sum = 0_u64;
        for (column, &name_hash) in column_hashes.iter().enumerate() {
            sum = sum.wrapping_add(self.hash_value(name_hash, rows.cell(column), text));
        }
        self.field_starts = rows.into_buffer();
        self.column_hashes = Some((partition, column_hashes));
        sum
    }

    /// Hashes the members of the JSON object or array at `start`, whose own path has the hash `path_hash`.
    fn hash_members(&self, path_hash: u64, bytes: &[u8], start: u32) -> u64 {
        let mut sum = 0_u64;
        let parsed = Parser::new(bytes, start as usize, true).nested(|member| {
            let name_hash = hash_name(path_hash, &member.name.text(bytes));
            sum = sum.wrapping_add(self.hash_value(name_hash, member.value, bytes));
        });
        debug_assert!(parsed.is_ok(), "the record was checked when it was read");
        sum
    }

    #[inline]
    fn hash_value(&self, path_hash: u64, cell: Cell, bytes: &[u8]) -> u64 {
        if self.ignored_paths.contains(&path_hash) {
            return 0;
        }
        if cell.is_nested() {
            return self.hash_members(path_hash, bytes, cell.range.start);
        }
        let unescaped = cell.text(bytes);
        let text = trim(&unescaped);
        match cell.form {
            _ if text.is_empty() || self.sameness.is_null(text) => 0,
            CellForm::Number => hash_text(path_hash, &without_exponent(text)),
            _ => hash_text(path_hash, text),
        }
    }
}

fn hash_name(parent_hash: u64, name: &[u8]) -> u64 {
    let add_byte =
        |hash: u64, byte: &u8| (hash ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(FNV_PRIME);
    name.iter().fold(!parent_hash, add_byte)
}

/// Hashes a field's text, without the zeros at the end of a decimal fraction.
#[inline]
fn hash_text(path_hash: u64, mut text: &[u8]) -> u64 {
    if text.ends_with(b"0")
        && let Some(point) = text.iter().rposition(|byte| !byte.is_ascii_digit())
        && text[point] == b'.'
        && text[..point].iter().all(|&byte| byte.is_ascii_digit() || byte == b'-')
    {
        let last_kept = text.iter().rposition(|&byte| byte != b'0').unwrap_or(point);
        text = &text[..if last_kept == point { point } else { last_kept + 1 }];
    }
    XxHash3_64::oneshot_with_seed(path_hash, text)
}

/// Writes a JSON number such as `1e3` in full, if it has room for that.
fn without_exponent(number: &[u8]) -> Cow<'_, [u8]> {
    let has_exponent = number.iter().any(|byte| matches!(byte, b'e' | b'E'));
    match has_exponent.then(|| Exact::parse(number)).flatten() {
        Some(exact) => Cow::Owned(exact.to_string().into_bytes()),
        None => Cow::Borrowed(number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Framing, Layout, SourceTypes};

    fn digest(fields: &[(&str, bool)], header: Option<&str>, text: &str) -> ContentDigest {
        let table = |header: &str| CsvLayout {
            delimiter: b',',
            padded: false,
            columns: header.split(',').map(String::from).collect(),
            header: Vec::new(),
            guessed_titles: Vec::new(),
        };
        let syntax = header.map_or(Syntax::Json(Framing::Lines), |header| Syntax::Csv(table(header)));
        let layout = Layout { syntax, times: Default::default(), types: SourceTypes::None };
        let fields = fields.iter().map(|&(name, is_number)| (name.to_owned(), is_number)).collect();
        ContentHasher::new(fields, &TextEquality::default())
            .digest(0, RecordRef { layout: &layout, text: text.as_bytes() })
    }

    #[test]
    fn how_a_record_is_written_does_not_count() {
        let plain = digest(&[], Some("id,amount,memo"), "e1,100,");
        assert_eq!(digest(&[], Some("Amount,ID"), "\"100.00\", e1"), plain);
        assert_eq!(digest(&[], None, r#"{"memo":null, "amount":1e2, "id":"e\u0031"}"#), plain);
        let nested = digest(&[], None, r#"{"a":{"x":1,"y":[1,2]}}"#);
        assert_eq!(digest(&[], None, r#"{"a": {"y":[1, 2], "x":1.0}}"#), nested);
        assert_ne!(digest(&[], None, r#"{"a":{"x":1,"y":[2,1]}}"#), nested);
    }

    #[test]
    fn every_value_and_the_field_that_has_it_count() {
        let rows =
            ["e1,100,", "e1,10,", "e1,1000,", "e1,100.01,", "e1,0100,", "e1,,100", "100,e1,", "e1,100,x"];
        let digests = rows.map(|row| digest(&[], Some("id,amount,memo"), row));
        assert_eq!(std::collections::BTreeSet::from(digests).len(), rows.len());
    }

    #[test]
    fn only_the_named_fields_count_if_there_are_any() {
        let of_row = |row| digest(&[("amount", true)], Some("ts,amount"), row);
        assert_eq!(of_row("1,1250"), of_row("2,\"1,250.00\""));
        assert_ne!(of_row("1,1250"), of_row("1,1.250"));
        assert_ne!(of_row("1,€5"), of_row("1,$5"));
    }

    /// If this fails, a resumed state would take every repeat for a conflict.
    #[test]
    fn the_digests_are_those_that_states_have_stored() {
        assert_eq!(digest(&[], Some("id,amount"), "e1,12.50"), ContentDigest::new(9_023_152_620_435_693_409));
        assert_eq!(
            digest(&[("amount", true)], Some("id,amount"), "e1,€12.50"),
            ContentDigest::new(12_101_486_269_697_676_226)
        );
    }
}
