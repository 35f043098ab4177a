//! Records that are still in their batch, as the diff's state machines take them.

use abreast_core::diff::{Incoming, IncomingKey, STEPS};
use abreast_core::{Side, Sides, prefetch};

use super::held::INLINE_BYTES;
use super::key::ArrivingKey;
use super::{Batch, Comparer, Entry, Held, Key};
use crate::compare::Record;
use crate::kept::{Identity, Kept};
use crate::text::{Extent, SEPARATOR, same};

/// How many records of each side the [`Machine`](abreast_core::diff::Machine) takes at once.
pub const HAND: usize = STEPS / 2;

/// The records of one batch from some point on.
#[derive(Clone, Copy, Debug)]
pub struct Arriving<'a> {
    /// The batch.
    pub batch: &'a Batch,
    /// The number of the first among the batch's entries.
    pub first: usize,
    /// How many records of their side came before them.
    pub position: u64,
    /// Their side.
    pub side: Side,
    /// The caller's number for their source.
    pub partition: u32,
    /// What compares them.
    pub comparer: &'a Comparer,
}

/// One side's records for one call of the machine. Its fixed size spares the checks of bounds.
#[derive(Clone, Copy, Debug)]
pub struct Hand<'a> {
    /// What was parsed of them.
    pub entries: &'a [Entry; HAND],
    bytes: &'a [u8],
    position: u64,
    first_line: u64,
    partition: u32,
    from: &'a Arriving<'a>,
}

impl Arriving<'_> {
    /// The records from the nth on. If the batch has too few, `spare` is filled up with copies.
    #[inline(always)]
    pub fn hand<'b>(&'b self, nth: usize, spare: &'b mut Option<[Entry; HAND]>) -> Hand<'b> {
        let Arriving { batch, first, position, partition, .. } = *self;
        let rest = &batch.entries[first + nth..];
        // Another core may have parsed what follows.
        for line in 0..(HAND * size_of::<Entry>()).div_ceil(64) {
            prefetch(rest, 2 * HAND * size_of::<Entry>() + 64 * line);
        }
        if let Some(entry) = rest.get(HAND) {
            (0..HAND / 4).for_each(|line| prefetch(&batch.bytes[..], entry.text.start as usize + 64 * line));
        }
        let entries = match rest.first_chunk() {
            Some(entries) => entries,
            None => spare.insert(std::array::from_fn(|nth| rest[nth.min(rest.len() - 1)])),
        };
        let position = position + nth as u64;
        Hand { entries, bytes: &batch.bytes, position, first_line: batch.first_line, partition, from: self }
    }

    /// Whether the nth record has its side's marker.
    #[inline(always)]
    pub fn is_marked(&self, nth: usize) -> bool {
        self.batch.labels.get(self.first + nth).is_some_and(|label| label.is_marked)
    }

    /// The hash of the nth record's identity, if there is such a record and its side has labels.
    #[inline(always)]
    pub fn identity_hash(&self, nth: usize) -> Option<u32> {
        Some(self.batch.labels.get(self.first + nth)?.id_hash)
    }

    /// The nth record's identity after the hash of that, if it has an id.
    #[inline(always)]
    pub fn identity(&self, nth: usize) -> Option<(u32, Identity)> {
        let label = self.batch.labels.get(self.first + nth).filter(|label| !label.id.is_empty())?;
        Some((label.id_hash, Kept::pair(&self.batch.bytes, label.key, SEPARATOR, label.id)))
    }

    #[cold]
    #[inline(never)]
    fn has_equal_fields(&self, entry: &Entry, waiting: &Held) -> bool {
        let this = Record { layout: &self.batch.layout, text: entry.text.of(&self.batch.bytes) };
        let (left, right) = self.side.order(this, self.comparer.record(waiting));
        self.comparer.fields.comparison().are_equal(Sides::new(left, right))
    }
}

impl<'a> Hand<'a> {
    /// One of the records, for the machine.
    #[inline(always)]
    pub fn record(&'a self, nth: usize) -> impl IncomingKey<Key> + Incoming<Held> + 'a {
        OneArriving { hand: self, nth: nth % HAND }
    }

    /// A copy of one of the records.
    #[inline(always)]
    pub fn held(&self, nth: usize) -> Held {
        let Entry { text, digest, .. } = self.entries[nth];
        Kept::record(
            self.bytes,
            text,
            digest,
            #[inline(always)]
            |bytes, digest| self.held_with(nth, bytes, digest),
        )
    }

    #[inline(always)]
    fn held_with(&self, nth: usize, bytes: Kept<INLINE_BYTES>, digest: Extent) -> Held {
        let (Hand { position, first_line, partition, .. }, entry) = (*self, &self.entries[nth]);
        let (line, position) = (first_line + u64::from(entry.line), position + nth as u64);
        Held { bytes, digest, text_length: entry.text.len() as u32, partition, line, position }
    }
}

#[derive(Clone, Copy)]
struct OneArriving<'a> {
    hand: &'a Hand<'a>,
    nth: usize,
}

impl<'a> OneArriving<'a> {
    #[inline(always)]
    fn entry(self) -> &'a Entry {
        &self.hand.entries[self.nth]
    }

    #[inline(always)]
    fn key(self) -> ArrivingKey<'a> {
        ArrivingKey { bytes: self.hand.bytes, entry: self.entry() }
    }

    #[inline(never)]
    fn hold_long<T>(self, put: impl FnOnce(Held) -> T) -> T {
        put(self.hand.held(self.nth))
    }
}

impl IncomingKey<Key> for OneArriving<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.key().hash()
    }

    #[inline(always)]
    fn is(&self, key: &Key) -> bool {
        self.key().is(key)
    }

    fn into_key(self) -> Key {
        self.key().into_key()
    }

    fn heap_bytes(&self) -> usize {
        self.key().heap_bytes()
    }
}

impl Incoming<Held> for OneArriving<'_> {
    #[inline(always)]
    fn equals(&self, waiting: &Held) -> bool {
        same(self.entry().digest.of(self.hand.bytes), waiting.digest())
            || self.hand.from.has_equal_fields(self.entry(), waiting)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Held) -> T) -> T {
        match Kept::short_record(self.hand.bytes, self.entry().text, self.entry().digest) {
            Some((bytes, digest)) => put(self.hand.held_with(self.nth, bytes, digest)),
            None => self.hold_long(put),
        }
    }
}
