//! One shard, and the slot that keeps it between its tasks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::chain::Handover;
use abreast_core::join::{Arrival, Rules, Tally};
use abreast_core::reorder::Turn;

use super::machine::{ChainedRecord, JoinChain, ShardMachine};
use super::round::Round;
use crate::join::evaluator::{EvaluatingSink, Evaluator};
use crate::join::output::RowEncoding;
use crate::join::output::row_batch::RowBatchWriter;
use crate::join::plan::JoinPlan;

pub(crate) struct Shard {
    /// A plain machine is made with the first round that has records, because their length decides its slot size.
    pub machine: Option<ShardMachine>,
    pub evaluator: Evaluator,
    pub writer: RowBatchWriter,
    /// How many of the shard's records in the current round have taken effect.
    processed_records: usize,
}

impl Shard {
    /// Must be called before each task.
    pub(super) fn update_encoding(&mut self, encoding: &RowEncoding) {
        if self.writer.update_encoder(encoding) {
            self.evaluator.origins = Arc::clone(encoding.encoder.origins());
        }
    }

    /// Goes on with a round as the shard with this number. Returns whether it has finished the round.
    pub(super) fn process(&mut self, rules: &Rules, round: &Round, number: usize) -> bool {
        if let Some(slice) = round.slices.first() {
            self.machine.get_or_insert_with(|| ShardMachine::plain(rules, slice.run.record_bytes()));
        }
        let sink = &mut EvaluatingSink { evaluator: &mut self.evaluator, output: &mut self.writer };
        self.machine
            .as_mut()
            .is_none_or(|machine| machine.process(round, number, &mut self.processed_records, sink))
    }

    /// The shard's chain and the sink for its rows, if it has a chain.
    pub fn chain(&mut self) -> Option<(&mut JoinChain, EvaluatingSink<'_, RowBatchWriter>)> {
        let Some(ShardMachine::Chain(chain)) = &mut self.machine else { return None };
        Some((chain, EvaluatingSink { evaluator: &mut self.evaluator, output: &mut self.writer }))
    }

    /// The records that the shard has left for the later rules.
    pub(super) fn take_handovers(&mut self) -> Vec<Handover<ChainedRecord>> {
        self.chain().map_or(Vec::new(), |(chain, _)| chain.take_handovers())
    }

    fn tally(&self) -> Tally {
        let mut tally = self.machine.as_ref().map(ShardMachine::tally).cloned().unwrap_or_default();
        tally.add_amounts(self.evaluator.accounts());
        tally
    }
}

/// Keeps a shard between its tasks, and what must be known about the shard even while a task has it.
pub(super) struct ShardSlot {
    /// `None` while a task has the shard.
    pub shard: Option<Box<Shard>>,
    /// The rounds that the shard has not finished, oldest first.
    pub rounds: VecDeque<Arc<Round>>,
    /// The shard will write no more rows before this turn.
    pub progress: Turn,
    /// The memory of the shard's open records and remembered ids.
    pub bytes: usize,
    pub open_records: usize,
    /// A copy of the shard's tally, which is kept up to date only if metrics are wanted.
    last_tally: Tally,
}

impl ShardSlot {
    /// Makes the slot of a shard that applies the rules with these indexes.
    pub fn new(plan: &JoinPlan, rules: Range<usize>) -> Self {
        let new_chain = || ShardMachine::Chain(Box::new(JoinChain::new(&plan.matching.chain, rules)));
        let shard = Shard {
            machine: plan.matching.needs_chain().then(new_chain),
            evaluator: Evaluator::new(plan),
            writer: RowBatchWriter::new(plan),
            processed_records: 0,
        };
        ShardSlot {
            last_tally: shard.tally(),
            shard: Some(Box::new(shard)),
            rounds: VecDeque::new(),
            progress: Arrival::turn(Timestamp::START, 0),
            bytes: 0,
            open_records: 0,
        }
    }

    /// Puts the shard into its slot, and notes how much it holds.
    pub fn put_back(&mut self, shard: Box<Shard>) {
        if let Some(machine) = &shard.machine {
            let usage = machine.memory_usage();
            self.bytes = usage.record_bytes + usage.id_bytes;
            self.open_records = usage.records;
        }
        self.shard = Some(shard);
    }

    pub fn copy_tally(&mut self) {
        self.last_tally = self.tally();
    }

    pub fn tally(&self) -> Tally {
        self.shard.as_ref().map_or_else(|| self.last_tally.clone(), |shard| shard.tally())
    }

    pub fn machine(&self) -> Option<&ShardMachine> {
        self.shard.as_ref()?.machine.as_ref()
    }
}
