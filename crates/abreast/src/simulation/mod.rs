//! Runs that meet a fault at a storage operation, and must recover to what an unbroken run gives.
//!
//! With one thread and checkpoints that go by counts, a seed decides every operation of a run.

mod disk;
mod jobs;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use tempfile::TempDir;

use crate::State;
use disk::{Fault, FaultyDisk};
use jobs::Job;

/// The summary, and each file of rows.
type Outcome = (String, BTreeMap<PathBuf, Vec<u8>>);

struct Trial {
    seed: u64,
    folder: TempDir,
    job: Job,
    every_changes: u64,
}

fn files_of_rows(out: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(out).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| !path.ends_with("summary.json"))
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

impl Trial {
    fn new(seed: u64, records: usize, every_changes: u64) -> Trial {
        // Files in memory make it several times as quick.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let mut rng = Rng::with_seed(seed);
        let make = if seed.is_multiple_of(2) { Job::random_join } else { Job::random_diff };
        Trial { seed, job: make(&mut rng, folder.path(), records), folder, every_changes }
    }

    fn start_anew(&self) {
        ["out", "state"].into_iter().for_each(|name| drop(fs::remove_dir_all(self.folder.path().join(name))));
    }

    fn run(&self, disk: Option<&Arc<FaultyDisk>>, threads: usize) -> Result<Outcome, crate::Error> {
        let (out, every_changes) = (self.folder.path().join("out"), Some(self.every_changes));
        let state = disk.map(|disk| State {
            storage: disk.clone(),
            every_changes,
            ..State::new(self.folder.path().join("state"))
        });
        let summary = self.job.run(&out, state, threads);
        disk.into_iter().for_each(|disk| disk.settle());
        Ok((summary?, files_of_rows(&out)))
    }

    fn sound_disk(&self) -> Arc<FaultyDisk> {
        Arc::new(FaultyDisk::new(usize::MAX, Fault::Kill, self.seed))
    }

    /// What a run without a state gives, and how many operations one with a state takes.
    fn unbroken(&self) -> (Outcome, usize) {
        let (expected, disk) = (
            self.run(None, 1).unwrap_or_else(|error| panic!("seed {}: {error}", self.seed)),
            self.sound_disk(),
        );
        self.start_anew();
        self.check(self.run(Some(&disk), 1), &expected, "unbroken");
        (expected, disk.counts().0)
    }

    #[track_caller]
    fn check(&self, found: Result<Outcome, crate::Error>, expected: &Outcome, what: &str) {
        let found = found.unwrap_or_else(|error| panic!("seed {}, {what}: {error}", self.seed));
        assert_eq!(found.0, expected.0, "seed {}, {what}", self.seed);
        assert!(found.1 == expected.1, "seed {}, {what}: the rows differ", self.seed);
    }
}

#[test]
fn a_fault_at_each_operation_in_turn_loses_and_repeats_nothing() {
    let mut checkpoints = 0;
    for seed in 0..6 {
        let trial = Trial::new(seed, 20, 6);
        let (expected, operations) = trial.unbroken();
        for (at, fault) in (0..=operations)
            .flat_map(|at| [Fault::FullDisk, Fault::Kill, Fault::PowerCut].map(|fault| (at, fault)))
        {
            trial.start_anew();
            let disk = Arc::new(FaultyDisk::new(at, fault, seed + at as u64));
            let has_failed = trial.run(Some(&disk), 1).is_err();
            assert_eq!(has_failed, at < operations, "seed {seed}: {fault:?} at {at} of {operations}");
            trial.check(trial.run(Some(&trial.sound_disk()), 1), &expected, &format!("{fault:?} at {at}"));
            checkpoints = checkpoints.max(disk.counts().1);
        }
    }
    assert!(checkpoints >= 4, "no run took more than {checkpoints} checkpoints");
}

#[test]
fn a_run_survives_fault_after_fault_on_any_number_of_threads() {
    for seed in 100..220 {
        let (trial, mut rng) = (Trial::new(seed, 70, 4), Rng::with_seed(seed));
        let (expected, operations) = trial.unbroken();
        trial.start_anew();
        for _ in 0..6 {
            let fault = [Fault::FullDisk, Fault::Kill, Fault::PowerCut][rng.usize(..3)];
            let disk = Arc::new(FaultyDisk::new(rng.usize(..=operations / 3), fault, rng.u64(..)));
            if let Err(error) = trial.run(Some(&disk), rng.usize(1..7)) {
                assert_eq!(error.kind(), crate::ErrorKind::Output, "seed {seed}: {error}");
            }
        }
        for what in ["recovered", "run once more"] {
            trial.check(trial.run(Some(&trial.sound_disk()), rng.usize(1..7)), &expected, what);
        }
    }
}
