//! How long the output waits for a broker.

use std::time::{Duration, Instant};

use crate::Result;
use crate::client::Listener;

const TELL_AFTER: Duration = Duration::from_secs(3);

/// How long it goes on waiting once the job is to stop.
const WHEN_STOPPING: Duration = Duration::from_secs(5);

/// One wait, which is for ever unless it has a limit or the job is stopped.
pub(super) struct Wait<'a> {
    listener: &'a Listener,
    doing: &'static str,
    limit: Option<Duration>,
    started: Instant,
    stopping_since: Option<Instant>,
    has_told: bool,
}

impl<'a> Wait<'a> {
    pub fn new(listener: &'a Listener, doing: &'static str, limit: Option<Duration>) -> Self {
        Wait { listener, doing, limit, started: Instant::now(), stopping_since: None, has_told: false }
    }

    /// Fails if it is time to give up.
    pub fn go_on(&mut self) -> Result<()> {
        let (endpoint, waited, doing) = (&self.listener.endpoint, self.started.elapsed(), self.doing);
        let reason = || self.listener.heard().reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let is_stopped = endpoint.progress.is_stopping()
            && self.stopping_since.get_or_insert_with(Instant::now).elapsed() > WHEN_STOPPING;
        if is_stopped || self.limit.is_some_and(|limit| waited > limit) {
            return Err(endpoint.error(format!(
                "could not {doing} in {} seconds{}",
                waited.as_secs(),
                reason()
            )));
        }
        if waited > TELL_AFTER && !std::mem::replace(&mut self.has_told, true) {
            endpoint.tell(format!("waiting for the brokers to {doing}{}", reason()));
        }
        Ok(())
    }
}
