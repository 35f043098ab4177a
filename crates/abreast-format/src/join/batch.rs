//! The records of one block, as the join takes them.
//!
//! Every record with a usable time gets an entry, even if it is filtered or has an empty key, because its
//! time still moves the partition's high mark. A record that cannot take part in the join gets a rejection.

use std::borrow::Cow;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::Account;
use abreast_core::reorder::Turn;

use super::JoinFields;
use crate::annotated::{RecordParts, unpacked};
use crate::byte_range::ByteRange;
use crate::compare::RecordRef;
use crate::prepare::DoubtfulValue;
use crate::scan::nested_fields;
use crate::text::excerpt;
use crate::time::TimeFault;
use crate::typed::record_text;
use crate::{FieldPresence, Layout, RecordFault};

/// A record with a usable time.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct JoinEntry {
    /// When the record takes effect. The caller sets this after parsing.
    pub turn: Turn,
    /// The record's own time.
    pub time: Timestamp,
    /// The physical line on which the record starts.
    pub line: u64,
    /// The hash of the record's key.
    pub key_hash: u32,
    pub(super) id_hash: u32,
    pub(super) text: ByteRange,
    /// Empty if the record was filtered or rejected.
    pub(super) key: ByteRange,
    /// Empty if the record has no id.
    pub(super) id: ByteRange,
}

impl JoinEntry {
    /// Whether the record takes part in the join. If not, it was filtered or rejected, and only moves the
    /// high mark.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        !self.key.is_empty()
    }

    /// Returns the hash of the record's key and id, if the record has an id.
    #[inline]
    pub fn id_hash(&self) -> Option<u32> {
        (!self.id.is_empty()).then_some(self.id_hash)
    }
}

/// A record that cannot take part in the join.
#[derive(Clone, Debug)]
pub struct Rejection {
    /// The physical line on which the record starts.
    pub line: u64,
    pub(super) text: ByteRange,
    pub(super) cause: RejectionCause,
}

/// Why a record was rejected. A `field` is an index into the side's field names.
#[derive(Clone, Debug)]
pub(super) enum RejectionCause {
    Unreadable(RecordFault),
    Missing { field: usize },
    EmptyKey { field: usize },
    NotSummable { name: Box<str> },
    Time { fault: TimeFault, value: ByteRange },
    InvalidTime { value: ByteRange },
}

impl Rejection {
    /// Whether the record could be split into fields, so that it may have a key.
    pub fn is_readable(&self) -> bool {
        !matches!(self.cause, RejectionCause::Unreadable(_))
    }
}

/// The records of one block.
#[derive(Debug)]
pub struct JoinBatch {
    pub(super) bytes: Vec<u8>,
    /// How the partition is written.
    pub layout: Arc<Layout>,
    /// The records that have a usable time, in order.
    pub entries: Vec<JoinEntry>,
    /// The records that cannot take part, in order.
    pub rejections: Vec<Rejection>,
    /// The number of records that failed `--where` or `--filter`.
    pub filtered: u64,
    /// Empty unless the job's fields ask for these.
    pub(super) filtered_texts: Vec<ByteRange>,
    /// The number of records that passed both.
    pub passed: u64,
    /// Which of the job's fields the records had, and then which of those that its expressions read.
    pub sightings: FieldPresence,
    /// The values that may have been misread.
    pub doubts: Vec<DoubtfulValue>,
    /// The money in the records. The caller sets this after parsing, if the job has amounts.
    pub amounts: Vec<Account>,
}

impl JoinBatch {
    /// Says why a record was rejected. Without `with_value`, the text leaves out what is particular to the
    /// record, so that rejections with the same cause can be counted together.
    pub fn reason(&self, rejection: &Rejection, fields: &JoinFields, with_value: bool) -> String {
        match &rejection.cause {
            RejectionCause::Unreadable(RecordFault::Json { .. }) if !with_value => "invalid JSON".to_owned(),
            RejectionCause::Unreadable(fault) => fault.to_string(),
            RejectionCause::Missing { field } => {
                format!("the record has no field '{}'", fields.names[*field])
            }
            RejectionCause::EmptyKey { field } => {
                format!("the key field '{}' is empty", fields.names[*field])
            }
            RejectionCause::NotSummable { name } => {
                format!("the summed field '{name}' is not a number that can be added up")
            }
            RejectionCause::Time { fault, value } if with_value && !value.is_empty() => {
                format!(
                    "'{}' in the time field '{}' {fault}",
                    excerpt(value.slice(&self.bytes)),
                    fields.time().join(",")
                )
            }
            RejectionCause::InvalidTime { value } if with_value && !value.is_empty() => {
                let value = excerpt(value.slice(&self.bytes));
                format!("'{value}' in the time field '{}' is outside --valid-times", fields.time().join(","))
            }
            RejectionCause::InvalidTime { .. } => {
                format!("the time field '{}' is outside --valid-times", fields.time().join(","))
            }
            RejectionCause::Time { fault, .. } => {
                format!("the time field '{}' {fault}", fields.time().join(","))
            }
        }
    }

    /// Returns a record's normalized key.
    #[inline]
    pub fn key(&self, entry: &JoinEntry) -> &[u8] {
        entry.key.slice(&self.bytes)
    }

    /// Returns a record's normalized id, which is empty if the record has none.
    #[inline]
    pub fn id(&self, entry: &JoinEntry) -> &[u8] {
        entry.id.slice(&self.bytes)
    }

    /// Returns a record's bytes, which may be [packed](crate::typed).
    #[inline]
    pub fn record(&self, entry: &JoinEntry) -> &[u8] {
        entry.text.slice(&self.bytes)
    }

    /// Returns the records that failed `--where` or `--filter`, if the job's fields
    /// [keep those](JoinFields::keeping_filtered).
    pub fn filtered_records(&self) -> impl Iterator<Item = &[u8]> {
        // A replay that stops within the batch lowers the count.
        self.filtered_texts.iter().take(self.filtered as usize).map(|text| text.slice(&self.bytes))
    }

    /// Rejects each record for which `unsummable_field` returns the name of a field that is not a number.
    pub fn reject_unsummable(&mut self, mut unsummable_field: impl FnMut(RecordRef<'_>) -> Option<String>) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_wanted()) {
            let record = entry.text.slice(&self.bytes);
            let Some(name) = unsummable_field(RecordRef { layout: &self.layout, text: record }) else {
                continue;
            };
            let mut text = entry.text;
            if let Cow::Owned(json) = unpacked(record) {
                text = ByteRange::new(self.bytes.len(), self.bytes.len() + json.len());
                self.bytes.extend(json);
            }
            let cause = RejectionCause::NotSummable { name: name.into() };
            self.rejections.push(Rejection { line: entry.line, text, cause });
            entry.key = ByteRange::default();
        }
        self.rejections.sort_by_key(|rejection| rejection.line);
    }

    /// Returns a rejected record's bytes as they came, which are never packed.
    pub fn text(&self, rejection: &Rejection) -> &[u8] {
        let record = rejection.text.slice(&self.bytes);
        if rejection.is_readable() { RecordParts::of(record).own() } else { record }
    }

    /// Returns a rejected record with any fields that were added to it, unless it is unreadable.
    pub fn readable_record(&self, rejection: &Rejection) -> Option<&[u8]> {
        rejection.is_readable().then(|| rejection.text.slice(&self.bytes))
    }

    /// Returns the member names of the first record that has a usable time. Returns `None` for CSV, or if
    /// there is no such record.
    pub fn first_member_names(&self) -> Option<Vec<String>> {
        if self.layout.syntax.table().is_some() {
            return None;
        }
        let record = record_text(self.record(self.entries.first()?));
        let members = nested_fields(&record, 0);
        Some(members.iter().map(|(name, _)| String::from_utf8_lossy(name).into_owned()).collect())
    }

    /// Returns the line and the fault of the first record that stops the job: a repeated header with its columns in
    /// another order, or a change event whose deletion would be lost.
    pub fn failure(&self) -> Option<(u64, &RecordFault)> {
        self.rejections.iter().find_map(|rejection| match &rejection.cause {
            RejectionCause::Unreadable(fault)
                if *fault == RecordFault::HeaderChanged
                    || crate::debezium::is_deletion_without_key(fault) =>
            {
                Some((rejection.line, fault))
            }
            _ => None,
        })
    }
}
