//! The digests of each key's agreed value. A table has one for every row, so they are packed tightly.

use crate::Sides;
use crate::hash_index::HashIndex;

/// Each side's [digest](crate::diff::ValueComparer::digest) of a key's agreed value.
pub type AgreedDigests = Sides<u64>;

/// The digests of a key whose agreed value is that it has none. Such a key needs no entry.
pub(super) const NO_VALUE: AgreedDigests = Sides::new(0, 0);

/// The entries of deleted keys are removed once they are half of all entries, and at least this many.
const MIN_DELETED_TO_REMOVE: usize = 1_000;

/// A key that can be kept as bytes.
pub trait KeyBytes {
    /// Calls `read` with bytes that only equal keys have.
    fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T;
}

struct Entry {
    /// Where the key ends in [`AgreedKeys::key_bytes`]. It starts where the previous entry's ends.
    key_end: usize,
    digests: AgreedDigests,
}

#[derive(Default)]
pub(super) struct AgreedKeys {
    entries: Vec<Entry>,
    key_bytes: Vec<u8>,
    index: HashIndex,
    /// How many entries have [`NO_VALUE`].
    deleted: usize,
}

impl AgreedKeys {
    fn key(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |previous| self.entries[previous].key_end);
        &self.key_bytes[start..self.entries[number].key_end]
    }

    fn find(&self, hash: u32, key: &[u8]) -> Option<usize> {
        let (_, number) = self.index.find(hash, |number| self.key(number as usize) == key).ok()?;
        Some(number as usize)
    }

    pub fn get(&self, hash: u32, key: &[u8]) -> AgreedDigests {
        self.find(hash, key).map_or(NO_VALUE, |number| self.entries[number].digests)
    }

    pub fn set(&mut self, hash: u32, key: &[u8], digests: AgreedDigests) {
        if let Some(number) = self.find(hash, key) {
            let earlier = std::mem::replace(&mut self.entries[number].digests, digests);
            self.deleted = self.deleted + usize::from(digests == NO_VALUE) - usize::from(earlier == NO_VALUE);
            if self.deleted >= MIN_DELETED_TO_REMOVE.max(self.entries.len() / 2) {
                self.remove_deleted();
            }
        } else if digests != NO_VALUE {
            self.index.insert_new(hash, self.entries.len() as u32);
            self.key_bytes.extend_from_slice(key);
            self.entries.push(Entry { key_end: self.key_bytes.len(), digests });
        }
    }

    fn remove_deleted(&mut self) {
        let all = std::mem::take(self);
        // In the order of the index, the hashes would all fall into one part of the new index while that is small.
        let mut hashes = Vec::from_iter(all.index.entries());
        hashes.sort_unstable_by_key(|&(_, number)| number);
        for (number, (hash, _)) in hashes.into_iter().enumerate() {
            self.set(hash, all.key(number), all.entries[number].digests);
        }
    }

    /// The keys that have a value.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], AgreedDigests)> {
        let all = self.entries.iter().enumerate().map(|(number, entry)| (self.key(number), entry.digests));
        all.filter(|&(_, digests)| digests != NO_VALUE)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.key_bytes.len() + self.index.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleted_keys_give_their_memory_back_and_the_others_keep_their_values() {
        let mut agreed = AgreedKeys::default();
        let hash = |key: u64| (key / 2).wrapping_mul(0x9E37_79B9) as u32;
        for key in 1..50_000 {
            agreed.set(hash(key), key.to_string().as_bytes(), Sides::new(key, key));
            if key % 100 != 0 {
                agreed.set(hash(key), key.to_string().as_bytes(), NO_VALUE);
            }
        }
        assert!(agreed.bytes() < 100_000);
        assert_eq!(agreed.iter().count(), 499);
        for key in 1..50_000 {
            let expected = if key % 100 == 0 { Sides::new(key, key) } else { NO_VALUE };
            assert_eq!(agreed.get(hash(key), key.to_string().as_bytes()), expected);
        }
    }
}
