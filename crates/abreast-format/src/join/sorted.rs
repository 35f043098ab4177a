//! Records in the order in which they take effect.

use std::io::{self, Read};

use abreast_core::reorder::{Run, Slice, Turn, merge, sorted_order};

use super::{Arriving, Batch, Entry};
use crate::text::Extent;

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
        Self::of_entries(bytes, entries)
    }

    pub(super) fn of_entries(bytes: Vec<u8>, mut entries: Vec<Entry>) -> Sorted {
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
            next_run.record(&upcoming).prefetch();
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

    /// The mean length of its records.
    pub fn record_bytes(&self) -> usize {
        self.text_bytes / self.entries.len().max(1)
    }

    /// One of the records, for the state machine.
    #[inline(always)]
    pub fn record<'a>(&'a self, entry: &'a Entry) -> Arriving<'a> {
        Arriving { bytes: &self.bytes, entry }
    }
}
