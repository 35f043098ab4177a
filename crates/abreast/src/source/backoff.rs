//! Decides when to read an input that is ahead, because the one whose turn it is stays silent.
//!
//! Never doing so would deadlock with one producer that feeds both pipes and is blocked on the one
//! that is ahead. Always doing so would let a quick feed fill memory while a slow one is delivering.
//! The two cannot be told apart except by waiting. What is read when never changes a join's rows,
//! nor whether a diff finds the feeds equivalent.

use std::time::{Duration, Instant};

/// How much may be read out of turn for each wait, and once without waiting.
const ALLOWANCE: usize = 1 << 20;

const FIRST_WAIT: Duration = Duration::from_millis(250);

/// The wait while allowances are being used up one after another.
const LATER_WAIT: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct ReadAheadBackoff {
    allowance: usize,
    last_granted: Option<Instant>,
    waiting_until: Option<Instant>,
}

impl ReadAheadBackoff {
    pub fn new() -> Self {
        ReadAheadBackoff { allowance: ALLOWANCE, last_granted: None, waiting_until: None }
    }

    /// Whether to read out of turn now. If not, ask again at [`deadline`](Self::deadline).
    pub fn has_run_out(&mut self, now: Instant) -> bool {
        if self.allowance == 0 {
            let is_pressed = self.last_granted.is_some_and(|granted| now < granted + 4 * LATER_WAIT);
            if now
                >= *self.waiting_until.get_or_insert(now + if is_pressed { LATER_WAIT } else { FIRST_WAIT })
            {
                *self = ReadAheadBackoff { last_granted: Some(now), ..ReadAheadBackoff::new() };
            }
        }
        self.allowance > 0
    }

    /// Whether a pipe has been silent for the first wait. If not, ask again at the deadline.
    pub fn has_waited_once(&mut self, now: Instant) -> bool {
        now >= *self.waiting_until.get_or_insert(now + FIRST_WAIT)
    }

    pub fn read_out_of_turn(&mut self, bytes: usize) {
        self.allowance = self.allowance.saturating_sub(bytes);
    }

    /// The silence is over, or nothing is waiting to be read out of turn.
    pub fn stop_waiting(&mut self) {
        self.waiting_until = None;
    }

    /// When to ask again.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unbroken_silence_earns_an_allowance() {
        let (mut patience, start) = (ReadAheadBackoff::new(), Instant::now());
        assert!(patience.has_run_out(start));
        patience.read_out_of_turn(ALLOWANCE);
        for tick in 0..100 {
            assert!(!patience.has_run_out(start + tick * FIRST_WAIT / 2));
            patience.stop_waiting();
        }
        let silent = start + 100 * FIRST_WAIT;
        assert!(!patience.has_run_out(silent));
        assert!(patience.has_run_out(silent + FIRST_WAIT));
        patience.read_out_of_turn(ALLOWANCE);
        assert!(!patience.has_run_out(silent + FIRST_WAIT));
        assert!(patience.has_run_out(silent + FIRST_WAIT + LATER_WAIT));
    }
}
