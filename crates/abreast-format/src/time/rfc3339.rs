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
        let (clock, mut rest) = rest.split_first_chunk::<8>()?;
        if *date != self.date {
            (self.midnight, self.date) = (midnight(date)?, *date);
        }
        let mut nanos = 0;
        if let [b'.', fraction @ ..] = rest {
            let mut unit = SECOND;
            rest = fraction;
            while let [digit @ b'0'..=b'9', after @ ..] = rest {
                unit /= 10;
                nanos += unit * i64::from(digit - b'0');
                rest = after;
            }
            if unit == SECOND {
                return None;
            }
        }
        let offset = match *rest {
            [b'Z'] => 0,
            [] if self.bare_times_are_utc => 0,
            [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
                let size = seconds_of_day([h1, h2, b':', m1, m2, b':', b'0', b'0'])?;
                if sign == b'-' { -size } else { size }
            }
            _ => return None,
        };
        let seconds = self.midnight + seconds_of_day(*clock)? - offset;
        SECONDS_IN_RANGE.contains(&seconds).then(|| Timestamp::from_nanos(seconds * SECOND + nanos))
    }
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
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i16::from(byte - b'0')))
    };
    let date = Date::new(number(&date[..4])?, number(&date[5..7])? as i8, number(&date[8..])? as i8).ok()?;
    Some(Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_second())
}
