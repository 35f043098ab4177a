//! How values are written in JSON, where Arrow's own way would lose them, refuse them or be slow.

use std::fmt::Debug;
use std::io::Write;
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowTimestampType, Float32Type, Float64Type, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};

#[derive(Debug, Default)]
pub(crate) struct Values {
    /// The names of the columns that hold UUIDs.
    pub uuids: Vec<String>,
}

impl Values {
    pub fn is_uuid(&self, field: &FieldRef) -> bool {
        *field.data_type() == DataType::FixedSizeBinary(16)
            && (field.extension_type_name() == Some("arrow.uuid") || self.uuids.contains(field.name()))
    }
}

/// Whether a map can be a JSON object.
pub(crate) fn has_text_keys(entries: &FieldRef) -> bool {
    let is_text =
        |key: &FieldRef| matches!(key.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    matches!(entries.data_type(), DataType::Struct(parts) if parts.first().is_some_and(is_text))
}

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        self.0(index, out);
    }
}

/// Floats that JSON has no numbers for are strings, not null. Whole ones are like integers, as keys.
pub fn write_float(value: impl Into<f64> + Copy + Debug, out: &mut Vec<u8>) {
    let quote = if value.into().is_finite() { "" } else { "\"" };
    write!(out, "{quote}{value:?}{quote}").expect("a vector takes any amount");
    out.truncate(out.strip_suffix(b".0").unwrap_or(out).len());
}

fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Box<dyn Encoder + '_> {
    let array = array.as_primitive::<T>();
    Box::new(With(move |index, out: &mut Vec<u8>| write_float(array.value(index), out)))
}

/// What Arrow writes for times in UTC or in no zone, several times as fast. It works a date out only once.
fn timestamps<'a, T: ArrowTimestampType>(
    array: &'a dyn Array,
    mut arrows_own: NullableEncoder<'a>,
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
            arrows_own.encode(index, out);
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

fn write_uuid(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for (position, byte) in bytes.iter().enumerate() {
        let dash = if matches!(position, 4 | 6 | 8 | 10) { "-" } else { "" };
        write!(out, "{dash}{byte:02x}").expect("a vector takes any amount");
    }
    out.push(b'"');
}

impl EncoderFactory for Values {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => floats::<Float32Type>(array),
            DataType::Float64 => floats::<Float64Type>(array),
            DataType::Timestamp(unit, zone)
                if matches!(zone.as_deref(), None | Some("UTC" | "Etc/UTC" | "+00:00")) =>
            {
                static ARROWS_OWN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
                let arrows_own = make_encoder(field, array, &ARROWS_OWN)?;
                match unit {
                    TimeUnit::Second => timestamps::<TimestampSecondType>(array, arrows_own),
                    TimeUnit::Millisecond => timestamps::<TimestampMillisecondType>(array, arrows_own),
                    TimeUnit::Microsecond => timestamps::<TimestampMicrosecondType>(array, arrows_own),
                    TimeUnit::Nanosecond => timestamps::<TimestampNanosecondType>(array, arrows_own),
                }
            }
            // Arrow would write an empty value for a key that leads to a null.
            DataType::Dictionary(..) if array.as_any_dictionary().values().null_count() > 0 => {
                let dictionary = array.as_any_dictionary();
                let (keys, mut value) =
                    (dictionary.normalized_keys(), make_encoder(field, dictionary.values(), options)?);
                Box::new(With(move |index: usize, out: &mut Vec<u8>| value.encode(keys[index], out)))
            }
            DataType::FixedSizeBinary(_) if self.is_uuid(field) => {
                Box::new(With(|index, out: &mut Vec<u8>| {
                    write_uuid(array.as_fixed_size_binary().value(index), out)
                }))
            }
            DataType::Map(entries, _) if !has_text_keys(entries) => {
                let (offsets, mut entry) = (
                    array.as_map().value_offsets(),
                    make_encoder(entries, array.as_map().entries(), options)?,
                );
                Box::new(With(move |index: usize, out: &mut Vec<u8>| {
                    out.push(b'[');
                    for number in offsets[index]..offsets[index + 1] {
                        out.extend((number > offsets[index]).then_some(b','));
                        entry.encode(number as usize, out);
                    }
                    out.push(b']');
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, PrimitiveArray, RecordBatch};
    use arrow_json::LineDelimitedWriter;

    use super::*;

    fn assert_as_arrow_writes<T: ArrowTimestampType>(values: &[i64]) {
        for zone in [None, Some("UTC"), Some("Etc/UTC"), Some("+00:00")] {
            let times = PrimitiveArray::<T>::from_iter_values(values.iter().copied()).with_timezone_opt(zone);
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
}
