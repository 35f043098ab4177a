//! Decides when to read an input that is ahead, because the input whose turn it is stays silent.
//!
//! Never reading out of turn would deadlock with one producer that feeds both pipes and is blocked on the pipe that
//! is ahead. Always doing so would let a quick feed fill memory while a slow one is delivering. The two cases cannot
//! be told apart except by waiting. The order of reading never changes a join's rows, nor whether a diff finds the
//! feeds equivalent.

use std::time::{Duration, Instant};

/// How much may be read out of turn after each wait. The first allowance needs no wait.
const ALLOWANCE_BYTES: usize = 1 << 20;

/// How long a silence must last to earn an allowance.
const FIRST_WAIT: Duration = Duration::from_millis(250);

/// The shorter wait that applies while allowances are being used up one after another.
const LATER_WAIT: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct ReadAheadBackoff {
    /// How much more may be read out of turn before the next wait.
    allowance_bytes: usize,
    /// When a wait last earned an allowance.
    last_granted: Option<Instant>,
    waiting_until: Option<Instant>,
}

impl ReadAheadBackoff {
    pub fn new() -> Self {
        ReadAheadBackoff { allowance_bytes: ALLOWANCE_BYTES, last_granted: None, waiting_until: None }
    }

    /// Whether to read out of turn now. If not, ask again at the [`deadline`](Self::deadline).
    pub fn may_read_out_of_turn(&mut self, now: Instant) -> bool {
        if self.allowance_bytes > 0 {
            return true;
        }
        let was_just_granted = self.last_granted.is_some_and(|granted| now < granted + 4 * LATER_WAIT);
        let wait = if was_just_granted { LATER_WAIT } else { FIRST_WAIT };
        let deadline = *self.waiting_until.get_or_insert(now + wait);
        if now < deadline {
            return false;
        }
        *self = ReadAheadBackoff { last_granted: Some(now), ..ReadAheadBackoff::new() };
        true
    }

    /// Whether a pipe has been silent for [`FIRST_WAIT`]. If not, ask again at the [`deadline`](Self::deadline).
    pub fn has_waited_once(&mut self, now: Instant) -> bool {
        now >= *self.waiting_until.get_or_insert(now + FIRST_WAIT)
    }

    /// Counts bytes that have been read out of turn against the allowance.
    pub fn count_read_out_of_turn(&mut self, bytes: usize) {
        self.allowance_bytes = self.allowance_bytes.saturating_sub(bytes);
    }

    /// Cancels the current wait, because the silence is over or there is nothing to read out of turn.
    pub fn stop_waiting(&mut self) {
        self.waiting_until = None;
    }

    /// When the current wait ends, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unbroken_silence_earns_an_allowance() {
        let mut backoff = ReadAheadBackoff::new();
        let start = Instant::now();
        assert!(backoff.may_read_out_of_turn(start));
        backoff.count_read_out_of_turn(ALLOWANCE_BYTES);
        for tick in 0..100 {
            assert!(!backoff.may_read_out_of_turn(start + tick * FIRST_WAIT / 2));
            backoff.stop_waiting();
        }
        let silence_start = start + 100 * FIRST_WAIT;
        assert!(!backoff.may_read_out_of_turn(silence_start));
        assert!(backoff.may_read_out_of_turn(silence_start + FIRST_WAIT));
        backoff.count_read_out_of_turn(ALLOWANCE_BYTES);
        assert!(!backoff.may_read_out_of_turn(silence_start + FIRST_WAIT));
        assert!(backoff.may_read_out_of_turn(silence_start + FIRST_WAIT + LATER_WAIT));
    }
}
