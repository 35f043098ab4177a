//! Parses times that are numbers: a count of units since 1970, or of days since some date.

use abreast_core::Timestamp;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use super::{TimeFault, in_range};
use crate::decimal::Decimal;

/// Parses a number of units since 1970, where a unit is `10^digits` nanoseconds. Returns `None` if the text
/// is not a number.
///
/// Without `digits`, the number's size decides the unit. Up to 11 digits are seconds, up to 14 are
/// milliseconds, up to 17 are microseconds, and more are nanoseconds.
pub(super) fn parse(text: &[u8], digits: Option<u32>) -> Option<Result<Timestamp, TimeFault>> {
    let digits_for = |magnitude| {
        digits.unwrap_or(match magnitude {
            ..=11 => 9,
            12..=14 => 6,
            15..=17 => 3,
            _ => 0,
        })
    };
    if let Some(whole) = short_integer(text) {
        let unit = 10_i64.pow(digits_for(text.len() as i128));
        return Some(in_range(i128::from(whole) * i128::from(unit)));
    }
    let number = Decimal::parse(text)?;
    Some(number.scaled(digits_for(number.magnitude())).ok_or(TimeFault::OutOfRange).and_then(in_range))
}

/// Parses the commonest case in one pass: up to 19 digits, with no sign or leading zero.
fn short_integer(text: &[u8]) -> Option<u64> {
    let [b'1'..=b'9', ..] = text else { return None };
    let add = |value: u64, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'));
    if text.len() > 19 {
        return None;
    }
    text.iter().try_fold(0, add)
}

/// Parses a count of days. The result is rounded to the millisecond, because the float that a spreadsheet stores is
/// not more precise.
pub(super) fn parse_days(text: &[u8], day_zero: Date) -> Result<DateTime, TimeFault> {
    const PLACES: u32 = 14;
    let days =
        Decimal::parse(text).ok_or(TimeFault::Unfitting)?.scaled(PLACES).ok_or(TimeFault::OutOfRange)?;
    let millis = (days * 86_400_000 + 10_i128.pow(PLACES) / 2).div_euclid(10_i128.pow(PLACES));
    let since = SignedDuration::from_millis(i64::try_from(millis).map_err(|_| TimeFault::OutOfRange)?);
    day_zero.at(0, 0, 0, 0).checked_add(since).map_err(|_| TimeFault::OutOfRange)
}
