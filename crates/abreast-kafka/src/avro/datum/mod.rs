//! Writes an Avro datum as JSON.
//!
//! The library parses the schema. The datum is walked here, since the library's reader allocates for every
//! value, and follows a damaged length or a recursive schema without the limits that a stream needs.

use std::collections::HashMap;
use std::io::Write;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp, civil};
use num_bigint::{BigInt, Sign};

const MAX_DEPTH: usize = 100;
const MAX_DECIMAL_BYTES: usize = 1 << 10;
const MAX_SCALE: usize = 1_000;

type Walked<T = ()> = Result<T, &'static str>;

const CUT_SHORT: &str = "it ends too soon";

pub(super) struct WriterSchema {
    root: Schema,
    named: HashMap<Name, Schema>,
}

impl WriterSchema {
    /// `others` are the schemas that it refers to.
    pub fn parse(text: &str, others: &[String]) -> Result<Self, String> {
        let (root, others) = Schema::parse_str_with_list(text, others).map_err(|error| error.to_string())?;
        let mut named = HashMap::new();
        others.iter().chain([&root]).for_each(|schema| note_names(schema, &mut named));
        Ok(WriterSchema { root, named })
    }
}

fn note_names(schema: &Schema, named: &mut HashMap<Name, Schema>) {
    match schema {
        Schema::Ref { .. } => return,
        Schema::Array(array) => note_names(&array.items, named),
        Schema::Map(map) => note_names(&map.types, named),
        Schema::Union(union) => union.variants().iter().for_each(|variant| note_names(variant, named)),
        Schema::Record(record) => record.fields.iter().for_each(|field| note_names(&field.schema, named)),
        _ => {}
    }
    named.extend(schema.name().map(|name| (name.clone(), schema.clone())));
}

/// Fails if the JSON would be longer than `limit`.
pub(super) fn to_json(schema: &WriterSchema, datum: &[u8], out: &mut Vec<u8>, limit: usize) -> Walked {
    let mut walk = Walk { named: &schema.named, rest: datum, out, limit };
    walk.value(&schema.root, 0)?;
    if walk.rest.is_empty() { Ok(()) } else { Err("more follows it") }
}

struct Walk<'a> {
    named: &'a HashMap<Name, Schema>,
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    limit: usize,
}

impl<'a> Walk<'a> {
    fn take(&mut self, length: usize) -> Walked<&'a [u8]> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }

    fn array<const N: usize>(&mut self) -> Walked<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| CUT_SHORT)
    }

    fn long(&mut self) -> Walked<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number is too long")
    }

    fn index(&mut self) -> Walked<usize> {
        usize::try_from(self.long()?).map_err(|_| "a length or an index is negative")
    }

    fn bytes(&mut self) -> Walked<&'a [u8]> {
        self.index().and_then(|length| self.take(length))
    }

    fn print(&mut self, value: impl std::fmt::Display) {
        write!(self.out, "{value}").expect("a vector takes any amount");
    }

    fn json(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        serde_json::to_writer(&mut *self.out, value).expect("a vector takes any amount");
    }

    fn string(&mut self) -> Walked {
        str::from_utf8(self.bytes()?).map(|text| self.json(text)).map_err(|_| "a string is not UTF-8")
    }

    fn value(&mut self, schema: &Schema, depth: usize) -> Walked {
        if depth > MAX_DEPTH {
            return Err("it nests deeper than the limit of 100 levels");
        } else if self.out.len() > self.limit {
            return Err("as JSON it is longer than --max-record-size");
        }
        match schema {
            Schema::Record(record) => {
                self.out.push(b'{');
                for (nth, field) in record.fields.iter().enumerate() {
                    self.out.extend((nth > 0).then_some(b','));
                    self.json(&field.name);
                    self.out.push(b':');
                    self.value(&field.schema, depth + 1)?;
                }
                self.out.push(b'}');
                Ok(())
            }
            Schema::Array(array) => self.blocks(*b"[]", |walk| walk.value(&array.items, depth + 1)),
            Schema::Map(map) => self.blocks(*b"{}", |walk| {
                walk.string()?;
                walk.out.push(b':');
                walk.value(&map.types, depth + 1)
            }),
            Schema::Union(union) => {
                let variant = union.variants().get(self.index()?).ok_or("a union has no such branch")?;
                self.value(variant, depth)
            }
            Schema::Ref { name } => {
                self.value(self.named.get(name).ok_or("its schema names a type that it lacks")?, depth)
            }
            _ => self.scalar(schema),
        }
    }

    fn blocks(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Walked) -> Walked {
        self.out.push(open);
        let start = self.out.len();
        loop {
            let count = self.long()?;
            if count == 0 {
                self.out.push(close);
                return Ok(());
            } else if count < 0 {
                // The block's size in bytes follows.
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.out.extend((self.out.len() > start).then_some(b','));
                item(self)?;
            }
        }
    }

    fn scalar(&mut self, schema: &Schema) -> Walked {
        match schema {
            Schema::Null => self.print("null"),
            Schema::Boolean => match self.array()? {
                [byte @ (0 | 1)] => self.print(byte == 1),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Schema::Int | Schema::Long => self.long().map(|number| self.json(&number))?,
            Schema::Float => {
                self.array().map(f32::from_le_bytes).map(|number| self.float(number, number.is_finite()))?
            }
            Schema::Double => {
                self.array().map(f64::from_le_bytes).map(|number| self.float(number, number.is_finite()))?
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => self.string()?,
            Schema::Bytes => self.bytes().map(|bytes| self.json(&BASE64_STANDARD.encode(bytes)))?,
            Schema::Fixed(fixed) => {
                self.take(fixed.size).map(|bytes| self.json(&BASE64_STANDARD.encode(bytes)))?
            }
            Schema::Enum(symbols) => {
                let symbol = symbols.symbols.get(self.index()?).ok_or("an enum has no such symbol")?;
                self.json(symbol);
            }
            Schema::Uuid(form) => {
                let bytes = if matches!(form, UuidSchema::Bytes) { self.bytes() } else { self.take(16) }?;
                let uuid = apache_avro::Uuid::from_slice(bytes).map_err(|_| "a UUID has not 16 bytes")?;
                self.print(format_args!("\"{uuid}\""));
            }
            Schema::Decimal(DecimalSchema { scale, inner, .. }) => {
                let bytes = if let InnerDecimalSchema::Fixed(fixed) = inner {
                    self.take(fixed.size)
                } else {
                    self.bytes()
                }?;
                self.decimal(bytes, *scale as i64)?;
            }
            Schema::BigDecimal => {
                let inner = self.bytes()?;
                let after = std::mem::replace(&mut self.rest, inner);
                let (bytes, scale) = (self.bytes()?, self.long()?);
                self.rest = after;
                self.decimal(bytes, scale)?;
            }
            Schema::Duration(_) => {
                let [months, days, millis] =
                    [self.array()?, self.array()?, self.array()?].map(u32::from_le_bytes);
                self.print(format_args!(r#"{{"months":{months},"days":{days},"milliseconds":{millis}}}"#));
            }
            _ => self.time(schema)?,
        }
        Ok(())
    }

    /// Those that JSON has no numbers for are strings. Whole ones are like integers, as keys.
    fn float(&mut self, number: impl std::fmt::Debug, is_finite: bool) {
        let quote = if is_finite { "" } else { "\"" };
        self.print(format_args!("{quote}{number:?}{quote}"));
        self.out.truncate(self.out.strip_suffix(b".0").unwrap_or(self.out).len());
    }

    fn decimal(&mut self, bytes: &[u8], scale: i64) -> Walked {
        if bytes.len() > MAX_DECIMAL_BYTES || scale.unsigned_abs() > MAX_SCALE as u64 {
            return Err("a decimal has more digits than the limit");
        }
        let number = BigInt::from_signed_bytes_be(bytes);
        let Ok(scale @ 1..) = usize::try_from(scale) else {
            self.print(number * BigInt::from(10).pow(scale.unsigned_abs() as u32));
            return Ok(());
        };
        let digits = format!("{:0>width$}", number.magnitude().to_string(), width = scale + 1);
        let ((whole, fraction), sign) =
            (digits.split_at(digits.len() - scale), if number.sign() == Sign::Minus { "-" } else { "" });
        self.print(format_args!("{sign}{whole}.{fraction}"));
        Ok(())
    }

    /// One that no calendar has stays its number.
    fn time(&mut self, schema: &Schema) -> Walked {
        let (number, epoch) = (self.long()?, civil::datetime(1970, 1, 1, 0, 0, 0, 0));
        let since = match schema {
            Schema::Date => SignedDuration::from_secs(number.saturating_mul(86_400)),
            Schema::TimeMillis | Schema::TimestampMillis | Schema::LocalTimestampMillis => {
                SignedDuration::from_millis(number)
            }
            Schema::TimeMicros | Schema::TimestampMicros | Schema::LocalTimestampMicros => {
                SignedDuration::from_micros(number)
            }
            _ => SignedDuration::from_nanos(number),
        };
        match (schema, epoch.checked_add(since), Timestamp::from_duration(since)) {
            (Schema::Date, Ok(time), _) => self.print(format_args!("\"{}\"", time.date())),
            (Schema::TimeMillis | Schema::TimeMicros, Ok(time), _) if time.date() == epoch.date() => {
                self.print(format_args!("\"{}\"", time.time()))
            }
            (Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos, _, Ok(time)) => {
                self.print(format_args!("\"{time}\""))
            }
            (
                Schema::LocalTimestampMillis | Schema::LocalTimestampMicros | Schema::LocalTimestampNanos,
                Ok(time),
                _,
            ) => self.print(format_args!("\"{time}\"")),
            _ => self.json(&number),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
