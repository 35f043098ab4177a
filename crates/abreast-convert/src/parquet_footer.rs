//! Decides how a Parquet file is read where its footer is wrong, or says less than its writer meant.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};

/// Returns the metadata with the sum of the row groups' rows as the file's count. Some writers leave that count at
/// zero, and the library would then read no row.
pub(crate) fn with_true_row_count(metadata: &Arc<ParquetMetaData>) -> Arc<ParquetMetaData> {
    let rows =
        metadata.row_groups().iter().fold(0_i64, |sum, group| sum.saturating_add(group.num_rows().max(0)));
    let file = metadata.file_metadata();
    if rows == file.num_rows() {
        return Arc::clone(metadata);
    }
    let corrected = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Arc::new(ParquetMetaData::new(corrected, metadata.row_groups().to_vec()))
}

/// Returns the file's fields, with the types that their 96-bit timestamps are read as.
///
/// Those are read in microseconds, because in nanoseconds a date in the year 9999 would overflow. Spark, Hive and their
/// relatives write them in UTC without saying so. A file with Arrow's own schema does say whether they have a zone.
pub(crate) fn declared_fields(stored: &ArrowReaderMetadata) -> Vec<Field> {
    let entries = stored.metadata().file_metadata().key_value_metadata();
    let states_zones = entries.into_iter().flatten().any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let mut leaves = stored.parquet_schema().columns().iter();
    let mut convert = |leaf: &DataType| match (leaf, leaves.next().map(|column| column.physical_type())) {
        (DataType::Timestamp(_, zone), Some(Type::INT96)) => {
            let zone = if states_zones { zone.clone() } else { Some("UTC".into()) };
            DataType::Timestamp(TimeUnit::Microsecond, zone)
        }
        _ => leaf.clone(),
    };
    stored.schema().fields().iter().map(|field| with_leaves(field, &mut convert)).collect()
}

/// Converts the type of each value that is not nested, in the order of the file's columns.
fn with_leaves(field: &Field, convert: &mut dyn FnMut(&DataType) -> DataType) -> Field {
    let mut inner = |field: &FieldRef| Arc::new(with_leaves(field, convert));
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        leaf => convert(leaf),
    })
}
