//! What both commands need to run live: time on the wall, a log of what that decided, and metrics.

mod attention;
mod clock_log;
mod metrics;
mod overseer;

use std::path::{Path, PathBuf};

use abreast_core::Span;

pub(crate) use attention::Attention;
pub(crate) use clock_log::{ClockLog, Decision, Reached, Replay, Source, Taken};
pub(crate) use metrics::Metrics;
pub(crate) use overseer::{Ending, Overseer, Pace};

use crate::error::{Error, Result};
use crate::input::{Partitions, is_one_path};
use crate::out_dir::check_file;
use crate::storage::absolute;

/// How a job goes with the wall clock. By default it does not.
///
/// A job that follows files ends only when it is [stopped](crate::Progress::stop).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Live {
    /// Whether to tail the files, and to pick up new ones in a directory or a glob.
    pub follow: bool,
    /// A file to write every decision to that depended on the wall clock.
    pub clock_log: Option<PathBuf>,
    /// Such a file, whose decisions are to be repeated on the same data.
    pub replay_clock: Option<PathBuf>,
}

impl Live {
    /// `timer` is the job's own flag that goes by the wall clock.
    pub(crate) fn validate(&self, timer: (&str, Option<Span>), has_state: bool) -> Result<()> {
        if timer.1.is_some_and(|span| span <= Span::ZERO) {
            return Err(Error::settings(format!("{} must be longer than 0", timer.0)));
        }
        let others = [
            ("--follow", self.follow),
            (timer.0, timer.1.is_some()),
            ("--clock-log", self.clock_log.is_some()),
        ];
        match others.into_iter().chain([("--state", has_state)]).find(|&(_, is_given)| is_given) {
            Some((flag, _)) if self.replay_clock.is_some() => Err(Error::settings(format!(
                "--replay-clock repeats a live run from its start, and takes every decision from the log; leave {flag} out"
            ))),
            _ => Ok(()),
        }
    }

    /// Fails if the job would read what it writes. `directories` are those of `--out` and `--state`.
    pub(crate) fn check_paths(&self, directories: [Option<&Path>; 2], inputs: &Partitions) -> Result<()> {
        let log = self.clock_log.as_deref();
        log.map_or(Ok(()), |path| check_file("--clock-log", path, directories[0], inputs))?;
        let written =
            ["--out", "--state", "--clock-log"].into_iter().zip([directories[0], directories[1], log]);
        for (flag, path) in written.filter_map(|(flag, path)| Some((flag, absolute(path?)))) {
            let is_listed = |location: &&PathBuf| {
                let is_hidden = |name: &std::ffi::OsStr| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]);
                !is_one_path(location)
                    && path.strip_prefix(absolute(location)).is_ok_and(|below| !below.iter().any(is_hidden))
            };
            let mut locations = inputs.readings.iter().map(|reading| &reading.input.location);
            if let Some(location) =
                locations.find(is_listed).filter(|_| self.follow || directories[1].is_some())
            {
                return Err(Error::settings(format!(
                    "{flag} lies in the input directory {}, so its files would be read as input; write elsewhere",
                    location.display()
                )));
            }
        }
        Ok(())
    }
}
