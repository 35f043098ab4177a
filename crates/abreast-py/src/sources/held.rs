//! A side whose columns are in memory.

use std::io;

use abreast::Timestamp;
use abreast::embed::{Opened, STRETCH_LINES, Table};
use abreast_convert::{BatchLines, Spellings};
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowTimestampType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow_schema::{DataType, TimeUnit};

use super::describe;
use crate::columns::Columns;
use crate::fields::Fields;

#[derive(Debug)]
pub struct Held {
    pub columns: Columns,
    pub fields: Fields,
}

impl Table for Held {
    fn open(&self, _: bool) -> io::Result<Opened> {
        let (columns, time_fields) = describe(&self.columns.schema);
        let batches = Vec::from_iter(self.columns.batches.iter().map(|batch| Ok(self.fields.project(batch))));
        let text = Box::new(BatchLines::new(batches.into_iter(), Spellings::default()));
        Ok(Opened { text, columns: Some(columns), time_fields })
    }

    fn earliest_times(&self, field: &str) -> Option<Vec<Timestamp>> {
        let (column, field) = self.columns.schema.column_with_name(field)?;
        let arrays = self.columns.batches.iter().map(|batch| batch.column(column));
        Some(match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => earliest::<TimestampSecondType>(arrays),
            DataType::Timestamp(TimeUnit::Millisecond, _) => earliest::<TimestampMillisecondType>(arrays),
            DataType::Timestamp(TimeUnit::Microsecond, _) => earliest::<TimestampMicrosecondType>(arrays),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => earliest::<TimestampNanosecondType>(arrays),
            _ => return None,
        })
    }
}

fn earliest<'a, T: ArrowTimestampType>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Vec<Timestamp> {
    // A zone's offset is spelled in whole minutes, and those of long ago had seconds.
    const SLACK: i64 = 60_000_000_000;
    let (mut least, nanos) = (Vec::new(), 1_000_i64.pow(3 - T::UNIT as u32));
    for (row, time) in arrays.flat_map(|array| array.as_primitive::<T>()).enumerate() {
        least.extend((row % STRETCH_LINES == 0).then_some(i64::MAX));
        least[row / STRETCH_LINES] = least[row / STRETCH_LINES].min(time.unwrap_or(i64::MAX));
    }
    least
        .into_iter()
        .map(|time| Timestamp::from_nanos(time.saturating_mul(nanos).saturating_sub(SLACK)))
        .collect()
}
