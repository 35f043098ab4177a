//! Stopping one job leaves its clones alone.

use std::fs;
use std::io::sink;

use abreast::{Cardinality, DiffJob, DiffSide, Input, JoinJob, JoinSide, Kind, ProfileJob, Rules};
use tempfile::TempDir;

fn input_in(folder: &TempDir) -> Input {
    let path = folder.path().join("records.csv");
    fs::write(&path, "k,t\nA,1\nB,2\n").unwrap();
    Input::new(path)
}

#[test]
fn a_join_and_its_clone_are_stopped_independently() {
    let folder = TempDir::new().unwrap();
    let side = JoinSide::new(input_in(&folder), ["k"], "t");
    let job = JoinJob::new(side.clone(), side, Rules::new("1s".parse().unwrap(), Cardinality::OneToOne));
    let cloned_before = job.clone();
    job.resources.progress.clone().stop();
    assert!(job.run_to_writer(sink()).unwrap().is_stopped);
    for clone in [cloned_before, job.clone()] {
        let summary = clone.run_to_writer(sink()).unwrap();
        assert_eq!((summary.is_stopped, summary.tally.rows[Kind::Matched]), (false, 2));
    }
}

#[test]
fn a_diff_and_its_clone_are_stopped_independently() {
    let folder = TempDir::new().unwrap();
    let side = DiffSide::new(input_in(&folder), ["k"]);
    let job = DiffJob::new(side.clone(), side);
    let clone = job.clone();
    clone.resources.progress.stop();
    assert!(!clone.run().unwrap().is_equivalent());
    assert!(job.run().unwrap().is_equivalent());
}

#[test]
fn a_profile_and_its_clone_are_stopped_independently() {
    let folder = TempDir::new().unwrap();
    let side = JoinSide::new(input_in(&folder), ["k"], "t");
    let job = ProfileJob::new(side.clone(), side);
    job.resources.progress.stop();
    assert!(job.run().unwrap_err().to_string().contains("stopped"));
    assert!(job.clone().run().is_ok());
}
