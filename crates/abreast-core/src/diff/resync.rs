//! Finds where one key's two sequences get back in step, in time linear in what it looks at.
//!
//! One pair of equal records proves little where values repeat, so it looks for the nearest run of
//! them, and only then for the single pairs that come before that run.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Values;
use super::runs::run_hashes;
use crate::{Side, Sides};

/// How many equal records in a row put the sequences back in step.
pub(super) const RUN: usize = 16;

/// How many pairs that only look alike are tried for each record in view. Without a limit, records whose
/// fields all have tolerances, and so one fingerprint, would each be tried against all.
const TRIES_PER_RECORD: usize = 4;

/// A place in each sequence.
pub(super) type Places = Sides<usize>;

/// The first records of each sequence.
pub(super) struct View<'a, H, V> {
    records: &'a Sides<VecDeque<H>>,
    values: &'a V,
    pub prints: Sides<Vec<u64>>,
}

/// What is to become of the first records. Before `end`, those in no pair are strays.
pub(super) struct Plan {
    pub pairs: Vec<Places>,
    pub end: Places,
}

/// The depths at which each hash has been seen: its first and last, and for each depth the next.
#[derive(Default)]
struct Seen {
    ends: HashMap<u64, (usize, usize)>,
    next: Vec<Option<usize>>,
}

impl Seen {
    fn add(&mut self, hash: u64) {
        let depth = self.next.len();
        self.next.push(None);
        let (_, last) = self.ends.entry(hash).or_insert((depth, depth));
        self.next[*last] = Some(depth).filter(|depth| depth != last);
        *last = depth;
    }

    fn depths(&self, hash: u64) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.ends.get(&hash).map(|&(first, _)| first), |&depth| self.next[depth])
    }
}

impl<'a, H, V: Values<H>> View<'a, H, V> {
    /// Up to `width` records of each side.
    pub fn new(records: &'a Sides<VecDeque<H>>, values: &'a V, width: usize) -> Self {
        let prints = Sides::from_fn(|side| {
            records[side].iter().take(width).map(|record| values.fingerprint(side, record).value).collect()
        });
        View { records, values, prints }
    }

    pub fn lengths(&self) -> Places {
        Sides::from_fn(|side| self.prints[side].len())
    }

    fn are_equal(&self, left: usize, right: usize) -> bool {
        self.prints[Side::Left][left] == self.prints[Side::Right][right]
            && self.values.are_equal(&self.records[Side::Left][left], &self.records[Side::Right][right])
    }

    /// The start of the run of `length` equal records within `from..to` that the fewest come before.
    fn nearest_run(&self, from: Places, to: Places, length: usize) -> Option<Places> {
        let mut hashes = Sides::from_fn(|side| run_hashes(&self.prints[side][from[side]..to[side]], length));
        let mut seen = Sides::<Seen>::default();
        let mut tries =
            TRIES_PER_RECORD * Side::BOTH.iter().map(|&side| to[side] - from[side]).sum::<usize>();
        let run_at = |(left, right): (usize, usize)| {
            let (left, right) = (from[Side::Left] + left, from[Side::Right] + right);
            (0..length).all(|nth| self.are_equal(left + nth, right + nth)).then(|| Sides::new(left, right))
        };
        for depth in 0.. {
            let now = Sides::from_fn(|side| hashes[side].next());
            if now[Side::Left] == now[Side::Right] {
                now[Side::Left]?;
                if let Some(run) = run_at((depth, depth)) {
                    return Some(run);
                }
            }
            for (side, hash) in Side::BOTH.into_iter().filter_map(|side| Some((side, now[side]?))) {
                for other in seen[side.other()].depths(hash) {
                    // Records that were only dropped or only inserted are always found.
                    if other > 0 && tries == 0 {
                        break;
                    }
                    if let Some(run) = run_at(side.order(depth, other)) {
                        return Some(run);
                    }
                    tries = tries.saturating_sub(1);
                }
            }
            Side::BOTH
                .into_iter()
                .for_each(|side| now[side].into_iter().for_each(|hash| seen[side].add(hash)));
        }
        None
    }

    /// The nearest pair before `to`, the nearest after that, and so on while it `goes_on`.
    fn pairs(&self, to: Places, goes_on: impl Fn(Places) -> bool) -> Vec<Places> {
        let next = |pair: &Places| goes_on(*pair).then(|| self.nearest_run(after(*pair), to, 1))?;
        std::iter::successors(self.nearest_run(Places::default(), to, 1), next).collect()
    }

    fn plan_up_to(&self, end: Places) -> Plan {
        Plan { pairs: self.pairs(end, |_| true), end }
    }

    /// The plan up to the nearest run of `length` equal records, if there is one in view.
    pub fn plan_to_run(&self, length: usize) -> Option<Plan> {
        Some(self.plan_up_to(self.nearest_run(Places::default(), self.lengths(), length)?))
    }

    /// The plan for sequences that are wholly in view. What they end with in common is left in step.
    pub fn plan_to_end(&self) -> Plan {
        let [left, right] = Side::BOTH.map(|side| self.lengths()[side]);
        let common =
            (1..=left.min(right)).take_while(|back| self.are_equal(left - back, right - back)).count();
        let pairs = self.pairs(Sides::new(left - common, right - common), |_| true);
        let from = pairs.last().copied().map_or(Places::default(), after);
        // With nothing in common after them, the longer side's last records are past the other's end.
        let level = (left - from[Side::Left]).min(right - from[Side::Right]);
        let end = Sides::from_fn(
            |side| if common > 0 { self.lengths()[side] - common } else { from[side] + level },
        );
        Plan { pairs, end }
    }

    /// The plan when there is no run in view. It takes about `half` of the view, since what follows that
    /// may look different once more has come into view.
    pub fn plan_without_run(&self, half: usize) -> Plan {
        let pairs = self.pairs(self.lengths(), |pair| pair.iter().all(|&place| place < half));
        let level = self.lengths().iter().fold(half, |least, &length| least.min(length));
        Plan { end: pairs.last().copied().map_or(Sides::new(level, level), after), pairs }
    }
}

pub(super) fn after(pair: Places) -> Places {
    Sides::from_fn(|side| pair[side] + 1)
}
