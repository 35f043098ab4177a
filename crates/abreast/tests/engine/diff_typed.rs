//! The typed diffs: `are_equivalent` and `first_difference` over iterators, and `Diff`, which takes pushes.

use std::cell::Cell;
use std::rc::Rc;

use abreast::{Diff, Reason, Side, are_equivalent, first_difference};
use fastrand::Rng;

use crate::diff_model::{self, random_feeds};

#[test]
fn small_feeds_give_the_expected_verdict() {
    let feed = |text: &'static str| text.split_whitespace().map(|event| event.split_at(1));
    for (one, other, expected) in [
        ("A1 A2 B1 B2", "A1 B1 A2 B2", true),
        ("A1 A2", "A2 A1", false),
        ("A1 B7", "B7 A1", true),
        ("A1", "A1 A2", false),
        ("A1 B2", "A1 C2", false),
        ("", "", true),
        ("", "A1", false),
        ("A1 A1", "A1", false),
        ("A1 A1 B1", "A1 B1 A1", true),
    ] {
        assert_eq!(are_equivalent(feed(one), feed(other)), expected, "{one} | {other}");
        assert_eq!(are_equivalent(feed(other), feed(one)), expected, "{other} | {one}");
    }
}

#[test]
fn a_swap_at_the_end_of_200_000_events_is_found() {
    let feed: Vec<(u32, u32)> = (0..200_000).map(|number| (number % 20_011, number)).collect();
    let mut by_company = feed.clone();
    by_company.sort_by_key(|&(company, _)| company);
    assert!(are_equivalent(feed.iter().copied(), by_company.iter().copied()));
    by_company.swap(199_998, 199_999);
    assert!(!are_equivalent(feed, by_company));
}

#[test]
fn the_proof_agrees_with_the_model_and_no_item_is_pulled_after_it() {
    for seed in 0..2_000 {
        let feeds = random_feeds(&mut Rng::with_seed(seed));
        let pulled = [Cell::new(0), Cell::new(0)];
        let [left, right] = [0, 1].map(|side| {
            let pulled = &pulled[side];
            feeds[side]
                .iter()
                .map(|(key, value)| (key, value))
                .inspect(move |_| pulled.update(|count| count + 1))
        });
        let proof = first_difference(left, right);
        let found = proof.map(|proof| {
            (proof.reason, [proof.left, proof.right].map(|item| item.map(|item| item.position)))
        });
        let expected = diff_model::diff(&feeds);
        assert_eq!(found, expected.proof, "seed {seed}");
        assert_eq!(pulled.map(Cell::into_inner), expected.read, "seed {seed}");
    }
}

#[test]
fn endless_feeds_stop_at_the_proof() {
    let endless = || (0_u64..).map(|number| (number % 7, number));
    let proof = first_difference(endless(), endless().filter(|&(_, number)| number != 1_000)).unwrap();
    assert_eq!(proof.reason, Reason::Mismatch);
    assert_eq!(proof.left.unwrap().value, 1_000);
    assert_eq!(proof.right.unwrap().value, 1_007);
    assert_eq!(first_difference(endless().take(10), endless()).unwrap().reason, Reason::OnlyRight);
}

#[test]
fn a_feed_is_not_asked_again_after_its_end() {
    let mut asked = 0;
    let left = std::iter::from_fn(|| {
        asked += 1;
        (asked == 1).then_some(("A", 1))
    });
    assert!(!are_equivalent(left, [("A", 1), ("A", 2)]));
    assert_eq!(asked, 2);
}

#[test]
fn any_interleaving_of_pushes_gives_the_same_verdict() {
    for seed in 0..1_000 {
        let mut rng = Rng::with_seed(seed);
        let feeds = random_feeds(&mut rng);
        let mut diff = Diff::new();
        let mut sides = [vec![0; feeds[0].len()], vec![1; feeds[1].len()]].concat();
        rng.shuffle(&mut sides);
        let mut unread = feeds.each_ref().map(|feed| feed.iter());
        for side in sides {
            let (key, value) = unread[side].next().unwrap();
            diff.push(Side::BOTH[side], key, value);
        }
        assert_eq!(diff.finish().is_none(), diff_model::diff(&feeds).proof.is_none(), "seed {seed}");
    }
}

#[test]
fn keys_with_nothing_waiting_are_dropped() {
    let token = Rc::new(());
    let mut diff = Diff::new();
    for order in 0..200_000 {
        diff.push(Side::Left, (order, Rc::clone(&token)), ());
        diff.push(Side::Right, (order, Rc::clone(&token)), ());
        assert!(Rc::strong_count(&token) < 10_000);
    }
    assert!(diff.finish().is_none());
}
