//! Comparing a pair's fields changes the kind of its row, and nothing else.

use abreast::{Event, Join, Kind, Row, Rules, Side, Tally, Timestamp};
use fastrand::Rng;

use crate::cases::Case;
use crate::join_model::ModelRecord;

/// An arbitrary rule by which about a third of the pairs disagree.
fn agree(left: &&ModelRecord, right: &&ModelRecord) -> bool {
    (left.time + right.time) % 3 != 0
}

fn run<'a>(
    case: &'a Case,
    rules: &Rules,
    compares: bool,
) -> (Vec<Row<&'a ModelRecord, &'a ModelRecord>>, Tally) {
    let join = Join::with_partitions(rules, case.sides[0].len(), case.sides[1].len()).unwrap();
    let mut join = if compares { join.comparing(agree) } else { join };
    let mut rows = Vec::new();
    let mut keep =
        |row: Row<&&'a ModelRecord, &&'a ModelRecord>| rows.push(row.map(|&left| left, |&right| right));
    for (side, partitions) in Side::BOTH.into_iter().zip(&case.sides) {
        for (partition, records) in partitions.iter().enumerate() {
            for record in records {
                let event = Event::new(&record.key, Timestamp::from_secs(record.time), record)
                    .in_partition(partition);
                if side == Side::Left {
                    join.push_left(event, &mut keep)
                } else {
                    join.push_right(event, &mut keep)
                }
            }
        }
    }
    let tally = join.finish(&mut keep);
    (rows, tally)
}

#[test]
fn pairing_and_the_ledger_stay_the_same_and_no_correction_hides_a_mismatch() {
    let mut corrected_mismatches = 0;
    for seed in 0..600 {
        let case = Case::random(&mut Rng::with_seed(seed));
        let (uncompared, uncompared_tally) = run(&case, &case.rules(), false);
        let (compared, tally) = run(&case, &case.rules(), true);
        assert_eq!(uncompared.len(), compared.len(), "seed {seed}");
        assert_eq!(uncompared_tally.ledger, tally.ledger, "seed {seed}");
        let mut standing_mismatches = Vec::new();
        for (uncompared, compared) in uncompared.iter().zip(&compared) {
            let disagrees =
                uncompared.left.zip(uncompared.right).is_some_and(|(left, right)| !agree(&left, &right));
            let kind = if disagrees && uncompared.kind == Kind::Matched {
                Kind::Mismatched
            } else {
                uncompared.kind
            };
            let names = |row: &Row<&ModelRecord, &ModelRecord>| {
                [row.left, row.right].map(|record| record.map(|record| record.name.clone()))
            };
            assert_eq!(compared.kind, kind, "seed {seed}");
            assert_eq!(compared.disagrees, disagrees, "seed {seed}");
            assert_eq!(compared.corrects, uncompared.corrects, "seed {seed}");
            assert_eq!(names(compared), names(uncompared), "seed {seed}");
            let [left, _] = names(uncompared);
            standing_mismatches
                .retain(|earlier| uncompared.corrects != Some(Kind::Matched) || *earlier != left);
            standing_mismatches.extend(disagrees.then_some(left));
        }
        assert_eq!(tally.standing(Kind::Mismatched), standing_mismatches.len() as u64, "seed {seed}");
        corrected_mismatches += tally.corrected_mismatches;
    }
    assert!(corrected_mismatches > 0);
}
