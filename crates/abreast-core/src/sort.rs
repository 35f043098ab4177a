//! Sorts a batch by [`Turn`].
//!
//! The batch's time range is cut into buckets of equal width, and a radix sort orders the items by bucket.
//! Only a bucket that is still out of order gets a comparison sort. So the cost is linear in the size of the
//! batch, unless many of its times fall close together.

use crate::reorder::Turn;

/// The bits that one pass of the radix sort handles. Two passes sort by 2²² buckets.
const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Below this many items, setting up the radix sort's counts costs more than a comparison sort.
const MIN_ITEMS_FOR_RADIX_SORT: usize = 128;

/// The indexes of `turns` from lowest turn to highest; equal turns keep their order.
pub fn sorted_order(turns: &[Turn]) -> impl ExactSizeIterator<Item = usize> + use<> {
    assert!(u32::try_from(turns.len()).is_ok(), "a batch has fewer than 2^32 items");
    // An item has its bucket in the high 32 bits, and its index into `turns` in the low 32 bits.
    let mut items = if turns.len() < MIN_ITEMS_FOR_RADIX_SORT {
        (0..turns.len() as u64).collect()
    } else {
        radix_sort_by_bucket(turns)
    };
    let turn = |item: &u64| {
        let Turn { at, rank } = turns[*item as u32 as usize];
        i128::from(at.as_nanos()) << 64 | i128::from(rank)
    };
    // The items of a bucket are still in input order, which is nearly always sorted. Find each pair of
    // neighbours that is out of order, and sort the bucket that holds it.
    let mut next = 1;
    while let Some(inversion) = items
        .get(next - 1..)
        .and_then(|rest| rest.windows(2).position(|pair| turn(&pair[0]) > turn(&pair[1])))
    {
        let (before, after) = items.split_at(next + inversion);
        let is_same_bucket = |item: &&u64| *item >> 32 == after[0] >> 32;
        let start = before.len() - before.iter().rev().take_while(is_same_bucket).count();
        next = before.len() + after.iter().take_while(is_same_bucket).count();
        items[start..next].sort_by_key(turn);
    }
    items.into_iter().map(|item| item as u32 as usize)
}

/// Makes an item for each turn, and sorts the items by bucket. The sort is stable.
fn radix_sort_by_bucket(turns: &[Turn]) -> Vec<u64> {
    let times = || turns.iter().map(|turn| turn.at.as_nanos());
    let (first, last) = times().fold((i64::MAX, i64::MIN), |(first, last), at| (first.min(at), last.max(at)));
    let shift = (u64::BITS - last.abs_diff(first).leading_zeros()).saturating_sub(2 * DIGIT_BITS);
    let digit = |item: u64, pass: usize| (item >> (32 + pass as u32 * DIGIT_BITS)) as usize % DIGITS;
    let mut items: Vec<u64> =
        times().zip(0..).map(|(at, index)| (at.wrapping_sub(first) as u64 >> shift) << 32 | index).collect();
    let mut starts = [[0_u32; DIGITS]; 2];
    for &item in &items {
        starts[0][digit(item, 0)] += 1;
        starts[1][digit(item, 1)] += 1;
    }
    let mut sorted = vec![0; items.len()];
    for (pass, starts) in starts.iter_mut().enumerate() {
        // Turn the count of each digit into the index at which that digit's items start.
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &item in &items {
            let start = &mut starts[digit(item, pass)];
            sorted[*start as usize] = item;
            *start += 1;
        }
        std::mem::swap(&mut items, &mut sorted);
    }
    items
}
