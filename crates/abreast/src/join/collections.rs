//! The join of two collections in one call.

use std::hash::Hash;

use abreast_core::join::{Kind, Row, Rules, Tally};
use abreast_core::{InvalidValue, Timestamp};

use super::typed::{Event, Join};
use crate::base::error::Result;

/// The result of [`join`]. Its rows borrow the records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Joined<'a, L, R> {
    /// Every row, in the order written.
    pub rows: Vec<Row<&'a L, &'a R>>,
    /// The counts of records and rows.
    pub tally: Tally,
}

impl<'a, L, R> Joined<'a, L, R> {
    /// The rows of one kind.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Row<&'a L, &'a R>> {
        self.rows.iter().filter(move |row| row.kind == kind)
    }

    /// The pairs of the `matched` rows.
    pub fn matched(&self) -> impl Iterator<Item = (&'a L, &'a R)> {
        self.of_kind(Kind::Matched).filter_map(|row| row.left.zip(row.right))
    }

    /// The left records of the `pending` rows.
    pub fn pending(&self) -> impl Iterator<Item = &'a L> {
        self.of_kind(Kind::Pending).filter_map(|row| row.left)
    }

    /// The right records of the `orphaned` rows.
    pub fn orphaned(&self) -> impl Iterator<Item = &'a R> {
        self.of_kind(Kind::Orphaned).filter_map(|row| row.right)
    }
}

/// Joins two collections. The two functions give each record's key and time.
///
/// Each collection is one partition. Without [`Rules::disorder`], its records may be in any order. To give
/// records ids, use a [`Join`] instead. Fails if a span in the rules is negative.
///
/// ```
/// use abreast::{Cardinality, Rules, Timestamp};
///
/// let submissions = [("R47", 40), ("R48", 50)];
/// let reviews = [("R99", 70), ("R47", 100)];
/// let key_and_time = |&(receipt, second): &(&'static str, i64)| (receipt, Timestamp::from_secs(second));
///
/// let rules = Rules::new("10m".parse()?, Cardinality::OneToOne);
/// let joined = abreast::join(&submissions, &reviews, key_and_time, key_and_time, &rules)?;
///
/// assert!(joined.matched().eq([(&("R47", 40), &("R47", 100))]));
/// assert!(joined.pending().eq([&("R48", 50)]));
/// assert!(joined.orphaned().eq([&("R99", 70)]));
/// # Ok::<(), abreast::InvalidValue>(())
/// ```
pub fn join<'a, K: Hash + Eq + Clone, L, R>(
    left: impl IntoIterator<Item = &'a L>,
    right: impl IntoIterator<Item = &'a R>,
    mut left_key_and_time: impl FnMut(&'a L) -> (K, Timestamp),
    mut right_key_and_time: impl FnMut(&'a R) -> (K, Timestamp),
    rules: &Rules,
) -> Result<Joined<'a, L, R>, InvalidValue> {
    let mut join = Join::new(rules)?;
    let mut rows = Vec::new();
    let mut keep = |row: Row<&&'a L, &&'a R>| rows.push(row.map(|&left| left, |&right| right));
    for record in left {
        let (key, time) = left_key_and_time(record);
        join.push_left(Event::new(key, time, record), &mut keep);
    }
    for record in right {
        let (key, time) = right_key_and_time(record);
        join.push_right(Event::new(key, time, record), &mut keep);
    }
    let tally = join.finish(&mut keep);
    Ok(Joined { rows, tally })
}
