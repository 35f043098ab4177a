//! Parses a block for the diff, and hands its records to the state machine.

use std::cell::Cell as Counter;
use std::sync::{Arc, OnceLock};

use abreast_core::diff::Incoming;
use abreast_core::{Side, Sides};

use super::digest::Digest;
use super::{Fields, Record};
use crate::cell::Cell;
use crate::json::RecordWriter;
use crate::kept::Kept;
use crate::scan::{Visitor, scan};
use crate::text::{Extent, Texts, same};
use crate::{Block, Fault, Hasher, Layout, Sightings, Syntax};

/// A key as the state machine keeps it.
pub type Key = Kept<22>;

/// A readable record.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    text: Extent,
    key: Extent,
    digest: Extent,
    /// The hash of its key.
    pub key_hash: u32,
    /// Counted from the block's first.
    line: u32,
}

/// The records of one block, up to the first that cannot be read.
#[derive(Debug)]
pub struct Batch {
    bytes: Vec<u8>,
    first_line: u64,
    /// How the partition is written.
    pub layout: Arc<Layout>,
    /// The records, in order.
    pub entries: Vec<Entry>,
    /// The line of the unreadable record that comes after them, and what is wrong with it.
    pub failure: Option<(u64, Fault)>,
    /// Which fields were seen.
    pub sightings: Sightings,
}

impl Batch {
    /// Parses a block of one side.
    pub fn parse(block: Block, side: Side, fields: &Fields, hasher: &Hasher) -> Batch {
        let (names, syntax) = (fields.names(side), &block.layout.syntax);
        let batch = Batch {
            bytes: Vec::new(),
            first_line: block.first_line,
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            failure: None,
            sightings: Sightings::new(names.len()),
        };
        let (key_fields, digest) = (fields.comparison().key[side].len(), fields.digest_for(syntax));
        let mut builder = Builder {
            batch,
            side,
            syntax,
            fields,
            key_fields,
            digest,
            hasher,
            texts: Texts::new(&block.bytes),
        };
        scan(&block, names, &mut builder);
        let (batch, made) = (builder.batch, builder.texts.made);
        Batch { bytes: block.followed_by(&made), ..batch }
    }
}

struct Builder<'a> {
    batch: Batch,
    side: Side,
    syntax: &'a Syntax,
    fields: &'a Fields,
    key_fields: usize,
    digest: Digest,
    hasher: &'a Hasher,
    texts: Texts<'a>,
}

impl Visitor for Builder<'_> {
    #[inline(always)]
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]) {
        let (batch, block) = (&mut self.batch, self.texts.block);
        if batch.failure.is_some() {
            return;
        }
        batch.sightings.note(self.syntax, || text.of(block), cells, Some(0));
        let (key_cells, other_cells) = cells.split_at(self.key_fields);
        let key = self.texts.key(key_cells);
        let digest = match self.digest {
            Digest::WholeText => text,
            Digest::Listed(count) => self.fields.digest_listed(&mut self.texts, &other_cells[..count]),
            Digest::ByName => {
                self.fields.digest_by_name(&mut self.texts, self.side, self.syntax, text.of(block))
            }
        };
        let (key_hash, line) = (self.hasher.hash(self.texts.get(key)), (line - batch.first_line) as u32);
        batch.entries.push(Entry { text, key, digest, key_hash, line });
    }

    fn quick_fields(&self) -> Option<[usize; 3]> {
        match (self.key_fields, self.digest) {
            (1, Digest::WholeText) => Some([0; 3]),
            (1, Digest::Listed(1)) if !self.fields.comparison().exact => Some([0, 1, 1]),
            _ => None,
        }
    }

    #[inline(always)]
    fn quick(&mut self, text: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool {
        let batch = &mut self.batch;
        let digest = if let Digest::WholeText = self.digest { Some(text) } else { plain(1) };
        let (Some(key), Some(digest), true) =
            (plain(0), digest, batch.sightings.has_seen_all() && batch.failure.is_none())
        else {
            return false;
        };
        let (key_hash, line) = (self.hasher.hash(key.of(self.texts.block)), (line - batch.first_line) as u32);
        batch.entries.push(Entry { text, key, digest, key_hash, line });
        true
    }

    fn unreadable(&mut self, _: Extent, line: u64, fault: Fault) {
        self.batch.failure.get_or_insert((line, fault));
    }
}

/// A record that waits for its counterpart. With the state machine's link, it fills one cache line.
#[derive(Debug)]
pub struct Held {
    bytes: Kept<22>,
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

/// The records of one batch on their way into the state machine.
#[derive(Clone, Copy, Debug)]
pub struct Arriving<'a> {
    /// The batch.
    pub batch: &'a Batch,
    /// Its side.
    pub side: Side,
    /// The caller's number for its source.
    pub partition: u32,
    /// The fields that the diff reads.
    pub fields: &'a Fields,
    /// Each partition's layout, set before any of its records arrives.
    pub layouts: &'a [OnceLock<Arc<Layout>>],
    /// Counts the memory that waiting records and their keys point to.
    pub heap_bytes: &'a Counter<usize>,
}

impl<'a> Arriving<'a> {
    /// One of the records, which has `position` records of its side before it.
    #[inline(always)]
    pub fn record(&'a self, entry: &'a Entry, position: u64) -> impl Incoming<Key = Key, Held = Held> + 'a {
        OneArriving { from: self, entry, position }
    }

    #[inline(never)]
    fn has_equal_fields(&self, entry: &Entry, waiting: &Held) -> bool {
        let layout = self.layouts[waiting.partition as usize].get().expect("its records have arrived");
        let this = Record { syntax: &self.batch.layout.syntax, text: entry.text.of(&self.batch.bytes) };
        let (left, right) = self.side.order(this, Record { syntax: &layout.syntax, text: waiting.text() });
        self.fields.comparison().differences(Sides::new(left, right)).is_empty()
    }
}

struct OneArriving<'a> {
    from: &'a Arriving<'a>,
    entry: &'a Entry,
    position: u64,
}

impl OneArriving<'_> {
    /// A key that is too long to be kept in place is counted with each of its waiting records.
    #[inline(always)]
    fn heap_bytes(&self, held: &Held) -> usize {
        let key = self.entry.key.len();
        held.bytes.heap_bytes() + if key < size_of::<Key>() { 0 } else { key }
    }
}

impl Incoming for OneArriving<'_> {
    type Key = Key;
    type Held = Held;

    #[inline(always)]
    fn key_hash(&self) -> u32 {
        self.entry.key_hash
    }

    #[inline(always)]
    fn has_key(&self, key: &Key) -> bool {
        same(self.entry.key.of(&self.from.batch.bytes), key)
    }

    #[inline(always)]
    fn equals(&self, waiting: &Held) -> bool {
        self.from.heap_bytes.update(|bytes| bytes - self.heap_bytes(waiting));
        same(self.entry.digest.of(&self.from.batch.bytes), waiting.digest.of(&waiting.bytes))
            || self.from.has_equal_fields(self.entry, waiting)
    }

    #[inline(always)]
    fn hold(self) -> Held {
        let (Arriving { batch, partition, heap_bytes, .. }, entry) = (*self.from, self.entry);
        let (bytes, digest) = Kept::record(&batch.bytes, entry.text, entry.digest);
        let (text_length, line) = (entry.text.len() as u32, batch.first_line + u64::from(entry.line));
        let held = Held { bytes, digest, text_length, partition, line, position: self.position };
        heap_bytes.update(|bytes| bytes + self.heap_bytes(&held));
        held
    }

    fn hold_with_key(self) -> (Key, Held) {
        (Kept::copy(&self.from.batch.bytes, self.entry.key), self.hold())
    }
}
