//! The keys of a diff. Many keys are as short as a ticker symbol, and those are packed into one `u64` so that
//! they hash and compare as a number.

use abreast_core::diff::{IncomingKey, KeptKey, KeyBytes};
use serde::{Deserialize, Serialize};

use super::DiffEntry;
use crate::KeyHasher;
use crate::byte_range::ByteRange;
use crate::small_bytes::SmallBytes;
use crate::text::{TextArena, bytes_equal, display_key};

/// A key of up to this many bytes is packed into a word, with its length in the highest byte.
const MAX_PACKED_BYTES: usize = 7;

/// A longer key of up to this many bytes is stored without an allocation.
const INLINE_BYTES: usize = 16;

/// Set in the word of a key that is too long to pack.
const LONG_FLAG: u64 = 1 << 63;

/// A record's key within its batch. A short key is packed into the word. For a long key, the word holds
/// [`LONG_FLAG`], the key's length in the upper half, and its offset in the lower half.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedKey(pub u64);

impl PackedKey {
    #[inline(always)]
    pub fn new(texts: &TextArena<'_>, key: ByteRange) -> Self {
        if key.len() > MAX_PACKED_BYTES {
            return PackedKey(LONG_FLAG | (key.len() as u64) << 32 | u64::from(key.start));
        }
        let bytes = match texts.block.get(key.start as usize..key.start as usize + 8) {
            Some(bytes) => {
                u64::from_le_bytes(bytes.try_into().expect("the slice was taken with a length of eight"))
            }
            None => texts.get(key).iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        PackedKey(bytes & !(u64::MAX << (8 * key.len())) | (key.len() as u64) << 56)
    }

    /// Returns the range of a long key in the batch, or `None` for a short key.
    #[inline(always)]
    pub fn range(self) -> Option<ByteRange> {
        let start = self.0 as u32;
        (self.0 & LONG_FLAG != 0)
            .then(|| ByteRange { start, end: start + ((self.0 ^ LONG_FLAG) >> 32) as u32 })
    }
}

/// An owned key, as the state machine stores it.
#[derive(Clone, Debug)]
pub struct DiffKey {
    /// The packed key if it is short. Otherwise only the [`LONG_FLAG`] bit matters.
    word: u64,
    /// The bytes of a long key, or nothing if the key is short.
    long: SmallBytes<INLINE_BYTES>,
}

impl DiffKey {
    /// Creates a key from its normalized bytes.
    pub fn new(bytes: &[u8]) -> DiffKey {
        if bytes.len() > MAX_PACKED_BYTES {
            return DiffKey { word: LONG_FLAG, long: SmallBytes::concat(&[bytes]) };
        }
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        DiffKey { word: word | (bytes.len() as u64) << 56, long: SmallBytes::concat(&[]) }
    }

    /// Calls `read` with the key's bytes.
    pub fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        let bytes = self.word.to_le_bytes();
        read(if self.word & LONG_FLAG == 0 {
            &bytes[..usize::from(bytes[MAX_PACKED_BYTES])]
        } else {
            &self.long
        })
    }

    /// Formats the key for people.
    pub fn display(&self) -> String {
        self.with_bytes(display_key)
    }

    /// Adds the key's hash and heap size, so that the state machine can take a key that comes from no batch.
    pub fn kept(self, hasher: &KeyHasher) -> KeptKey<DiffKey> {
        let hash =
            if self.word & LONG_FLAG == 0 { hasher.hash_word(self.word) } else { hasher.hash(&self.long) };
        KeptKey { hash, heap_bytes: self.long.heap_bytes() as u32, key: self }
    }
}

impl KeyBytes for DiffKey {
    fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        DiffKey::with_bytes(self, read)
    }
}

impl Serialize for DiffKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_bytes(|bytes| serializer.serialize_bytes(bytes))
    }
}

impl<'de> Deserialize<'de> for DiffKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(DiffKey::new)
    }
}

impl PartialEq for DiffKey {
    fn eq(&self, other: &DiffKey) -> bool {
        if self.word & LONG_FLAG == 0 { self.word == other.word } else { self.long == other.long }
    }
}

/// The key of a record that is still in its batch.
#[derive(Clone, Copy)]
pub(super) struct KeyInBatch<'a> {
    pub bytes: &'a [u8],
    pub entry: &'a DiffEntry,
}

impl KeyInBatch<'_> {
    #[inline(always)]
    pub fn is_same_as(self, other: KeyInBatch<'_>) -> bool {
        match (self.entry.key.range(), other.entry.key.range()) {
            (Some(own), Some(others)) => bytes_equal(own.slice(self.bytes), others.slice(other.bytes)),
            _ => self.entry.key.0 == other.entry.key.0,
        }
    }
}

impl IncomingKey<DiffKey> for KeyInBatch<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.entry.key_hash
    }

    #[inline(always)]
    fn is(&self, key: &DiffKey) -> bool {
        match self.entry.key.range() {
            None => self.entry.key.0 == key.word,
            Some(range) => bytes_equal(range.slice(self.bytes), &key.long),
        }
    }

    fn into_key(self) -> DiffKey {
        DiffKey {
            word: self.entry.key.0,
            long: SmallBytes::copy(self.bytes, self.entry.key.range().unwrap_or_default()),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.entry.key.range().map(ByteRange::len).filter(|&length| length > INLINE_BYTES).unwrap_or(0)
    }
}
