//! Which kind of packed value stands for each of Arrow's types.

use abreast_format::typed::ValueKind;
use arrow_array::timezone::Tz;
use arrow_schema::{DataType, TimeUnit};

/// Returns the kind that a column of this type is packed as. Whatever has no kind of its own is packed as JSON.
pub(crate) fn kind_of(data_type: &DataType) -> ValueKind {
    use DataType::*;
    match data_type {
        Boolean => ValueKind::Bool,
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => ValueKind::Int,
        UInt64 => ValueKind::UInt,
        Float32 => ValueKind::Float32,
        Float64 => ValueKind::Float64,
        Decimal32(_, scale @ 0..) | Decimal64(_, scale @ 0..) | Decimal128(_, scale @ 0..) => {
            ValueKind::Decimal { scale: *scale as u8 }
        }
        Date32 => ValueKind::Date,
        Timestamp(unit, zone) if zone.as_deref().is_none_or(is_written_in_utc) => {
            let places = match unit {
                TimeUnit::Second => 0,
                TimeUnit::Millisecond => 3,
                TimeUnit::Microsecond => 6,
                TimeUnit::Nanosecond => 9,
            };
            ValueKind::Timestamp { places, is_utc: zone.is_some() }
        }
        Utf8 | LargeUtf8 | Utf8View => ValueKind::Text,
        _ => ValueKind::Json,
    }
}

/// Whether timestamps with this zone are written in UTC. Those of a zone that Arrow does not know are too, such as
/// Java's `GMT+08:00`.
pub(crate) fn is_written_in_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "Etc/UTC" | "+00:00") || zone.parse::<Tz>().is_err()
}

/// Returns at most how many levels of objects and arrays the JSON of a value has.
pub(crate) fn nesting_depth(data_type: &DataType) -> usize {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _)
        | RunEndEncoded(_, item) => 1 + nesting_depth(item.data_type()),
        Struct(members) => {
            1 + members.iter().map(|member| nesting_depth(member.data_type())).max().unwrap_or(0)
        }
        Dictionary(_, values) => nesting_depth(values),
        _ => 0,
    }
}
