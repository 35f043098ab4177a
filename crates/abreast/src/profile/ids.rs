//! Counts repeated ids, and finds the records that a join would drop as repeats.

use std::collections::hash_map::Entry;

use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::display_key;
use foldhash::HashMap;

use super::findings::RepeatedIds;
use super::sample::{Bucket, NO_ID, Sample, by_key};
use crate::base::resources::Budget;
use crate::base::scheduler::fold_in_parallel;

/// How many ids whose records differ are listed as examples.
const MAX_EXAMPLES: usize = 5;

/// Clearing a table takes time in proportion to its capacity, so one that has grown beyond this is replaced instead.
const MAX_REUSED_CAPACITY: usize = 64;

/// Drops from a sorted bucket the records that repeat an id on their side and key. Returns the longest time between
/// the first record with an id and a repeat of it.
pub(super) fn drop_repeats(Bucket { records, keys }: &mut Bucket) -> Span {
    // The time of the current key's first record with each side and id.
    let mut first_times: HashMap<(Side, u64), Timestamp> = HashMap::default();
    let mut longest_gap = Span::ZERO;
    records.retain(|record| {
        if !record.continues_key {
            if first_times.capacity() > MAX_REUSED_CAPACITY {
                first_times = HashMap::default();
            } else {
                first_times.clear();
            }
        }
        let id_hash = keys.id_hash(record);
        if id_hash == NO_ID {
            return true;
        }
        match first_times.entry((record.side, id_hash)) {
            Entry::Vacant(entry) => {
                entry.insert(record.time);
                true
            }
            Entry::Occupied(first) => {
                longest_gap = longest_gap.max(record.time - *first.get());
                false
            }
        }
    });
    longest_gap
}

/// Counts each side's repeated ids, whatever their records' keys. `ids` is the sample by id.
pub(super) fn count_repeats(ids: &mut Sample, budget: &Budget) -> Sides<RepeatedIds> {
    let mut totals = Sides::<RepeatedIds>::default();
    for counts in fold_in_parallel(budget, "ids", ids.buckets.iter_mut(), Sides::default, count_in_bucket) {
        for (total, count) in totals.iter_mut().zip(counts) {
            total.merge(count);
        }
    }
    totals.map(|total| RepeatedIds {
        ids: ids.scale_up(total.ids),
        copies: ids.scale_up(total.copies),
        with_different_content: ids.scale_up(total.with_different_content),
        examples: total.examples,
    })
}

fn count_in_bucket(counts: &mut Sides<RepeatedIds>, bucket: &mut Bucket) {
    bucket.sort();
    // In the sample by id, a record's key is its id, and its time is the hash of its text.
    for records in by_key(&bucket.records).filter(|records| records.len() > 1) {
        for side in Side::BOTH {
            let mut of_side = records.iter().filter(|record| record.side == side);
            let Some(first) = of_side.next() else { continue };
            let copies = of_side.clone().count() as u64;
            if copies == 0 {
                continue;
            }
            let mut repeats = RepeatedIds { ids: 1, copies, ..RepeatedIds::default() };
            if of_side.any(|copy| copy.time != first.time) {
                repeats.with_different_content = 1;
                repeats.examples.push(display_key(bucket.keys.key(first)));
            }
            counts[side].merge(repeats);
        }
    }
}

impl RepeatedIds {
    fn merge(&mut self, other: RepeatedIds) {
        self.ids += other.ids;
        self.copies += other.copies;
        self.with_different_content += other.with_different_content;
        // Sorting makes the choice of examples independent of how threads shared the buckets.
        self.examples.extend(other.examples);
        self.examples.sort();
        self.examples.truncate(MAX_EXAMPLES);
    }
}
