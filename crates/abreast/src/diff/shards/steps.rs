//! The inner loop of a diff, which pushes up to 64 steps of a round into a shard's state machine.

use std::ops::ControlFlow;

use abreast_core::diff::{Arrival, RecordRole, bits, side_of};
use abreast_core::{Side, Sides};
use abreast_format::DigestedIdentity;
use abreast_format::diff::{BatchCursor, DiffEntry, GROUP_SIZE, RecordGroup};

use super::shard::{Finding, RoundOutcome, ShardAuditor, ShardMachine, ShardReplicaCheck};
use crate::diff::plan::{DiffPlan, has_ids};

/// Up to 64 consecutive steps of a round, numbered from 0. A set of steps is a bit mask.
///
/// Each method that pushes the steps returns `Break` if the shard has found a proof, which ends its round.
#[derive(Clone, Copy)]
pub(super) struct StepGroup<'a> {
    pub plan: &'a DiffPlan,
    pub shard_number: usize,
    /// Each side's records in the whole round.
    pub cursors: &'a Sides<BatchCursor<'a>>,
    /// Each side's records in this group.
    pub records: &'a Sides<RecordGroup<'a>>,
    /// How many records of each side come before this group in the round.
    pub first_record: usize,
    /// The steps that have a record, whichever shard its key belongs to.
    pub all_steps: u64,
}

impl StepGroup<'_> {
    /// The steps whose keys belong to this shard.
    #[inline(always)]
    fn own_steps(self) -> u64 {
        if self.plan.budget.shards == 1 {
            return self.all_steps;
        }
        // A side has every other step, so each of its records moves the mask by two bits.
        let shift_in = |steps: u64, entry: &DiffEntry| {
            steps << 2 | u64::from(self.plan.budget.shard_of(entry.key_hash) == self.shard_number)
        };
        let of_side = |side: Side| self.records[side].entries.iter().rev().fold(0, shift_in) << side as u64;
        self.all_steps & (of_side(Side::Left) | of_side(Side::Right))
    }

    /// The number that a step of this group has in the whole round.
    #[inline(always)]
    fn step_in_round(self, step: usize) -> u64 {
        (2 * self.first_record + step) as u64
    }

    /// How many records of a step's side come before the step's own in the whole round.
    #[inline(always)]
    fn index_in_round(self, step: usize) -> usize {
        self.first_record + step / 2
    }

    #[inline(always)]
    pub fn push_to_machine(self, machine: &mut ShardMachine, outcome: &mut RoundOutcome) -> ControlFlow<()> {
        let records = self.records;
        let record_at = move |step: usize| records[side_of(step)].record(step / 2);
        let rises = &mut outcome.lag_changes[self.first_record / GROUP_SIZE].rises;
        match machine.push_steps(self.own_steps(), record_at, rises) {
            Ok(()) => ControlFlow::Continue(()),
            Err((step, proof)) => {
                outcome.events.findings.push(Finding { step: self.step_in_round(step), difference: *proof });
                ControlFlow::Break(())
            }
        }
    }

    /// Pushes records that have no markers.
    #[inline(never)]
    pub fn push_to_auditor(self, auditor: &mut ShardAuditor, outcome: &mut RoundOutcome) -> ControlFlow<()> {
        let records = self.records;
        let record_at = move |step: usize| records[side_of(step)].record(step / 2);
        let steps = self.own_steps();
        let duplicates = if has_ids(&self.plan.job) { self.set_aside_duplicates(auditor, steps) } else { 0 };
        let mut changes =
            auditor.push_steps((self.step_in_round(0), steps & !duplicates), record_at, &self.plan.comparer);
        changes.level |= duplicates;
        outcome.lag_changes[self.first_record / GROUP_SIZE] = changes;
        if auditor.has_proof() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Returns the steps that are duplicates.
    #[inline(never)]
    fn set_aside_duplicates(self, auditor: &mut ShardAuditor, steps: u64) -> u64 {
        self.prefetch_identities(auditor, steps);
        auditor.set_aside_duplicates(
            (self.step_in_round(0), steps),
            #[inline(always)]
            |step| {
                let cursor = &self.cursors[side_of(step)];
                let index = self.index_in_round(step);
                let hash = cursor.identity_hash(index).filter(|_| cursor.has_id(index))?;
                Some((cursor.position + index as u64, hash))
            },
            #[inline(always)]
            |step, digested| {
                let cursor = &self.cursors[side_of(step)];
                cursor.write_identity(self.index_in_round(step), &mut digested.identity);
                digested.digest = cursor.content_digest(self.index_in_round(step));
            },
        )
    }

    #[inline(always)]
    fn prefetch_identities(self, auditor: &ShardAuditor, steps: u64) {
        for step in bits(steps) {
            if let Some(hash) = self.cursors[side_of(step)].identity_hash(self.index_in_round(step)) {
                auditor.prefetch_identity(side_of(step), hash);
            }
        }
    }

    #[inline(always)]
    fn is_marked(self, step: usize) -> bool {
        self.cursors[side_of(step)].is_marked(self.index_in_round(step))
    }

    #[inline(always)]
    fn arrival(self, step: usize, role_if_marked: RecordRole) -> Arrival<DigestedIdentity> {
        let side = side_of(step);
        let (cursor, index) = (&self.cursors[side], self.index_in_round(step));
        let with_digest =
            |(hash, identity)| (hash, DigestedIdentity { identity, digest: cursor.content_digest(index) });
        Arrival {
            side,
            mark: if self.is_marked(step) { role_if_marked } else { RecordRole::None },
            identity: cursor.identity(index).map(with_digest),
        }
    }

    /// No record is a proof here, since only time can make a change overdue.
    #[inline(never)]
    pub fn push_to_replica_check(
        self,
        check: &mut ShardReplicaCheck,
        outcome: &mut RoundOutcome,
    ) -> ControlFlow<()> {
        for step in bits(self.own_steps()) {
            let records = &self.records[side_of(step)];
            check.push(
                (self.step_in_round(step), &mut outcome.lag_changes[self.first_record / GROUP_SIZE]),
                self.arrival(step, RecordRole::Deletion),
                records.record(step / 2),
                records.held(step / 2),
                &self.plan.comparer,
            );
        }
        ControlFlow::Continue(())
    }

    /// Pushes records that may be marked as a barrier or a deletion, and may have an id.
    #[inline(never)]
    pub fn push_one_by_one(self, auditor: &mut ShardAuditor, outcome: &mut RoundOutcome) -> ControlFlow<()> {
        let mut steps = self.own_steps();
        self.prefetch_identities(auditor, steps);
        // Every shard has to stop at a barrier, whichever shard the barrier's key belongs to.
        let has_barriers = self.plan.job.has_barriers();
        if has_barriers {
            for step in bits(self.all_steps) {
                steps |= u64::from(self.is_marked(step)) << step;
            }
        }
        // A job cannot have both barriers and deletions. Only the first shard compares and counts the barriers.
        let role_if_marked = match (has_barriers, self.shard_number) {
            (false, _) => RecordRole::Deletion,
            (true, 0) => RecordRole::Barrier,
            (true, _) => RecordRole::OthersBarrier,
        };
        for step in bits(steps) {
            let side = side_of(step);
            let lag_changes = &mut outcome.lag_changes[self.first_record / GROUP_SIZE];
            auditor.push(
                (self.step_in_round(step), lag_changes),
                self.arrival(step, role_if_marked),
                self.records[side].record(step / 2),
                self.records[side].held(step / 2),
                &self.plan.comparer,
            );
            if auditor.has_proof() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }
}
