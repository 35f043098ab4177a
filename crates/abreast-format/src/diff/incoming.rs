//! Presents the records of a batch to the diff's state machines without copying them.
//!
//! A record is copied out of its batch only if it has to wait for its counterpart.

use abreast_core::diff::{Incoming, IncomingKey, STEPS};
use abreast_core::{ContentDigest, Side, Sides, prefetch};

use super::held::INLINE_BYTES;
use super::key::KeyInBatch;
use super::{Comparer, DiffBatch, DiffEntry, DiffKey, HeldDiffRecord};
use crate::byte_range::ByteRange;
use crate::compare::RecordRef;
use crate::identity::Identity;
use crate::small_bytes::SmallBytes;
use crate::text::{FIELD_SEPARATOR, bytes_equal};

/// The number of records of each side that the [`Machine`](abreast_core::diff::Machine) takes at once.
pub const GROUP_SIZE: usize = STEPS / 2;

/// The records of one batch from a given index on.
#[derive(Clone, Copy, Debug)]
pub struct BatchCursor<'a> {
    /// The batch that holds the records.
    pub batch: &'a DiffBatch,
    /// The index of the first record among the batch's entries.
    pub first: usize,
    /// The number of records of this side that came before the first.
    pub position: u64,
    /// The side that the records belong to.
    pub side: Side,
    /// The caller's number for the records' partition.
    pub partition: u32,
    /// Compares these records with held ones.
    pub comparer: &'a Comparer,
}

/// One side's records for one call of the machine. The fixed size avoids bounds checks.
#[derive(Clone, Copy, Debug)]
pub struct RecordGroup<'a> {
    /// The parsed records.
    pub entries: &'a [DiffEntry; GROUP_SIZE],
    bytes: &'a [u8],
    position: u64,
    first_line: u64,
    partition: u32,
    cursor: &'a BatchCursor<'a>,
}

impl BatchCursor<'_> {
    /// Returns the group of records that starts with the nth. If the batch has too few, the group is built in
    /// `spare` and padded with copies of the last record.
    #[inline(always)]
    pub fn hand<'b>(&'b self, nth: usize, spare: &'b mut Option<[DiffEntry; GROUP_SIZE]>) -> RecordGroup<'b> {
        let BatchCursor { batch, first, position, partition, .. } = *self;
        let rest = &batch.entries[first + nth..];
        // Another core may have parsed the batch, so the next groups are prefetched into this core's cache.
        for line in 0..(GROUP_SIZE * size_of::<DiffEntry>()).div_ceil(64) {
            prefetch(rest, 2 * GROUP_SIZE * size_of::<DiffEntry>() + 64 * line);
        }
        if let Some(entry) = rest.get(GROUP_SIZE) {
            for line in 0..GROUP_SIZE / 4 {
                prefetch(&batch.bytes[..], entry.text.start as usize + 64 * line);
            }
        }
        let entries = match rest.first_chunk() {
            Some(entries) => entries,
            None => spare.insert(std::array::from_fn(|nth| rest[nth.min(rest.len() - 1)])),
        };
        let position = position + nth as u64;
        RecordGroup {
            entries,
            bytes: &batch.bytes,
            position,
            first_line: batch.first_line,
            partition,
            cursor: self,
        }
    }

    /// Whether the nth record matches its side's marker, which makes it a barrier or a deletion.
    #[inline(always)]
    pub fn is_marked(&self, nth: usize) -> bool {
        self.batch.ids_and_markers.get(self.first + nth).is_some_and(|entry| entry.is_marked)
    }

    /// Returns the hash of the nth record's identity. Returns `None` if there is no such record, or if the
    /// side has neither an id nor a marker.
    #[inline(always)]
    pub fn identity_hash(&self, nth: usize) -> Option<u32> {
        Some(self.batch.ids_and_markers.get(self.first + nth)?.id_hash)
    }

    /// Returns the hash of the nth record's identity, and the identity, if the record has an id.
    #[inline(always)]
    pub fn identity(&self, nth: usize) -> Option<(u32, Identity)> {
        let entry = self.batch.ids_and_markers.get(self.first + nth).filter(|entry| !entry.id.is_empty())?;
        Some((entry.id_hash, SmallBytes::pair(&self.batch.bytes, entry.key, FIELD_SEPARATOR, entry.id)))
    }

    /// Returns the digest of the content of the nth record, which must [have an id](Self::has_id).
    #[inline(always)]
    pub fn content_digest(&self, nth: usize) -> ContentDigest {
        self.batch.ids_and_markers[self.first + nth].content
    }

    /// Whether the nth record has an id.
    #[inline(always)]
    pub fn has_id(&self, nth: usize) -> bool {
        self.batch.ids_and_markers.get(self.first + nth).is_some_and(|entry| !entry.id.is_empty())
    }

    /// Overwrites `identity` with that of the nth record, which must [have an id](Self::has_id).
    #[inline(always)]
    pub fn write_identity(&self, nth: usize, identity: &mut Identity) {
        let entry = &self.batch.ids_and_markers[self.first + nth];
        identity.set_to_pair(&self.batch.bytes, entry.key, FIELD_SEPARATOR, entry.id);
    }

    #[cold]
    #[inline(never)]
    fn has_equal_fields(&self, entry: &DiffEntry, waiting: &HeldDiffRecord) -> bool {
        let this = RecordRef { layout: &self.batch.layout, text: entry.text.slice(&self.batch.bytes) };
        let (left, right) = self.side.order(this, self.comparer.record(waiting));
        let records = Sides::new(left, right);
        let fields = &self.comparer.fields;
        let fingerprint = |side| self.comparer.fingerprint_of(side, records[side]).value;
        fields.combined_comparison().are_equal(records)
            && (!fields.requires_equal_fingerprints || fingerprint(Side::Left) == fingerprint(Side::Right))
    }
}

impl<'a> RecordGroup<'a> {
    /// Returns the nth record in the form that the machine takes.
    #[inline(always)]
    pub fn record(&'a self, nth: usize) -> impl IncomingKey<DiffKey> + Incoming<HeldDiffRecord> + 'a {
        IncomingDiffRecord { group: self, nth: nth % GROUP_SIZE }
    }

    /// Copies the nth record out of its batch.
    #[inline(always)]
    pub fn held(&self, nth: usize) -> HeldDiffRecord {
        let DiffEntry { text, digest, .. } = self.entries[nth];
        SmallBytes::copy_record(
            self.bytes,
            text,
            digest,
            #[inline(always)]
            |bytes, digest| self.held_with(nth, bytes, digest),
        )
    }

    #[inline(always)]
    fn held_with(&self, nth: usize, bytes: SmallBytes<INLINE_BYTES>, digest: ByteRange) -> HeldDiffRecord {
        let RecordGroup { position, first_line, partition, .. } = *self;
        let entry = &self.entries[nth];
        let line = first_line + u64::from(entry.line);
        let position = position + nth as u64;
        HeldDiffRecord { bytes, digest, text_length: entry.text.len() as u32, partition, line, position }
    }
}

/// One record of a group.
#[derive(Clone, Copy)]
struct IncomingDiffRecord<'a> {
    group: &'a RecordGroup<'a>,
    nth: usize,
}

impl<'a> IncomingDiffRecord<'a> {
    #[inline(always)]
    fn entry(self) -> &'a DiffEntry {
        &self.group.entries[self.nth]
    }

    #[inline(always)]
    fn key(self) -> KeyInBatch<'a> {
        KeyInBatch { bytes: self.group.bytes, entry: self.entry() }
    }

    /// Copies a record that cannot be stored inline. This rare case is kept out of the caller's hot loop.
    #[inline(never)]
    fn hold_long<T>(self, put: impl FnOnce(HeldDiffRecord) -> T) -> T {
        put(self.group.held(self.nth))
    }
}

impl IncomingKey<DiffKey> for IncomingDiffRecord<'_> {
    #[inline(always)]
    fn hash(&self) -> u32 {
        self.key().hash()
    }

    #[inline(always)]
    fn is(&self, key: &DiffKey) -> bool {
        self.key().is(key)
    }

    fn into_key(self) -> DiffKey {
        self.key().into_key()
    }

    fn heap_bytes(&self) -> usize {
        self.key().heap_bytes()
    }
}

impl Incoming<HeldDiffRecord> for IncomingDiffRecord<'_> {
    #[inline(always)]
    fn equals(&self, waiting: &HeldDiffRecord) -> bool {
        bytes_equal(self.entry().digest.slice(self.group.bytes), waiting.digest())
            || self.group.cursor.has_equal_fields(self.entry(), waiting)
    }

    #[inline(always)]
    fn is_surely_same_as(&self, other: &Self) -> bool {
        let [digest, other_digest] =
            [self, other].map(|record| record.entry().digest.slice(record.group.bytes));
        self.key().is_same_as(other.key()) && bytes_equal(digest, other_digest)
    }

    #[inline(always)]
    fn hold<T>(self, put: impl FnOnce(HeldDiffRecord) -> T) -> T {
        match SmallBytes::copy_short_record(self.group.bytes, self.entry().text, self.entry().digest) {
            Some((bytes, digest)) => put(self.group.held_with(self.nth, bytes, digest)),
            None => self.hold_long(put),
        }
    }
}
