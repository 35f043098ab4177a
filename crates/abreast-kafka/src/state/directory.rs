//! Snapshots in a directory, which several machines may share.

use std::fs::{self, File};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::path::{Path, PathBuf};

use super::Vault;

#[derive(Debug)]
pub(super) struct Directory(pub PathBuf);

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(folder).and_then(|()| sync_folder(parent))
}

impl Directory {
    /// Writes a file under another name, and then has `place` give it its own.
    fn write(
        &self,
        path: &str,
        mut bytes: impl io::Read,
        place: impl FnOnce(&Path, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let whole = std::path::absolute(self.0.join(path))?;
        let (folder, part) = (
            whole.parent().expect("it is in the state"),
            whole.with_added_extension(format!("{:08x}", fastrand::u32(..))),
        );
        make_folder(folder)?;
        let mut file = File::create(&part)?;
        let placed = io::copy(&mut bytes, &mut file)
            .and_then(|_| file.sync_data())
            .and_then(|()| place(&part, &whole));
        drop(fs::remove_file(&part));
        placed.and_then(|()| sync_folder(folder))
    }
}

impl Vault for Directory {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match self.0.join(folder).read_dir() {
            Err(cause) if cause.kind() == NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn put(&self, path: &str, file: &Path) -> io::Result<()> {
        self.write(path, File::open(file)?, |part, whole| fs::rename(part, whole))
    }

    fn put_new(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(path, bytes, |part, whole| match fs::hard_link(part, whole) {
            Err(cause) if cause.kind() == AlreadyExists || whole.exists() => Ok(()),
            // Some file systems have no links.
            Err(_) => fs::rename(part, whole),
            linked => linked,
        })
    }

    fn get(&self, path: &str, file: &Path) -> io::Result<()> {
        let (mut from, mut to) = (File::open(self.0.join(path))?, File::create(file)?);
        io::copy(&mut from, &mut to).map(drop)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(path))
            .or_else(|cause| if cause.kind() == NotFound { Ok(()) } else { Err(cause) })
    }
}
