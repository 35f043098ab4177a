//! A count for each kind of row, stored in a form that stays readable when a kind is added.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Kind;

/// The kinds of the array form, in order. Stored data depends on this list, so it must never change,
/// not even when a kind is added.
const ARRAY_ORDER: [Kind; 9] = [
    Kind::Matched,
    Kind::Pending,
    Kind::Orphaned,
    Kind::Corrected,
    Kind::Superseded,
    Kind::Duplicate,
    Kind::Late,
    Kind::Rejected,
    Kind::Mismatched,
];

/// The array form: one count for each kind of [`ARRAY_ORDER`].
type CountArray = [u64; ARRAY_ORDER.len()];

/// How many rows were written, indexed by [`Kind`].
///
/// In a human-readable format such as JSON, it is serialised as a map from each kind's name to its count:
/// `{"matched":2,"mismatched":0,…}`. On reading, a missing name counts as 0, and an unknown name is an
/// error. The array of counts that older checkpoints have is read too.
///
/// In a binary format such as postcard, it is always that array, because such a format cannot tell an
/// array from a map. Serialising fails if a kind that the array lacks has any rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts([u64; Kind::ALL.len()]);

impl RowCounts {
    fn from_array(array: CountArray) -> Self {
        let mut counts = RowCounts::default();
        for (kind, count) in ARRAY_ORDER.into_iter().zip(array) {
            counts[kind] = count;
        }
        counts
    }
}

impl Index<Kind> for RowCounts {
    type Output = u64;

    fn index(&self, kind: Kind) -> &u64 {
        &self.0[kind as usize]
    }
}

impl IndexMut<Kind> for RowCounts {
    #[inline]
    fn index_mut(&mut self, kind: Kind) -> &mut u64 {
        &mut self.0[kind as usize]
    }
}

impl Serialize for RowCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            let mut map = serializer.serialize_map(Some(Kind::ALL.len()))?;
            for &kind in Kind::ALL {
                map.serialize_entry(kind.name(), &self[kind])?;
            }
            return map.end();
        }
        if let Some(kind) = Kind::ALL.iter().find(|&&kind| self[kind] != 0 && !ARRAY_ORDER.contains(&kind)) {
            return Err(ser::Error::custom(format_args!(
                "a binary format cannot store the count of {kind} rows"
            )));
        }
        ARRAY_ORDER.map(|kind| self[kind]).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RowCounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(RowCountsVisitor)
        } else {
            CountArray::deserialize(deserializer).map(RowCounts::from_array)
        }
    }
}

/// Reads either the map form or the array form.
struct RowCountsVisitor;

impl<'de> Visitor<'de> for RowCountsVisitor {
    type Value = RowCounts;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a map from kinds of row to counts, or an array of {} counts", ARRAY_ORDER.len())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RowCounts, A::Error> {
        let mut counts = RowCounts::default();
        let mut seen = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            let kind: Kind = name.parse().map_err(de::Error::custom)?;
            if seen.contains(&kind) {
                return Err(de::Error::duplicate_field(kind.name()));
            }
            seen.push(kind);
            counts[kind] = map.next_value()?;
        }
        Ok(counts)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<RowCounts, A::Error> {
        CountArray::deserialize(de::value::SeqAccessDeserializer::new(array)).map(RowCounts::from_array)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts that the stored array `[1, 2, 3, 4, 5, 6, 7, 8, 300]` stands for.
    fn distinct_counts() -> RowCounts {
        let mut counts = RowCounts::default();
        counts[Kind::Matched] = 1;
        counts[Kind::Pending] = 2;
        counts[Kind::Orphaned] = 3;
        counts[Kind::Corrected] = 4;
        counts[Kind::Superseded] = 5;
        counts[Kind::Duplicate] = 6;
        counts[Kind::Late] = 7;
        counts[Kind::Rejected] = 8;
        counts[Kind::Mismatched] = 300;
        counts
    }

    fn from_json(text: &str) -> serde_json::Result<RowCounts> {
        serde_json::from_str(text)
    }

    #[test]
    fn json_has_each_count_under_the_name_of_its_kind() {
        let counts = distinct_counts();
        let json = serde_json::to_value(counts).unwrap();
        assert_eq!(json.as_object().unwrap().len(), Kind::ALL.len());
        for &kind in Kind::ALL {
            assert_eq!(json[kind.name()], counts[kind], "{kind}");
        }
        assert_eq!(from_json(&json.to_string()).unwrap(), counts);
    }

    #[test]
    fn the_stored_names_are_read_in_any_order() {
        let json = r#"{"mismatched":300,"rejected":8,"late":7,"duplicate":6,"superseded":5,
            "corrected":4,"orphaned":3,"pending":2,"matched":1}"#;
        assert_eq!(from_json(json).unwrap(), distinct_counts());
    }

    #[test]
    fn a_missing_name_counts_as_zero() {
        let mut expected = RowCounts::default();
        assert_eq!(from_json("{}").unwrap(), expected);
        expected[Kind::Late] = 7;
        assert_eq!(from_json(r#"{"late":7}"#).unwrap(), expected);
    }

    #[test]
    fn an_unknown_or_repeated_name_is_an_error() {
        let unknown = from_json(r#"{"matched":1,"unheard-of":0}"#).unwrap_err().to_string();
        assert!(unknown.contains("'unheard-of' is not a kind of row"), "{unknown}");
        let repeated = from_json(r#"{"late":1,"late":2}"#).unwrap_err().to_string();
        assert!(repeated.contains("duplicate field `late`"), "{repeated}");
    }

    #[test]
    fn the_json_array_of_older_checkpoints_is_read() {
        assert_eq!(from_json("[1,2,3,4,5,6,7,8,300]").unwrap(), distinct_counts());
    }

    #[test]
    fn a_json_array_of_another_length_is_an_error() {
        assert!(from_json("[1,2,3,4,5,6,7,8]").is_err());
        assert!(from_json("[1,2,3,4,5,6,7,8,9,10]").is_err());
    }

    #[test]
    fn postcard_writes_and_reads_the_array_without_a_length() {
        // The number 300 takes two bytes as a varint.
        let stored = [1, 2, 3, 4, 5, 6, 7, 8, 0xAC, 0x02];
        assert_eq!(postcard::to_stdvec(&distinct_counts()).unwrap(), stored);
        assert_eq!(postcard::from_bytes::<RowCounts>(&stored).unwrap(), distinct_counts());
    }
}
