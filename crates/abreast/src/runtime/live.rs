//! The settings by which a job goes with the wall clock.

use std::path::PathBuf;

use abreast_core::Span;

use crate::base::error::{Error, Result};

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
}
