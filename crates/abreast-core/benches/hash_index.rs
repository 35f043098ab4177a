//! Times our hash index against `hashbrown::HashTable`, on one thread, on the operations of a one-to-one join.
//!
//! Both tables map a key's hash to the slot of its open record, and the key is compared in that record. The hashes and
//! the slots are worked out beforehand, so only the tables and the reading and writing of records are timed.
//!
//! The arguments are the number of operations, and the number of runs whose median is reported.

// The index is private to the crate, so its source is compiled again here. Its unit tests are left out of a benchmark,
// which leaves their imports unused.
#[allow(dead_code, unused_imports)]
#[path = "../src/hash_index.rs"]
mod hash_index;

/// What `hash_index` needs of the crate's module of this name.
mod slab {
    pub const NO_SLOT: u32 = u32::MAX;
}

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use abreast_core::prefetch;
use hash_index::HashIndex;
use hashbrown::HashTable;
use slab::NO_SLOT;

// These say how many operations ahead the buckets, and then the record, are prefetched. They are the join's distances.
const BUCKET_LOOKAHEAD: usize = 22;
const RECORD_LOOKAHEAD: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    /// A left looks for its key, does not find it, and is added.
    Open,
    /// A right finds its left by the key, and removes it.
    Match,
    /// A left's deadline passes, and it is removed by its slot.
    Expire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Operation {
    action: Action,
    key: u64,
    hash: u32,
    /// The slot of the left. A right does not know it.
    slot: u32,
}

/// An open record. Like the join's, it takes two cache lines.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Record {
    key: u64,
    contents: [u64; 15],
}

/// Makes operations that keep about `open` records open. As in the receipts workload, 90% of the lefts are matched
/// after an exponential delay, and the window is five times the mean delay.
fn operations(open: usize, count: usize) -> Vec<Operation> {
    let mut rng = fastrand::Rng::with_seed(1);
    // A left stays for 0.9 × 1 + 0.1 × 5 mean delays on average, and one arrives at each tick.
    let mean_delay = open as f64 / 1.4;
    let window = (5.0 * mean_delay) as usize;
    let mut closings = BinaryHeap::new();
    let mut free_slots = Vec::new();
    let mut operations = Vec::with_capacity(count);
    let mut tick = 0;
    while operations.len() < count {
        if let Some(&Reverse((due, closing))) = closings.peek()
            && due <= tick
        {
            closings.pop();
            let Operation { action, slot, .. } = closing;
            free_slots.push(slot);
            operations
                .push(Operation { slot: if action == Action::Match { NO_SLOT } else { slot }, ..closing });
            continue;
        }
        let slot = free_slots.pop().unwrap_or(closings.len() as u32);
        let opening = Operation { action: Action::Open, key: tick as u64, hash: rng.u32(..), slot };
        operations.push(opening);
        let delay = (-mean_delay * (1.0 - rng.f64()).ln()) as usize;
        let is_matched = rng.f64() < 0.9 && delay < window;
        let (action, stay) = if is_matched { (Action::Match, delay) } else { (Action::Expire, window) };
        closings.push(Reverse((tick + stay, Operation { action, ..opening })));
        tick += 1;
    }
    operations
}

trait Table {
    /// Adds a slot, unless `has_key` accepts one that is there.
    fn add(&mut self, hash: u32, slot: u32, has_key: impl Fn(u32) -> bool);

    /// Removes and returns the slot that `is_wanted` accepts.
    fn take(&mut self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32>;

    fn prefetch_bucket(&self, hash: u32);

    /// The slot that a search for this hash will probably find, or else [`NO_SLOT`].
    fn likely_slot(&self, hash: u32) -> u32;

    fn memory(&self) -> usize;
}

/// Applies one operation, and returns `checksum` with the record that it closes mixed in.
#[inline(always)]
fn apply(table: &mut impl Table, operation: &Operation, records: &mut [Record], checksum: u64) -> u64 {
    let &Operation { action, key, hash, slot } = operation;
    let has_key = |other: u32| records[other as usize].key == key;
    let closed = match action {
        Action::Open => {
            table.add(hash, slot, has_key);
            records[slot as usize] = Record { key, contents: [key; 15] };
            return checksum;
        }
        Action::Match => table.take(hash, has_key),
        Action::Expire => table.take(hash, |other| other == slot),
    };
    let record = &records[closed.expect("only an open record is closed") as usize];
    checksum.rotate_left(5).wrapping_add(record.key).wrapping_add(record.contents[14])
}

fn apply_each(
    table: &mut impl Table,
    operations: &[Operation],
    records: &mut [Record],
    checksum: u64,
) -> u64 {
    operations.iter().fold(checksum, |checksum, operation| apply(table, operation, records, checksum))
}

/// Applies the operations, and loads the buckets and records of later ones meanwhile, as the join does.
fn apply_looking_ahead(table: &mut impl Table, operations: &[Operation], records: &mut [Record]) -> u64 {
    let mut checksum = 0;
    for window in operations.windows(BUCKET_LOOKAHEAD + 1) {
        table.prefetch_bucket(window[BUCKET_LOOKAHEAD].hash);
        // For `NO_SLOT` the last record is loaded, which avoids an unpredictable branch.
        let slot = table.likely_slot(window[RECORD_LOOKAHEAD].hash) as usize;
        let record = &records[slot.min(records.len() - 1)];
        prefetch(record, 0);
        prefetch(record, 64);
        checksum = apply(table, &window[0], records, checksum);
    }
    apply_each(table, &operations[operations.len().saturating_sub(BUCKET_LOOKAHEAD)..], records, checksum)
}

impl Table for HashIndex {
    #[inline(always)]
    fn add(&mut self, hash: u32, slot: u32, has_key: impl Fn(u32) -> bool) {
        if let Err(free) = self.find(hash, has_key) {
            self.insert(free, hash, slot);
        }
    }

    #[inline(always)]
    fn take(&mut self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let (bucket, slot) = self.find(hash, is_wanted).ok()?;
        self.remove(bucket);
        Some(slot)
    }

    #[inline(always)]
    fn prefetch_bucket(&self, hash: u32) {
        self.prefetch(hash);
    }

    #[inline(always)]
    fn likely_slot(&self, hash: u32) -> u32 {
        self.likely_value(hash)
    }

    fn memory(&self) -> usize {
        self.bytes()
    }
}

/// Entries are a hash and a slot, as ours are, so that neither growing nor a false match reads a record.
type Hashbrown = HashTable<(u32, u32)>;

/// `hashbrown` takes its bucket from a hash's lowest bits, and its tag from the highest.
#[inline(always)]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Table for Hashbrown {
    #[inline(always)]
    fn add(&mut self, hash: u32, slot: u32, has_key: impl Fn(u32) -> bool) {
        let is_same = |&(other_hash, other): &(u32, u32)| other_hash == hash && has_key(other);
        self.entry(widen(hash), is_same, |&(hash, _)| widen(hash)).or_insert((hash, slot));
    }

    #[inline(always)]
    fn take(&mut self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let is_same = |&(other_hash, other): &(u32, u32)| other_hash == hash && is_wanted(other);
        let ((_, slot), _) = self.find_entry(widen(hash), is_same).ok()?.remove();
        Some(slot)
    }

    /// `hashbrown` has no prefetching. The nearest thing is to ask for the bucket at which the probe starts, which has
    /// to read its control byte, and gives no address if it is empty.
    #[inline(always)]
    fn prefetch_bucket(&self, hash: u32) {
        prefetch(self.get_bucket(hash as usize & (self.num_buckets() - 1)).unwrap_or(&(0, 0)), 0);
    }

    #[inline(always)]
    fn likely_slot(&self, hash: u32) -> u32 {
        self.find(widen(hash), |_| true).map_or(NO_SLOT, |&(_, slot)| slot)
    }

    fn memory(&self) -> usize {
        self.allocation_size()
    }
}

struct Run {
    time: Duration,
    checksum: u64,
    table_bytes: usize,
}

/// Applies `warm_up`, and then times `timed`.
fn run(mut table: impl Table, looks_ahead: bool, warm_up: &[Operation], timed: &[Operation]) -> Run {
    let slots = warm_up.iter().chain(timed).map(|operation| operation.slot).filter(|&slot| slot != NO_SLOT);
    let mut records = vec![Record::default(); slots.max().unwrap_or(0) as usize + 1];
    apply_each(&mut table, warm_up, &mut records, 0);
    let started = Instant::now();
    let checksum = if looks_ahead {
        apply_looking_ahead(&mut table, black_box(timed), &mut records)
    } else {
        apply_each(&mut table, black_box(timed), &mut records, 0)
    };
    Run { time: started.elapsed(), checksum, table_bytes: table.memory() }
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let count = numbers.next().unwrap_or(5_000_000);
    let runs = numbers.next().unwrap_or(5);
    println!(
        "| Open records | Table | Its memory | Time for an operation | With prefetching | Its best ÷ abreast |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for (case, open) in [("1,000", 1_000), ("600,000", 600_000)] {
        // The number of open records is steady once a whole window has passed.
        let warm_up_count = 7 * open;
        let operations = operations(open, warm_up_count + count);
        let (warm_up, timed) = operations.split_at(warm_up_count);
        let tables: [(&str, &dyn Fn(bool) -> Run); 2] = [
            ("abreast", &|looks_ahead| run(HashIndex::default(), looks_ahead, warm_up, timed)),
            ("`hashbrown`", &|looks_ahead| run(Hashbrown::new(), looks_ahead, warm_up, timed)),
        ];
        let mut results: [[Vec<Run>; 2]; 2] = Default::default();
        for _ in 0..runs {
            for ((_, run), [plain, looking_ahead]) in tables.iter().zip(&mut results) {
                plain.push(run(false));
                looking_ahead.push(run(true));
            }
        }
        let checksum = results[0][0][0].checksum;
        assert!(
            results.iter().flatten().flatten().all(|run| run.checksum == checksum),
            "the tables disagree"
        );

        let median_nanos = |runs: &Vec<Run>| {
            let mut times = Vec::from_iter(runs.iter().map(|run| run.time));
            times.sort();
            times[times.len() / 2].as_nanos() as f64 / count as f64
        };
        // The join always looks ahead, so that is the time to beat.
        let ours = median_nanos(&results[0][1]);
        for ((name, _), result) in tables.iter().zip(&results) {
            let [plain, looking_ahead] = result.each_ref().map(median_nanos);
            let kibibytes = result[0][0].table_bytes / 1024;
            let ratio = plain.min(looking_ahead) / ours;
            println!(
                "| {case} | {name} | {kibibytes} KiB | {plain:.1} ns | {looking_ahead:.1} ns | {ratio:.1}× |"
            );
        }
    }
}
