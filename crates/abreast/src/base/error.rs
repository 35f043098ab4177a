//! Why a job could not finish.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use abreast_core::InvalidValue;

/// What kind of trouble stopped a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job's settings cannot be used.
    Settings,
    /// An input cannot be read, or lacks a field that the job names.
    Input,
    /// The output or a temporary file cannot be written.
    Output,
    /// Whatever was reading the output has stopped.
    OutputClosed,
    /// What is open has outgrown [`Resources::memory`](crate::Resources::memory).
    Memory,
    /// The [`State`](crate::State) is damaged, in use, or does not go with this job. Nothing has been changed.
    State,
}

/// Why a job could not finish. The message names the side, file, line and field where it can, and
/// the remedy in the command line's words. It may quote the data, control characters included.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of a [connector](crate::connect).
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into() }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    pub(crate) fn state(directory: &Path, problem: impl Display) -> Self {
        Self::new(ErrorKind::State, format!("--state {}: {problem}", directory.display()))
    }

    /// Names the state in a refusal that was made without knowing it. Any other error stays as it is.
    pub(crate) fn about_state(self, directory: &Path) -> Self {
        if self.kind == ErrorKind::State { Self::state(directory, self.message) } else { self }
    }

    pub(crate) fn output(what: impl Display, cause: &io::Error) -> Self {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::OutputClosed } else { ErrorKind::Output };
        Self::new(kind, format!("cannot write {what}: {cause}"))
    }

    /// What kind of trouble it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<InvalidValue> for Error {
    fn from(invalid: InvalidValue) -> Self {
        Error::settings(invalid.to_string())
    }
}
