//! Reads times.

mod epoch;
mod everyday;
mod rfc3339;
mod style;

use abreast_core::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};

pub use style::{DateOrder, TimeFormat, TimeStyle, Zone};

use serde::{Deserialize, Serialize};
use style::Spelling;

/// Why a text is not a usable time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeFault {
    /// There is nothing.
    #[error("is empty")]
    Empty,
    /// It is in no form that is known.
    #[error("is not a time in a known form; --time-format can describe it")]
    Unknown,
    /// It does not fit the stated format.
    #[error("does not fit --time-format")]
    Unfitting,
    /// There is no such day or time of day.
    #[error("is not a real date and time")]
    Impossible,
    /// It does not fit 64 bits of nanoseconds.
    #[error("is outside the years 1678 to 2261")]
    OutOfRange,
    /// The day and the month could be either way round.
    #[error("could have its day or its month first; pass --date-order dmy or --date-order mdy")]
    AmbiguousOrder,
}

/// 1678-01-01 and 2262-01-01, in seconds since 1970.
const SECONDS_IN_RANGE: std::ops::Range<i64> = -9_214_560_000..9_214_646_400;
const SECOND: i64 = 1_000_000_000;

fn in_range(nanos: i128) -> Result<Timestamp, TimeFault> {
    let range = SECONDS_IN_RANGE.start * SECOND..SECONDS_IN_RANGE.end * SECOND;
    let nanos = i64::try_from(nanos).ok().filter(|nanos| range.contains(nanos));
    nanos.map(Timestamp::from_nanos).ok_or(TimeFault::OutOfRange)
}

/// A time as RFC 3339 has it, in UTC.
pub fn display_time(time: Timestamp) -> String {
    jiff::Timestamp::from_nanosecond(time.as_nanos().into()).expect("64 bits are within range").to_string()
}

/// The time that a text is, in any of the spellings that are detected.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let has_compact_dates = Evidence::of(text.as_bytes()) == Some(Evidence::CompactDate);
    TimeParser::new(&TimeStyle { has_compact_dates, ..TimeStyle::default() }).parse(text.as_bytes()).ok()
}

/// The instant of a text that is a date and perhaps a time. With no offset, a time is UTC.
pub(crate) fn calendar_instant(text: &[u8]) -> Option<jiff::Timestamp> {
    let Written { time, zone } = everyday::parse(text, None).ok()?;
    zone.unwrap_or(TimeZone::UTC).to_timestamp(time).ok()
}

/// How much later the second of two times is, in fields other than a join's own; so they need not be in
/// the format stated for that. If their dates can be read with the day or the month first, the longer counts.
pub(crate) fn nanos_between([earlier, later]: [(&[u8], &TimeStyle); 2]) -> Option<i128> {
    let time = |(text, style): (&[u8], &TimeStyle), order: DateOrder| {
        let stated = style.format.as_ref().and_then(|_| TimeParser::new(style).parse(text).ok());
        let detected = || {
            TimeParser::new(&TimeStyle {
                format: None,
                zone: style.zone.clone(),
                date_order: style.date_order.or(Some(order)),
                has_compact_dates: false,
                has_no_first: true,
            })
            .parse(text)
            .ok()
        };
        Some(i128::from(stated.or_else(detected)?.as_nanos()))
    };
    let is_year_last = everyday::has_year_last(earlier.0) || everyday::has_year_last(later.0);
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().take(1 + usize::from(is_year_last));
    orders
        .filter_map(|order| Some(time(later, order)? - time(earlier, order)?))
        .max_by_key(|nanos| nanos.abs())
}

fn is_compact_date(text: &[u8]) -> bool {
    matches!(text.len(), 8 | 14)
        && text.iter().all(u8::is_ascii_digit)
        && everyday::parse(text, None).is_ok_and(|written| (1970..2200).contains(&written.time.year()))
}

/// A reading of a wall clock, with the zone that came with it.
struct Written {
    time: DateTime,
    zone: Option<TimeZone>,
}

/// Reads the times of one partition.
pub(crate) struct TimeParser<'a> {
    style: &'a TimeStyle,
    /// `None` when the format is stated.
    fast: Option<rfc3339::Parser>,
}

impl<'a> TimeParser<'a> {
    pub fn new(style: &'a TimeStyle) -> Self {
        let fast = style.format.is_none().then(|| rfc3339::Parser::new(style.zone.is_none()));
        TimeParser { style, fast }
    }

    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Result<Timestamp, TimeFault> {
        if let Some(fast) = &mut self.fast
            && let Some(time) = fast.parse(text)
        {
            return Ok(time);
        }
        self.parse_otherwise(text)
    }

    #[inline(never)]
    fn parse_otherwise(&self, text: &[u8]) -> Result<Timestamp, TimeFault> {
        let written = match self.style.format.as_ref().map(|format| &format.0) {
            _ if text.is_empty() => return Err(TimeFault::Empty),
            Some(Spelling::Epoch { digits }) => {
                return epoch::parse(text, Some(*digits)).ok_or(TimeFault::Unfitting)?;
            }
            Some(Spelling::Excel) => Written { time: epoch::parse_serial(text)?, zone: None },
            Some(Spelling::Pattern(pattern)) => {
                let parts = strtime::parse(pattern, text).map_err(|_| TimeFault::Unfitting)?;
                if let Some(instant) = parts.timestamp() {
                    return in_range(instant.as_nanosecond());
                }
                let named = parts
                    .iana_time_zone()
                    .map(TimeZone::get)
                    .transpose()
                    .map_err(|_| TimeFault::Unfitting)?;
                let time = parts.to_datetime().map_err(|_| TimeFault::Unfitting)?;
                Written { time, zone: parts.offset().map(TimeZone::fixed).or(named) }
            }
            None if self.style.has_compact_dates || (self.style.has_no_first && is_compact_date(text)) => {
                everyday::parse(text, self.style.date_order)?
            }
            None => match epoch::parse(text, None) {
                Some(time) => return time,
                None => everyday::parse(text, self.style.date_order)?,
            },
        };
        let zone = written.zone.as_ref().or(self.style.zone.as_ref().map(|zone| &zone.0));
        let instant = match zone {
            Some(zone) => zone.to_timestamp(written.time),
            None => Offset::UTC.to_timestamp(written.time),
        };
        in_range(instant.map_err(|_| TimeFault::OutOfRange)?.as_nanosecond())
    }
}

/// What one time shows of how its partition writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    /// A number since 1970.
    Epoch,
    /// A number that would make more sense as days since 1900, as spreadsheets count.
    Serial,
    /// Eight or fourteen digits that spell a date from 1970 to 2199.
    CompactDate,
    /// A date, perhaps with a time.
    Calendar {
        /// Whether it has an offset or a zone.
        has_offset: bool,
        /// What it says of the order of day and month.
        order: OrderEvidence,
    },
}

/// What a date says of the order of day and month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OrderEvidence {
    /// The year comes first, or the month has a name.
    Irrelevant,
    /// Only one order makes it a real date.
    Proves(DateOrder),
    /// Both orders make it the same date.
    Indifferent,
    /// The orders make it two different dates.
    Ambiguous,
}

impl Evidence {
    /// What this text shows; `None` if it is no time.
    pub fn of(text: &[u8]) -> Option<Evidence> {
        if is_compact_date(text) {
            return Some(Evidence::CompactDate);
        }
        if let Some(time) = epoch::parse(text, None) {
            // The serial numbers of the years 1954 to 2119.
            let is_serial = (20_000..80_000).contains(&(time.ok()?.as_nanos() / SECOND));
            return Some(if is_serial { Evidence::Serial } else { Evidence::Epoch });
        }
        let readings =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| everyday::parse(text, Some(order)));
        let (written, order) = match readings {
            [Ok(written), Err(_)] => (written, OrderEvidence::Proves(DateOrder::DayFirst)),
            [Err(_), Ok(written)] => (written, OrderEvidence::Proves(DateOrder::MonthFirst)),
            [Ok(one), Ok(other)] if one.time != other.time => (one, OrderEvidence::Ambiguous),
            [Ok(written), _] if everyday::has_year_last(text) => (written, OrderEvidence::Indifferent),
            [Ok(written), _] => (written, OrderEvidence::Irrelevant),
            [Err(_), Err(_)] => return None,
        };
        Some(Evidence::Calendar { has_offset: written.zone.is_some(), order })
    }
}
