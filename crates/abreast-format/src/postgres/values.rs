//! PostgreSQL's types, and the binary form of their values.

use super::numeric::Numeric;
use super::{take_array, take_value};
use crate::ColumnMeaning;
use crate::json::{write_embedded, write_string_as_arrow_does};
use crate::scan::is_utf8;
use crate::time::{write_interval, write_time_of_day};
use crate::typed::{RowAppender, ValueKind, write_fixed_as_json, write_hex, write_uuid};

/// PostgreSQL counts days and time from the start of the year 2000.
const DAYS_FROM_1970_TO_2000: i32 = 10_957;
const MICROS_FROM_1970_TO_2000: i64 = DAYS_FROM_1970_TO_2000 as i64 * 86_400_000_000;

/// PostgreSQL allows no more dimensions than this.
pub(crate) const MAX_DIMENSIONS: usize = 6;

/// How the values of a column are sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PostgresType {
    /// `boolean`.
    Bool,
    /// `smallint`, `integer` or `bigint`.
    Integer,
    /// `real`.
    Float32,
    /// `double precision`.
    Float64,
    /// `numeric`.
    Numeric {
        /// The places of every value, if the column fixes those and has at most 38 digits.
        scale: Option<u8>,
    },
    /// `date`.
    Date,
    /// `timestamp`, with or without a zone.
    Timestamp {
        /// Whether it is `timestamptz`.
        has_zone: bool,
    },
    /// `time`.
    Time,
    /// `interval`.
    Interval,
    /// `uuid`.
    Uuid,
    /// `bytea`.
    Bytes,
    /// `text`, and whatever else is sent as its text, such as an enum.
    Text,
    /// `json`.
    Json,
    /// `jsonb`, which is its text after a byte for the version.
    BinaryJson,
    /// An array of any dimensions, whose elements are no arrays.
    Array(Box<PostgresType>),
}

impl PostgresType {
    /// Returns the kind that values of this type are packed as.
    pub fn kind(&self) -> ValueKind {
        match *self {
            Self::Bool => ValueKind::Bool,
            Self::Integer => ValueKind::Int,
            Self::Float32 => ValueKind::Float32,
            Self::Float64 => ValueKind::Float64,
            Self::Numeric { scale: Some(scale) } => ValueKind::Decimal { scale },
            Self::Date => ValueKind::Date,
            Self::Timestamp { has_zone } => ValueKind::Timestamp { places: 6, is_utc: has_zone },
            Self::Time | Self::Interval | Self::Uuid | Self::Bytes | Self::Text => ValueKind::Text,
            Self::Numeric { scale: None } | Self::Json | Self::BinaryJson | Self::Array(_) => ValueKind::Json,
        }
    }

    /// Returns what a comparison has to know of this type.
    pub fn meaning(&self) -> Option<ColumnMeaning> {
        match self {
            Self::Float32 => Some(ColumnMeaning::Float32),
            Self::Float64 => Some(ColumnMeaning::Float64),
            Self::Date | Self::Timestamp { .. } | Self::Time | Self::Interval => Some(ColumnMeaning::Time),
            Self::Array(element) => element.meaning(),
            _ => None,
        }
    }

    /// Adds a value to a packed row. Returns `None` if it is malformed or has no packed form.
    #[inline(always)]
    pub(super) fn pack(&self, value: &[u8], row: &mut RowAppender, column: usize) -> Option<()> {
        match self.kind() {
            ValueKind::Text => row.add_text_with(|out| self.write_text(out, value)),
            ValueKind::Json => row.add_text_with(|out| self.write_json(out, Some(value))),
            _ => self.with_packed(value, |packed| row.set_fixed(column, packed)),
        }
    }

    /// Calls `take` with the packed form of a value whose kind has a fixed size.
    #[inline(always)]
    fn with_packed(&self, value: &[u8], take: impl FnOnce(&[u8])) -> Option<()> {
        match *self {
            Self::Bool => take(&[u8::from(integer(value)? != 0)]),
            Self::Integer => take(&integer(value)?.to_le_bytes()),
            Self::Float32 => take(&f32::from_be_bytes(value.try_into().ok()?).to_le_bytes()),
            Self::Float64 => take(&f64::from_be_bytes(value.try_into().ok()?).to_le_bytes()),
            Self::Numeric { scale } => take(&Numeric::read(value)?.unscaled(scale?)?.to_le_bytes()),
            // The infinities get the values that DuckDB gives them in Parquet.
            Self::Date => take(&i32::to_le_bytes(match i32::from_be_bytes(value.try_into().ok()?) {
                i32::MAX => i32::MAX,
                i32::MIN => -i32::MAX,
                days => days.checked_add(DAYS_FROM_1970_TO_2000)?,
            })),
            Self::Timestamp { .. } => take(&i64::to_le_bytes(match integer(value)? {
                i64::MAX => i64::MAX,
                i64::MIN => -i64::MAX,
                micros => micros.checked_add(MICROS_FROM_1970_TO_2000)?,
            })),
            _ => return None,
        }
        Some(())
    }

    /// Appends a value whose kind is text, without quotes.
    #[inline(always)]
    fn write_text(&self, out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
        match self {
            Self::Time => write_time_of_day(out, u64::try_from(integer(value)?).ok()?.checked_mul(1_000)?),
            Self::Interval => {
                let (micros, days_and_months) = value.split_first_chunk()?;
                let (days, months) = days_and_months.split_first_chunk()?;
                let (days, months) = (i32::from_be_bytes(*days), i32::from_be_bytes(months.try_into().ok()?));
                match (i64::from_be_bytes(*micros), days, months) {
                    (i64::MAX, i32::MAX, i32::MAX) => out.extend_from_slice(b"infinity"),
                    (i64::MIN, i32::MIN, i32::MIN) => out.extend_from_slice(b"-infinity"),
                    (micros, ..) => write_interval(out, months, days, i128::from(micros) * 1_000),
                }
            }
            Self::Uuid => write_uuid(out, value.try_into().ok()?),
            Self::Bytes => write_hex(out, value),
            _ => out.extend_from_slice(text(value)?),
        }
        Some(())
    }

    /// Appends a value or a null as JSON. Returns `None` if it is malformed.
    pub(super) fn write_json(&self, out: &mut Vec<u8>, value: Option<&[u8]>) -> Option<()> {
        let Some(value) = value else {
            out.extend_from_slice(b"null");
            return Some(());
        };
        match (self, self.kind()) {
            (Self::Numeric { .. }, _) => Numeric::read(value)?.write_json(out)?,
            (Self::Json, _) => write_embedded(out, text(value)?),
            (Self::BinaryJson, _) => write_embedded(out, text(value.strip_prefix(&[1])?)?),
            (Self::Array(element), _) => element.write_array(out, value)?,
            (_, ValueKind::Text) => {
                let mut text = Vec::new();
                self.write_text(&mut text, value)?;
                write_string_as_arrow_does(out, &text);
            }
            (_, kind) => {
                let written = self.with_packed(value, |packed| write_fixed_as_json(out, kind, packed));
                // Only the last 30 of the 294,276 years that a timestamp can have are beyond a packed one.
                if written.is_none() && matches!(self, Self::Timestamp { .. }) {
                    let micros = i128::from(integer(value)?) + i128::from(MICROS_FROM_1970_TO_2000);
                    write_string_as_arrow_does(out, format!("{micros} us from 1970").as_bytes());
                } else {
                    written?;
                }
            }
        }
        Some(())
    }

    /// Appends an array of this type. It starts with its count of dimensions, a flag and its type, and then has the
    /// length and the first index of each dimension.
    fn write_array(&self, out: &mut Vec<u8>, mut value: &[u8]) -> Option<()> {
        let mut next_number = || take_array(&mut value).ok().map(u32::from_be_bytes);
        let dimensions = next_number().filter(|&count| count as usize <= MAX_DIMENSIONS)?;
        next_number().and(next_number())?;
        let next_length = |_| next_number().filter(|&length| length > 0).zip(next_number());
        let lengths: Vec<(u32, u32)> = (0..dimensions).map(next_length).collect::<Option<_>>()?;
        if lengths.is_empty() {
            out.extend_from_slice(b"[]");
            return Some(());
        }
        self.write_dimension(out, &lengths, &mut value)
    }

    fn write_dimension(&self, out: &mut Vec<u8>, lengths: &[(u32, u32)], elements: &mut &[u8]) -> Option<()> {
        let Some((&(length, _), inner_lengths)) = lengths.split_first() else {
            return self.write_json(out, take_value(elements).ok()?);
        };
        for index in 0..length {
            out.push(if index == 0 { b'[' } else { b',' });
            self.write_dimension(out, inner_lengths, elements)?;
        }
        out.push(b']');
        Some(())
    }
}

#[inline(always)]
fn integer(value: &[u8]) -> Option<i64> {
    Some(match *value {
        [byte] => byte.into(),
        [_, _] => i16::from_be_bytes(value.try_into().ok()?).into(),
        [_, _, _, _] => i32::from_be_bytes(value.try_into().ok()?).into(),
        _ => i64::from_be_bytes(value.try_into().ok()?),
    })
}

#[inline(always)]
fn text(value: &[u8]) -> Option<&[u8]> {
    (value.is_ascii() || is_utf8(value)).then_some(value)
}
