//! The diff with `all`, which reports every difference.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use abreast::Reason::{Changed, Moved, OnlyLeft, OnlyRight};
use abreast::{Audit, Mode, Side};
use fastrand::Rng;

use crate::audits::{DiffResult, diff_by_pushing, diff_from_files, parse_feeds, rules};
use crate::cases::pick;
use crate::diff_model::{self, Feed, random_feeds};

fn all_differences(feeds: &[Feed; 2], lookahead: usize) -> DiffResult {
    diff_by_pushing(feeds, &rules(Mode::Ordered, true, lookahead), false, None)
}

fn single_key_feed(values: impl IntoIterator<Item = usize>) -> Feed {
    values.into_iter().map(|value| ("A".to_owned(), value.to_string())).collect()
}

/// Two copies of a random feed, into which some faults are put: dropped, changed, reordered and added
/// records. The values repeat often in some feeds, and never in others.
fn faulty_feeds(rng: &mut Rng) -> [Feed; 2] {
    let keys = pick(rng, &[1, 2, 9]);
    let values = pick(rng, &[2, 10, usize::MAX]);
    let record = |rng: &mut Rng| (format!("K{}", rng.usize(..keys)), rng.usize(..values).to_string());
    let feed: Feed = (0..pick(rng, &[0, 5, 60, 300])).map(|_| record(rng)).collect();
    let mut feeds = [feed.clone(), feed];
    for _ in 0..pick(rng, &[0, 1, 4, 50]) {
        let feed = &mut feeds[rng.usize(..2)];
        let start = rng.usize(..=feed.len());
        let run = start..feed.len().min(start + pick(rng, &[1, 1, 2, 5, 40]));
        match rng.u8(..4) {
            0 => drop(feed.drain(run)),
            1 => feed[run].fill_with(|| record(rng)),
            2 => rng.shuffle(&mut feed[run]),
            _ => feed.insert(start, record(rng)),
        }
    }
    feeds
}

#[test]
fn small_feeds_give_the_expected_differences() {
    for (left, right, expected) in [
        ("A1 A2 B1", "B1 A1 A2", &[][..]),
        ("A1 A2 A3", "A1 A3", &[OnlyLeft]),
        ("A1 A2 A3", "A1 A9 A3", &[Changed]),
        ("A1 A2", "A2 A1", &[Moved]),
        ("A1 A2 A3 A4 A5", "A2 A3 A4 A5 A1", &[Moved]),
        ("A1 A2 A3", "A3 A2 A1", &[Moved, Moved]),
        ("A1 A1 A2 A1", "A1 A2 A1", &[OnlyLeft]),
        ("A1 A2", "A1 A8 A9", &[Changed, OnlyRight]),
        ("A1", "B1", &[OnlyRight, OnlyLeft]),
        ("", "A1 A1", &[OnlyRight, OnlyRight]),
    ] {
        assert_eq!(
            all_differences(&parse_feeds([left, right]), 1_000).reasons(),
            expected,
            "{left} | {right}"
        );
    }
}

#[test]
fn an_audit_agrees_with_the_model_on_the_verdict_and_on_the_first_proof() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let feeds = if rng.bool() { random_feeds(&mut rng) } else { faulty_feeds(&mut rng) };
        let expected = diff_model::diff(&feeds)
            .proof
            .map(|(reason, indices)| (reason, indices.map(|at| at.map(|at| at as usize))));
        assert_eq!(
            all_differences(&feeds, pick(&mut rng, &[1, 3, 1_000])).found.is_empty(),
            expected.is_none(),
            "seed {seed}"
        );
        let first = diff_by_pushing(&feeds, &rules(Mode::Ordered, false, 1), false, None);
        assert_eq!(first.found, Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn among_distinct_values_an_isolated_fault_is_one_difference() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let lookahead = pick(&mut rng, &[1, 2, 7, 40, 1_000]);
        let length = pick(&mut rng, &[2, 5, 30, 200]);
        let mut other = single_key_feed(0..length);
        let at = rng.usize(..length - 1);
        let mut expected = Vec::new();
        let run = rng.usize(1..=lookahead.min(length - at));
        match rng.u8(..4) {
            0 => expected
                .extend(other.drain(at..at + run).zip(at..).map(|(_, at)| (OnlyLeft, [Some(at), None]))),
            1 => {
                other.splice(at..at, single_key_feed(1_000..1_000 + run));
                expected.extend((at..at + run).map(|at| (OnlyRight, [None, Some(at)])));
            }
            2 => {
                other[at].1 = "changed".to_owned();
                expected.push((Changed, [Some(at), Some(at)]));
            }
            _ => {
                other.swap(at, at + 1);
                expected.push((Moved, [Some(at), Some(at + 1)]));
            }
        }
        assert_eq!(
            all_differences(&[single_key_feed(0..length), other], lookahead).sorted().found,
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn faults_a_few_records_apart_are_one_difference_each() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut other = Vec::new();
        let mut expected = Vec::new();
        let gap = pick(&mut rng, &[3, 6, 25]);
        for first in (0..40).map(|index| index * (gap + 2)) {
            let (reason, stretch) = pick(
                &mut rng,
                &[
                    (OnlyLeft, &[1][..]),
                    (OnlyRight, &[0, 9_000, 1]),
                    (Changed, &[9_000, 1]),
                    (Moved, &[1, 0]),
                ],
            );
            other.extend(stretch.iter().copied().chain(2..gap + 2).map(|offset| first + offset));
            expected.push(reason);
        }
        let mut found = all_differences(
            &[single_key_feed(0..40 * (gap + 2)), single_key_feed(other)],
            pick(&mut rng, &[4, 30, 1_000]),
        )
        .reasons();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_dropped_run_is_found_among_values_that_repeat() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let feed = single_key_feed((0..600).map(|_| rng.usize(..6)));
        let run = pick(&mut rng, &[1, 3, 100]);
        let mut other = feed.clone();
        other.drain(200..200 + run);
        assert_eq!(all_differences(&[feed, other], 1_000).reasons(), vec![OnlyLeft; run], "seed {seed}");
    }
}

#[test]
fn a_record_has_moved_only_within_the_lookahead() {
    for (distance, expected) in [(50, &[Moved][..]), (51, &[OnlyLeft, OnlyRight])] {
        let mut other = single_key_feed(0..200);
        other[10..=10 + distance].rotate_left(1);
        assert_eq!(all_differences(&[single_key_feed(0..200), other], 50).reasons(), expected);
    }
}

#[test]
fn every_record_is_matched_in_order_or_in_one_difference() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let feeds = faulty_feeds(&mut rng);
        let DiffResult { found, totals } = all_differences(&feeds, pick(&mut rng, &[1, 3, 20, 1_000]));
        let mut unreported = feeds.each_ref().map(|feed| feed.iter().map(Some).collect::<Vec<_>>());
        for (reason, indices) in found {
            let records = [0, 1].map(|side| {
                indices[side]
                    .map(|at| unreported[side][at].take().expect("a record is in one difference at most"))
            });
            match (reason, records) {
                (Changed, [Some(left), Some(right)]) => {
                    assert!(left.0 == right.0 && left.1 != right.1, "seed {seed}")
                }
                (Moved, [Some(left), Some(right)]) => assert_eq!(left, right, "seed {seed}"),
                (OnlyLeft, [Some(_), None]) | (OnlyRight, [None, Some(_)]) => {}
                other => panic!("seed {seed}: {other:?}"),
            }
        }
        let [left, right] = unreported.map(|unreported| {
            let mut by_key = BTreeMap::<_, Vec<_>>::new();
            for (key, value) in unreported.into_iter().flatten() {
                by_key.entry(key).or_default().push(value);
            }
            by_key
        });
        assert_eq!(left, right, "seed {seed}");
        assert_eq!(totals, Some((left.values().flatten().count() as u64, [0, 0])), "seed {seed}");
    }
}

#[test]
fn the_differences_do_not_depend_on_interleaving_or_threads() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let feeds = faulty_feeds(&mut rng);
        let mode = pick(&mut rng, &[Mode::Ordered, Mode::Ordered, Mode::Aligned]);
        let rules = rules(mode, true, pick(&mut rng, &[1, 3, 20, 1_000]));
        let in_turn = diff_by_pushing(&feeds, &rules, false, None);
        assert_eq!(diff_from_files(&feeds, &rules, false, &mut rng), in_turn, "seed {seed}");
        assert_eq!(
            diff_by_pushing(&feeds, &rules, false, Some(&mut rng)).sorted(),
            in_turn.sorted(),
            "seed {seed}"
        );
    }
}

/// A value that counts how often it is compared or hashed. Its hash is given, so that a test can force
/// collisions.
struct CountingValue<'a> {
    value: u64,
    hash: u64,
    accesses: &'a Cell<u64>,
}

impl PartialEq for CountingValue<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.accesses.update(|accesses| accesses + 1);
        self.value == other.value
    }
}

impl Eq for CountingValue<'_> {}

impl Hash for CountingValue<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.accesses.update(|accesses| accesses + 1);
        self.hash.hash(state);
    }
}

#[test]
fn unrelated_feeds_cost_a_few_accesses_for_each_record_and_memory_for_the_lookahead() {
    for (hash_mask, max_accesses) in [(u64::MAX, 4), (0, 40)] {
        let accesses = Cell::new(0);
        let mut changed = 0;
        let mut audit = Audit::new(&rules(Mode::Ordered, true, 1_000)).unwrap();
        for value in 0..40_000 {
            let counted = CountingValue { value, hash: value & hash_mask, accesses: &accesses };
            changed += audit.push(Side::BOTH[value as usize % 2], (), counted).len();
            assert!(audit.lag() < 6_000);
        }
        changed += Side::BOTH.map(|side| audit.end(side).len()).iter().sum::<usize>();
        assert_eq!(changed, 20_000);
        assert!(accesses.get() <= max_accesses * 40_000, "{accesses:?}");
    }
}
