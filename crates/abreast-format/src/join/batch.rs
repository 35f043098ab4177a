//! Parses a block for the join.
//!
//! Every record with a usable time gets an entry, even if it is filtered or has an empty key, because its
//! time still moves the partition's high mark. A record that cannot take part in the join gets a rejection.

use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::reorder::Turn;

use super::{FieldRole, JoinFields};
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::scan::{RecordVisitor, nested_fields, scan};
use crate::text::{FIELD_SEPARATOR, TextArena, excerpt};
use crate::time::{TimeFault, TimeParser};
use crate::typed::{PackedBlock, PackedRow, TypedCells, record_text};
use crate::{Block, FieldPresence, KeyHasher, Layout, RecordFault};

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
    cause: RejectionCause,
}

/// Why a record was rejected. A `field` is an index into the side's field names.
#[derive(Clone, Debug)]
enum RejectionCause {
    Unreadable(RecordFault),
    Missing { field: usize },
    EmptyKey { field: usize },
    Time { fault: TimeFault, value: ByteRange },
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
    /// The number of records that failed the `where` filter.
    pub filtered: u64,
    /// The number of records that passed the `where` filter.
    pub passed: u64,
    /// Which of the job's fields the records had.
    pub sightings: FieldPresence,
}

impl JoinBatch {
    /// Parses a block.
    pub fn parse(mut block: Block, fields: &JoinFields, hasher: &KeyHasher) -> JoinBatch {
        let batch = JoinBatch {
            bytes: Vec::new(),
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            rejections: Vec::new(),
            filtered: 0,
            passed: 0,
            sightings: FieldPresence::new(fields.names.len()),
        };
        let packed = PackedBlock::of(&block).map(|rows| PackedFields::new(rows, &mut block, fields));
        let mut builder = JoinBatchBuilder {
            batch,
            fields,
            hasher,
            texts: TextArena::new(&block.bytes),
            times: TimeParser::new(&block.layout.times),
            typed_times: packed.as_ref().map_or(&[], |packed| &packed.times),
            first_line: block.first_line,
        };
        match &packed {
            Some(packed) => packed.rows.scan(&block, &packed.cells, &mut builder),
            None => scan(&block, &fields.names, &mut builder),
        }
        let JoinBatchBuilder { batch, texts: TextArena { derived, .. }, .. } = builder;
        JoinBatch { bytes: block.into_bytes_with(&derived), ..batch }
    }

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
            RejectionCause::Time { fault, value } if with_value && !value.is_empty() => {
                format!(
                    "'{}' in the time field '{}' {fault}",
                    excerpt(value.slice(&self.bytes)),
                    fields.time().join(",")
                )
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

    /// Returns a rejected record's bytes, which are never packed.
    pub fn text(&self, rejection: &Rejection) -> &[u8] {
        rejection.text.slice(&self.bytes)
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

    /// Returns the line and the fault of the first record after which the partition cannot be trusted. The
    /// only such fault is a repeated header with its columns in another order.
    pub fn failure(&self) -> Option<(u64, &RecordFault)> {
        self.rejections.iter().find_map(|rejection| match &rejection.cause {
            RejectionCause::Unreadable(fault @ RecordFault::HeaderChanged) => Some((rejection.line, fault)),
            _ => None,
        })
    }
}

/// The job's fields in a block of packed rows.
struct PackedFields {
    rows: PackedBlock,
    /// Each row's time, or `None` where that has to be parsed from its cell. Empty if all of them have to be.
    times: Vec<Option<Timestamp>>,
    cells: Vec<TypedCells>,
}

impl PackedFields {
    fn new(rows: PackedBlock, block: &mut Block, fields: &JoinFields) -> Self {
        let bytes = &mut block.bytes;
        let times = rows.times(bytes, fields.time(), &block.layout.times).unwrap_or_default();
        let has_all_times = !times.is_empty() && times.iter().all(Option::is_some);
        let cells_of = |(index, name): (usize, &String)| match fields.role(index) {
            FieldRole::Compare => rows.presence(bytes, name),
            FieldRole::Time if has_all_times => rows.presence(bytes, name),
            FieldRole::Time => {
                rows.cells_where(bytes, name, |row| times.get(row).is_none_or(Option::is_none))
            }
            _ => rows.cells(bytes, name),
        };
        let cells = fields.names.iter().enumerate().map(cells_of).collect();
        PackedFields { rows, times, cells }
    }
}

/// Fills a batch from the records of a block.
struct JoinBatchBuilder<'a> {
    batch: JoinBatch,
    fields: &'a JoinFields,
    hasher: &'a KeyHasher,
    texts: TextArena<'a>,
    times: TimeParser<'a>,
    /// The [times of packed rows](PackedFields::times), from the one on `first_line`.
    typed_times: &'a [Option<Timestamp>],
    first_line: u64,
}

impl JoinBatchBuilder<'_> {
    #[inline(always)]
    fn typed_time(&self, line: u64) -> Option<Timestamp> {
        *self.typed_times.get(line.wrapping_sub(self.first_line) as usize)?
    }

    /// Returns the normalized key, or as an error the index of the first key field that is empty.
    #[inline(always)]
    fn key(&mut self, cells: &[Cell]) -> Result<ByteRange, usize> {
        let key = self.texts.key(cells, &self.fields.sameness);
        let empty = match cells {
            [_] => key.is_empty().then_some(0),
            _ => self.texts.get(key).split(|&byte| byte == FIELD_SEPARATOR).position(<[u8]>::is_empty),
        };
        empty.map_or(Ok(key), Err)
    }

    #[inline(always)]
    fn hash_id(&self, key_hash: u32, id: ByteRange) -> u32 {
        self.hasher.hash_identity(key_hash, self.texts.get(id))
    }

    /// Rejects a record for `cause`, unless the record lacks `field` altogether, which is then the cause
    /// given.
    #[cold]
    fn reject(&mut self, text: ByteRange, line: u64, cells: &[Cell], field: usize, cause: RejectionCause) {
        let cause =
            if cells[field].form == CellForm::Absent { RejectionCause::Missing { field } } else { cause };
        let text = match PackedRow::of(text.slice(self.texts.block)) {
            Some(row) => self.texts.add_derived(|derived| row.write_json(derived)),
            None => text,
        };
        self.batch.rejections.push(Rejection { line, text, cause });
    }
}

impl RecordVisitor for JoinBatchBuilder<'_> {
    #[inline(always)]
    fn record(&mut self, text: ByteRange, line: u64, cells: &[Cell]) {
        let fields = self.fields;
        let passes = fields.filter.passes(&mut self.texts, &cells[fields.id.end..], &fields.sameness);
        let batch = &mut self.batch;
        let block = self.texts.block;
        batch.sightings.observe(
            &batch.layout.syntax,
            || text.slice(block),
            cells,
            passes.then_some(batch.passed),
        );
        let count = if passes { &mut batch.passed } else { &mut batch.filtered };
        *count += 1;

        let value = self.texts.joined(&cells[fields.time.clone()], b' ');
        let time = match self.typed_time(line).map_or_else(|| self.times.parse(self.texts.get(value)), Ok) {
            Ok(time) => time,
            Err(_) if !passes => return,
            Err(fault) => {
                return self.reject(
                    text,
                    line,
                    cells,
                    fields.time.start,
                    RejectionCause::Time { fault, value },
                );
            }
        };
        let (mut key, mut key_hash) = (ByteRange::default(), 0);
        let (mut id, mut id_hash) = (ByteRange::default(), 0);
        if passes {
            match self.key(&cells[fields.key.clone()]) {
                Ok(found) => (key, key_hash) = (found, self.hasher.hash(self.texts.get(found))),
                Err(field) => self.reject(text, line, cells, field, RejectionCause::EmptyKey { field }),
            }
            if !fields.id.is_empty() {
                let found = self.texts.case_sensitive_key(&cells[fields.id.clone()], &fields.sameness);
                // If every field of the id is empty, only the separators remain, and the record has no id.
                if found.len() >= fields.id.len() {
                    (id, id_hash) = (found, self.hash_id(key_hash, found));
                }
            }
        }
        self.batch.entries.push(JoinEntry {
            turn: Turn::first_at(time),
            time,
            line,
            key_hash,
            id_hash,
            text,
            key,
            id,
        });
    }

    fn fast_path_fields(&self) -> Option<[usize; 3]> {
        let JoinFields { key, time, id, filter, sameness, .. } = self.fields;
        let is_simple = key.len() == 1
            && time.len() == 1
            && id.len() <= 1
            && filter.names.is_empty()
            && sameness.is_plain();
        is_simple.then_some([key.start, time.start, if id.is_empty() { key.start } else { id.start }])
    }

    fn is_ready_for_fast_path(&self) -> bool {
        self.batch.sightings.has_seen_all()
    }

    #[inline(always)]
    fn try_fast_path(
        &mut self,
        text: ByteRange,
        line: u64,
        plain: impl Fn(usize) -> Option<ByteRange>,
    ) -> bool {
        let block = self.texts.block;
        let key = plain(0).filter(|&key| self.texts.is_ascii(key));
        let Some(key) = key else { return false };
        let time = match self.typed_time(line) {
            Some(time) => time,
            None => {
                let Some(time) = plain(1) else { return false };
                let Ok(time) = self.times.parse(time.slice(block)) else { return false };
                time
            }
        };
        let key_hash = self.hasher.hash(key.slice(block));
        let (mut id, mut id_hash) = (ByteRange::default(), 0);
        if !self.fields.id.is_empty() {
            let Some(found) = plain(2).filter(|&id| self.texts.is_ascii(id)) else { return false };
            (id, id_hash) = (found, self.hash_id(key_hash, found));
        }
        self.batch.passed += 1;
        self.batch.entries.push(JoinEntry {
            turn: Turn::first_at(time),
            time,
            line,
            key_hash,
            id_hash,
            text,
            key,
            id,
        });
        true
    }

    fn unreadable(&mut self, text: ByteRange, line: u64, fault: RecordFault) {
        self.batch.rejections.push(Rejection { line, text, cause: RejectionCause::Unreadable(fault) });
    }
}
