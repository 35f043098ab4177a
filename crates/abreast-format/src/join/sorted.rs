//! A run of records, sorted into the order in which they take effect.

use std::io::{self, Read};

use abreast_core::reorder::{Run, Slice, Turn, merge, sorted_order};

use super::{IncomingJoinRecord, JoinBatch, JoinEntry};
use crate::byte_range::ByteRange;

/// Records sorted by turn, together with their bytes.
#[derive(Debug)]
pub struct SortedRun {
    bytes: Vec<u8>,
    entries: Vec<JoinEntry>,
    /// How much of `bytes` the entries use. The rest, such as filtered records, is freed by
    /// [`gather`](Self::gather).
    text_bytes: usize,
}

impl Run for SortedRun {
    type Item = JoinEntry;

    #[inline]
    fn items(&self) -> &[JoinEntry] {
        &self.entries
    }

    #[inline]
    fn turn(entry: &JoinEntry) -> Turn {
        entry.turn
    }

    fn pinned_bytes(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<JoinEntry>() + 256
    }

    fn needed_bytes(&self) -> usize {
        self.text_bytes + size_of_val(&self.entries[..])
    }
}

impl SortedRun {
    /// Sorts the records of a batch that take part in the join. Their turns must have been set.
    pub fn new(batch: JoinBatch) -> SortedRun {
        let JoinBatch { bytes, mut entries, .. } = batch;
        if batch.filtered > 0 || !batch.rejections.is_empty() {
            entries.retain(JoinEntry::is_wanted);
        }
        Self::of_entries(bytes, entries)
    }

    pub(super) fn of_entries(bytes: Vec<u8>, mut entries: Vec<JoinEntry>) -> SortedRun {
        if !entries.is_sorted_by_key(Self::turn) {
            let turns: Vec<Turn> = entries.iter().map(Self::turn).collect();
            entries = sorted_order(&turns).map(|index| entries[index]).collect();
        }
        let text_bytes = entries.iter().map(|entry| entry.text.len()).sum();
        SortedRun { bytes, entries, text_bytes }
    }

    /// Merges the slices by copying their records into one new run, which has no unused bytes.
    pub fn gather(slices: &[Slice<SortedRun>]) -> SortedRun {
        let size = |entry: &JoinEntry| {
            let outside = [entry.key, entry.id]
                .into_iter()
                .filter(|&part| !part.is_empty() && !entry.text.contains(part));
            entry.text.len() + outside.map(ByteRange::len).sum::<usize>()
        };
        let mut bytes = Vec::with_capacity(slices.iter().flat_map(Slice::items).map(size).sum());
        let places = merge(slices);
        let entries = (0..places.len()).map(|index| {
            let locate = |index: usize| {
                let slice = &slices[places[index].slice as usize];
                (&slice.run, slice.items()[places[index].item as usize])
            };
            let (run, entry) = locate(index);
            let (next_run, upcoming) = locate((index + 8).min(places.len() - 1));
            next_run.record(&upcoming).prefetch();
            let mut append = |part: ByteRange| {
                bytes.extend_from_slice(part.slice(&run.bytes));
                ByteRange::new(bytes.len() - part.len(), bytes.len())
            };
            let text = append(entry.text);
            let [key, id] = [entry.key, entry.id].map(|part| match part {
                _ if entry.text.contains(part) => part.relocated(entry.text.start, text.start as usize),
                _ => append(part),
            });
            JoinEntry { text, key, id, ..entry }
        });
        let entries = entries.collect();
        assert!(u32::try_from(bytes.len()).is_ok(), "a run is limited to 4 GiB");
        SortedRun { text_bytes: bytes.len(), bytes, entries }
    }

    /// Returns the entries and the texts as bytes, for spilling to disk. Only this process can
    /// [read](Self::read) them back, because the entries contain its hashes.
    pub fn as_bytes(&self) -> [&[u8]; 2] {
        [bytemuck::cast_slice(&self.entries), &self.bytes]
    }

    /// Reads back a run, given the lengths of the two parts that [`as_bytes`](Self::as_bytes) returned.
    pub fn read(mut from: impl Read, lengths: [usize; 2]) -> io::Result<SortedRun> {
        let mut entries = vec![bytemuck::Zeroable::zeroed(); lengths[0] / size_of::<JoinEntry>()];
        let mut bytes = vec![0; lengths[1]];
        from.read_exact(bytemuck::cast_slice_mut(&mut entries))?;
        from.read_exact(&mut bytes)?;
        Ok(SortedRun { text_bytes: bytes.len(), bytes, entries })
    }

    /// Returns the mean length of the run's records.
    pub fn record_bytes(&self) -> usize {
        self.text_bytes / self.entries.len().max(1)
    }

    /// Returns one of the records in the form that the state machine takes.
    #[inline(always)]
    pub fn record<'a>(&'a self, entry: &'a JoinEntry) -> IncomingJoinRecord<'a> {
        IncomingJoinRecord { bytes: &self.bytes, entry }
    }
}
