//! Parses a block for the join: each record is rejected, filtered, or gets an entry.

use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::reorder::Turn;

use super::Fields;
use crate::cell::{Cell, Form};
use crate::scan::{Visitor, nested_fields, scan};
use crate::text::{Extent, SEPARATOR, Texts, excerpt};
use crate::time::{TimeFault, TimeParser};
use crate::{Block, Fault, Hasher, Layout, Sightings};

/// A record with a usable time.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// When it takes effect; for the caller to set.
    pub turn: Turn,
    /// When it happened.
    pub time: Timestamp,
    /// The physical line on which it starts.
    pub line: u64,
    /// The hash of its key.
    pub key_hash: u32,
    pub(super) id_hash: u32,
    pub(super) text: Extent,
    pub(super) key: Extent,
    pub(super) id: Extent,
}

impl Entry {
    /// Whether it goes on to take effect. If not, it was filtered or rejected, and only moves the
    /// high mark.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        !self.key.is_empty()
    }

    /// The hash of its key and id, if it has an id.
    #[inline]
    pub fn id_hash(&self) -> Option<u32> {
        (!self.id.is_empty()).then_some(self.id_hash)
    }
}

/// A record that cannot take part.
#[derive(Clone, Debug)]
pub struct Rejection {
    /// The physical line on which it starts.
    pub line: u64,
    pub(super) text: Extent,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    Unreadable(Fault),
    Missing { field: usize },
    EmptyKey { field: usize },
    Time { fault: TimeFault, value: Extent },
}

impl Rejection {
    /// Whether its fields can be told apart, so that it may have a key.
    pub fn is_readable(&self) -> bool {
        !matches!(self.cause, Cause::Unreadable(_))
    }
}

/// The records of one block.
#[derive(Debug)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    /// How the partition is written.
    pub layout: Arc<Layout>,
    /// The records that have a usable time, in order.
    pub entries: Vec<Entry>,
    /// The records that cannot take part, in order.
    pub rejections: Vec<Rejection>,
    /// How many records failed `where`.
    pub filtered: u64,
    /// How many passed it.
    pub passed: u64,
    /// Which fields were seen.
    pub sightings: Sightings,
}

impl Batch {
    /// Parses a block.
    pub fn parse(block: Block, fields: &Fields, hasher: &Hasher) -> Batch {
        let batch = Batch {
            bytes: Vec::new(),
            layout: Arc::clone(&block.layout),
            entries: Vec::with_capacity(block.lines as usize + 1),
            rejections: Vec::new(),
            filtered: 0,
            passed: 0,
            sightings: Sightings::new(fields.names.len()),
        };
        let (texts, times) = (Texts::new(&block.bytes), TimeParser::new(&block.layout.times));
        let mut builder = Builder { batch, fields, hasher, texts, times };
        scan(&block, &fields.names, &mut builder);
        let (batch, made) = (builder.batch, builder.texts.made);
        Batch { bytes: block.followed_by(&made), ..batch }
    }

    /// Why a record was rejected. Without `with_value`, records with one cause get the same words.
    pub fn reason(&self, rejection: &Rejection, fields: &Fields, with_value: bool) -> String {
        match &rejection.cause {
            Cause::Unreadable(Fault::Json { .. }) if !with_value => "invalid JSON".to_owned(),
            Cause::Unreadable(fault) => fault.to_string(),
            Cause::Missing { field } => format!("the record has no field '{}'", fields.names[*field]),
            Cause::EmptyKey { field } => format!("the key field '{}' is empty", fields.names[*field]),
            Cause::Time { fault, value } if with_value && !value.is_empty() => {
                format!(
                    "'{}' in the time field '{}' {fault}",
                    excerpt(value.of(&self.bytes)),
                    fields.time().join(",")
                )
            }
            Cause::Time { fault, .. } => format!("the time field '{}' {fault}", fields.time().join(",")),
        }
    }

    /// A record's key, as it compares.
    #[inline]
    pub fn key(&self, entry: &Entry) -> &[u8] {
        entry.key.of(&self.bytes)
    }

    /// A record's id, as it compares; empty if it has none.
    #[inline]
    pub fn id(&self, entry: &Entry) -> &[u8] {
        entry.id.of(&self.bytes)
    }

    /// A record's bytes.
    #[inline]
    pub fn record(&self, entry: &Entry) -> &[u8] {
        entry.text.of(&self.bytes)
    }

    /// A rejected record's bytes.
    pub fn text(&self, rejection: &Rejection) -> &[u8] {
        rejection.text.of(&self.bytes)
    }

    /// The names of the fields of the first JSON record that has a usable time.
    pub fn first_member_names(&self) -> Option<Vec<String>> {
        let text =
            self.entries.first().filter(|_| self.layout.syntax.table().is_none())?.text.of(&self.bytes);
        Some(
            nested_fields(text, 0)
                .iter()
                .map(|(name, _)| String::from_utf8_lossy(name).into_owned())
                .collect(),
        )
    }

    /// The first record after which the partition cannot be trusted, with the reason.
    pub fn failure(&self) -> Option<(u64, &Fault)> {
        self.rejections.iter().find_map(|rejection| match &rejection.cause {
            Cause::Unreadable(fault @ Fault::HeaderChanged) => Some((rejection.line, fault)),
            _ => None,
        })
    }
}

struct Builder<'a> {
    batch: Batch,
    fields: &'a Fields,
    hasher: &'a Hasher,
    texts: Texts<'a>,
    times: TimeParser<'a>,
}

impl Builder<'_> {
    /// The key, or else the index of a field of it that is empty.
    #[inline(always)]
    fn key(&mut self, cells: &[Cell]) -> Result<Extent, usize> {
        let key = self.texts.key(cells, &self.fields.sameness);
        let empty = match cells {
            [_] => key.is_empty().then_some(0),
            _ => self.texts.get(key).split(|&byte| byte == SEPARATOR).position(<[u8]>::is_empty),
        };
        empty.map_or(Ok(key), Err)
    }

    #[inline(always)]
    fn hash_id(&self, key_hash: u32, id: Extent) -> u32 {
        self.hasher.hash_identity(key_hash, self.texts.get(id))
    }

    #[cold]
    fn reject(&mut self, text: Extent, line: u64, cells: &[Cell], field: usize, cause: Cause) {
        let cause = if cells[field].form == Form::Absent { Cause::Missing { field } } else { cause };
        self.batch.rejections.push(Rejection { line, text, cause });
    }
}

impl Visitor for Builder<'_> {
    #[inline(always)]
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]) {
        let fields = self.fields;
        let passes = fields.filter.passes(&mut self.texts, &cells[fields.id.end..], &fields.sameness);
        let (batch, block) = (&mut self.batch, self.texts.block);
        batch.sightings.note(&batch.layout.syntax, || text.of(block), cells, passes.then_some(batch.passed));
        *if passes { &mut batch.passed } else { &mut batch.filtered } += 1;

        let value = self.texts.joined(&cells[fields.time.clone()], b' ');
        let time = match self.times.parse(self.texts.get(value)) {
            Ok(time) => time,
            Err(_) if !passes => return,
            Err(fault) => {
                return self.reject(text, line, cells, fields.time.start, Cause::Time { fault, value });
            }
        };
        let (mut key, mut key_hash, mut id, mut id_hash) = (Extent::default(), 0, Extent::default(), 0);
        if passes {
            match self.key(&cells[fields.key.clone()]) {
                Ok(found) => (key, key_hash) = (found, self.hasher.hash(self.texts.get(found))),
                Err(field) => self.reject(text, line, cells, field, Cause::EmptyKey { field }),
            }
            if !fields.id.is_empty() {
                let found = self.texts.exact_key(&cells[fields.id.clone()], &fields.sameness);
                if found.len() >= fields.id.len() {
                    (id, id_hash) = (found, self.hash_id(key_hash, found));
                }
            }
        }
        self.batch.entries.push(Entry {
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

    fn quick_fields(&self) -> Option<[usize; 3]> {
        let Fields { key, time, id, filter, sameness, .. } = self.fields;
        let is_simple = key.len() == 1
            && time.len() == 1
            && id.len() <= 1
            && filter.names.is_empty()
            && sameness.is_plain();
        is_simple.then_some([key.start, time.start, if id.is_empty() { key.start } else { id.start }])
    }

    fn is_ready_for_quick(&self) -> bool {
        self.batch.sightings.has_seen_all()
    }

    #[inline(always)]
    fn quick(&mut self, text: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool {
        let block = self.texts.block;
        let (Some(key), Some(time)) = (plain(0).filter(|&key| self.texts.is_ascii(key)), plain(1)) else {
            return false;
        };
        let Ok(time) = self.times.parse(time.of(block)) else { return false };
        let (key_hash, mut id, mut id_hash) = (self.hasher.hash(key.of(block)), Extent::default(), 0);
        if !self.fields.id.is_empty() {
            let Some(found) = plain(2).filter(|&id| self.texts.is_ascii(id)) else { return false };
            (id, id_hash) = (found, self.hash_id(key_hash, found));
        }
        self.batch.passed += 1;
        self.batch.entries.push(Entry {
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

    fn unreadable(&mut self, text: Extent, line: u64, fault: Fault) {
        self.batch.rejections.push(Rejection { line, text, cause: Cause::Unreadable(fault) });
    }
}
