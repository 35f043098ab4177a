//! The types of columns, and Arrow's batches made from JSON Lines.

use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_json::reader::{Decoder, ReaderBuilder};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::values::has_text_keys;

/// The type of a column. Any column may have nulls.
#[derive(Clone, Debug)]
pub struct ColumnType(Field);

impl PartialEq for ColumnType {
    fn eq(&self, other: &ColumnType) -> bool {
        self.0.data_type() == other.0.data_type()
    }
}

impl ColumnType {
    fn new(data_type: DataType) -> Self {
        ColumnType(Field::new("", data_type, true))
    }

    pub(crate) fn of(field: &FieldRef) -> Self {
        let field = (*without_dictionaries(field)).clone().with_name("").with_nullable(true);
        let has_decoder =
            ReaderBuilder::new(Arc::new(Schema::new(vec![field.clone()]))).build_decoder().is_ok();
        if has_decoder && reads_back(field.data_type()) { ColumnType(field) } else { Self::text() }
    }

    /// Strings.
    pub fn text() -> Self {
        Self::new(DataType::Utf8)
    }

    /// True or false.
    pub fn boolean() -> Self {
        Self::new(DataType::Boolean)
    }

    /// Exact numbers with up to so many digits before and after the point; text if they are too many.
    pub fn number(whole_digits: usize, fraction_digits: usize) -> Self {
        match whole_digits + fraction_digits {
            ..=18 if fraction_digits == 0 => Self::new(DataType::Int64),
            digits @ ..=38 => Self::new(DataType::Decimal128(digits as u8, fraction_digits as i8)),
            _ => Self::text(),
        }
    }

    /// Whether its values are dates or timestamps.
    pub fn is_time(&self) -> bool {
        matches!(self.0.data_type(), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
    }
}

/// It is stored as Arrow's name for the type.
impl Serialize for ColumnType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0.data_type())
    }
}

impl<'de> Deserialize<'de> for ColumnType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Text holds any value, so a name that Arrow does not read back loses no record.
        Ok(String::deserialize(deserializer)?.parse().map_or_else(|_| Self::text(), Self::new))
    }
}

/// Whether Arrow reads values of this type in the form in which they are written as JSON.
fn reads_back(data_type: &DataType) -> bool {
    match data_type {
        DataType::Duration(_) | DataType::Interval(_) => false,
        DataType::Map(entries, _) => has_text_keys(entries) && reads_back(entries.data_type()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            reads_back(item.data_type())
        }
        DataType::Struct(members) => members.iter().all(|member| reads_back(member.data_type())),
        _ => true,
    }
}

/// A dictionary is a way to store values, which the writer chooses afresh, and not a type of them.
fn without_dictionaries(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) => (**values).clone(),
        DataType::List(item) => DataType::List(without_dictionaries(item)),
        DataType::LargeList(item) => DataType::LargeList(without_dictionaries(item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(without_dictionaries).collect()),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

/// Arrow's schema for some columns.
pub fn schema_of(columns: &[(String, ColumnType)]) -> SchemaRef {
    let fields = columns.iter().map(|(name, column)| column.0.clone().with_name(name));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Makes batches from JSON Lines whose members are named by the numbers of their columns, from 0.
pub(crate) struct RowDecoder {
    decoder: Decoder,
    schema: SchemaRef,
}

impl RowDecoder {
    /// A decoder of these columns.
    pub fn new(columns: &[(String, ColumnType)]) -> io::Result<Self> {
        let numbered =
            columns.iter().zip(0..).map(|((_, column), number)| (u32::to_string(&number), column.clone()));
        let decoder = ReaderBuilder::new(schema_of(&Vec::from_iter(numbered))).build_decoder();
        Ok(RowDecoder { decoder: decoder.map_err(io::Error::other)?, schema: schema_of(columns) })
    }

    /// That of its batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Takes more lines, and hands over each batch that they fill. How they are split between calls has no effect.
    pub fn decode(
        &mut self,
        mut lines: &[u8],
        mut take: impl FnMut(RecordBatch) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            lines = &lines[self.decoder.decode(lines).map_err(io::Error::other)?..];
            if lines.is_empty() {
                return Ok(());
            }
            self.flush()?.into_iter().try_for_each(&mut take)?;
        }
    }

    /// The rows that have not been handed over.
    pub fn flush(&mut self) -> io::Result<Option<RecordBatch>> {
        let Some(batch) = self.decoder.flush().map_err(io::Error::other)? else { return Ok(None) };
        RecordBatch::try_new(self.schema(), batch.columns().to_vec()).map(Some).map_err(io::Error::other)
    }
}
