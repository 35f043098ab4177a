//! Decides which records of each key belong together, without a window, and measures the delays of those pairs.
//!
//! - If a key has only one record on a side, that record pairs with all those of the other side. The exception is a
//!   pair whose right comes before its left, and is far further from it than in the key's other pairs.
//! - Otherwise the pairs are a guess. A right pairs with the newest left before it. It takes the next left instead if
//!   there is none before it, or if the next is nearer and the newest already has a right.

use std::cmp::Reverse;

use abreast_core::join::Cardinality;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::display_key;

use super::collect::Collected;
use super::disorder::TimeRange;
use super::ids::drop_repeats;
use super::near_misses::NearMissCounts;
use super::sample::{Bucket, SampledRecord, by_key};
use super::windows::cardinality_of;
use crate::base::distribution::Distribution;
use crate::base::resources::Budget;
use crate::base::scheduler::fold_in_parallel;
use crate::base::top_counter::MAX_RANKED;

/// A negative delay is taken to mean that a key was reused, and is no pair, if it is over this many times the key's
/// longest positive delay and also over [`MAX_CLOCK_SKEW`].
const KEY_REUSE_FACTOR: i64 = 10;

/// The most that the clocks of the two sides are likely to differ by.
const MAX_CLOCK_SKEW: Span = Span::from_secs(60);

/// A side's records that are in no pair. [`SideProfile`](super::SideProfile) defines the three counts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unpaired {
    pub unmatched: u64,
    pub unjudged: u64,
    pub beyond_horizon: u64,
}

/// The keys that both sides have, counted by whether they have one left or many, and one right or many.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyCounts {
    pub one_to_one: u64,
    pub one_to_many: u64,
    pub many_to_one: u64,
    pub many_to_many: u64,
}

impl KeyCounts {
    pub fn total(&self) -> u64 {
        self.one_to_one + self.one_to_many + self.many_to_one + self.many_to_many
    }

    pub fn by_cardinality(&self) -> [(Cardinality, u64); 4] {
        [
            (Cardinality::OneToOne, self.one_to_one),
            (Cardinality::OneToMany, self.one_to_many),
            (Cardinality::ManyToOne, self.many_to_one),
            (Cardinality::ManyToMany, self.many_to_many),
        ]
    }

    /// The narrowest cardinality that fits all the keys.
    pub fn cardinality(&self) -> Cardinality {
        let has_several_lefts = self.many_to_one + self.many_to_many > 0;
        let has_several_rights = self.one_to_many + self.many_to_many > 0;
        cardinality_of(has_several_lefts, has_several_rights)
    }

    fn merge(&mut self, other: KeyCounts) {
        self.one_to_one += other.one_to_one;
        self.one_to_many += other.one_to_many;
        self.many_to_one += other.many_to_one;
        self.many_to_many += other.many_to_many;
    }
}

/// One of the keys that have the most records.
pub(super) struct HeavyKey {
    pub key: String,
    pub records: u64,
}

impl HeavyKey {
    /// Sorts keys by their records, the most first, and then by their text.
    fn rank(&self) -> (Reverse<u64>, &[u8]) {
        (Reverse(self.records), self.key.as_bytes())
    }
}

/// What the pairs in the sample show. No count has been scaled up to the whole input.
#[derive(Default)]
pub(super) struct PairStats {
    pub delays: Distribution,
    pub unpaired: Sides<Unpaired>,
    pub keys: KeyCounts,
    /// How many pairs are on keys with several records on both sides, where the pairing is a guess.
    pub guessed_pairs: u64,
    /// Whether any pair has a record that is [far behind](SampledRecord::is_far_behind).
    pub has_pair_far_behind: bool,
    /// The longest time between the first record with an id and a repeat of it.
    pub longest_repeat_gap: Span,
    /// Up to [`MAX_RANKED`] keys, in order of [rank](HeavyKey::rank).
    pub heaviest_keys: Vec<HeavyKey>,
    pub near_misses: NearMissCounts,
}

impl PairStats {
    fn merge(&mut self, other: PairStats) {
        self.delays.add(&other.delays);
        for (total, unpaired) in self.unpaired.iter_mut().zip(other.unpaired) {
            total.unmatched += unpaired.unmatched;
            total.unjudged += unpaired.unjudged;
            total.beyond_horizon += unpaired.beyond_horizon;
        }
        self.keys.merge(other.keys);
        self.guessed_pairs += other.guessed_pairs;
        self.has_pair_far_behind |= other.has_pair_far_behind;
        self.longest_repeat_gap = self.longest_repeat_gap.max(other.longest_repeat_gap);
        for key in other.heaviest_keys {
            self.insert_heavy_key(key);
        }
        self.near_misses.merge(other.near_misses);
    }

    /// Adds a key to the heaviest if it belongs among them. Only then is its text copied.
    #[inline]
    fn offer_heavy_key(&mut self, key: &[u8], records: u64) {
        if self.heaviest_keys.get(MAX_RANKED - 1).is_none_or(|last| (Reverse(records), key) < last.rank()) {
            self.insert_heavy_key(HeavyKey { key: display_key(key), records });
        }
    }

    fn insert_heavy_key(&mut self, key: HeavyKey) {
        let index = self.heaviest_keys.partition_point(|other| other.rank() < key.rank());
        self.heaviest_keys.insert(index, key);
        self.heaviest_keys.truncate(MAX_RANKED);
    }
}

/// Sorts the sample, drops its records that repeat an id, and finds the pairs of every key.
pub(super) fn find_pairs(collected: &mut Collected, horizon: Span, budget: &Budget) -> PairStats {
    let time_ranges = Sides::from_fn(|side| collected.disorder[side].time_range());
    let has_ids = collected.records.has_ids;
    let new_finder =
        || PairFinder { horizon, time_ranges, records: Sides::default(), stats: PairStats::default() };
    let add_bucket = |finder: &mut PairFinder, bucket: &mut Bucket| {
        bucket.sort();
        if has_ids {
            finder.stats.longest_repeat_gap = finder.stats.longest_repeat_gap.max(drop_repeats(bucket));
        }
        finder.add_sorted_bucket(bucket);
    };
    let buckets = collected.records.buckets.iter_mut();
    let mut total = PairStats::default();
    for finder in fold_in_parallel(budget, "delays", buckets, new_finder, add_bucket) {
        total.merge(finder.stats);
    }
    total
}

/// A record of the key whose pairs are being found.
#[derive(Clone, Copy)]
struct KeyRecord {
    time: Timestamp,
    is_far_behind: bool,
    is_paired: bool,
}

/// Finds the pairs of one key after another, on one thread.
struct PairFinder {
    horizon: Span,
    time_ranges: Sides<TimeRange>,
    /// The current key's records, oldest first.
    records: Sides<Vec<KeyRecord>>,
    stats: PairStats,
}

impl PairFinder {
    fn add_sorted_bucket(&mut self, Bucket { records, keys }: &Bucket) {
        for same_hash in records.chunk_by(|one, next| one.hash == next.hash) {
            for same_key in by_key(same_hash) {
                self.add_key(same_key);
                self.stats.offer_heavy_key(keys.key(&same_key[0]), same_key.len() as u64);
            }
            let has_several_keys = same_hash[1..].iter().any(|record| !record.continues_key);
            if has_several_keys {
                self.stats.near_misses.add_similar_keys(same_hash, keys);
            }
        }
    }

    fn add_key(&mut self, records: &[SampledRecord]) {
        for side in Side::BOTH {
            self.records[side].clear();
        }
        for &SampledRecord { side, time, is_far_behind, .. } in records {
            self.records[side].push(KeyRecord { time, is_far_behind, is_paired: false });
        }
        match (self.records[Side::Left].len(), self.records[Side::Right].len()) {
            (0, _) | (_, 0) => {}
            (1, 1) => {
                self.stats.keys.one_to_one += 1;
                self.try_pair(0, 0);
            }
            (1, _) => {
                self.stats.keys.one_to_many += 1;
                self.pair_single_record_with_all();
            }
            (_, 1) => {
                self.stats.keys.many_to_one += 1;
                self.pair_single_record_with_all();
            }
            _ => {
                self.stats.keys.many_to_many += 1;
                self.guess_pairs();
            }
        }
        for side in Side::BOTH {
            self.count_unpaired(side);
        }
    }

    /// The delay between the left and the right with these indices.
    #[inline]
    fn delay(&self, left: usize, right: usize) -> Span {
        self.records[Side::Right][right].time - self.records[Side::Left][left].time
    }

    /// Pairs two records if they are within the horizon of each other. Returns whether they are.
    #[inline]
    fn try_pair(&mut self, left: usize, right: usize) -> bool {
        let delay = self.delay(left, right);
        if !(-self.horizon..=self.horizon).contains(&delay) {
            return false;
        }
        for (side, index) in [(Side::Left, left), (Side::Right, right)] {
            let record = &mut self.records[side][index];
            record.is_paired = true;
            self.stats.has_pair_far_behind |= record.is_far_behind;
        }
        self.stats.delays.record(delay);
        self.stats.near_misses.add_delay(delay);
        true
    }

    /// Finds the pairs of a key that has only one record on one of its sides.
    fn pair_single_record_with_all(&mut self) {
        let left_count = self.records[Side::Left].len();
        let right_count = self.records[Side::Right].len();
        let combinations =
            || (0..left_count).flat_map(|left| (0..right_count).map(move |right| (left, right)));
        let longest_delay = combinations()
            .map(|(left, right)| self.delay(left, right))
            .filter(|delay| (Span::ZERO..=self.horizon).contains(delay))
            .max();
        let max_negative_delay = match longest_delay {
            Some(delay) => {
                Span::from_nanos(delay.as_nanos().saturating_mul(KEY_REUSE_FACTOR)).max(MAX_CLOCK_SKEW)
            }
            None => Span::MAX,
        };
        for (left, right) in combinations() {
            if self.delay(left, right) >= -max_negative_delay {
                self.try_pair(left, right);
            }
        }
    }

    /// Finds the pairs of a key that has several records on both sides.
    fn guess_pairs(&mut self) {
        for right in 0..self.records[Side::Right].len() {
            if let Some(left) = self.likeliest_left(self.records[Side::Right][right].time)
                && self.try_pair(left, right)
            {
                self.stats.guessed_pairs += 1;
            }
        }
    }

    /// The index of the left that a right with this time most likely belongs to.
    #[inline]
    fn likeliest_left(&self, time: Timestamp) -> Option<usize> {
        let lefts = &self.records[Side::Left];
        let next = lefts.partition_point(|left| left.time <= time);
        if let Some(newest) = next.checked_sub(1) {
            let age = time - lefts[newest].time;
            let is_next_likelier =
                lefts[newest].is_paired && lefts.get(next).is_some_and(|next| next.time - time < age);
            if age <= self.horizon && !is_next_likelier {
                return Some(newest);
            }
        }
        (next < lefts.len()).then_some(next)
    }

    #[inline]
    fn count_unpaired(&mut self, side: Side) {
        let others = &self.records[side.other()];
        let other_range = self.time_ranges[side.other()];
        let unpaired = &mut self.stats.unpaired[side];
        for record in self.records[side].iter().filter(|record| !record.is_paired) {
            let horizon_start = record.time - self.horizon;
            let horizon_end = record.time + self.horizon;
            let first_candidate = others.get(others.partition_point(|other| other.time < horizon_start));
            let has_other_within_horizon = first_candidate.is_some_and(|other| other.time <= horizon_end);
            // The counterpart of a left may come after the rights end, and that of a right before the lefts begin.
            let is_cut_off = match side {
                Side::Left => horizon_end > other_range.latest,
                Side::Right => horizon_start < other_range.earliest,
            };
            if !others.is_empty() && !has_other_within_horizon {
                unpaired.beyond_horizon += 1;
            } else if is_cut_off {
                unpaired.unjudged += 1;
            } else {
                unpaired.unmatched += 1;
            }
        }
    }
}
