//! Decides which records go into the next round.
//!
//! Files take turns, one record each and the left first. A feed's end or failure is noticed on its turn, like a
//! record. Live inputs do the same while both have records. When one is silent, the other may be read out of turn,
//! as often as [`ReadAheadBackoff`](crate::source::ReadAheadBackoff) allows, and the silent one catches up later.

use std::time::Instant;

use abreast_core::{Side, Sides};

use super::{FeedState, Feeds, WorkOrFailure};

/// A topic is paused once this many of its records wait for a silent feed.
const MAX_READ_AHEAD: u64 = 100_000;

impl Feeds<'_> {
    /// Makes the next round, if the later stages have room for one and the feeds have its records.
    ///
    /// `idle_lag` is the number of waiting records of each side. It is known only while no round is in progress.
    pub fn next_round(
        &mut self,
        states: Sides<FeedState>,
        has_room: bool,
        idle_lag: Option<Sides<u64>>,
    ) -> Option<WorkOrFailure> {
        let waits_for_silent_feed = |side: Side| {
            states[side] == FeedState::Ready
                && states[side.other()] == FeedState::Silent
                && !self.is_behind(side)
        };
        if has_room
            && let Some(side) = Side::BOTH.into_iter().find(|&side| waits_for_silent_feed(side))
            && self.has_reason_to_read_ahead(side, idle_lag)
        {
            return self.round_out_of_turn(side);
        }
        self.backoff.stop_waiting();
        if has_room { self.round_in_turn(states) } else { None }
    }

    /// Whether a feed has to catch up, because the other was read out of turn.
    fn is_behind(&self, side: Side) -> bool {
        self.is_live && self.sides[side].taken < self.sides[side.other()].taken
    }

    /// Whether anything is gained by reading a feed while the other is silent.
    ///
    /// An unread pipe blocks its producer, but a file or a topic does not. Reading far ahead in those helps only
    /// to time records for `--max-lag`, or to find a proof against the other feed's waiting records.
    fn has_reason_to_read_ahead(&self, side: Side, idle_lag: Option<Sides<u64>>) -> bool {
        let other_feed_has_waiting_records = idle_lag.is_some_and(|lag| lag[side.other()] > 0);
        if self.plan.job.max_lag.is_some() || other_feed_has_waiting_records {
            return true;
        }
        let Some(stretch) = &self.sides[side].current else { return false };
        let partition = &self.plan.partitions[stretch.partition];
        let is_within_limit = idle_lag.is_some_and(|lag| lag[side] < MAX_READ_AHEAD);
        partition.is_live() && (!partition.abilities().keeps_backlog || is_within_limit)
    }

    /// Makes a round of all the ready records of one feed, once the backoff has waited long enough for the other.
    fn round_out_of_turn(&mut self, side: Side) -> Option<WorkOrFailure> {
        let stretch = self.sides[side].current.as_ref()?;
        if !self.backoff.may_read_out_of_turn(Instant::now()) {
            return None;
        }
        self.backoff.count_read_out_of_turn(stretch.range.len() * stretch.record_bytes);
        Some(self.one_sided_round(side, usize::MAX))
    }

    fn round_in_turn(&mut self, states: Sides<FeedState>) -> Option<WorkOrFailure> {
        use FeedState::{AtEndOrFailure, Ended, Loading, Ready, Silent};

        for side in Side::BOTH {
            if states[side] == Ready && self.is_behind(side) {
                let shortfall = self.sides[side.other()].taken - self.sides[side].taken;
                return Some(self.one_sided_round(side, usize::try_from(shortfall).unwrap_or(usize::MAX)));
            }
        }
        let round = match (states[Side::Left], states[Side::Right]) {
            (_, AtEndOrFailure) if self.is_rights_turn => self.closing_round(Side::Right),
            (AtEndOrFailure, Loading) => return None,
            (AtEndOrFailure, _) => self.closing_round(Side::Left),
            (Ended | Silent, AtEndOrFailure) => self.closing_round(Side::Right),
            (Ready, AtEndOrFailure) => {
                // The left feed goes first, so one more of its records comes before the right feed's end.
                self.is_rights_turn = true;
                self.one_sided_round(Side::Left, 1)
            }
            (Ready, Ready) => self.two_sided_round(usize::MAX),
            (Ready, Ended) => self.one_sided_round(Side::Left, usize::MAX),
            (Ended, Ready) => self.one_sided_round(Side::Right, usize::MAX),
            _ => return None,
        };
        Some(round)
    }
}
