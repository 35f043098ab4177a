//! A join's records in the form that a checkpoint stores. Hashes are left out, because they differ from
//! process to process.

use abreast_core::join::Incoming;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Timestamp};
use serde::{Deserialize, Serialize};

use super::record::POSITION_BITS;
use super::{HeldJoinRecord, IncomingJoinRecord, JoinEntry, RecordView, SortedRun, first_rank, side_of};
use crate::annotated::unpacked;
use crate::byte_range::ByteRange;
use crate::small_bytes::SmallBytes;
use crate::text::bytes_equal;
use crate::{Identity, KeyHasher};

/// A stored record with its key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredJoinRecord<'a> {
    /// The caller's number for the record's partition.
    pub partition: u32,
    /// The physical line on which the record starts.
    pub line: u64,
    /// The record's bytes. A packed record is stored as its text.
    #[serde(serialize_with = "serialize_as_text", deserialize_with = "serde_bytes::deserialize")]
    pub text: &'a [u8],
    /// The record's normalized key.
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
}

fn serialize_as_text<S: serde::Serializer>(record: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(&unpacked(record))
}

/// A stored record that is ahead of the clock, and so has not taken effect yet.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredAhead<'a> {
    /// The record's side.
    pub side: Side,
    /// The record's own time.
    pub time: Timestamp,
    /// The record's effective time.
    pub at: Timestamp,
    /// The record's position in its partition.
    position: u64,
    /// The record's text, key and origin.
    pub record: StoredJoinRecord<'a>,
    #[serde(with = "serde_bytes")]
    id: &'a [u8],
}

impl<const N: usize> HeldJoinRecord<N> {
    /// Returns the record in the form that a checkpoint stores.
    pub fn stored(&self) -> StoredJoinRecord<'_> {
        let text = &self.bytes[..self.text_length as usize];
        let key = self.key.slice(&self.bytes);
        StoredJoinRecord { partition: self.partition, line: self.line, text, key }
    }
}

impl<const N: usize> Incoming<HeldJoinRecord<N>> for StoredJoinRecord<'_> {
    fn view(&self) -> RecordView<'_> {
        RecordView { text: self.text, partition: self.partition, line: self.line }
    }

    fn has_key_of(&self, held: &HeldJoinRecord<N>) -> bool {
        bytes_equal(self.key, held.key.slice(&held.bytes))
    }

    fn identity(&mut self) -> Option<(u32, Identity)> {
        None
    }

    fn hold<T>(self, put: impl FnOnce(HeldJoinRecord<N>) -> T) -> T {
        let StoredJoinRecord { partition, line, text, key } = self;
        // The key is copied separately only if it does not occur in the text.
        let (key_start, bytes) = match memchr::memmem::find(text, key) {
            Some(key_start) => (key_start, SmallBytes::concat(&[text])),
            None => (text.len(), SmallBytes::concat(&[text, key])),
        };
        let key = ByteRange::new(key_start, key_start + key.len());
        put(HeldJoinRecord { bytes, key, text_length: text.len() as u32, partition, line })
    }
}

impl<'a> IncomingJoinRecord<'a> {
    /// Returns the record in the form that a checkpoint stores.
    pub fn stored(self) -> StoredAhead<'a> {
        let JoinEntry { turn, time, line, text, key, id, .. } = *self.entry;
        let [text, key, id] = [text, key, id].map(|part| part.slice(self.bytes));
        let record = StoredJoinRecord { partition: self.partition(), line, text, key };
        let position = turn.rank & ((1 << POSITION_BITS) - 1);
        StoredAhead { side: side_of(turn), time, at: turn.at, position, record, id }
    }
}

impl SortedRun {
    /// Builds a run from the records of a checkpoint, and hashes them with this process's hasher.
    pub fn restore(records: &[StoredAhead<'_>], hasher: &KeyHasher) -> SortedRun {
        let size = |each: &StoredAhead<'_>| each.record.text.len() + each.record.key.len() + each.id.len();
        let mut bytes = Vec::with_capacity(records.iter().map(size).sum());
        let entry = |&StoredAhead { side, time, at, position, record, id }: &StoredAhead<'_>| {
            let key_hash = hasher.hash(record.key);
            let id_hash = hasher.hash_identity(key_hash, id);
            let [text, key, id] = [record.text, record.key, id].map(|part| {
                bytes.extend_from_slice(part);
                ByteRange::new(bytes.len() - part.len(), bytes.len())
            });
            let turn = Turn { at, rank: first_rank(side, record.partition as usize) + position };
            JoinEntry { turn, time, line: record.line, key_hash, id_hash, text, key, id }
        };
        let entries = records.iter().map(entry).collect();
        SortedRun::of_entries(bytes, entries)
    }
}
