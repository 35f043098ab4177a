//! A diff's keys. Many are as short as a ticker symbol, and those are handled as one number.

use abreast_core::diff::{IncomingKey, KeptKey};
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::Hasher;
use crate::kept::Kept;
use crate::text::{Extent, Texts, display_key, same};

/// A key of up to this many bytes is its own word, with its length in the last byte.
const SHORT: usize = 7;

/// A longer key up to this long is kept in place.
const INLINE_BYTES: usize = 16;

/// Marks a word as the extent of a longer key.
const LONG: u64 = 1 << 63;

/// A record's key within its batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeyWord(pub u64);

impl KeyWord {
    #[inline(always)]
    pub fn new(texts: &Texts<'_>, key: Extent) -> Self {
        if key.len() > SHORT {
            return KeyWord(LONG | (key.len() as u64) << 32 | u64::from(key.start));
        }
        let bytes = match texts.block.get(key.start as usize..key.start as usize + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("they are eight")),
            None => texts.get(key).iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        KeyWord(bytes & !(u64::MAX << (8 * key.len())) | (key.len() as u64) << 56)
    }

    /// Where the key is, unless it is short.
    #[inline(always)]
    pub fn extent(self) -> Option<Extent> {
        let start = self.0 as u32;
        (self.0 & LONG != 0).then(|| Extent { start, end: start + ((self.0 ^ LONG) >> 32) as u32 })
    }
}

/// A key as the state machine keeps it.
#[derive(Clone, Debug)]
pub struct Key {
    word: u64,
    /// Empty if the key is short.
    long: Kept<INLINE_BYTES>,
}

impl Key {
    /// A key with these bytes.
    pub fn new(bytes: &[u8]) -> Key {
        if bytes.len() > SHORT {
            return Key { word: LONG, long: Kept::concat(&[bytes]) };
        }
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Key { word: word | (bytes.len() as u64) << 56, long: Kept::concat(&[]) }
    }

    /// Hands `look` its bytes.
    pub fn with_bytes<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        let bytes = self.word.to_le_bytes();
        look(if self.word & LONG == 0 { &bytes[..usize::from(bytes[SHORT])] } else { &self.long })
    }

    /// The key, for people.
    pub fn display(&self) -> String {
        self.with_bytes(display_key)
    }

    /// The key with what its batch would have known of it.
    pub fn kept(self, hasher: &Hasher) -> KeptKey<Key> {
        let hash = if self.word & LONG == 0 { hasher.hash_word(self.word) } else { hasher.hash(&self.long) };
        KeptKey { hash, heap_bytes: self.long.heap_bytes() as u32, key: self }
    }
}

impl Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_bytes(|bytes| serializer.serialize_bytes(bytes))
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Key::new)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        if self.word & LONG == 0 { self.word == other.word } else { self.long == other.long }
    }
}

/// The key of a record that is still in its batch.
#[derive(Clone, Copy)]
pub(super) struct ArrivingKey<'a> {
    pub bytes: &'a [u8],
    pub entry: &'a Entry,
}

impl IncomingKey<Key> for ArrivingKey<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.entry.key_hash
    }

    #[inline(always)]
    fn is(&self, key: &Key) -> bool {
        match self.entry.key.extent() {
            None => self.entry.key.0 == key.word,
            Some(extent) => same(extent.of(self.bytes), &key.long),
        }
    }

    fn into_key(self) -> Key {
        Key {
            word: self.entry.key.0,
            long: Kept::copy(self.bytes, self.entry.key.extent().unwrap_or_default()),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.entry.key.extent().map(Extent::len).filter(|&length| length > INLINE_BYTES).unwrap_or(0)
    }
}
