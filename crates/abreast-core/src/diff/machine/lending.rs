//! Lets a machine work for an auditor, which takes several times as long over a record.
//!
//! At a mismatch the machine does not stop, but lends the key out with the records that wait on it.
//! The key's records then pass the machine by, until it is given back. A lane that is lent out has no
//! queue, and its surplus means nothing.

use super::{Admitted, Machine, STEPS, bits, keep, side_of};
use crate::Side;
use crate::diff::queues::Queue;
use crate::diff::{Incoming, IncomingKey, Record};

/// What has come of some steps, with a bit for each.
#[derive(Default)]
pub(in crate::diff) struct Played {
    pub waited: u64,
    pub matched: u64,
    /// Their keys are lent out, so they are still to be played.
    pub passed_by: u64,
}

/// A record of a key that is being lent out.
pub(in crate::diff) struct Lent<'a, K, H> {
    pub key: &'a K,
    pub hash: u32,
    pub side: Side,
    pub record: H,
}

impl<K, H: Record> Machine<K, H> {
    /// Like [`push_steps`](Self::push_steps), while neither feed has ended.
    #[inline(always)]
    pub(in crate::diff) fn push_steps_or_lend<I: IncomingKey<K> + Incoming<H>>(
        &mut self,
        steps: u64,
        record: impl Fn(usize) -> I + Copy,
        mut lend: impl FnMut(Lent<'_, K, H>),
    ) -> Played {
        let Admitted { ref lanes, waits } = self.admit(steps, record);
        let is_lent = |step: usize| self.lanes.all[lanes[step] as usize].state.queue.is_none();
        // A step that is not played has lane 0, which is there if any is lent out.
        let looked_at = (0..if self.lent > 0 { STEPS } else { 0 }).rev();
        let mut passed_by = steps & looked_at.fold(0, |lent, step| lent << 1 | u64::from(is_lent(step)));
        self.enqueue(steps & !passed_by & waits, lanes, record);
        let mut uncompared = steps & !passed_by & !waits;
        while let Some(unequal) = self.compare(uncompared, lanes, record) {
            let from_there = u64::MAX << unequal;
            let of_lane = bits(steps & from_there).filter(|&step| lanes[step] == lanes[unequal]);
            let of_lane = of_lane.fold(0, |of_lane, step| of_lane | 1 << step);
            // The later steps that waited are in the queue already, and will be played again.
            self.lend(
                lanes[unequal] as usize,
                side_of(unequal).other(),
                (of_lane & waits).count_ones(),
                &mut lend,
            );
            (passed_by, uncompared) = (passed_by | of_lane, uncompared & from_there & !of_lane);
        }
        self.count_surplus(steps & !passed_by);
        Played { waited: waits & !passed_by, matched: steps & !waits & !passed_by, passed_by }
    }

    /// Lends out a lane whose records are of one side, but for the newest `extra`, which are dropped.
    #[cold]
    fn lend(&mut self, lane: usize, side: Side, extra: u32, lend: &mut impl FnMut(Lent<'_, K, H>)) {
        let lane = &mut self.lanes.all[lane];
        let mut queue = std::mem::replace(&mut lane.state.queue, Queue::NONE);
        let mut to_lend = self.queues.len(queue) - extra as usize;
        self.surplus -= side.order(1, -1).0 * to_lend as i64;
        self.queues.with_room(0, |store| {
            while let Some(record) = store.pop(&mut queue) {
                self.heap_bytes -= record.heap_bytes();
                if to_lend > 0 {
                    lend(Lent { key: &lane.key, hash: lane.hash, side, record });
                    to_lend -= 1;
                }
            }
            store.close(queue);
        });
        self.lent += 1;
    }

    /// Lends out every key, for good.
    pub(in crate::diff) fn lend_all(mut self, mut lend: impl FnMut(Lent<'_, K, H>)) {
        for lane in 0..self.lanes.all.len() {
            let waiting = &self.lanes.all[lane].state;
            if waiting.len() > 0 {
                self.lend(lane, waiting.side(), 0, &mut lend);
            }
        }
    }

    /// Lends out a key that it has not seen.
    pub(in crate::diff) fn lend_unseen(&mut self, key: impl IncomingKey<K>) {
        let lane = self.lane_of(key);
        self.lend(lane, Side::Left, 0, &mut |_| {});
    }

    /// Takes a key back with the records that wait on it, unless it is back already.
    pub(in crate::diff) fn take_back(
        &mut self,
        key: impl IncomingKey<K>,
        side: Side,
        records: impl Iterator<Item = impl Incoming<H>>,
    ) {
        let lane = self.lane_of(key);
        let waiting = &mut self.lanes.all[lane].state;
        if !waiting.queue.is_none() {
            return;
        }
        (waiting.queue, waiting.surplus) = (self.queues.with_room(1, |store| store.open()), 0);
        for record in records {
            waiting.admit(side);
            self.heap_bytes += self.queues.with_room(1, |store| keep(store, &mut waiting.queue, record));
        }
        self.surplus += i64::from(waiting.surplus);
        self.lent -= 1;
    }
}
