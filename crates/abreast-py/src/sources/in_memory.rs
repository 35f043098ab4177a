//! A side that is an Arrow table in memory, which the engine can read as often as it needs to.

use std::io;
use std::sync::Arc;

use abreast::Timestamp;
use abreast::embed::{Opened, RowSupply, STRETCH_LINES, Table};
use abreast_convert::{BatchLines, BatchRows, Spellings};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowTimestampType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};

use super::columns_and_time_fields;
use crate::columns::Columns;
use crate::used_fields::UsedFields;

#[derive(Debug)]
pub struct InMemoryTable {
    pub columns: Columns,
    pub fields: UsedFields,
}

impl InMemoryTable {
    fn used_batches(&self) -> impl Iterator<Item = io::Result<RecordBatch>> + use<> {
        let (batches, fields) = (Arc::clone(&self.columns.batches), self.fields.clone());
        (0..batches.len()).map(move |index| Ok(fields.project(&batches[index])))
    }
}

impl Table for InMemoryTable {
    fn open(&self, _is_last: bool) -> io::Result<Opened> {
        let (columns, time_fields) = columns_and_time_fields(&self.columns.schema);
        let text = Box::new(BatchLines::new(self.used_batches(), Spellings::default()));
        Ok(Opened { text, columns: Some(columns), time_fields })
    }

    fn packed_rows(&self) -> Option<RowSupply> {
        let mut rows = BatchRows::new(self.used_batches(), Spellings::default());
        Some(Box::new(move |max_bytes| rows.next_rows(max_bytes)))
    }

    fn earliest_times(&self, field: &str) -> Option<Vec<Timestamp>> {
        let (column, field) = self.columns.schema.column_with_name(field)?;
        let arrays = self.columns.batches.iter().map(|batch| batch.column(column));
        Some(match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => earliest_per_stretch::<TimestampSecondType>(arrays),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                earliest_per_stretch::<TimestampMillisecondType>(arrays)
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                earliest_per_stretch::<TimestampMicrosecondType>(arrays)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                earliest_per_stretch::<TimestampNanosecondType>(arrays)
            }
            _ => return None,
        })
    }
}

/// For each stretch of [`STRETCH_LINES`] rows, a time that no row in the stretch is earlier than.
fn earliest_per_stretch<'a, T: ArrowTimestampType>(
    arrays: impl Iterator<Item = &'a ArrayRef>,
) -> Vec<Timestamp> {
    // The engine reads each time from its text, where a zone's offset is in whole minutes. Historical offsets
    // had seconds too, so the time that it reads may be up to a minute earlier.
    const MARGIN_NANOS: i64 = 60_000_000_000;
    let nanos_per_unit = 1_000_i64.pow(3 - T::UNIT as u32);
    let mut earliest = Vec::new();
    for (row, time) in arrays.flat_map(|array| array.as_primitive::<T>()).enumerate() {
        if row % STRETCH_LINES == 0 {
            earliest.push(i64::MAX);
        }
        let stretch = row / STRETCH_LINES;
        earliest[stretch] = earliest[stretch].min(time.unwrap_or(i64::MAX));
    }
    earliest
        .into_iter()
        .map(|time| Timestamp::from_nanos(time.saturating_mul(nanos_per_unit).saturating_sub(MARGIN_NANOS)))
        .collect()
}
