//! One record, as the state machine takes it, holds it and shows it in a row.

use abreast_core::join::{Incoming, Record};
use abreast_core::reorder::Turn;
use abreast_core::{Side, prefetch};

use super::Entry;
use crate::kept::{Identity, Kept};
use crate::text::{Extent, SEPARATOR, display_key, same};

/// A record's rank is its side, its partition and its position, from the high bits down.
pub(super) const POSITION_BITS: u32 = 45;
const SIDE_BIT: u64 = 1 << 63;

/// The rank of a partition's first record. The caller numbers partitions, below 2¹⁸.
pub fn first_rank(side: Side, partition: usize) -> u64 {
    side.order(0, SIDE_BIT).0 | (partition as u64) << POSITION_BITS
}

/// The side of the record with this turn.
#[inline(always)]
pub fn side_of(turn: Turn) -> Side {
    if turn.rank & SIDE_BIT == 0 { Side::Left } else { Side::Right }
}

/// A record as a row shows it.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(super) text: &'a [u8],
    pub(super) partition: u32,
    pub(super) line: u64,
}

/// A record that is still in its run.
#[derive(Clone, Copy, Debug)]
pub struct Arriving<'a> {
    pub(super) bytes: &'a [u8],
    /// What was parsed of it.
    pub entry: &'a Entry,
}

impl Arriving<'_> {
    /// Starts loading its bytes.
    #[inline(always)]
    pub fn prefetch(self) {
        let Extent { start, end } = self.entry.text;
        for offset in [start, start + 63, end] {
            prefetch(self.bytes, offset as usize);
        }
    }

    #[inline(always)]
    pub(super) fn partition(self) -> u32 {
        ((self.entry.turn.rank & !SIDE_BIT) >> POSITION_BITS) as u32
    }
}

impl<const N: usize> Incoming<Held<N>> for Arriving<'_> {
    #[inline(always)]
    fn view(&self) -> View<'_> {
        View { text: self.entry.text.of(self.bytes), partition: self.partition(), line: self.entry.line }
    }

    #[inline(always)]
    fn has_key_of(&self, held: &Held<N>) -> bool {
        same(self.entry.key.of(self.bytes), held.key.of(&held.bytes))
    }

    #[inline(always)]
    fn identity(&mut self) -> Option<(u32, Identity)> {
        let hash = self.entry.id_hash()?;
        Some((hash, Kept::pair(self.bytes, self.entry.key, SEPARATOR, self.entry.id)))
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(Held<N>) -> T) -> T {
        let (Entry { text, key, line, .. }, partition) = (*self.entry, self.partition());
        Kept::record(
            self.bytes,
            text,
            key,
            #[inline(always)]
            move |bytes, key| put(Held { bytes, key, text_length: text.len() as u32, partition, line }),
        )
    }
}

/// A record on its own, held in place if it has up to `N` bytes. With the state machine's notes it
/// takes 64 more.
#[derive(Debug)]
pub struct Held<const N: usize> {
    pub(super) bytes: Kept<N>,
    pub(super) key: Extent,
    pub(super) text_length: u32,
    pub(super) partition: u32,
    pub(super) line: u64,
}

impl<const N: usize> Held<N> {
    /// The key, for people.
    pub fn key(&self) -> String {
        display_key(self.key.of(&self.bytes))
    }
}

impl<const N: usize> Record for Held<N> {
    type View<'a> = View<'a>;
    type Identity = Identity;

    #[inline(always)]
    fn view(&self) -> View<'_> {
        View { text: &self.bytes[..self.text_length as usize], partition: self.partition, line: self.line }
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.bytes.prefetch();
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }
}
