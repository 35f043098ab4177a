//! The paths that a location stands for: a file, the files below a directory, or those that a glob matches.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

/// The characters that make a location a glob.
pub(crate) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The location as a glob, if it is one. A path that exists is taken literally even if it has wildcards.
fn pattern(location: &Path) -> Option<&str> {
    location.to_str().filter(|text| text.contains(WILDCARDS) && !location.exists())
}

/// Whether a location is neither a directory nor a pattern.
pub(crate) fn is_one_path(location: &Path) -> bool {
    location == "-" || (pattern(location).is_none() && !location.is_dir())
}

pub(crate) fn paths(location: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if is_one_path(location) {
        paths.push(location.to_owned());
    } else if let Some(pattern) = pattern(location) {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        for path in glob::glob_with(pattern, options).map_err(io::Error::other)? {
            paths.push(path.map_err(io::Error::other)?);
        }
        paths.retain(|path| !path.is_dir());
    } else {
        list_directory(location, &mut paths, 0)?;
    }
    paths.sort();
    Ok(paths)
}

/// Adds the files below a directory to `paths`, except those with [hidden](is_hidden) names.
fn list_directory(directory: &Path, paths: &mut Vec<PathBuf>, depth: usize) -> io::Result<()> {
    const MAX_DEPTH: usize = 16;
    if depth == MAX_DEPTH {
        return Err(io::Error::other(format!("directories nest deeper than the limit of {MAX_DEPTH}")));
    }
    for entry in directory.read_dir()? {
        let entry = entry?;
        match entry.path() {
            _ if is_hidden(&entry.file_name()) => {}
            path if path.is_dir() => list_directory(&path, paths, depth + 1)?,
            path => paths.push(path),
        }
    }
    Ok(())
}

/// Data lakes use names that start with `.` or `_` for markers and checksums.
pub(crate) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}
