//! The diff's other modes, and its barriers and ids, each checked against its definition.

use std::collections::{BTreeMap, HashMap};

use abreast::Reason::{Changed, Mismatch, OnlyLeft, OnlyRight};
use abreast::{Audit, DiffRules, Mode, Side};
use fastrand::Rng;

use crate::audits::{DiffResult, MARKER, diff_by_pushing, diff_from_files, parse_feeds, rules};
use crate::cases::pick;
use crate::diff_model::{Feed, random_feeds};

/// Runs a diff by pushing alternately, and returns the result. It first asserts that a diff of files and a
/// random interleaving agree with that result, and that every record is accounted for.
fn checked_diff(feeds: &[Feed; 2], rules: &DiffRules, has_ids: bool, rng: &mut Rng) -> DiffResult {
    let in_turn = diff_by_pushing(feeds, rules, has_ids, None);
    let shuffled = diff_by_pushing(feeds, rules, has_ids, Some(rng));
    assert_eq!(diff_from_files(feeds, rules, has_ids, rng), in_turn, "{feeds:?} {rules:?}");
    assert_eq!(shuffled.totals, in_turn.totals, "{feeds:?} {rules:?}");
    if let Some((matched, set_aside)) = in_turn.totals {
        for side in 0..2 {
            let differing = in_turn.found.iter().filter(|(_, indices)| indices[side].is_some()).count();
            assert_eq!(matched + set_aside[side] + differing as u64, feeds[side].len() as u64);
        }
        assert_eq!(shuffled.sorted().found, diff_by_pushing(feeds, rules, has_ids, None).sorted().found);
    }
    in_turn
}

/// Cuts a feed after each barrier, and lists each key's values in each stretch. Under `Mode::Unordered` the
/// values are sorted.
fn values_between_barriers(feed: &Feed, mode: Mode) -> Vec<BTreeMap<&String, Vec<&String>>> {
    let mut stretches = Vec::new();
    for stretch in feed.split_inclusive(|(_, value)| value == MARKER) {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in stretch {
            by_key.entry(key).or_default().push(value);
        }
        if mode == Mode::Unordered {
            by_key.values_mut().for_each(|values| values.sort());
        }
        stretches.push(by_key);
    }
    stretches
}

#[test]
fn unordered_feeds_differ_by_their_counts() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut feeds = random_feeds(&mut rng);
        rng.shuffle(&mut feeds[1]);
        // How many more copies of each record the left feed has than the right.
        let mut surplus = HashMap::<_, i64>::new();
        for (feed, sign) in feeds.iter().zip([1, -1]) {
            for record in feed {
                *surplus.entry(record).or_default() += sign;
            }
        }
        let reasons = checked_diff(&feeds, &rules(Mode::Unordered, true, 1), false, &mut rng).reasons();
        for (reason, sign) in [(OnlyLeft, 1), (OnlyRight, -1)] {
            let expected: i64 = surplus.values().map(|surplus| (surplus * sign).max(0)).sum();
            assert_eq!(
                reasons.iter().filter(|&&each| each == reason).count() as i64,
                expected,
                "seed {seed}"
            );
        }
        let first = checked_diff(&feeds, &rules(Mode::Unordered, false, 1), false, &mut rng).reasons();
        assert_eq!(first.first(), reasons.first(), "seed {seed}");
    }
}

#[test]
fn nothing_may_cross_a_barrier() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let mode = pick(&mut rng, &[Mode::Ordered, Mode::Unordered]);
        let mut feeds = [Vec::new(), Vec::new()];
        for _ in 0..rng.usize(..6) {
            let mut stretch: Feed = (0..rng.usize(..12))
                .map(|_| (format!("K{}", rng.u8(..4)), rng.u8(..3).to_string()))
                .collect();
            for feed in &mut feeds {
                feed.extend(stretch.iter().cloned().chain([(String::new(), MARKER.to_owned())]));
                if mode == Mode::Unordered {
                    rng.shuffle(&mut stretch)
                } else {
                    stretch.sort_by_key(|record| record.0.clone())
                }
            }
        }
        let feed = &mut feeds[rng.usize(..2)];
        let at = rng.usize(..=feed.len());
        match rng.u8(..4) {
            0 if at + 1 < feed.len() => feed.swap(at, at + 1),
            1 if at < feed.len() => drop(feed.remove(at)),
            _ => {}
        }
        let found = checked_diff(&feeds, &rules(mode, rng.bool(), 1_000), false, &mut rng).found;
        assert_eq!(
            found.is_empty(),
            values_between_barriers(&feeds[0], mode) == values_between_barriers(&feeds[1], mode),
            "seed {seed}"
        );
    }
}

#[test]
fn a_barrier_is_a_proof_as_soon_as_one_feed_reaches_it() {
    for mode in [Mode::Ordered, Mode::Unordered] {
        let mut audit = Audit::new(&rules(mode, false, 1)).unwrap();
        assert!(audit.push(Side::Right, "A", 1).is_empty());
        assert_eq!(audit.push_barrier(Side::Left, "", 0)[0].reason, OnlyRight);

        let mut audit = Audit::new(&rules(mode, false, 1)).unwrap();
        assert!(audit.push_barrier(Side::Left, "", 0).is_empty());
        assert!(audit.push(Side::Left, "A", 1).is_empty());
        assert_eq!(audit.push(Side::Right, "A", 1)[0].reason, OnlyRight);
    }
}

#[test]
fn only_each_keys_last_value_matters() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let record =
            |rng: &mut Rng| (format!("K{}", rng.u8(..3)), pick(rng, &["1", "1", "2", MARKER]).to_owned());
        let feeds = [(); 2].map(|()| (0..rng.usize(..12)).map(|_| record(&mut rng)).collect::<Feed>());
        let last = |side: usize, key: &str| {
            feeds[side].iter().rposition(|record| record.0 == key).filter(|&at| feeds[side][at].1 != MARKER)
        };
        let mut expected =
            Vec::from_iter(["K0", "K1", "K2"].iter().filter_map(|key| match [last(0, key), last(1, key)] {
                [Some(left), Some(right)] if feeds[0][left] == feeds[1][right] => None,
                [None, None] => None,
                indices @ [_, None] => Some((OnlyLeft, indices)),
                indices @ [None, _] => Some((OnlyRight, indices)),
                indices => Some((Changed, indices)),
            }));
        expected.sort();
        assert_eq!(
            checked_diff(&feeds, &rules(Mode::Last, true, 1), false, &mut rng).sorted().found,
            expected,
            "seed {seed}"
        );
        let first = checked_diff(&feeds, &rules(Mode::Last, false, 1), false, &mut rng).found;
        assert_eq!(first.len(), expected.len().min(1), "seed {seed}");
    }
}

#[test]
fn small_captures_align_as_expected() {
    let mut rng = Rng::with_seed(1);
    for (left, right, expected) in [
        ("A1 A2 A3", "A2 A3 A4", Ok((2, [1, 1]))),
        ("A1 A2 A3 A4", "A2 A3", Ok((2, [2, 0]))),
        ("A1 A2 B2 B3", "B1 B2 A2 A3", Ok((2, [2, 2]))),
        ("A1 A1 A2", "A1 A2 A3", Ok((2, [1, 1]))),
        ("A1 B1 C1", "A1 B2 D1", Ok((1, [2, 2]))),
        ("A1 A2", "A3 A4", Ok((0, [2, 2]))),
        ("A8 A1 A2", "A9 A1 A2", Err((Mismatch, [Some(0), Some(0)]))),
        ("A1 A2 A8", "A1 A2 A9", Err((Mismatch, [Some(2), Some(2)]))),
        ("A0 A1 A2 A3 A4 A5", "A1 A3 A4 A5", Err((Mismatch, [Some(2), Some(1)]))),
        ("A1 A2 A3 A4 A5 A6 A7 A1", "A1 A2 A3 A4 A5 A6 A9 A1", Err((Mismatch, [Some(6), Some(6)]))),
    ] {
        let DiffResult { found, totals } =
            checked_diff(&parse_feeds([left, right]), &rules(Mode::Aligned, false, 1_000), false, &mut rng);
        assert_eq!(totals.ok_or_else(|| found[0]), expected, "{left} | {right}");
    }
}

#[test]
fn captures_of_one_feed_agree_and_a_fault_inside_the_overlap_is_found() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let keys = pick(&mut rng, &[1, 3]);
        let length = pick(&mut rng, &[40, 900]);
        let whole: Feed =
            (0..length).map(|index| (format!("K{}", index % keys), index.to_string())).collect();
        let cuts = [(); 2].map(|()| rng.usize(..length / 3)..length - rng.usize(..length / 3));
        let overlap = (cuts[0].end.min(cuts[1].end) - cuts[0].start.max(cuts[1].start)) as u64;
        let mut feeds = cuts.clone().map(|cut| whole[cut].to_vec());
        let skipped = cuts.clone().map(|cut| cut.len() as u64 - overlap);
        let rules = rules(Mode::Aligned, true, 20);
        assert_eq!(
            checked_diff(&feeds, &rules, false, &mut rng),
            DiffResult { found: vec![], totals: Some((overlap, skipped)) }
        );

        feeds[1].remove(length / 2 - cuts[1].start);
        let found = vec![(OnlyLeft, [Some(length / 2 - cuts[0].start), None])];
        assert_eq!(
            checked_diff(&feeds, &rules, false, &mut rng),
            DiffResult { found, totals: Some((overlap - 1, skipped)) }
        );
    }
}

#[test]
fn captures_agree_where_values_repeat() {
    let mut rng = Rng::with_seed(1);
    let mut cases = vec![
        ((0..16).chain(0..16).chain(100..200).collect::<Vec<u32>>(), 16, 132),
        ([vec![0; 1_500], (1..100).collect()].concat(), 300, 1_599),
    ];
    for (values, overlap) in (0..60).map(|index| [(10, 4), (10, 1), (3, 5), (2, 150)][index % 4]) {
        cases.push(((0..400).map(|_| rng.u32(..values)).collect(), 200 - overlap, 200));
    }
    let rules = rules(Mode::Aligned, false, 1_000);
    for (whole, right_start, left_end) in cases {
        let feeds = [&whole[..left_end], &whole[right_start..]]
            .map(|cut| cut.iter().map(|value| (String::new(), value.to_string())).collect());
        assert_eq!(checked_diff(&feeds, &rules, false, &mut rng).found, [], "{whole:?} {right_start}");
    }
}

#[test]
fn a_fault_is_found_where_values_repeat() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let whole: Feed = (0..400).map(|_| (String::new(), rng.u8(..3).to_string())).collect();
        let mut feeds = [whole[..300].to_vec(), whole[100..].to_vec()];
        feeds[1][100].1 = "changed".to_owned();
        assert_eq!(
            checked_diff(&feeds, &rules(Mode::Aligned, true, 1_000), false, &mut rng).found,
            [(Changed, [Some(200), Some(100)])]
        );
    }
}

#[test]
fn a_repeated_id_is_dropped_within_the_bound_and_no_further() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let mut rules = rules(pick(&mut rng, &[Mode::Ordered, Mode::Unordered]), rng.bool(), 1_000);
        rules.id_for = pick(&mut rng, &[1, 4, 1_000]);
        let feeds = random_feeds(&mut rng);
        let without_repeats = feeds.each_ref().map(|feed| {
            let mut kept_at = HashMap::new();
            let is_new = |&(at, record): &(u64, &(String, String))| {
                let is_new = kept_at.get(record).is_none_or(|&earlier| at > earlier + rules.id_for);
                if is_new {
                    kept_at.insert(record.clone(), at);
                }
                is_new
            };
            (0..).zip(feed).filter(is_new).map(|(_, record)| record.clone()).collect::<Feed>()
        });
        let found = checked_diff(&feeds, &rules, true, &mut rng);
        let expected = diff_by_pushing(&without_repeats, &rules, false, None);
        let repeats = [0, 1].map(|side| (feeds[side].len() - without_repeats[side].len()) as u64);
        assert_eq!(found.totals, expected.totals.map(|(matched, _)| (matched, repeats)), "seed {seed}");
        assert_eq!(found.found.len(), expected.found.len(), "seed {seed}");
    }
}
