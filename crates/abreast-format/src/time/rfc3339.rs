//! The fast path for times such as `2026-03-01T14:05:09.123Z`.
//!
//! Neighbouring records mostly share a date, so only the time of day is read afresh. Whatever this
//! does not recognise goes to the general parser, which gives the same answer for what it does.

use abreast_core::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::{SECOND, SECONDS_IN_RANGE};

pub(super) struct Parser {
    /// The last date seen, and its midnight in seconds since 1970.
    date: [u8; 10],
    midnight: i64,
    bare_times_are_utc: bool,
}

impl Parser {
    pub fn new(bare_times_are_utc: bool) -> Self {
        Parser { date: *b"1970-01-01", midnight: 0, bare_times_are_utc }
    }

    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Option<Timestamp> {
        let (date, rest) = text.split_first_chunk::<10>()?;
        let ([b'T' | b' '], rest) = rest.split_first_chunk::<1>()? else { return None };
        let (clock, rest) = rest.split_first_chunk::<8>()?;
        if *date != self.date {
            (self.midnight, self.date) = (midnight(date)?, *date);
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
            &[b'.', a, b, c] => value(&[a, b, c])? * 1_000_000,
            [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
                value(digits)? * 10_i64.pow(9 - digits.len() as u32)
            }
            _ => return None,
        };
        let seconds = self.midnight + seconds_of_day(*clock)? - offset;
        SECONDS_IN_RANGE.contains(&seconds).then(|| Timestamp::from_nanos(seconds * SECOND + nanos))
    }
}

#[inline(always)]
fn value(digits: &[u8]) -> Option<i64> {
    digits
        .iter()
        .try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

/// Reads `HH:MM:SS`, all eight bytes at once.
#[inline(always)]
fn seconds_of_day(clock: [u8; 8]) -> Option<i64> {
    let values = u64::from_le_bytes(clock) ^ u64::from_le_bytes(*b"00:00:00");
    // Adding this sets the top bit of any byte that is above its limit.
    let headroom = u64::from_le_bytes([2, 9, 0, 5, 9, 0, 5, 9].map(|limit| 0x7F - limit));
    if (values | values.wrapping_add(headroom)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let [hours, _, _, minutes, _, _, seconds, _] = (values * 10 + (values >> 8)).to_le_bytes().map(i64::from);
    (hours < 24).then_some(hours * 3_600 + minutes * 60 + seconds)
}

#[inline(never)]
fn midnight(date: &[u8; 10]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = date else { return None };
    let date =
        Date::new(value(&date[..4])? as i16, value(&date[5..7])? as i8, value(&date[8..])? as i8).ok()?;
    Some(Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_second())
}
