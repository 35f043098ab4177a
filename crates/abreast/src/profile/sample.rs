//! Keeps all the records of as many keys as fit in memory.
//!
//! A key is kept if its hash is below a limit, which is lowered in fixed steps until the remaining keys fit. The hash
//! has a fixed seed, so the sample depends on the records alone, and not on their order.

use std::hash::{BuildHasher, Hash};

use abreast_core::{Side, Timestamp};
use foldhash::quality::FixedState;

/// Each bucket is small enough to be sorted in a core's own cache, and threads divide the work by bucket.
const BUCKETS: usize = 256;

/// A key that is longer than this is stored as its start and a hash of the rest.
const MAX_KEY_BYTES: usize = 120;

/// A bucket's keys must stay below this size, since offsets into them have 32 bits.
const MAX_BUCKET_KEY_BYTES: usize = 2 << 30;

/// Stands in for the hash of the id of a record that has none.
pub(super) const NO_ID: u64 = 0;

/// A hash that is the same in every run.
pub(super) fn fixed_hash(value: impl Hash) -> u64 {
    FixedState::with_seed(0).hash_one(value)
}

/// What the sample keeps of a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct SampledRecord {
    /// Records that have the same hash are kept or left out together.
    pub hash: u64,
    pub time: Timestamp,
    pub side: Side,
    /// Whether a join with the recommended `--disorder` would find the record late.
    pub is_far_behind: bool,
    /// Once the bucket is sorted, whether the previous record has the same key.
    pub continues_key: bool,
    /// Where the record's key starts in its bucket's [`KeyStore`].
    key_start: u32,
    key_length: u8,
}

impl SampledRecord {
    pub fn new(hash: u64, time: Timestamp, side: Side, is_far_behind: bool) -> Self {
        SampledRecord { hash, time, side, is_far_behind, continues_key: false, key_start: 0, key_length: 0 }
    }
}

/// The keys of a bucket's records, end to end. If the sample has ids, the hash of a record's id follows its key.
#[derive(Debug, Default)]
pub(super) struct KeyStore {
    bytes: Vec<u8>,
}

impl KeyStore {
    #[inline]
    pub fn key(&self, record: &SampledRecord) -> &[u8] {
        &self.bytes[record.key_start as usize..][..record.key_length.into()]
    }

    /// The hash of the record's id, or [`NO_ID`]. Call this only for a sample that has ids.
    pub fn id_hash(&self, record: &SampledRecord) -> u64 {
        let after_key = &self.bytes[record.key_start as usize + usize::from(record.key_length)..];
        u64::from_le_bytes(*after_key.first_chunk().expect("a sample with ids stores a hash after every key"))
    }
}

#[derive(Debug, Default)]
pub(super) struct Bucket {
    pub records: Vec<SampledRecord>,
    pub keys: KeyStore,
}

impl Bucket {
    #[inline]
    fn push(&mut self, record: SampledRecord, key: &[u8], id_hash: Option<u64>) {
        let key_start = self.keys.bytes.len() as u32;
        self.keys.bytes.extend_from_slice(key);
        if let Some(id_hash) = id_hash {
            self.keys.bytes.extend(id_hash.to_le_bytes());
        }
        self.records.push(SampledRecord { key_start, key_length: key.len() as u8, ..record });
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.records[..]) + self.keys.bytes.len()
    }

    fn is_too_large(&self) -> bool {
        self.keys.bytes.len() > MAX_BUCKET_KEY_BYTES
    }

    /// Drops the records whose hashes are above the limit, and frees their memory.
    fn drop_above(&mut self, hash_limit: u64, has_ids: bool) {
        if self.records.iter().all(|record| record.hash <= hash_limit) {
            return;
        }
        let old = std::mem::take(self);
        for record in old.records.iter().filter(|record| record.hash <= hash_limit) {
            self.push(*record, old.keys.key(record), has_ids.then(|| old.keys.id_hash(record)));
        }
    }

    /// Sorts the records by hash, key, time and side, and sets their `continues_key`.
    pub fn sort(&mut self) {
        let Bucket { records, keys } = self;
        records.sort_unstable_by_key(|record| record.hash);
        for group in records.chunk_by_mut(|one, next| one.hash == next.hash).filter(|group| group.len() > 1) {
            group.sort_unstable_by_key(|record| (record.time, record.side, record.is_far_behind));
            let has_one_key = group[1..].iter().all(|record| keys.key(record) == keys.key(&group[0]));
            if !has_one_key {
                // This sort is stable, so each key's records stay in order of time.
                group.sort_by_key(|record| keys.key(record));
            }
            for index in 1..group.len() {
                group[index].continues_key =
                    has_one_key || keys.key(&group[index]) == keys.key(&group[index - 1]);
            }
        }
    }
}

/// Splits records from a sorted bucket into one slice for each key.
pub(super) fn by_key(records: &[SampledRecord]) -> impl Iterator<Item = &[SampledRecord]> {
    records.chunk_by(|_, next| next.continues_key)
}

pub(super) struct Sample {
    pub buckets: Vec<Bucket>,
    pub has_ids: bool,
    /// A record whose hash is above this is left out.
    hash_limit: u64,
    /// How many records have been added, including those that were left out.
    offered_records: u64,
    used_bytes: usize,
    max_bytes: usize,
}

impl Sample {
    pub fn new(max_bytes: usize, has_ids: bool) -> Self {
        Sample {
            buckets: (0..BUCKETS).map(|_| Bucket::default()).collect(),
            has_ids,
            hash_limit: u64::MAX,
            offered_records: 0,
            used_bytes: 0,
            max_bytes,
        }
    }

    /// The share of all keys that the sample has, from 0 to 1.
    pub fn share(&self) -> f64 {
        self.hash_limit as f64 / u64::MAX as f64
    }

    /// How many records the sample has.
    pub fn len(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.records.len()).sum()
    }

    /// How many records of the input each sampled record stands for. The weight is capped, so that the sample never
    /// stands for more records than there were.
    pub fn weight(&self) -> f64 {
        let cap = self.offered_records.max(1) as f64 / self.len().max(1) as f64;
        cap.min(1.0 / self.share())
    }

    /// Turns a count in the sample into an estimate for the whole input.
    pub fn scale_up(&self, count: u64) -> u64 {
        if self.hash_limit == u64::MAX { count } else { (count as f64 * self.weight()).round() as u64 }
    }

    /// Adds a record, unless its key is left out. `id_hash` is the hash of the record's id, or [`NO_ID`].
    #[inline]
    pub fn add(&mut self, record: SampledRecord, key: &[u8], id_hash: u64) {
        self.offered_records += 1;
        if record.hash > self.hash_limit {
            return;
        }
        let id_hash = self.has_ids.then_some(id_hash);
        let bucket = &mut self.buckets[record.hash as usize % BUCKETS];
        let bytes_before = bucket.used_bytes();
        if key.len() <= MAX_KEY_BYTES {
            bucket.push(record, key, id_hash);
        } else {
            let (start, rest) = key.split_at(MAX_KEY_BYTES);
            let shortened = [start, format!("…{:x}", fixed_hash(rest)).as_bytes()].concat();
            bucket.push(record, &shortened, id_hash);
        }
        self.used_bytes += bucket.used_bytes() - bytes_before;
        if self.used_bytes > self.max_bytes || bucket.is_too_large() {
            self.shrink_to_budget();
        }
    }

    /// Drops a quarter of the keys at a time, until the rest fit.
    #[cold]
    fn shrink_to_budget(&mut self) {
        while self.hash_limit > 0
            && (self.used_bytes > self.max_bytes || self.buckets.iter().any(Bucket::is_too_large))
        {
            self.hash_limit = self.hash_limit / 4 * 3;
            for bucket in &mut self.buckets {
                bucket.drop_above(self.hash_limit, self.has_ids);
            }
            self.used_bytes = self.buckets.iter().map(Bucket::used_bytes).sum();
        }
    }
}
