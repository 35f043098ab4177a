//! The diff under any rules: drops repeated ids, keeps records from crossing barriers, and hands the
//! rest to their keys.
//!
//! To the keys, a barrier is the end of its feed. What comes after it queues here until the other feed
//! has reached its own, and then the keys start anew.

use std::collections::VecDeque;

use super::book::{Aside, Book};
use super::keys::Keys;
use super::{DiffRules, Doubts, Entered, Incoming, IncomingKey, Record, Values};
use crate::ids::Ids;
use crate::{Identity, Side, Sides, Timestamp};

/// What a record is besides a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    /// Nothing.
    #[default]
    None,
    /// Under [`Mode::Last`](super::Mode::Last), its key has no value from here on.
    Deletion,
    /// No record may cross it. Every auditor that shares the keys must get it, and one as this.
    Barrier,
    /// A barrier that another auditor compares and counts.
    OthersBarrier,
}

/// The facts about a record that is coming in.
#[derive(Debug)]
pub struct Arrival<I> {
    /// Its side.
    pub side: Side,
    /// What it is besides a value.
    pub mark: Mark,
    /// Its identity after the hash of that, if it has an id.
    pub identity: Option<(u32, I)>,
}

struct KeptKey<K> {
    hash: u32,
    heap_bytes: u32,
    key: K,
}

impl<K: PartialEq> IncomingKey<K> for KeptKey<K> {
    fn hash(&self) -> u32 {
        self.hash
    }

    fn is(&self, key: &K) -> bool {
        self.key == *key
    }

    fn into_key(self) -> K {
        self.key
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes as usize
    }
}

struct Owned<'a, H, V> {
    side: Side,
    record: H,
    values: &'a V,
}

impl<H, V: Values<H>> Incoming<H> for Owned<'_, H, V> {
    #[inline(always)]
    fn equals(&self, waiting: &H) -> bool {
        self.values.meets(self.side, &self.record, waiting)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T {
        put(self.record)
    }
}

/// A record that is a barrier, or comes after one that the other feed has not reached.
struct Queued<K, H> {
    mark: Mark,
    key: KeptKey<K>,
    record: H,
}

/// Accounts for every record of two feeds.
pub struct Auditor<K, H, I> {
    ids: Sides<Ids<I>>,
    /// For a side that is at a barrier: that barrier, and all that has come since.
    queued: Sides<VecDeque<Queued<K, H>>>,
    has_ended: Sides<bool>,
    /// Which sides have ended, as far as the keys know.
    is_closed: Sides<bool>,
    keys: Keys<K, H>,
    book: Book<K, H>,
}

impl<K: Clone + PartialEq, H: Record, I: Identity> Auditor<K, H, I> {
    /// An auditor that has seen nothing.
    pub fn new(rules: &DiffRules) -> Self {
        Auditor {
            ids: Sides::default(),
            queued: Sides::default(),
            has_ended: Sides::default(),
            is_closed: Sides::default(),
            keys: Keys::new(rules.mode),
            book: Book::new(rules),
        }
    }

    /// Takes a side's next record, which has no id and no mark. `step` is the caller's number for this
    /// moment, and labels what is entered.
    #[inline(always)]
    pub fn push(
        &mut self,
        step: u64,
        side: Side,
        key: impl IncomingKey<K>,
        record: impl Incoming<H>,
        values: &impl Values<H>,
    ) {
        if self.is_closed[side] {
            let arrival = Arrival { side, mark: Mark::None, identity: None };
            return self.push_labelled(step, arrival, key, record.hold(|held| held), values);
        }
        self.book.step = step;
        self.keys.push((side, key, record), false, self.is_closed, values, &mut self.book);
    }

    /// Takes a side's next record, whatever it is.
    #[inline(never)]
    pub fn push_labelled(
        &mut self,
        step: u64,
        Arrival { side, mark, identity }: Arrival<I>,
        key: impl IncomingKey<K>,
        record: H,
        values: &impl Values<H>,
    ) {
        self.book.step = step;
        let is_own = mark != Mark::OthersBarrier;
        if is_own {
            self.book.count_in(side, &record);
        }
        if identity.is_some_and(|identity| self.repeats(side, identity, record.position())) {
            if is_own {
                self.book.set_aside(side, Aside::Duplicate, record);
            }
        } else if matches!(mark, Mark::None | Mark::Deletion) && !self.is_closed[side] {
            self.hand_on((side, key, record), mark == Mark::Deletion, values);
        } else {
            let key = KeptKey { hash: key.hash(), heap_bytes: key.heap_bytes() as u32, key: key.into_key() };
            self.queued[side].push_back(Queued { mark, key, record });
            self.close(side, values);
        }
    }

    /// Hands the keys a record that has been counted in, as they will count it again.
    #[inline(always)]
    fn hand_on(
        &mut self,
        (side, key, record): (Side, impl IncomingKey<K>, H),
        is_deletion: bool,
        values: &impl Values<H>,
    ) {
        self.book.release(side, &record);
        self.keys.push(
            (side, key, Owned { side, record, values }),
            is_deletion,
            self.is_closed,
            values,
            &mut self.book,
        );
    }

    /// Starts loading what it will take to look up an identity with this hash.
    #[inline(always)]
    pub fn prefetch_identity(&self, side: Side, hash: u32) {
        self.ids[side].prefetch(hash);
    }

    fn repeats(&mut self, side: Side, (hash, identity): (u32, I), position: u64) -> bool {
        let instant = |position: u64| Timestamp::from_nanos(i64::try_from(position).unwrap_or(i64::MAX));
        let through = instant(position.saturating_add(self.book.rules.id_for));
        self.ids[side].repeats(hash, identity, instant(position), Some(through))
    }

    /// Takes the end of a side's feed.
    pub fn end(&mut self, step: u64, side: Side, values: &impl Values<H>) {
        (self.book.step, self.has_ended[side]) = (step, true);
        self.close(side, values);
    }

    /// Tells the keys that a side has ended, and passes the barriers that both sides have then reached.
    #[inline(never)]
    fn close(&mut self, side: Side, values: &impl Values<H>) {
        self.tell_keys(side, values);
        while self.is_closed == Sides::new(true, true) && self.queued.iter().any(|queue| !queue.is_empty()) {
            self.compare_barriers(values);
            self.is_closed = Sides::default();
            // The side with nothing queued goes first, so that the other's records need not wait for its end.
            let behind = if self.queued[Side::Left].is_empty() { Side::Left } else { Side::Right };
            [behind, behind.other()].into_iter().for_each(|side| self.resume(side, values));
        }
    }

    fn tell_keys(&mut self, side: Side, values: &impl Values<H>) {
        if !std::mem::replace(&mut self.is_closed[side], true) {
            self.keys.end(side, self.is_closed, values, &mut self.book);
        }
    }

    fn compare_barriers(&mut self, values: &impl Values<H>) {
        let own = |side: Side| self.queued[side].pop_front().filter(|barrier| barrier.mark == Mark::Barrier);
        match Side::BOTH.map(own).map(|barrier| barrier.map(|Queued { key, record, .. }| (key.key, record))) {
            [Some(left), Some(right)] if left.0 == right.0 && values.are_equal(&left.1, &right.1) => {
                self.book.matched(&left.1, &right.1);
            }
            [Some((key, left)), right] => {
                self.book.doubts.unequal_barriers += 1;
                self.book.unequal(&key, Some(left), right.map(|(_, right)| right));
            }
            [None, Some((key, right))] => {
                self.book.doubts.unequal_barriers += 1;
                self.book.only(&key, Side::Right, right);
            }
            [None, None] => {}
        }
    }

    /// Hands the keys what a side has queued, up to its next barrier.
    fn resume(&mut self, side: Side, values: &impl Values<H>) {
        while let Some(Queued { key, record, .. }) =
            self.queued[side].pop_front_if(|next| next.mark == Mark::None)
        {
            self.hand_on((side, key, record), false, values);
        }
        if self.has_ended[side] || !self.queued[side].is_empty() {
            self.tell_keys(side, values);
        }
    }

    /// Whether a difference has been entered since the last look.
    #[inline(always)]
    pub fn has_finding(&self) -> bool {
        !self.book.entered.findings.is_empty()
    }

    /// What has been entered since the last look.
    pub fn take_entered(&mut self) -> Entered<K, H> {
        std::mem::take(&mut self.book.entered)
    }

    /// How many pairs of records have been matched.
    pub fn matched(&self) -> u64 {
        self.book.matched
    }

    /// How often the result so far rested on a limit or a guess.
    pub fn doubts(&self) -> Doubts {
        self.book.doubts
    }

    /// How many records of each side are waiting.
    #[inline(always)]
    pub fn lag(&self) -> Sides<u64> {
        self.book.held
    }

    /// The memory of the records that wait, and that of the ids.
    pub fn bytes(&self) -> (usize, usize) {
        let queued: usize = self.queued.iter().map(VecDeque::len).sum();
        let in_keys = (self.book.held.iter().sum::<u64>() as usize).saturating_sub(queued);
        let records =
            self.keys.bytes(in_keys) + 2 * queued * size_of::<Queued<K, H>>() + self.book.heap_bytes;
        (records, self.ids.iter().map(Ids::bytes).sum())
    }

    /// Keys with how many records wait on them, in no particular order. A key may come more than once.
    pub fn keys(&self) -> impl Iterator<Item = (&K, usize)> {
        self.keys.each()
    }
}
