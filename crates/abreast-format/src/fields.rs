//! Which of the fields that a job names were seen, and what the records have instead.

use crate::Syntax;
use crate::cell::{Cell, Form};
use crate::scan::{all_fields, nested_fields};

/// How many names are collected to suggest from.
const MAX_NAMES: usize = 200;

/// How many of a block's records they are collected from.
const SAMPLED_RECORDS: u32 = 8;

/// What one block showed of the named fields.
#[derive(Clone, Debug, Default)]
pub struct Sightings {
    /// For each field, whether any record had it.
    pub seen: Vec<bool>,
    /// For each field, how many records passed `where` before the first that did so and had it.
    pub passed_before: Vec<Option<u64>>,
    /// The fields of a few records that lacked one.
    pub names: Vec<String>,
    missing: usize,
    sampled: u32,
}

impl Sightings {
    pub(crate) fn new(fields: usize) -> Self {
        Sightings {
            seen: vec![false; fields],
            passed_before: vec![None; fields],
            missing: fields,
            ..Self::default()
        }
    }

    /// Whether further records can show nothing new.
    #[inline(always)]
    pub(crate) fn has_seen_all(&self) -> bool {
        self.missing == 0
    }

    /// `passed_before` is how many earlier records passed `where`, if this one did.
    #[inline(always)]
    pub(crate) fn note<'a>(
        &mut self,
        syntax: &Syntax,
        record: impl FnOnce() -> &'a [u8],
        cells: &[Cell],
        passed_before: Option<u64>,
    ) {
        if self.missing > 0 {
            self.look(syntax, record(), cells, passed_before);
        }
    }

    fn look(&mut self, syntax: &Syntax, record: &[u8], cells: &[Cell], passed_before: Option<u64>) {
        for (field, _) in cells.iter().enumerate().filter(|(_, cell)| cell.form != Form::Absent) {
            self.seen[field] = true;
            if self.passed_before[field].is_none() && passed_before.is_some() {
                self.passed_before[field] = passed_before;
                self.missing -= 1;
            }
        }
        if self.sampled < SAMPLED_RECORDS && cells.iter().any(|cell| cell.form == Form::Absent) {
            self.sampled += 1;
            for (name, cell) in all_fields(syntax, record) {
                self.collect(String::from_utf8_lossy(&name).into_owned(), cell, record);
            }
        }
    }

    fn collect(&mut self, path: String, cell: Cell, record: &[u8]) {
        if self.names.len() >= MAX_NAMES {
            return;
        }
        if !self.names.contains(&path) {
            self.names.push(path.clone());
        }
        if cell.form == Form::Object {
            for (name, inner) in nested_fields(record, cell.extent.start) {
                self.collect(format!("{path}.{}", String::from_utf8_lossy(&name)), inner, record);
            }
        }
    }
}
