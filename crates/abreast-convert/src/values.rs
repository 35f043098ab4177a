//! How values are written in JSON, where Arrow's own way would lose them, refuse them or be slow.

use std::fmt::Debug;
use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, Float32Type, Float64Type, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};

use crate::times::{calendar, timestamps};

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

pub(crate) struct With<F>(pub F);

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
            DataType::Date32 => calendar::<Date32Type>(array, "days")?,
            DataType::Date64 => calendar::<Date64Type>(array, "ms")?,
            DataType::Timestamp(TimeUnit::Second, _) => timestamps::<TimestampSecondType>(array, "s")?,
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                timestamps::<TimestampMillisecondType>(array, "ms")?
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                timestamps::<TimestampMicrosecondType>(array, "us")?
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                timestamps::<TimestampNanosecondType>(array, "ns")?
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
