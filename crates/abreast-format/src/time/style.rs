//! What the user can state about times, and what is settled from the data.

use std::fmt;
use std::str::FromStr;

use abreast_core::InvalidValue;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// How one partition writes its times. Only what the data settled is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeStyle {
    /// The format, if stated.
    #[serde(skip)]
    pub format: Option<TimeFormat>,
    /// The zone of times that have no offset; UTC if none.
    #[serde(skip)]
    pub zone: Option<Zone>,
    /// The order in dates that end with the year.
    pub date_order: Option<DateOrder>,
    /// Whether a run of digits is a date and not a number since 1970.
    pub has_compact_dates: bool,
    /// Whether each time settles that for itself, as it must where none is the first.
    #[serde(skip)]
    pub has_no_first: bool,
}

/// A stated format of times. It parses from a strftime pattern such as `%d/%m/%Y %H:%M`, from
/// `epoch-s`, `epoch-ms`, `epoch-us` or `epoch-ns`, or from `excel` for a spreadsheet's serial numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeFormat(pub(super) Spelling, String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    /// A number since 1970, in units of `10^digits` nanoseconds.
    Epoch {
        digits: u32,
    },
    Excel,
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let spelling = match text {
            "epoch-s" => Spelling::Epoch { digits: 9 },
            "epoch-ms" => Spelling::Epoch { digits: 6 },
            "epoch-us" => Spelling::Epoch { digits: 3 },
            "epoch-ns" => Spelling::Epoch { digits: 0 },
            "excel" => Spelling::Excel,
            pattern => {
                // A pattern is of use only if it can read back a whole date that it wrote.
                let example = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
                let parts = strtime::format(pattern, &example).and_then(|text| strtime::parse(pattern, text));
                let time = parts.and_then(|parts| {
                    parts.timestamp().map_or_else(|| parts.to_datetime().map(drop), |_| Ok(()))
                });
                time.map_err(|error| {
                    InvalidValue::new(format!(
                        "'{text}' is not a time format ({error}): give a strftime pattern such as \
                         '%d/%m/%Y %H:%M', or epoch-s, epoch-ms, epoch-us, epoch-ns or excel"
                    ))
                })?;
                Spelling::Pattern(pattern.to_owned())
            }
        };
        Ok(TimeFormat(spelling, text.to_owned()))
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.1)
    }
}

/// A time zone. It parses from an IANA name such as `Europe/Amsterdam`, or an offset such as `+02:00`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(pub(super) TimeZone, String);

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.1)
    }
}

impl FromStr for Zone {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        TimeZone::get(text)
            .ok()
            .or_else(|| super::everyday::parse_zone(text.as_bytes()))
            .map(|zone| Zone(zone, text.to_owned()))
            .ok_or_else(|| {
                let example = "give an IANA name such as Europe/Amsterdam, or an offset such as +02:00";
                InvalidValue::new(format!("'{text}' is not a time zone: {example}"))
            })
    }
}

/// Which comes first in a date such as `01/03/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DateOrder {
    /// `dmy`: that date is in March.
    DayFirst,
    /// `mdy`: that date is in January.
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
