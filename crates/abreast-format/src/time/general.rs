//! The general parser for dates and times as people and programs write them: a date, an optional time of day,
//! and an optional zone.
//!
//! Examples are `2026/03/01`, `3/1/2026 2:05 PM` and `Sun, 01 Mar 2026 14:05:09 GMT`.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

use super::zones::{Abbreviation, WrittenZone};
use super::{DateOrder, TimeFault, WrittenTime};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The text that has not been parsed yet.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

/// A date whose numbers have been parsed but not validated.
enum DateParts {
    Unambiguous {
        year: i32,
        month: i32,
        day: i32,
    },
    /// A date such as `01/03/2026`, in which either number could be the month.
    YearLast {
        first: i32,
        second: i32,
        year: i32,
    },
}

/// A time of day whose numbers have been parsed but not validated.
#[derive(Clone, Copy, Default)]
struct TimeOfDay {
    hour: i32,
    minute: i32,
    second: i32,
    nanos: i32,
}

/// The parts of a date and time, before validation.
struct DateTimeParts {
    day: DateParts,
    time_of_day: TimeOfDay,
    zone: Option<WrittenZone>,
}

pub(super) fn parse(text: &[u8], order: Option<DateOrder>) -> Result<WrittenTime, TimeFault> {
    validate(read(text).ok_or(TimeFault::Unknown)?, order)
}

/// Parses a time of day that has no date, such as `09:30:00.250`. Its day is the first of 1970.
pub(super) fn parse_time_of_day(text: &[u8]) -> Result<WrittenTime, TimeFault> {
    let mut cursor = Cursor(text);
    let time_of_day = cursor.time_of_day().ok_or(TimeFault::Unknown)?;
    let zone = cursor.attempt(Cursor::zone);
    if !cursor.0.is_empty() || !text.iter().take(3).any(|&byte| byte == b':') {
        return Err(TimeFault::Unknown);
    }
    let day = DateParts::Unambiguous { year: 1970, month: 1, day: 1 };
    validate(DateTimeParts { day, time_of_day, zone }, None)
}

fn validate(parts: DateTimeParts, order: Option<DateOrder>) -> Result<WrittenTime, TimeFault> {
    let DateTimeParts { day, time_of_day, zone } = parts;
    let (year, month, day) = match day {
        DateParts::Unambiguous { year, month, day } => (year, month, day),
        DateParts::YearLast { first, second, year } => match order {
            Some(DateOrder::DayFirst) => (year, second, first),
            Some(DateOrder::MonthFirst) => (year, first, second),
            None if first == second => (year, first, second),
            None => return Err(TimeFault::AmbiguousOrder),
        },
    };
    let date = Date::new(year as i16, month as i8, day as i8).map_err(|_| TimeFault::Impossible)?;
    let time = match time_of_day {
        TimeOfDay { hour: 24, minute: 0, second: 0, nanos: 0 } => {
            date.tomorrow().map(|next| next.at(0, 0, 0, 0))
        }
        // A leap second becomes the last instant of its minute, which keeps times in order.
        TimeOfDay { hour, minute, second, nanos } => {
            let (second, nanos) = if second == 60 { (59, 999_999_999) } else { (second, nanos) };
            Time::new(hour as i8, minute as i8, second as i8, nanos).map(|time| date.to_datetime(time))
        }
    };
    Ok(WrittenTime { time: time.map_err(|_| TimeFault::Impossible)?, zone })
}

/// Whether the text starts with a day and a month as numbers, in either order.
pub(super) fn has_year_last(text: &[u8]) -> bool {
    matches!(read(text), Some(DateTimeParts { day: DateParts::YearLast { .. }, .. }))
}

pub(super) fn parse_zone(text: &[u8]) -> Option<TimeZone> {
    let mut cursor = Cursor(text);
    cursor.zone().filter(|_| cursor.0.is_empty())?.by_itself()
}

fn read(text: &[u8]) -> Option<DateTimeParts> {
    // Apache's logs put brackets around the date and time.
    let mut cursor =
        Cursor(text.strip_prefix(b"[").and_then(|inner| inner.strip_suffix(b"]")).unwrap_or(text));
    if cursor.attempt(|cursor| cursor.name_among(&WEEKDAYS)).is_some() {
        cursor.skip(b",");
    }
    let parts =
        cursor.attempt(Cursor::date_then_time).or_else(|| cursor.attempt(Cursor::time_before_year))?;
    cursor.skip_spaces();
    cursor.0.is_empty().then_some(parts)
}

impl<'a> Cursor<'a> {
    /// Runs `read`, and restores the cursor if that returns `None`.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = *self;
        read(self).or_else(|| {
            *self = start;
            None
        })
    }

    fn take_while(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        self.0 = rest;
        taken
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// Skips spaces, with at most one of `any_of` among them.
    fn skip(&mut self, any_of: &[u8]) {
        self.skip_spaces();
        self.eat(any_of);
        self.skip_spaces();
    }

    fn skip_spaces(&mut self) {
        // Locale libraries put no-break spaces before AM and PM.
        while let Some(rest) =
            [" ", "\u{A0}", "\u{202F}"].iter().find_map(|space| self.0.strip_prefix(space.as_bytes()))
        {
            self.0 = rest;
        }
    }

    /// Consumes a whole run of digits, and returns its value if its length is in `lengths`.
    fn number(&mut self, lengths: std::ops::RangeInclusive<usize>) -> Option<i32> {
        let digits = self.take_while(u8::is_ascii_digit);
        lengths.contains(&digits.len()).then(|| digits_value(digits))
    }

    /// Consumes a word, and returns the position, from 1, of the name that it matches. An abbreviation of
    /// three letters or more also matches, so `Mar` gives 3 among the months.
    fn name_among(&mut self, names: &[&str]) -> Option<i32> {
        let word = self.take_while(u8::is_ascii_alphabetic);
        let begins = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let position = names.iter().position(begins).filter(|_| word.len() >= 3)?;
        self.eat(b".");
        Some(position as i32 + 1)
    }

    fn date_then_time(&mut self) -> Option<DateTimeParts> {
        let day = self.date()?;
        let time_of_day = self.attempt(|cursor| {
            cursor.skip(b"Tt_:,-");
            cursor.0 = cursor.0.strip_prefix(b"at ").unwrap_or(cursor.0);
            cursor.time_of_day()
        });
        Some(DateTimeParts {
            day,
            time_of_day: time_of_day.unwrap_or_default(),
            zone: self.attempt(Self::zone),
        })
    }

    /// Parses the form that the `date` command writes: `Mar 1 14:05:09 UTC 2026`.
    fn time_before_year(&mut self) -> Option<DateTimeParts> {
        let month = self.name_among(&MONTHS)?;
        let day = self.day_of_month()?;
        self.skip_spaces();
        let time_of_day = self.time_of_day()?;
        let zone = self.attempt(Self::zone);
        self.skip_spaces();
        let year = self.number(4..=4)?;
        let zone = zone.or_else(|| self.attempt(Self::zone));
        Some(DateTimeParts { day: DateParts::Unambiguous { year, month, day }, time_of_day, zone })
    }

    /// Parses a date. The number of leading digits tells which form it has.
    fn date(&mut self) -> Option<DateParts> {
        match self.0.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => {
                let month = self.name_among(&MONTHS)?;
                let day = self.day_of_month()?;
                self.skip(b",-/");
                Some(DateParts::Unambiguous { year: self.number(4..=4)?, month, day })
            }
            4 => {
                let year = self.number(4..=4)?;
                let separator = self.eat(b"-/. ")?;
                let month =
                    self.attempt(|cursor| cursor.number(1..=2)).or_else(|| self.name_among(&MONTHS))?;
                self.eat(&[separator])?;
                Some(DateParts::Unambiguous { year, month, day: self.number(1..=2)? })
            }
            8 | 12 | 14 | 17 => {
                let (digits, rest) = self.0.split_at(8);
                self.0 = rest;
                Some(DateParts::Unambiguous {
                    year: digits_value(&digits[..4]),
                    month: digits_value(&digits[4..6]),
                    day: digits_value(&digits[6..]),
                })
            }
            _ => self.attempt(Self::numbers_then_year).or_else(|| self.day_then_month_name()),
        }
    }

    /// Parses a date such as `01/03/2026`. A year of two digits needs `--time-format`, because in `01/03/26`
    /// the first number could also be the year.
    fn numbers_then_year(&mut self) -> Option<DateParts> {
        let first = self.number(1..=2)?;
        let separator = self.eat(b"-/.")?;
        self.skip_spaces();
        let second = self.number(1..=2)?;
        self.eat(&[separator])?;
        self.skip_spaces();
        Some(DateParts::YearLast { first, second, year: self.number(4..=4)? })
    }

    fn day_then_month_name(&mut self) -> Option<DateParts> {
        let day = self.day_of_month()?;
        self.skip(b"-/.");
        let month = self.name_among(&MONTHS)?;
        self.skip(b"-/,");
        let short_year = |year| if year < 69 { 2000 + year } else { 1900 + year };
        let year =
            self.attempt(|cursor| cursor.number(4..=4)).or_else(|| self.number(2..=2).map(short_year))?;
        Some(DateParts::Unambiguous { year, month, day })
    }

    fn day_of_month(&mut self) -> Option<i32> {
        self.skip(b"-/");
        let day = self.number(1..=2)?;
        self.0 = [b"st", b"nd", b"rd", b"th"]
            .iter()
            .find_map(|suffix| self.0.strip_prefix(*suffix))
            .unwrap_or(self.0);
        Some(day)
    }

    /// Parses a time of day such as `14:05:09.25`, `140509` or `2 PM`.
    fn time_of_day(&mut self) -> Option<TimeOfDay> {
        let digits = self.take_while(u8::is_ascii_digit);
        let pair = |index: usize| digits.get(2 * index..2 * index + 2).map_or(0, digits_value);
        let mut time_of_day = TimeOfDay { hour: pair(0), minute: pair(1), second: pair(2), nanos: 0 };
        let mut parts = digits.len() / 2;
        match digits.len() {
            4 | 6 => {}
            9 => time_of_day.nanos = digits_value(&digits[6..]) * 1_000_000,
            1 | 2 => {
                time_of_day.hour = digits_value(digits);
                parts = 1;
                for part in [&mut time_of_day.minute, &mut time_of_day.second] {
                    if self.eat(b":").is_some() {
                        *part = self.number(2..=2)?;
                        parts += 1;
                    }
                }
            }
            _ => return None,
        }
        if parts == 3 && self.eat(b".,").is_some() {
            let fraction = Some(self.take_while(u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
            let kept = &fraction[..fraction.len().min(9)];
            time_of_day.nanos = digits_value(kept) * 10_i32.pow(9 - kept.len() as u32);
        }
        match self.attempt(Self::am_or_pm) {
            Some(start) => (time_of_day.hour <= 12)
                .then_some(TimeOfDay { hour: time_of_day.hour % 12 + start, ..time_of_day }),
            None => (parts > 1 || self.0.is_empty()).then_some(time_of_day),
        }
    }

    /// Parses a suffix such as `AM` or `p.m.`, and returns the hour at which that half of the day starts.
    fn am_or_pm(&mut self) -> Option<i32> {
        self.skip_spaces();
        let half = self.eat(b"aApP")?;
        self.eat(b".");
        self.eat(b"mM")?;
        self.eat(b".");
        let is_end_of_word = !self.0.first().is_some_and(u8::is_ascii_alphabetic);
        let start_hour = if half.eq_ignore_ascii_case(&b'a') { 0 } else { 12 };
        is_end_of_word.then_some(start_hour)
    }

    /// Parses an offset, a zone's name, or both. With both, the offset is used, because it is unambiguous
    /// even in the hour that repeats when summer time ends.
    fn zone(&mut self) -> Option<WrittenZone> {
        self.skip_spaces();
        let Some(offset) = self.attempt(Self::offset) else { return named_zone(self.zone_name()?) };
        self.attempt(Self::zone_name);
        Some(WrittenZone::Exact(TimeZone::fixed(offset)))
    }

    fn offset(&mut self) -> Option<Offset> {
        if self.eat(b"Zz").is_some() {
            return (!self.0.first().is_some_and(u8::is_ascii_alphabetic)).then_some(Offset::UTC);
        }
        self.0 = [b"UTC", b"GMT"].iter().find_map(|name| self.0.strip_prefix(*name)).unwrap_or(self.0);
        let sign = if self.eat(b"+-")? == b'-' { -1 } else { 1 };
        let digits = self.take_while(u8::is_ascii_digit);
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.eat(b":").is_some() => (digits_value(digits), self.number(2..=2)?),
            1 | 2 => (digits_value(digits), 0),
            4 => (digits_value(&digits[..2]), digits_value(&digits[2..])),
            _ => return None,
        };
        // Before standard time, a place's offset had seconds, as in Amsterdam's `+00:19:32`.
        let seconds = if digits.len() <= 2 && self.eat(b":").is_some() { self.number(2..=2)? } else { 0 };
        Offset::from_seconds(sign * (hours * 3_600 + minutes * 60 + seconds))
            .ok()
            .filter(|_| hours < 24 && minutes < 60 && seconds < 60)
    }

    fn zone_name(&mut self) -> Option<&'a [u8]> {
        self.skip_spaces();
        let Some(open) = self.eat(b"[(") else {
            self.0.first().filter(|first| first.is_ascii_alphabetic())?;
            let name = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte));
            // An `AM` or `PM` after an offset must not be taken for a zone's name, which would be ignored.
            return Some(name).filter(|name| Cursor(name).am_or_pm().is_none());
        };
        let close = if open == b'[' { b']' } else { b')' };
        self.eat(b"!");
        let name = self.take_while(|&byte| byte != close);
        self.eat(&[close]).map(|_| name)
    }
}

fn named_zone(name: &[u8]) -> Option<WrittenZone> {
    if name.contains(&b'/') {
        return TimeZone::get(str::from_utf8(name).ok()?).ok().map(WrittenZone::Exact);
    }
    match Abbreviation::new(name) {
        Some(abbreviation) => Some(WrittenZone::Abbreviated(abbreviation)),
        None => Cursor(name).offset().map(|offset| WrittenZone::Exact(TimeZone::fixed(offset))),
    }
}

fn digits_value(digits: &[u8]) -> i32 {
    digits.iter().fold(0, |value, digit| value * 10 + i32::from(digit - b'0'))
}
