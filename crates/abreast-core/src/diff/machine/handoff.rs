//! Lets a machine handle an auditor's keys while they are in step, because the auditor takes several times as
//! long for each record.
//!
//! At a mismatch the machine does not stop. It hands the key off to the auditor, with the records that wait
//! on it. From then on the machine leaves that key's records to the auditor, until the auditor gives the key
//! back. The entry of a key that is handed off has [`Queue::NONE`] as its queue, and its surplus is
//! meaningless.

use super::{ClassifiedSteps, Machine, STEPS, bits, enqueue_record, side_of, steps_of};
use crate::Side;
use crate::diff::queue_pool::Queue;
use crate::diff::{Incoming, IncomingKey, Record};

/// What the machine did with a batch of steps, as bit masks.
#[derive(Default)]
pub(in crate::diff) struct StepOutcomes {
    pub waited: u64,
    pub matched: u64,
    /// The steps whose keys are handed off. The auditor still has to process them.
    pub left_to_auditor: u64,
}

/// A waiting record of a key that is being handed off.
pub(in crate::diff) struct HandedOffRecord<'a, K, H> {
    pub key: &'a K,
    pub hash: u32,
    pub side: Side,
    pub record: H,
}

impl<K, H: Record> Machine<K, H> {
    /// Like [`push_steps`](Self::push_steps), but at a mismatch it hands the key off, passing the key's
    /// waiting records to `receive`. Neither feed may have ended.
    #[inline(always)]
    pub(in crate::diff) fn push_steps_or_hand_off<I: IncomingKey<K> + Incoming<H>>(
        &mut self,
        steps: u64,
        record: impl Fn(usize) -> I + Copy,
        mut receive: impl FnMut(HandedOffRecord<'_, K, H>),
    ) -> StepOutcomes {
        if self.are_equal_pairs(steps, record) {
            let waited = steps & steps_of(Side::Left);
            return StepOutcomes { waited, matched: steps & !waited, left_to_auditor: 0 };
        }
        let ClassifiedSteps { ref entry_numbers, waits } = self.classify(steps, record);
        let is_handed_off =
            |step: usize| self.keys.entries[entry_numbers[step] as usize].state.queue.is_none();
        // A step that is not in `steps` has entry number 0. That entry exists if any key is handed off.
        let steps_to_check = (0..if self.handed_off_keys > 0 { STEPS } else { 0 }).rev();
        let handed_off = steps_to_check.fold(0, |mask, step| mask << 1 | u64::from(is_handed_off(step)));
        let mut left_to_auditor = steps & handed_off;
        self.enqueue(steps & !left_to_auditor & waits, entry_numbers, record);
        let mut uncompared = steps & !left_to_auditor & !waits;
        while let Some(unequal) = self.compare(uncompared, entry_numbers, record) {
            let from_there = u64::MAX << unequal;
            let entry = entry_numbers[unequal];
            let steps_of_key = bits(steps & from_there)
                .filter(|&step| entry_numbers[step] == entry)
                .fold(0, |mask, step| mask | 1 << step);
            // The key's later records that had to wait are in its queue already. They are dropped from it,
            // because the auditor will process their steps.
            let enqueued_later = (steps_of_key & waits).count_ones();
            self.hand_off(entry as usize, side_of(unequal).other(), enqueued_later, &mut receive);
            left_to_auditor |= steps_of_key;
            uncompared &= from_there & !steps_of_key;
        }
        self.count_surplus(steps & !left_to_auditor);
        StepOutcomes {
            waited: waits & !left_to_auditor,
            matched: steps & !waits & !left_to_auditor,
            left_to_auditor,
        }
    }

    /// Hands off a key whose waiting records are of `side`. The last `newest_to_drop` records of its queue
    /// are dropped, and the others are passed to `receive`, oldest first.
    #[cold]
    fn hand_off(
        &mut self,
        entry: usize,
        side: Side,
        newest_to_drop: u32,
        receive: &mut impl FnMut(HandedOffRecord<'_, K, H>),
    ) {
        let entry = &mut self.keys.entries[entry];
        let mut queue = std::mem::replace(&mut entry.state.queue, Queue::NONE);
        let mut remaining = self.queues.len(queue) - newest_to_drop as usize;
        let sign = if side == Side::Left { 1 } else { -1 };
        self.surplus -= sign * remaining as i64;
        self.queues.with_free_slots(0, |pool| {
            while let Some(record) = pool.pop(&mut queue) {
                self.heap_bytes -= record.heap_bytes();
                if remaining > 0 {
                    receive(HandedOffRecord { key: &entry.key, hash: entry.hash, side, record });
                    remaining -= 1;
                }
            }
            pool.free_queue(queue);
        });
        self.handed_off_keys += 1;
    }

    /// Consumes the machine, and hands off every key that has waiting records.
    pub(in crate::diff) fn hand_off_all(mut self, mut receive: impl FnMut(HandedOffRecord<'_, K, H>)) {
        for entry in 0..self.keys.entries.len() {
            let key_queue = &self.keys.entries[entry].state;
            if key_queue.len() > 0 {
                self.hand_off(entry, key_queue.side(), 0, &mut receive);
            }
        }
    }

    /// Makes sure that a key on which no record waits here is handed off.
    pub(in crate::diff) fn hand_off_new_key(&mut self, key: impl IncomingKey<K>) {
        let entry = self.entry_number(key);
        if !self.keys.entries[entry].state.queue.is_none() {
            self.hand_off(entry, Side::Left, 0, &mut |_| {});
        }
    }

    pub(in crate::diff) fn handed_off_keys(&self) -> usize {
        self.handed_off_keys
    }

    /// Takes a key back from the auditor, with the records of `side` that wait on it. Does nothing if the key
    /// is not handed off.
    pub(in crate::diff) fn take_back(
        &mut self,
        key: impl IncomingKey<K>,
        side: Side,
        records: impl Iterator<Item = impl Incoming<H>>,
    ) {
        let entry = self.entry_number(key);
        let key_queue = &mut self.keys.entries[entry].state;
        if !key_queue.queue.is_none() {
            return;
        }
        key_queue.queue = self.queues.with_free_slots(1, |pool| pool.new_queue());
        key_queue.surplus = 0;
        for record in records {
            key_queue.count_record(side);
            self.heap_bytes +=
                self.queues.with_free_slots(1, |pool| enqueue_record(pool, &mut key_queue.queue, record));
        }
        self.surplus += i64::from(key_queue.surplus);
        self.handed_off_keys -= 1;
    }
}
