//! The diff over the caller's own keys and values.

use std::hash::{BuildHasher, Hash};

use abreast_core::diff::{Difference, Incoming, IncomingKey, Machine, Reason, Record};
use abreast_core::{Side, Sides};
use foldhash::quality::RandomState;

/// Whether two feeds of `(key, value)` have, for every key, the same values in the same order.
///
/// Keys may interleave freely. The feeds are read in turn, and no item is pulled after the first
/// proof that they differ, so they may be endless. Memory grows only with how far one feed lags the other.
///
/// ```
/// use abreast::are_equivalent;
///
/// assert!(are_equivalent([("A", 1), ("B", 7)], [("B", 7), ("A", 1)]));
/// assert!(!are_equivalent([("A", 1), ("A", 2)], [("A", 2), ("A", 1)]));
/// assert!(!are_equivalent((0..).map(|n| ("A", n)), (0..).map(|n| ("A", n % 1000))));
/// ```
pub fn are_equivalent<K: Hash + Eq, V: PartialEq>(
    feed1: impl IntoIterator<Item = (K, V)>,
    feed2: impl IntoIterator<Item = (K, V)>,
) -> bool {
    first_difference(feed1, feed2).is_none()
}

/// Like [`are_equivalent`], but returns the proof if the feeds differ.
///
/// ```
/// use abreast::{Reason, first_difference};
///
/// let proof = first_difference([("A", 1), ("B", 7)], [("B", 8), ("A", 1)]).unwrap();
/// assert_eq!((proof.reason, proof.key), (Reason::Mismatch, "B"));
/// assert_eq!(proof.left.map(|item| (item.position, item.value)), Some((1, 7)));
/// assert_eq!(proof.right.map(|item| (item.position, item.value)), Some((0, 8)));
/// ```
pub fn first_difference<K: Hash + Eq, V: PartialEq>(
    feed1: impl IntoIterator<Item = (K, V)>,
    feed2: impl IntoIterator<Item = (K, V)>,
) -> Option<Proof<K, V>> {
    let mut left = feed1.into_iter();
    let mut right = feed2.into_iter();
    let mut diff = Diff::new();
    while diff.proof.is_none() && !(diff.has_ended[Side::Left] && diff.has_ended[Side::Right]) {
        diff.take_turn(Side::Left, &mut left);
        diff.take_turn(Side::Right, &mut right);
    }
    diff.proof
}

/// A value, with its place in its feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item<V> {
    /// The value.
    pub value: V,
    /// How many items of its feed came before it.
    pub position: u64,
}

impl<V> Record for Item<V> {
    fn position(&self) -> u64 {
        self.position
    }
}

/// One or two items that show that two feeds differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proof<K, V> {
    /// How the feeds differ.
    pub reason: Reason,
    /// The key on which the feeds differ.
    pub key: K,
    /// The left feed's item, unless the reason is [`Reason::OnlyRight`].
    pub left: Option<Item<V>>,
    /// The right feed's item, unless the reason is [`Reason::OnlyLeft`].
    pub right: Option<Item<V>>,
}

/// A diff that you push items into, from either feed in any order.
///
/// ```
/// use abreast::{Diff, Reason, Side};
///
/// let mut diff = Diff::new();
/// assert!(diff.push(Side::Left, "A", 1).is_none());
/// assert!(diff.push(Side::Left, "A", 2).is_none());
/// assert!(diff.push(Side::Right, "A", 1).is_none());
/// assert_eq!(diff.lag(), 1);
/// assert_eq!(diff.finish().map(|proof| proof.reason), Some(Reason::OnlyLeft));
/// ```
pub struct Diff<K, V> {
    machine: Machine<K, Item<V>>,
    hasher: RandomState,
    read: Sides<u64>,
    has_ended: Sides<bool>,
    proof: Option<Proof<K, V>>,
}

impl<K: Hash + Eq, V: PartialEq> Default for Diff<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Hash + Eq, V: PartialEq> Diff<K, V> {
    /// A diff that has seen nothing.
    pub fn new() -> Self {
        Diff {
            machine: Machine::default(),
            hasher: RandomState::default(),
            read: Sides::default(),
            has_ended: Sides::default(),
            proof: None,
        }
    }

    /// Takes a feed's next item, and returns the proof if there is one by now. The first proof is
    /// final: later items are ignored.
    ///
    /// # Panics
    ///
    /// If that feed has [ended](Self::end).
    #[inline(always)]
    pub fn push(&mut self, side: Side, key: K, value: V) -> Option<&Proof<K, V>> {
        assert!(!self.has_ended[side], "the {side} feed has ended");
        if self.proof.is_none() {
            let hash = self.hasher.hash_one(&key) as u32;
            let item = Item { value, position: self.read[side] };
            self.read[side] += 1;
            if let Err(difference) = self.machine.push(side, HashedKey { hash, key }, IncomingItem(item)) {
                self.set_proof(*difference);
            }
        }
        self.proof.as_ref()
    }

    /// Takes the end of a feed, and returns the proof if there is one by now.
    pub fn end(&mut self, side: Side) -> Option<&Proof<K, V>> {
        self.has_ended[side] = true;
        if self.proof.is_none()
            && let Err(difference) = self.machine.end(side)
        {
            self.set_proof(*difference);
        }
        self.proof.as_ref()
    }

    /// Ends both feeds, and returns the proof. `None` means that the feeds are equivalent.
    pub fn finish(mut self) -> Option<Proof<K, V>> {
        self.end(Side::Left);
        self.end(Side::Right);
        self.proof
    }

    /// How many items are waiting for their counterparts.
    pub fn lag(&self) -> u64 {
        self.machine.lag().iter().sum()
    }

    /// Pulls a feed's next item or its end, unless there is a proof already.
    #[inline(always)]
    fn take_turn(&mut self, side: Side, feed: &mut impl Iterator<Item = (K, V)>) {
        if self.proof.is_none() && !self.has_ended[side] {
            match feed.next() {
                Some((key, value)) => self.push(side, key, value),
                None => self.end(side),
            };
        }
    }

    #[cold]
    fn set_proof(&mut self, difference: Difference<K, Item<V>>) {
        self.proof = Some(Proof::new(difference));
    }
}

impl<K, V> Proof<K, V> {
    pub(super) fn new(difference: Difference<K, Item<V>>) -> Self {
        let Difference { reason, key, mut records } = difference;
        Proof { reason, key, left: records[Side::Left].take(), right: records[Side::Right].take() }
    }
}

/// A key with its hash, as the state machines take it.
pub(super) struct HashedKey<K> {
    pub hash: u32,
    pub key: K,
}

impl<K: Eq> IncomingKey<K> for HashedKey<K> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.hash
    }

    #[inline(always)]
    fn is(&self, key: &K) -> bool {
        self.key == *key
    }

    fn into_key(self) -> K {
        self.key
    }
}

/// An item that is being pushed. It is owned already, so holding it copies nothing.
struct IncomingItem<V>(Item<V>);

impl<V: PartialEq> Incoming<Item<V>> for IncomingItem<V> {
    #[inline(always)]
    fn equals(&self, waiting: &Item<V>) -> bool {
        self.0.value == waiting.value
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Item<V>) -> T) -> T {
        put(self.0)
    }
}
