//! Says where each name of a job or an expression finds its value, and gives expressions those values.

use std::borrow::Cow;

use super::numbers::{NumberReader, Subject};
use super::{Doubt, Preparation};
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::decimal::Decimal;
use crate::expression::{BorrowedScratch, Exact, Expression, Scope, Value};
use crate::text::trim;
use crate::typed::RowSchema;
use crate::{Layout, SourceTypes};

/// Where the value of a name comes from.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    /// The field with this index among those that are scanned.
    Scanned(usize),
    /// The derived field with this index.
    Derived(usize),
}

/// A field that is read from the records.
pub(super) struct ScannedField<'a> {
    /// The name that the job uses.
    pub name: &'a str,
    /// The name that the records use, if that is in another case.
    pub column: Option<&'a str>,
    /// The value for a record that lacks the field.
    pub constant: Option<&'a str>,
}

/// The slot of every name that is used for one block.
pub(super) struct Slots<'a> {
    /// The expressions' inputs come first.
    pub scanned: Vec<ScannedField<'a>>,
    pub of_job: Vec<Slot>,
    /// The slots of each derived field's expression, and then of each condition.
    pub of_expressions: Vec<Vec<Slot>>,
    pub of_number_fields: Vec<Slot>,
    pub of_filter: Vec<Slot>,
}

impl<'a> Slots<'a> {
    pub fn new(preparation: &'a Preparation, names: &'a [String], schema: Option<&'a RowSchema>) -> Self {
        let side = &*preparation.side;
        let mut scanned: Vec<ScannedField<'a>> = Vec::new();
        let mut slot_of = |name: &'a String, derived_so_far: usize| {
            if let Some(index) = side.derived[..derived_so_far].iter().rposition(|(each, _)| each == name) {
                return Slot::Derived(index);
            }
            Slot::Scanned(scanned.iter().position(|field| field.name == name).unwrap_or_else(|| {
                let constant = preparation.constants.iter().rfind(|(each, _)| each == name);
                let column = schema.and_then(|schema| schema.column_in_another_case(name));
                scanned.push(ScannedField { name, column, constant: constant.map(|(_, value)| &**value) });
                scanned.len() - 1
            }))
        };
        let constant_names = preparation.constants.iter().map(|(name, _)| name);
        for name in side.inputs.iter().map(|(name, _)| name).chain(constant_names) {
            slot_of(name, 0);
        }
        let all = side.derived.len();
        let expressions = side.derived.iter().map(|(_, expression)| expression).chain(&side.conditions);
        let slots_of_expression = |(index, expression): (usize, &'a Expression)| {
            expression.fields().iter().map(|name| slot_of(name, index.min(all))).collect()
        };
        Slots {
            of_expressions: expressions.enumerate().map(slots_of_expression).collect(),
            of_job: names.iter().map(|name| slot_of(name, all)).collect(),
            of_number_fields: side.number_fields.iter().map(|(name, _)| slot_of(name, all)).collect(),
            of_filter: side.filter.names.iter().map(|name| slot_of(name, all)).collect(),
            scanned,
        }
    }
}

/// The values of the current record.
pub(super) struct Record<'a, 'r> {
    pub preparation: &'a Preparation,
    pub layout: &'a Layout,
    pub slots: &'a Slots<'a>,
    pub bytes: &'a [u8],
    /// The same bytes, if they are text in which a plain cell stands for itself: no workbook's, and with no `--null`.
    pub plain_text: Option<&'a str>,
    pub cells: &'r [Cell],
    pub derived: &'r [Value<'a>],
}

impl<'a> Record<'a, '_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'a> {
        let value = match slot {
            Slot::Derived(index) => self.derived[index].clone(),
            Slot::Scanned(index) => match (self.cells[index], self.slots.scanned[index].constant) {
                (Cell { form: CellForm::Absent, .. }, Some(constant)) => Value::Text(constant.into()),
                (cell, _) => self.value_of_cell(cell),
            },
        };
        let is_null = |text: &str| {
            let text = trim(text.as_bytes());
            text.is_empty() || self.preparation.side.sameness.is_null(text)
        };
        match &value {
            Value::Text(text) | Value::Numeral(text) if is_null(text) => Value::Null,
            _ => value,
        }
    }

    #[inline]
    fn value_of_cell(&self, mut cell: Cell) -> Value<'a> {
        // In a table whose columns are aligned with spaces, those are no part of the values.
        if self.layout.syntax.table().is_some_and(|table| table.padded) {
            cell.range = cell.range.trimmed(self.bytes);
        }
        let text = match cell.text(self.bytes) {
            Cow::Borrowed(text) => {
                str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::from)
            }
            Cow::Owned(text) => Cow::Owned(String::from_utf8_lossy(&text).into_owned()),
        };
        match cell.form {
            CellForm::Absent | CellForm::Null => Value::Null,
            CellForm::Bool => Value::Bool(text == "true"),
            _ if !self.layout.is_typed_number(cell, self.bytes) => Value::Text(text),
            _ if self.layout.types == SourceTypes::Unquoted => {
                let shown = Decimal::parse(text.as_bytes()).and_then(Decimal::as_spreadsheets_show_it);
                Value::Numeral(shown.map_or(text, Cow::Owned))
            }
            _ => Value::Numeral(text),
        }
    }
}

/// A record as one expression sees it.
pub(super) struct ExpressionScope<'a, 'r> {
    pub record: Record<'a, 'r>,
    pub numbers: &'r mut NumberReader<'a>,
    pub regex_scratch: &'r mut BorrowedScratch<'a>,
    pub expression: &'a Expression,
    pub slots: &'a [Slot],
    /// What a doubt is about if its value comes from no single field.
    pub subject: Subject<'a>,
}

impl<'a> ExpressionScope<'a, '_> {
    fn subject(&self, field: Option<usize>) -> Subject<'a> {
        let (name, flag) = self.subject;
        (field.map_or(name, |field| &self.expression.fields()[field]), flag)
    }
}

impl<'a> Scope<'a> for ExpressionScope<'a, '_> {
    #[inline]
    fn field(&mut self, field: usize) -> Value<'a> {
        self.record.value(self.slots[field])
    }

    #[inline(always)]
    fn plain_text(&self, field: usize) -> Option<&'a str> {
        let Slot::Scanned(index) = self.slots[field] else { return None };
        let ByteRange { start, end } = self.record.cells[index].plain(self.record.bytes)?;
        self.record.plain_text?.get(start as usize..end as usize)
    }

    #[inline(always)]
    fn plain_number(&self, field: usize) -> Option<Exact> {
        self.numbers.read_plain(self.plain_text(field)?.as_bytes())
    }

    #[inline]
    fn read_number<'t>(&mut self, text: &'t str, field: Option<usize>) -> Option<Cow<'t, [u8]>> {
        let subject = self.subject(field);
        Some(self.numbers.read(text.as_bytes(), subject)?.plain(self.numbers.mark()))
    }

    fn report(&mut self, doubt: Doubt, value: &str, field: Option<usize>) {
        let subject = self.subject(field);
        self.numbers.report(doubt, value.as_bytes(), subject);
    }

    fn regex_scratch(&mut self) -> &mut BorrowedScratch<'a> {
        self.regex_scratch
    }
}
