//! A disk that fails at one operation, and can lose whatever has not been synced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fastrand::Rng;

use crate::base::storage::{Disk, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// That operation fails, and later ones work.
    FullDisk,
    /// Nothing more happens.
    Kill,
    /// The same, and the machine loses its power.
    PowerCut,
}

#[derive(Debug)]
pub struct FaultyDisk(Mutex<Journal>);

#[derive(Debug)]
struct Journal {
    fault: (usize, Fault),
    rng: Rng,
    operations: usize,
    checkpoints: usize,
    /// How much of each file that has been written is safe.
    synced: BTreeMap<PathBuf, u64>,
    /// For each name that has changed since its directory was synced, the content that it had.
    earlier: BTreeMap<PathBuf, Option<Vec<u8>>>,
}

impl Journal {
    fn step(&mut self) -> io::Result<()> {
        let (nth, (at, fault)) = (self.operations, self.fault);
        self.operations += 1;
        if nth == at || (nth > at && fault != Fault::FullDisk) {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(())
        }
    }

    fn change_name(&mut self, path: &Path) {
        self.earlier.entry(path.to_owned()).or_insert_with(|| fs::read(path).ok());
    }
}

impl FaultyDisk {
    pub fn new(at: usize, fault: Fault, seed: u64) -> Self {
        let (synced, earlier) = Default::default();
        FaultyDisk(Mutex::new(Journal {
            fault: (at, fault),
            rng: Rng::with_seed(seed),
            operations: 0,
            checkpoints: 0,
            synced,
            earlier,
        }))
    }

    /// How many operations there have been, and how many checkpoints.
    pub fn counts(&self) -> (usize, usize) {
        let journal = self.0.lock().unwrap();
        (journal.operations, journal.checkpoints)
    }

    /// Leaves the files as the fault would have.
    pub fn settle(&self) {
        let Journal { fault: (_, Fault::PowerCut), rng, synced, earlier, .. } = &mut *self.0.lock().unwrap()
        else {
            return;
        };
        for (path, mut bytes) in synced.keys().filter_map(|path| Some((path, fs::read(path).ok()?))) {
            let safe = synced[path] as usize;
            bytes.truncate(rng.usize(safe..=bytes.len()));
            // A file's length can reach the disk before its data.
            let written = rng.usize(safe..=bytes.len());
            bytes[written..].fill(0);
            fs::write(path, bytes).unwrap();
        }
        for (path, content) in earlier.iter().filter(|_| rng.bool()) {
            match content {
                Some(content) => fs::create_dir_all(path.parent().unwrap())
                    .and_then(|()| fs::write(path, content))
                    .unwrap(),
                None => drop(fs::remove_file(path)),
            }
        }
    }
}

impl Storage for FaultyDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.0.lock().unwrap().step().and_then(|()| Disk.create_directory(path))
    }

    fn open(&self, path: &Path, length: u64) -> io::Result<File> {
        let mut journal = self.0.lock().unwrap();
        journal.step()?;
        if !path.exists() {
            journal.change_name(path);
        }
        journal.synced.insert(path.to_owned(), length);
        Disk.open(path, length)
    }

    fn write(&self, path: &Path, file: &File, bytes: &[u8]) -> io::Result<()> {
        let mut journal = self.0.lock().unwrap();
        if journal.operations == journal.fault.0 {
            Disk.write(path, file, &bytes[..journal.rng.usize(..bytes.len())])?;
        }
        journal.step().and_then(|()| Disk.write(path, file, bytes))
    }

    fn sync(&self, path: &Path, file: &File) -> io::Result<()> {
        let mut journal = self.0.lock().unwrap();
        journal.step()?;
        journal.synced.insert(path.to_owned(), file.metadata()?.len());
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut journal = self.0.lock().unwrap();
        journal.step()?;
        [from, to].into_iter().for_each(|path| journal.change_name(path));
        let synced = journal.synced.remove(from).unwrap();
        journal.synced.insert(to.to_owned(), synced);
        journal.checkpoints += 1;
        // Renaming over a file makes ext4 write it out, which takes longer than all the rest.
        drop(fs::remove_file(to));
        Disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut journal = self.0.lock().unwrap();
        journal.step()?;
        journal.change_name(path);
        Disk.remove(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let mut journal = self.0.lock().unwrap();
        journal.step()?;
        journal.earlier.retain(|name, _| name.parent() != Some(path));
        Ok(())
    }
}
