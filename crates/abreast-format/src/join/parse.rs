//! Parses a block into a batch for the join.

use std::borrow::Cow;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::reorder::Turn;

use super::batch::RejectionCause;
use super::{FieldRole, JoinBatch, JoinEntry, JoinFields, Rejection};
use crate::annotated::unpacked;
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::debezium::DeletionWithoutKey;
use crate::prepare::{Doubt, DoubtfulValue, Preparation, PreparedBlock};
use crate::scan::{RecordVisitor, scan};
use crate::text::{FIELD_SEPARATOR, TextArena};
use crate::time::{TimeBounds, TimeParser};
use crate::typed::{PackedBlock, TypedCells};
use crate::{Block, EMPTY_KEY, FieldPresence, KeyHasher, RecordFault};

impl JoinBatch {
    /// Parses a block.
    pub fn parse(block: Block, fields: &JoinFields, hasher: &KeyHasher) -> JoinBatch {
        Self::prepare_and_parse(block, &Preparation::default(), fields, hasher)
    }

    /// Prepares a block's records, and parses them.
    pub fn prepare_and_parse(
        mut block: Block,
        preparation: &Preparation,
        fields: &JoinFields,
        hasher: &KeyHasher,
    ) -> JoinBatch {
        let PreparedBlock { records, doubts, input_presence } =
            preparation.prepare(&mut block, &fields.names);
        let batch = JoinBatch {
            bytes: Vec::new(),
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            rejections: Vec::new(),
            filtered: 0,
            filtered_texts: Vec::new(),
            passed: 0,
            sightings: FieldPresence::new(fields.names.len()),
            doubts,
            amounts: Vec::new(),
        };
        let rows = if records.is_none() { PackedBlock::of(&block) } else { None };
        let packed = rows.map(|rows| PackedFields::new(rows, &mut block, fields));
        let mut builder = JoinBatchBuilder {
            batch,
            fields,
            hasher,
            texts: TextArena::new(&block.bytes),
            times: TimeParser::new(&block.layout.times),
            typed_times: packed.as_ref().map_or(&[], |packed| &packed.times),
            first_line: block.first_line,
            valid_times: preparation.valid_times(),
        };
        match (records, &packed) {
            (Some(records), _) => records.scan(&mut builder),
            (None, Some(packed)) => packed.rows.scan(&block, &packed.cells, &mut builder),
            (None, None) => scan(&block, &fields.names, &mut builder),
        }
        let JoinBatchBuilder { mut batch, texts: TextArena { derived, .. }, .. } = builder;
        batch.sightings.append(input_presence);
        JoinBatch { bytes: block.into_bytes_with(&derived), ..batch }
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
    valid_times: Option<TimeBounds>,
}

impl JoinBatchBuilder<'_> {
    #[inline(always)]
    fn typed_time(&self, line: u64) -> Option<Timestamp> {
        *self.typed_times.get(line.wrapping_sub(self.first_line) as usize)?
    }

    /// Returns the normalized key, or as an error the index of the first key field that is empty.
    #[inline(always)]
    fn key(&mut self, cells: &[Cell], may_be_empty: bool) -> Result<ByteRange, usize> {
        let key = self.texts.key(cells, &self.fields.sameness);
        let empty = match cells {
            [_] => key.is_empty().then_some(0),
            _ => self.texts.get(key).split(|&byte| byte == FIELD_SEPARATOR).position(<[u8]>::is_empty),
        };
        match empty {
            None => Ok(key),
            Some(field) if !may_be_empty => Err(field),
            Some(_) if key.is_empty() => Ok(self.texts.add_derived(|derived| derived.extend(EMPTY_KEY))),
            Some(_) => Ok(key),
        }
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
        let text = match unpacked(text.slice(self.texts.block)) {
            Cow::Owned(json) => self.texts.add_derived(|derived| derived.extend(json)),
            Cow::Borrowed(_) => text,
        };
        self.batch.rejections.push(Rejection { line, text, cause });
    }

    /// Returns a record's time, or the cause for which it has none that is usable.
    #[inline(always)]
    fn time(&mut self, line: u64, cells: &[Cell]) -> Result<Timestamp, RejectionCause> {
        let value = self.texts.joined(&cells[self.fields.time.clone()], b' ');
        let time = self.typed_time(line).map_or_else(|| self.times.parse(self.texts.get(value)), Ok);
        let time = time.map_err(|fault| RejectionCause::Time { fault, value })?;
        if self.times.take_ambiguous_zone() {
            self.doubt(Doubt::AmbiguousZone, value, line);
        }
        let is_valid = self.valid_times.is_none_or(|bounds| bounds.contains(time));
        if is_valid { Ok(time) } else { Err(RejectionCause::InvalidTime { value }) }
    }

    #[cold]
    fn doubt(&mut self, doubt: Doubt, value: ByteRange, line: u64) {
        let value = DoubtfulValue::new(doubt, self.texts.get(value), line, self.batch.entries.len());
        self.batch.doubts.push(value);
    }

    /// Adds a readable record. `passes` says whether it has passed all filters.
    #[inline(always)]
    fn add(&mut self, text: ByteRange, line: u64, cells: &[Cell], passes: bool) {
        let fields = self.fields;
        let batch = &mut self.batch;
        let block = self.texts.block;
        let mut may_lack_key = fields.keeps_empty_keys;
        if fields.has_revisions
            && passes
            && cells[fields.key.clone()].iter().any(|cell| cell.range.is_empty())
        {
            match DeletionWithoutKey::of(RecordRef { layout: &batch.layout, text: text.slice(block) }) {
                Some(DeletionWithoutKey::Unwrapped) => may_lack_key = true,
                Some(deletion) => return self.unreadable(text, line, deletion.fault()),
                None => {}
            }
        }
        batch.sightings.observe(
            &batch.layout.syntax,
            || text.slice(block),
            cells,
            passes.then_some(batch.passed),
        );
        let count = if passes { &mut batch.passed } else { &mut batch.filtered };
        *count += 1;
        if !passes && fields.keeps_filtered {
            batch.filtered_texts.push(text);
        }

        let time = match self.time(line, cells) {
            Ok(time) => time,
            Err(_) if !passes => return,
            Err(cause) => return self.reject(text, line, cells, fields.time.start, cause),
        };
        let (mut key, mut key_hash) = (ByteRange::default(), 0);
        let (mut id, mut id_hash) = (ByteRange::default(), 0);
        if passes {
            match self.key(&cells[fields.key.clone()], may_lack_key) {
                Ok(found) => (key, key_hash) = (found, self.hasher.hash(self.texts.get(found))),
                Err(field) => self.reject(text, line, cells, field, RejectionCause::EmptyKey { field }),
            }
            if !fields.id.is_empty() {
                let found = self.texts.case_sensitive_key(&cells[fields.id.clone()], &fields.sameness);
                if fields.is_id(found.len()) {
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
}

impl RecordVisitor for JoinBatchBuilder<'_> {
    #[inline(always)]
    fn record(&mut self, text: ByteRange, line: u64, cells: &[Cell]) {
        let fields = self.fields;
        let passes = fields.filter.passes(&mut self.texts, &cells[fields.id.end..], &fields.sameness);
        self.add(text, line, cells, passes);
    }

    fn filtered(&mut self, text: ByteRange, line: u64, cells: &[Cell]) {
        self.add(text, line, cells, false);
    }

    fn swallowed_rows(&mut self, text: &[u8], line: u64) {
        self.batch.doubts.push(DoubtfulValue::new(
            Doubt::SwallowedRows,
            text,
            line,
            self.batch.entries.len(),
        ));
    }

    fn fast_path_fields(&self) -> Option<[usize; 3]> {
        let JoinFields { key, time, id, filter, sameness, .. } = self.fields;
        let is_simple = key.len() == 1
            && time.len() == 1
            && id.len() <= 1
            && filter.names.is_empty()
            && sameness.is_plain()
            && self.valid_times.is_none();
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
                let Some(time) = self.times.parse_if_certain(time.slice(block)) else { return false };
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
