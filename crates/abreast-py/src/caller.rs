//! Runs a job on a thread of its own, while the calling thread does for it what needs Python.
//!
//! Only the main thread hears Ctrl-C, and iterators such as database cursors must stay on their thread.

use std::io;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use abreast::{Error, Progress};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::errors;

/// How long a signal may wait to be heard.
const PATIENCE: Duration = Duration::from_millis(50);

enum Message {
    Errand(Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>),
    Done,
}

/// A job's way to the calling thread.
#[derive(Clone, Debug)]
pub struct Caller(Sender<Message>);

/// The calling thread's end of that.
pub struct Errands {
    caller: Caller,
    messages: Receiver<Message>,
    progress: Progress,
}

impl Caller {
    /// Waits for the calling thread to do something. An exception is kept there, to be raised as it is.
    pub fn ask<T: Send + 'static>(
        &self,
        errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> io::Result<T> {
        let (reply, answer) = channel();
        drop(self.0.send(Message::Errand(Box::new(move |py| errand(py).map(|done| drop(reply.send(done)))))));
        answer.recv().map_err(|_| io::Error::other("Python has raised an exception"))
    }
}

/// Says that the job is over, even if it panics.
struct Finish(Caller);

impl Drop for Finish {
    fn drop(&mut self) {
        drop(self.0.0.send(Message::Done));
    }
}

impl Errands {
    pub fn new(progress: Progress) -> Self {
        let (sender, messages) = channel();
        Errands { caller: Caller(sender), messages, progress }
    }

    pub fn caller(&self) -> Caller {
        self.caller.clone()
    }

    /// After Ctrl-C the job is stopped, and waited for until it has written what is due or Ctrl-C comes again.
    pub fn run<T: Send + 'static>(
        self,
        py: Python<'_>,
        job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let Errands { caller, mut messages, ref progress } = self;
        let thread = std::thread::Builder::new().spawn(move || {
            let _finish = Finish(caller);
            job()
        })?;
        // An input's exception counts only if the job gets that far: a diff may have its proof before.
        let (mut of_input, mut interruption) = (None, None);
        loop {
            let waiting = &mut messages;
            let done = match py.detach(move || waiting.recv_timeout(PATIENCE)) {
                Ok(Message::Errand(errand)) if interruption.is_none() => errand(py),
                Ok(Message::Errand(_)) | Err(RecvTimeoutError::Timeout) => Ok(()),
                Ok(Message::Done) | Err(RecvTimeoutError::Disconnected) => break,
            };
            let signal = match done {
                Err(error) if error.is_instance_of::<PyException>(py) => {
                    of_input.get_or_insert(error);
                    py.check_signals()
                }
                done => done.and_then(|()| py.check_signals()),
            };
            if let Err(signal) = signal.and_then(|()| tell_notices(py, progress)) {
                progress.stop();
                if interruption.replace(signal.clone_ref(py)).is_some() {
                    return Err(signal);
                }
            }
        }
        let outcome = py.detach(|| thread.join()).unwrap_or_else(|panic| resume_unwind(panic));
        interruption.map_or(Ok(()), Err).and_then(|()| tell_notices(py, progress))?;
        outcome.map_err(|error| of_input.unwrap_or_else(|| errors::of_engine(error)))
    }
}

fn tell_notices(py: Python<'_>, progress: &Progress) -> PyResult<()> {
    let tell = |notice: String| {
        let logger = py.import("logging")?.call_method1("getLogger", ("abreast",))?;
        logger.call_method1("warning", ("%s", abreast::escaped(&notice))).map(drop)
    };
    progress.take_notices().into_iter().try_for_each(tell)
}
