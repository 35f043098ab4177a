//! The cells of a workbook, as they are read back from the rows that were gathered for a sheet.

use crate::cell::CellForm;
use crate::decimal::Decimal;
use crate::json::members_of;

/// A spreadsheet keeps this many digits of a number.
const MAX_EXACT_DIGITS: u32 = 15;

/// A spreadsheet shows at most this many digits after the point.
const MAX_PLACES: usize = 30;

/// The value of one cell of a workbook.
#[derive(Clone, Debug, PartialEq)]
pub enum SheetCell {
    /// A text, which is never taken for a formula, a number or a date.
    Text(String),
    /// A number that a spreadsheet holds exactly, and how many digits it has after the point.
    Number(f64, usize),
    /// True or false.
    Bool(bool),
}

impl SheetCell {
    /// The cell for a number that is written as in JSON. It is a text if a spreadsheet would round it.
    pub fn of_number(text: &str) -> SheetCell {
        let exact = || {
            let decimal = Decimal::parse(text.as_bytes())?;
            let (coefficient, _) = decimal.as_coefficient_and_power()?;
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            let written_places = fraction.bytes().take_while(u8::is_ascii_digit).count();
            let places = written_places.max(usize::try_from(decimal.fraction_digits()).ok()?);
            let fits = coefficient.unsigned_abs() < 10_u64.pow(MAX_EXACT_DIGITS)
                && decimal.magnitude() <= MAX_EXACT_DIGITS.into()
                && places <= MAX_PLACES;
            fits.then_some(SheetCell::Number(text.parse().ok()?, places))
        };
        exact().unwrap_or_else(|| SheetCell::Text(text.to_owned()))
    }

    /// Returns each cell of one gathered row that is not empty, with the index of its column.
    pub fn read_row(row: &[u8]) -> impl Iterator<Item = (usize, SheetCell)> {
        members_of(row, 0).into_iter().enumerate().filter_map(|(column, member)| {
            let text = String::from_utf8_lossy(&member.value.text(row)).into_owned();
            let cell = match member.value.form {
                _ if text.is_empty() => return None,
                CellForm::Number => SheetCell::of_number(&text),
                CellForm::Bool => SheetCell::Bool(text == "true"),
                _ => SheetCell::Text(text),
            };
            Some((column, cell))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_a_spreadsheet_would_round_stays_text() {
        assert_eq!(SheetCell::of_number("-12.40"), SheetCell::Number(-12.4, 2));
        assert_eq!(SheetCell::of_number("1e-3"), SheetCell::Number(0.001, 3));
        assert_eq!(SheetCell::of_number("9999999999999.99"), SheetCell::Number(9_999_999_999_999.99, 2));
        for text in ["99999999999999.99", "1000000000000000", "0.1234567890123456", "1e400", "1e-400"] {
            assert_eq!(SheetCell::of_number(text), SheetCell::Text(text.to_owned()));
        }
    }
}
