//! The profile, checked against the joins whose results it predicts.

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

/// Writes the sides to files in a temporary directory, which the caller must keep for as long as it uses the
/// job.
fn profile_job(sides: &[Vec<Record>; 2], has_ids: bool) -> (TempDir, ProfileJob) {
    let folder = tempfile::tempdir().unwrap();
    let [left, right] = [0, 1].map(|side| {
        let path = folder.path().join(side.to_string());
        let mut text = String::from("key,ts,id\n");
        for (key, time, id) in &sides[side] {
            writeln!(text, "k{key},{},{id}", 1_800_000_000_000 + time).unwrap();
        }
        fs::write(&path, text).unwrap();
        let mut side = JoinSide::new(Input::new(path), ["key"], "ts");
        if has_ids {
            side.id.push("id".to_owned());
        }
        side
    });
    (folder, ProfileJob::new(left, right))
}

fn run_join(job: &ProfileJob, rules: &Rules) -> Tally {
    let mut join = JoinJob::new(job.sides[Side::Left].clone(), job.sides[Side::Right].clone(), rules.clone());
    join.resources.threads = Some(1);
    join.run_to_writer(std::io::sink()).unwrap().tally
}

/// Makes one left record every 100 ms, cycling through `keys` keys. Each has up to `max_rights` right
/// records, whose delays are exponential with a mean of 5 s, plus `skew` ms. Each side is slightly out of
/// order.
fn random_sides(rng: &mut Rng, lefts: u64, keys: u64, max_rights: u8, skew: i64) -> [Vec<Record>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    for index in 0..lefts {
        let key = index % keys;
        let time = index as i64 * 100 + rng.i64(0..100);
        sides[0].push((key, time, index));
        for _ in 0..rng.u8(..=max_rights).max(u8::from(rng.u8(..10) > 1)) {
            let delay = (-5_000.0 * (1.0 - rng.f64()).ln()) as i64 + skew;
            sides[1].push((key, time + delay, sides[1].len() as u64));
        }
    }
    for side in &mut sides {
        side.sort_by_cached_key(|&(_, time, _)| time + rng.i64(0..700));
    }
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
        let keys = pick(&mut rng, &[u64::MAX, u64::MAX, 300, 7]);
        let max_rights = pick(&mut rng, &[1, 3]);
        let skew = pick(&mut rng, &[0, -800]);
        let mut sides = random_sides(&mut rng, 1_500, keys, max_rights, skew);
        let has_ids = rng.bool();
        if rng.u8(..4) == 0 {
            sides.swap(0, 1);
        }
        // With ids, some right records are repeated 90 seconds later.
        let repeats = if has_ids { 20 } else { 0 };
        for _ in 0..repeats {
            let (key, time, id) = sides[1][rng.usize(..500)];
            sides[1].insert(1_000, (key, time + 90_000, id));
        }
        let (_folder, mut job) = profile_job(&sides, has_ids);
        job.target = pick(&mut rng, &["90%", "99.9%", "100%"]).parse().unwrap();
        let profile = job.run().unwrap();
        let recommended = profile.recommended.clone().unwrap().rules;
        assert!(profile.windows.len() >= 3 && ledger_balances(&profile), "seed {seed}");
        for row in &profile.windows {
            let mut rules = recommended.clone();
            rules.window = row.within;
            // By default ids are remembered for as long as the window is wide, which in a narrower window
            // would miss the repeats.
            rules.id_for = Span::from_secs(200);
            let tally = run_join(&job, if row.within == recommended.window { &recommended } else { &rules });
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
    let mut sides = random_sides(&mut Rng::with_seed(1), 60_000, u64::MAX, 1, 0);
    sides[0].extend((0..20_000).map(|index| (u64::MAX, 6_000_000 + index, 0)));
    let (_folder, mut job) = profile_job(&sides, false);
    job.target = "99%".parse().unwrap();
    let whole = job.run().unwrap();
    job.resources.memory = Some(ByteSize(2 << 20));
    let [sampled, again] = [1, 5].map(|threads| {
        job.resources.threads = Some(threads);
        job.resources.block_size = Some(ByteSize(3_000 * threads as u64));
        job.run().unwrap()
    });
    assert!(whole.sampled.is_none() && sampled.sampled.is_some_and(|share| share < 0.5));
    assert_eq!(sampled.sampled, again.sampled);
    assert_eq!(&sampled.delay, &again.delay);
    assert_eq!(&sampled.recommended, &again.recommended);
    assert!(sampled.notes[0].contains("were sampled") && ledger_balances(&sampled));
    assert!(is_near(sampled.delay.count(), whole.delay.count(), 0.05));
    assert_eq!(sampled.cardinality, Cardinality::OneToOne);
    assert_eq!(&sampled.heaviest_keys.top[0].0, &whole.heaviest_keys.top[0].0);
    let matched = run_join(&job, &sampled.recommended.unwrap().rules).rows[Kind::Matched];
    assert!(matched as f64 >= 0.99 * whole.delay.count() as f64);
}

#[test]
fn a_hot_key_is_counted_without_listing_its_pairs_unless_it_outgrows_the_memory() {
    let side = Vec::from_iter((0..100_000).map(|index| (0, index / 2, 0)));
    let (_folder, mut job) = profile_job(&[side.clone(), side], false);
    let widest = job.run().unwrap().windows.pop().unwrap();
    assert!(widest.matched > 100_000_000, "{widest:?}");
    job.resources.memory = Some(ByteSize(1 << 20));
    assert_eq!(job.run().unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn records_without_a_counterpart_are_judged_only_where_the_data_allows() {
    let at_second = |key: u64, time: i64| (key, time * 1_000, 0);
    let lefts = [at_second(1, 0), at_second(2, 10), at_second(3, 20), at_second(4, 950), at_second(5, 990)];
    let rights =
        [at_second(6, 30), at_second(1, 40), at_second(3, 500), at_second(7, 600), at_second(5, 1_000)];
    let (_folder, mut job) = profile_job(&[lefts.into(), rights.into()], false);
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
    for (at, time_error, is_exact) in [
        (0, YEARS, true),
        (0, -YEARS, false),
        (1, -YEARS, false),
        (50, YEARS, false),
        (50, -YEARS, false),
        (199, YEARS, false),
    ] {
        let rights = Vec::from_iter(
            (0..200)
                .map(|index| (index as u64, index * 1_000 + if index < 100 { 0 } else { YEARS / 500 }, 0)),
        );
        let mut lefts = rights.clone();
        lefts.swap(70, 73);
        lefts[at].1 += time_error;
        let (_folder, job) = profile_job(&[lefts, rights], false);
        let profile = job.run().unwrap();
        let lines =
            Side::BOTH.map(|side| Vec::from_iter(profile.sides[side].wild.iter().map(|wild| wild.line)));
        assert_eq!(lines, [vec![at as u64 + 2], vec![]], "{at} {time_error}");
        assert_eq!(profile.sides[Side::Left].disorder.quantile(1.0), Some(Span::from_secs(3)));
        let rules = profile.recommended.unwrap().rules;
        assert_eq!(rules.disorder.is_none(), is_exact, "{at} {time_error}");
        assert_eq!(run_join(&job, &rules).rows[Kind::Matched], 199, "{at} {time_error}");
    }
}

#[test]
fn files_in_no_order_are_joined_exactly() {
    for step in [1_000, 86_400_000] {
        let mut side = Vec::from_iter((0..9_000).map(|index| (index as u64, index * step, 0)));
        Rng::with_seed(1).shuffle(&mut side);
        let (_folder, job) = profile_job(&[side.clone(), side], false);
        let profile = job.run().unwrap();
        assert_eq!(profile.recommended.unwrap().rules.disorder, None);
        assert_eq!(profile.sides[Side::Left].wild_count, 0);
    }
}
