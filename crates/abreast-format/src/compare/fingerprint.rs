//! Hashes a record's value so that equal records agree. Whatever the comparison might let pass, such as
//! the spelling of a number or a field with a tolerance, is left out of the hash.

use std::hash::Hash;

use abreast_core::Side;
use abreast_core::diff::Fingerprint;

use super::{Comparison, Named, Record, Values, is_container, is_within};
use crate::cell::{Cell, Form};
use crate::decimal::Decimal;
use crate::scan::{all_fields, last_of_each_name, named_fields, nested_fields};
use crate::text::trim;
use crate::time::calendar_instant;
use crate::{Hasher, Types};

impl Comparison {
    /// `may_have_types` says whether any record of either side may have [`Types`].
    pub fn fingerprint(
        &self,
        side: Side,
        record: Record<'_>,
        hasher: &Hasher,
        may_have_types: bool,
    ) -> Fingerprint {
        let (syntax, text) = (&record.layout.syntax, record.text);
        let mut sum =
            Sum { comparison: self, side, record, hasher, may_have_types, print: Fingerprint::default() };
        match &self.values {
            Values::Listed(names) => {
                for (nth, cell) in named_fields(syntax, text, &names[side]).into_iter().enumerate() {
                    let has_tolerance = |names: &Vec<String>| {
                        self.tolerances.iter().any(|(name, _)| is_within(name, &names[nth]))
                    };
                    if !names.iter().any(has_tolerance) {
                        sum.value(nth as u64, names[side][nth].as_bytes(), cell, text);
                    }
                }
            }
            Values::AllBut(_) if syntax.table().is_some() => {
                sum.members(0, None, all_fields(syntax, text), text)
            }
            Values::AllBut(_) => sum.members(0, None, last_of_each_name(all_fields(syntax, text)), text),
        }
        sum.print
    }
}

/// The sum of a hash for each value, which does not depend on their order.
struct Sum<'a> {
    comparison: &'a Comparison,
    side: Side,
    record: Record<'a>,
    hasher: &'a Hasher,
    may_have_types: bool,
    print: Fingerprint,
}

impl Sum<'_> {
    fn members(&mut self, label: u64, parent: Option<&[u8]>, fields: Vec<Named<'_>>, bytes: &[u8]) {
        for (name, cell) in fields {
            let nested = parent.map(|parent| [parent, b".", &name].concat());
            let path = nested.as_deref().unwrap_or(&name);
            let has_tolerance = |(name, _): &(String, _)| lower_case(name.as_bytes()).eq(lower_case(path));
            if !self.comparison.leaves_out(self.side, &self.record.layout.syntax, path)
                && !self.comparison.tolerances.iter().any(has_tolerance)
            {
                let label = lower_case(&name)
                    .fold(!label, |label, byte| (label ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3));
                self.value(label, path, cell, bytes);
            }
        }
    }

    fn value(&mut self, label: u64, path: &[u8], cell: Cell, bytes: &[u8]) {
        let untrimmed = cell.text(bytes);
        let text = trim(&untrimmed);
        let spelled = if self.comparison.exact { &untrimmed[..] } else { text };
        if cell.form != Form::Absent && !cell.is_nested() {
            let spelling = (label, cell.kind() as u8, self.record.layout.types == Types::None, spelled);
            self.print.spelling = self.print.spelling.wrapping_add(self.hasher.hash_widely(spelling));
        }
        if text.is_empty() || self.comparison.sameness.is_null(text) {
            return;
        }
        if matches!(text[0], b'{' | b'[') && is_container(text) {
            return self.members(label, Some(path), last_of_each_name(nested_fields(text, 0)), text);
        }
        let number = Decimal::parse(text);
        // A number may be a compact date, however it is spelled.
        let instant = match number {
            _ if !self.may_have_types => None,
            Some(number) if !matches!(number.magnitude(), 8 | 14) => None,
            Some(number) => number.plain().and_then(|plain| calendar_instant(plain.as_bytes())),
            None => calendar_instant(text),
        };
        match (instant, number) {
            (Some(instant), _) => self.add(label, instant.as_nanosecond()),
            (None, Some(number)) => self.add(label, number),
            (None, None) => self.add(label, text),
        }
    }

    fn add(&mut self, label: u64, value: impl Hash) {
        self.print.value = self.print.value.wrapping_add(self.hasher.hash_widely((label, value)));
    }
}

fn lower_case(name: &[u8]) -> impl Iterator<Item = u8> + '_ {
    let (ascii, other) = if name.is_ascii() {
        (name, String::new())
    } else {
        (&[][..], String::from_utf8_lossy(name).to_lowercase())
    };
    ascii.iter().map(u8::to_ascii_lowercase).chain(other.into_bytes())
}
