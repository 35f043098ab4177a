//! Converts Arrow arrays to Python values, so that reading a result needs no other library.

use std::sync::Arc;

use abreast_convert::Spellings;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, DurationMicrosecondType, DurationMillisecondType, DurationNanosecondType,
    DurationSecondType, Float16Type, Float32Type, Float64Type, Time32MillisecondType, Time32SecondType,
    Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, downcast_integer_array};
use arrow_schema::{DataType, Field, TimeUnit};
use arrow_select::take::take;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::errors;

type PyValues<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

fn convert_each<'py>(
    py: Python<'py>,
    values: impl IntoIterator<Item = impl IntoPyObject<'py>>,
) -> PyValues<'py> {
    values.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

fn convert_numbers<'py, T: ArrowPrimitiveType<Native: IntoPyObject<'py>>>(
    py: Python<'py>,
    array: &dyn Array,
) -> PyValues<'py> {
    convert_each(py, array.as_primitive::<T>())
}

/// Converts raw values with the function that `abreast._values.arrow_converter` returns for this `kind`.
/// Nulls stay `None`.
fn convert_in_python<'py>(
    py: Python<'py>,
    kind: &str,
    raw_values: PyValues<'py>,
    unit: Option<TimeUnit>,
    zone: Option<&str>,
) -> PyValues<'py> {
    let per_second = unit.map(|unit| 1_000_u64.pow(unit as u32));
    let convert = py.import("abreast._values")?.call_method1("arrow_converter", (kind, per_second, zone))?;
    raw_values?
        .into_iter()
        .map(|value| if value.is_none() { Ok(value) } else { convert.call1((value,)) })
        .collect()
}

fn convert_lists<'py>(
    py: Python<'py>,
    item: &Field,
    lists: impl Iterator<Item = Option<ArrayRef>>,
) -> PyValues<'py> {
    let list = |items: ArrayRef| PyList::new(py, to_python(py, item, &items)?);
    lists.map(|items| items.map(list).transpose()?.into_bound_py_any(py)).collect()
}

pub fn to_python<'py>(py: Python<'py>, field: &Field, array: &dyn Array) -> PyValues<'py> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    // For a time, a date or a duration: the integers that Arrow stores, which count the type's unit.
    let raw_counts = || match array.data_type() {
        DataType::Timestamp(Second, _) => convert_numbers::<TimestampSecondType>(py, array),
        DataType::Timestamp(Millisecond, _) => convert_numbers::<TimestampMillisecondType>(py, array),
        DataType::Timestamp(Microsecond, _) => convert_numbers::<TimestampMicrosecondType>(py, array),
        DataType::Timestamp(Nanosecond, _) => convert_numbers::<TimestampNanosecondType>(py, array),
        DataType::Duration(Second) => convert_numbers::<DurationSecondType>(py, array),
        DataType::Duration(Millisecond) => convert_numbers::<DurationMillisecondType>(py, array),
        DataType::Duration(Microsecond) => convert_numbers::<DurationMicrosecondType>(py, array),
        DataType::Duration(Nanosecond) => convert_numbers::<DurationNanosecondType>(py, array),
        DataType::Time32(Second) => convert_numbers::<Time32SecondType>(py, array),
        DataType::Time32(_) => convert_numbers::<Time32MillisecondType>(py, array),
        DataType::Time64(Microsecond) => convert_numbers::<Time64MicrosecondType>(py, array),
        DataType::Time64(_) => convert_numbers::<Time64NanosecondType>(py, array),
        DataType::Date32 => convert_numbers::<Date32Type>(py, array),
        _ => convert_numbers::<Date64Type>(py, array),
    };
    downcast_integer_array! {
        array => convert_each(py, array),
        DataType::Boolean => convert_each(py, array.as_boolean()),
        DataType::Float16 => convert_each(py, array.as_primitive::<Float16Type>().iter().map(|value| value.map(f64::from))),
        DataType::Float32 => convert_numbers::<Float32Type>(py, array),
        DataType::Float64 => convert_numbers::<Float64Type>(py, array),
        DataType::Utf8 => convert_each(py, array.as_string::<i32>()),
        DataType::LargeUtf8 => convert_each(py, array.as_string::<i64>()),
        DataType::Utf8View => convert_each(py, array.as_string_view()),
        DataType::Binary => convert_each(py, array.as_binary::<i32>()),
        DataType::LargeBinary => convert_each(py, array.as_binary::<i64>()),
        DataType::BinaryView => convert_each(py, array.as_binary_view()),
        DataType::FixedSizeBinary(_) if field.extension_type_name() == Some("arrow.uuid") => {
            convert_in_python(py, "uuid", convert_each(py, array.as_fixed_size_binary()), None, None)
        }
        DataType::FixedSizeBinary(_) => convert_each(py, array.as_fixed_size_binary()),
        DataType::Timestamp(unit, zone) => convert_in_python(py, "timestamp", raw_counts(), Some(*unit), zone.as_deref()),
        DataType::Duration(unit) => convert_in_python(py, "duration", raw_counts(), Some(*unit), None),
        DataType::Time32(unit) | DataType::Time64(unit) => convert_in_python(py, "time", raw_counts(), Some(*unit), None),
        DataType::Date32 => convert_in_python(py, "days", raw_counts(), None, None),
        DataType::Date64 => convert_in_python(py, "date", raw_counts(), Some(Millisecond), None),
        DataType::List(item) => convert_lists(py, item, array.as_list::<i32>().iter()),
        DataType::LargeList(item) => convert_lists(py, item, array.as_list::<i64>().iter()),
        DataType::FixedSizeList(item, _) => convert_lists(py, item, array.as_fixed_size_list().iter()),
        DataType::Map(entry, _) => {
            let maps = array.as_map().iter().map(|entries| entries.map(|entries| Arc::new(entries) as ArrayRef));
            convert_in_python(py, "map", convert_lists(py, entry, maps), None, None)
        }
        DataType::Struct(members) => {
            let values = members.iter().zip(array.as_struct().columns()).map(|(member, column)| to_python(py, member, column));
            let values = values.collect::<PyResult<Vec<_>>>()?;
            let dict = |row: usize| {
                let dict = PyDict::new(py);
                members.iter().zip(&values).try_for_each(|(member, column)| dict.set_item(member.name(), &column[row]))?;
                array.is_valid(row).then_some(dict).into_bound_py_any(py)
            };
            (0..array.len()).map(dict).collect()
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            to_python(py, field, &take(dictionary.values(), dictionary.keys(), None).map_err(errors::input)?)
        }
        _ => convert_through_json(py, array),
    }
}

/// Converts decimals and the rarer types by writing them as JSON, which Python then parses.
fn convert_through_json<'py>(py: Python<'py>, array: &dyn Array) -> PyValues<'py> {
    // The only column has an empty name, so each line is `{"":VALUE}`.
    let batch = RecordBatch::try_from_iter([("", array.slice(0, array.len()))]).map_err(errors::input)?;
    let mut text = Vec::new();
    Spellings::default().write(&batch, &mut text).map_err(errors::input)?;
    let text = String::from_utf8_lossy(&text);
    let values =
        text.lines().map(|line| Some(&line["{\"\":".len()..line.len() - 1]).filter(|&value| value != "null"));
    let kind = if array.data_type().is_decimal() { "decimal" } else { "json" };
    convert_in_python(py, kind, convert_each(py, values), None, None)
}
