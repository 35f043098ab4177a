//! The typed `Join`, which takes one event at a time.

use std::rc::Rc;

use abreast::{Cardinality, Event, Join, Kind, Row, Rules, Side, Span, Timestamp};
use fastrand::Rng;

use crate::cases::Case;
use crate::join_model::{self, ModelRow};

#[test]
fn any_interleaving_gives_the_models_rows_in_its_order() {
    for seed in 0..3_000 {
        let mut rng = Rng::with_seed(seed);
        let case = Case::random(&mut rng);
        let mut join =
            Join::with_partitions(&case.rules(), case.sides[0].len(), case.sides[1].len()).unwrap();
        let mut rows = Vec::new();
        let mut keep = |row: Row<&String, &String>| {
            rows.push(ModelRow {
                kind: row.kind,
                left: row.left.cloned(),
                right: row.right.cloned(),
                corrects: row.corrects,
            })
        };
        let mut feeds = Vec::new();
        for (side, partitions) in Side::BOTH.into_iter().zip(&case.sides) {
            feeds.extend(
                partitions.iter().enumerate().map(|(number, records)| (side, number, records.iter())),
            );
        }
        let mut current = 0;
        while !feeds.is_empty() {
            // One time in four, the next record comes from a random partition rather than from the same one.
            if rng.u8(..4) == 0 {
                current = rng.usize(..);
            }
            current %= feeds.len();
            let (side, partition, records) = &mut feeds[current];
            let Some(record) = records.next() else {
                join.end_partition(*side, *partition, &mut keep);
                drop(feeds.remove(current));
                continue;
            };
            let time = Timestamp::from_secs(record.time);
            let event = Event::new(&record.key, time, record.name.clone())
                .with_id(&record.id)
                .in_partition(*partition);
            match side {
                _ if record.is_filtered => join.push_filtered(*side, *partition, time, &mut keep),
                Side::Left => join.push_left(event, &mut keep),
                Side::Right => join.push_right(event, &mut keep),
            }
            for ledger in join.tally().ledger.iter().filter(|_| seed % 50 == 0) {
                assert_eq!(
                    ledger.read,
                    ledger.places().map(|(_, count)| count).sum::<u64>(),
                    "midway, seed {seed}"
                );
            }
        }
        let tally = join.finish(&mut keep);
        let expected = join_model::join(&case.settings, &case.sides);
        assert_eq!(rows, expected.rows, "seed {seed}");
        case.check_totals(&tally, &expected, [0, 0], seed);
    }
}

#[test]
fn a_record_is_dropped_when_it_can_no_longer_pair() {
    for &cardinality in Cardinality::ALL {
        let mut rules = Rules::new("10s".parse().unwrap(), cardinality);
        rules.disorder = Some(Span::ZERO);
        rules.grace = Span::from_secs(5);
        let mut join = Join::new(&rules).unwrap();
        let token = Rc::new(());
        for second in 0..5_000 {
            let event = |key: i64| Event::new(key, Timestamp::from_secs(second), Rc::clone(&token));
            join.push_left(event(second), |_| {});
            join.push_right(event(second - second % 3), |_| {});
            assert!(Rc::strong_count(&token) < 50, "{cardinality}");
        }
    }
}

#[test]
fn the_widest_window_and_the_furthest_times_do_not_overflow() {
    let mut rules = Rules::new(abreast::Window::new(-Span::MAX, Span::MAX).unwrap(), Cardinality::ManyToMany);
    rules.grace = Span::MAX;
    rules.id_for = Span::MAX;
    rules.disorder = Some(Span::MAX);
    let times = [i64::MIN, i64::MAX].map(Timestamp::from_nanos);
    let joined = abreast::join(&times, &times, |&time| ((), time), |&time| ((), time), &rules).unwrap();
    assert!(joined.matched().eq([(&times[0], &times[0]), (&times[1], &times[1])]));
    assert_eq!(joined.tally.rows[Kind::Pending], 0);
}

#[test]
fn a_negative_grace_is_refused() {
    let mut rules = Rules::new("1s".parse().unwrap(), Cardinality::OneToOne);
    rules.grace = Span::from_secs(-1);
    assert_eq!(Join::<(), (), ()>::new(&rules).err().unwrap().to_string(), "--grace cannot be negative");
}
