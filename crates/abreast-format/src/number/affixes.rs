//! Reads what stands around the digits of an amount: its sign and its currency.

use super::Currency;

/// The hyphen, the minus sign, and the dash that word processors make of a hyphen.
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];

pub(super) struct Affixes {
    pub is_negative: bool,
    pub currency: Option<Currency>,
}

/// The affixes that have been read so far.
#[derive(Default)]
struct Found {
    /// Whether the amount is negative, once it has a sign.
    sign: Option<bool>,
    currency: Option<Currency>,
    has_open_parenthesis: bool,
}

impl Affixes {
    /// Returns the affixes and the text between them. Returns `None` if anything else stands around the digits, or if
    /// there are two signs.
    pub fn split(text: &str) -> Option<(Affixes, &str)> {
        let mut found = Found::default();
        let mut rest = text;
        while !starts_with_digits(rest) {
            rest = found.take_prefix(rest)?.trim_start();
        }
        // A point may end a number, as in `12.`. In the Swiss `12.-`, though, the dash is no sign.
        let ends_with_point = rest.strip_suffix('.').is_some_and(ends_with_digit);
        while !ends_with_point && !ends_with_digit(rest) {
            rest = found.take_suffix(rest)?.trim_end();
        }
        let affixes = Affixes { is_negative: found.sign == Some(true), currency: found.currency };
        (!found.has_open_parenthesis).then_some((affixes, rest))
    }
}

fn starts_with_digits(text: &str) -> bool {
    text.strip_prefix(['.', ',']).unwrap_or(text).starts_with(|first: char| first.is_ascii_digit())
}

fn ends_with_digit(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit())
}

impl Found {
    fn take_prefix<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if let Some(rest) = text.strip_prefix('(') {
            self.has_open_parenthesis = true;
            return self.add_sign(true, rest);
        }
        if let Some(rest) = text.strip_prefix(MINUS_SIGNS) {
            return self.add_sign(true, rest);
        }
        if let Some(rest) = text.strip_prefix('+') {
            return self.add_sign(false, rest);
        }
        let (name, rest) = text.split_at(text.find(ends_name)?);
        self.add_currency(name, rest)
    }

    fn take_suffix<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if let Some(rest) = text.strip_suffix(')') {
            return std::mem::take(&mut self.has_open_parenthesis).then_some(rest);
        }
        if let Some(rest) = text.strip_suffix(MINUS_SIGNS) {
            return self.add_sign(true, rest);
        }
        if let Some(rest) = text.strip_suffix('+') {
            return self.add_sign(false, rest);
        }
        let rest = text.trim_end_matches(|character| !ends_name(character));
        match &text[rest.len()..] {
            debit if debit.eq_ignore_ascii_case("DR") => self.add_sign(true, rest),
            credit if credit.eq_ignore_ascii_case("CR") => self.add_sign(false, rest),
            name => self.add_currency(name, rest),
        }
    }

    fn add_sign<'a>(&mut self, is_negative: bool, rest: &'a str) -> Option<&'a str> {
        self.sign.replace(is_negative).is_none().then_some(rest)
    }

    /// An amount may name its currency twice, as `$12.40 USD` does.
    fn add_currency<'a>(&mut self, name: &'a str, rest: &'a str) -> Option<&'a str> {
        let named = Currency::named(name)?;
        self.currency = Some(self.currency.map_or(Some(named), |earlier| earlier.narrowed_by(named))?);
        Some(rest)
    }
}

/// Whether a character cannot be part of a currency's name. Nor can a point, so `$.50` keeps its fraction.
fn ends_name(character: char) -> bool {
    character.is_ascii_digit()
        || character.is_whitespace()
        || MINUS_SIGNS.contains(&character)
        || "+().,".contains(character)
}
