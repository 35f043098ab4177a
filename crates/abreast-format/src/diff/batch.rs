//! Parses a block for the diff: finds each record's key, and computes its digest.

use std::sync::Arc;

use abreast_core::{ContentDigest, Side};

use super::DiffFields;
use super::digest::{DigestMethod, unmatchable};
use super::key::PackedKey;
use super::typed_digest::TypedDigest;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::compare::RecordRef;
use crate::debezium::DeletionWithoutKey;
use crate::number::DecimalMark;
use crate::prepare::{Doubt, DoubtfulValue, Preparation, PreparedBlock};
use crate::scan::{RecordVisitor, scan};
use crate::text::TextArena;
use crate::typed::{PackedBlock, TypedCells, ValueParser};
use crate::{Block, ContentHasher, FieldPresence, KeyHasher, Layout, RecordFault};

/// One readable record of a batch.
#[derive(Clone, Copy, Debug)]
pub struct DiffEntry {
    pub(super) text: ByteRange,
    pub(super) key: PackedKey,
    pub(super) digest: ByteRange,
    /// The hash of the record's key.
    pub key_hash: u32,
    /// The record's line, counted from the block's first line.
    pub(super) line: u32,
}

/// A record's id, and whether the record matches its side's marker.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct IdAndMarker {
    pub is_marked: bool,
    pub key: ByteRange,
    /// Empty if the record has no id.
    pub id: ByteRange,
    pub id_hash: u32,
    pub content: ContentDigest,
}

/// The records of one block, up to the first that cannot be read.
#[derive(Debug)]
pub struct DiffBatch {
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
    /// How the partition is written.
    pub layout: Arc<Layout>,
    /// The records, in order.
    pub entries: Vec<DiffEntry>,
    /// One for each entry if the side has an id or a marker, and otherwise empty.
    pub(super) ids_and_markers: Vec<IdAndMarker>,
    /// The line and the fault of the unreadable record that ended the batch, if there was one.
    pub failure: Option<(u64, RecordFault)>,
    /// Which of the job's fields the records had, and then which of those that its expressions read.
    pub sightings: FieldPresence,
    /// For each record that failed `--filter`, how many entries come before it.
    pub filtered: Vec<usize>,
    /// The values that may have been misread, in the order of their records.
    pub doubts: Vec<DoubtfulValue>,
}

impl DiffBatch {
    /// Parses a block of one side.
    pub fn parse(block: Block, side: Side, fields: &DiffFields, hasher: &KeyHasher) -> DiffBatch {
        Self::prepare_and_parse(block, &Preparation::default(), side, fields, hasher)
    }

    /// Prepares the records of one side's block, and parses them.
    pub fn prepare_and_parse(
        mut block: Block,
        preparation: &Preparation,
        side: Side,
        fields: &DiffFields,
        hasher: &KeyHasher,
    ) -> DiffBatch {
        let names = fields.names(side);
        let PreparedBlock { records, doubts, input_presence } = preparation.prepare(&mut block, names);
        let mut digest = fields.digest_for(&block.layout.syntax);
        // Under the decimal comma, equal texts can be different numbers. Only a whole record shows its mark.
        let spelling = preparation.spelling(&block.layout);
        let has_comma = spelling.decimal_mark == DecimalMark::Comma;
        // Nor does a cell show whether PostgreSQL has written null or the empty text.
        let may_hide_null = spelling.is_postgres_text && fields.has_exact_digests;
        if (has_comma || may_hide_null) && !matches!(digest, DigestMethod::WholeText) {
            digest = DigestMethod::Unmatchable;
        }
        let mut packed = None;
        if records.is_none() {
            block = if fields.takes_packed_rows() { block } else { block.into_text() };
            packed =
                PackedBlock::of(&block).map(|rows| PackedFields::new(rows, &mut block, side, fields, digest));
        }
        let batch = DiffBatch {
            bytes: Vec::new(),
            first_line: block.first_line,
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            ids_and_markers: Vec::new(),
            failure: None,
            sightings: FieldPresence::new(names.len()),
            filtered: Vec::new(),
            doubts,
        };
        let key_fields = fields.comparison().key[side].len();
        let mut builder = DiffBatchBuilder {
            batch,
            side,
            layout: &block.layout,
            fields,
            key_fields,
            has_id_or_marker: names.len() > fields.ids_and_markers[side].start,
            digest,
            ready_digests: packed.as_ref().and_then(|packed| packed.digests.as_deref()),
            values: ValueParser::default(),
            hasher,
            texts: TextArena::new(&block.bytes),
        };
        match (records, &packed) {
            (Some(records), _) => records.scan(&mut builder),
            (None, Some(packed)) => packed.rows.scan(&block, &packed.cells, &mut builder),
            (None, None) => scan(&block, names, &mut builder),
        }
        let DiffBatchBuilder { mut batch, texts: TextArena { derived, .. }, .. } = builder;
        batch.sightings.append(input_presence);
        batch.doubts.sort_by_key(|value| value.records_before);
        DiffBatch { bytes: block.into_bytes_with(&derived), ..batch }
    }

    /// Gives each record that has an id the digest of its content.
    pub fn hash_contents(&mut self, mut hasher: ContentHasher) {
        for (entry, labels) in self.entries.iter().zip(&mut self.ids_and_markers) {
            if !labels.id.is_empty() {
                labels.content =
                    hasher.digest(0, RecordRef { layout: &self.layout, text: entry.text.slice(&self.bytes) });
            }
        }
    }

    /// Returns the line of the nth record. Past the last entry, returns the line of the unreadable record, if
    /// there is one.
    pub fn line_of(&self, nth: usize) -> Option<u64> {
        let line = self.entries.get(nth).map(|entry| self.first_line + u64::from(entry.line));
        line.or(self.failure.as_ref().map(|&(line, _)| line))
    }
}

/// The job's fields in a block of packed rows.
struct PackedFields {
    rows: PackedBlock,
    /// Each row's digest, if those could be made from the packed values.
    digests: Option<Vec<ByteRange>>,
    cells: Vec<TypedCells>,
}

impl PackedFields {
    fn new(
        rows: PackedBlock,
        block: &mut Block,
        side: Side,
        fields: &DiffFields,
        method: DigestMethod<'_>,
    ) -> Self {
        let bytes = &mut block.bytes;
        let digests = match method {
            DigestMethod::Typed(typed) => typed.append_packed(side, &rows, bytes),
            _ => None,
        };
        // The fields after these only have to exist, up to those of the id and the marker.
        let read_fields = fields.comparison().key[side].len()
            + match method {
                DigestMethod::Listed(count) => count,
                DigestMethod::Typed(typed) if digests.is_none() => typed.names[side].len(),
                _ => 0,
            };
        let unread = read_fields..fields.ids_and_markers[side].start;
        let cells_of = |(index, name): (usize, &String)| {
            if unread.contains(&index) { rows.presence(bytes, name) } else { rows.cells(bytes, name) }
        };
        let cells = fields.names(side).iter().enumerate().map(cells_of).collect();
        PackedFields { rows, digests, cells }
    }
}

/// Fills a batch from the records of a block.
struct DiffBatchBuilder<'a> {
    batch: DiffBatch,
    side: Side,
    layout: &'a Layout,
    fields: &'a DiffFields,
    /// The number of fields in the key.
    key_fields: usize,
    has_id_or_marker: bool,
    digest: DigestMethod<'a>,
    /// The [digests of packed rows](PackedFields::digests).
    ready_digests: Option<&'a [ByteRange]>,
    values: ValueParser,
    hasher: &'a KeyHasher,
    texts: TextArena<'a>,
}

impl DiffBatchBuilder<'_> {
    #[inline(always)]
    fn add(&mut self, text: ByteRange, line: u64, key: ByteRange, digest: ByteRange) {
        let word = PackedKey::new(&self.texts, key);
        let key_hash = match word.range() {
            None => self.hasher.hash_word(word.0),
            Some(_) => self.hasher.hash(self.texts.get(key)),
        };
        self.batch.entries.push(DiffEntry {
            text,
            key: word,
            digest,
            key_hash,
            line: (line - self.batch.first_line) as u32,
        });
    }

    /// Returns the digest of the record that will be added next.
    fn typed_digest(&mut self, typed: &TypedDigest, cells: &[Cell]) -> ByteRange {
        if let Some(digests) = self.ready_digests {
            return digests[self.batch.entries.len()];
        }
        let sameness = &self.fields.comparison().sameness;
        let block = self.texts.block;
        let mut fits = false;
        let digest = self.texts.add_derived(|digest| {
            fits = typed.append_cells(digest, (cells, block), sameness, &mut self.values).is_some();
        });
        if fits { digest } else { unmatchable(&mut self.texts, self.side) }
    }

    /// Notes the id and the marker of the entry that was just added.
    fn add_id_and_marker(&mut self, key: ByteRange, cells: &[Cell]) {
        let side_fields = &self.fields.ids_and_markers[self.side];
        let sameness = &self.fields.comparison().sameness;
        let (id_cells, marker_cells) = cells[side_fields.start..].split_at(side_fields.id_fields);
        let is_marked = side_fields.marker.marks(&mut self.texts, marker_cells, sameness);
        let id = self.texts.case_sensitive_key(id_cells, sameness);
        // If every field of the id is empty, only the separators remain, and the record has no id.
        let id = if id.len() >= id_cells.len() { id } else { ByteRange::default() };
        self.push_id_and_marker(key, id, is_marked);
    }

    #[inline(always)]
    fn push_id_and_marker(&mut self, key: ByteRange, id: ByteRange, is_marked: bool) {
        let key_hash = self.batch.entries.last().map_or(0, |entry| entry.key_hash);
        let id_hash = self.hasher.hash_identity(key_hash, self.texts.get(id));
        self.batch.ids_and_markers.push(IdAndMarker {
            is_marked,
            key,
            id,
            id_hash,
            content: ContentDigest::default(),
        });
    }
}

impl RecordVisitor for DiffBatchBuilder<'_> {
    #[inline(always)]
    fn record(&mut self, text: ByteRange, line: u64, cells: &[Cell]) {
        let batch = &mut self.batch;
        let block = self.texts.block;
        if batch.failure.is_some() {
            return;
        }
        batch.sightings.observe(&self.layout.syntax, || text.slice(block), cells, Some(0));
        let (key_cells, other_cells) = cells.split_at(self.key_fields);
        let key = self.texts.key(key_cells, &self.fields.comparison().sameness);
        // If every field of the key is empty, only the separators remain.
        if key.len() < self.key_fields
            && self.fields.refuses_deletions_without_key
            && let Some(deletion) =
                DeletionWithoutKey::of(RecordRef { layout: self.layout, text: text.slice(block) })
        {
            return self.unreadable(text, line, deletion.fault());
        }
        let digest = match self.digest {
            DigestMethod::WholeText => text,
            DigestMethod::Unmatchable => unmatchable(&mut self.texts, self.side),
            DigestMethod::Listed(count) => self.fields.digest_listed(&mut self.texts, &other_cells[..count]),
            DigestMethod::Typed(typed) => self.typed_digest(typed, other_cells),
            DigestMethod::ByName => {
                let record = RecordRef { layout: self.layout, text: text.slice(block) };
                self.fields.digest_by_name(&mut self.texts, self.side, record)
            }
        };
        self.add(text, line, key, digest);
        if self.has_id_or_marker {
            self.add_id_and_marker(key, cells);
        }
    }

    fn filtered(&mut self, text: ByteRange, _: u64, cells: &[Cell]) {
        if self.batch.failure.is_none() {
            self.batch.sightings.observe(&self.layout.syntax, || text.slice(self.texts.block), cells, None);
            self.batch.filtered.push(self.batch.entries.len());
        }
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
        let comparison = self.fields.comparison();
        let digest = match self.digest {
            DigestMethod::WholeText => 0,
            DigestMethod::Typed(_) if self.ready_digests.is_some() => 0,
            DigestMethod::Listed(1) if !self.fields.has_exact_digests => 1,
            _ => return None,
        };
        let side_fields = &self.fields.ids_and_markers[self.side];
        let id = match side_fields.id_fields {
            _ if !side_fields.marker.names.is_empty() => return None,
            0 => digest,
            1 => side_fields.start,
            _ => return None,
        };
        (self.key_fields == 1 && comparison.sameness.is_plain()).then_some([0, digest, id])
    }

    fn is_ready_for_fast_path(&self) -> bool {
        self.batch.sightings.has_seen_all() && self.batch.failure.is_none()
    }

    #[inline(always)]
    fn try_fast_path(
        &mut self,
        text: ByteRange,
        line: u64,
        plain: impl Fn(usize) -> Option<ByteRange>,
    ) -> bool {
        let digest = match (self.digest, self.ready_digests) {
            (DigestMethod::WholeText, _) => Some(text),
            (_, Some(digests)) => Some(digests[self.batch.entries.len()]),
            _ => plain(1),
        };
        let key = plain(0).filter(|&key| self.texts.is_ascii(key));
        let (Some(key), Some(digest)) = (key, digest) else { return false };
        if self.has_id_or_marker {
            let Some(id) = plain(2).filter(|&id| self.texts.is_ascii(id)) else { return false };
            self.add(text, line, key, digest);
            self.push_id_and_marker(key, id, false);
        } else {
            self.add(text, line, key, digest);
        }
        true
    }

    fn unreadable(&mut self, _: ByteRange, line: u64, fault: RecordFault) {
        self.batch.failure.get_or_insert((line, fault));
    }
}
