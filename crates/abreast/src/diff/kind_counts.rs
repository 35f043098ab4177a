//! Counts for each kind of difference, and for each reason to set a record aside.
//!
//! Checkpoints and snapshots store both as JSON objects with a member for each kind, so adding a kind needs no new
//! state format. A missing member counts as 0, and an unknown member is an error. The arrays of state formats 1
//! and 2 are read too.

use std::collections::BTreeMap;

use abreast_core::diff::{Reason, SetAsideReason};
use abreast_core::{Side, Sides};
use serde::{Deserialize, Serialize};

/// How many records of each side were set aside, for each [`SetAsideReason`].
///
/// State formats 1 and 2 store an array, which serde reads into these fields in the order of their declaration.
/// A field for another reason must therefore go at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SetAsideCounts {
    pub duplicate: Sides<u64>,
    pub skipped: Sides<u64>,
    pub superseded: Sides<u64>,
    pub deleted: Sides<u64>,
}

impl SetAsideCounts {
    pub fn add(&mut self, reason: SetAsideReason, side: Side, records: u64) {
        let counts = match reason {
            SetAsideReason::Duplicate => &mut self.duplicate,
            SetAsideReason::Skipped => &mut self.skipped,
            SetAsideReason::Superseded => &mut self.superseded,
            SetAsideReason::Deleted => &mut self.deleted,
        };
        counts[side] += records;
    }

    pub fn merge(&mut self, other: &SetAsideCounts) {
        let SetAsideCounts { duplicate, skipped, superseded, deleted } = other;
        for side in Side::BOTH {
            self.duplicate[side] += duplicate[side];
            self.skipped[side] += skipped[side];
            self.superseded[side] += superseded[side];
            self.deleted[side] += deleted[side];
        }
    }
}

/// How many differences there are of each kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredDifferenceCounts")]
pub(super) struct DifferenceCounts(BTreeMap<Reason, u64>);

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredDifferenceCounts {
    Object(BTreeMap<Reason, u64>),
    /// The form of state formats 1 and 2.
    Array(Vec<(Reason, u64)>),
}

impl From<StoredDifferenceCounts> for DifferenceCounts {
    fn from(stored: StoredDifferenceCounts) -> Self {
        match stored {
            StoredDifferenceCounts::Object(counts) => DifferenceCounts(counts),
            StoredDifferenceCounts::Array(pairs) => DifferenceCounts(pairs.into_iter().collect()),
        }
    }
}

impl DifferenceCounts {
    pub fn get(&self, kind: Reason) -> u64 {
        self.0.get(&kind).copied().unwrap_or(0)
    }

    pub fn add(&mut self, kind: Reason, count: u64) {
        *self.0.entry(kind).or_default() += count;
    }

    pub fn merge(&mut self, other: &DifferenceCounts) {
        for (&kind, &count) in &other.0 {
            self.add(kind, count);
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Each of these kinds with its count, even if that is 0.
    pub fn of_kinds(&self, kinds: &[Reason]) -> Vec<(Reason, u64)> {
        kinds.iter().map(|&kind| (kind, self.get(kind))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_str, to_string};

    use super::*;

    #[test]
    fn the_set_aside_array_of_formats_1_and_2_is_read_and_stored_again_by_name() {
        let counts: SetAsideCounts = from_str("[[1,2],[3,4],[5,6],[7,8]]").unwrap();
        let by_name = r#"{"duplicate":[1,2],"skipped":[3,4],"superseded":[5,6],"deleted":[7,8]}"#;
        assert_eq!(to_string(&counts).unwrap(), by_name);
        assert_eq!(from_str::<SetAsideCounts>(by_name).unwrap(), counts);
    }

    #[test]
    fn the_difference_array_of_formats_1_and_2_is_read_and_stored_again_by_name() {
        let array = r#"[["only-left",1],["only-right",2],["changed",3],["moved",4]]"#;
        let by_name = r#"{"only-left":1,"only-right":2,"changed":3,"moved":4}"#;
        let expected =
            [(Reason::OnlyLeft, 1), (Reason::OnlyRight, 2), (Reason::Changed, 3), (Reason::Moved, 4)];
        for stored in [array, by_name] {
            let counts: DifferenceCounts = from_str(stored).unwrap();
            assert_eq!(counts.of_kinds(Reason::KINDS), expected);
            assert_eq!(to_string(&counts).unwrap(), by_name);
        }
    }

    #[test]
    fn a_missing_name_counts_as_zero() {
        let mut expected = SetAsideCounts::default();
        expected.add(SetAsideReason::Superseded, Side::Right, 6);
        assert_eq!(from_str::<SetAsideCounts>(r#"{"superseded":[0,6]}"#).unwrap(), expected);

        let mut differences: DifferenceCounts = from_str(r#"{"moved":4}"#).unwrap();
        differences.merge(&from_str(r#"{"only-left":1,"moved":1}"#).unwrap());
        assert_eq!(
            differences.of_kinds(Reason::KINDS),
            [(Reason::OnlyLeft, 1), (Reason::OnlyRight, 0), (Reason::Changed, 0), (Reason::Moved, 5)]
        );
    }

    #[test]
    fn an_unknown_name_is_an_error() {
        assert!(from_str::<SetAsideCounts>(r#"{"unheard-of":[0,1]}"#).is_err());
        assert!(from_str::<DifferenceCounts>(r#"{"unheard-of":1}"#).is_err());
    }
}
