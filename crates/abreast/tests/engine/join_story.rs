//! One small example for each of the join's rules, with submitted receipts on the left and reviews on the
//! right.

use abreast::Kind::{Corrected, Duplicate, Late, Matched, Pending, Superseded};
use abreast::{Cardinality, Event, Join, Kind, Row, Rules, Span, Tally, Timestamp};

/// An event's id, its key, and its time in seconds. An id that starts with `s` is a submission's, and any
/// other is a review's.
type Arrival = (&'static str, &'static str, i64);

fn rules(cardinality: Cardinality) -> Rules {
    let mut rules = Rules::new("10m".parse().unwrap(), cardinality);
    rules.disorder = Some(Span::from_secs(30));
    rules
}

/// Runs a join. Each row comes back as its kind, and a text with its events' ids and the kind that it
/// corrects.
fn run_join(rules: &Rules, arrivals: &[Arrival]) -> (Vec<(Kind, String)>, Tally) {
    let mut join = Join::new(rules).unwrap();
    let mut rows = Vec::new();
    let mut keep = |row: Row<&&str, &&str>| {
        let names = [row.left.copied(), row.right.copied(), row.corrects.map(Kind::name)];
        rows.push((row.kind, names.into_iter().flatten().collect::<Vec<_>>().join(" ")));
    };
    for &(id, key, second) in arrivals {
        let event = Event::new(key, Timestamp::from_secs(second), id).with_id(id);
        if id.starts_with('s') { join.push_left(event, &mut keep) } else { join.push_right(event, &mut keep) }
    }
    let tally = join.finish(&mut keep);
    (rows, tally)
}

fn assert_rows(rules: &Rules, arrivals: &[Arrival], expected: &[(Kind, &str)]) {
    let (rows, _) = run_join(rules, arrivals);
    assert_eq!(rows.iter().map(|(kind, names)| (*kind, names.as_str())).collect::<Vec<_>>(), expected);
}

#[test]
fn a_review_that_arrives_before_its_submission_still_pairs() {
    assert_rows(
        &rules(Cardinality::OneToOne),
        &[("v1", "R47", 100), ("s1", "R47", 40)],
        &[(Matched, "s1 v1")],
    );
}

#[test]
fn a_submission_with_no_review_expires_as_the_clock_passes_its_window() {
    let mut join = Join::<_, _, ()>::new(&rules(Cardinality::OneToOne)).unwrap();
    let mut pending = Vec::new();
    join.push_left(Event::new("R48", Timestamp::from_secs(0), "s1"), |_| unreachable!());
    for second in [630, 631] {
        for side in abreast::Side::BOTH {
            join.push_filtered(side, 0, Timestamp::from_secs(second), |row| pending.push((row.kind, second)));
        }
    }
    assert_eq!(pending, [(Pending, 631)]);
}

#[test]
fn a_repeated_review_makes_no_extra_pair() {
    let arrivals = [("s1", "R47", 0), ("v1", "R47", 60), ("v1", "R47", 61)];
    assert_rows(&rules(Cardinality::OneToMany), &arrivals, &[(Matched, "s1 v1"), (Duplicate, "v1")]);
}

#[test]
fn a_second_review_supersedes_under_latest_and_is_a_second_pair_under_one_to_many() {
    let arrivals = [("s1", "R47", 0), ("v1", "R47", 60), ("v2", "R47", 90)];
    assert_rows(&rules(Cardinality::Latest), &arrivals, &[(Superseded, "v1"), (Matched, "s1 v2")]);
    assert_rows(&rules(Cardinality::OneToMany), &arrivals, &[(Matched, "s1 v1"), (Matched, "s1 v2")]);
}

#[test]
fn late_records_of_both_sides_are_reported() {
    let arrivals = [("s1", "R1", 100), ("v1", "R1", 110), ("s2", "R2", 69), ("v2", "R2", 79)];
    assert_rows(&rules(Cardinality::OneToOne), &arrivals, &[(Late, "s2"), (Late, "v2"), (Matched, "s1 v1")]);
}

#[test]
fn a_slow_review_corrects_a_pending_report() {
    let mut rules = rules(Cardinality::OneToOne);
    rules.report_after = Some(Span::from_secs(60));
    let arrivals = [("s1", "R47", 0), ("v1", "R47", 300)];
    assert_rows(&rules, &arrivals, &[(Pending, "s1"), (Corrected, "s1 v1 pending")]);
    assert_eq!(run_join(&rules, &arrivals).1.standing(Pending), 0);
}

#[test]
fn a_replay_gives_the_same_totals() {
    let mut rules = rules(Cardinality::OneToOne);
    rules.report_after = Some(Span::from_secs(60));
    let live = [("v1", "R47", 50), ("s1", "R47", 0), ("s2", "R48", 5), ("s3", "R49", 9), ("v2", "R49", 400)];
    let mut backfill = live;
    backfill.sort_by_key(|&(id, ..)| id);
    let (rows, tally) = run_join(&rules, &live);
    let (replayed_rows, replayed) = run_join(&rules, &backfill);
    assert_eq!([Matched, Pending, Corrected].map(|kind| tally.rows[kind]), [1, 2, 1]);
    assert_eq!(rows, replayed_rows);
    assert_eq!(tally, replayed);
}
