//! Runs one shard's state machine over that shard's records of a round.

use std::ops::AddAssign;

use abreast_core::join::{Arrival, Handle, Machine, Rules, Saved, Tally};
use abreast_core::{Side, prefetch};
use abreast_format::join::{
    HeldJoinRecord, IncomingJoinRecord, JoinEntry, SortedRun, StoredJoinRecord, side_of,
};
use abreast_format::{Identity, StoredId};

use super::round::{Round, RoundRecord};
use crate::join::output::row_batch::RowBatchWriter;

// What a record needs is loaded into the cache in four steps, each of which reads what the one before has
// loaded. These constants say how many records ahead of the current one each step works.

/// The first step loads the record's entry.
const ENTRY_LOOKAHEAD: usize = 32;
/// The second step loads the record's bytes and its hash buckets.
const BUCKET_LOOKAHEAD: usize = 22;
/// The third step loads the record's likely partner.
const PARTNER_LOOKAHEAD: usize = 12;
/// The fourth step loads the heap memory that the likely partner points to.
const PARTNER_HEAP_LOOKAHEAD: usize = 6;

/// How many records are looked up in the round's slices at a time.
const RECORDS_PER_LOOKUP: usize = 512;

/// How many open records and remembered ids a state machine holds, and in how much memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryUsage {
    pub records: usize,
    pub record_bytes: usize,
    pub ids: usize,
    pub id_bytes: usize,
}

impl AddAssign for MemoryUsage {
    fn add_assign(&mut self, other: MemoryUsage) {
        self.records += other.records;
        self.record_bytes += other.record_bytes;
        self.ids += other.ids;
        self.id_bytes += other.id_bytes;
    }
}

/// A join's [`Machine`], whatever the size of its slots. The undocumented methods serve checkpoints, and are
/// those of `Machine`.
pub(crate) trait ShardMachine: Send {
    /// Goes on with a shard's records of a round, of which `processed` have taken effect already. Returns true
    /// if it has finished the round, and false if it has paused because the writer's batch is full.
    fn process(
        &mut self,
        round: &Round,
        shard: usize,
        processed: &mut usize,
        writer: &mut RowBatchWriter,
    ) -> bool;

    /// The totals of the records that this machine has taken.
    fn tally(&self) -> &Tally;

    /// What the machine holds now.
    fn memory_usage(&self) -> MemoryUsage;

    /// Each key, with how many of its records can still pair. A key is listed once for each side.
    fn keys(&self) -> Box<dyn Iterator<Item = (String, usize)> + '_>;

    fn handles(&self) -> Box<dyn Iterator<Item = Handle> + '_>;

    fn prefetch_saved(&self, handle: Handle);

    fn saved(&self, handle: Handle) -> Saved<StoredJoinRecord<'_>>;

    fn restore(&mut self, saved: Saved<StoredJoinRecord<'_>>, key_hash: u32);

    fn ids(&self) -> Box<dyn Iterator<Item = StoredId<'_>> + '_>;

    fn restore_id(&mut self, id: &StoredId<'_>, hash: u32, identity: Identity);
}

/// Creates a state machine whose slots fit records of about this length. A record that does not fit its slot
/// costs an allocation and one more cache miss.
pub(crate) fn new_machine(rules: &Rules, record_bytes: usize) -> Box<dyn ShardMachine> {
    match record_bytes {
        65..=128 => Box::new(Machine::<HeldJoinRecord<128>>::new(rules)),
        _ => Box::new(Machine::<HeldJoinRecord<64>>::new(rules)),
    }
}

impl<const N: usize> ShardMachine for Machine<HeldJoinRecord<N>> {
    fn process(
        &mut self,
        round: &Round,
        shard: usize,
        processed: &mut usize,
        writer: &mut RowBatchWriter,
    ) -> bool {
        let records = &round.records_by_shard[shard][..];
        let slices: Vec<(&SortedRun, &[JoinEntry])> =
            round.slices.iter().map(|slice| (&*slice.run, slice.items())).collect();
        let look_up = |record: &RoundRecord| {
            let (run, entries) = slices[record.place.slice as usize];
            run.record(&entries[record.place.item as usize])
        };
        if let Some(input_end) = round.input_end {
            self.set_input_end(input_end);
        }
        let mut incoming = Vec::new();
        for group in records[*processed..].chunks(RECORDS_PER_LOOKUP) {
            // The last record is repeated at the end, so that looking ahead needs no bounds check.
            let padded = records[*processed..].iter().chain(std::iter::repeat(&records[records.len() - 1]));
            incoming.clear();
            incoming.extend(padded.take(group.len() + ENTRY_LOOKAHEAD).map(look_up));
            // Each window starts at the record that takes effect now.
            for (window, record) in incoming.windows(ENTRY_LOOKAHEAD + 1).zip(group) {
                prefetch_upcoming(self, window);
                let JoinEntry { turn, time, key_hash, .. } = *window[0].entry;
                if writer.is_batch_full() || !self.report_before(turn.at, writer) {
                    return false;
                }
                let order = round.first_order + u64::from(record.index);
                let arrival = Arrival { side: side_of(turn), time, at: turn.at, order, key_hash };
                self.take(arrival, window[0], writer);
                *processed += 1;
            }
        }
        self.forget_ids_before(round.end.at);
        let is_finished = self.report_before(round.end.at, writer);
        *processed = if is_finished { 0 } else { records.len() };
        is_finished
    }

    fn tally(&self) -> &Tally {
        Machine::tally(self)
    }

    fn memory_usage(&self) -> MemoryUsage {
        let (records, ids) = self.held();
        let (record_bytes, id_bytes) = self.held_bytes();
        MemoryUsage { records, record_bytes, ids, id_bytes }
    }

    fn keys(&self) -> Box<dyn Iterator<Item = (String, usize)> + '_> {
        Box::new(Machine::keys(self).map(|(record, count)| (record.key(), count)))
    }

    fn handles(&self) -> Box<dyn Iterator<Item = Handle> + '_> {
        Box::new(Machine::handles(self))
    }

    fn prefetch_saved(&self, handle: Handle) {
        Machine::prefetch_saved(self, handle);
    }

    fn saved(&self, handle: Handle) -> Saved<StoredJoinRecord<'_>> {
        Machine::saved(self, handle, HeldJoinRecord::stored)
    }

    fn restore(&mut self, saved: Saved<StoredJoinRecord<'_>>, key_hash: u32) {
        Machine::restore(self, saved, key_hash);
    }

    fn ids(&self) -> Box<dyn Iterator<Item = StoredId<'_>> + '_> {
        let ids_of_side = |side| {
            Machine::ids(self, side).map(move |(through, identity)| StoredId { through, side, identity })
        };
        Box::new(Side::BOTH.into_iter().flat_map(ids_of_side))
    }

    fn restore_id(&mut self, id: &StoredId<'_>, hash: u32, identity: Identity) {
        Machine::restore_id(self, id.side, hash, identity, id.through);
    }
}

/// Takes each of the four steps of prefetching, for the record of `window` that is due for that step.
#[inline(always)]
fn prefetch_upcoming<const N: usize>(
    machine: &Machine<HeldJoinRecord<N>>,
    window: &[IncomingJoinRecord<'_>],
) {
    // An entry may lie across two cache lines, so both of its ends are loaded.
    let entry = window[ENTRY_LOOKAHEAD].entry;
    prefetch(entry, 0);
    prefetch(entry, size_of::<JoinEntry>() - 1);

    let record = window[BUCKET_LOOKAHEAD];
    record.prefetch();
    machine.prefetch_buckets(side_of(record.entry.turn), record.entry.key_hash, record.entry.id_hash());

    let entry = window[PARTNER_LOOKAHEAD].entry;
    machine.prefetch_partner(side_of(entry.turn), entry.key_hash);

    let entry = window[PARTNER_HEAP_LOOKAHEAD].entry;
    machine.prefetch_partners_heap(side_of(entry.turn), entry.key_hash);
}
