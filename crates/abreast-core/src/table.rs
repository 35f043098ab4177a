//! A hash table from 32-bit hashes to 32-bit values, whose buckets can be prefetched.
//!
//! That is the one thing that `hashbrown` does not offer. Probing is linear, at most a quarter of
//! the buckets are in use so that most probes end at once, and removal leaves no tombstones.

use crate::prefetch;
use crate::slab::NO_SLOT;

const MIN_BUCKETS: usize = 16;

#[derive(Clone, Copy, Debug)]
struct Bucket {
    hash: u32,
    value: u32,
}

const EMPTY: Bucket = Bucket { hash: 0, value: NO_SLOT };

#[derive(Debug)]
pub(crate) struct Table {
    buckets: Vec<Bucket>,
    len: usize,
}

/// A bucket: in use if it was found, free if not. Any change to the table outdates it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position(usize);

impl Default for Table {
    fn default() -> Self {
        Table { buckets: vec![EMPTY; MIN_BUCKETS], len: 0 }
    }
}

impl Table {
    pub fn with_capacity(values: usize) -> Self {
        Table { buckets: vec![EMPTY; (4 * values).next_power_of_two().max(MIN_BUCKETS)], len: 0 }
    }

    /// Adds a value whose key is known not to be there.
    pub fn insert_new(&mut self, hash: u32, value: u32) {
        self.insert(self.find(hash, |_| false).expect_err("nothing is wanted"), hash, value);
    }

    #[inline(always)]
    fn wrap(&self, index: usize) -> usize {
        index & (self.buckets.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        // The next bucket is read too, and one time in eight it is on the next cache line.
        let offset = self.wrap(hash as usize) * size_of::<Bucket>();
        prefetch(&self.buckets[..], offset);
        prefetch(&self.buckets[..], offset + size_of::<Bucket>());
    }

    /// The first value with this hash that `is_wanted`, or else the place to insert one.
    #[inline(always)]
    pub fn find(
        &self,
        hash: u32,
        mut is_wanted: impl FnMut(u32) -> bool,
    ) -> Result<(Position, u32), Position> {
        let mut index = self.wrap(hash as usize);
        loop {
            let bucket = self.buckets[index];
            if bucket.value == NO_SLOT {
                return Err(Position(index));
            }
            if bucket.hash == hash && is_wanted(bucket.value) {
                return Ok((Position(index), bucket.value));
            }
            index = self.wrap(index + 1);
        }
    }

    /// The value in the hash's first two buckets whose hash agrees, else [`NO_SLOT`]; without a branch.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> u32 {
        [1, 0].into_iter().fold(NO_SLOT, |guess, step| {
            let bucket = self.buckets[self.wrap(hash as usize + step)];
            std::hint::select_unpredictable(bucket.hash == hash, bucket.value, guess)
        })
    }

    #[inline(always)]
    pub fn insert(&mut self, free: Position, hash: u32, value: u32) {
        self.buckets[free.0] = Bucket { hash, value };
        self.len += 1;
        if self.len * 4 > self.buckets.len() {
            self.grow();
        }
    }

    pub fn replace(&mut self, found: Position, value: u32) {
        self.buckets[found.0].value = value;
    }

    #[inline(always)]
    pub fn remove(&mut self, found: Position) {
        let mut hole = found.0;
        let mut next = self.wrap(hole + 1);
        while self.buckets[next].value != NO_SLOT {
            let from_home = self.wrap(next.wrapping_sub(self.buckets[next].hash as usize));
            if from_home >= self.wrap(next.wrapping_sub(hole)) {
                self.buckets[hole] = self.buckets[next];
                hole = next;
            }
            next = self.wrap(next + 1);
        }
        self.buckets[hole] = EMPTY;
        self.len -= 1;
    }

    #[cold]
    fn grow(&mut self) {
        let smaller = std::mem::replace(self, Table::with_capacity(self.buckets.len() / 2));
        for bucket in smaller.buckets.into_iter().filter(|bucket| bucket.value != NO_SLOT) {
            self.insert_new(bucket.hash, bucket.value);
        }
    }

    /// Each value, after its hash.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        self.buckets.iter().map(|bucket| (bucket.hash, bucket.value)).filter(|&(_, value)| value != NO_SLOT)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn agrees_with_a_hash_set_when_hashes_collide() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut table, mut set) = (Table::default(), HashSet::new());
            let hashes: Vec<u32> = (0..rng.usize(1..200)).map(|_| rng.u32(..) | 0xfff0).collect();
            for _ in 0..2_000 {
                let value = rng.u32(..300);
                let hash = hashes[value as usize % hashes.len()];
                match table.find(hash, |held| held == value) {
                    Ok((position, _)) => {
                        assert!(set.remove(&value));
                        table.remove(position);
                    }
                    Err(free) => {
                        assert!(set.insert(value));
                        table.insert(free, hash, value);
                    }
                }
            }
            assert_eq!(table.entries().map(|(_, value)| value).collect::<HashSet<_>>(), set);
        }
    }
}
