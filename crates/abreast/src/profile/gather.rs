//! The one pass over the inputs: counts every record, follows the disorder, and fills the samples.

use std::collections::BTreeMap;

use abreast_core::join::Tally;
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::join::{Batch, Role};
use abreast_format::{Block, display_key, excerpt};

use super::disorder::{Disorder, Tracker};
use super::near_misses::loose_hash;
use super::sample::{Kept, Sample, fixed_hash};
use super::sweep::Taker;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::resources::ByteSize;
use crate::base::top_counter::TopCounter;
use crate::join::findings::warnings::all_rejected;
use crate::join::output::rejections::{RejectedBatch, Rejections};
use crate::join::plan::JoinPlan;
use crate::source::{FieldCheck, PartitionFormat};

/// One record in so many is counted under its key, to find the heavy keys that a sample leaves out.
pub(super) const COUNTED_EVERY: u64 = 64;

/// What the program and the blocks on their way through take, however small the budget is.
const PASSING_BYTES: usize = 20 << 20;

pub(super) struct Gathered {
    /// By key.
    pub records: Sample,
    /// By id, with the hash of each record's text in place of its time.
    pub ids: Sample,
    pub some_keys: Sides<TopCounter>,
    pub disorder: Sides<Disorder>,
    /// Only what was read, filtered and rejected.
    pub tally: Tally,
    pub rejections: Rejections,
    /// The size of the records that take part.
    pub text_bytes: Sides<u64>,
}

impl Gathered {
    /// How many records of a side take part.
    pub fn usable(&self, side: Side) -> u64 {
        let ledger = &self.tally.ledger[side];
        ledger.read - ledger.filtered - ledger.rejected
    }
}

pub(crate) struct Parsed {
    batch: Batch,
    /// For each entry, the hash by which its key is sampled.
    hashes: Vec<u64>,
    /// For each entry if the side has ids: the hashes of its id, or zero, and of its text.
    id_hashes: Vec<(u64, u64)>,
}

pub(crate) struct Gatherer<'a> {
    pub(super) plan: &'a JoinPlan,
    presence: Sides<FieldCheck>,
    trackers: BTreeMap<usize, Tracker>,
    gathered: Gathered,
}

pub(super) fn has_ids(plan: &JoinPlan, side: Side) -> bool {
    (0..plan.fields[side].names().len()).any(|field| plan.fields[side].role(field) == Role::Id)
}

impl<'a> Gatherer<'a> {
    pub(super) fn new(plan: &'a JoinPlan) -> Self {
        let any_ids = Side::BOTH.into_iter().any(|side| has_ids(plan, side));
        // A vector may have twice the room that it uses.
        let most_bytes = plan.budget.for_open().saturating_sub(PASSING_BYTES).max(plan.budget.memory / 4)
            / 2
            / (1 + usize::from(any_ids));
        let (some_keys, disorder, tally, rejections, text_bytes) = Default::default();
        let (records, ids) = (Sample::new(most_bytes, any_ids), Sample::new(most_bytes, false));
        let gathered = Gathered { records, ids, some_keys, disorder, tally, rejections, text_bytes };
        Gatherer {
            plan,
            presence: Sides::from_fn(|side| plan.presence(side)),
            trackers: BTreeMap::new(),
            gathered,
        }
    }

    /// Fails if the inputs have given nothing to go by.
    pub(super) fn finish(self) -> Result<Gathered> {
        let Gatherer { plan, presence, trackers, mut gathered } = self;
        presence.iter().try_for_each(|presence| presence.check(true))?;
        for (partition, tracker) in trackers {
            tracker.finish(&mut gathered.disorder[plan.partitions[partition].side]);
        }
        let passed = Sides::from_fn(|side| presence[side].passed());
        all_rejected(plan, &gathered.tally, passed, &gathered.rejections).map_or(Ok(()), Err)?;
        if gathered.records.len() == 0 && gathered.records.share() < 1.0 {
            let memory = ByteSize::of(plan.budget.memory);
            let heaviest =
                gathered.some_keys.iter().flat_map(|keys| keys.ranking().top).max_by_key(|&(_, count)| count);
            let named = heaviest
                .map(|(key, _)| format!(" such as '{}'", excerpt(key.as_bytes())))
                .unwrap_or_default();
            let problem = format!(
                "the records of a single key{named} outgrow --memory, which is {memory}; raise it, or add a field to --key"
            );
            return Err(Error::new(ErrorKind::Memory, problem));
        }
        Ok(gathered)
    }
}

pub(super) fn parse(plan: &JoinPlan, partition: usize, block: Block) -> Parsed {
    let (batch, mut scratch) = (plan.parse(partition, block), Vec::new());
    let hashes = batch.entries.iter().map(|entry| loose_hash(batch.key(entry), &mut scratch)).collect();
    let with_ids = batch.entries.iter().take(if has_ids(plan, plan.partitions[partition].side) {
        usize::MAX
    } else {
        0
    });
    let id_hash = |id: &[u8]| if id.is_empty() { 0 } else { fixed_hash(id).max(1) };
    let id_hashes =
        with_ids.map(|entry| (id_hash(batch.id(entry)), fixed_hash(batch.record(entry)))).collect();
    Parsed { batch, hashes, id_hashes }
}

impl Taker<Parsed> for Box<Gatherer<'_>> {
    fn check(
        &mut self,
        index: usize,
        Parsed { batch, .. }: &Parsed,
        formats: &[Option<PartitionFormat>],
    ) -> Result<()> {
        let (partitions, partition) = (&self.plan.partitions, &self.plan.partitions[index]);
        self.presence[partition.side].take_join_batch(partition, batch, partitions, formats)
    }

    fn take(&mut self, partition: usize, Parsed { batch, hashes, id_hashes }: Parsed) -> Result<()> {
        let Gatherer { plan, trackers, gathered, .. } = &mut **self;
        let side = plan.partitions[partition].side;
        if let Some(rejected) =
            RejectedBatch::new(&batch, &plan.fields[side], (partition, 0), Timestamp::START)
        {
            gathered.rejections.push(plan, rejected);
            gathered.rejections.discard_waiting();
        }
        let tracker = trackers.entry(partition).or_insert_with(|| Tracker::new(partition, &plan.rules));
        let mut usable = gathered.usable(side);
        for (nth, entry) in batch.entries.iter().enumerate() {
            let is_far_behind =
                tracker.take((entry.time, entry.line), entry.is_wanted(), &mut gathered.disorder[side]);
            if !entry.is_wanted() {
                continue;
            }
            let (key, (id, text)) = (batch.key(entry), id_hashes.get(nth).copied().unwrap_or_default());
            gathered.records.add(Kept::new(hashes[nth], entry.time, side, is_far_behind), key, id);
            if id != 0 {
                gathered.ids.add(
                    Kept::new(id, Timestamp::from_nanos(text as i64), side, false),
                    batch.id(entry),
                    0,
                );
            }
            // By a hash, since keys may well come in a cycle.
            if fixed_hash(usable).is_multiple_of(COUNTED_EVERY) {
                gathered.some_keys[side].add(&display_key(key), COUNTED_EVERY);
            }
            gathered.text_bytes[side] += batch.record(entry).len() as u64;
            usable += 1;
        }
        let newly_usable = usable - gathered.usable(side);
        let (ledger, rejected) = (&mut gathered.tally.ledger[side], batch.rejections.len() as u64);
        ledger.read += newly_usable + batch.filtered + rejected;
        ledger.filtered += batch.filtered;
        ledger.rejected += rejected;
        Ok(())
    }
}
