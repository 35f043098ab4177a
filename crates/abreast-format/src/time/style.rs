//! How a partition writes its times: what the user can state, and what is detected from the data.

use std::fmt;
use std::str::FromStr;

use abreast_core::InvalidValue;
use jiff::civil::{Date, DateTime, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

const FIRST_DAY: Date = date(1970, 1, 1);

/// How one partition writes its times. A checkpoint stores only the parts that were detected from the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeStyle {
    /// The format, if the user stated one.
    #[serde(skip)]
    pub format: Option<TimeFormat>,
    /// The zone of times that have no offset. `None` means UTC.
    #[serde(skip)]
    pub zone: Option<Zone>,
    /// The order of day and month in dates that end with the year.
    pub date_order: Option<DateOrder>,
    /// Whether a run of digits is a date such as `20260301`, instead of a number since 1970.
    pub has_compact_dates: bool,
    /// Whether each time is tested for being a compact date by itself. A partition's first time normally
    /// decides that, so this is set where no time is known to be the first.
    #[serde(skip)]
    pub has_no_first: bool,
}

/// A format of times that the user states.
///
/// It parses from a strftime pattern such as `%d/%m/%Y %H:%M`, from `epoch-s`, `epoch-ms`, `epoch-us`,
/// `epoch-ns` or `epoch-d`, from `excel` for a spreadsheet's serial numbers, or from `time-of-day`. A pattern without a date reads times of day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeFormat {
    pub(super) kind: TimeFormatKind,
    /// The format as the user wrote it.
    text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum TimeFormatKind {
    /// A number since 1970, in units of `10^digits` nanoseconds.
    Epoch { digits: u32 },
    /// A number of days, whose fraction is the time of day.
    Days { since: Date },
    /// A time of day without a date, in any of the usual forms.
    TimeOfDay,
    /// A strftime pattern.
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let kind = match text {
            "epoch-s" => TimeFormatKind::Epoch { digits: 9 },
            "epoch-ms" => TimeFormatKind::Epoch { digits: 6 },
            "epoch-us" => TimeFormatKind::Epoch { digits: 3 },
            "epoch-ns" => TimeFormatKind::Epoch { digits: 0 },
            "epoch-d" => TimeFormatKind::Days { since: FIRST_DAY },
            "excel" => TimeFormatKind::Days { since: date(1899, 12, 30) },
            "time-of-day" => TimeFormatKind::TimeOfDay,
            pattern => {
                // A pattern is usable only if it can parse a whole date or a time of day back from its own output.
                let example = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
                let parts = strtime::format(pattern, &example).and_then(|text| strtime::parse(pattern, text));
                let time = parts.and_then(|parts| {
                    parts.timestamp().map_or_else(|| date_and_time(&parts).map(drop), |_| Ok(()))
                });
                time.map_err(|error| {
                    InvalidValue::new(format!(
                        "'{text}' is not a time format ({error}): give a strftime pattern such as \
                         '%d/%m/%Y %H:%M', or epoch-s, epoch-ms, epoch-us, epoch-ns, epoch-d, excel or time-of-day"
                    ))
                })?;
                TimeFormatKind::Pattern(pattern.to_owned())
            }
        };
        Ok(TimeFormat { kind, text: text.to_owned() })
    }
}

/// Returns what a pattern has read. If it has no part of a date, the time is on the first day of 1970.
pub(super) fn date_and_time(parts: &BrokenDownTime) -> Result<DateTime, jiff::Error> {
    let has_date = parts.year().is_some()
        || parts.month().is_some()
        || parts.day().is_some()
        || parts.day_of_year().is_some()
        || parts.iso_week_year().is_some()
        || parts.weekday().is_some();
    if has_date || parts.hour().is_none() {
        parts.to_datetime()
    } else {
        Ok(FIRST_DAY.to_datetime(parts.to_time()?))
    }
}

impl TimeFormat {
    /// Returns the format of times of day that have no date.
    #[doc(hidden)]
    pub fn time_of_day() -> Self {
        TimeFormat { kind: TimeFormatKind::TimeOfDay, text: "time-of-day".to_owned() }
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// A time zone. It parses from an IANA name such as `Europe/Amsterdam`, or an offset such as `+02:00`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    pub(super) time_zone: TimeZone,
    /// The zone as the user wrote it.
    text: String,
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl FromStr for Zone {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        TimeZone::get(text)
            .ok()
            .or_else(|| super::general::parse_zone(text.as_bytes()))
            .map(|time_zone| Zone { time_zone, text: text.to_owned() })
            .ok_or_else(|| {
                let example = "give an IANA name such as Europe/Amsterdam, or an offset such as +02:00";
                InvalidValue::new(format!("'{text}' is not a time zone: {example}"))
            })
    }
}

/// Whether the day or the month comes first in a date such as `01/03/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DateOrder {
    /// `dmy`: `01/03/2026` is 1 March.
    DayFirst,
    /// `mdy`: `01/03/2026` is 3 January.
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "dmy" => Ok(DateOrder::DayFirst),
            "mdy" => Ok(DateOrder::MonthFirst),
            _ => Err(InvalidValue::new(format!("'{text}' is not a date order: choose dmy or mdy"))),
        }
    }
}

impl fmt::Display for DateOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == DateOrder::DayFirst { "dmy" } else { "mdy" })
    }
}
