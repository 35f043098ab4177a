//! Looks ahead in one key's two sequences to find where they get back in step, and plans how to pair the
//! records up to there. One search takes time linear in the number of records in view.
//!
//! Where values repeat, one pair of equal records proves little. So the search looks for the nearest *run* of
//! equal records, and only then for the single pairs that come before that run.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::ValueComparer;
use super::rolling_hash::rolling_hashes;
use crate::{Side, Sides};

/// How many equal records in a row put the sequences back in step.
pub(super) const RUN_LENGTH: usize = 16;

/// For each record in view, how many pairs may be tried that have equal fingerprints but are not equal. If
/// every field has a tolerance, all records have the same fingerprint, and without this limit each would be
/// compared with all the others.
const TRIES_PER_RECORD: usize = 4;

/// An offset into each side's sequence.
pub(super) type Offsets = Sides<usize>;

/// The first records of each side's sequence, with their fingerprints.
pub(super) struct LookaheadView<'a, H, V> {
    records: &'a Sides<VecDeque<H>>,
    comparer: &'a V,
    pub fingerprints: Sides<Vec<u64>>,
}

/// How to consume the first records of the two sequences.
pub(super) struct MatchPlan {
    /// The pairs of equal records, in order.
    pub pairs: Vec<Offsets>,
    /// Where the plan ends. A record before this that is in no pair is unpaired.
    pub end: Offsets,
}

/// The depths at which one side has had each hash, as a linked list for each hash. A depth is an offset from
/// the start of the search.
#[derive(Default)]
struct HashDepths {
    /// The first and the last depth of each hash.
    first_and_last: HashMap<u64, (usize, usize)>,
    /// For each depth, the next depth that has the same hash.
    next: Vec<Option<usize>>,
}

impl HashDepths {
    /// Records the hash at the next depth.
    fn add(&mut self, hash: u64) {
        let depth = self.next.len();
        self.next.push(None);
        let (_, last) = self.first_and_last.entry(hash).or_insert((depth, depth));
        self.next[*last] = Some(depth).filter(|depth| depth != last);
        *last = depth;
    }

    fn depths(&self, hash: u64) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.first_and_last.get(&hash).map(|&(first, _)| first), |&depth| {
            self.next[depth]
        })
    }
}

impl<'a, H, V: ValueComparer<H>> LookaheadView<'a, H, V> {
    /// A view of up to `width` records of each side.
    pub fn new(records: &'a Sides<VecDeque<H>>, comparer: &'a V, width: usize) -> Self {
        let fingerprints = Sides::from_fn(|side| {
            records[side].iter().take(width).map(|record| comparer.fingerprint(side, record).value).collect()
        });
        LookaheadView { records, comparer, fingerprints }
    }

    pub fn lengths(&self) -> Offsets {
        Sides::from_fn(|side| self.fingerprints[side].len())
    }

    fn are_equal(&self, left: usize, right: usize) -> bool {
        self.fingerprints[Side::Left][left] == self.fingerprints[Side::Right][right]
            && self.comparer.are_equal(&self.records[Side::Left][left], &self.records[Side::Right][right])
    }

    /// The start of the nearest run of `length` equal records within `from..to`. The nearest run is the one
    /// for which the larger of its two depths is smallest.
    fn nearest_run(&self, from: Offsets, to: Offsets, length: usize) -> Option<Offsets> {
        let mut hashes =
            Sides::from_fn(|side| rolling_hashes(&self.fingerprints[side][from[side]..to[side]], length));
        let mut seen = Sides::<HashDepths>::default();
        let mut tries_left =
            TRIES_PER_RECORD * Side::BOTH.iter().map(|&side| to[side] - from[side]).sum::<usize>();
        let run_at = |(left, right): (usize, usize)| {
            let (left, right) = (from[Side::Left] + left, from[Side::Right] + right);
            (0..length).all(|nth| self.are_equal(left + nth, right + nth)).then(|| Sides::new(left, right))
        };
        for depth in 0.. {
            let current = Sides::from_fn(|side| hashes[side].next());
            if current[Side::Left] == current[Side::Right] {
                // If neither side has a hash left, the search has failed.
                current[Side::Left]?;
                if let Some(run) = run_at((depth, depth)) {
                    return Some(run);
                }
            }
            for (side, hash) in Side::BOTH.into_iter().filter_map(|side| Some((side, current[side]?))) {
                for other in seen[side.other()].depths(hash) {
                    // A run at depth 0 of one side is tried even beyond the limit, so that records which were
                    // only dropped or only inserted are always found.
                    if other > 0 && tries_left == 0 {
                        break;
                    }
                    if let Some(run) = run_at(side.order(depth, other)) {
                        return Some(run);
                    }
                    tries_left = tries_left.saturating_sub(1);
                }
            }
            for side in Side::BOTH {
                if let Some(hash) = current[side] {
                    seen[side].add(hash);
                }
            }
        }
        None
    }

    /// The nearest equal pair before `to`, then the nearest after that pair, and so on. The list ends with
    /// the first pair that `should_continue` rejects.
    fn pairs(&self, to: Offsets, should_continue: impl Fn(Offsets) -> bool) -> Vec<Offsets> {
        let next =
            |pair: &Offsets| should_continue(*pair).then(|| self.nearest_run(just_after(*pair), to, 1))?;
        std::iter::successors(self.nearest_run(Offsets::default(), to, 1), next).collect()
    }

    fn plan_up_to(&self, end: Offsets) -> MatchPlan {
        MatchPlan { pairs: self.pairs(end, |_| true), end }
    }

    /// The plan up to the nearest run of `length` equal records, if there is one in view.
    pub fn plan_to_run(&self, length: usize) -> Option<MatchPlan> {
        Some(self.plan_up_to(self.nearest_run(Offsets::default(), self.lengths(), length)?))
    }

    /// The plan for sequences that are wholly in view. It stops before their common suffix, which is then
    /// compared in step.
    pub fn plan_to_end(&self) -> MatchPlan {
        let [left, right] = Side::BOTH.map(|side| self.lengths()[side]);
        let common_suffix =
            (1..=left.min(right)).take_while(|back| self.are_equal(left - back, right - back)).count();
        let pairs = self.pairs(Sides::new(left - common_suffix, right - common_suffix), |_| true);
        let from = pairs.last().copied().map_or(Offsets::default(), just_after);
        // With no common suffix, the plan takes equally many records of each side after the last pair. The
        // longer side's other records come after the end of the shorter side.
        let shorter = (left - from[Side::Left]).min(right - from[Side::Right]);
        let end = Sides::from_fn(|side| {
            if common_suffix > 0 { self.lengths()[side] - common_suffix } else { from[side] + shorter }
        });
        MatchPlan { pairs, end }
    }

    /// The plan when there is no run in view. It consumes only about `half` records, because the records
    /// after those may pair differently once more have come into view.
    pub fn plan_without_run(&self, half: usize) -> MatchPlan {
        let pairs = self.pairs(self.lengths(), |pair| pair.iter().all(|&offset| offset < half));
        let shorter = self.lengths().iter().fold(half, |least, &length| least.min(length));
        MatchPlan { end: pairs.last().copied().map_or(Sides::new(shorter, shorter), just_after), pairs }
    }
}

/// The offsets of the records that follow a pair.
pub(super) fn just_after(pair: Offsets) -> Offsets {
    Sides::from_fn(|side| pair[side] + 1)
}
