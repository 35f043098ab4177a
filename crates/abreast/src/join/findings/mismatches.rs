//! Counts the pairs that disagree in each compared field.

use abreast_core::{Side, Sides};
use abreast_format::compare::{ComparedFields, Comparison, FieldDifference, is_within};
use serde::{Deserialize, Serialize};

use super::summary::Summary;
use crate::base::words::{count, grouped};
use crate::join::job::JoinJob;

/// Has a count for each of the compared fields, in their order, once any pair has disagreed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct MismatchCounts(Vec<FieldMismatches>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct FieldMismatches {
    pairs: u64,
    /// How many of those pairs have the same number, written in two ways.
    same_number: u64,
}

impl MismatchCounts {
    /// Counts one pair. A difference inside an object counts for the field that has the object.
    pub fn add_pair(&mut self, comparison: &Comparison, differences: &[FieldDifference]) {
        let ComparedFields::Listed(names) = &comparison.values else { return };
        self.0.resize(names[Side::Left].len(), FieldMismatches::default());
        for (index, counts) in self.0.iter_mut().enumerate() {
            let label = label(Sides::from_fn(|side| &*names[side][index]));
            let is_inside =
                |path: &str| is_within(path.split('=').next().unwrap_or(path), &names[Side::Left][index]);
            if let Some(difference) =
                differences.iter().find(|each| each.name == label || is_inside(&each.name))
            {
                counts.pairs += 1;
                counts.same_number += u64::from(difference.name == label && difference.equal_as_numbers);
            }
        }
    }

    pub fn merge(&mut self, other: &MismatchCounts) {
        self.0.resize(self.0.len().max(other.0.len()), FieldMismatches::default());
        for (own, others) in self.0.iter_mut().zip(&other.0) {
            own.pairs += others.pairs;
            own.same_number += others.same_number;
        }
    }

    /// Adds the counts to a job's summary, with a warning for each field that `--numeric` would help.
    pub fn add_to_summary(&self, job: &JoinJob, summary: &mut Summary) {
        for (index, counts) in self.0.iter().enumerate().filter(|(_, counts)| counts.pairs > 0) {
            let names = Sides::from_fn(|side| &*job.sides[side].compare[index]);
            summary.mismatched_fields.push((label(names), counts.pairs));
            if counts.same_number > 0 && !job.exact {
                summary.warnings.push(format!(
                    "In {} of the {} with another '{}', both values are the same number, written in two ways. To compare \
                     them as numbers, pass --numeric {}.",
                    grouped(counts.same_number),
                    count(counts.pairs, "pair"),
                    label(names),
                    names[Side::Left]
                ));
            }
        }
    }
}

/// Names a field as its differences do: `price`, or `size=qty` if the sides have two names for it.
fn label(names: Sides<&str>) -> String {
    let (left, right) = (names[Side::Left], names[Side::Right]);
    if left == right { left.to_owned() } else { format!("{left}={right}") }
}
