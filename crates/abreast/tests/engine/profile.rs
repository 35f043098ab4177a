//! The profile, held against the joins that it predicts.

use std::fmt::Write;
use std::fs;

use abreast::{
    ByteSize, Cardinality, ErrorKind, Input, JoinJob, JoinSide, Kind, Profile, ProfileJob, Rules, Side, Span,
    Tally,
};
use fastrand::Rng;
use tempfile::TempDir;

use crate::cases::pick;

/// A key, a time in milliseconds, and an id.
type Record = (u64, i64, u64);

fn job(sides: &[Vec<Record>; 2], has_ids: bool) -> (TempDir, ProfileJob) {
    let folder = tempfile::tempdir().unwrap();
    let [left, right] = [0, 1].map(|side| {
        let (path, mut text) = (folder.path().join(side.to_string()), String::from("key,ts,id\n"));
        sides[side]
            .iter()
            .for_each(|(key, time, id)| writeln!(text, "k{key},{},{id}", 1_800_000_000_000 + time).unwrap());
        fs::write(&path, text).unwrap();
        let mut side = JoinSide::new(Input::new(path), ["key"], "ts");
        side.id.extend(has_ids.then(|| "id".to_owned()));
        side
    });
    (folder, ProfileJob::new(left, right))
}

fn join(job: &ProfileJob, rules: &Rules) -> Tally {
    let mut join = JoinJob::new(job.sides[Side::Left].clone(), job.sides[Side::Right].clone(), rules.clone());
    join.resources.threads = Some(1);
    join.run_to_writer(std::io::sink()).unwrap().tally
}

/// One left every 100 ms on up to `keys` keys, each with some rights. The files are a little out of order.
fn records(rng: &mut Rng, lefts: u64, keys: u64, most_rights: u8, skew: i64) -> [Vec<Record>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    for nth in 0..lefts {
        let (key, time) = (nth % keys, nth as i64 * 100 + rng.i64(0..100));
        sides[0].push((key, time, nth));
        for _ in 0..rng.u8(..=most_rights).max(u8::from(rng.u8(..10) > 1)) {
            let delay = (-5_000.0 * (1.0 - rng.f64()).ln()) as i64 + skew;
            sides[1].push((key, time + delay, sides[1].len() as u64));
        }
    }
    sides.iter_mut().for_each(|side| side.sort_by_cached_key(|record| record.1 + rng.i64(0..700)));
    sides
}

fn is_near(found: u64, expected: u64, share: f64) -> bool {
    found.abs_diff(expected) as f64 <= share * expected as f64
}

fn ledger_balances(profile: &Profile) -> bool {
    profile.sides.iter().all(|side| side.places().map(|(_, count)| count).sum::<u64>() == side.read)
}

#[test]
fn each_windows_counts_are_the_joins_and_the_recommendation_meets_the_target() {
    let mut seen = Vec::new();
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (keys, most_rights, skew) = (
            pick(&mut rng, &[u64::MAX, u64::MAX, 300, 7]),
            pick(&mut rng, &[1, 3]),
            pick(&mut rng, &[0, -800]),
        );
        let (mut sides, has_ids) = (records(&mut rng, 1_500, keys, most_rights, skew), rng.bool());
        if rng.u8(..4) == 0 {
            sides.swap(0, 1);
        }
        for _ in 0..if has_ids { 20 } else { 0 } {
            let (key, time, id) = sides[1][rng.usize(..500)];
            sides[1].insert(1_000, (key, time + 90_000, id));
        }
        let (_folder, mut job) = job(&sides, has_ids);
        job.target = pick(&mut rng, &["90%", "99.9%", "100%"]).parse().unwrap();
        let profile = job.run().unwrap();
        let recommended = profile.recommended.clone().unwrap().rules;
        assert!(profile.windows.len() >= 3 && ledger_balances(&profile), "seed {seed}");
        for row in &profile.windows {
            let mut rules = recommended.clone();
            rules.window = row.within;
            // A narrower window must remember the ids as long.
            rules.id_for = Span::from_secs(200);
            let tally = join(&job, if row.within == recommended.window { &recommended } else { &rules });
            let rows =
                [Kind::Matched, Kind::Pending, Kind::Orphaned, Kind::Late].map(|kind| tally.rows[kind]);
            assert_eq!(rows, [row.matched, row.pending, row.orphaned, 0], "seed {seed}, {}", row.within);
            assert!(
                row.peak_open.abs_diff(tally.peak_open) <= 2,
                "seed {seed}: {} for {}",
                row.peak_open,
                tally.peak_open
            );
            if row.within == recommended.window {
                assert!(
                    row.caught >= job.target.share() && row.matched >= profile.delay.count() - row.lost,
                    "seed {seed}: {row:?} of {}",
                    profile.delay.count()
                );
            }
        }
        seen.push(recommended.cardinality);
    }
    let expected =
        [Cardinality::OneToOne, Cardinality::OneToMany, Cardinality::ManyToOne, Cardinality::ManyToMany];
    assert!(expected.iter().all(|cardinality| seen.contains(cardinality)), "{seen:?}");
}

#[test]
fn a_sample_of_whole_keys_depends_on_the_records_alone_and_still_meets_the_target() {
    let mut sides = records(&mut Rng::with_seed(1), 60_000, u64::MAX, 1, 0);
    sides[0].extend((0..20_000).map(|nth| (u64::MAX, 6_000_000 + nth, 0)));
    let (_folder, mut job) = job(&sides, false);
    job.target = "99%".parse().unwrap();
    let whole = job.run().unwrap();
    job.resources.memory = Some(ByteSize(2 << 20));
    let [sampled, again] = [1, 5].map(|threads| {
        (job.resources.threads, job.resources.block_size) =
            (Some(threads), Some(ByteSize(3_000 * threads as u64)));
        job.run().unwrap()
    });
    assert!(whole.sampled.is_none() && sampled.sampled.is_some_and(|share| share < 0.5));
    assert_eq!(
        (sampled.sampled, &sampled.delay, &sampled.recommended),
        (again.sampled, &again.delay, &again.recommended)
    );
    assert!(sampled.notes[0].contains("were sampled") && ledger_balances(&sampled));
    assert!(is_near(sampled.delay.count(), whole.delay.count(), 0.05));
    assert_eq!(
        (sampled.cardinality, &sampled.heaviest_keys.top[0].0),
        (Cardinality::OneToOne, &whole.heaviest_keys.top[0].0)
    );
    let matched = join(&job, &sampled.recommended.unwrap().rules).rows[Kind::Matched];
    assert!(matched as f64 >= 0.99 * whole.delay.count() as f64);
}

#[test]
fn a_hot_key_is_counted_without_listing_its_pairs_unless_it_outgrows_the_memory() {
    let side = Vec::from_iter((0..100_000).map(|nth| (0, nth / 2, 0)));
    let (_folder, mut job) = job(&[side.clone(), side], false);
    let widest = job.run().unwrap().windows.pop().unwrap();
    assert!(widest.matched > 100_000_000, "{widest:?}");
    job.resources.memory = Some(ByteSize(1 << 20));
    assert_eq!(job.run().unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn records_without_a_counterpart_are_judged_only_where_the_data_allows() {
    let second = |key: u64, time: i64| (key, time * 1_000, 0);
    let lefts = [second(1, 0), second(2, 10), second(3, 20), second(4, 950), second(5, 990)];
    let rights = [second(6, 30), second(1, 40), second(3, 500), second(7, 600), second(5, 1_000)];
    let (_folder, mut job) = job(&[lefts.into(), rights.into()], false);
    job.horizon = Span::from_secs(100);
    let profile = job.run().unwrap();
    for side in profile.sides.iter() {
        assert_eq!([side.paired, side.unmatched, side.unjudged, side.beyond_horizon], [2, 1, 1, 1]);
    }
    assert!(profile.warnings[0].contains("further away than --horizon 1m40s"));
}

#[test]
fn wild_times_are_listed_apart_wherever_they_are_and_a_real_gap_is_not() {
    const YEARS: i64 = 50 * 365 * 86_400_000;
    for (at, error, is_exact) in [
        (0, YEARS, true),
        (0, -YEARS, false),
        (1, -YEARS, false),
        (50, YEARS, false),
        (50, -YEARS, false),
        (199, YEARS, false),
    ] {
        let rights = Vec::from_iter(
            (0..200).map(|nth| (nth as u64, nth * 1_000 + if nth < 100 { 0 } else { YEARS / 500 }, 0)),
        );
        let mut lefts = rights.clone();
        lefts.swap(70, 73);
        lefts[at].1 += error;
        let (_folder, job) = job(&[lefts, rights], false);
        let profile = job.run().unwrap();
        let lines =
            Side::BOTH.map(|side| Vec::from_iter(profile.sides[side].wild.iter().map(|wild| wild.line)));
        assert_eq!(lines, [vec![at as u64 + 2], vec![]], "{at} {error}");
        assert_eq!(profile.sides[Side::Left].disorder.quantile(1.0), Some(Span::from_secs(3)));
        let rules = profile.recommended.unwrap().rules;
        assert_eq!(
            (rules.disorder.is_none(), join(&job, &rules).rows[Kind::Matched]),
            (is_exact, 199),
            "{at} {error}"
        );
    }
}

#[test]
fn files_in_no_order_are_joined_exactly() {
    for step in [1_000, 86_400_000] {
        let mut side = Vec::from_iter((0..9_000).map(|nth| (nth as u64, nth * step, 0)));
        Rng::with_seed(1).shuffle(&mut side);
        let (_folder, job) = job(&[side.clone(), side], false);
        let profile = job.run().unwrap();
        assert_eq!(
            (profile.recommended.unwrap().rules.disorder, profile.sides[Side::Left].wild_count),
            (None, 0)
        );
    }
}
