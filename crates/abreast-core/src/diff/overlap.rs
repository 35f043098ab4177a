//! Finds where one key's two sequences begin to overlap.
//!
//! A run in common *fits* if it starts one sequence and ends one, so that nothing is left unmatched on
//! both sides at either end. Where values repeat, short runs fit by accident, and could hide a difference
//! that a longer run shows. So a run is weighed by how unlikely its values are to agree by chance.

use foldhash::HashMap;

use super::resync::Places;
use super::runs::run_hashes;
use crate::{Side, Sides};

/// How many records of each side are looked at first.
pub(super) const FIRST_VIEW: usize = 32;

/// A run is no accident if chance would give one like it this seldom: with all in view, and before that.
const UNLIKELY: f64 = 1e-2;
const BEYOND_DOUBT: f64 = 1e-9;

/// Values that only go round are waited on for this many times the lookahead.
const PATIENCE: usize = 16;

pub(super) enum Overlap {
    /// A wider view is needed.
    Unknown,
    /// The sequences have nothing in common.
    None,
    /// It begins after `lead` records of one side.
    After { side: Side, lead: usize, is_doubtful: bool },
}

/// `prints` has up to `width` fingerprints of each side; fewer only if that is all.
pub(super) fn find_overlap(prints: &Sides<Vec<u64>>, width: usize, lookahead: usize) -> Overlap {
    let (is_whole, chance) = (prints.iter().all(|prints| prints.len() < width), Chance::new(prints));
    let [fitting, other_fitting] = Run::longest_that_fit(prints);
    let is_certain = |run: Option<Run>| run.is_some_and(|run| chance.of(run) < BEYOND_DOUBT);
    let after = |run: Run, is_doubtful| {
        let (side, lead) = run.lead(prints);
        Overlap::After { side, lead, is_doubtful }
    };
    match fitting {
        Some(run) if !is_whole && is_certain(fitting) && !is_certain(other_fitting) => {
            return after(run, false);
        }
        _ if !is_whole && width < lookahead => return Overlap::Unknown,
        _ => {}
    }
    let is_all_of_one = |run: &Run| prints.iter().any(|prints| prints.len() == run.length);
    let Some(longest) = fitting.filter(is_all_of_one).or_else(|| Run::longest(prints)) else {
        return if is_whole { Overlap::None } else { Overlap::Unknown };
    };
    let has_waited_enough = width >= PATIENCE.saturating_mul(lookahead) && longest.length >= lookahead;
    if !(is_whole || has_waited_enough || (is_certain(Some(longest)) && !is_certain(fitting))) {
        return Overlap::Unknown;
    }
    match fitting.filter(|run| run.length == longest.length || chance.of(longest) >= UNLIKELY) {
        Some(run) => after(run, chance.of(run) >= UNLIKELY && run.skips_values_in_common(prints)),
        None => after(longest, false),
    }
}

/// How often the values in view occur.
struct Chance<'a> {
    prints: &'a Sides<Vec<u64>>,
    counts: HashMap<u64, usize>,
}

impl<'a> Chance<'a> {
    fn new(prints: &'a Sides<Vec<u64>>) -> Self {
        let mut counts = HashMap::default();
        prints.iter().flatten().for_each(|&print| *counts.entry(print).or_default() += 1);
        Chance { prints, counts }
    }

    /// How many runs as rare as this one sequences in a random order would have in common, roughly.
    fn of(&self, Run { start, length }: Run) -> f64 {
        let [lefts, rights] = Side::BOTH.map(|side| self.prints[side].len() as f64);
        let run = self.prints[Side::Left][start[Side::Left]..][..length].iter();
        run.fold(lefts * rights, |runs, print| runs * self.counts[print] as f64 / (lefts + rights))
    }
}

/// For each place in `text`, how much of the start of `pattern` stands there; in linear time.
fn prefix_lengths(pattern: &[u64], text: &[u64]) -> Vec<usize> {
    let all: Vec<Option<u64>> =
        pattern.iter().copied().map(Some).chain([None]).chain(text.iter().copied().map(Some)).collect();
    let (mut lengths, mut known) = (vec![0; all.len()], 0..0);
    for at in 1..all.len() {
        let at_least = if at < known.end { lengths[at - known.start].min(known.end - at) } else { 0 };
        lengths[at] = at_least
            + all[at + at_least..]
                .iter()
                .zip(&all[at_least..])
                .take_while(|(one, other)| one == other)
                .count();
        if at + lengths[at] > known.end {
            known = at..at + lengths[at];
        }
    }
    lengths.split_off(pattern.len() + 1)
}

/// A run that two sequences of fingerprints have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    start: Places,
    length: usize,
}

impl Run {
    /// The two longest that fit; of equally long ones, that which skips fewest.
    fn longest_that_fit(prints: &Sides<Vec<u64>>) -> [Option<Run>; 2] {
        let mut runs = Vec::new();
        for side in Side::BOTH {
            let (own, other) = (&prints[side], &prints[side.other()]);
            let places = prefix_lengths(other, own).into_iter().enumerate().skip(side as usize);
            for (lead, length) in
                places.filter(|&(lead, length)| length > 0 && length == other.len().min(own.len() - lead))
            {
                let (left, right) = side.order(lead, 0);
                runs.push(Run { start: Sides::new(left, right), length });
            }
        }
        runs.sort_by_key(|run| (std::cmp::Reverse(run.length), run.start.iter().sum::<usize>()));
        [0, 1].map(|nth| runs.get(nth).copied())
    }

    /// `None` if they have nothing in common.
    fn longest(prints: &Sides<Vec<u64>>) -> Option<Run> {
        let (left, right) = (&prints[Side::Left][..], &prints[Side::Right][..]);
        let of_length = |length: usize| {
            let is_run = |&(at, other): &(usize, usize)| left[at..][..length] == right[other..][..length];
            let mut firsts = HashMap::default();
            run_hashes(left, length).zip(0..).for_each(|(hash, at)| _ = firsts.entry(hash).or_insert(at));
            let mut alike = run_hashes(right, length).zip(0..);
            let (at, other) =
                alike.find_map(|(hash, other)| Some((*firsts.get(&hash)?, other)).filter(is_run))?;
            Some(Run { start: Sides::new(at, other), length })
        };
        let (mut best, mut too_long) = (of_length(1)?, left.len().min(right.len()) + 1);
        while best.length + 1 < too_long {
            let length = best.length.midpoint(too_long);
            match of_length(length) {
                Some(run) => best = run,
                None => too_long = length,
            }
        }
        Some(best)
    }

    fn skips_values_in_common(self, prints: &Sides<Vec<u64>>) -> bool {
        let skipped = |side: Side| {
            prints[side][..self.start[side]].iter().chain(&prints[side][self.start[side] + self.length..])
        };
        let lefts: foldhash::HashSet<&u64> = skipped(Side::Left).collect();
        skipped(Side::Right).any(|print| lefts.contains(print))
    }

    /// The side that has records before the overlap, and how many.
    fn lead(self, prints: &Sides<Vec<u64>>) -> (Side, usize) {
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
    fn the_longest_runs_are_what_trying_every_start_finds() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let values = rng.u64(1..12);
            let prints: Sides<Vec<u64>> =
                Sides::from_fn(|_| (0..rng.usize(..25)).map(|_| rng.u64(..values)).collect());
            let (left, right) = (&prints[Side::Left], &prints[Side::Right]);
            let common =
                |at, other| left[at..].iter().zip(&right[other..]).take_while(|(a, b)| a == b).count();
            let all = (0..left.len()).flat_map(|at| (0..right.len()).map(move |other| common(at, other)));
            let fits = |(at, other): &(usize, usize)| {
                common(*at, *other) == (left.len() - at).min(right.len() - other)
            };
            let starts = (0..left.len()).map(|at| (at, 0)).chain((0..right.len()).map(|other| (0, other)));
            let longest_that_fits =
                starts.filter(fits).map(|(at, other)| common(at, other)).max().unwrap_or(0);
            assert_eq!(
                Run::longest_that_fit(&prints)[0].map_or(0, |run| run.length),
                longest_that_fits,
                "seed {seed}"
            );
            let found = Run::longest(&prints);
            assert_eq!(found.map_or(0, |run| run.length), all.max().unwrap_or(0), "seed {seed}");
            assert!(
                found.is_none_or(|run| common(run.start[Side::Left], run.start[Side::Right]) == run.length)
            );
        }
    }
}
