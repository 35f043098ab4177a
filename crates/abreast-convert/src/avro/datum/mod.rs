//! Converts an Avro datum to JSON in one pass.
//!
//! The `apache-avro` crate parses the schema, but is not used to read the datum. Its reader allocates for every
//! value, and follows a corrupt length or a recursive schema without the limits that untrusted messages need.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::io::Write;

use abreast_format::typed::write_big_decimal;
use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp, civil};

use super::connect_schema;

/// How deeply records, arrays and maps may nest. The limit keeps a recursive schema from overflowing the stack.
const MAX_DEPTH: usize = 100;

/// The error says what is wrong with the datum, and becomes part of the reason for rejecting its message.
pub(super) type DatumResult<T = ()> = Result<T, &'static str>;

pub(super) const TRUNCATED: &str = "it ends too soon";

/// The schema that a datum was written with.
pub struct WriterSchema {
    root: Schema,
    /// The definition of every named type, for resolving [`Schema::Ref`].
    named_types: HashMap<Name, Schema>,
    /// The same schema as Kafka Connect's JSON converter would give it.
    connect_schema: String,
}

impl WriterSchema {
    /// `referenced` has the texts of the other schemas that this schema refers to.
    pub fn parse(text: &str, referenced: &[String]) -> Result<Self, String> {
        let connect_schema = connect_schema::translate(text, referenced);
        let (root, referenced) =
            Schema::parse_str_with_list(text, referenced).map_err(|error| error.to_string())?;
        let mut named_types = HashMap::new();
        for schema in referenced.iter().chain([&root]) {
            collect_named_types(schema, &mut named_types);
        }
        Ok(WriterSchema { root, named_types, connect_schema })
    }

    /// Appends a datum to `json`. Fails if the datum is invalid, or if its JSON is already longer than `max_json_bytes`
    /// when another value is to be added.
    ///
    /// `with_schema` wraps it in an object with a `schema` and a `payload`, as Kafka Connect's JSON converter does.
    pub fn to_json(
        &self,
        mut datum: &[u8],
        json: &mut Vec<u8>,
        with_schema: bool,
        max_json_bytes: usize,
    ) -> Result<(), &'static str> {
        self.convert_next(&mut datum, json, with_schema, max_json_bytes)?;
        if datum.is_empty() { Ok(()) } else { Err("more follows it") }
    }

    /// As [`to_json`](Self::to_json), for the datum at the start of `unread`, which is advanced past it.
    pub(super) fn convert_next(
        &self,
        unread: &mut &[u8],
        json: &mut Vec<u8>,
        with_schema: bool,
        max_json_bytes: usize,
    ) -> DatumResult {
        if with_schema {
            write!(json, r#"{{"schema":{},"payload":"#, self.connect_schema)
                .expect("writing to a Vec cannot fail");
        }
        let max_json_bytes = json.len() + max_json_bytes;
        let mut converter = DatumConverter { named_types: &self.named_types, unread, json, max_json_bytes };
        converter.convert_value(&self.root, 0)?;
        let datum_bytes = unread.len() - converter.unread.len();
        *unread = &unread[datum_bytes..];
        json.extend(with_schema.then_some(b'}'));
        Ok(())
    }
}

fn collect_named_types(schema: &Schema, named_types: &mut HashMap<Name, Schema>) {
    match schema {
        // A reference has a name too, but it must not replace the definition.
        Schema::Ref { .. } => return,
        Schema::Array(array) => collect_named_types(&array.items, named_types),
        Schema::Map(map) => collect_named_types(&map.types, named_types),
        Schema::Union(union) => {
            for variant in union.variants() {
                collect_named_types(variant, named_types);
            }
        }
        Schema::Record(record) => {
            for field in &record.fields {
                collect_named_types(&field.schema, named_types);
            }
        }
        _ => {}
    }
    if let Some(name) = schema.name() {
        named_types.insert(name.clone(), schema.clone());
    }
}

/// Reads an `int` or a `long`, both of which are variable-length integers in zigzag encoding.
pub(super) fn read_long(unread: &mut &[u8]) -> DatumResult<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *unread.split_off_first().ok_or(TRUNCATED)?;
        zigzag |= u64::from(byte & 0x7F) << shift;
        // A byte below 0x80 is the last. The tenth byte may add only the 64th bit.
        if byte < 0x80 && (shift < 63 || byte < 2) {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err("a number is too long")
}

fn read_length_or_index(unread: &mut &[u8]) -> DatumResult<usize> {
    usize::try_from(read_long(unread)?).map_err(|_| "a length or an index is negative")
}

/// Reads a length, and then that many bytes.
pub(super) fn read_bytes<'a>(unread: &mut &'a [u8]) -> DatumResult<&'a [u8]> {
    let length = read_length_or_index(unread)?;
    unread.split_off(..length).ok_or(TRUNCATED)
}

/// The `read_` methods consume Avro, the `write_` methods append JSON, and the `convert_` methods do both.
struct DatumConverter<'a> {
    named_types: &'a HashMap<Name, Schema>,
    unread: &'a [u8],
    json: &'a mut Vec<u8>,
    max_json_bytes: usize,
}

impl<'a> DatumConverter<'a> {
    fn read_slice(&mut self, length: usize) -> DatumResult<&'a [u8]> {
        self.unread.split_off(..length).ok_or(TRUNCATED)
    }

    fn read_fixed<const N: usize>(&mut self) -> DatumResult<[u8; N]> {
        self.read_slice(N)?.try_into().map_err(|_| TRUNCATED)
    }

    /// Appends text as it is, without quoting or escaping it.
    fn write_raw(&mut self, text: impl Display) {
        write!(self.json, "{text}").expect("writing to a Vec cannot fail");
    }

    /// Appends a string or an integer as JSON.
    fn write_json(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        serde_json::to_writer(&mut *self.json, value).expect("writing to a Vec cannot fail");
    }

    fn convert_string(&mut self) -> DatumResult {
        let text = str::from_utf8(read_bytes(&mut self.unread)?).map_err(|_| "a string is not UTF-8")?;
        self.write_json(text);
        Ok(())
    }

    fn convert_value(&mut self, schema: &Schema, depth: usize) -> DatumResult {
        if depth > MAX_DEPTH {
            return Err("it nests deeper than the limit of 100 levels");
        }
        if self.json.len() > self.max_json_bytes {
            return Err("as JSON it is longer than --max-record-size");
        }
        match schema {
            Schema::Record(record) => {
                self.json.push(b'{');
                for (index, field) in record.fields.iter().enumerate() {
                    if index > 0 {
                        self.json.push(b',');
                    }
                    self.write_json(&field.name);
                    self.json.push(b':');
                    self.convert_value(&field.schema, depth + 1)?;
                }
                self.json.push(b'}');
                Ok(())
            }
            Schema::Array(array) => {
                self.convert_collection(*b"[]", |converter| converter.convert_value(&array.items, depth + 1))
            }
            Schema::Map(map) => self.convert_collection(*b"{}", |converter| {
                converter.convert_string()?;
                converter.json.push(b':');
                converter.convert_value(&map.types, depth + 1)
            }),
            Schema::Union(union) => {
                let index = read_length_or_index(&mut self.unread)?;
                let variant = union.variants().get(index).ok_or("a union has no such branch")?;
                self.convert_value(variant, depth)
            }
            Schema::Ref { name } => {
                let definition = self.named_types.get(name).ok_or("its schema names a type that it lacks")?;
                self.convert_value(definition, depth)
            }
            _ => self.convert_scalar(schema),
        }
    }

    /// Converts an array or a map, and puts its items between the brackets `open` and `close`. Avro stores the items
    /// in blocks that each begin with a count, and a count of zero ends the collection.
    fn convert_collection(
        &mut self,
        [open, close]: [u8; 2],
        mut convert_item: impl FnMut(&mut Self) -> DatumResult,
    ) -> DatumResult {
        self.json.push(open);
        let items_start = self.json.len();
        loop {
            let count = read_long(&mut self.unread)?;
            if count == 0 {
                self.json.push(close);
                return Ok(());
            }
            if count < 0 {
                // A negative count is followed by the block's size in bytes, which is needed only to skip the block.
                read_long(&mut self.unread)?;
            }
            for _ in 0..count.unsigned_abs() {
                if self.json.len() > items_start {
                    self.json.push(b',');
                }
                convert_item(self)?;
            }
        }
    }

    fn convert_scalar(&mut self, schema: &Schema) -> DatumResult {
        match schema {
            Schema::Null => self.write_raw("null"),
            Schema::Boolean => match self.read_fixed()? {
                [byte @ (0 | 1)] => self.write_raw(byte == 1),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Schema::Int | Schema::Long => {
                let number = read_long(&mut self.unread)?;
                self.write_json(&number);
            }
            Schema::Float => {
                let number = f32::from_le_bytes(self.read_fixed()?);
                self.write_float(number, number.is_finite());
            }
            Schema::Double => {
                let number = f64::from_le_bytes(self.read_fixed()?);
                self.write_float(number, number.is_finite());
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => self.convert_string()?,
            Schema::Bytes => {
                let bytes = read_bytes(&mut self.unread)?;
                self.write_json(&BASE64_STANDARD.encode(bytes));
            }
            Schema::Fixed(fixed) => {
                let bytes = self.read_slice(fixed.size)?;
                self.write_json(&BASE64_STANDARD.encode(bytes));
            }
            Schema::Enum(enumeration) => {
                let index = read_length_or_index(&mut self.unread)?;
                self.write_json(enumeration.symbols.get(index).ok_or("an enum has no such symbol")?);
            }
            Schema::Uuid(representation) => {
                let bytes = match representation {
                    UuidSchema::Bytes => read_bytes(&mut self.unread)?,
                    _ => self.read_slice(16)?,
                };
                let uuid = apache_avro::Uuid::from_slice(bytes).map_err(|_| "a UUID has not 16 bytes")?;
                self.write_raw(format_args!("\"{uuid}\""));
            }
            Schema::Decimal(DecimalSchema { scale, inner, .. }) => {
                let unscaled = match inner {
                    InnerDecimalSchema::Fixed(fixed) => self.read_slice(fixed.size)?,
                    _ => read_bytes(&mut self.unread)?,
                };
                self.write_decimal(unscaled, *scale as i64)?;
            }
            Schema::BigDecimal => {
                // A big decimal is a `bytes` value that contains the unscaled value and the scale.
                let contents = read_bytes(&mut self.unread)?;
                let rest_of_datum = std::mem::replace(&mut self.unread, contents);
                let unscaled = read_bytes(&mut self.unread)?;
                let scale = read_long(&mut self.unread)?;
                self.unread = rest_of_datum;
                self.write_decimal(unscaled, scale)?;
            }
            Schema::Duration(_) => {
                let months = u32::from_le_bytes(self.read_fixed()?);
                let days = u32::from_le_bytes(self.read_fixed()?);
                let millis = u32::from_le_bytes(self.read_fixed()?);
                self.write_raw(format_args!(
                    r#"{{"months":{months},"days":{days},"milliseconds":{millis}}}"#
                ));
            }
            _ => self.convert_date_or_time(schema)?,
        }
        Ok(())
    }

    /// JSON has no numbers for NaN and the infinities, so they become strings. A whole number is written without
    /// `.0`, so that as a key the float `47.0` equals the integer `47`.
    fn write_float(&mut self, number: impl Debug, is_finite: bool) {
        let quote = if is_finite { "" } else { "\"" };
        self.write_raw(format_args!("{quote}{number:?}{quote}"));
        if self.json.ends_with(b".0") {
            self.json.truncate(self.json.len() - b".0".len());
        }
    }

    /// Writes the exact value of `unscaled` × 10^-`scale`, where `unscaled` is a big-endian two's-complement integer.
    fn write_decimal(&mut self, unscaled: &[u8], scale: i64) -> DatumResult {
        write_big_decimal(self.json, unscaled, scale).ok_or("a decimal has more digits than the limit")
    }

    /// Converts a date, a time of day or a timestamp to ISO 8601. A value that is out of range, such as a time of day
    /// of more than 24 hours, is written as its plain number.
    fn convert_date_or_time(&mut self, schema: &Schema) -> DatumResult {
        let number = read_long(&mut self.unread)?;
        let since_epoch = match schema {
            Schema::Date => SignedDuration::from_secs(number.saturating_mul(86_400)),
            Schema::TimeMillis | Schema::TimestampMillis | Schema::LocalTimestampMillis => {
                SignedDuration::from_millis(number)
            }
            Schema::TimeMicros | Schema::TimestampMicros | Schema::LocalTimestampMicros => {
                SignedDuration::from_micros(number)
            }
            _ => SignedDuration::from_nanos(number),
        };
        let epoch = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        match (schema, epoch.checked_add(since_epoch), Timestamp::from_duration(since_epoch)) {
            (Schema::Date, Ok(local), _) => self.write_raw(format_args!("\"{}\"", local.date())),
            (Schema::TimeMillis | Schema::TimeMicros, Ok(local), _) if local.date() == epoch.date() => {
                self.write_raw(format_args!("\"{}\"", local.time()))
            }
            (Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos, _, Ok(utc)) => {
                self.write_raw(format_args!("\"{utc}\""))
            }
            (
                Schema::LocalTimestampMillis | Schema::LocalTimestampMicros | Schema::LocalTimestampNanos,
                Ok(local),
                _,
            ) => self.write_raw(format_args!("\"{local}\"")),
            _ => self.write_json(&number),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
