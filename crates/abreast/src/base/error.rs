//! Why a job could not finish.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use abreast_core::InvalidValue;

/// The kind of error that stopped a job.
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
    /// The open records no longer fit in [`Resources::memory`](crate::Resources::memory).
    Memory,
    /// The [`State`](crate::State) is damaged, is in use, or does not fit this job. Nothing has been changed.
    State,
}

/// Why a job could not finish.
///
/// Where it can, the message names the side, file, line and field, and gives a remedy in terms of the command line's
/// flags. It may quote the data, control characters included.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an error, as a [connector](crate::connect) has to when it fails.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into() }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    pub(crate) fn state(directory: &Path, problem: impl Display) -> Self {
        Self::new(ErrorKind::State, format!("--state {}: {problem}", directory.display()))
    }

    /// Adds the state's directory to an error of the kind `State`, for code that makes such errors without knowing
    /// the directory. Any other error stays as it is.
    pub(crate) fn with_state_directory(self, directory: &Path) -> Self {
        if self.kind == ErrorKind::State { Self::state(directory, self.message) } else { self }
    }

    pub(crate) fn output(destination: impl Display, cause: &io::Error) -> Self {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::OutputClosed } else { ErrorKind::Output };
        Self::new(kind, format!("cannot write {destination}: {cause}"))
    }

    /// Returns the kind of the error.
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
