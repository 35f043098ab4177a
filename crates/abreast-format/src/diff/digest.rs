//! Computes a record's digest: a byte string such that two records with equal digests have equal values.
//!
//! A digest is not a hash, so equal digests are proof. Unequal digests prove nothing (`1.0` may equal `1`),
//! and the records are then compared field by field. Digests are computed during parsing, on any thread, so
//! the state machine seldom does more than compare bytes.

use std::sync::OnceLock;

use abreast_core::{Side, Sides};

use super::KnownPartition;
use super::typed_digest::TypedDigest;
use crate::Syntax;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::compare::{CombinedComparison, ComparedFields, Comparison, RecordRef};
use crate::filter::RecordMarker;
use crate::record_fields::{FieldFinder, RecordFields};
use crate::scan::last_of_each_name;
use crate::text::{FIELD_SEPARATOR, TextArena, trim};

/// Limits the memory of one block's digests, which repeat the column names and so can be far longer than the
/// rows. Past the limit, the block's remaining records are compared field by field.
const MAX_DIGEST_BYTES: usize = 16 << 20;

/// The fields that a diff reads from each side, and how their digest is computed.
#[derive(Debug)]
pub struct DiffFields {
    comparison: CombinedComparison,
    /// Whether digests tell types and spaces apart, as they must if any field is compared exactly.
    pub(super) has_exact_digests: bool,
    /// Each side's field names, in this order: the key, the fields of the digest, the fields that only have
    /// to exist, the id, and the marker.
    names: Sides<Vec<String>>,
    pub(super) ids_and_markers: Sides<IdAndMarkerFields>,
    plan: DigestPlan,
    /// Whether equal texts can be different values on the two sides, as a time without an offset is when the
    /// sides have different zones. If so, digests are not used.
    pub distrusts_text: bool,
    /// Whether an arriving record equals a waiting one only if their fingerprints agree too. An unordered diff finds
    /// most partners by fingerprint, and its result must not depend on which ones it finds in another way.
    pub requires_equal_fingerprints: bool,
    /// Whether a change event that deletes a row, but has an empty key, cannot be read. That deletion would be lost.
    pub refuses_deletions_without_key: bool,
}

/// The fields of one side that make up a record's id and its marker.
#[derive(Clone, Debug, Default)]
pub(super) struct IdAndMarkerFields {
    /// The index of the first of these fields among the side's names. The id's fields come before the
    /// marker's.
    pub start: usize,
    /// The number of fields in the id.
    pub id_fields: usize,
    pub marker: RecordMarker,
}

/// How a job's digests are computed.
#[derive(Debug)]
enum DigestPlan {
    /// All partitions have the same typed columns, so a record's own bytes are its digest, packed or not.
    WholeRow,
    /// A record's text is its digest, if it has this syntax. The first block to be parsed sets that.
    WholeText(OnceLock<Syntax>),
    Listed(Sides<Vec<String>>),
    Typed(TypedDigest),
    ByName,
}

impl DigestPlan {
    fn new(combined: &CombinedComparison, is_exact: bool, known: &[KnownPartition<'_>]) -> Self {
        let comparison = &Comparison { exact: is_exact, ..combined.without_renamed().clone() };
        if combined.renames_nothing() {
            return Self::of_comparison(comparison, known);
        }
        match common_columns(comparison, known) {
            Some(columns) => {
                let names = Sides::from_fn(|side| [&columns[..], combined.renamed_fields(side)].concat());
                Self::of_comparison(
                    &Comparison { values: ComparedFields::Listed(names), ..comparison.clone() },
                    known,
                )
            }
            None => DigestPlan::ByName,
        }
    }

    fn of_comparison(comparison: &Comparison, known: &[KnownPartition<'_>]) -> Self {
        let compares_whole_records = comparison.key[Side::Left] == comparison.key[Side::Right]
            && matches!(&comparison.values, ComparedFields::AllBut(ignored) if ignored.is_empty());
        let first_columns = known.first().and_then(|first| first.typed_columns.as_ref());
        let have_same_types =
            first_columns.is_some() && known.iter().all(|each| each.typed_columns.as_ref() == first_columns);
        let syntaxes = || known.iter().filter_map(|partition| partition.syntax);
        let are_alike = syntaxes().zip(syntaxes().skip(1)).all(|(one, next)| one.parses_same_as(next));
        let compares_whole_records =
            compares_whole_records && known.iter().all(|each| each.added_fields.is_empty());
        if compares_whole_records && have_same_types {
            DigestPlan::WholeRow
        } else if let Some(typed) = TypedDigest::plan(comparison, known) {
            DigestPlan::Typed(typed)
        } else if compares_whole_records && are_alike {
            DigestPlan::WholeText(OnceLock::new())
        } else if let ComparedFields::Listed(names) = &comparison.values {
            DigestPlan::Listed(names.clone())
        } else if let Some(columns) = common_columns(comparison, known) {
            DigestPlan::Listed(Sides::new(columns.clone(), columns))
        } else {
            DigestPlan::ByName
        }
    }

    /// Returns the fields that the digest is made from, if it has a list of them.
    fn digested_names(&self, side: Side) -> &[String] {
        match self {
            DigestPlan::Listed(names) | DigestPlan::Typed(TypedDigest { names, .. }) => &names[side],
            _ => &[],
        }
    }
}

/// How the digests of one block's records are computed.
#[derive(Clone, Copy, Debug)]
pub(super) enum DigestMethod<'a> {
    /// The record's own bytes are the digest.
    WholeText,
    /// The digest joins the values of this many fields, which follow the key's.
    Listed(usize),
    /// The digest has the typed values of the fields that follow the key's.
    Typed(&'a TypedDigest),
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
        let known = Vec::from_iter(known.iter().map(|&(side, syntax)| KnownPartition::new(side, syntax)));
        Self::for_partitions(comparison, &known)
    }

    /// As [`new`](Self::new), for partitions that may have typed columns.
    pub fn for_partitions(comparison: impl Into<CombinedComparison>, known: &[KnownPartition<'_>]) -> Self {
        let comparison = comparison.into();
        let given = comparison.given();
        let has_exact_digests = comparison.parts().any(|part| part.exact);
        let plan = DigestPlan::new(&comparison, has_exact_digests, known);
        let mut must_exist = Vec::from_iter(given.special_fields().cloned());
        if let ComparedFields::AllBut(ignored) = &given.values {
            must_exist.extend(ignored.iter().cloned());
        }
        let names = Sides::from_fn(|side| {
            let singled_out = [comparison.renamed_fields(side), comparison.exact_fields(side)].concat();
            [&given.key[side][..], plan.digested_names(side), &singled_out, &must_exist].concat()
        });
        let ids_and_markers = Sides::from_fn(|side| IdAndMarkerFields {
            start: names[side].len(),
            ..IdAndMarkerFields::default()
        });
        DiffFields {
            comparison,
            has_exact_digests,
            names,
            ids_and_markers,
            plan,
            distrusts_text: false,
            requires_equal_fingerprints: false,
            refuses_deletions_without_key: false,
        }
    }

    /// Adds the fields of a side's id, and the fields and values that mark a barrier or a deletion. Call this
    /// at most once for each side.
    pub fn label(&mut self, side: Side, id: &[String], marker: &[(String, String)]) {
        let marker = RecordMarker::new(marker, &self.comparison().sameness);
        self.names[side].extend(id.iter().chain(&marker.names).cloned());
        self.ids_and_markers[side] =
            IdAndMarkerFields { id_fields: id.len(), marker, ..self.ids_and_markers[side] };
    }

    /// Marks the side's change events that delete their rows too. Call this after [`label`](Self::label).
    pub fn mark_deleted_rows(&mut self, side: Side) {
        let marker = &mut self.ids_and_markers[side].marker;
        marker.mark_deleted_rows();
        self.names[side].extend(marker.names.last().cloned());
    }

    /// Whether a record of this side is marked as a barrier or a deletion.
    pub fn is_marked(&self, side: Side, record: RecordRef<'_>) -> bool {
        let marker = &self.ids_and_markers[side].marker;
        marker.marks_record(record, &mut FieldFinder::default(), &self.comparison().sameness)
    }

    /// Returns the settings of the comparison, without those that single out some fields.
    pub fn comparison(&self) -> &Comparison {
        self.comparison.given()
    }

    /// Returns what decides whether two records are equal.
    pub fn combined_comparison(&self) -> &CombinedComparison {
        &self.comparison
    }

    /// Returns a side's field names, in the order that [`FieldPresence`](crate::FieldPresence) uses.
    pub fn names(&self, side: Side) -> &[String] {
        &self.names[side]
    }

    /// Whether packed rows can be digested as they are. If not, they have to be written as text first.
    pub(super) fn takes_packed_rows(&self) -> bool {
        matches!(self.plan, DigestPlan::WholeRow | DigestPlan::Typed(_) | DigestPlan::Listed(_))
    }

    pub(super) fn digest_for(&self, syntax: &Syntax) -> DigestMethod<'_> {
        match &self.plan {
            _ if self.distrusts_text => DigestMethod::Unmatchable,
            DigestPlan::WholeRow => DigestMethod::WholeText,
            DigestPlan::WholeText(first) if first.get_or_init(|| syntax.clone()).parses_same_as(syntax) => {
                DigestMethod::WholeText
            }
            DigestPlan::WholeText(_) | DigestPlan::ByName => DigestMethod::ByName,
            DigestPlan::Listed(names) => DigestMethod::Listed(names[Side::Left].len()),
            DigestPlan::Typed(typed) => DigestMethod::Typed(typed),
        }
    }

    #[inline(always)]
    pub(super) fn digest_listed(&self, texts: &mut TextArena<'_>, cells: &[Cell]) -> ByteRange {
        if !self.has_exact_digests {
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
        record: RecordRef<'_>,
    ) -> ByteRange {
        if texts.derived.len() > MAX_DIGEST_BYTES {
            return unmatchable(texts, side);
        }
        let syntax = &record.layout.syntax;
        let record = RecordFields::of(record);
        let fields = last_of_each_name(record.all());
        texts.add_derived(|digest| {
            // No record starts with this byte, so the digest cannot equal a whole-text digest.
            digest.push(FIELD_SEPARATOR);
            for (name, cell) in fields {
                let has_value = self.has_exact_digests || !cell.range.is_empty();
                if has_value && !self.comparison.without_renamed().leaves_out(side, syntax, &name) {
                    digest.extend_from_slice(&name);
                    digest.push(FIELD_SEPARATOR);
                    self.append(digest, cell, &record.bytes);
                }
            }
            let renamed = self.comparison.renamed_fields(side);
            if !renamed.is_empty() {
                for cell in record.named(renamed) {
                    self.append(digest, cell, &record.bytes);
                }
            }
        })
    }

    fn append(&self, digest: &mut Vec<u8>, cell: Cell, bytes: &[u8]) {
        if self.has_exact_digests {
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

/// Returns the compared columns, if every partition declares its columns and all have the same ones.
fn common_columns(comparison: &Comparison, known: &[KnownPartition<'_>]) -> Option<Vec<String>> {
    let names = known.first()?.compared_columns(comparison)?;
    known.iter().all(|partition| partition.has_compared_columns(comparison, &names)).then_some(names)
}
