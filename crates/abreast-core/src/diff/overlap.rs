//! Finds where one key's two sequences begin to overlap: by the longest run that they have in common.
//!
//! A shorter run that happens to reach both ends would prove nothing, and could hide a difference.

use foldhash::{HashMap, HashSet};

use super::resync::Places;
use super::runs::run_hashes;
use crate::{Side, Sides};

/// A run with so many different values is no accident, and settles the overlap before all is in view.
pub(super) const CONVINCING: usize = 16;

/// The longest run that two sequences of fingerprints have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    start: Places,
    length: usize,
}

impl Run {
    /// `None` if they have nothing in common. Of several, one that ends one sequence and starts the other.
    pub fn longest(prints: &Sides<Vec<u64>>) -> Option<Run> {
        let (left, right) = (&prints[Side::Left][..], &prints[Side::Right][..]);
        let of_length = |length: usize| {
            let is_run = |&(at, other): &(usize, usize)| left[at..][..length] == right[other..][..length];
            let at_ends = [(0, 0), (left.len() - length, 0), (0, right.len() - length)];
            let (at, other) = at_ends.into_iter().find(is_run).or_else(|| {
                let mut firsts = HashMap::default();
                run_hashes(left, length).zip(0..).for_each(|(hash, at)| _ = firsts.entry(hash).or_insert(at));
                let mut alike = run_hashes(right, length).zip(0..);
                alike.find_map(|(hash, other)| Some((*firsts.get(&hash)?, other)).filter(is_run))
            })?;
            Some(Run { start: Sides::new(at, other), length })
        };
        let mut too_long = left.len().min(right.len());
        if let Some(whole) = (too_long > 0).then(|| of_length(too_long))? {
            return Some(whole);
        }
        let mut best = of_length(1)?;
        while best.length + 1 < too_long {
            let length = best.length.midpoint(too_long);
            match of_length(length) {
                Some(run) => best = run,
                None => too_long = length,
            }
        }
        Some(best)
    }

    pub fn is_convincing(self, prints: &Sides<Vec<u64>>, lookahead: usize) -> bool {
        let mut different = HashSet::default();
        let mut run = prints[Side::Left][self.start[Side::Left]..][..self.length].iter();
        self.length >= lookahead.max(CONVINCING)
            || run.any(|print| different.insert(print) && different.len() == CONVINCING)
    }

    /// The side that has records before the overlap, and how many.
    pub fn lead(self, prints: &Sides<Vec<u64>>) -> (Side, usize) {
        let start = self.start;
        // If both sides have records before the run, the overlap has a difference and began earlier.
        let with_others_first = |side: Side| {
            let (first, expected) =
                (prints[side.other()][0], start[side].saturating_sub(start[side.other()]));
            let places = (0..=start[side]).filter(|&place| prints[side][place] == first);
            Some((side, places.min_by_key(|place| place.abs_diff(expected))?))
        };
        let longer = if start[Side::Left] >= start[Side::Right] { Side::Left } else { Side::Right };
        with_others_first(longer)
            .or_else(|| with_others_first(longer.other()))
            .unwrap_or((longer, start[longer] - start[longer.other()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_run_is_what_trying_every_start_finds() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let values = rng.u64(1..12);
            let prints: Sides<Vec<u64>> =
                Sides::from_fn(|_| (0..rng.usize(..25)).map(|_| rng.u64(..values)).collect());
            let (left, right) = (&prints[Side::Left], &prints[Side::Right]);
            let common =
                |at, other| left[at..].iter().zip(&right[other..]).take_while(|(a, b)| a == b).count();
            let all = (0..left.len()).flat_map(|at| (0..right.len()).map(move |other| common(at, other)));
            let found = Run::longest(&prints);
            assert_eq!(found.map_or(0, |run| run.length), all.max().unwrap_or(0), "seed {seed}");
            assert!(
                found.is_none_or(|run| common(run.start[Side::Left], run.start[Side::Right]) == run.length)
            );
        }
    }
}
