//! The diff under any rules, over the caller's own keys and values.

use std::hash::{BuildHasher, Hash};

use abreast_core::diff::{
    Arrival, Auditor, DiffRules, Finding, Fingerprint, LagChanges, RecordRole, ValueComparer,
};
use abreast_core::{InvalidValue, Side, Sides};
use foldhash::quality::RandomState;

use super::typed::HashedKey;
use super::{Item, Proof};

/// Compares values with `==`, and hashes them with `Hash`.
struct EqComparer {
    hasher: RandomState,
}

impl<V: Hash + Eq> ValueComparer<Item<V>> for EqComparer {
    fn are_equal(&self, left: &Item<V>, right: &Item<V>) -> bool {
        left.value == right.value
    }

    fn fingerprint(&self, _: Side, item: &Item<V>) -> Fingerprint {
        Fingerprint { value: self.hasher.hash_one(&item.value), spelling: 0 }
    }
}

/// A [`Diff`](crate::Diff) that follows [`DiffRules`]. Each call returns the differences that it made certain.
/// Without [`DiffRules::all`] only the first difference is returned, and later items are ignored.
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
    /// An item's identity, by which a duplicate is recognised, is its key and its id.
    auditor: Auditor<K, Item<V>, (K, String)>,
    comparer: EqComparer,
    rules: DiffRules,
    read: Sides<u64>,
    set_aside: Sides<u64>,
    has_ended: Sides<bool>,
    /// Whether the first difference has been found, and the rules ask for no more.
    has_stopped: bool,
}

impl<K: Hash + Eq + Clone, V: Hash + Eq> Audit<K, V> {
    /// An audit that has seen nothing. Fails if a number in the rules is out of range.
    pub fn new(rules: &DiffRules) -> Result<Self, InvalidValue> {
        rules.validate()?;
        Ok(Audit {
            auditor: Auditor::new(rules),
            comparer: EqComparer { hasher: RandomState::default() },
            rules: rules.clone(),
            read: Sides::default(),
            set_aside: Sides::default(),
            has_ended: Sides::default(),
            has_stopped: false,
        })
    }

    /// Takes a feed's next item.
    ///
    /// # Panics
    ///
    /// If that feed has [ended](Self::end). The other methods that push an item panic then too.
    pub fn push(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        self.push_item(side, RecordRole::None, "", key, value)
    }

    /// Takes an item with an id. The item is dropped as a duplicate if its feed has had the same key and id within
    /// the last [`DiffRules::id_for`] items. An empty id counts as no id.
    pub fn push_with_id(&mut self, side: Side, key: K, id: &str, value: V) -> Vec<Proof<K, V>> {
        self.push_item(side, RecordRole::None, id, key, value)
    }

    /// Takes a barrier, which is an item that no other may cross.
    ///
    /// # Panics
    ///
    /// If that feed has ended, or the mode is neither ordered nor unordered.
    pub fn push_barrier(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(self.rules.mode.allows_barriers(), "this mode has no barriers");
        self.push_item(side, RecordRole::Barrier, "", key, value)
    }

    /// Takes an item that deletes its key's value.
    ///
    /// # Panics
    ///
    /// If that feed has ended, or the mode is not [`Mode::Last`](crate::Mode::Last).
    pub fn push_deletion(&mut self, side: Side, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(self.rules.mode.allows_deletions(), "this mode has no deletions");
        self.push_item(side, RecordRole::Deletion, "", key, value)
    }

    /// Takes the end of a feed.
    pub fn end(&mut self, side: Side) -> Vec<Proof<K, V>> {
        if !self.has_ended[side] && !self.has_stopped {
            self.auditor.end(0, side, &self.comparer);
        }
        self.has_ended[side] = true;
        self.take_differences()
    }

    /// How many pairs of items have been matched. If aligned feeds end without a match, they did not overlap.
    pub fn matched(&self) -> u64 {
        self.auditor.matched()
    }

    /// How many of a feed's items were not compared, because they were duplicates, skipped, superseded or deletions.
    pub fn set_aside(&self, side: Side) -> u64 {
        self.set_aside[side]
    }

    /// How many items are waiting for their counterparts.
    pub fn lag(&self) -> u64 {
        self.auditor.lag().iter().sum()
    }

    fn push_item(&mut self, side: Side, role: RecordRole, id: &str, key: K, value: V) -> Vec<Proof<K, V>> {
        assert!(!self.has_ended[side], "the {side} feed has ended");
        if !self.has_stopped {
            let hasher = &self.comparer.hasher;
            let hash = hasher.hash_one(&key) as u32;
            let identity = if id.is_empty() {
                None
            } else {
                Some((hasher.hash_one((hash, id)) as u32, (key.clone(), id.to_owned())))
            };
            let item = Item { value, position: self.read[side] };
            self.read[side] += 1;
            // The findings are taken after every item, so all can be step 0, and changes of the lag are not needed.
            self.auditor.push(
                (0, &mut LagChanges::default()),
                Arrival { side, mark: role, identity },
                HashedKey { hash, key },
                item,
                &self.comparer,
            );
        }
        self.take_differences()
    }

    /// Returns the differences that the auditor has found since the last call, and counts what it has set aside.
    fn take_differences(&mut self) -> Vec<Proof<K, V>> {
        let mut events = self.auditor.take_entered();
        for &(_, side, _, count) in &events.asides {
            self.set_aside[side] += count;
        }
        if !self.rules.all && !events.findings.is_empty() {
            self.has_stopped = true;
        }
        events.findings.sort_by_key(Finding::order);
        events.findings.into_iter().map(|finding| Proof::new(finding.difference)).collect()
    }
}
