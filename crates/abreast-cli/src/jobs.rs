//! Jobs from flags, for a program that runs them itself. Each takes the words after the command's name.

use std::ffi::OsString;
use std::path::PathBuf;

use abreast::{DiffJob, JoinJob, Kind, ProfileJob};
use clap::{ArgMatches, Command};

pub use crate::summary::{describe, failure};
use crate::{Failure, config, kafka};

/// A join, with the flags that are not a part of its job.
pub struct JoinCall {
    /// The job.
    pub job: JoinJob,
    /// `--out`
    pub out: Option<PathBuf>,
    /// `--fail-on`
    pub fail_on: Vec<Kind>,
}

fn parse<T>(
    command: Command,
    words: Vec<OsString>,
    job: impl FnOnce(&ArgMatches) -> Result<T, Failure>,
) -> Result<T, String> {
    let matches = command.no_binary_name(true).try_get_matches_from(words);
    let matches = matches.map_err(|error| config::first_paragraph(&error))?;
    if kafka::is_wanted(&matches).map_err(|failure| failure.message)? {
        return Err("only the abreast command reads and writes Kafka and S3".to_owned());
    }
    job(&matches).map_err(|failure| failure.message)
}

/// What `abreast join` would run.
pub fn join(words: Vec<OsString>) -> Result<JoinCall, String> {
    parse(crate::join::command(), words, |matches| {
        let (out, fail_on) = (matches.get_one("out").cloned(), crate::join::fail_on(matches).collect());
        Ok(JoinCall { job: crate::join::job(matches)?, out, fail_on })
    })
}

/// What `abreast diff` would run.
pub fn diff(words: Vec<OsString>) -> Result<DiffJob, String> {
    parse(crate::diff::command(), words, crate::diff::job)
}

/// What `abreast profile` would run.
pub fn profile(words: Vec<OsString>) -> Result<ProfileJob, String> {
    parse(crate::profile::command(), words, |matches| Ok(crate::profile::job(matches)))
}

/// The names of a command's flags, apart from those for Kafka.
pub fn flags(name: &str) -> Vec<String> {
    let whole = crate::command();
    let all = Vec::from_iter(whole.find_subcommand(name).into_iter().flat_map(Command::get_arguments));
    let is_for_kafka = |long: &str| {
        let long = long.strip_prefix("left-").or(long.strip_prefix("right-")).unwrap_or(long);
        all.iter().any(|arg| arg.get_long() == Some(long) && arg.get_help_heading() == Some(kafka::HEADING))
    };
    all.iter().filter_map(|arg| arg.get_long()).filter(|long| !is_for_kafka(long)).map(String::from).collect()
}
