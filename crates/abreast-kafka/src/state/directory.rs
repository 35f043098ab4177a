//! Stores a state's files in a directory, which several machines may share.

use std::fs::{self, File};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::path::{Path, PathBuf};

use super::StateStorage;

#[derive(Debug)]
pub(super) struct DirectoryStorage {
    pub root: PathBuf,
}

/// Makes the entries of a folder durable. Only Unix lets a program open a folder for that.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Creates a folder and its missing ancestors, and makes each of them durable.
fn create_folder_durably(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let Some(parent) = folder.parent() else { return Ok(()) };
    create_folder_durably(parent)?;
    fs::create_dir_all(folder)?;
    sync_folder(parent)
}

impl DirectoryStorage {
    /// Writes a file under a temporary name, so that no reader sees it incomplete. `publish` is then called with the
    /// temporary path and the final path, and must give the file its final name.
    fn write_atomically(
        &self,
        path: &str,
        mut contents: impl io::Read,
        publish: impl FnOnce(&Path, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let target = std::path::absolute(self.root.join(path))?;
        let folder = target.parent().expect("the path names a file inside the state's directory");
        let temporary = target.with_added_extension(format!("{:08x}", fastrand::u32(..)));
        create_folder_durably(folder)?;
        let mut file = File::create(&temporary)?;
        let published = io::copy(&mut contents, &mut file)
            .and_then(|_| file.sync_data())
            .and_then(|()| publish(&temporary, &target));
        // The temporary name remains after a failure, and after a hard link.
        drop(fs::remove_file(&temporary));
        published?;
        sync_folder(folder)
    }
}

impl StateStorage for DirectoryStorage {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match self.root.join(folder).read_dir() {
            Err(cause) if cause.kind() == NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn put(&self, path: &str, file: &Path) -> io::Result<()> {
        self.write_atomically(path, File::open(file)?, |temporary, target| fs::rename(temporary, target))
    }

    fn put_new(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        // Unlike a rename, a hard link never replaces an existing file.
        self.write_atomically(path, bytes, |temporary, target| match fs::hard_link(temporary, target) {
            Ok(()) => Ok(()),
            Err(cause) if cause.kind() == AlreadyExists || target.exists() => Ok(()),
            // Some file systems have no hard links.
            Err(_) => fs::rename(temporary, target),
        })
    }

    fn get(&self, path: &str, file: &Path) -> io::Result<()> {
        let mut stored = File::open(self.root.join(path))?;
        let mut copy = File::create(file)?;
        io::copy(&mut stored, &mut copy).map(drop)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match fs::remove_file(self.root.join(path)) {
            Err(cause) if cause.kind() == NotFound => Ok(()),
            outcome => outcome,
        }
    }
}
