//! How dates and timestamps are written in JSON.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::ArrowTimestampType;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_json::writer::{Encoder, EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use crate::values::With;

type Made<'a> = Result<Box<dyn Encoder + 'a>, ArrowError>;

/// As Arrow writes them. For one beyond its calendar that would be an error message, so the ends of the
/// range are infinities, as in PostgreSQL and DuckDB, and others are counts of their `unit`.
pub(crate) fn calendar<'a, T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &'a dyn Array,
    unit: &'static str,
) -> Made<'a> {
    static ARROWS_OWN: LazyLock<(FieldRef, EncoderOptions)> =
        LazyLock::new(|| (Arc::new(Field::new("", DataType::Null, true)), EncoderOptions::default()));
    let mut arrows_own = make_encoder(&ARROWS_OWN.0, array, &ARROWS_OWN.1)?;
    let (array, end) = (array.as_primitive::<T>(), i64::MAX >> (64 - 8 * size_of::<T::Native>()));
    Ok(Box::new(With(move |index, out: &mut Vec<u8>| {
        let (start, count): (_, i64) = (out.len(), array.value(index).into());
        arrows_own.encode(index, out);
        if out[start..].starts_with(b"\"ERROR") {
            out.truncate(start);
            let written = match count {
                _ if count >= end => write!(out, "\"infinity\""),
                _ if count <= -end => write!(out, "\"-infinity\""),
                _ => write!(out, "\"{count} {unit} from 1970\""),
            };
            written.expect("a vector takes any amount");
        }
    })))
}

/// In a zone that Arrow does not know, such as Java's `GMT+08:00`, they are written in UTC.
pub(crate) fn timestamps<'a, T: ArrowTimestampType>(array: &'a dyn Array, unit: &'static str) -> Made<'a> {
    match array.as_primitive::<T>().timezone() {
        None | Some("UTC" | "Etc/UTC" | "+00:00") => Ok(in_utc::<T>(array, calendar::<T>(array, unit)?)),
        Some(zone) if zone.parse::<Tz>().is_ok() => calendar::<T>(array, unit),
        Some(_) => {
            let relabelled = array.as_primitive::<T>().clone().with_timezone_utc();
            let slowly = With(move |index, out: &mut Vec<u8>| {
                calendar::<T>(&relabelled, unit).expect("UTC is known").encode(index, out);
            });
            Ok(in_utc::<T>(array, Box::new(slowly)))
        }
    }
}

/// What `slowly` writes for times in UTC or in no zone, several times as fast. It works a date out only once.
fn in_utc<'a, T: ArrowTimestampType>(
    array: &'a dyn Array,
    mut slowly: Box<dyn Encoder + 'a>,
) -> Box<dyn Encoder + 'a> {
    const DAY: i64 = 86_400;
    let (array, mut known) = (array.as_primitive::<T>(), None::<(i64, [u8; 12])>);
    let ending = if array.timezone().is_some() { *b"Z\"" } else { *b"\"\"" };
    Box::new(With(move |index, out: &mut Vec<u8>| {
        let (value, per_second) = (array.value(index), const { 1_000_i64.pow(T::UNIT as u32) });
        let (seconds, fraction) = (value.div_euclid(per_second), value.rem_euclid(per_second));
        let (day, second) = (seconds.div_euclid(DAY), seconds.rem_euclid(DAY) as usize);
        let Some((_, date)) = known.filter(|&(known, _)| known == day) else {
            let start = out.len();
            slowly.encode(index, out);
            known = out[start..].first_chunk().filter(|date| date[11] == b'T').map(|&date| (day, date));
            return;
        };
        let nanos = (fraction * (1_000_000_000 / per_second)) as usize;
        let (start, groups) = (out.len(), [nanos / 1_000_000, nanos / 1_000 % 1_000, nanos % 1_000]);
        out.extend_from_slice(b"\"0000-00-00T00:00:00.000000000Z\"");
        let text = out[start..].first_chunk_mut::<32>().expect("it has just been written");
        text[..12].copy_from_slice(&date);
        for (at, part) in [(12, second / 3_600), (15, second / 60 % 60), (18, second % 60)] {
            text[at..at + 2].copy_from_slice(&DIGITS[part][1..]);
        }
        for (at, group) in [21, 24, 27].into_iter().zip(groups) {
            text[at..at + 3].copy_from_slice(&DIGITS[group]);
        }
        let end = groups.iter().rposition(|&group| group > 0).map_or(20, |last| 24 + 3 * last);
        text[end..end + 2].copy_from_slice(&ending);
        out.truncate(start + end + 1 + usize::from(ending[0] == b'Z'));
    }))
}

/// The three digits of each number below a thousand.
static DIGITS: [[u8; 3]; 1_000] = {
    let (mut digits, mut number) = ([[0; 3]; 1_000], 0);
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
            let (mut ours, mut arrows) = (Vec::new(), LineDelimitedWriter::new(Vec::new()));
            crate::Spellings::default().write(&batch, &mut ours).unwrap();
            arrows.write(&batch).unwrap();
            assert_eq!(String::from_utf8(ours), String::from_utf8(arrows.into_inner()));
        }
    }

    #[test]
    fn timestamps_are_spelled_as_arrow_spells_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = vec![0, 0, -1, -1, i64::MAX, i64::MAX, i64::MIN, i64::MIN];
        for _ in 0..2_000 {
            let (value, step) = (rng.i64(..) >> rng.u32(..64), 10_i64.pow(rng.u32(..10)));
            values.extend([value, value / step * step, value.saturating_add(step)]);
        }
        assert_as_arrow_writes::<TimestampSecondType>(&values);
        assert_as_arrow_writes::<TimestampMillisecondType>(&values);
        assert_as_arrow_writes::<TimestampMicrosecondType>(&values);
        assert_as_arrow_writes::<TimestampNanosecondType>(&values);
    }

    fn spelled(array: impl Array + 'static) -> String {
        let (batch, mut text) =
            (RecordBatch::try_from_iter([("t", Arc::new(array) as ArrayRef)]).unwrap(), Vec::new());
        crate::Spellings::default().write(&batch, &mut text).unwrap();
        String::from_utf8(text).unwrap().replace("{\"t\":\"", "").replace("\"}\n", ";")
    }

    #[test]
    fn what_arrow_cannot_spell_keeps_its_value() {
        let dates = PrimitiveArray::<Date32Type>::from(vec![i32::MAX, -i32::MAX, 2_000_000_000, 1]);
        assert_eq!(spelled(dates), "infinity;-infinity;2000000000 days from 1970;1970-01-02;");
        let times = PrimitiveArray::<TimestampMicrosecondType>::from(vec![i64::MAX, 0, 1_000]);
        assert_eq!(
            spelled(times.with_timezone("GMT+08:00")),
            "infinity;1970-01-01T00:00:00Z;1970-01-01T00:00:00.001Z;"
        );
    }
}
