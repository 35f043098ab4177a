//! Hashes keys, ids and values.

use std::hash::{BuildHasher, Hash, Hasher};

/// 2⁶⁴ divided by the golden ratio: the multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// Hashes keys. Each run has a new random seed, so that crafted keys cannot force collisions in a table.
#[derive(Clone, Debug, Default)]
pub struct KeyHasher(foldhash::fast::RandomState);

impl KeyHasher {
    /// Hashes a short key of a diff, which is packed into one word.
    #[inline(always)]
    pub(crate) fn hash_word(&self, word: u64) -> u32 {
        mix(self.0.hash_one(word))
    }

    /// Hashes a text, such as a join's key.
    #[inline(always)]
    pub fn hash(&self, text: &[u8]) -> u32 {
        let mut hasher = self.0.build_hasher();
        hasher.write(text);
        mix(hasher.finish())
    }

    /// Hashes a key together with an id.
    #[inline(always)]
    pub(crate) fn hash_identity(&self, key_hash: u32, id: &[u8]) -> u32 {
        self.hash(id) ^ key_hash.rotate_left(13)
    }

    pub(crate) fn state(&self) -> &impl BuildHasher {
        &self.0
    }
}

/// Returns a hash whose 64 bits are mixed well enough that several such hashes can be summed.
#[inline(always)]
pub(crate) fn hash_64(hasher: &impl BuildHasher, value: impl Hash) -> u64 {
    let hash = hasher.hash_one(value);
    (hash ^ hash >> 32).wrapping_mul(GOLDEN_RATIO).rotate_left(29)
}

/// Reduces a hash to 32 bits that are all well mixed. Hash tables use the low bits, and the choice of a shard
/// uses the high bits.
#[inline(always)]
fn mix(hash: u64) -> u32 {
    (hash.wrapping_mul(GOLDEN_RATIO) >> 32) as u32
}
