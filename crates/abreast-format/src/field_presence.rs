//! Tracks which of the fields that a job names occur in the records.
//!
//! When a field is missing, the names that the records do have are collected, so that the error can suggest
//! one.

use crate::Syntax;
use crate::cell::{Cell, CellForm};
use crate::scan::{all_fields, nested_fields};
use crate::typed::record_text;

/// The most field names that are collected for suggestions.
const MAX_NAMES: usize = 200;

/// The most records of one block from which field names are collected.
const SAMPLED_RECORDS: u32 = 8;

/// Which of the job's fields occurred in one block.
#[derive(Clone, Debug, Default)]
pub struct FieldPresence {
    /// For each field, whether any record had it.
    pub seen: Vec<bool>,
    /// For each field, how many records passed the `where` filter before the first passing record that had
    /// the field. `None` if no passing record had it.
    pub passed_before: Vec<Option<u64>>,
    /// The field names of a few records that lacked one of the job's fields.
    pub names: Vec<String>,
    /// How many of the job's fields no passing record has had yet.
    missing: usize,
    /// How many records have contributed to `names`.
    sampled: u32,
}

impl FieldPresence {
    pub(crate) fn new(fields: usize) -> Self {
        FieldPresence {
            seen: vec![false; fields],
            passed_before: vec![None; fields],
            missing: fields,
            ..Self::default()
        }
    }

    /// Adds further fields after these.
    pub(crate) fn append(&mut self, other: FieldPresence) {
        self.seen.extend(other.seen);
        self.passed_before.extend(other.passed_before);
        self.names.extend(other.names);
        self.missing += other.missing;
    }

    /// Whether every field has been seen in a passing record, so that later records need not be observed.
    #[inline(always)]
    pub(crate) fn has_seen_all(&self) -> bool {
        self.missing == 0
    }

    /// Notes which fields one record has. If the record passed the `where` filter, `passed_before` is the
    /// number of earlier records that also passed.
    #[inline(always)]
    pub(crate) fn observe<'a>(
        &mut self,
        syntax: &Syntax,
        record: impl FnOnce() -> &'a [u8],
        cells: &[Cell],
        passed_before: Option<u64>,
    ) {
        if self.missing > 0 {
            self.observe_cells(syntax, record(), cells, passed_before);
        }
    }

    fn observe_cells(&mut self, syntax: &Syntax, record: &[u8], cells: &[Cell], passed_before: Option<u64>) {
        for (field, _) in cells.iter().enumerate().filter(|(_, cell)| cell.form != CellForm::Absent) {
            self.seen[field] = true;
            if self.passed_before[field].is_none() && passed_before.is_some() {
                self.passed_before[field] = passed_before;
                self.missing -= 1;
            }
        }
        if self.sampled < SAMPLED_RECORDS && cells.iter().any(|cell| cell.form == CellForm::Absent) {
            self.sampled += 1;
            let record = &*record_text(record);
            for (name, cell) in all_fields(syntax, record) {
                self.collect_names(String::from_utf8_lossy(&name).into_owned(), cell, record);
            }
        }
    }

    /// Adds `path` to the names, and then the dotted paths of its members if its value is an object.
    fn collect_names(&mut self, path: String, cell: Cell, record: &[u8]) {
        if self.names.len() >= MAX_NAMES {
            return;
        }
        if !self.names.contains(&path) {
            self.names.push(path.clone());
        }
        if cell.form == CellForm::Object {
            for (name, inner) in nested_fields(record, cell.range.start) {
                self.collect_names(format!("{path}.{}", String::from_utf8_lossy(&name)), inner, record);
            }
        }
    }
}
