//! One record, as the diff's state machine takes it and holds it.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use abreast_core::diff::{Incoming, IncomingKey};
use abreast_core::{Side, Sides, prefetch};

use super::{Batch, Entry, Fields, Key, Record};
use crate::Layout;
use crate::json::RecordWriter;
use crate::kept::Kept;
use crate::text::{Extent, same};

/// A record that waits for its counterpart. It fills one cache line.
#[derive(Debug)]
#[repr(align(64))]
pub struct Held {
    bytes: Kept<24>,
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

impl<'a> Arriving<'a> {
    /// One of the records.
    #[inline(always)]
    pub fn record(&'a self, nth: usize) -> impl IncomingKey<Key> + Incoming<Held> + 'a {
        OneArriving { from: self, entry: &self.entries[nth], nth }
    }

    /// Starts loading what follows the `N` records from `nth` on, since another core may have parsed it.
    #[inline(always)]
    pub fn prefetch<const N: usize>(&self, nth: usize) {
        for line in 0..(N * size_of::<Entry>()).div_ceil(64) {
            prefetch(self.entries, (nth + 2 * N) * size_of::<Entry>() + 64 * line);
        }
        if let Some(entry) = self.entries.get(nth + N) {
            for line in 0..N / 4 {
                prefetch(&self.batch.bytes[..], entry.text.start as usize + 64 * line);
            }
        }
    }

    #[inline(never)]
    fn has_equal_fields(&self, entry: &Entry, waiting: &Held) -> bool {
        let layout = self.layouts[waiting.partition as usize].get().expect("its records have arrived");
        let this = Record { layout: &self.batch.layout, text: entry.text.of(&self.batch.bytes) };
        let (left, right) = self.side.order(this, Record { layout, text: waiting.text() });
        self.fields.comparison().differences(Sides::new(left, right)).is_empty()
    }
}

#[derive(Clone, Copy)]
struct OneArriving<'a> {
    from: &'a Arriving<'a>,
    entry: &'a Entry,
    nth: usize,
}

impl OneArriving<'_> {
    /// A key that is too long to be kept in place is counted with each of its waiting records.
    #[inline(always)]
    fn count_heap(self, held: &Held, change: fn(usize, usize) -> usize) {
        // A key is part of its record, so it is seldom long unless the record is.
        if held.bytes.heap_bytes() > 0 {
            let key = self.entry.key.heap_bytes();
            self.from.heap_bytes.update(|bytes| change(bytes, held.bytes.heap_bytes() + key));
        }
    }
}

impl IncomingKey<Key> for OneArriving<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.entry.key_hash
    }

    #[inline(always)]
    fn is(&self, key: &Key) -> bool {
        self.entry.key.is(&self.from.batch.bytes, key)
    }

    fn into_key(self) -> Key {
        self.entry.key.to_key(&self.from.batch.bytes)
    }
}

impl Incoming<Held> for OneArriving<'_> {
    #[inline(always)]
    fn equals(&self, waiting: &Held) -> bool {
        self.count_heap(waiting, usize::wrapping_sub);
        same(self.entry.digest.of(&self.from.batch.bytes), waiting.digest.of(&waiting.bytes))
            || self.from.has_equal_fields(self.entry, waiting)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Held) -> T) -> T {
        Kept::record(
            &self.from.batch.bytes,
            self.entry.text,
            self.entry.digest,
            #[inline(always)]
            move |bytes, digest| {
                let (Arriving { batch, partition, position, .. }, entry) = (*self.from, self.entry);
                let (line, position) = (batch.first_line + u64::from(entry.line), position + self.nth as u64);
                let held =
                    Held { bytes, digest, text_length: entry.text.len() as u32, partition, line, position };
                self.count_heap(&held, usize::wrapping_add);
                put(held)
            },
        )
    }
}
