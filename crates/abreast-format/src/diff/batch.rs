//! Parses a block for the diff.

use std::sync::Arc;

use abreast_core::Side;

use super::Fields;
use super::digest::{Digest, unmatchable};
use super::key::KeyWord;
use crate::cell::Cell;
use crate::scan::{Visitor, scan};
use crate::text::{Extent, Texts};
use crate::{Block, Fault, Hasher, Layout, Sightings, Syntax};

/// A readable record.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub(super) text: Extent,
    pub(super) key: KeyWord,
    pub(super) digest: Extent,
    /// The hash of its key.
    pub key_hash: u32,
    /// Counted from the block's first.
    pub(super) line: u32,
}

/// What a record is, apart from its key and its value.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Label {
    pub is_marked: bool,
    pub key: Extent,
    /// Empty if it has none.
    pub id: Extent,
    pub id_hash: u32,
}

/// The records of one block, up to the first that cannot be read.
#[derive(Debug)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
    /// How the partition is written.
    pub layout: Arc<Layout>,
    /// The records, in order.
    pub entries: Vec<Entry>,
    /// For each record, if its side has an id or a marker.
    pub(super) labels: Vec<Label>,
    /// The line of the unreadable record that comes after them, and what is wrong with it.
    pub failure: Option<(u64, Fault)>,
    /// Which fields were seen.
    pub sightings: Sightings,
}

impl Batch {
    /// Parses a block of one side.
    pub fn parse(block: Block, side: Side, fields: &Fields, hasher: &Hasher) -> Batch {
        let (names, syntax) = (fields.names(side), &block.layout.syntax);
        let batch = Batch {
            bytes: Vec::new(),
            first_line: block.first_line,
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            labels: Vec::new(),
            failure: None,
            sightings: Sightings::new(names.len()),
        };
        let (key_fields, digest) = (fields.comparison().key[side].len(), fields.digest_for(syntax));
        let mut builder = Builder {
            batch,
            side,
            syntax,
            fields,
            key_fields,
            has_labels: names.len() > fields.labels[side].start,
            digest,
            hasher,
            texts: Texts::new(&block.bytes),
        };
        scan(&block, names, &mut builder);
        let (batch, made) = (builder.batch, builder.texts.made);
        Batch { bytes: block.followed_by(&made), ..batch }
    }

    /// The line of the record with this number, or after the last of the unreadable one.
    pub fn line_of(&self, nth: usize) -> Option<u64> {
        let line = self.entries.get(nth).map(|entry| self.first_line + u64::from(entry.line));
        line.or(self.failure.as_ref().map(|&(line, _)| line))
    }
}

struct Builder<'a> {
    batch: Batch,
    side: Side,
    syntax: &'a Syntax,
    fields: &'a Fields,
    key_fields: usize,
    has_labels: bool,
    digest: Digest,
    hasher: &'a Hasher,
    texts: Texts<'a>,
}

impl Builder<'_> {
    #[inline(always)]
    fn add(&mut self, text: Extent, line: u64, key: Extent, digest: Extent) {
        let word = KeyWord::new(&self.texts, key);
        let key_hash = match word.extent() {
            None => self.hasher.hash_word(word.0),
            Some(_) => self.hasher.hash(self.texts.get(key)),
        };
        self.batch.entries.push(Entry {
            text,
            key: word,
            digest,
            key_hash,
            line: (line - self.batch.first_line) as u32,
        });
    }

    fn label(&mut self, key: Extent, cells: &[Cell]) {
        let (labels, sameness) = (&self.fields.labels[self.side], &self.fields.comparison().sameness);
        let (id_cells, marker_cells) = cells[labels.start..].split_at(labels.id_fields);
        let is_marked =
            !marker_cells.is_empty() && labels.marker.passes(&mut self.texts, marker_cells, sameness);
        // Separators alone are no id.
        let id = Some(self.texts.exact_key(id_cells, sameness)).filter(|id| id.len() >= id_cells.len());
        let (id, key_hash) =
            (id.unwrap_or_default(), self.batch.entries.last().map_or(0, |entry| entry.key_hash));
        let id_hash = self.hasher.hash_identity(key_hash, self.texts.get(id));
        self.batch.labels.push(Label { is_marked, key, id, id_hash });
    }
}

impl Visitor for Builder<'_> {
    #[inline(always)]
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]) {
        let (batch, block) = (&mut self.batch, self.texts.block);
        if batch.failure.is_some() {
            return;
        }
        batch.sightings.note(self.syntax, || text.of(block), cells, Some(0));
        let (key_cells, other_cells) = cells.split_at(self.key_fields);
        let key = self.texts.key(key_cells, &self.fields.comparison().sameness);
        let digest = match self.digest {
            Digest::WholeText => text,
            Digest::Unmatchable => unmatchable(&mut self.texts, self.side),
            Digest::Listed(count) => self.fields.digest_listed(&mut self.texts, &other_cells[..count]),
            Digest::ByName => {
                self.fields.digest_by_name(&mut self.texts, self.side, self.syntax, text.of(block))
            }
        };
        self.add(text, line, key, digest);
        if self.has_labels {
            self.label(key, cells);
        }
    }

    fn quick_fields(&self) -> Option<[usize; 3]> {
        match (self.key_fields, self.digest) {
            _ if self.has_labels || !self.fields.comparison().sameness.is_plain() => None,
            (1, Digest::WholeText) => Some([0; 3]),
            (1, Digest::Listed(1)) if !self.fields.comparison().exact => Some([0, 1, 1]),
            _ => None,
        }
    }

    fn is_ready_for_quick(&self) -> bool {
        self.batch.sightings.has_seen_all() && self.batch.failure.is_none()
    }

    #[inline(always)]
    fn quick(&mut self, text: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool {
        let digest = if let Digest::WholeText = self.digest { Some(text) } else { plain(1) };
        let (Some(key), Some(digest)) = (plain(0).filter(|&key| self.texts.is_ascii(key)), digest) else {
            return false;
        };
        self.add(text, line, key, digest);
        true
    }

    fn unreadable(&mut self, _: Extent, line: u64, fault: Fault) {
        self.batch.failure.get_or_insert((line, fault));
    }
}
