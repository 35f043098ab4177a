//! `nearest`: pairs form in order of absolute delay, wherever the cardinality still allows it.
//!
//! A pair is *safe* once no nearer candidate can come for its exclusive members. If only one side is exclusive, each of
//! its records takes its nearest candidate as soon as that is safe.
//!
//! If both are, a pair forms when it is safe and each member is the other's nearest candidate, because no pair that
//! goes before it can then share a record with it. Such pairs are found as in the nearest-neighbour chain algorithm:
//! from a record to its nearest candidate, to that one's nearest, and so on until two are each other's. If the path
//! comes to a pair that is not safe yet, each record on it waits for the next.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use super::{Chooser, Wait, agreeing_values};
use crate::join::chain::stage::Context;
use crate::join::chain::tracked::Tracked;
use crate::join::chain::{ChainRecord, ChainSink};
use crate::slab::Slot;
use crate::{Span, Timestamp};

/// Orders the candidates of one record, the best first.
fn preference<R>(record: &Tracked<R>, candidate: &Tracked<R>) -> (Duration, Timestamp, Reverse<u64>) {
    (record.time.distance(candidate.time), candidate.time, Reverse(candidate.order))
}

impl Chooser {
    pub(super) fn take_for_nearest<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        context: &mut Context<'_, R, S>,
    ) {
        let records = context.records;
        let record = &records[slot];
        if !self.is_exclusive(record.side) {
            return self.take_shared_candidate(slot, context);
        }
        // If no candidate can be later than the record, none can bring its decision forward.
        let can_decide_early = self.window.reach(record.side) > Span::ZERO;
        if can_decide_early || self.is_exclusive(record.side.other()) {
            self.index(slot, records);
        }
        let nearest = if self.state(slot).is_indexed { self.nearest_candidate(slot, context) } else { None };
        let due =
            nearest.map_or(self.closing_time(record), |nearest| self.safe_time(record, &records[nearest]));
        self.set_wait(slot, record, Wait::Decision(due.max(record.at)));
    }

    /// Takes a record that any number of others may choose.
    fn take_shared_candidate<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        context: &mut Context<'_, R, S>,
    ) {
        let records = context.records;
        let record = &records[slot];
        // The waiting records that can choose this one need not wait for their windows to close. Each is told so only
        // once, so that the work does not grow with the square of a key's records.
        for waiting in self.find_candidates(slot, usize::MAX, context) {
            let safe_time = self.safe_time(&records[waiting], record).max(record.at);
            if matches!(self.state(waiting).wait, Wait::Decision(due) if safe_time < due) {
                self.set_wait(waiting, &records[waiting], Wait::Decision(safe_time));
            }
            self.unindex(waiting, &records[waiting]);
        }
        self.expire_predecessor(record, context);
        self.index(slot, records);
        self.set_wait(slot, record, Wait::Expiry(self.expiry_time(record)));
    }

    /// Lets the newest earlier record of the same side expire once all that could prefer it to `record` have decided.
    /// That is why an as-of join holds about one record for each key, however long its window is.
    fn expire_predecessor<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        record: &Tracked<R>,
        context: &mut Context<'_, R, S>,
    ) {
        let records = context.records;
        if record.requirement().is_some() {
            return;
        }
        let Some(same_side) = self.with_key_of(record.side, record, records) else { return };
        let Some((_, predecessor)) = same_side.within(0, Timestamp::START..=record.time).next_back() else {
            return;
        };
        let reach = self.window.reach(record.side.other());
        let expiry = record.time + reach.max(-reach) + self.grace;
        if expiry <= record.at {
            self.finish(predecessor, context);
        } else if matches!(self.state(predecessor).wait, Wait::Expiry(due) if expiry < due) {
            self.set_wait(predecessor, &records[predecessor], Wait::Expiry(expiry));
        }
    }

    /// The last effective time at which a candidate can come that an exclusive member of the pair prefers.
    fn safe_time<R>(&self, one: &Tracked<R>, other: &Tracked<R>) -> Timestamp {
        let distance = Span::from(one.time.distance(other.time));
        let exclusive_members = [one, other].into_iter().filter(|member| self.is_exclusive(member.side));
        let times =
            exclusive_members.map(|member| member.time + distance.min(self.window.reach(member.side)));
        times.fold(Timestamp::START, Timestamp::max) + self.grace
    }

    fn nearest_candidate<R: ChainRecord, S: ChainSink<R>>(
        &self,
        slot: Slot,
        context: &mut Context<'_, R, S>,
    ) -> Option<Slot> {
        let records = context.records;
        let record = &records[slot];
        let others = self.with_key_of(record.side.other(), record, records)?;
        let (mut earliest, mut latest) = self.candidate_times(record).into_inner();
        let mut nearest = None;
        for value in others.values(agreeing_values(record)) {
            let within = |times| others.within(value, times).map(|(_, other)| other);
            let before =
                within(earliest..=latest.min(record.time)).rfind(|&other| context.agree(slot, other));
            let first_after = within(earliest.max(record.time.just_after())..=latest)
                .find(|&other| context.agree(slot, other));
            let after = first_after.and_then(|first| {
                let time = records[first].time;
                within(time..=time).rfind(|&other| other == first || context.agree(slot, other))
            });
            let found = [nearest, before, after].into_iter().flatten();
            nearest = found.min_by_key(|&other| preference(record, &records[other]));
            // Comparing fields is slow, so among the other values only records that are at least as near are looked at.
            if let Some(nearest) = nearest {
                let distance = Span::from(record.time.distance(records[nearest].time));
                (earliest, latest) =
                    (earliest.max(record.time - distance), latest.min(record.time + distance));
            }
        }
        nearest
    }

    /// Looks at the candidates of an exclusive record whose decision is due.
    pub(super) fn decide_nearest<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        now: Timestamp,
        context: &mut Context<'_, R, S>,
    ) {
        let record = &context.records[slot];
        if self.is_exclusive(record.side.other()) {
            return self.decide_one_to_one(slot, now, context);
        }
        let nearest = self.nearest_candidate(slot, context);
        let due = nearest
            .map_or(self.closing_time(record), |nearest| self.safe_time(record, &context.records[nearest]));
        if due > now {
            return self.set_wait(slot, record, Wait::Decision(due));
        }
        if let Some(nearest) = nearest {
            context.pair(slot, nearest);
        }
        self.finish(slot, context);
    }

    /// Decides about a record, and about every record that was waiting for one that this takes out of the rule.
    fn decide_one_to_one<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        now: Timestamp,
        context: &mut Context<'_, R, S>,
    ) {
        let mut woken = VecDeque::from([slot]);
        let mut path = Vec::new();
        while let Some(start) = woken.pop_front() {
            // The path from an earlier record may have come across this one already.
            let state = *self.state(start);
            if state.is_indexed && state.wait == Wait::Nothing {
                path.push(start);
                self.follow_path(&mut path, &mut woken, now, context);
            }
        }
    }

    /// Extends a path of nearest candidates and pairs from its end, until it is empty or has to wait.
    fn follow_path<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        path: &mut Vec<Slot>,
        woken: &mut VecDeque<Slot>,
        now: Timestamp,
        context: &mut Context<'_, R, S>,
    ) {
        let records = context.records;
        let mut wait = loop {
            let Some(&last) = path.last() else { return };
            let record = &records[last];
            let previous = path.iter().rev().nth(1).copied();
            // With the previous record among the candidates, each step is to a nearer pair, so the path cannot loop.
            let candidates = self.nearest_candidate(last, context).into_iter().chain(previous);
            let Some(nearest) = candidates.min_by_key(|&other| preference(record, &records[other])) else {
                if self.closing_time(record) > now {
                    break Wait::Decision(self.closing_time(record));
                }
                path.pop();
                self.finish_and_wake(last, woken, context);
                continue;
            };
            let safe_time = self.safe_time(record, &records[nearest]);
            if Some(nearest) == previous {
                path.truncate(path.len() - 2);
                context.pair(last, nearest);
                self.finish_and_wake(last, woken, context);
                self.finish_and_wake(nearest, woken, context);
            } else if safe_time > now {
                break Wait::Decision(safe_time);
            } else if matches!(self.state(nearest).wait, Wait::Candidate(other) if other != record.order) {
                break Wait::Candidate(records[nearest].order);
            } else {
                self.set_wait(nearest, &records[nearest], Wait::Nothing);
                path.push(nearest);
            }
        };
        while let Some(slot) = path.pop() {
            self.set_wait(slot, &records[slot], wait);
            wait = Wait::Candidate(records[slot].order);
        }
    }

    fn finish_and_wake<R: ChainRecord, S: ChainSink<R>>(
        &mut self,
        slot: Slot,
        woken: &mut VecDeque<Slot>,
        context: &mut Context<'_, R, S>,
    ) {
        self.finish(slot, context);
        let order = context.records[slot].order;
        while let Some((_, &waiter)) = self.waiters.range((order, 0)..=(order, u64::MAX)).next() {
            self.set_wait(waiter, &context.records[waiter], Wait::Nothing);
            woken.push_back(waiter);
        }
    }
}
