//! Converts the columns of binary rows to Arrow's arrays.

use std::io;
use std::sync::Arc;

use abreast_format::join::ColumnValues;
use abreast_format::typed::ValueKind;
use arrow_array::builder::NullBufferBuilder;
use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, LargeStringArray, PrimitiveArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::ColumnType;
use crate::columns::RowDecoder;

/// Returns a column's values as arrays of the column's type, or of `LargeUtf8` for any type of strings.
pub(crate) fn to_arrays(
    values: &ColumnValues,
    column_type: &ColumnType,
    rows: usize,
) -> io::Result<Vec<ArrayRef>> {
    if values.kind == ValueKind::Json {
        return decode_json(values, column_type);
    }
    let column = FixedColumn {
        bytes: &values.bytes,
        data_type: column_type.data_type(),
        nulls: nulls_of(values, rows),
    };
    let array: ArrayRef = match column.data_type {
        DataType::Boolean => {
            Arc::new(BooleanArray::new(values.bytes.iter().map(|&byte| byte != 0).collect(), column.nulls))
        }
        DataType::Int8 => column.narrowed::<Int8Type, _, 8>(i64::from_le_bytes)?,
        DataType::Int16 => column.narrowed::<Int16Type, _, 8>(i64::from_le_bytes)?,
        DataType::Int32 => column.narrowed::<Int32Type, _, 8>(i64::from_le_bytes)?,
        DataType::Int64 => column.array::<Int64Type, 8>(i64::from_le_bytes),
        DataType::UInt8 => column.narrowed::<UInt8Type, _, 8>(i64::from_le_bytes)?,
        DataType::UInt16 => column.narrowed::<UInt16Type, _, 8>(i64::from_le_bytes)?,
        DataType::UInt32 => column.narrowed::<UInt32Type, _, 8>(i64::from_le_bytes)?,
        DataType::UInt64 => column.array::<UInt64Type, 8>(u64::from_le_bytes),
        DataType::Float32 => column.array::<Float32Type, 4>(f32::from_le_bytes),
        DataType::Float64 => column.array::<Float64Type, 8>(f64::from_le_bytes),
        DataType::Decimal32(..) => column.narrowed::<Decimal32Type, _, 16>(i128::from_le_bytes)?,
        DataType::Decimal64(..) => column.narrowed::<Decimal64Type, _, 16>(i128::from_le_bytes)?,
        DataType::Decimal128(..) => column.array::<Decimal128Type, 16>(i128::from_le_bytes),
        DataType::Date32 => column.array::<Date32Type, 4>(i32::from_le_bytes),
        DataType::Timestamp(unit, _) => match unit {
            TimeUnit::Second => column.array::<TimestampSecondType, 8>(i64::from_le_bytes),
            TimeUnit::Millisecond => column.array::<TimestampMillisecondType, 8>(i64::from_le_bytes),
            TimeUnit::Microsecond => column.array::<TimestampMicrosecondType, 8>(i64::from_le_bytes),
            TimeUnit::Nanosecond => column.array::<TimestampNanosecondType, 8>(i64::from_le_bytes),
        },
        _ => {
            let offsets = std::iter::once(0).chain(values.ends.iter().map(|&end| end as i64));
            let offsets = OffsetBuffer::new(offsets.collect());
            let strings = LargeStringArray::try_new(offsets, values.bytes.as_slice().into(), column.nulls);
            Arc::new(strings.map_err(io::Error::other)?)
        }
    };
    Ok(vec![array])
}

fn nulls_of(values: &ColumnValues, rows: usize) -> Option<NullBuffer> {
    let mut nulls = NullBufferBuilder::new(rows);
    nulls.append_n_non_nulls(rows);
    for &row in &values.nulls {
        nulls.set_bit(row, false);
    }
    nulls.finish()
}

/// The values of a column whose kind has a fixed size.
struct FixedColumn<'a> {
    bytes: &'a [u8],
    data_type: &'a DataType,
    nulls: Option<NullBuffer>,
}

impl FixedColumn<'_> {
    fn array<T: ArrowPrimitiveType, const N: usize>(
        self,
        from_bytes: impl Fn([u8; N]) -> T::Native,
    ) -> ArrayRef {
        let values = self.bytes.as_chunks().0.iter().map(|&bytes| from_bytes(bytes)).collect();
        self.with_values::<T>(values)
    }

    /// As [`array`](Self::array), for a type that is narrower than its kind.
    fn narrowed<T: ArrowPrimitiveType<Native: TryFrom<Wide>>, Wide, const N: usize>(
        self,
        from_bytes: impl Fn([u8; N]) -> Wide,
    ) -> io::Result<ArrayRef> {
        let values = self.bytes.as_chunks().0.iter().map(|&bytes| from_bytes(bytes).try_into().ok());
        let too_large = || io::Error::other(format!("a value does not fit the type {}", self.data_type));
        let values = values.collect::<Option<_>>().ok_or_else(too_large)?;
        Ok(self.with_values::<T>(values))
    }

    fn with_values<T: ArrowPrimitiveType>(self, values: Vec<T::Native>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls).with_data_type(self.data_type.clone()))
    }
}

fn decode_json(values: &ColumnValues, column_type: &ColumnType) -> io::Result<Vec<ArrayRef>> {
    let mut lines = Vec::new();
    let mut start = 0;
    for &end in &values.ends {
        let json = if start == end { b"null" } else { &values.bytes[start..end] };
        for part in [b"{\"0\":", json, b"}\n"] {
            lines.extend_from_slice(part);
        }
        start = end;
    }
    let mut decoder = RowDecoder::new(&[(String::new(), column_type.clone())])?;
    let mut batches = Vec::new();
    decoder.decode(&lines, |batch| {
        batches.push(batch);
        Ok(())
    })?;
    batches.extend(decoder.flush()?);
    Ok(batches.iter().map(|batch| Arc::clone(batch.column(0))).collect())
}
