//! Bytes copied out of a block, so that one waiting record does not hold a whole block in memory.

use std::ops::Deref;

use abreast_core::{Side, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Hasher;
use crate::text::{Extent, SEPARATOR};

/// Up to `N` bytes in place, and more than that on the heap.
#[derive(Clone, Debug)]
pub struct Kept<const N: usize>(Place<N>);

#[derive(Clone, Debug)]
enum Place<const N: usize> {
    Inline { len: u8, bytes: Words<N> },
    Heap(Box<[u8]>),
}

/// Aligned, so that it is moved in whole words that a later read can be served from.
#[derive(Clone, Debug)]
#[repr(align(8))]
struct Words<const N: usize>([u8; N]);

/// What an allocator adds to each allocation, roughly.
const ALLOCATION_OVERHEAD: usize = 16;

impl<const N: usize> Kept<N> {
    pub(crate) fn copy(block: &[u8], extent: Extent) -> Self {
        Self::concat(&[extent.of(block)])
    }

    /// Two stretches with a byte between them.
    #[inline(always)]
    pub(crate) fn pair(block: &[u8], first: Extent, between: u8, second: Extent) -> Self {
        const SHORT: usize = 23;
        let short = |part: Extent| {
            block[part.start as usize..].first_chunk::<SHORT>().filter(|_| part.len() <= SHORT)
        };
        let (Some(head), Some(tail), true) = (short(first), short(second), 2 * SHORT < N) else {
            return Self::concat(&[first.of(block), &[between], second.of(block)]);
        };
        let mut bytes = [0; N];
        bytes[..SHORT].copy_from_slice(head);
        bytes[first.len()] = between;
        bytes[first.len() + 1..][..SHORT].copy_from_slice(tail);
        Kept(Place::Inline { len: (first.len() + 1 + second.len()) as u8, bytes: Words(bytes) })
    }

    /// Starts loading what it points to.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Place::Heap(bytes) = &self.0 {
            [0, 64, bytes.len()].into_iter().for_each(|offset| abreast_core::prefetch(&bytes[..], offset));
        }
    }

    #[inline(never)]
    pub(crate) fn concat(parts: &[&[u8]]) -> Self {
        if parts.iter().map(|part| part.len()).sum::<usize>() > N {
            return Kept(Place::Heap(parts.concat().into()));
        }
        let (mut bytes, mut len) = ([0; N], 0);
        for part in parts {
            bytes[len..len + part.len()].copy_from_slice(part);
            len += part.len();
        }
        Kept(Place::Inline { len: len as u8, bytes: Words(bytes) })
    }

    /// Hands `put` a record's text, followed by `part` unless that is inside it; and where `part` is in
    /// that copy. Handing it over lets the common case be built where it will stay.
    #[inline(always)]
    pub(crate) fn record<T>(
        block: &[u8],
        text: Extent,
        part: Extent,
        put: impl FnOnce(Self, Extent) -> T,
    ) -> T {
        match Self::short_record(block, text, part) {
            Some((kept, part)) => put(kept, part),
            None => Self::other_record(block, text, part, put),
        }
    }

    /// The common case of [`record`](Self::record).
    #[inline(always)]
    pub(crate) fn short_record(block: &[u8], text: Extent, part: Extent) -> Option<(Self, Extent)> {
        if text.len() > N || part.start < text.start || part.end > text.end {
            return None;
        }
        // A copy of fixed size is a few moves, where one of varying size is a call.
        let bytes = *block.get(text.start as usize..text.start as usize + N)?.first_chunk()?;
        Some((Kept(Place::Inline { len: text.len() as u8, bytes: Words(bytes) }), part.moved(text.start, 0)))
    }

    #[inline(never)]
    fn other_record<T>(block: &[u8], text: Extent, part: Extent, put: impl FnOnce(Self, Extent) -> T) -> T {
        match text.contains(part) {
            true if text.len() > N => {
                put(Kept(Place::Heap(text.of(block).into())), part.moved(text.start, 0))
            }
            true => put(Self::copy(block, text), part.moved(text.start, 0)),
            false => put(Self::concat(&[text.of(block), part.of(block)]), part.moved(part.start, text.len())),
        }
    }

    /// The memory that it points to.
    #[inline(always)]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Place::Inline { .. } => 0,
            Place::Heap(bytes) => bytes.len() + ALLOCATION_OVERHEAD,
        }
    }
}

impl<const N: usize> Deref for Kept<N> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Place::Inline { len, bytes } => &bytes.0[..usize::from(*len)],
            Place::Heap(bytes) => bytes,
        }
    }
}

impl<const N: usize> PartialEq for Kept<N> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

/// A key and an id, with a separator between them.
pub type Identity = Kept<48>;

impl abreast_core::Identity for Identity {
    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        Kept::heap_bytes(self)
    }
}

/// A remembered id, as a checkpoint has it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StoredId<'a> {
    /// The last instant of a join, or position of a diff, at which it is remembered.
    pub through: Timestamp,
    /// Its side.
    pub side: Side,
    /// Its key and itself, with a separator between them.
    #[serde(with = "serde_bytes")]
    pub identity: &'a [u8],
}

impl StoredId<'_> {
    /// The hash of its key, its own hash, and itself. `hash_key` is the job's way to hash a key.
    pub fn restore(
        &self,
        key_fields: usize,
        hasher: &Hasher,
        hash_key: impl Fn(&[u8]) -> u32,
    ) -> (u32, u32, Identity) {
        let end =
            memchr::memchr_iter(SEPARATOR, self.identity).nth(key_fields.saturating_sub(1)).unwrap_or(0);
        let (key_hash, id) =
            (hash_key(&self.identity[..end]), self.identity.get(end + 1..).unwrap_or_default());
        (key_hash, hasher.hash_identity(key_hash, id), Kept::concat(&[self.identity]))
    }
}
