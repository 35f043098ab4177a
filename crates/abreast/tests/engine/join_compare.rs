//! Comparing a pair's fields changes the kind of its row, and nothing else.

use abreast::{Event, Join, Kind, Row, Rules, Side, Tally, Timestamp};
use fastrand::Rng;

use crate::cases::Case;
use crate::join_model::Input;

fn agree(left: &&Input, right: &&Input) -> bool {
    (left.time + right.time) % 3 != 0
}

fn run<'a>(case: &'a Case, rules: &Rules, compares: bool) -> (Vec<Row<&'a Input, &'a Input>>, Tally) {
    let join = Join::with_partitions(rules, case.sides[0].len(), case.sides[1].len()).unwrap();
    let (mut join, mut rows) = (if compares { join.comparing(agree) } else { join }, Vec::new());
    let mut keep = |row: Row<&&'a Input, &&'a Input>| rows.push(row.map(|&left| left, |&right| right));
    for (side, partitions) in Side::BOTH.into_iter().zip(&case.sides) {
        for (partition, inputs) in partitions.iter().enumerate() {
            for input in inputs {
                let event =
                    Event::new(&input.key, Timestamp::from_secs(input.time), input).in_partition(partition);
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
        let ((plain, plain_tally), (compared, tally)) =
            (run(&case, &case.rules(), false), run(&case, &case.rules(), true));
        assert_eq!((plain.len(), plain_tally.ledger), (compared.len(), tally.ledger), "seed {seed}");
        let mut standing = Vec::new();
        for (plain, compared) in plain.iter().zip(&compared) {
            let disagrees = plain.left.zip(plain.right).is_some_and(|(left, right)| !agree(&left, &right));
            let kind = if disagrees && plain.kind == Kind::Matched { Kind::Mismatched } else { plain.kind };
            let names = |row: &Row<&Input, &Input>| {
                [row.left, row.right].map(|input| input.map(|input| input.name.clone()))
            };
            assert_eq!(
                (compared.kind, compared.disagrees, compared.corrects, names(compared)),
                (kind, disagrees, plain.corrects, names(plain)),
                "seed {seed}"
            );
            let [left, _] = names(plain);
            standing.retain(|earlier| plain.corrects != Some(Kind::Matched) || *earlier != left);
            standing.extend(disagrees.then_some(left));
        }
        assert_eq!(tally.standing(Kind::Mismatched), standing.len() as u64, "seed {seed}");
        corrected_mismatches += tally.corrected_mismatches;
    }
    assert!(corrected_mismatches > 0);
}
