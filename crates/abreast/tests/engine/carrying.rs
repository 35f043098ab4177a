//! Inputs that are cut into several runs, each of which keeps what is not due for the next.

use std::fs;
use std::path::Path;

use abreast::{
    AtEnd, ByteSize, Checkpoint, DiffJob, DiffSide, Input, JoinJob, JoinSide, Kind, Mode, Side, State,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::cases::{Case, pick};

const RUNS: usize = 3;

/// Writes a partition whole, and cut at random places into a piece for each run.
fn write_cut(rng: &mut Rng, folder: &Path, name: &str, lines: &[String]) {
    let mut cuts = [0, rng.usize(..=lines.len()), rng.usize(..=lines.len()), lines.len()];
    cuts.sort();
    let pieces = cuts.windows(2).enumerate().map(|(run, cut)| (run.to_string(), &lines[cut[0]..cut[1]]));
    for (run, lines) in pieces.chain([("whole".to_owned(), lines)]) {
        let path = folder.join(run).join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, lines.concat())).unwrap();
    }
}

fn state(folder: &Path, run: usize) -> State {
    let mut state = State::new(folder.join("state"));
    state.at_end = if run + 1 < RUNS { AtEnd::Keep } else { AtEnd::Expire };
    state
}

/// The rows, without where their records were.
fn rows(output: &[u8]) -> Vec<Value> {
    let row = |line| {
        let mut row: Value = serde_json::from_str(line).unwrap();
        for place in ["", "/left", "/right"] {
            let object = row.pointer_mut(place).and_then(Value::as_object_mut);
            object.into_iter().for_each(|object| object.retain(|name, _| name != "source" && name != "line"));
        }
        row
    };
    str::from_utf8(output).unwrap().lines().map(row).collect()
}

#[test]
fn a_join_that_is_cut_anywhere_gives_the_rows_of_one_run() {
    let (mut compared, mut carried) = (0, 0);
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let (mut case, folder) = (Case::random(&mut rng), tempfile::tempdir().unwrap());
        case.settings.disorder = case.settings.disorder.or(Some(40));
        for (side, partitions) in Side::BOTH.into_iter().zip(&case.sides) {
            for (number, records) in partitions.iter().enumerate() {
                let line = |each: &crate::join_model::Input| {
                    format!(
                        "{}\n",
                        json!({"name": each.name, "key": each.key, "ts": each.time, "id": each.id})
                    )
                };
                write_cut(
                    &mut rng,
                    folder.path(),
                    &format!("{side}/{number}.jsonl"),
                    &Vec::from_iter(records.iter().map(line)),
                );
            }
        }
        let mut run = |name: &str, state: Option<State>, output: &mut Vec<u8>| {
            let [left, right] = Side::BOTH.map(|side| {
                let mut side =
                    JoinSide::new(Input::new(folder.path().join(name).join(side.name())), ["key"], "ts");
                side.id.push("id".to_owned());
                side
            });
            let mut job = JoinJob::new(left, right, case.rules());
            (job.state, job.resources.threads) = (state, Some(rng.usize(1..5)));
            job.resources.block_size = Some(ByteSize(pick(&mut rng, &[100, 100_000])));
            job.run_to_writer(output).unwrap_or_else(|error| panic!("seed {seed}: {error}")).tally
        };
        let (mut whole, mut together) = (Vec::new(), Vec::new());
        let expected = run("whole", None, &mut whole);
        let tallies = Vec::from_iter(
            (0..RUNS).map(|nth| run(&nth.to_string(), Some(state(folder.path(), nth)), &mut together)),
        );
        let total = |kind: Kind| tallies.iter().map(|tally| tally.rows[kind]).sum::<u64>();
        for (tally, side) in tallies.iter().flat_map(|tally| Side::BOTH.map(|side| (tally, side))) {
            assert_eq!(
                tally.ledger[side].read,
                tally.ledger[side].places().map(|place| place.1).sum::<u64>(),
                "seed {seed}"
            );
            assert!(Kind::ALL.iter().all(|&kind| tally.withdrawn[kind] <= tally.rows[kind]), "seed {seed}");
        }
        assert_eq!(
            Side::BOTH.map(|side| tallies[RUNS - 1].ledger[side].read),
            Side::BOTH.map(|side| expected.ledger[side].read)
        );
        // Files that look as if they follow each other are taken to, and then a record can be late.
        if case.sides.iter().all(|partitions| partitions.len() < 3) || !looks_sequential(folder.path(), &case)
        {
            assert_eq!(rows(&together), rows(&whole), "seed {seed}");
            assert_eq!(tallies[RUNS - 1].ledger, expected.ledger, "seed {seed}");
            assert_eq!(total(Kind::Matched), expected.rows[Kind::Matched], "seed {seed}");
            compared += 1;
            carried += tallies[0].ledger[Side::Left].open;
        }
    }
    assert!(compared > 130 && carried > 500, "{compared} cases, {carried} records");
}

/// Whether a file of the first run begins no earlier than the watermark of one before it.
fn looks_sequential(folder: &Path, case: &Case) -> bool {
    Side::BOTH.into_iter().zip(&case.sides).any(|(side, partitions)| {
        let piece = |number: usize| {
            let records =
                fs::read_to_string(folder.join(format!("0/{side}/{number}.jsonl"))).unwrap().lines().count();
            &partitions[number][..records]
        };
        (0..partitions.len()).any(|one| {
            let believed =
                piece(one).iter().map(|each| each.time).filter(|&time| time < piece(one)[0].time + 40).max();
            let mut later = (one + 1..partitions.len()).filter_map(|other| piece(other).first());
            believed
                .is_some_and(|high| later.any(|first| first.time >= high - case.settings.disorder.unwrap()))
        })
    })
}

#[test]
fn a_diff_that_is_cut_anywhere_finds_the_differences_of_one_run() {
    let mut found = 0;
    for seed in 0..120 {
        let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mode = pick(&mut rng, &[Mode::Ordered, Mode::Unordered, Mode::Last, Mode::Aligned]);
        let feed =
            Vec::from_iter((0..80).map(|nth| format!("{}\n", json!({"key": rng.u8(..3), "value": nth}))));
        for side in Side::BOTH {
            let mut own = feed.clone();
            own.retain(|_| rng.u8(..25) > 0);
            let place = rng.usize(4..own.len());
            own.swap(place, place - 4);
            write_cut(&mut rng, folder.path(), &format!("{side}.jsonl"), &own);
        }
        let mut run = |name: &str, state: Option<State>, output: &mut Vec<u8>| {
            let [left, right] = Side::BOTH.map(|side| {
                DiffSide::new(Input::new(folder.path().join(format!("{name}/{side}.jsonl"))), ["key"])
            });
            let mut job = DiffJob::new(left, right);
            (job.rules.all, job.rules.mode, job.rules.lookahead) = (true, mode, 5 + seed as usize % 2 * 100);
            (job.state, job.resources.threads) = (state, Some(rng.usize(1..7)));
            job.run_to_writer(output).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
        };
        let (mut whole, mut together) = (Vec::new(), Vec::new());
        let expected = run("whole", None, &mut whole);
        for nth in 0..RUNS {
            let verdict = run(&nth.to_string(), Some(state(folder.path(), nth)), &mut together);
            let held = Checkpoint::open(folder.path().join("state")).unwrap().into_records().count() as u64;
            assert_eq!(held, verdict.open.unwrap_or_default().iter().sum::<u64>(), "seed {seed}");
            assert!(
                nth + 1 < RUNS || (verdict.read, verdict.matched) == (expected.read, expected.matched),
                "seed {seed}"
            );
        }
        let [whole, together] = [whole, together].map(|output| {
            let mut rows = Vec::from_iter(rows(&output).iter().map(Value::to_string));
            rows.sort();
            rows
        });
        assert_eq!(together, whole, "seed {seed}");
        found += whole.len();
    }
    assert!(found > 300, "{found}");
}
