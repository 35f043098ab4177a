//! Reports: one page of HTML that needs nothing else, and whose size does not grow with the input.
//!
//! All markup comes from `maud`, which escapes whatever is put into it. The page has no script, and its
//! policy forbids any request.

mod card;
mod charts;
mod diff;
mod join;
mod page;
mod profile;
mod timeline;

use std::path::Path;

use maud::Markup;

use crate::error::{Error, Result};
use crate::input::Partitions;
use crate::out_dir::check_file;

pub(crate) use card::{Card, SAMPLED};
pub(crate) use diff::{DiffDetails, of_diff};
pub(crate) use join::{JoinDetails, of_join};
pub(crate) use profile::of_profile;
pub(crate) use timeline::Timeline;

/// Fails if a report is wanted and could not be written, which is better found before a run than after.
/// `out` is a directory that the run will make.
pub(crate) fn check_path(path: Option<&Path>, out: Option<&Path>, inputs: &Partitions) -> Result<()> {
    path.map_or(Ok(()), |path| check_file("--report", path, out, inputs))
}

/// Writes the page if one is wanted.
pub(crate) fn write(path: Option<&Path>, page: impl FnOnce() -> Markup) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    std::fs::write(path, page().into_string()).map_err(|cause| Error::output(path.display(), &cause))
}
