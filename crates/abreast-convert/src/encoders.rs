//! JSON encoders for the values that Arrow's own encoders would lose, refuse, or write slowly.

use abreast_format::time::write_interval;
use abreast_format::typed::{write_float, write_uuid};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, Float16Type, Float32Type, Float64Type, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, TimeUnit};

use crate::times::{calendar_encoder, timestamp_encoder};

/// The names of the extension types that mark fixed-size bytes as a UUID, and as one of Parquet's intervals.
pub(crate) const UUID_EXTENSION: &str = "arrow.uuid";
pub(crate) const INTERVAL_EXTENSION: &str = "abreast.interval";

/// Supplies these encoders to Arrow's JSON writer.
#[derive(Debug, Default)]
pub(crate) struct CustomEncoders;

pub(crate) fn is_uuid(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(16) && field.extension_type_name() == Some(UUID_EXTENSION)
}

pub(crate) fn is_interval(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(12)
        && field.extension_type_name() == Some(INTERVAL_EXTENSION)
}

/// The field of a list's elements or a map's values. Arrow's writer encodes those with the field of the list or the map.
fn innermost(field: &Field) -> &Field {
    match field.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            innermost(item)
        }
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(key_and_value) => key_and_value.last().map_or(field, |value| innermost(value)),
            _ => field,
        },
        _ => field,
    }
}

/// Whether a map's keys are strings, so that the map can be written as a JSON object.
pub(crate) fn has_text_keys(entries: &FieldRef) -> bool {
    let is_text =
        |key: &FieldRef| matches!(key.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    matches!(entries.data_type(), DataType::Struct(parts) if parts.first().is_some_and(is_text))
}

/// Makes an [`Encoder`] from a closure that appends the value at an index.
pub(crate) struct FnEncoder<F>(pub F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for FnEncoder<F> {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        self.0(index, out);
    }
}

fn float_encoder<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Box<dyn Encoder + '_> {
    let array = array.as_primitive::<T>();
    Box::new(FnEncoder(move |index, out: &mut Vec<u8>| write_float(array.value(index), out)))
}

/// Encodes each value of fixed-size bytes as a string, whose text `write` appends.
fn bytes_encoder<const N: usize>(
    array: &dyn Array,
    write: fn(&mut Vec<u8>, &[u8; N]),
) -> Box<dyn Encoder + '_> {
    Box::new(FnEncoder(move |index, out: &mut Vec<u8>| {
        let bytes = array.as_fixed_size_binary().value(index);
        out.push(b'"');
        write(out, bytes.try_into().expect("the caller has checked the size of the type"));
        out.push(b'"');
    }))
}

/// Parquet stores an interval as its months, its days and its milliseconds.
fn write_parquet_interval(out: &mut Vec<u8>, bytes: &[u8; 12]) {
    let [months, days, millis] = [0, 1, 2].map(|part| i32::from_le_bytes(bytes.as_chunks().0[part]));
    write_interval(out, months, days, i128::from(millis) * 1_000_000);
}

impl EncoderFactory for CustomEncoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float16 => {
                let array = array.as_primitive::<Float16Type>();
                Box::new(FnEncoder(move |index, out: &mut Vec<u8>| {
                    write_float(array.value(index).to_f32(), out)
                }))
            }
            DataType::Float32 => float_encoder::<Float32Type>(array),
            DataType::Float64 => float_encoder::<Float64Type>(array),
            DataType::Date32 => calendar_encoder::<Date32Type>(array, "days")?,
            DataType::Date64 => calendar_encoder::<Date64Type>(array, "ms")?,
            DataType::Timestamp(TimeUnit::Second, _) => timestamp_encoder::<TimestampSecondType>(array, "s")?,
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                timestamp_encoder::<TimestampMillisecondType>(array, "ms")?
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                timestamp_encoder::<TimestampMicrosecondType>(array, "us")?
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                timestamp_encoder::<TimestampNanosecondType>(array, "ns")?
            }
            // For a dictionary key that refers to a null, Arrow would write an empty value instead of null.
            DataType::Dictionary(..) if array.as_any_dictionary().values().null_count() > 0 => {
                let dictionary = array.as_any_dictionary();
                let keys = dictionary.normalized_keys();
                let mut value = make_encoder(field, dictionary.values(), options)?;
                Box::new(FnEncoder(move |index: usize, out: &mut Vec<u8>| value.encode(keys[index], out)))
            }
            DataType::FixedSizeBinary(_) if is_uuid(innermost(field)) => bytes_encoder(array, write_uuid),
            DataType::FixedSizeBinary(_) if is_interval(innermost(field)) => {
                bytes_encoder(array, write_parquet_interval)
            }
            // A map whose keys are not strings is written as an array of its entries.
            DataType::Map(entries, _) if !has_text_keys(entries) => {
                let offsets = array.as_map().value_offsets();
                let mut entry = make_encoder(entries, array.as_map().entries(), options)?;
                Box::new(FnEncoder(move |index: usize, out: &mut Vec<u8>| {
                    out.push(b'[');
                    for number in offsets[index]..offsets[index + 1] {
                        if number > offsets[index] {
                            out.push(b',');
                        }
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
