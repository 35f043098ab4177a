//! Reads the amounts of a join's records, and keeps the accounts of each currency.

mod accounts;
mod amount;

use abreast_core::{Side, Sides};

pub use accounts::{Accounts, DifferenceKind};
pub use amount::AmountReader;
pub(crate) use amount::{AmountValue, read_amount};

use crate::TextEquality;

/// The fields of `--amount` and `--currency`.
#[derive(Clone, Debug)]
pub struct MoneyFields {
    /// Each side's name for the amount.
    pub amount: Sides<String>,
    /// Whether that is the name of a derived field.
    pub is_derived: Sides<bool>,
    /// Each side's name for the currency, if there is one.
    pub currency: Option<Sides<String>>,
    /// Which texts mean no value, and whether the case of a currency matters.
    pub sameness: TextEquality,
}

impl MoneyFields {
    /// Returns a reader of one side's records.
    pub fn reader(&self, side: Side) -> AmountReader {
        let currency = self.currency.as_ref().map(|names| &names[side]);
        AmountReader::new([&self.amount[side]].into_iter().chain(currency).cloned().collect(), &self.sameness)
    }
}

/// The name of the currency that a field with this unescaped text stands for. It is empty if the field is.
///
/// Currencies are compared as keys are. If case does not matter, the name is in capitals, as codes are written.
pub(crate) fn currency_name(text: &[u8], sameness: &TextEquality) -> String {
    let mut normalized = Vec::new();
    sameness.append_key_field(&mut normalized, text, sameness.ignore_case);
    let name = String::from_utf8_lossy(&normalized);
    if sameness.ignore_case { name.to_uppercase() } else { name.into_owned() }
}
