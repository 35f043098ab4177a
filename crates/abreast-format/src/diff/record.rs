//! One record, as the diff's state machine takes it and holds it.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use abreast_core::diff::{Incoming, IncomingKey, STEPS};
use abreast_core::{Side, Sides, prefetch};

use super::{Batch, Entry, Fields, Key, Record};
use crate::Layout;
use crate::json::RecordWriter;
use crate::kept::Kept;
use crate::text::{Extent, same};

/// A record up to this long is held in place.
const INLINE_BYTES: usize = 24;

/// A record that waits for its counterpart. It fills one cache line.
#[derive(Debug)]
#[repr(align(64))]
pub struct Held {
    bytes: Kept<INLINE_BYTES>,
    digest: Extent,
    text_length: u32,
    /// The caller's number for its source.
    pub partition: u32,
    /// The physical line on which it starts.
    pub line: u64,
    /// How many records of its side came before it.
    pub position: u64,
}

impl Held {
    /// Its bytes.
    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.text_length as usize]
    }

    /// The record as JSON: as it came, or an object of strings.
    pub fn to_json(&self, layout: &Arc<Layout>) -> String {
        let mut json = Vec::new();
        RecordWriter::new(layout).write(&mut json, self.text(), &mut Vec::new());
        String::from_utf8_lossy(&json).into_owned()
    }
}

/// Consecutive records of one batch, on their way into the state machine.
#[derive(Clone, Copy, Debug)]
pub struct Arriving<'a> {
    /// The batch.
    pub batch: &'a Batch,
    /// The records.
    pub entries: &'a [Entry],
    /// How many records of their side came before them.
    pub position: u64,
    /// Their side.
    pub side: Side,
    /// The caller's number for their source.
    pub partition: u32,
    /// The fields that the diff reads.
    pub fields: &'a Fields,
    /// Each partition's layout, set before any of its records arrives.
    pub layouts: &'a [OnceLock<Arc<Layout>>],
    /// Counts the memory that waiting records and their keys point to.
    pub heap_bytes: &'a Cell<usize>,
}

/// How many records of each side the state machine takes at once.
pub const HAND: usize = STEPS / 2;

/// One side's records for one call of the state machine. Its fixed size spares the checks of bounds.
#[derive(Clone, Copy, Debug)]
pub struct Hand<'a> {
    entries: &'a [Entry; HAND],
    bytes: &'a [u8],
    position: u64,
    first_line: u64,
    partition: u32,
    from: &'a Arriving<'a>,
}

impl<'a> Arriving<'a> {
    /// The records from the nth on. If they are too few, `spare` is filled up with copies.
    #[inline(always)]
    pub fn hand<'b>(&'b self, nth: usize, spare: &'b mut Option<[Entry; HAND]>) -> Hand<'b> {
        self.prefetch(nth);
        let rest = &self.entries[nth..];
        let entries = match rest.first_chunk() {
            Some(entries) => entries,
            None => spare.insert(std::array::from_fn(|nth| rest[nth.min(rest.len() - 1)])),
        };
        let Arriving { batch, position, partition, .. } = *self;
        let position = position + nth as u64;
        Hand { entries, bytes: &batch.bytes, position, first_line: batch.first_line, partition, from: self }
    }

    /// Starts loading what follows the hand from `nth` on, since another core may have parsed it.
    #[inline(always)]
    fn prefetch(&self, nth: usize) {
        for line in 0..(HAND * size_of::<Entry>()).div_ceil(64) {
            prefetch(self.entries, (nth + 2 * HAND) * size_of::<Entry>() + 64 * line);
        }
        if let Some(entry) = self.entries.get(nth + HAND) {
            for line in 0..HAND / 4 {
                prefetch(&self.batch.bytes[..], entry.text.start as usize + 64 * line);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn has_equal_fields(&self, entry: &Entry, waiting: &Held) -> bool {
        let layout = self.layouts[waiting.partition as usize].get().expect("its records have arrived");
        let this = Record { layout: &self.batch.layout, text: entry.text.of(&self.batch.bytes) };
        let (left, right) = self.side.order(this, Record { layout, text: waiting.text() });
        self.fields.comparison().differences(Sides::new(left, right)).is_empty()
    }
}

impl<'a> Hand<'a> {
    /// One of the records.
    #[inline(always)]
    pub fn record(&'a self, nth: usize) -> impl IncomingKey<Key> + Incoming<Held> + 'a {
        OneArriving { hand: self, nth: nth % HAND }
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
    fn held(self, bytes: Kept<INLINE_BYTES>, digest: Extent) -> Held {
        let (Hand { position, first_line, partition, .. }, entry) = (*self.hand, self.entry());
        let (line, position) = (first_line + u64::from(entry.line), position + self.nth as u64);
        Held { bytes, digest, text_length: entry.text.len() as u32, partition, line, position }
    }

    #[inline(never)]
    fn hold_long<T>(self, put: impl FnOnce(Held) -> T) -> T {
        let held = Kept::record(self.hand.bytes, self.entry().text, self.entry().digest, |bytes, digest| {
            self.held(bytes, digest)
        });
        self.count_heap(&held, usize::wrapping_add);
        put(held)
    }

    /// A key that is too long to be kept in place is counted with each of its waiting records.
    #[inline(always)]
    fn count_heap(self, held: &Held, change: fn(usize, usize) -> usize) {
        // A key is part of its record, so it is seldom long unless the record is.
        if held.bytes.heap_bytes() > 0 {
            let key = self.entry().key.heap_bytes();
            self.hand.from.heap_bytes.update(|bytes| change(bytes, held.bytes.heap_bytes() + key));
        }
    }
}

impl IncomingKey<Key> for OneArriving<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.entry().key_hash
    }

    #[inline(always)]
    fn is(&self, key: &Key) -> bool {
        self.entry().key.is(self.hand.bytes, key)
    }

    fn into_key(self) -> Key {
        self.entry().key.to_key(self.hand.bytes)
    }
}

impl Incoming<Held> for OneArriving<'_> {
    #[inline(always)]
    fn equals(&self, waiting: &Held) -> bool {
        self.count_heap(waiting, usize::wrapping_sub);
        same(self.entry().digest.of(self.hand.bytes), waiting.digest.of(&waiting.bytes))
            || self.hand.from.has_equal_fields(self.entry(), waiting)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Held) -> T) -> T {
        match Kept::short_record(self.hand.bytes, self.entry().text, self.entry().digest) {
            Some((bytes, digest)) => put(self.held(bytes, digest)),
            None => self.hold_long(put),
        }
    }
}
