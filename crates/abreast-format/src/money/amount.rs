//! Reads a field as an exact amount.

use abreast_core::Amount;

use crate::cell::{Cell, CellForm};
use crate::compare::RecordRef;
use crate::decimal::Decimal;
use crate::expression::Exact;
use crate::number::{Currency, DecimalMark, WrittenNumber, non_finite};
use crate::prepare::Doubt;
use crate::record_fields::{FieldFinder, RecordFields};
use crate::text::trim;
use crate::{SourceTypes, TextEquality};

/// What a field has, when it is read as an amount.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AmountValue {
    /// An amount, and the currency that its text names, as `$12.40` does.
    Amount(Amount, Option<Currency>),
    Empty,
    /// Something else. It has a doubt unless the check of the fields that are numbers has reported the value already.
    Unusable(Option<Doubt>),
}

impl AmountValue {
    #[inline(always)]
    pub fn amount(self) -> Option<Amount> {
        if let AmountValue::Amount(amount, _) = self { Some(amount) } else { None }
    }
}

/// Reads one of a record's cells as an amount.
#[inline(always)]
pub(crate) fn read_amount(record: &RecordFields<'_>, cell: Cell, sameness: &TextEquality) -> AmountValue {
    let stands_for_itself = record.spelling.decimal_mark == DecimalMark::Point
        && !matches!(record.layout.types, SourceTypes::Unquoted)
        && sameness.nulls.is_empty();
    if stands_for_itself
        && let Some(number) = Exact::parse_short(cell.range.slice(&record.bytes))
        && let Some(amount) = number.to_amount()
    {
        return AmountValue::Amount(amount, None);
    }
    read_written_amount(record, cell, sameness)
}

#[inline(never)]
fn read_written_amount(record: &RecordFields<'_>, cell: Cell, sameness: &TextEquality) -> AmountValue {
    let unescaped = cell.text(&record.bytes);
    let text = trim(&unescaped);
    if text.is_empty() || sameness.is_null(text) {
        return AmountValue::Empty;
    }
    let amount_of = |plain: &[u8], currency| match Exact::parse(plain).and_then(Exact::to_amount) {
        Some(amount) => AmountValue::Amount(amount, currency),
        None => AmountValue::Unusable(Some(Doubt::TooLongForAmount)),
    };
    if record.layout.is_typed_number(cell, &record.bytes) && non_finite(text).is_none() {
        // Only the digits that a spreadsheet shows of a computed fraction are reliable.
        let is_of_spreadsheet = record.layout.types == SourceTypes::Unquoted;
        let shown =
            Decimal::parse(text).filter(|_| is_of_spreadsheet).and_then(Decimal::as_spreadsheets_show_it);
        return amount_of(shown.as_ref().map_or(text, String::as_bytes), None);
    }
    let mark = record.spelling.decimal_mark;
    match WrittenNumber::parse(text).filter(|number| !number.contradicts(mark)) {
        Some(number) => amount_of(&number.plain(mark), number.currency),
        None => {
            let is_reported =
                matches!(cell.kind(), CellForm::Text | CellForm::Bool) && non_finite(text).is_none();
            AmountValue::Unusable((!is_reported).then_some(Doubt::NotANumber))
        }
    }
}

/// Reads the amount and the currency of one side's records.
#[derive(Clone, Debug)]
pub struct AmountReader {
    /// The name of the amount, followed by that of any currency.
    names: Vec<String>,
    sameness: TextEquality,
    finder: FieldFinder,
}

impl AmountReader {
    pub(super) fn new(names: Vec<String>, sameness: &TextEquality) -> Self {
        AmountReader { names, sameness: sameness.clone(), finder: FieldFinder::default() }
    }

    /// Returns a record's amount, if it has one.
    pub fn amount(&mut self, record: RecordRef<'_>) -> Option<Amount> {
        self.read(&RecordFields::of(record)).amount()
    }

    /// Reads a record's amount. Its cells are then available until the next record is read.
    #[inline(always)]
    pub(super) fn read(&mut self, record: &RecordFields<'_>) -> AmountValue {
        self.finder.find(record, &self.names);
        read_amount(record, self.amount_cell(), &self.sameness)
    }

    #[inline(always)]
    pub(super) fn amount_cell(&self) -> Cell {
        self.finder.cells[0]
    }

    /// An absent cell if there is no field for the currency.
    #[inline(always)]
    pub(super) fn currency_cell(&self) -> Cell {
        self.finder.cells.get(1).copied().unwrap_or_default()
    }
}
