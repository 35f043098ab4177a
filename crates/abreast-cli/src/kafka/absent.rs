//! What a build without Kafka does when that is asked for.

use std::path::Path;

use abreast::{Error, ProfileJob};
use clap::ArgMatches;

use crate::{Failure, Status};

const LACKING: &str = "this build has no Kafka or S3; build abreast without --no-default-features, or with --features full for S3";

fn refuse(matches: &ArgMatches) -> Result<(), Failure> {
    if super::is_wanted(matches)? { Err(Failure::new(LACKING)) } else { Ok(()) }
}

pub fn run<J, T>(
    matches: &ArgMatches,
    job: &J,
    otherwise: impl Fn(&J) -> Result<T, Error>,
) -> Result<T, Failure> {
    refuse(matches)?;
    Ok(otherwise(job)?)
}

pub fn connect(matches: &ArgMatches, _: &mut ProfileJob) -> Result<(), Failure> {
    refuse(matches)
}

pub fn show_shared_state(path: &Path, _: bool) -> Result<Option<Status>, Failure> {
    let is_shared = path.to_string_lossy().starts_with("s3://") || path.join("group.json").exists();
    if is_shared { Err(Failure::new(LACKING)) } else { Ok(None) }
}
