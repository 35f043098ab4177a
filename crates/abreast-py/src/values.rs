//! Arrow's values as Python's, so that no other library is needed to look at a result.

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

type Values<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

fn each<'py>(py: Python<'py>, values: impl IntoIterator<Item = impl IntoPyObject<'py>>) -> Values<'py> {
    values.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

fn numbers<'py, T: ArrowPrimitiveType<Native: IntoPyObject<'py>>>(
    py: Python<'py>,
    array: &dyn Array,
) -> Values<'py> {
    each(py, array.as_primitive::<T>())
}

/// Hands the plain values to a function of `abreast._values`.
fn converted<'py>(
    py: Python<'py>,
    function: &str,
    plain: Values<'py>,
    unit: Option<TimeUnit>,
    zone: Option<&str>,
) -> Values<'py> {
    let per_second = unit.map(|unit| 1_000_u64.pow(unit as u32));
    let convert = py.import("abreast._values")?.call_method1("converter", (function, per_second, zone))?;
    plain?
        .into_iter()
        .map(|value| if value.is_none() { Ok(value) } else { convert.call1((value,)) })
        .collect()
}

fn lists<'py>(py: Python<'py>, item: &Field, lists: impl Iterator<Item = Option<ArrayRef>>) -> Values<'py> {
    let list = |items: ArrayRef| PyList::new(py, to_python(py, item, &items)?);
    lists.map(|items| items.map(list).transpose()?.into_bound_py_any(py)).collect()
}

pub fn to_python<'py>(py: Python<'py>, field: &Field, array: &dyn Array) -> Values<'py> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let counts = || match array.data_type() {
        DataType::Timestamp(Second, _) => numbers::<TimestampSecondType>(py, array),
        DataType::Timestamp(Millisecond, _) => numbers::<TimestampMillisecondType>(py, array),
        DataType::Timestamp(Microsecond, _) => numbers::<TimestampMicrosecondType>(py, array),
        DataType::Timestamp(Nanosecond, _) => numbers::<TimestampNanosecondType>(py, array),
        DataType::Duration(Second) => numbers::<DurationSecondType>(py, array),
        DataType::Duration(Millisecond) => numbers::<DurationMillisecondType>(py, array),
        DataType::Duration(Microsecond) => numbers::<DurationMicrosecondType>(py, array),
        DataType::Duration(Nanosecond) => numbers::<DurationNanosecondType>(py, array),
        DataType::Time32(Second) => numbers::<Time32SecondType>(py, array),
        DataType::Time32(_) => numbers::<Time32MillisecondType>(py, array),
        DataType::Time64(Microsecond) => numbers::<Time64MicrosecondType>(py, array),
        DataType::Time64(_) => numbers::<Time64NanosecondType>(py, array),
        DataType::Date32 => numbers::<Date32Type>(py, array),
        _ => numbers::<Date64Type>(py, array),
    };
    downcast_integer_array! {
        array => each(py, array),
        DataType::Boolean => each(py, array.as_boolean()),
        DataType::Float16 => each(py, array.as_primitive::<Float16Type>().iter().map(|value| value.map(f64::from))),
        DataType::Float32 => numbers::<Float32Type>(py, array),
        DataType::Float64 => numbers::<Float64Type>(py, array),
        DataType::Utf8 => each(py, array.as_string::<i32>()),
        DataType::LargeUtf8 => each(py, array.as_string::<i64>()),
        DataType::Utf8View => each(py, array.as_string_view()),
        DataType::Binary => each(py, array.as_binary::<i32>()),
        DataType::LargeBinary => each(py, array.as_binary::<i64>()),
        DataType::BinaryView => each(py, array.as_binary_view()),
        DataType::FixedSizeBinary(_) if field.extension_type_name() == Some("arrow.uuid") => {
            converted(py, "uuid", each(py, array.as_fixed_size_binary()), None, None)
        }
        DataType::FixedSizeBinary(_) => each(py, array.as_fixed_size_binary()),
        DataType::Timestamp(unit, zone) => converted(py, "timestamp", counts(), Some(*unit), zone.as_deref()),
        DataType::Duration(unit) => converted(py, "duration", counts(), Some(*unit), None),
        DataType::Time32(unit) | DataType::Time64(unit) => converted(py, "time", counts(), Some(*unit), None),
        DataType::Date32 => converted(py, "days", counts(), None, None),
        DataType::Date64 => converted(py, "date", counts(), Some(Millisecond), None),
        DataType::List(item) => lists(py, item, array.as_list::<i32>().iter()),
        DataType::LargeList(item) => lists(py, item, array.as_list::<i64>().iter()),
        DataType::FixedSizeList(item, _) => lists(py, item, array.as_fixed_size_list().iter()),
        DataType::Map(entry, _) => {
            let maps = array.as_map().iter().map(|entries| entries.map(|entries| Arc::new(entries) as ArrayRef));
            converted(py, "map", lists(py, entry, maps), None, None)
        }
        DataType::Struct(members) => {
            let values = members.iter().zip(array.as_struct().columns()).map(|(member, of)| to_python(py, member, of));
            let values = values.collect::<PyResult<Vec<_>>>()?;
            let dict = |row: usize| {
                let dict = PyDict::new(py);
                members.iter().zip(&values).try_for_each(|(member, of)| dict.set_item(member.name(), &of[row]))?;
                array.is_valid(row).then_some(dict).into_bound_py_any(py)
            };
            (0..array.len()).map(dict).collect()
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            to_python(py, field, &take(dictionary.values(), dictionary.keys(), None).map_err(errors::input)?)
        }
        _ => as_spelled(py, array),
    }
}

/// Decimals, and the rare types, go by their JSON.
fn as_spelled<'py>(py: Python<'py>, array: &dyn Array) -> Values<'py> {
    let (batch, mut text) = (RecordBatch::try_from_iter([("", array.slice(0, array.len()))]), Vec::new());
    batch.and_then(|batch| Spellings::default().write(&batch, &mut text)).map_err(errors::input)?;
    let text = String::from_utf8_lossy(&text);
    let values =
        text.lines().map(|line| Some(&line["{\"\":".len()..line.len() - 1]).filter(|&value| value != "null"));
    converted(
        py,
        if array.data_type().is_decimal() { "decimal" } else { "json" },
        each(py, values),
        None,
        None,
    )
}
