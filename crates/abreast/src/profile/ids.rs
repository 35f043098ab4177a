//! Repeated ids: how many there are, and which records a join would drop for them.

use abreast_core::{Side, Span, Timestamp};
use abreast_format::display_key;
use foldhash::HashMap;

use super::findings::RepeatedIds;
use super::sample::{Bucket, Sample, by_key};
use crate::base::resources::Budget;
use crate::base::scheduler::fold_in_parallel;

const EXAMPLES: usize = 5;

/// Drops from a sorted bucket the records that repeat an id on their side and key. Returns how long after
/// the first the latest of them came.
pub(super) fn drop_repeats(Bucket { records, texts }: &mut Bucket) -> Span {
    let (mut firsts, mut longest) = (HashMap::<(Side, u64), Timestamp>::default(), Span::ZERO);
    records.retain(|record| {
        if !record.continues_key {
            // A table that was once large would be slow to empty ever after.
            if firsts.capacity() > 64 { firsts = HashMap::default() } else { firsts.clear() }
        }
        let (id, known) = (texts.id(record), firsts.len());
        if id != 0 {
            longest = longest.max(record.time - *firsts.entry((record.side, id)).or_insert(record.time));
        }
        id == 0 || firsts.len() > known
    });
    longest
}

/// The repeats of each side, whatever their keys.
pub(super) fn count_repeats(ids: &mut Sample, budget: &Budget) -> [RepeatedIds; 2] {
    let add = |sums: &mut [RepeatedIds; 2], bucket: &mut Bucket| {
        bucket.sort();
        for records in by_key(&bucket.records).filter(|records| records.len() > 1) {
            for (side, sum) in Side::BOTH.into_iter().zip(&mut *sums) {
                let mut of_side = records.iter().filter(|record| record.side == side);
                let (Some(first), copies @ 1..) = (of_side.next(), of_side.clone().count() as u64) else {
                    continue;
                };
                let differs = of_side.any(|copy| copy.time != first.time);
                let examples = Vec::from_iter(differs.then(|| display_key(bucket.texts.key(first))));
                sum.add(RepeatedIds { ids: 1, copies, with_different_content: differs.into(), examples });
            }
        }
    };
    let mut totals = <[RepeatedIds; 2]>::default();
    for sums in fold_in_parallel(budget, "ids", ids.buckets.iter_mut(), Default::default, add) {
        totals.iter_mut().zip(sums).for_each(|(total, sum)| total.add(sum));
    }
    totals.map(|total| RepeatedIds {
        ids: ids.scaled(total.ids),
        copies: ids.scaled(total.copies),
        with_different_content: ids.scaled(total.with_different_content),
        ..total
    })
}

impl RepeatedIds {
    fn add(&mut self, other: RepeatedIds) {
        self.ids += other.ids;
        self.copies += other.copies;
        self.with_different_content += other.with_different_content;
        self.examples.extend(other.examples);
        self.examples.sort();
        self.examples.truncate(EXAMPLES);
    }
}
