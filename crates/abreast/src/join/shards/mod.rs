//! The stages that merge and match.
//!
//! The keys are split among shards, each with a state machine of its own. Each release of records is merged
//! into a *round*, which every shard then processes, taking only the records of its own keys.

pub(crate) mod machine;
mod round;

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::{Arrival, Rules, Tally};
use abreast_core::reorder::{Release, Turn};
use abreast_format::join::{OutputStyle, SortedRun};

use super::findings::mismatches::MismatchCounts;
use super::findings::observer::RowObserver;
use super::findings::warnings;
use super::output::RowEncoding;
use super::output::row_batch::{RowBatch, RowBatchWriter};
use super::plan::JoinPlan;
use crate::base::error::Result;
use crate::base::scheduler::{InOrder, Task};
use machine::{ShardMachine, new_machine};
use round::{Round, split_among_shards};

/// How many rounds may be unfinished at once, unless there are more shards than this. With more rounds, a
/// quick shard would only run further ahead of a slow one.
const MAX_ROUNDS: usize = 3;

struct Shard {
    /// The machine is made with the first round that has records, because their length decides its slot size.
    machine: Option<Box<dyn ShardMachine>>,
    writer: RowBatchWriter,
    /// How many of the shard's records in the current round have taken effect.
    processed_records: usize,
}

impl Shard {
    /// Goes on with a round as the shard with this number. Returns whether it has finished the round.
    fn process(&mut self, rules: &Rules, round: &Round, number: usize) -> bool {
        if let Some(slice) = round.slices.first() {
            self.machine.get_or_insert_with(|| new_machine(rules, slice.run.record_bytes()));
        }
        match &mut self.machine {
            Some(machine) => machine.process(round, number, &mut self.processed_records, &mut self.writer),
            None => true,
        }
    }
}

/// Keeps a shard between its tasks, and what must be known about the shard even while a task has it.
struct ShardSlot {
    /// `None` while a task has the shard.
    shard: Option<Box<Shard>>,
    /// The rounds that the shard has not finished, oldest first.
    rounds: VecDeque<Arc<Round>>,
    /// The shard will write no more rows before this turn.
    progress: Turn,
    /// The memory of the shard's open records and remembered ids.
    bytes: usize,
    open_records: usize,
    /// A copy of the machine's tally, which is kept up to date only if metrics are wanted.
    last_tally: Tally,
}

impl ShardSlot {
    fn new(plan: &JoinPlan) -> Self {
        let shard = Shard { machine: None, writer: RowBatchWriter::new(plan), processed_records: 0 };
        ShardSlot {
            shard: Some(Box::new(shard)),
            rounds: VecDeque::new(),
            progress: Arrival::turn(Timestamp::START, 0),
            bytes: 0,
            open_records: 0,
            last_tally: Tally::default(),
        }
    }

    /// Puts the shard into its slot, and notes how much it holds.
    fn put_back(&mut self, shard: Box<Shard>) {
        if let Some(machine) = &shard.machine {
            let usage = machine.memory_usage();
            self.bytes = usage.record_bytes + usage.id_bytes;
            self.open_records = usage.records;
        }
        self.shard = Some(shard);
    }

    fn copy_tally(&mut self) {
        if let Some(shard) = &self.shard
            && let Some(machine) = &shard.machine
        {
            self.last_tally.clone_from(machine.tally());
        }
    }

    fn machine(&self) -> Option<&dyn ShardMachine> {
        self.shard.as_ref()?.machine.as_deref()
    }
}

/// What a task that matches hands back.
struct MatchOutcome {
    shard: Box<Shard>,
    rows: Result<RowBatch>,
    /// The shard will write no more rows before this turn.
    progress: Turn,
    has_finished_round: bool,
}

/// Which shards may be given a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EligibleShards {
    All,
    /// Only the shards that are furthest behind, because the other shards' rows are waiting for theirs.
    Slowest,
}

pub(crate) struct Shards<'a> {
    plan: &'a JoinPlan,
    slots: Vec<ShardSlot>,
    merging: InOrder<Round>,
    /// The rows that the shards have written, until the pipeline passes them on.
    row_batches: Vec<RowBatch>,
    /// The number that the next record gets in the order of taking effect.
    pub next_order: u64,
    /// The counts that a checkpoint had.
    pub earlier_mismatches: MismatchCounts,
    /// How many rounds have had records, and not only moved the clock.
    pub rounds_with_records: u64,
}

impl<'a> Shards<'a> {
    pub fn new(plan: &'a JoinPlan) -> Self {
        Shards {
            plan,
            slots: (0..plan.budget.shards).map(|_| ShardSlot::new(plan)).collect(),
            merging: InOrder::default(),
            row_batches: Vec::new(),
            next_order: 0,
            earlier_mismatches: MismatchCounts::default(),
            rounds_with_records: 0,
        }
    }

    /// How many rounds are being merged, or have not been finished by every shard.
    fn unfinished_rounds(&self) -> usize {
        self.merging.len() + self.slots.iter().map(|slot| slot.rounds.len()).max().unwrap_or(0)
    }

    pub fn take_row_batches(&mut self) -> impl Iterator<Item = RowBatch> {
        self.row_batches.drain(..)
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished_rounds() == 0
    }

    /// Whether another round may be begun.
    pub fn has_room(&self) -> bool {
        self.unfinished_rounds() < MAX_ROUNDS.max(self.plan.budget.shards)
    }

    /// The turn before which no shard will write any more rows.
    pub fn progress(&self) -> Turn {
        self.slots.iter().map(|slot| slot.progress).min().expect("a budget has at least one shard")
    }

    /// The memory of all open records and remembered ids.
    pub fn bytes(&self) -> usize {
        self.slots.iter().map(|slot| slot.bytes).sum()
    }

    pub fn open_records(&self) -> usize {
        self.slots.iter().map(|slot| slot.open_records).sum()
    }

    /// The state machines of the shards that no task has at the moment.
    pub fn machines(&self) -> impl Iterator<Item = &dyn ShardMachine> {
        self.slots.iter().filter_map(ShardSlot::machine)
    }

    pub fn tally(&self) -> Tally {
        let mut total = Tally::default();
        for slot in &self.slots {
            total += slot.machine().map_or(&slot.last_tally, ShardMachine::tally);
        }
        total
    }

    /// The machine into which a key's records and ids are restored. If the key's shard has no machine yet, it
    /// gets one for records of about `record_bytes`.
    pub fn machine_to_restore(&mut self, key_hash: u32, record_bytes: usize) -> &mut dyn ShardMachine {
        let slot = &mut self.slots[self.plan.budget.shard_of(key_hash)];
        let shard = slot.shard.as_mut().expect("no task runs while a checkpoint is restored");
        &mut **shard.machine.get_or_insert_with(|| new_machine(&self.plan.rules, record_bytes))
    }

    /// Counts the restored records, once all have been restored. `clock` is the checkpoint's clock.
    pub fn finish_restoring(&mut self, clock: Timestamp) {
        for slot in &mut self.slots {
            let mut shard = slot.shard.take().expect("no task runs while a checkpoint is restored");
            let open_records = shard.machine.as_ref().map_or(0, |machine| machine.memory_usage().records);
            if let Some(observer) = &mut shard.writer.observer {
                observer.count_open(clock, open_records as i64);
            }
            slot.put_back(shard);
        }
    }

    /// How many pairs have disagreed in each field. No task must have a shard.
    pub fn mismatches(&self) -> MismatchCounts {
        let mut total = self.earlier_mismatches.clone();
        for shard in self.slots.iter().filter_map(|slot| slot.shard.as_ref()) {
            total.merge(&shard.writer.mismatches);
        }
        total
    }

    /// Takes what the shards have gathered for a report. They must have finished their last round.
    pub fn take_observers(&mut self) -> impl Iterator<Item = Box<RowObserver>> {
        self.slots.iter_mut().filter_map(|slot| slot.shard.as_mut()?.writer.observer.take())
    }

    /// Whether the open records have outgrown their memory. That becomes an error once no task has a shard,
    /// because the message describes what every shard holds.
    pub fn is_over_budget(&self) -> Result<bool> {
        let is_over = self.bytes() > self.plan.budget.memory_for_open_records();
        if is_over && self.slots.iter().all(|slot| slot.shard.is_some()) {
            return Err(warnings::out_of_memory(self.plan, &Vec::from_iter(self.machines())));
        }
        Ok(is_over)
    }

    /// The task that merges a release into a round. `input_end` is the latest time that the input reached, once
    /// the input has ended.
    pub fn merge_task(
        &mut self,
        release: Release<SortedRun>,
        input_end: Option<Timestamp>,
    ) -> Task<'a, Self> {
        let Release { slices, bound } = release;
        let first_order = self.next_order;
        self.next_order += slices.iter().map(|slice| slice.range.len() as u64).sum::<u64>();
        if !slices.is_empty() {
            self.rounds_with_records += 1;
        }
        let end = Arrival::turn(bound.at, self.next_order);
        let budget = &self.plan.budget;
        let ticket = self.merging.reserve();
        let make_round = move || {
            let records_by_shard = split_among_shards(&slices, budget);
            Round { slices, records_by_shard, first_order, end, input_end }
        };
        let queue_rounds = |shards: &mut Self, round| {
            shards.merging.fill(ticket, round);
            while let Some(round) = shards.merging.pop().map(Arc::new) {
                for slot in &mut shards.slots {
                    slot.rounds.push_back(Arc::clone(&round));
                }
            }
            Ok(())
        };
        Task::new("merge", make_round, queue_rounds)
    }

    /// The task in which one shard goes on with its oldest round. Of the `eligible` shards whose numbers
    /// `may_take` accepts, it chooses the one that is furthest behind.
    pub fn match_task(
        &mut self,
        encoding: &RowEncoding,
        style: OutputStyle,
        eligible: EligibleShards,
        may_take: impl Fn(usize) -> bool,
    ) -> Option<Task<'a, Self>> {
        let plan = self.plan;
        let least_progress = self.progress();
        let can_run = |&number: &usize| {
            let slot = &self.slots[number];
            let is_eligible = eligible == EligibleShards::All || slot.progress == least_progress;
            may_take(number) && slot.shard.is_some() && !slot.rounds.is_empty() && is_eligible
        };
        let number =
            (0..self.slots.len()).filter(can_run).min_by_key(|&number| self.slots[number].progress)?;
        let slot = &mut self.slots[number];
        let mut shard = slot.shard.take()?;
        let round = Arc::clone(&slot.rounds[0]);
        shard.writer.update_encoder(encoding, style);
        let process = move || {
            let has_finished_round = shard.process(&plan.rules, &round, number);
            let progress = if has_finished_round { round.end } else { shard.writer.last_turn().next() };
            let rows = shard.writer.take_batch(plan);
            MatchOutcome { shard, rows, progress, has_finished_round }
        };
        Some(Task::new("match", process, move |shards: &mut Self, outcome| {
            shards.finish_match(number, outcome)
        }))
    }

    fn finish_match(&mut self, number: usize, outcome: MatchOutcome) -> Result<()> {
        let slot = &mut self.slots[number];
        slot.progress = outcome.progress;
        slot.put_back(outcome.shard);
        if self.plan.budget.progress.wants_metrics() {
            slot.copy_tally();
        }
        if outcome.has_finished_round {
            slot.rounds.pop_front();
        }
        self.row_batches.push(outcome.rows?);
        Ok(())
    }
}
