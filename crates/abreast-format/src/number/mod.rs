//! Reads numbers as people write them, such as `1.250,00`, `$12.40` and `(30.00)`.
//!
//! Most such texts can be read in only one way. The exception is a text such as `1.250`, whose value depends on the
//! [`DecimalMark`] of its partition.

mod affixes;
mod currency;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use abreast_core::InvalidValue;
use serde::{Deserialize, Serialize};

use affixes::Affixes;
pub(crate) use currency::Currency;

/// The characters other than the point and the comma that may stand between groups of digits.
const OTHER_SEPARATORS: [char; 6] = [' ', '\u{A0}', '\u{202F}', '\u{2009}', '\'', '’'];

/// What stands before the fraction of a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `point`: `1.250` is one and a quarter.
    #[default]
    Point,
    /// `comma`: `1,250` is one and a quarter.
    Comma,
}

impl DecimalMark {
    fn character(self) -> char {
        if self == DecimalMark::Point { '.' } else { ',' }
    }

    fn of(character: char) -> Option<Self> {
        [DecimalMark::Point, DecimalMark::Comma].into_iter().find(|mark| mark.character() == character)
    }

    fn other(self) -> Self {
        if self == DecimalMark::Point { DecimalMark::Comma } else { DecimalMark::Point }
    }
}

impl FromStr for DecimalMark {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "point" => Ok(DecimalMark::Point),
            "comma" => Ok(DecimalMark::Comma),
            _ => Err(InvalidValue::new(format!("'{text}' is not a decimal mark: choose point or comma"))),
        }
    }
}

impl fmt::Display for DecimalMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == DecimalMark::Point { "point" } else { "comma" })
    }
}

/// What one number shows about its partition's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MarkEvidence {
    /// The number has no point and no comma.
    Irrelevant,
    /// Only this mark makes it a number, as with `12,40` or `1.250.000`.
    Proves(DecimalMark),
    /// It has this character once, before three digits, as `1.250` has.
    Ambiguous(DecimalMark),
}

/// A text that is a number under at least one decimal mark.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WrittenNumber<'a> {
    text: &'a str,
    is_negative: bool,
    /// The digits with their separators, and any exponent.
    body: &'a str,
    pub evidence: MarkEvidence,
    pub currency: Option<Currency>,
}

impl<'a> WrittenNumber<'a> {
    /// Returns `None` if the trimmed text is no number.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        Self::parse_plain(text).or_else(|| Self::parse_formatted(text))
    }

    /// Reads the commonest form quickly: digits with at most a minus and a point.
    #[inline]
    fn parse_plain(text: &'a str) -> Option<Self> {
        let body = text.strip_prefix('-').unwrap_or(text);
        let whole_length = body.bytes().take_while(u8::is_ascii_digit).count();
        let evidence = match body.as_bytes().split_at(whole_length) {
            ([], _) => return None,
            (_, []) => MarkEvidence::Irrelevant,
            (whole, [b'.', fraction @ ..]) if fraction.iter().all(u8::is_ascii_digit) => {
                evidence_of_one_separator(whole, DecimalMark::Point, fraction)
            }
            _ => return None,
        };
        Some(WrittenNumber { text, is_negative: body.len() < text.len(), body, evidence, currency: None })
    }

    fn parse_formatted(text: &'a str) -> Option<Self> {
        let (Affixes { is_negative, currency }, body) = Affixes::split(text)?;
        let evidence = match body.split_once(['e', 'E']) {
            None => evidence_of(body)?,
            Some((digits, exponent)) => {
                exponent.parse::<i64>().ok()?;
                match evidence_of(digits)? {
                    // Nobody groups the digits before an exponent.
                    MarkEvidence::Ambiguous(mark) => MarkEvidence::Proves(mark),
                    evidence => evidence,
                }
            }
        };
        Some(WrittenNumber { text, is_negative, body, evidence, currency })
    }

    /// Whether the number is written with the other decimal mark.
    #[inline]
    pub fn contradicts(&self, mark: DecimalMark) -> bool {
        self.evidence == MarkEvidence::Proves(mark.other())
    }

    /// Returns the number as [`Decimal::parse`](crate::decimal::Decimal::parse) reads it. `mark` matters only if the
    /// number is ambiguous.
    #[inline]
    pub fn plain(&self, mark: DecimalMark) -> Cow<'a, [u8]> {
        let mark = if let MarkEvidence::Proves(proven) = self.evidence { proven } else { mark };
        let is_kept = |byte: u8| byte.is_ascii_digit() || matches!(byte, b'e' | b'E' | b'+' | b'-');
        let is_plain_already = self.text.strip_prefix('-').unwrap_or(self.text).len() == self.body.len()
            && self.body.bytes().all(|byte| is_kept(byte) || (byte == b'.' && mark == DecimalMark::Point));
        if is_plain_already {
            return Cow::Borrowed(self.text.as_bytes());
        }
        let mut plain = Vec::with_capacity(self.body.len() + 1);
        plain.extend(self.is_negative.then_some(b'-'));
        for byte in self.body.bytes() {
            if is_kept(byte) {
                plain.push(byte);
            } else if char::from(byte) == mark.character() {
                plain.push(b'.');
            }
        }
        Cow::Owned(plain)
    }
}

/// Returns `None` if digits and separators do not make a number under either mark.
fn evidence_of(digits: &str) -> Option<MarkEvidence> {
    let is_all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((position, last)) = digits.char_indices().rfind(|(_, character)| !character.is_ascii_digit())
    else {
        return (!digits.is_empty()).then_some(MarkEvidence::Irrelevant);
    };
    let (whole, fraction) = (&digits[..position], &digits[position + last.len_utf8()..]);
    match DecimalMark::of(last) {
        Some(mark) if is_all_digits(whole) => {
            (digits.len() > 1).then(|| evidence_of_one_separator(whole.as_bytes(), mark, fraction.as_bytes()))
        }
        Some(mark) if !whole.contains(last) => is_grouped(whole).then_some(MarkEvidence::Proves(mark)),
        Some(separator) => is_grouped(digits).then_some(MarkEvidence::Proves(separator.other())),
        None => is_grouped(digits).then_some(MarkEvidence::Irrelevant),
    }
}

#[inline]
fn evidence_of_one_separator(before: &[u8], separator: DecimalMark, after: &[u8]) -> MarkEvidence {
    if after.len() == 3 && can_be_first_group(before, 3) {
        MarkEvidence::Ambiguous(separator)
    } else {
        MarkEvidence::Proves(separator)
    }
}

fn can_be_first_group(digits: &[u8], max_length: usize) -> bool {
    (1..=max_length).contains(&digits.len()) && digits[0] != b'0'
}

/// Whether one separator groups the digits in threes, as in `1,234,567`, or in the Indian way, as in `12,34,567`.
fn is_grouped(whole: &str) -> bool {
    let is_separator =
        |character: &char| DecimalMark::of(*character).is_some() || OTHER_SEPARATORS.contains(character);
    let Some(separator) = whole.chars().find(is_separator) else { return false };
    let is_group =
        |group: &str, length| group.len() == length && group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.split(separator);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let has_groups_of = |length: usize| {
        can_be_first_group(first.as_bytes(), length) && groups.clone().all(|group| is_group(group, length))
    };
    is_group(first, first.len()) && is_group(last, 3) && (has_groups_of(3) || has_groups_of(2))
}

/// Returns `NaN`, `inf` or `-inf` if the text is some program's spelling of that value.
pub(crate) fn non_finite(text: &[u8]) -> Option<&'static str> {
    const SPELLINGS: [(&str, &str); 5] =
        [("nan", "NaN"), ("inf", "inf"), ("infinity", "inf"), ("-inf", "-inf"), ("-infinity", "-inf")];
    let (_, value) = SPELLINGS.iter().find(|(spelling, _)| text.eq_ignore_ascii_case(spelling.as_bytes()))?;
    Some(value)
}
