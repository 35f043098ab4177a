//! The first look at each key: which of its records belong together, whatever the window.
//!
//! A record alone on its side belongs with all of the other side, but for those that are on the wrong side
//! of it in time and far further away than the rest. Otherwise a right belongs with the
//! newest left before it; or with the next, if there is none, or that is nearer and the newest has a right.

use std::cmp::Reverse;

use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::display_key;

use super::gather::Gathered;
use super::ids::drop_repeats;
use super::near_misses::NearMisses;
use super::sample::{Bucket, Kept, by_key};
use crate::base::distribution::Distribution;
use crate::base::resources::Budget;
use crate::base::scheduler::fold_in_parallel;
use crate::base::top_counter::RANKED;

/// A negative delay is taken for a key that was used again if it is this many times the key's longest positive
/// one, and more than clocks are likely to differ by.
const FAR: i64 = 10;
const SKEW: Span = Span::from_secs(60);

/// What became of a side's records that are in no pair.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unpaired {
    pub unmatched: u64,
    pub unjudged: u64,
    pub beyond_horizon: u64,
}

/// Counts in the sample.
#[derive(Default)]
pub(super) struct Delays {
    pub distribution: Distribution,
    pub unpaired: Sides<Unpaired>,
    /// The keys that both sides have, by whether they have several lefts, and several rights.
    pub keys: [[u64; 2]; 2],
    /// The pairs on keys with several records on both sides, where who belongs to whom is a guess.
    pub guessed_pairs: u64,
    pub has_pair_far_behind: bool,
    /// How long after the first the latest repeat of an id came.
    pub repeat_gap: Span,
    pub heaviest: Vec<(Reverse<u64>, String)>,
    pub near_misses: NearMisses,
}

impl Delays {
    fn add(&mut self, other: Delays) {
        self.distribution.add(&other.distribution);
        for side in Side::BOTH {
            let (own, other) = (&mut self.unpaired[side], other.unpaired[side]);
            own.unmatched += other.unmatched;
            own.unjudged += other.unjudged;
            own.beyond_horizon += other.beyond_horizon;
        }
        self.keys
            .as_flattened_mut()
            .iter_mut()
            .zip(other.keys.as_flattened())
            .for_each(|(own, other)| *own += other);
        self.guessed_pairs += other.guessed_pairs;
        self.has_pair_far_behind |= other.has_pair_far_behind;
        self.repeat_gap = self.repeat_gap.max(other.repeat_gap);
        other.heaviest.into_iter().for_each(|key| self.rank(key));
        self.near_misses.add(other.near_misses);
    }

    fn rank(&mut self, key: (Reverse<u64>, String)) {
        self.heaviest.insert(self.heaviest.partition_point(|other| *other < key), key);
        self.heaviest.truncate(RANKED);
    }
}

/// One key's records of one side, oldest first.
#[derive(Clone, Copy)]
struct Party {
    time: Timestamp,
    is_far_behind: bool,
    is_paired: bool,
}

struct Looker {
    horizon: Span,
    /// The earliest and latest time of each side.
    ranges: Sides<(Timestamp, Timestamp)>,
    parties: Sides<Vec<Party>>,
    delays: Delays,
}

/// Sorts the sample, drops its repeats, and looks at every key.
pub(super) fn measure(gathered: &mut Gathered, horizon: Span, budget: &Budget) -> Delays {
    let (ranges, has_ids) =
        (Sides::from_fn(|side| gathered.disorder[side].range()), gathered.records.has_ids);
    let start = || Looker { horizon, ranges, parties: Sides::default(), delays: Delays::default() };
    let look = |looker: &mut Looker, bucket: &mut Bucket| {
        bucket.sort();
        if has_ids {
            looker.delays.repeat_gap = looker.delays.repeat_gap.max(drop_repeats(bucket));
        }
        looker.look_at_bucket(bucket);
    };
    let lookers = fold_in_parallel(budget, "delays", gathered.records.buckets.iter_mut(), start, look);
    lookers.into_iter().fold(Delays::default(), |mut all, looker| {
        all.add(looker.delays);
        all
    })
}

impl Looker {
    fn look_at_bucket(&mut self, Bucket { records, texts }: &Bucket) {
        for alike in records.chunk_by(|one, next| one.hash == next.hash) {
            for records in by_key(alike) {
                self.look_at_key(records);
                let (count, key) = (Reverse(records.len() as u64), texts.key(&records[0]));
                let may_rank = |(least, name): &(_, String)| {
                    count < *least || (count == *least && key < name.as_bytes())
                };
                if self.delays.heaviest.get(RANKED - 1).is_none_or(may_rank) {
                    self.delays.rank((count, display_key(key)));
                }
            }
            if alike[1..].iter().any(|record| !record.continues_key) {
                self.delays.near_misses.add_alike(alike, texts);
            }
        }
    }

    fn look_at_key(&mut self, records: &[Kept]) {
        Side::BOTH.into_iter().for_each(|side| self.parties[side].clear());
        for &Kept { side, time, is_far_behind, .. } in records {
            self.parties[side].push(Party { time, is_far_behind, is_paired: false });
        }
        let [lefts, rights] = Side::BOTH.map(|side| self.parties[side].len());
        match (lefts, rights) {
            (0, _) | (_, 0) => {}
            (1, 1) => _ = self.pair(0, 0),
            (_, 1) | (1, _) => self.pair_with_only_one(lefts, rights),
            _ => self.guess_pairs(),
        }
        if lefts > 0 && rights > 0 {
            self.delays.keys[usize::from(lefts > 1)][usize::from(rights > 1)] += 1;
        }
        Side::BOTH.into_iter().for_each(|side| self.count_unpaired(side));
    }

    /// Returns whether the two are within the horizon.
    #[inline]
    fn pair(&mut self, left: usize, right: usize) -> bool {
        let parties = [self.parties[Side::Left][left], self.parties[Side::Right][right]];
        let delay = parties[1].time - parties[0].time;
        let is_within = (-self.horizon..=self.horizon).contains(&delay);
        if is_within {
            self.parties[Side::Left][left].is_paired = true;
            self.parties[Side::Right][right].is_paired = true;
            self.delays.has_pair_far_behind |= parties.iter().any(|party| party.is_far_behind);
            self.delays.distribution.record(delay);
            self.delays.near_misses.add_delay(delay);
        }
        is_within
    }

    fn pair_with_only_one(&mut self, lefts: usize, rights: usize) {
        let delay = |looker: &Self, (left, right): (usize, usize)| {
            looker.parties[Side::Right][right].time - looker.parties[Side::Left][left].time
        };
        let pairs = || (0..lefts).flat_map(|left| (0..rights).map(move |right| (left, right)));
        let longest = pairs()
            .map(|pair| delay(self, pair))
            .filter(|delay| (Span::ZERO..=self.horizon).contains(delay))
            .max();
        let least = longest.map_or(-Span::MAX, |longest| {
            -Span::from_nanos(longest.as_nanos().saturating_mul(FAR)).max(SKEW)
        });
        for (left, right) in pairs() {
            if delay(self, (left, right)) >= least {
                self.pair(left, right);
            }
        }
    }

    fn guess_pairs(&mut self) {
        for right in 0..self.parties[Side::Right].len() {
            let (lefts, time) = (&self.parties[Side::Left], self.parties[Side::Right][right].time);
            let next = lefts.partition_point(|left| left.time <= time);
            let newest = next.checked_sub(1).filter(|&newest| time - lefts[newest].time <= self.horizon);
            let is_next_likelier = |&newest: &usize| {
                lefts[newest].is_paired
                    && lefts.get(next).is_some_and(|next| next.time - time < time - lefts[newest].time)
            };
            let left =
                newest.filter(|newest| !is_next_likelier(newest)).or((next < lefts.len()).then_some(next));
            self.delays.guessed_pairs += u64::from(left.is_some_and(|left| self.pair(left, right)));
        }
    }

    #[inline]
    fn count_unpaired(&mut self, side: Side) {
        let (others, (earliest, latest)) = (&self.parties[side.other()], self.ranges[side.other()]);
        let unpaired = &mut self.delays.unpaired[side];
        for &Party { time, .. } in self.parties[side].iter().filter(|party| !party.is_paired) {
            let first_in_reach = others.get(others.partition_point(|other| other.time < time - self.horizon));
            let is_cut_off = side.order(time + self.horizon > latest, time - self.horizon < earliest).0;
            *match first_in_reach.filter(|other| other.time <= time + self.horizon) {
                None if !others.is_empty() => &mut unpaired.beyond_horizon,
                _ if is_cut_off => &mut unpaired.unjudged,
                _ => &mut unpaired.unmatched,
            } += 1;
        }
    }
}
