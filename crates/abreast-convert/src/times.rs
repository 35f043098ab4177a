//! Encodes Arrow's dates and timestamps as JSON.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::ArrowTimestampType;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_json::writer::{Encoder, EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use crate::encoders::FnEncoder;

type EncoderResult<'a> = Result<Box<dyn Encoder + 'a>, ArrowError>;

/// Encodes dates or timestamps as Arrow does, except for those outside Arrow's calendar, for which Arrow
/// would write an error message.
///
/// The two ends of the integer range become `infinity` and `-infinity`, as in PostgreSQL and DuckDB. Any
/// other such value becomes a count of `unit`, as in `2000000000 days from 1970`.
pub(crate) fn calendar_encoder<'a, T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &'a dyn Array,
    unit: &'static str,
) -> EncoderResult<'a> {
    static UNUSED_FIELD: LazyLock<FieldRef> =
        LazyLock::new(|| Arc::new(Field::new("", DataType::Null, true)));
    static DEFAULT_OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
    let mut arrow_encoder = make_encoder(&UNUSED_FIELD, array, &DEFAULT_OPTIONS)?;
    let array = array.as_primitive::<T>();
    let max_count = max_count::<T>();
    Ok(Box::new(FnEncoder(move |index, out: &mut Vec<u8>| {
        let start = out.len();
        let count: i64 = array.value(index).into();
        arrow_encoder.encode(index, out);
        if out[start..].starts_with(b"\"ERROR") {
            out.truncate(start);
            let written = match count {
                _ if count >= max_count => write!(out, "\"infinity\""),
                _ if count <= -max_count => write!(out, "\"-infinity\""),
                _ => write!(out, "\"{count} {unit} from 1970\""),
            };
            written.expect("writing to a `Vec` cannot fail");
        }
    })))
}

fn max_count<T: ArrowPrimitiveType>() -> i64 {
    i64::MAX >> (64 - 8 * size_of::<T::Native>())
}

/// Reads what [`calendar_encoder`] writes for a value outside Arrow's calendar.
pub(crate) fn count_outside_calendar<T: ArrowPrimitiveType>(text: &str) -> Option<i64> {
    match text {
        "infinity" => Some(max_count::<T>()),
        "-infinity" => Some(-max_count::<T>()),
        _ => text.strip_suffix(" from 1970")?.split(' ').next()?.parse().ok(),
    }
}

/// Encodes timestamps. If Arrow does not know their zone, such as Java's `GMT+08:00`, they are written in
/// UTC.
pub(crate) fn timestamp_encoder<'a, T: ArrowTimestampType>(
    array: &'a dyn Array,
    unit: &'static str,
) -> EncoderResult<'a> {
    match array.as_primitive::<T>().timezone() {
        None | Some("UTC" | "Etc/UTC" | "+00:00") => {
            Ok(fast_utc_encoder::<T>(array, calendar_encoder::<T>(array, unit)?))
        }
        Some(zone) if zone.parse::<Tz>().is_ok() => calendar_encoder::<T>(array, unit),
        Some(_) => {
            let relabelled = array.as_primitive::<T>().clone().with_timezone_utc();
            let fallback = FnEncoder(move |index, out: &mut Vec<u8>| {
                calendar_encoder::<T>(&relabelled, unit)
                    .expect("Arrow can always encode timestamps in UTC")
                    .encode(index, out);
            });
            Ok(fast_utc_encoder::<T>(array, Box::new(fallback)))
        }
    }
}

/// Writes the same text as `fallback`, several times as fast, for timestamps in UTC or without a zone.
///
/// Only the first timestamp of a day goes through `fallback`. Its date is cached for the timestamps that
/// follow on the same day.
fn fast_utc_encoder<'a, T: ArrowTimestampType>(
    array: &'a dyn Array,
    mut fallback: Box<dyn Encoder + 'a>,
) -> Box<dyn Encoder + 'a> {
    const DAY: i64 = 86_400;
    let array = array.as_primitive::<T>();
    // The number of the cached day, and its text from the opening quote to the `T`.
    let mut cached: Option<(i64, [u8; 12])> = None;
    let ending = if array.timezone().is_some() { *b"Z\"" } else { *b"\"\"" };
    Box::new(FnEncoder(move |index, out: &mut Vec<u8>| {
        let value = array.value(index);
        let per_second = const { 1_000_i64.pow(T::UNIT as u32) };
        let (seconds, fraction) = (value.div_euclid(per_second), value.rem_euclid(per_second));
        let (day, second) = (seconds.div_euclid(DAY), seconds.rem_euclid(DAY) as usize);
        let Some((_, date)) = cached.filter(|&(cached_day, _)| cached_day == day) else {
            let start = out.len();
            fallback.encode(index, out);
            cached = out[start..].first_chunk().filter(|date| date[11] == b'T').map(|&date| (day, date));
            return;
        };
        let nanos = (fraction * (1_000_000_000 / per_second)) as usize;
        let groups = [nanos / 1_000_000, nanos / 1_000 % 1_000, nanos % 1_000];
        let start = out.len();
        out.extend_from_slice(b"\"0000-00-00T00:00:00.000000000Z\"");
        let text = out[start..].first_chunk_mut::<32>().expect("the 32-byte template was just appended");
        text[..12].copy_from_slice(&date);
        for (at, part) in [(12, second / 3_600), (15, second / 60 % 60), (18, second % 60)] {
            text[at..at + 2].copy_from_slice(&DIGITS[part][1..]);
        }
        for (at, group) in [21, 24, 27].into_iter().zip(groups) {
            text[at..at + 3].copy_from_slice(&DIGITS[group]);
        }
        // Like Arrow, this writes the fraction with 0, 3, 6 or 9 digits.
        let end = groups.iter().rposition(|&group| group > 0).map_or(20, |last| 24 + 3 * last);
        text[end..end + 2].copy_from_slice(&ending);
        out.truncate(start + end + 1 + usize::from(ending[0] == b'Z'));
    }))
}

/// The three digits of each number below a thousand.
static DIGITS: [[u8; 3]; 1_000] = {
    let mut digits = [[0; 3]; 1_000];
    let mut number = 0;
    while number < digits.len() {
        digits[number] =
            [b'0' + (number / 100) as u8, b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8];
        number += 1;
    }
    digits
};

#[cfg(test)]
mod tests {
    use arrow_array::types::{
        Date32Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
        TimestampSecondType,
    };
    use arrow_array::{ArrayRef, PrimitiveArray, RecordBatch};
    use arrow_json::LineDelimitedWriter;

    use super::*;

    fn assert_as_arrow_writes<T: ArrowTimestampType>(values: &[i64]) {
        let is_in_calendar =
            |&value: &i64| arrow_array::temporal_conversions::as_datetime::<T>(value).is_some();
        for zone in [None, Some("UTC"), Some("Etc/UTC"), Some("+00:00")] {
            let times = PrimitiveArray::<T>::from_iter_values(values.iter().copied().filter(is_in_calendar))
                .with_timezone_opt(zone);
            let batch = RecordBatch::try_from_iter([("ts", Arc::new(times) as ArrayRef)]).unwrap();
            let mut ours = Vec::new();
            let mut arrows = LineDelimitedWriter::new(Vec::new());
            crate::JsonLinesEncoder::default().write(&batch, &mut ours).unwrap();
            arrows.write(&batch).unwrap();
            assert_eq!(String::from_utf8(ours), String::from_utf8(arrows.into_inner()));
        }
    }

    #[test]
    fn timestamps_are_written_as_arrow_writes_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = vec![0, 0, -1, -1, i64::MAX, i64::MAX, i64::MIN, i64::MIN];
        for _ in 0..2_000 {
            let value = rng.i64(..) >> rng.u32(..64);
            let step = 10_i64.pow(rng.u32(..10));
            values.extend([value, value / step * step, value.saturating_add(step)]);
        }
        assert_as_arrow_writes::<TimestampSecondType>(&values);
        assert_as_arrow_writes::<TimestampMillisecondType>(&values);
        assert_as_arrow_writes::<TimestampMicrosecondType>(&values);
        assert_as_arrow_writes::<TimestampNanosecondType>(&values);
    }

    /// Encodes the array, and returns its values with a `;` after each.
    fn encoded_values(array: impl Array + 'static) -> String {
        let batch = RecordBatch::try_from_iter([("t", Arc::new(array) as ArrayRef)]).unwrap();
        let mut text = Vec::new();
        crate::JsonLinesEncoder::default().write(&batch, &mut text).unwrap();
        String::from_utf8(text).unwrap().replace("{\"t\":\"", "").replace("\"}\n", ";")
    }

    #[test]
    fn a_time_that_arrow_cannot_write_keeps_its_value() {
        let dates = PrimitiveArray::<Date32Type>::from(vec![i32::MAX, -i32::MAX, 2_000_000_000, 1]);
        assert_eq!(encoded_values(dates), "infinity;-infinity;2000000000 days from 1970;1970-01-02;");
        let times = PrimitiveArray::<TimestampMicrosecondType>::from(vec![i64::MAX, 0, 1_000]);
        assert_eq!(
            encoded_values(times.with_timezone("GMT+08:00")),
            "infinity;1970-01-01T00:00:00Z;1970-01-01T00:00:00.001Z;"
        );
    }
}
