//! A join's records as a checkpoint has them: without hashes, which differ from process to process.

use abreast_core::join::Incoming;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Timestamp};
use serde::{Deserialize, Serialize};

use super::record::POSITION_BITS;
use super::{Arriving, Entry, Held, Sorted, View, first_rank, side_of};
use crate::kept::Kept;
use crate::text::{Extent, same};
use crate::{Hasher, Identity};

/// A record with its key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stored<'a> {
    /// The caller's number for its source.
    pub partition: u32,
    /// The physical line on which it starts.
    pub line: u64,
    /// Its bytes.
    #[serde(with = "serde_bytes")]
    pub text: &'a [u8],
    /// Its key, as it compares.
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
}

/// A record that is ahead of the clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredAhead<'a> {
    /// Its side.
    pub side: Side,
    /// When it happened.
    pub time: Timestamp,
    /// Its effective time.
    pub at: Timestamp,
    position: u64,
    /// The record.
    pub record: Stored<'a>,
    #[serde(with = "serde_bytes")]
    id: &'a [u8],
}

impl<const N: usize> Held<N> {
    /// The record, for a checkpoint.
    pub fn stored(&self) -> Stored<'_> {
        let (text, key) = (&self.bytes[..self.text_length as usize], self.key.of(&self.bytes));
        Stored { partition: self.partition, line: self.line, text, key }
    }
}

impl<const N: usize> Incoming<Held<N>> for Stored<'_> {
    fn view(&self) -> View<'_> {
        View { text: self.text, partition: self.partition, line: self.line }
    }

    fn has_key_of(&self, held: &Held<N>) -> bool {
        same(self.key, held.key.of(&held.bytes))
    }

    fn identity(&mut self) -> Option<(u32, Identity)> {
        None
    }

    fn hold<T>(self, put: impl FnOnce(Held<N>) -> T) -> T {
        let Stored { partition, line, text, key } = self;
        let (start, bytes) = match memchr::memmem::find(text, key) {
            Some(start) => (start, Kept::concat(&[text])),
            None => (text.len(), Kept::concat(&[text, key])),
        };
        let key = Extent::new(start, start + key.len());
        put(Held { bytes, key, text_length: text.len() as u32, partition, line })
    }
}

impl<'a> Arriving<'a> {
    /// The record, for a checkpoint.
    pub fn stored(self) -> StoredAhead<'a> {
        let Entry { turn, time, line, text, key, id, .. } = *self.entry;
        let [text, key, id] = [text, key, id].map(|part| part.of(self.bytes));
        let record = Stored { partition: self.partition(), line, text, key };
        let position = turn.rank & ((1 << POSITION_BITS) - 1);
        StoredAhead { side: side_of(turn), time, at: turn.at, position, record, id }
    }
}

impl Sorted {
    /// A run of records from a checkpoint.
    pub fn restore(records: &[StoredAhead<'_>], hasher: &Hasher) -> Sorted {
        let size = |each: &StoredAhead<'_>| each.record.text.len() + each.record.key.len() + each.id.len();
        let mut bytes = Vec::with_capacity(records.iter().map(size).sum());
        let entry = |&StoredAhead { side, time, at, position, record, id }: &StoredAhead<'_>| {
            let key_hash = hasher.hash(record.key);
            let id_hash = hasher.hash_identity(key_hash, id);
            let [text, key, id] = [record.text, record.key, id].map(|part| {
                bytes.extend_from_slice(part);
                Extent::new(bytes.len() - part.len(), bytes.len())
            });
            let turn = Turn { at, rank: first_rank(side, record.partition as usize) + position };
            Entry { turn, time, line: record.line, key_hash, id_hash, text, key, id }
        };
        let entries = records.iter().map(entry).collect();
        Sorted::of_entries(bytes, entries)
    }
}
