//! For `--align`: finds where one key's two sequences begin to overlap.
//!
//! A run that the sequences have in common *fits* if it is at the start of one sequence and at the end of
//! one, so that neither end has unmatched records on both sides. For example, `c d` fits `a b c d` and `c d
//! e`.
//!
//! Where values repeat, a short run can fit by chance, and could hide a difference that a longer run shows.
//! So each run is weighed by how unlikely its values are to agree by chance.

use foldhash::HashMap;

use super::lookahead::Offsets;
use super::rolling_hash::rolling_hashes;
use crate::{Side, Sides};

/// How many records of each side the first search looks at.
pub(super) const INITIAL_VIEW_WIDTH: usize = 32;

/// When a decision has to be made, a run is trusted if its [chance](ValueFrequencies::chance_of) is below
/// this.
const CHANCE_LIMIT: f64 = 1e-2;
/// While more records could come into view, a run is trusted only if its chance is below this.
const EARLY_CHANCE_LIMIT: f64 = 1e-9;

/// Values that repeat in a cycle never give a certain overlap. The search settles for a run as long as the
/// lookahead once its view is this many times the lookahead.
const MAX_WAIT_IN_LOOKAHEADS: usize = 16;

pub(super) enum Overlap {
    /// A wider view is needed.
    Unknown,
    /// The sequences have nothing in common.
    None,
    /// The overlap begins after the first `lead` records of `side`. It `is_doubtful` if it could be chance,
    /// and the records that it skips on the two sides have values in common.
    After { side: Side, lead: usize, is_doubtful: bool },
}

/// Looks for the overlap in `fingerprints`, which has `width` items for each side, or fewer if the side has
/// ended.
pub(super) fn find_overlap(fingerprints: &Sides<Vec<u64>>, width: usize, lookahead: usize) -> Overlap {
    let is_all_in_view = fingerprints.iter().all(|side| side.len() < width);
    let frequencies = ValueFrequencies::new(fingerprints);
    let [best_fit, second_fit] = CommonRun::longest_that_fit(fingerprints);
    let is_certain =
        |run: Option<CommonRun>| run.is_some_and(|run| frequencies.chance_of(run) < EARLY_CHANCE_LIMIT);
    let overlap_at = |run: CommonRun, is_doubtful| {
        let (side, lead) = run.lead(fingerprints);
        Overlap::After { side, lead, is_doubtful }
    };
    // Decide early if exactly one fitting run is certain. Otherwise widen the view up to the lookahead.
    match best_fit {
        Some(run) if !is_all_in_view && is_certain(best_fit) && !is_certain(second_fit) => {
            return overlap_at(run, false);
        }
        _ if !is_all_in_view && width < lookahead => return Overlap::Unknown,
        _ => {}
    }
    let covers_a_whole_side = |run: &CommonRun| fingerprints.iter().any(|side| side.len() == run.length);
    let Some(longest) = best_fit.filter(covers_a_whole_side).or_else(|| CommonRun::longest(fingerprints))
    else {
        return if is_all_in_view { Overlap::None } else { Overlap::Unknown };
    };
    let has_waited_enough =
        width >= MAX_WAIT_IN_LOOKAHEADS.saturating_mul(lookahead) && longest.length >= lookahead;
    let is_only_longest_certain = is_certain(Some(longest)) && !is_certain(best_fit);
    if !(is_all_in_view || has_waited_enough || is_only_longest_certain) {
        return Overlap::Unknown;
    }
    // Prefer the run that fits, unless a longer run that does not fit is too long to be chance.
    let is_preferred =
        |run: &CommonRun| run.length == longest.length || frequencies.chance_of(longest) >= CHANCE_LIMIT;
    match best_fit.filter(is_preferred) {
        Some(run) => {
            let could_be_chance = frequencies.chance_of(run) >= CHANCE_LIMIT;
            overlap_at(run, could_be_chance && run.skips_values_in_common(fingerprints))
        }
        None => overlap_at(longest, false),
    }
}

/// How often the values in view occur.
struct ValueFrequencies<'a> {
    fingerprints: &'a Sides<Vec<u64>>,
    counts: HashMap<u64, usize>,
}

impl<'a> ValueFrequencies<'a> {
    fn new(fingerprints: &'a Sides<Vec<u64>>) -> Self {
        let mut counts = HashMap::default();
        for &fingerprint in fingerprints.iter().flatten() {
            *counts.entry(fingerprint).or_default() += 1;
        }
        ValueFrequencies { fingerprints, counts }
    }

    /// Roughly how many runs as rare as this one the sequences would have in common if they were shuffled.
    fn chance_of(&self, CommonRun { start, length }: CommonRun) -> f64 {
        let [lefts, rights] = Side::BOTH.map(|side| self.fingerprints[side].len() as f64);
        let run = self.fingerprints[Side::Left][start[Side::Left]..][..length].iter();
        run.fold(lefts * rights, |runs, fingerprint| {
            runs * self.counts[fingerprint] as f64 / (lefts + rights)
        })
    }
}

/// For each offset in `text`, the length of the longest prefix of `pattern` that starts there. This is the Z
/// algorithm, which takes linear time.
fn prefix_lengths(pattern: &[u64], text: &[u64]) -> Vec<usize> {
    let all: Vec<Option<u64>> =
        pattern.iter().copied().map(Some).chain([None]).chain(text.iter().copied().map(Some)).collect();
    let mut lengths = vec![0; all.len()];
    // Of the ranges that are known to match a prefix, the one that ends furthest to the right.
    let mut matched_range = 0..0;
    for at in 1..all.len() {
        let at_least = if at < matched_range.end {
            lengths[at - matched_range.start].min(matched_range.end - at)
        } else {
            0
        };
        let unchecked = all[at + at_least..].iter().zip(&all[at_least..]);
        lengths[at] = at_least + unchecked.take_while(|(one, other)| one == other).count();
        if at + lengths[at] > matched_range.end {
            matched_range = at..at + lengths[at];
        }
    }
    lengths.split_off(pattern.len() + 1)
}

/// A run that two sequences of fingerprints have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct CommonRun {
    start: Offsets,
    length: usize,
}

impl CommonRun {
    /// The two longest runs that fit. Among equally long runs, those that skip fewer records come first.
    fn longest_that_fit(fingerprints: &Sides<Vec<u64>>) -> [Option<CommonRun>; 2] {
        let mut runs = Vec::new();
        for side in Side::BOTH {
            let (own, other) = (&fingerprints[side], &fingerprints[side.other()]);
            // The run that starts both sequences is found for the left, so the right skips offset 0.
            let prefixes = prefix_lengths(other, own).into_iter().enumerate().skip(side as usize);
            let fits =
                |&(lead, length): &(usize, usize)| length > 0 && length == other.len().min(own.len() - lead);
            for (lead, length) in prefixes.filter(fits) {
                let (left, right) = side.order(lead, 0);
                runs.push(CommonRun { start: Sides::new(left, right), length });
            }
        }
        runs.sort_by_key(|run| (std::cmp::Reverse(run.length), run.start.iter().sum::<usize>()));
        [0, 1].map(|nth| runs.get(nth).copied())
    }

    /// The longest common run, whether it fits or not, found by a binary search on its length. Returns `None`
    /// if the sequences have nothing in common.
    fn longest(fingerprints: &Sides<Vec<u64>>) -> Option<CommonRun> {
        let (left, right) = (&fingerprints[Side::Left][..], &fingerprints[Side::Right][..]);
        let of_length = |length: usize| {
            let is_run = |&(at, other): &(usize, usize)| left[at..][..length] == right[other..][..length];
            let mut first_offsets = HashMap::default();
            for (hash, at) in rolling_hashes(left, length).zip(0..) {
                first_offsets.entry(hash).or_insert(at);
            }
            let mut right_runs = rolling_hashes(right, length).zip(0..);
            let (at, other) = right_runs
                .find_map(|(hash, other)| Some((*first_offsets.get(&hash)?, other)).filter(is_run))?;
            Some(CommonRun { start: Sides::new(at, other), length })
        };
        let mut best = of_length(1)?;
        let mut too_long = left.len().min(right.len()) + 1;
        while best.length + 1 < too_long {
            let length = best.length.midpoint(too_long);
            match of_length(length) {
                Some(run) => best = run,
                None => too_long = length,
            }
        }
        Some(best)
    }

    /// Whether some value occurs outside this run on both sides.
    fn skips_values_in_common(self, fingerprints: &Sides<Vec<u64>>) -> bool {
        let skipped = |side: Side| {
            fingerprints[side][..self.start[side]]
                .iter()
                .chain(&fingerprints[side][self.start[side] + self.length..])
        };
        let lefts: foldhash::HashSet<&u64> = skipped(Side::Left).collect();
        skipped(Side::Right).any(|fingerprint| lefts.contains(fingerprint))
    }

    /// The side that has records before the overlap, and how many.
    fn lead(self, fingerprints: &Sides<Vec<u64>>) -> (Side, usize) {
        let start = self.start;
        // If both sides have records before the run, the overlap began earlier and contains a difference. It
        // then starts where one side has the other side's first value, nearest to the expected offset.
        let lead_to_other_sides_first = |side: Side| {
            let first = fingerprints[side.other()][0];
            let expected = start[side].saturating_sub(start[side.other()]);
            let offsets = (0..=start[side]).filter(|&offset| fingerprints[side][offset] == first);
            Some((side, offsets.min_by_key(|offset| offset.abs_diff(expected))?))
        };
        let longer = if start[Side::Left] >= start[Side::Right] { Side::Left } else { Side::Right };
        lead_to_other_sides_first(longer)
            .or_else(|| lead_to_other_sides_first(longer.other()))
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
            let distinct_values = rng.u64(1..12);
            let fingerprints: Sides<Vec<u64>> =
                Sides::from_fn(|_| (0..rng.usize(..25)).map(|_| rng.u64(..distinct_values)).collect());
            let (left, right) = (&fingerprints[Side::Left], &fingerprints[Side::Right]);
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
                CommonRun::longest_that_fit(&fingerprints)[0].map_or(0, |run| run.length),
                longest_that_fits,
                "seed {seed}"
            );
            let found = CommonRun::longest(&fingerprints);
            assert_eq!(found.map_or(0, |run| run.length), all.max().unwrap_or(0), "seed {seed}");
            assert!(
                found.is_none_or(|run| common(run.start[Side::Left], run.start[Side::Right]) == run.length)
            );
        }
    }
}
