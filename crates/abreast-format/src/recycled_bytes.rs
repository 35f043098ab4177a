//! A byte string on the heap whose allocation is reused by the next string of about its length.
//!
//! Long records that wait are freed in no order. A general allocator then merges each with its free neighbours, and
//! splits them again for the next record, at the cost of several cache misses. That took a fifth of the time of a diff
//! of two shuffled tables.

use std::cell::RefCell;
use std::ops::Deref;

/// Allocations are rounded up to a multiple of this, which is what allocators round to anyway.
const SIZE_STEP: usize = 16;

/// A longer string is allocated and freed as usual.
const MAX_RECYCLED_BYTES: usize = 1 << 10;

/// With this many allocations of each size, a thread keeps at most 2 MiB.
const MAX_KEPT_OF_EACH_SIZE: usize = 64;

const SIZE_COUNT: usize = MAX_RECYCLED_BYTES / SIZE_STEP + 1;

thread_local! {
    /// The allocations that this thread has kept, by their size in steps.
    static KEPT: RefCell<[Vec<Box<[u8]>>; SIZE_COUNT]> = const { RefCell::new([const { Vec::new() }; SIZE_COUNT]) };
}

#[derive(Debug)]
pub(crate) struct RecycledBytes {
    allocation: Box<[u8]>,
    length: usize,
}

impl RecycledBytes {
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let steps = length.div_ceil(SIZE_STEP);
        // A thread that is ending no longer has its allocations.
        let kept = KEPT.try_with(|kept| kept.borrow_mut().get_mut(steps)?.pop()).ok().flatten();
        let mut bytes = kept.map_or_else(|| Vec::with_capacity(steps * SIZE_STEP), Vec::from);
        bytes.clear();
        for part in parts {
            bytes.extend_from_slice(part);
        }
        bytes.resize(steps * SIZE_STEP, 0);
        RecycledBytes { allocation: bytes.into(), length }
    }
}

impl Drop for RecycledBytes {
    fn drop(&mut self) {
        let allocation = std::mem::take(&mut self.allocation);
        _ = KEPT.try_with(|kept| {
            if let Some(of_size) = kept.borrow_mut().get_mut(allocation.len() / SIZE_STEP)
                && of_size.len() < MAX_KEPT_OF_EACH_SIZE
            {
                of_size.push(allocation);
            }
        });
    }
}

impl Clone for RecycledBytes {
    fn clone(&self) -> Self {
        Self::concat(&[self])
    }
}

impl Deref for RecycledBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.allocation[..self.length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_allocation_shows_only_its_new_bytes_and_few_are_kept() {
        let many = Vec::from_iter((0..2 * MAX_KEPT_OF_EACH_SIZE).map(|_| RecycledBytes::concat(&[&[7; 48]])));
        let addresses = Vec::from_iter(many.iter().map(|bytes| bytes.as_ptr()));
        drop(many);
        assert_eq!(KEPT.with_borrow(|kept| kept[3].len()), MAX_KEPT_OF_EACH_SIZE);
        let reused = RecycledBytes::concat(&[&[1; 30], &[2; 3]]);
        assert!(addresses.contains(&reused.as_ptr()));
        assert_eq!(*reused, *[&[1; 30][..], &[2; 3]].concat());
        assert_eq!(RecycledBytes::concat(&[&[3; 2 * MAX_RECYCLED_BYTES]]).len(), 2 * MAX_RECYCLED_BYTES);
    }
}
