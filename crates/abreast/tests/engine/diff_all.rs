//! The diff that finds every difference.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use abreast::Reason::{Changed, Moved, OnlyLeft, OnlyRight};
use abreast::{Audit, Mode, Side};
use fastrand::Rng;

use crate::audits::{Audited, feeds, from_files, pushed, rules};
use crate::cases::pick;
use crate::diff_model::{self, Feed, random_feeds};

fn all(feeds: &[Feed; 2], lookahead: usize) -> Audited {
    pushed(feeds, &rules(Mode::Ordered, true, lookahead), false, None)
}

fn one_key(values: impl IntoIterator<Item = usize>) -> Feed {
    values.into_iter().map(|value| ("A".to_owned(), value.to_string())).collect()
}

/// Feeds with few faults or many, of every kind, among values that repeat or do not.
fn faulty_feeds(rng: &mut Rng) -> [Feed; 2] {
    let (keys, values) = (pick(rng, &[1, 2, 9]), pick(rng, &[2, 10, usize::MAX]));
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
fn the_table_of_small_feeds() {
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
        assert_eq!(all(&feeds([left, right]), 1_000).reasons(), expected, "{left} | {right}");
    }
}

#[test]
fn the_verdict_is_the_default_modes_and_without_all_so_is_the_proof() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let feeds = if rng.bool() { random_feeds(&mut rng) } else { faulty_feeds(&mut rng) };
        let expected = diff_model::diff(&feeds)
            .proof
            .map(|(reason, places)| (reason, places.map(|at| at.map(|at| at as usize))));
        assert_eq!(
            all(&feeds, pick(&mut rng, &[1, 3, 1_000])).found.is_empty(),
            expected.is_none(),
            "seed {seed}"
        );
        let first = pushed(&feeds, &rules(Mode::Ordered, false, 1), false, None);
        assert_eq!(first.found, Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn among_distinct_values_an_isolated_fault_is_one_difference() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let (lookahead, length) = (pick(&mut rng, &[1, 2, 7, 40, 1_000]), pick(&mut rng, &[2, 5, 30, 200]));
        let (mut other, at) = (one_key(0..length), rng.usize(..length - 1));
        let (mut expected, run) = (Vec::new(), rng.usize(1..=lookahead.min(length - at)));
        match rng.u8(..4) {
            0 => expected
                .extend(other.drain(at..at + run).zip(at..).map(|(_, at)| (OnlyLeft, [Some(at), None]))),
            1 => {
                other.splice(at..at, one_key(1_000..1_000 + run));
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
        assert_eq!(all(&[one_key(0..length), other], lookahead).sorted().found, expected, "seed {seed}");
    }
}

#[test]
fn faults_a_few_records_apart_are_one_difference_each() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (mut other, mut expected, gap) = (Vec::new(), Vec::new(), pick(&mut rng, &[3, 6, 25]));
        for first in (0..40).map(|nth| nth * (gap + 2)) {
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
        let mut found =
            all(&[one_key(0..40 * (gap + 2)), one_key(other)], pick(&mut rng, &[4, 30, 1_000])).reasons();
        [&mut found, &mut expected].into_iter().for_each(|reasons| reasons.sort());
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_dropped_run_is_found_among_values_that_repeat() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let (feed, run) = (one_key((0..600).map(|_| rng.usize(..6))), pick(&mut rng, &[1, 3, 100]));
        let mut other = feed.clone();
        other.drain(200..200 + run);
        assert_eq!(all(&[feed, other], 1_000).reasons(), vec![OnlyLeft; run], "seed {seed}");
    }
}

#[test]
fn a_record_has_moved_only_within_the_lookahead() {
    for (distance, expected) in [(50, &[Moved][..]), (51, &[OnlyLeft, OnlyRight])] {
        let mut other = one_key(0..200);
        other[10..=10 + distance].rotate_left(1);
        assert_eq!(all(&[one_key(0..200), other], 50).reasons(), expected);
    }
}

#[test]
fn every_record_is_matched_in_order_or_in_one_difference() {
    for seed in 0..1_500 {
        let mut rng = Rng::with_seed(seed);
        let feeds = faulty_feeds(&mut rng);
        let Audited { found, totals } = all(&feeds, pick(&mut rng, &[1, 3, 20, 1_000]));
        let mut rest = feeds.each_ref().map(|feed| feed.iter().map(Some).collect::<Vec<_>>());
        for (reason, places) in found {
            match (
                reason,
                [0, 1].map(|side| places[side].map(|at| rest[side][at].take().expect("it is in one only"))),
            ) {
                (Changed, [Some(left), Some(right)]) => {
                    assert!(left.0 == right.0 && left.1 != right.1, "seed {seed}")
                }
                (Moved, [Some(left), Some(right)]) => assert_eq!(left, right, "seed {seed}"),
                (OnlyLeft, [Some(_), None]) | (OnlyRight, [None, Some(_)]) => {}
                other => panic!("seed {seed}: {other:?}"),
            }
        }
        let [left, right] = rest.map(|rest| {
            let mut by_key = BTreeMap::<_, Vec<_>>::new();
            rest.into_iter().flatten().for_each(|(key, value)| by_key.entry(key).or_default().push(value));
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
        let (feeds, mode) =
            (faulty_feeds(&mut rng), pick(&mut rng, &[Mode::Ordered, Mode::Ordered, Mode::Aligned]));
        let rules = rules(mode, true, pick(&mut rng, &[1, 3, 20, 1_000]));
        let in_turn = pushed(&feeds, &rules, false, None);
        assert_eq!(from_files(&feeds, &rules, false, &mut rng), in_turn, "seed {seed}");
        assert_eq!(pushed(&feeds, &rules, false, Some(&mut rng)).sorted(), in_turn.sorted(), "seed {seed}");
    }
}

/// A value that counts how often it is looked at, and hashes as it is told to.
struct Counted<'a> {
    value: u64,
    hash: u64,
    looks: &'a Cell<u64>,
}

impl PartialEq for Counted<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.looks.update(|looks| looks + 1);
        self.value == other.value
    }
}

impl Eq for Counted<'_> {}

impl Hash for Counted<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.looks.update(|looks| looks + 1);
        self.hash.hash(state);
    }
}

#[test]
fn unrelated_feeds_cost_a_few_looks_a_record_and_memory_for_the_lookahead() {
    for (hash_mask, most_looks) in [(u64::MAX, 4), (0, 40)] {
        let (looks, mut changed) = (Cell::new(0), 0);
        let mut audit = Audit::new(&rules(Mode::Ordered, true, 1_000)).unwrap();
        for value in 0..40_000 {
            let counted = Counted { value, hash: value & hash_mask, looks: &looks };
            changed += audit.push(Side::BOTH[value as usize % 2], (), counted).len();
            assert!(audit.lag() < 6_000);
        }
        changed += Side::BOTH.map(|side| audit.end(side).len()).iter().sum::<usize>();
        assert_eq!(changed, 20_000);
        assert!(looks.get() <= most_looks * 40_000, "{looks:?}");
    }
}
