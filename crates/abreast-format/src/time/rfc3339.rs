//! The fast path for times such as `2026-03-01T14:05:09.123Z`.
//!
//! Neighbouring records usually share a date, so the last date is cached and only the time of day is parsed.
//! Any text that this parser declines goes to the general parser. Where both accept a text, they agree.

use abreast_core::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::{SECOND, SECONDS_IN_RANGE};

pub(super) struct Rfc3339Parser {
    /// The last date seen.
    date: [u8; 10],
    /// The start of that date in UTC, in seconds since 1970.
    midnight: i64,
    /// Whether a time without an offset is in UTC. If not, the general parser has to apply the zone.
    bare_times_are_utc: bool,
}

impl Rfc3339Parser {
    pub fn new(bare_times_are_utc: bool) -> Self {
        Rfc3339Parser { date: *b"1970-01-01", midnight: 0, bare_times_are_utc }
    }

    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Option<Timestamp> {
        let (date, rest) = text.split_first_chunk::<10>()?;
        let ([b'T' | b' '], rest) = rest.split_first_chunk::<1>()? else { return None };
        let (clock, rest) = rest.split_first_chunk::<8>()?;
        if *date != self.date {
            self.midnight = midnight(date)?;
            self.date = *date;
        }
        let (fraction, offset) = match *rest {
            [ref fraction @ .., b'Z'] => (fraction, 0),
            [ref fraction @ .., sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
                let size = seconds_of_day([h1, h2, b':', m1, m2, b':', b'0', b'0'])?;
                (fraction, if sign == b'-' { -size } else { size })
            }
            _ if self.bare_times_are_utc => (rest, 0),
            _ => return None,
        };
        let nanos = match fraction {
            [] => 0,
            &[b'.', a, b, c] => digits_value(&[a, b, c])? * 1_000_000,
            [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
                digits_value(digits)? * 10_i64.pow(9 - digits.len() as u32)
            }
            _ => return None,
        };
        let seconds = self.midnight + seconds_of_day(*clock)? - offset;
        SECONDS_IN_RANGE.contains(&seconds).then(|| Timestamp::from_nanos(seconds * SECOND + nanos))
    }
}

#[inline(always)]
fn digits_value(digits: &[u8]) -> Option<i64> {
    digits
        .iter()
        .try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

/// Parses `HH:MM:SS`, by treating all eight bytes as one word.
#[inline(always)]
fn seconds_of_day(clock: [u8; 8]) -> Option<i64> {
    let values = u64::from_le_bytes(clock) ^ u64::from_le_bytes(*b"00:00:00");
    // Adding `headroom` sets the top bit of any byte that is above its limit.
    let headroom = u64::from_le_bytes([2, 9, 0, 5, 9, 0, 5, 9].map(|limit| 0x7F - limit));
    if (values | values.wrapping_add(headroom)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let [hours, _, _, minutes, _, _, seconds, _] = (values * 10 + (values >> 8)).to_le_bytes().map(i64::from);
    (hours < 24).then_some(hours * 3_600 + minutes * 60 + seconds)
}

/// Returns the start of a date such as `2026-03-01` in UTC, in seconds since 1970.
#[inline(never)]
pub(super) fn midnight(date: &[u8; 10]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = date else { return None };
    let date = Date::new(
        digits_value(&date[..4])? as i16,
        digits_value(&date[5..7])? as i8,
        digits_value(&date[8..])? as i8,
    )
    .ok()?;
    Some(Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_second())
}
