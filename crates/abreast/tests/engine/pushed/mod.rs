//! `PushedJoin` and `PushedDiff`, which take records one push at a time, checked against the jobs that read
//! the same records from files.

mod diff;
mod join;

use std::fs;
use std::path::Path;

use abreast::embed::{Lines, PushedDiff, PushedJoin, add_up};
use abreast::{Error, ErrorKind, Side, Sides};
use serde_json::{Value, json};

use diff::{push_to_diff, small_diff_job};
use join::{push_to_join, small_join_job};

/// One record, as a push takes it.
fn one_line(side: Side, line: u64, record: &Value) -> Lines {
    Lines { side, text: format!("{record}\n").into_bytes(), first_line: line, time_fields: Vec::new() }
}

fn write_json_lines<'a>(path: &Path, records: impl IntoIterator<Item = &'a Value>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, records.into_iter().map(|record| format!("{record}\n")).collect::<String>()).unwrap();
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, part: &str) {
    let Err(error) = result else { panic!("there is no error that says {part:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(part), "{error}");
}

#[test]
fn a_snapshot_that_is_cut_short_or_of_another_kind_is_refused() {
    let record = json!({"key": "a", "ts": 100});
    let mut join = PushedJoin::new(small_join_job(), Sides::new(1, 1)).unwrap();
    push_to_join(&mut join, Side::Left, 1, record.clone()).unwrap();
    let mut diff = PushedDiff::new(small_diff_job()).unwrap();
    push_to_diff(&mut diff, Side::Left, 1, &record).unwrap();

    let refused =
        |result: Result<(), Error>| assert_fails(result, ErrorKind::State, "the snapshot is damaged");
    let restore_join = |bytes: &[u8]| PushedJoin::restore(small_join_job(), bytes).map(drop);
    let restore_diff = |bytes: &[u8]| PushedDiff::restore(small_diff_job(), bytes).map(drop);
    let add_share = |bytes: &[u8]| add_up(small_join_job(), &[bytes.to_vec()]).map(drop);
    let check = |intact: Vec<u8>, open: &dyn Fn(&[u8]) -> Result<(), Error>| {
        open(&intact).unwrap();
        for length in 0..intact.len() {
            refused(open(&intact[..length]));
        }
    };
    check(join.snapshot(), &restore_join);
    check(diff.snapshot(), &restore_diff);
    check(join.share(), &add_share);
    refused(restore_join(&diff.snapshot()));
    refused(restore_diff(&join.snapshot()));
}
