//! `only`: a pair forms if each of its exclusive members has just one candidate.
//!
//! Each record counts its candidates, up to two, when its window closes. A record that is not paired then stays in the
//! index until its candidates have counted theirs.

use super::{Chooser, Wait};
use crate::Timestamp;
use crate::join::chain::stage::{Context, Outcome};
use crate::join::chain::tracked::TrackedRecords;
use crate::join::chain::{ChainRecord, ChainSink};
use crate::slab::Slot;

impl Chooser {
    pub(super) fn take_for_only<R: ChainRecord>(&mut self, slot: Slot, records: &TrackedRecords<R>) {
        self.index(slot, records);
        self.set_wait(slot, &records[slot], Wait::Decision(self.closing_time(&records[slot])));
    }

    /// Decides about a record whose window has just closed.
    pub(super) fn decide_only<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        now: Timestamp,
        context: &mut Context<'_, R, S>,
    ) {
        let record = &context.records[slot];
        match self.find_candidates(slot, 2, context)[..] {
            // No record has this one as its candidate either, so none needs it any more.
            [] => return self.finish(slot, context),
            _ if !self.is_exclusive(record.side) => {}
            [only] if !self.is_exclusive(record.side.other()) => {
                context.pair(slot, only);
                return self.finish(slot, context);
            }
            [only] if self.state(only).has_one_candidate => {
                context.pair(slot, only);
                self.finish(only, context);
                return self.finish(slot, context);
            }
            [_] => self.state(slot).has_one_candidate = true,
            [first, second, ..] => {
                context.outcomes.push(Outcome::Ambiguous { slot, candidates: [first, second] })
            }
        }
        record.is_ambiguous.set(true);
        self.set_wait(slot, record, Wait::Expiry(self.expiry_time(record).max(now)));
    }
}
