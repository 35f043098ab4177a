//! Digests for a diff in which a side has typed columns, as Parquet does.
//!
//! The digest of a packed row is made of its values as they are. A record in any other format is parsed into the same
//! types, so it gets the same digest however it spells them: `7.50` for the decimal 7.5, or `2026-03-01 14:00:00` for
//! a timestamp. That is sound only because every pair has a record of the typed side. Two texts such as `7.50` and
//! `7.5` would not be equal to each other.
//!
//! A digest has the values of fixed size, and then the texts, each after its length. An empty text is the same as a
//! null, as it is in a comparison. If any value of fixed size is null, a byte follows for each, which says whether it is.

use abreast_core::{Side, Sides};

use super::KnownPartition;
use crate::TextEquality;
use crate::byte_range::ByteRange;
use crate::cell::Cell;
use crate::compare::{ComparedFields, Comparison};
use crate::text::trim;
use crate::typed::{FixedColumns, PackedBlock, TextColumns, ValueKind, ValueParser, push_with_length};

/// The first byte of these digests. No record and no other digest starts with it.
const TYPED_DIGEST_MARK: u8 = 0xFD;

/// The fields of a typed digest.
#[derive(Debug)]
pub(super) struct TypedDigest {
    pub names: Sides<Vec<String>>,
    /// Each field's kind on the typed side. A field that has no fixed size there counts as text.
    kinds: Vec<ValueKind>,
}

impl TypedDigest {
    /// Returns `None` if the settings or the partitions rule such digests out.
    pub fn plan(comparison: &Comparison, known: &[KnownPartition<'_>]) -> Option<Self> {
        // With `--null -999`, the number -999 is null but the text `-999.0` is not, although both parse alike.
        let may_be_typed_value = |null: &String| null.bytes().any(|byte| byte.is_ascii_digit());
        if comparison.exact || comparison.sameness.nulls.iter().any(may_be_typed_value) {
            return None;
        }
        Side::BOTH.into_iter().find_map(|side| Self::with_typed_side(comparison, known, side))
    }

    fn with_typed_side(comparison: &Comparison, known: &[KnownPartition<'_>], side: Side) -> Option<Self> {
        let mut of_side = known.iter().filter(|partition| partition.side == side);
        let first = of_side.next()?;
        // An added field may hide a column, and its values need not have that column's type.
        if known.iter().any(|partition| partition.side == side && !partition.added_fields.is_empty()) {
            return None;
        }
        let columns = first.typed_columns.as_ref()?;
        let others: Vec<_> =
            of_side.map(|partition| partition.typed_columns.as_ref()).collect::<Option<_>>()?;
        let names = match &comparison.values {
            ComparedFields::Listed(names) => names.clone(),
            ComparedFields::AllBut(_) => {
                let names = first.compared_columns(comparison)?;
                if !known.iter().all(|partition| partition.has_compared_columns(comparison, &names)) {
                    return None;
                }
                Sides::new(names.clone(), names)
            }
        };
        let kinds_in = |columns: &Vec<(String, ValueKind)>| {
            let by_name: foldhash::HashMap<_, _> = columns.iter().map(|(name, kind)| (name, *kind)).collect();
            let kind = |name| by_name.get(name).copied().filter(|kind| kind.fixed_size().is_some());
            Vec::from_iter(names[side].iter().map(|name| kind(name).unwrap_or(ValueKind::Text)))
        };
        let kinds = kinds_in(columns);
        let do_all_agree = others.into_iter().all(|other| other == columns || kinds_in(other) == kinds);
        do_all_agree.then_some(TypedDigest { names, kinds })
    }

    /// The fields of fixed size, or else the texts, each with its index and its kind.
    fn fields(&self, are_texts: bool) -> impl Iterator<Item = (usize, ValueKind)> {
        self.kinds
            .iter()
            .copied()
            .enumerate()
            .filter(move |&(_, kind)| (kind == ValueKind::Text) == are_texts)
    }

    /// Appends the digest of a record whose fields are these cells of `bytes`. Returns `None` if a field is not a
    /// value of its kind, and what has been appended is then of no use.
    #[inline]
    pub fn append_cells(
        &self,
        digest: &mut Vec<u8>,
        (cells, bytes): (&[Cell], &[u8]),
        sameness: &TextEquality,
        parser: &mut ValueParser,
    ) -> Option<()> {
        let is_null = |text: &[u8]| text.is_empty() || sameness.is_null(text);
        let mut has_nulls = false;
        digest.push(TYPED_DIGEST_MARK);
        for (field, kind) in self.fields(false) {
            // A number or a time has no escapes unless its writer chose to add some, which is too rare to serve.
            let text = cells[field].range.trimmed(bytes).slice(bytes);
            if cells[field].is_escaped() {
                return None;
            } else if is_null(text) {
                digest.resize(digest.len() + kind.fixed_size()?, 0);
                has_nulls = true;
            } else {
                parser.parse(kind, text, digest)?;
            }
        }
        for (field, _) in self.fields(true) {
            let untrimmed = cells[field].text(bytes);
            let text = trim(&untrimmed);
            push_with_length(digest, if is_null(text) { b"" } else { text });
        }
        if has_nulls {
            let nulls = self.fields(false).map(|(field, _)| is_null(trim(cells[field].range.slice(bytes))));
            digest.extend(nulls.map(u8::from));
        }
        Some(())
    }

    /// Appends the digest of each packed row to the block's `bytes`, and returns where they are. Returns `None` if the
    /// rows have some field in another kind, so that they need [`append_cells`](Self::append_cells).
    pub fn append_packed(
        &self,
        side: Side,
        block: &PackedBlock,
        bytes: &mut Vec<u8>,
    ) -> Option<Vec<ByteRange>> {
        let columns_of = |are_texts: bool| {
            let column_of = |(field, kind): (usize, ValueKind)| {
                block
                    .schema
                    .column(&self.names[side][field])
                    .filter(|&column| block.schema.columns[column].kind == kind)
            };
            self.fields(are_texts).map(column_of).collect::<Option<Vec<usize>>>()
        };
        let (fixed_columns, text_columns) = (columns_of(false)?, columns_of(true)?);
        let fixed = FixedColumns::new(block.schema, &fixed_columns);
        let mut texts = TextColumns::new(block.schema, &text_columns);
        let mut digests = Vec::with_capacity(bytes.len());
        let mut ranges = Vec::with_capacity(block.rows(bytes).len());
        for row in block.rows(bytes) {
            let start = bytes.len() + digests.len();
            digests.push(TYPED_DIGEST_MARK);
            for values in fixed.adjacent_values(row) {
                digests.extend_from_slice(values);
            }
            for text in texts.of(row) {
                push_with_length(&mut digests, trim(text));
            }
            if fixed.is_any_null(row) {
                digests.extend(fixed_columns.iter().map(|&column| u8::from(row.is_null(column))));
            }
            ranges.push(ByteRange::new(start, bytes.len() + digests.len()));
        }
        bytes.reserve_exact(digests.len());
        bytes.extend_from_slice(&digests);
        Some(ranges)
    }
}
