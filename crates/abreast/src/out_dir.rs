//! What both commands do about the files that they write.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::input::{Identity, Partition};

/// Written last, so a directory that has one holds a finished run.
pub(crate) const SUMMARY: &str = "summary.json";

/// Fails if writing to a path, which `flag` leads to, would destroy an input.
pub(crate) fn protect_inputs(flag: &str, path: &Path, inputs: &[Partition]) -> Result<()> {
    let identity = Identity::of(path).filter(|_| path.is_file());
    match inputs.iter().find(|input| identity.is_some() && input.identity == identity) {
        Some(input) => Err(Error::settings(format!(
            "{flag} would replace {}, which is an input of the {} side; write elsewhere",
            path.display(),
            input.side
        ))),
        None => Ok(()),
    }
}

/// Fails if a file that is written last, which is a bad time to find out, cannot be or would destroy an
/// input. `out` is a directory that will have been made by then.
pub(crate) fn check_file(flag: &str, path: &Path, out: Option<&Path>, inputs: &[Partition]) -> Result<()> {
    let is_missing =
        |folder: &&Path| *folder != "" && !folder.is_dir() && !out.is_some_and(|out| out.starts_with(folder));
    match path.parent().filter(is_missing) {
        Some(folder) => Err(Error::settings(format!("{flag}: there is no directory {}", folder.display()))),
        None if path.is_dir() => {
            Err(Error::settings(format!("{flag}: {} is a directory; name a file", path.display())))
        }
        None => protect_inputs(flag, path, inputs),
    }
}

/// Removes an earlier run's summary as a run begins, so that it cannot speak for one that fails.
pub(crate) fn withdraw_summary(directory: Option<&Path>) -> Result<()> {
    directory
        .filter(|directory| directory.is_dir())
        .map_or(Ok(()), |directory| clear(directory, [directory.join(SUMMARY)].into_iter()))
}

/// Makes a directory, and removes from it the files that an earlier run may have written.
pub(crate) fn clear(directory: &Path, own_files: impl Iterator<Item = PathBuf>) -> Result<()> {
    fs::create_dir_all(directory).map_err(|cause| Error::output(directory.display(), &cause))?;
    // A link to a device or a pipe was put there on purpose, and is written through.
    for path in own_files.filter(|path| path.metadata().map_or(true, |target| target.is_file())) {
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::output(path.display(), &cause));
            }
            _ => {}
        }
    }
    Ok(())
}
