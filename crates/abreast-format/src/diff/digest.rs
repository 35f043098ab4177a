//! Computes a record's digest: a byte string such that two records with equal digests have equal values.
//!
//! A digest is not a hash, so equal digests are proof. Unequal digests prove nothing (`1.0` may equal `1`),
//! and the records are then compared field by field. Digests are computed during parsing, on any thread, so
//! the state machine seldom does more than compare bytes.

use std::sync::OnceLock;

use abreast_core::{Side, Sides};

use crate::Syntax;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::compare::{ComparedFields, Comparison};
use crate::filter::RecordFilter;
use crate::scan::{all_fields, last_of_each_name};
use crate::text::{FIELD_SEPARATOR, TextArena, trim};

/// Limits the memory of one block's digests, which repeat the column names and so can be far longer than the
/// rows. Past the limit, the block's remaining records are compared field by field.
const MAX_DIGEST_BYTES: usize = 16 << 20;

/// The fields that a diff reads from each side, and how their digest is computed.
#[derive(Debug)]
pub struct DiffFields {
    comparison: Comparison,
    /// Each side's field names, in this order: the key, the fields of the digest, the fields that only have
    /// to exist, the id, and the marker.
    names: Sides<Vec<String>>,
    pub(super) ids_and_markers: Sides<IdAndMarkerFields>,
    /// The number of fields in the digest, if the digest is computed from a list of fields.
    listed: Option<usize>,
    /// The syntax whose records serve as their own digests. The first block to be parsed sets it. `None` if
    /// the settings or the partitions rule that out.
    whole_text_syntax: Option<OnceLock<Syntax>>,
    /// Whether equal texts can be different values on the two sides, as a time without an offset is when the
    /// sides have different zones. If so, digests are not used.
    pub distrusts_text: bool,
}

/// The fields of one side that make up a record's id and its marker.
#[derive(Clone, Debug, Default)]
pub(super) struct IdAndMarkerFields {
    /// The index of the first of these fields among the side's names. The id's fields come before the
    /// marker's.
    pub start: usize,
    /// The number of fields in the id.
    pub id_fields: usize,
    pub marker: RecordFilter,
}

/// How the digests of one block's records are computed.
#[derive(Clone, Copy, Debug)]
pub(super) enum DigestMethod {
    /// The record's own bytes are the digest.
    WholeText,
    /// The digest joins the values of this many fields, which follow the key's.
    Listed(usize),
    /// The digest has the name and value of each compared field, sorted by name.
    ByName,
    /// The digest equals none from the other side, so every pair is compared field by field.
    Unmatchable,
}

impl DiffFields {
    /// Plans which fields to read. `known` has the side and syntax of each partition that has records, with
    /// `None` for a syntax that is not known yet.
    ///
    /// The CSV partitions among them must have the same columns, apart from columns that are not compared.
    pub fn new(comparison: Comparison, known: &[(Side, Option<&Syntax>)]) -> Self {
        let syntaxes = || known.iter().filter_map(|&(_, syntax)| syntax);
        let are_alike = syntaxes().zip(syntaxes().skip(1)).all(|(one, next)| one.parses_same_as(next));
        let mut must_exist = Vec::from_iter(comparison.special_fields().cloned());
        let mut whole_text_syntax = None;
        let listed = match &comparison.values {
            ComparedFields::Listed(names) => Some(names.clone()),
            ComparedFields::AllBut(ignored)
                if are_alike
                    && ignored.is_empty()
                    && comparison.key[Side::Left] == comparison.key[Side::Right] =>
            {
                whole_text_syntax = Some(OnceLock::new());
                None
            }
            ComparedFields::AllBut(ignored) => {
                must_exist.extend(ignored.iter().cloned());
                common_columns(&comparison, known).map(|columns| Sides::new(columns.clone(), columns))
            }
        };
        let names = Sides::from_fn(|side| {
            let digested = listed.as_ref().map_or(&[][..], |listed| &listed[side]);
            [&comparison.key[side][..], digested, &must_exist].concat()
        });
        let ids_and_markers = Sides::from_fn(|side| IdAndMarkerFields {
            start: names[side].len(),
            ..IdAndMarkerFields::default()
        });
        DiffFields {
            comparison,
            names,
            ids_and_markers,
            listed: listed.map(|listed| listed[Side::Left].len()),
            whole_text_syntax,
            distrusts_text: false,
        }
    }

    /// Adds the fields of a side's id, and the fields and values that mark a barrier or a deletion. Call this
    /// at most once for each side.
    pub fn label(&mut self, side: Side, id: &[String], marker: &[(String, String)]) {
        let marker = RecordFilter::new(marker, &self.comparison.sameness);
        self.names[side].extend(id.iter().chain(&marker.names).cloned());
        self.ids_and_markers[side] =
            IdAndMarkerFields { id_fields: id.len(), marker, ..self.ids_and_markers[side] };
    }

    /// Returns the settings that decide whether two records are equal.
    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// Returns a side's field names, in the order that [`FieldPresence`](crate::FieldPresence) uses.
    pub fn names(&self, side: Side) -> &[String] {
        &self.names[side]
    }

    pub(super) fn digest_for(&self, syntax: &Syntax) -> DigestMethod {
        let is_plain = |plain: &OnceLock<Syntax>| plain.get_or_init(|| syntax.clone()).parses_same_as(syntax);
        match self.listed {
            _ if self.distrusts_text => DigestMethod::Unmatchable,
            Some(count) => DigestMethod::Listed(count),
            None if self.whole_text_syntax.as_ref().is_some_and(is_plain) => DigestMethod::WholeText,
            None => DigestMethod::ByName,
        }
    }

    #[inline(always)]
    pub(super) fn digest_listed(&self, texts: &mut TextArena<'_>, cells: &[Cell]) -> ByteRange {
        if !self.comparison.exact {
            return texts.joined(cells, FIELD_SEPARATOR);
        }
        let block = texts.block;
        texts.add_derived(|digest| {
            for &cell in cells {
                self.append(digest, cell, block);
            }
        })
    }

    pub(super) fn digest_by_name(
        &self,
        texts: &mut TextArena<'_>,
        side: Side,
        syntax: &Syntax,
        record: &[u8],
    ) -> ByteRange {
        if texts.derived.len() > MAX_DIGEST_BYTES {
            return unmatchable(texts, side);
        }
        let fields = last_of_each_name(all_fields(syntax, record));
        texts.add_derived(|digest| {
            // No record starts with this byte, so the digest cannot equal a whole-text digest.
            digest.push(FIELD_SEPARATOR);
            for (name, cell) in fields {
                let has_value = self.comparison.exact || !cell.range.is_empty();
                if has_value && !self.comparison.leaves_out(side, syntax, &name) {
                    digest.extend_from_slice(&name);
                    digest.push(FIELD_SEPARATOR);
                    self.append(digest, cell, record);
                }
            }
        })
    }

    fn append(&self, digest: &mut Vec<u8>, cell: Cell, bytes: &[u8]) {
        if self.comparison.exact {
            digest.push(cell.kind() as u8);
            digest.extend_from_slice(&cell.text(bytes));
        } else {
            digest.extend_from_slice(trim(&cell.text(bytes)));
        }
        digest.push(FIELD_SEPARATOR);
    }
}

/// Returns a digest that no record of the other side has.
pub(super) fn unmatchable(texts: &mut TextArena<'_>, side: Side) -> ByteRange {
    texts.add_derived(|digest| digest.extend([FIELD_SEPARATOR, FIELD_SEPARATOR, side as u8]))
}

/// Returns the compared columns, if every partition is known to be CSV and all have the same ones.
fn common_columns(comparison: &Comparison, known: &[(Side, Option<&Syntax>)]) -> Option<Vec<String>> {
    let mut common: Option<Vec<String>> = None;
    for &(side, syntax) in known {
        let syntax = syntax?;
        let table = syntax.table()?;
        let is_compared =
            |&column: &usize| !comparison.leaves_out(side, syntax, table.columns[column].as_bytes());
        let compared: Vec<usize> = (0..table.columns.len()).filter(is_compared).collect();
        let names = common
            .get_or_insert_with(|| compared.iter().map(|&column| table.columns[column].clone()).collect());
        let mut found = table.columns_named(names.iter()).into_iter().collect::<Option<Vec<usize>>>()?;
        found.sort_unstable();
        if found != compared {
            return None;
        }
    }
    common
}
