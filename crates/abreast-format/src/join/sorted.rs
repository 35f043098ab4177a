//! Records in the order in which they take effect, and one record as the state machine holds it.

use std::io::{self, Read};

use abreast_core::join::Record;
use abreast_core::prefetch;
use abreast_core::reorder::{Run, Slice, Turn, merge, sorted_order};

use super::{Batch, Entry};
use crate::kept::Kept;
use crate::text::{Extent, SEPARATOR, display_key, same};

/// A record up to this long is held in place.
const INLINE_BYTES: usize = 70;

/// Records in order of their turns, with their bytes.
#[derive(Debug)]
pub struct Sorted {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// How many of the bytes belong to the entries.
    text_bytes: usize,
}

impl Run for Sorted {
    type Item = Entry;

    #[inline]
    fn items(&self) -> &[Entry] {
        &self.entries
    }

    #[inline]
    fn turn(entry: &Entry) -> Turn {
        entry.turn
    }

    fn pinned_bytes(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>() + 256
    }

    fn needed_bytes(&self) -> usize {
        self.text_bytes + size_of_val(&self.entries[..])
    }
}

impl Sorted {
    /// Sorts the wanted records of a batch whose turns have been set.
    pub fn new(batch: Batch) -> Sorted {
        let Batch { bytes, mut entries, .. } = batch;
        if batch.filtered > 0 || !batch.rejections.is_empty() {
            entries.retain(Entry::is_wanted);
        }
        if !entries.is_sorted_by_key(Self::turn) {
            let turns: Vec<Turn> = entries.iter().map(Self::turn).collect();
            entries = sorted_order(&turns).map(|index| entries[index]).collect();
        }
        let text_bytes = entries.iter().map(|entry| entry.text.len()).sum();
        Sorted { bytes, entries, text_bytes }
    }

    /// Copies the slices' records into one run that holds nothing else.
    pub fn gather(slices: &[Slice<Sorted>]) -> Sorted {
        let size = |entry: &Entry| {
            let outside = [entry.key, entry.id]
                .into_iter()
                .filter(|&part| !part.is_empty() && !entry.text.contains(part));
            entry.text.len() + outside.map(Extent::len).sum::<usize>()
        };
        let mut bytes = Vec::with_capacity(slices.iter().flat_map(Slice::items).map(size).sum());
        let places = merge(slices);
        let entries = (0..places.len()).map(|index| {
            let locate = |index: usize| {
                let slice = &slices[places[index].slice as usize];
                (&slice.run, slice.items()[places[index].item as usize])
            };
            let ((run, entry), (next_run, upcoming)) =
                (locate(index), locate((index + 8).min(places.len() - 1)));
            next_run.prefetch(&upcoming);
            let mut append = |part: Extent| {
                bytes.extend_from_slice(part.of(&run.bytes));
                Extent::new(bytes.len() - part.len(), bytes.len())
            };
            let text = append(entry.text);
            let [key, id] = [entry.key, entry.id].map(|part| match part {
                _ if entry.text.contains(part) => part.moved(entry.text.start, text.start as usize),
                _ => append(part),
            });
            Entry { text, key, id, ..entry }
        });
        let entries = entries.collect();
        assert!(u32::try_from(bytes.len()).is_ok(), "a run is limited to 4 GiB");
        Sorted { text_bytes: bytes.len(), bytes, entries }
    }

    /// The run as two stretches of bytes, which only this process can [read](Self::read) back.
    pub fn as_bytes(&self) -> [&[u8]; 2] {
        [bytemuck::cast_slice(&self.entries), &self.bytes]
    }

    /// Reads back stretches of these lengths.
    pub fn read(mut from: impl Read, lengths: [usize; 2]) -> io::Result<Sorted> {
        let mut entries = vec![bytemuck::Zeroable::zeroed(); lengths[0] / size_of::<Entry>()];
        let mut bytes = vec![0; lengths[1]];
        from.read_exact(bytemuck::cast_slice_mut(&mut entries))?;
        from.read_exact(&mut bytes)?;
        Ok(Sorted { text_bytes: bytes.len(), bytes, entries })
    }

    /// Starts loading a record's bytes.
    #[inline(always)]
    pub fn prefetch(&self, entry: &Entry) {
        let (start, last) = (entry.text.start as usize, self.bytes.len() - 1);
        // A short record is copied with what follows it, up to the size of its place.
        let end = (entry.text.end as usize).clamp(start + INLINE_BYTES, start + 192).min(last);
        for position in [start, (start + 64).min(end), (start + 128).min(end), end] {
            prefetch(&self.bytes[position]);
        }
    }

    /// Copies a record out, for the state machine. `partition` is the caller's number for its source.
    #[inline(always)]
    pub fn hold(&self, entry: &Entry, partition: u32) -> Held {
        let (bytes, key) = Kept::record(&self.bytes, entry.text, entry.key);
        Held { bytes, key, text_length: entry.text.len() as u32, partition, line: entry.line }
    }

    /// A record's key and id together, with their hash, if it has an id.
    #[inline(always)]
    pub fn identity(&self, entry: &Entry) -> Option<(u32, <Held as Record>::Identity)> {
        let hash = entry.id_hash()?;
        Some((hash, Kept::concat(&[entry.key.of(&self.bytes), &[SEPARATOR], entry.id.of(&self.bytes)])))
    }
}

/// One record, on its own. With the state machine's notes on it, it fills two cache lines.
#[derive(Debug)]
pub struct Held {
    bytes: Kept<INLINE_BYTES>,
    key: Extent,
    text_length: u32,
    pub(super) partition: u32,
    pub(super) line: u64,
}

impl Held {
    #[inline(always)]
    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[..self.text_length as usize]
    }

    /// The key, for people.
    pub fn key(&self) -> String {
        display_key(self.key.of(&self.bytes))
    }
}

impl Record for Held {
    type Identity = Kept<46>;

    #[inline(always)]
    fn same_key(&self, other: &Held) -> bool {
        same(self.key.of(&self.bytes), other.key.of(&other.bytes))
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }

    #[inline(always)]
    fn identity_heap_bytes(identity: &Kept<46>) -> usize {
        identity.heap_bytes()
    }
}
