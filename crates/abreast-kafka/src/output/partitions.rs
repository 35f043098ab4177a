//! Predicts the partitions of rows, so that a batch can be handed to librdkafka one partition at a time.
//!
//! librdkafka allocates each message by itself, and walks a partition's messages several times as a linked list.
//! Messages that are sent together lie together in memory, which saves those walks most of their cache misses.
//!
//! librdkafka still chooses every partition. A wrong prediction can only change the order of rows with different keys.

use std::num::NonZeroU32;

use abreast::connect::Publication;

/// The partitioner of Java's producer, so that rows are partitioned like most other topics.
pub(super) const PARTITIONER: &str = "murmur2_random";

/// Returns the partition and the index of each row, sorted, so that the rows of one partition keep their order.
/// Returns `None` if a row has no key, because its partition is then random.
pub(super) fn sort_by_partition(
    rows: &[Publication<'_>],
    partition_count: NonZeroU32,
) -> Option<Vec<(u32, usize)>> {
    let mut order = Vec::with_capacity(rows.len());
    for (index, row) in rows.iter().enumerate() {
        order.push((partition_of(row.key?, partition_count), index));
    }
    order.sort_by_key(|&(partition, _)| partition);
    Some(order)
}

/// The partition that [`PARTITIONER`] gives a key.
fn partition_of(key: &[u8], partition_count: NonZeroU32) -> u32 {
    (murmur2(key) & 0x7fff_ffff) % partition_count
}

/// MurmurHash2 with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ word >> 24).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MULTIPLIER);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    /// The values are those that librdkafka's own tests have from Java's producer.
    #[test]
    fn murmur2_agrees_with_java() {
        for (key, hash) in [
            ("", 0x106e_08d9),
            ("4", 0x5a4b_5ca1),
            ("34", 0x8739_30da),
            ("234", 0xe7c0_09ca),
            ("1234", 0x9fc9_7b14),
            ("kafka", 0xd067_cf64),
            ("giberish123456789", 0x8f55_2b0c),
        ] {
            assert_eq!(super::murmur2(key.as_bytes()), hash, "{key}");
        }
    }
}
