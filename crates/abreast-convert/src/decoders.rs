//! JSON decoders for the values that this crate writes, and that Arrow's own decoders refuse.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, Tape, TapeElement};
use arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};

use crate::times::count_outside_calendar;

/// Every tape starts with a null.
const NULL_POSITION: u32 = 0;

/// Supplies these decoders to Arrow's JSON reader.
#[derive(Debug)]
pub(crate) struct CustomDecoders;

impl DecoderFactory for CustomDecoders {
    fn make_default_decoder(
        &self,
        context: &DecoderContext,
        field: &FieldRef,
        is_nullable: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        let decode = match field.data_type() {
            DataType::Date32 => decode_times::<Date32Type>,
            DataType::Date64 => decode_times::<Date64Type>,
            DataType::Timestamp(TimeUnit::Second, _) => decode_times::<TimestampSecondType>,
            DataType::Timestamp(TimeUnit::Millisecond, _) => decode_times::<TimestampMillisecondType>,
            DataType::Timestamp(TimeUnit::Microsecond, _) => decode_times::<TimestampMicrosecondType>,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => decode_times::<TimestampNanosecondType>,
            DataType::Decimal128(..) => decode_decimals,
            _ => return Ok(None),
        };
        Ok(Some(Box::new(WrappedDecoder {
            inner: context.make_builtin_decoder(field, is_nullable)?,
            decode,
        })))
    }
}

type DecodeResult = Result<ArrayRef, ArrowError>;

/// Arrow's decoder, and a function that decodes with its help.
struct WrappedDecoder {
    inner: Box<dyn ArrayDecoder>,
    decode: fn(&mut dyn ArrayDecoder, &Tape<'_>, &[u32]) -> DecodeResult,
}

impl ArrayDecoder for WrappedDecoder {
    fn decode(&mut self, tape: &Tape<'_>, positions: &[u32]) -> DecodeResult {
        (self.decode)(&mut *self.inner, tape, positions)
    }
}

fn string_at<'t>(tape: &Tape<'t>, position: u32) -> Option<&'t str> {
    if let TapeElement::String(index) = tape.get(position) { Some(tape.get_string(index)) } else { None }
}

/// Also decodes the times outside the calendar, such as `infinity`.
fn decode_times<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
    inner: &mut dyn ArrayDecoder,
    tape: &Tape<'_>,
    positions: &[u32],
) -> DecodeResult {
    let outside = |position: u32| {
        let count = count_outside_calendar::<T>(string_at(tape, position)?)?;
        T::Native::try_from(count).ok()
    };
    if positions.iter().all(|&position| outside(position).is_none()) {
        return inner.decode(tape, positions);
    }
    let inside = positions.iter().map(|&position| outside(position).map_or(position, |_| NULL_POSITION));
    let decoded = inner.decode(tape, &Vec::from_iter(inside))?;
    let values = decoded.as_primitive::<T>().iter().zip(positions);
    let array =
        PrimitiveArray::<T>::from_iter(values.map(|(value, &position)| value.or_else(|| outside(position))));
    Ok(Arc::new(array.with_data_type(decoded.data_type().clone())))
}

/// PostgreSQL allows NaN in any column of decimals.
fn decode_decimals(inner: &mut dyn ArrayDecoder, tape: &Tape<'_>, positions: &[u32]) -> DecodeResult {
    if positions.iter().any(|&position| string_at(tape, position) == Some("NaN")) {
        let problem = "a decimal is NaN, which Parquet cannot hold; pass --format csv or --format jsonl";
        return Err(ArrowError::ExternalError(problem.into()));
    }
    inner.decode(tape, positions)
}
