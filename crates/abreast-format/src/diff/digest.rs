//! A record's digest: bytes that, if equal for two records, prove that their values are equal.
//!
//! Unequal digests prove nothing, and the records are then compared field by field. Digests are made
//! while parsing, on any thread, so the state machine seldom does more than compare bytes.

use std::sync::OnceLock;

use abreast_core::{Side, Sides};

use crate::Syntax;
use crate::cell::Cell;
use crate::compare::{Comparison, Values};
use crate::filter::Filter;
use crate::scan::{all_fields, last_of_each_name};
use crate::text::{Extent, SEPARATOR, Texts, trim};

/// Digests repeat the column names, which can be far longer than the rows. Past this many bytes of
/// them, the rest of a block does without.
const MAX_DIGEST_BYTES: usize = 16 << 20;

/// The fields that a diff reads from each side, and how it digests them.
#[derive(Debug)]
pub struct Fields {
    comparison: Comparison,
    /// The key's names, the digested fields' names, those that only have to exist, and the labels'.
    names: Sides<Vec<String>>,
    pub(super) labels: Sides<Labels>,
    /// How many fields the digest lists, if it is made from a list.
    listed: Option<usize>,
    /// Records of this syntax are their own digests. `None` if no record can be.
    plain_syntax: Option<OnceLock<Syntax>>,
    /// Whether the same text can be another value on the other side, as a time in another zone is.
    pub distrusts_text: bool,
}

/// The fields that say what a record is, apart from its key and its value.
#[derive(Clone, Debug, Default)]
pub(super) struct Labels {
    /// Where their names start: the id's, then the marker's.
    pub start: usize,
    pub id_fields: usize,
    pub marker: Filter,
}

/// How the records of one block are digested.
#[derive(Clone, Copy, Debug)]
pub(super) enum Digest {
    WholeText,
    Listed(usize),
    ByName,
    /// Every pair has to be compared field by field.
    Unmatchable,
}

impl Fields {
    /// `known` has the syntax of each partition with records, or `None` if that is not known yet.
    /// Tables among them must have the same columns, apart from those that are left out.
    pub fn new(comparison: Comparison, known: &[(Side, Option<&Syntax>)]) -> Self {
        let syntaxes = || known.iter().filter_map(|&(_, syntax)| syntax);
        let are_alike = syntaxes().zip(syntaxes().skip(1)).all(|(one, next)| one.reads_like(next));
        let (mut also, mut plain_syntax) = (Vec::from_iter(comparison.special_fields().cloned()), None);
        let listed = match &comparison.values {
            Values::Listed(names) => Some(names.clone()),
            Values::AllBut(ignored)
                if are_alike
                    && ignored.is_empty()
                    && comparison.key[Side::Left] == comparison.key[Side::Right] =>
            {
                plain_syntax = Some(OnceLock::new());
                None
            }
            Values::AllBut(ignored) => {
                also.extend(ignored.iter().cloned());
                common_columns(&comparison, known).map(|columns| Sides::new(columns.clone(), columns))
            }
        };
        let names = Sides::from_fn(|side| {
            [&comparison.key[side][..], listed.as_ref().map_or(&[][..], |listed| &listed[side]), &also]
                .concat()
        });
        let labels = Sides::from_fn(|side| Labels { start: names[side].len(), ..Labels::default() });
        Fields {
            comparison,
            names,
            labels,
            listed: listed.map(|listed| listed[Side::Left].len()),
            plain_syntax,
            distrusts_text: false,
        }
    }

    /// Adds a side's id, and the fields and values that mark a barrier or a deletion. Call it once a side.
    pub fn label(&mut self, side: Side, id: &[String], marker: &[(String, String)]) {
        let marker = Filter::new(marker, &self.comparison.sameness);
        self.names[side].extend(id.iter().chain(&marker.names).cloned());
        self.labels[side] = Labels { id_fields: id.len(), marker, ..self.labels[side] };
    }

    /// What makes two records equal.
    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// A side's names, in the order that [`Sightings`](crate::Sightings) use.
    pub fn names(&self, side: Side) -> &[String] {
        &self.names[side]
    }

    pub(super) fn digest_for(&self, syntax: &Syntax) -> Digest {
        let is_plain = |plain: &OnceLock<Syntax>| plain.get_or_init(|| syntax.clone()).reads_like(syntax);
        match self.listed {
            _ if self.distrusts_text => Digest::Unmatchable,
            Some(count) => Digest::Listed(count),
            None if self.plain_syntax.as_ref().is_some_and(is_plain) => Digest::WholeText,
            None => Digest::ByName,
        }
    }

    #[inline(always)]
    pub(super) fn digest_listed(&self, texts: &mut Texts<'_>, cells: &[Cell]) -> Extent {
        if !self.comparison.exact {
            return texts.joined(cells, SEPARATOR);
        }
        let block = texts.block;
        texts.make(|digest| cells.iter().for_each(|&cell| self.append(digest, cell, block)))
    }

    pub(super) fn digest_by_name(
        &self,
        texts: &mut Texts<'_>,
        side: Side,
        syntax: &Syntax,
        record: &[u8],
    ) -> Extent {
        if texts.made.len() > MAX_DIGEST_BYTES {
            return unmatchable(texts, side);
        }
        let fields = last_of_each_name(all_fields(syntax, record));
        texts.make(|digest| {
            // No record's own text starts so.
            digest.push(SEPARATOR);
            for (name, cell) in fields {
                let counts = self.comparison.exact || !cell.extent.is_empty();
                if counts && !self.comparison.leaves_out(side, syntax, &name) {
                    digest.extend_from_slice(&name);
                    digest.push(SEPARATOR);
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
        digest.push(SEPARATOR);
    }
}

/// A digest that no record of the other side has.
pub(super) fn unmatchable(texts: &mut Texts<'_>, side: Side) -> Extent {
    texts.make(|digest| digest.extend([SEPARATOR, SEPARATOR, side as u8]))
}

/// The compared columns, if every partition is known to be a table that has just those.
fn common_columns(comparison: &Comparison, known: &[(Side, Option<&Syntax>)]) -> Option<Vec<String>> {
    let mut common: Option<Vec<String>> = None;
    for &(side, syntax) in known {
        let (syntax, table) = (syntax?, syntax?.table()?);
        let is_compared =
            |&column: &usize| !comparison.leaves_out(side, syntax, table.columns[column].as_bytes());
        let compared: Vec<usize> = (0..table.columns.len()).filter(is_compared).collect();
        let names = common
            .get_or_insert_with(|| compared.iter().map(|&column| table.columns[column].clone()).collect());
        let mut found = names.iter().map(|name| table.column(name)).collect::<Option<Vec<usize>>>()?;
        found.sort_unstable();
        if found != compared {
            return None;
        }
    }
    common
}
