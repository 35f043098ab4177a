//! Sorts a batch by turn, in time linear in its size unless its times bunch up.

use crate::reorder::Turn;

/// Two passes of this many bits place an item among 2²² even steps of the batch's time range.
const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Below this many items, setting up the counts costs more than comparing.
const FEW: usize = 128;

/// The indexes of `turns` from lowest turn to highest; equal turns keep their order.
pub fn sorted_order(turns: &[Turn]) -> impl ExactSizeIterator<Item = usize> + use<> {
    assert!(u32::try_from(turns.len()).is_ok(), "a batch has fewer than 2^32 items");
    // An item is its step in the high half, and its index in the low.
    let mut items = if turns.len() < FEW { (0..turns.len() as u64).collect() } else { by_step(turns) };
    let turn = |item: &u64| {
        let Turn { at, rank } = turns[*item as u32 as usize];
        i128::from(at.as_nanos()) << 64 | i128::from(rank)
    };
    // Items of one step are in their first order, which is nearly always right.
    let mut next = 1;
    while let Some(wrong) = items
        .get(next - 1..)
        .and_then(|rest| rest.windows(2).position(|pair| turn(&pair[0]) > turn(&pair[1])))
    {
        let (before, after) = items.split_at(next + wrong);
        let is_same_step = |item: &&u64| *item >> 32 == after[0] >> 32;
        let start = before.len() - before.iter().rev().take_while(is_same_step).count();
        next = before.len() + after.iter().take_while(is_same_step).count();
        items[start..next].sort_by_key(turn);
    }
    items.into_iter().map(|item| item as u32 as usize)
}

fn by_step(turns: &[Turn]) -> Vec<u64> {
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
    let mut placed = vec![0; items.len()];
    for (pass, starts) in starts.iter_mut().enumerate() {
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &item in &items {
            let start = &mut starts[digit(item, pass)];
            placed[*start as usize] = item;
            *start += 1;
        }
        std::mem::swap(&mut items, &mut placed);
    }
    items
}
