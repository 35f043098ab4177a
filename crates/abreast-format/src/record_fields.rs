//! Finds the fields of one readable record, whether it is text, packed or annotated.

use std::borrow::Cow;

use crate::annotated::{RecordParts, Spelling};
use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::csv::{self, RowReader, UnquotedRow};
use crate::json::{self, Member, Parser};
use crate::scan::{NamedCell, all_fields, nested_fields};
use crate::text::bytes_equal;
use crate::typed::PackedRow;
use crate::{CsvLayout, Layout, Syntax};

/// A record as text. An added field hides any of the record's own that has its name.
pub(crate) struct RecordFields<'a> {
    pub layout: &'a Layout,
    pub spelling: Spelling,
    /// The record's own text, followed by its added fields. All cells point into this.
    pub bytes: Cow<'a, [u8]>,
    own_length: usize,
}

impl<'a> RecordFields<'a> {
    #[inline(always)]
    pub fn of(RecordRef { layout, text }: RecordRef<'a>) -> Self {
        let parts = RecordParts::of(text);
        let (bytes, own_length) = match PackedRow::of(parts.own()) {
            None => (Cow::Borrowed(parts.body), parts.own_length),
            Some(row) => {
                let mut json = row.to_json();
                let own_length = json.len();
                json.extend_from_slice(parts.added());
                (Cow::Owned(json), own_length)
            }
        };
        RecordFields { layout, spelling: parts.spelling, bytes, own_length }
    }

    fn has_added_fields(&self) -> bool {
        self.own_length < self.bytes.len()
    }

    /// Returns the record's own text, without its added fields.
    pub fn own(&self) -> &[u8] {
        &self.bytes[..self.own_length]
    }

    /// Returns every field, apart from those of a change event's envelope.
    pub fn all(&self) -> Vec<NamedCell<'_>> {
        let mut fields = all_fields(&self.layout.syntax, self.own());
        if self.spelling.is_change_event {
            crate::debezium::remove_envelope_fields(&mut fields, self.own());
        }
        if self.has_added_fields() {
            for added in nested_fields(&self.bytes, self.own_length as u32) {
                let is_hidden = |name: &[u8]| {
                    *name == *added.0 || (self.layout.has_columns() && name.eq_ignore_ascii_case(&added.0))
                };
                fields.retain(|(name, _)| !is_hidden(name));
                fields.push(added);
            }
        }
        fields
    }

    /// Returns the value of each of `names`. For one record after another, a [`FieldFinder`] is faster.
    pub fn named(&self, names: &[String]) -> Vec<Cell> {
        let mut finder = FieldFinder::default();
        finder.find(self, names);
        finder.cells
    }
}

/// Finds the same named fields in one record after another.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldFinder {
    /// The value of each name in the latest record.
    pub cells: Vec<Cell>,
    /// The column of each name in the latest CSV record, if it had one.
    last_columns: Vec<Option<usize>>,
    field_starts: Vec<u32>,
    members: Vec<Member>,
}

impl FieldFinder {
    #[inline(always)]
    pub fn find(&mut self, record: &RecordFields<'_>, names: &[String]) {
        if self.find_in_unquoted_row(record, names).is_none() {
            self.find_in_any_record(record, names);
        }
    }

    /// The fast path, for a row of CSV whose header has the fields where the latest record's had them.
    #[inline(always)]
    fn find_in_unquoted_row(&mut self, record: &RecordFields<'_>, names: &[String]) -> Option<()> {
        let table = record.layout.syntax.table().filter(|_| !record.has_added_fields())?;
        let row =
            UnquotedRow::of(&record.bytes, table.delimiter).filter(|_| self.knows_columns(table, names))?;
        for (cell, column) in self.cells.iter_mut().zip(&self.last_columns) {
            *cell = csv::cell(&record.bytes, row.field((*column)?)?);
        }
        Some(())
    }

    /// The records of a side nearly always have the same header, but they need not.
    #[inline(always)]
    fn knows_columns(&self, table: &CsvLayout, names: &[String]) -> bool {
        let is_in_place = |(name, column): (&String, &Option<usize>)| {
            let found = column.and_then(|column| table.columns.get(column));
            found.is_some_and(|found| bytes_equal(found.as_bytes(), name.as_bytes()))
        };
        self.last_columns.len() == names.len() && names.iter().zip(&self.last_columns).all(is_in_place)
    }

    #[inline(never)]
    fn find_in_any_record(&mut self, record: &RecordFields<'_>, names: &[String]) {
        let bytes = &*record.bytes;
        self.cells.clear();
        self.cells.resize(names.len(), Cell::default());
        if record.has_added_fields() {
            self.fill_from_json(bytes, record.own_length, names);
            if self.cells.iter().all(|cell| cell.form != CellForm::Absent) {
                return;
            }
        }
        match &record.layout.syntax {
            Syntax::Csv(table) => self.fill_from_csv(record.own(), table, names),
            Syntax::Json(_) => self.fill_from_json(bytes, 0, names),
        }
    }

    /// Fills the cells that are still absent.
    fn fill_from_csv(&mut self, text: &[u8], table: &CsvLayout, names: &[String]) {
        if !self.knows_columns(table, names) {
            self.last_columns = table.columns_named(names.iter());
        }
        let mut rows = RowReader::reuse(std::mem::take(&mut self.field_starts), text, table);
        rows.next_row();
        for (cell, column) in self.cells.iter_mut().zip(&self.last_columns) {
            if let (CellForm::Absent, Some(column)) = (cell.form, *column) {
                *cell = rows.cell(column);
            }
        }
        self.field_starts = rows.into_buffer();
    }

    /// Fills the cells that are still absent, from the object or array at `start`.
    fn fill_from_json(&mut self, bytes: &[u8], start: usize, names: &[String]) {
        self.members.clear();
        let parsed = Parser::new(bytes, start, true).nested(|member| self.members.push(member));
        debug_assert!(parsed.is_ok(), "the record was checked when it was read");
        for (cell, name) in self.cells.iter_mut().zip(names) {
            if cell.form == CellForm::Absent {
                *cell = json::find(bytes, &self.members, name.as_bytes());
            }
        }
    }
}
