//! The diff under any rules, over the caller's own keys and values.

use std::hash::{BuildHasher, Hash};

use abreast_core::diff::{Arrival, Auditor, DiffRules, Finding, Fingerprint, LagChanges, Mark, Values};
use abreast_core::{InvalidValue, Side, Sides};
use foldhash::quality::RandomState;

use super::typed::Hashed;
use super::{Item, Proof};

struct ByEquality(RandomState);

impl<V: Hash + Eq> Values<Item<V>> for ByEquality {
    fn are_equal(&self, left: &Item<V>, right: &Item<V>) -> bool {
        left.value == right.value
    }

    fn fingerprint(&self, _: Side, item: &Item<V>) -> Fingerprint {
        Fingerprint { value: self.0.hash_one(&item.value), spelling: 0 }
    }
}

/// A [`Diff`](crate::Diff) that follows [`DiffRules`]. Each call gives the differences that it made certain.
/// Without [`DiffRules::all`] that is only the first proof, after which items are ignored.
///
/// ```
/// use abreast::{Audit, DiffRules, Reason, Side};
///
/// let mut rules = DiffRules::default();
/// rules.all = true;
/// let mut audit = Audit::new(&rules)?;
///
/// let mut found = Vec::new();
/// for (side, trades) in [(Side::Left, [1, 2, 3, 4, 5]), (Side::Right, [1, 3, 5, 4, 6])] {
///     found.extend(trades.into_iter().flat_map(|trade| audit.push(side, "ACME", trade)));
///     found.extend(audit.end(side));
/// }
///
/// let reasons: Vec<Reason> = found.iter().map(|difference| difference.reason).collect();
/// assert_eq!(reasons, [Reason::OnlyLeft, Reason::Moved, Reason::OnlyRight]);
/// assert_eq!(audit.matched(), 3);
/// # Ok::<(), abreast::InvalidValue>(())
/// ```
pub struct Audit<K, V> {
    auditor: Auditor<K, Item<V>, (K, String)>,
    values: ByEquality,
    rules: DiffRules,
    read: Sides<u64>,
    set_aside: Sides<u64>,
    has_ended: Sides<bool>,
    has_stopped: bool,
}

impl<K: Hash + Eq + Clone, V: Hash + Eq> Audit<K, V> {
    /// An audit that has seen nothing. Fails if a number in the rules is out of range.
    pub fn new(rules: &DiffRules) -> Result<Self, InvalidValue> {
        rules.validate()?;
        let (read, set_aside, has_ended) = Default::default();
        let (auditor, values) = (Auditor::new(rules), ByEquality(RandomState::default()));
        Ok(Audit { auditor, values, rules: rules.clone(), read, set_aside, has_ended, has_stopped: false })
    }

    /// Takes a feed's next item.
    ///
    /// # Panics
    ///
    /// If that feed has [ended](Self::end), as the other ways to push do.
    pub fn push(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        self.take(side, Mark::None, "", key, value)
    }

    /// Takes an item that is dropped if its feed has had its key and id within [`DiffRules::id_for`].
    /// An empty id is no id.
    pub fn push_with_id(&mut self, side: Side, key: K, id: &str, value: V) -> Vec<Proof<K, V>> {
        self.take(side, Mark::None, id, key, value)
    }

    /// Takes an item that no other may cross. It also panics unless the mode is ordered or unordered.
    pub fn push_barrier(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(self.rules.mode.allows_barriers(), "this mode has no barriers");
        self.take(side, Mark::Barrier, "", key, value)
    }

    /// Takes an item that deletes its key's value. It also panics unless the mode is last.
    pub fn push_deletion(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(self.rules.mode.allows_deletions(), "this mode has no deletions");
        self.take(side, Mark::Deletion, "", key, value)
    }

    /// Takes the end of a feed.
    pub fn end(&mut self, side: Side) -> Vec<Proof<K, V>> {
        if !std::mem::replace(&mut self.has_ended[side], true) && !self.has_stopped {
            self.auditor.end(0, side, &self.values);
        }
        self.differences()
    }

    /// How many pairs of items have been matched. Aligned feeds that end with none did not overlap.
    pub fn matched(&self) -> u64 {
        self.auditor.matched()
    }

    /// How many of a feed's items were not compared: as duplicates, skipped, superseded or deletions.
    pub fn set_aside(&self, side: Side) -> u64 {
        self.set_aside[side]
    }

    /// How many items are waiting.
    pub fn lag(&self) -> u64 {
        self.auditor.lag().iter().sum()
    }

    fn take(&mut self, side: Side, mark: Mark, id: &str, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(!self.has_ended[side], "the {side} feed has ended");
        if !self.has_stopped {
            let (hash, item) =
                (self.values.0.hash_one(&key) as u32, Item { value, position: self.read[side] });
            let identity = (!id.is_empty())
                .then(|| (self.values.0.hash_one((hash, id)) as u32, (key.clone(), id.to_owned())));
            self.read[side] += 1;
            self.auditor.push(
                (0, &mut LagChanges::default()),
                Arrival { side, mark, identity },
                Hashed { hash, key },
                item,
                &self.values,
            );
        }
        self.differences()
    }

    fn differences(&mut self) -> Vec<Proof<K, V>> {
        let mut entered = self.auditor.take_entered();
        entered.asides.iter().for_each(|&(_, side, _, count)| self.set_aside[side] += count);
        entered.findings.sort_by_key(Finding::order);
        self.has_stopped |= !self.rules.all && !entered.findings.is_empty();
        entered.findings.into_iter().map(|finding| Proof::new(finding.difference)).collect()
    }
}
