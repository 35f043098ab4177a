//! All the records of as many keys as fit in memory.
//!
//! A key is kept if its hash is below a limit, which is lowered in fixed steps until the rest fit. The
//! hash has a fixed seed, so the sample depends on the records alone, and not on their order.

use std::hash::{BuildHasher, Hash};

use abreast_core::{Side, Timestamp};
use foldhash::quality::FixedState;

/// Each is small enough to be sorted in a core's own cache, and they share the work among threads.
const BUCKETS: usize = 256;

/// A longer key is kept as its start and a hash.
const MAX_KEY_BYTES: usize = 120;

/// Places in a bucket have 32 bits.
const MAX_BUCKET_BYTES: usize = 2 << 30;

pub(super) fn fixed_hash(value: impl Hash) -> u64 {
    FixedState::with_seed(0).hash_one(value)
}

/// What is kept of a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kept {
    /// Records with one hash are kept or left out together.
    pub hash: u64,
    pub time: Timestamp,
    pub side: Side,
    /// Whether a join with the recommended disorder would find it late.
    pub is_far_behind: bool,
    /// Once the bucket is sorted, whether the record before has the same key.
    pub continues_key: bool,
    /// Where its key is in the bucket. The hash of its id follows that, if the sample has ids.
    start: u32,
    key_bytes: u8,
}

impl Kept {
    pub fn new(hash: u64, time: Timestamp, side: Side, is_far_behind: bool) -> Self {
        Kept { hash, time, side, is_far_behind, continues_key: false, start: 0, key_bytes: 0 }
    }
}

#[derive(Debug, Default)]
pub(super) struct Bucket {
    pub records: Vec<Kept>,
    pub texts: Texts,
}

#[derive(Debug, Default)]
pub(super) struct Texts(Vec<u8>);

impl Texts {
    #[inline]
    pub fn key(&self, record: &Kept) -> &[u8] {
        &self.0[record.start as usize..][..record.key_bytes.into()]
    }

    /// The hash of its id, or zero for none. Only for a sample that has ids.
    pub fn id(&self, record: &Kept) -> u64 {
        let after_key = &self.0[record.start as usize + usize::from(record.key_bytes)..];
        u64::from_le_bytes(*after_key.first_chunk().expect("the sample has ids"))
    }
}

impl Bucket {
    #[inline]
    fn push(&mut self, record: Kept, key: &[u8], id: Option<u64>) {
        let (start, texts) = (self.texts.0.len(), &mut self.texts.0);
        texts.extend_from_slice(key);
        id.into_iter().for_each(|id| texts.extend(id.to_le_bytes()));
        self.records.push(Kept { start: start as u32, key_bytes: key.len() as u8, ..record });
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.records[..]) + self.texts.0.len()
    }

    /// Puts the records in order of hash, key, time and side.
    pub fn sort(&mut self) {
        let Bucket { records, texts } = self;
        records.sort_unstable_by_key(|record| record.hash);
        for alike in records.chunk_by_mut(|one, next| one.hash == next.hash).filter(|alike| alike.len() > 1) {
            alike.sort_unstable_by_key(|record| (record.time, record.side, record.is_far_behind));
            let has_one_key = alike[1..].iter().all(|record| texts.key(record) == texts.key(&alike[0]));
            if !has_one_key {
                alike.sort_by_key(|record| texts.key(record));
            }
            for nth in 1..alike.len() {
                alike[nth].continues_key =
                    has_one_key || texts.key(&alike[nth]) == texts.key(&alike[nth - 1]);
            }
        }
    }
}

/// The records of each key, among some that are sorted.
pub(super) fn by_key(records: &[Kept]) -> impl Iterator<Item = &[Kept]> {
    records.chunk_by(|_, next| next.continues_key)
}

pub(super) struct Sample {
    pub buckets: Vec<Bucket>,
    pub has_ids: bool,
    /// No hash above this is kept.
    limit: u64,
    /// How many records it has been given.
    offered: u64,
    bytes: usize,
    most_bytes: usize,
}

impl Sample {
    pub fn new(most_bytes: usize, has_ids: bool) -> Self {
        Sample {
            buckets: (0..BUCKETS).map(|_| Bucket::default()).collect(),
            has_ids,
            limit: u64::MAX,
            offered: 0,
            bytes: 0,
            most_bytes,
        }
    }

    /// The share of all keys that it has.
    pub fn share(&self) -> f64 {
        self.limit as f64 / u64::MAX as f64
    }

    pub fn len(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.records.len()).sum()
    }

    /// How many records each that it has stands for. It never makes more than there were.
    pub fn weight(&self) -> f64 {
        (self.offered.max(1) as f64 / self.len().max(1) as f64).min(1.0 / self.share())
    }

    /// An estimate for the whole input, from a count in the sample.
    pub fn scaled(&self, count: u64) -> u64 {
        if self.limit == u64::MAX { count } else { (count as f64 * self.weight()).round() as u64 }
    }

    /// `id` is the hash of its id, or zero for none.
    #[inline]
    pub fn add(&mut self, record: Kept, key: &[u8], id: u64) {
        self.offered += 1;
        if record.hash > self.limit {
            return;
        }
        let (bucket, id) = (&mut self.buckets[record.hash as usize % BUCKETS], self.has_ids.then_some(id));
        let before = bucket.bytes();
        match key.split_at_checked(MAX_KEY_BYTES) {
            Some((start, rest @ [_, ..])) => {
                bucket.push(record, &[start, format!("…{:x}", fixed_hash(rest)).as_bytes()].concat(), id)
            }
            _ => bucket.push(record, key, id),
        }
        self.bytes += bucket.bytes() - before;
        if self.bytes > self.most_bytes || bucket.texts.0.len() > MAX_BUCKET_BYTES {
            self.thin();
        }
    }

    #[cold]
    fn thin(&mut self) {
        let is_too_large = |bucket: &Bucket| bucket.texts.0.len() > MAX_BUCKET_BYTES;
        while self.limit > 0 && (self.bytes > self.most_bytes || self.buckets.iter().any(is_too_large)) {
            self.limit = self.limit / 4 * 3;
            for bucket in self
                .buckets
                .iter_mut()
                .filter(|bucket| bucket.records.iter().any(|record| record.hash > self.limit))
            {
                let old = std::mem::take(bucket);
                for record in old.records.iter().filter(|record| record.hash <= self.limit) {
                    bucket.push(*record, old.texts.key(record), self.has_ids.then(|| old.texts.id(record)));
                }
            }
            self.bytes = self.buckets.iter().map(Bucket::bytes).sum();
        }
    }
}
