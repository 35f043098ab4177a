//! Decides how a Parquet file is read where its footer is wrong, says less than its writer meant, or says what the
//! library would misread.

use std::sync::Arc;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::{self, ColumnDescriptor, SchemaDescriptor, TypePtr};

use crate::encoders::{INTERVAL_EXTENSION, UUID_EXTENSION};

/// Returns the metadata to read a file with, and the types of its fields.
pub(crate) fn corrected_footer(
    stored: &ArrowReaderMetadata,
) -> Result<(Arc<ParquetMetaData>, Vec<Field>), ParquetError> {
    Ok((corrected_metadata(stored.metadata())?, declared_fields(stored)))
}

/// Some writers leave the file's count of rows at zero, and the library would then read no row. So the count is taken to
/// be the sum of the row groups'.
fn corrected_metadata(metadata: &Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>, ParquetError> {
    let rows =
        metadata.row_groups().iter().fold(0_i64, |sum, group| sum.saturating_add(group.num_rows().max(0)));
    let file = metadata.file_metadata();
    if rows == file.num_rows() && !file.schema_descr().columns().iter().any(|column| is_interval(column)) {
        return Ok(Arc::clone(metadata));
    }
    let corrected = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(with_intervals_as_bytes(&file.schema_descr().root_schema_ptr())?)),
        file.column_orders().cloned(),
    );
    Ok(Arc::new(ParquetMetaData::new(corrected, metadata.row_groups().to_vec())))
}

fn is_interval(column: &ColumnDescriptor) -> bool {
    column.converted_type() == ConvertedType::INTERVAL
}

/// The library drops an interval's months, so intervals are read as their twelve bytes.
fn with_intervals_as_bytes(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    Ok(Arc::new(if node.is_group() {
        let fields = node.get_fields().iter().map(with_intervals_as_bytes).collect::<Result<_, _>>()?;
        types::Type::GroupType { basic_info: info.clone(), fields }
    } else if info.converted_type() == ConvertedType::INTERVAL {
        let bytes = types::Type::primitive_type_builder(node.name(), Type::FIXED_LEN_BYTE_ARRAY);
        bytes.with_repetition(info.repetition()).with_length(12).build()?
    } else {
        return Ok(Arc::clone(node));
    }))
}

/// Returns the file's fields, with UUIDs and intervals marked, and with the types that 96-bit timestamps are read as.
///
/// Those are read in microseconds, because in nanoseconds a date in the year 9999 would overflow. Spark, Hive and their
/// relatives write them in UTC without saying so. A file with Arrow's own schema does say whether they have a zone.
fn declared_fields(stored: &ArrowReaderMetadata) -> Vec<Field> {
    let entries = stored.metadata().file_metadata().key_value_metadata();
    let states_zones = entries.into_iter().flatten().any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let marked = |leaf: Field, extension: &str| {
        let mut metadata = leaf.metadata().clone();
        metadata.insert(EXTENSION_TYPE_NAME_KEY.to_owned(), extension.to_owned());
        leaf.with_metadata(metadata)
    };
    let mut columns = stored.parquet_schema().columns().iter();
    let mut convert = |leaf: Field| match (leaf.data_type(), columns.next()) {
        (DataType::Timestamp(_, zone), Some(column)) if column.physical_type() == Type::INT96 => {
            let zone = if states_zones { zone.clone() } else { Some("UTC".into()) };
            leaf.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone))
        }
        (_, Some(column)) if is_interval(column) => {
            marked(leaf.with_data_type(DataType::FixedSizeBinary(12)), INTERVAL_EXTENSION)
        }
        (_, Some(column)) if column.logical_type_ref() == Some(&LogicalType::Uuid) => {
            marked(leaf, UUID_EXTENSION)
        }
        _ => leaf,
    };
    stored.schema().fields().iter().map(|field| with_leaves(field, &mut convert)).collect()
}

/// Converts each field that is not nested, in the order of the file's columns.
fn with_leaves(field: &Field, convert: &mut dyn FnMut(Field) -> Field) -> Field {
    let mut inner = |field: &FieldRef| Arc::new(with_leaves(field, convert));
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        _ => return convert(field.clone()),
    })
}
