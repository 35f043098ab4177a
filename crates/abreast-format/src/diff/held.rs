//! A record that waits for its counterpart, and how two of them compare.

use std::sync::{Arc, OnceLock};

use abreast_core::diff::{self, Fingerprint};
use abreast_core::{Side, Sides};
use serde::{Deserialize, Serialize};

use super::Fields;
use crate::compare::{Record, record_to_json};
use crate::kept::Kept;
use crate::text::{Extent, SEPARATOR, same};
use crate::{Hasher, Layout};

/// A record up to this long is held in place.
pub(super) const INLINE_BYTES: usize = 24;

/// A record on its own. It fills one cache line.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub struct Held {
    pub(super) bytes: Kept<INLINE_BYTES>,
    pub(super) digest: Extent,
    pub(super) text_length: u32,
    /// The caller's number for its source.
    pub partition: u32,
    /// The physical line on which it starts.
    pub line: u64,
    /// How many records of its side came before it.
    pub position: u64,
}

/// A record as a checkpoint has it.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    partition: u32,
    line: u64,
    position: u64,
    #[serde(with = "serde_bytes")]
    text: &'a [u8],
}

impl Serialize for Held {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Held { partition, line, position, .. } = *self;
        Stored { partition, line, position, text: self.text() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Held {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { partition, line, position, text } = Stored::deserialize(deserializer)?;
        // Another run may digest in another way, so it gets a digest that only its own partition has.
        let bytes = Kept::concat(&[text, &[SEPARATOR, SEPARATOR, 0xFE], &partition.to_le_bytes()]);
        let digest = Extent::new(text.len(), bytes.len());
        Ok(Held { bytes, digest, text_length: text.len() as u32, partition, line, position })
    }
}

impl Held {
    /// Its bytes.
    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.text_length as usize]
    }

    #[inline(always)]
    pub(super) fn digest(&self) -> &[u8] {
        self.digest.of(&self.bytes)
    }
}

impl diff::Record for Held {
    #[inline(always)]
    fn position(&self) -> u64 {
        self.position
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }
}

/// All that it takes to compare held records.
#[derive(Debug)]
pub struct Comparer {
    /// The fields that the diff reads.
    pub fields: Fields,
    /// Each partition's layout, to be set before any of its records arrives.
    pub layouts: boxcar::Vec<OnceLock<Arc<Layout>>>,
    /// Hashes keys and values.
    pub hasher: Hasher,
    /// Whether any partition has, or might turn out to have, [`Types`](crate::Types).
    pub may_have_types: bool,
}

impl Comparer {
    fn layout(&self, held: &Held) -> &Arc<Layout> {
        self.layouts[held.partition as usize].get().expect("its records have arrived")
    }

    /// A held record, for a comparison.
    pub fn record<'a>(&'a self, held: &'a Held) -> Record<'a> {
        Record { layout: self.layout(held), text: held.text() }
    }

    /// A record as JSON: as it came, or an object of strings.
    pub fn to_json(&self, held: &Held) -> String {
        record_to_json(self.layout(held), self.record(held).text)
    }

    #[inline(never)]
    fn have_equal_fields(&self, left: &Held, right: &Held) -> bool {
        self.fields.comparison().are_equal(Sides::new(self.record(left), self.record(right)))
    }
}

impl diff::Values<Held> for Comparer {
    #[inline(always)]
    fn are_equal(&self, left: &Held, right: &Held) -> bool {
        same(left.digest(), right.digest()) || self.have_equal_fields(left, right)
    }

    fn fingerprint(&self, side: Side, held: &Held) -> Fingerprint {
        self.fields.comparison().fingerprint(side, self.record(held), &self.hasher, self.may_have_types)
    }
}
