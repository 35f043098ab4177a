//! Detects how a partition is written from its first bytes.

mod csv;
mod first_row;
mod unread_formats;

use std::str::FromStr;

use abreast_core::InvalidValue;

use crate::json::{self, Parser};
use crate::rewrite::quote_non_finite;
use crate::{Framing, Syntax};

pub use csv::distinct_names;
pub use unread_formats::unread_format;

/// The byte order mark of UTF-8.
pub const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The note for a table whose first row was taken for a record.
pub const NO_HEADER_NOTE: &str = "no header, since the first row looks like a record";

/// How an input's records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// Rows of delimited fields.
    Csv,
    /// A JSON object or array on each line.
    JsonLines,
    /// One JSON array of records, or records one after another on any number of lines.
    Json,
    /// Apache Parquet.
    Parquet,
    /// One sheet of an Excel workbook.
    Xlsx,
    /// A log of FIX messages.
    Fix,
    /// An Avro container file.
    Avro,
}

impl InputFormat {
    /// Returns the name that `--input-format` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::Xlsx => "xlsx",
            Self::Fix => "fix",
            Self::Avro => "avro",
        }
    }

    /// Returns the format that a file name's extension stands for.
    #[doc(hidden)]
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "csv" | "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "json" => Some(Self::Json),
            "parquet" => Some(Self::Parquet),
            "xlsx" | "xlsm" => Some(Self::Xlsx),
            "fix" => Some(Self::Fix),
            "avro" => Some(Self::Avro),
            _ => None,
        }
    }
}

impl FromStr for InputFormat {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::from_extension(text).ok_or_else(|| {
            InvalidValue::new(format!(
                "'{text}' is not an input format: choose from csv, jsonl, json, parquet, avro, xlsx, fix"
            ))
        })
    }
}

/// What the user's options and the file's name say about the input, before any of it is read.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The format that the user stated, or that the file's extension implies.
    pub format: Option<InputFormat>,
    /// The delimiter, if the user stated one.
    pub delimiter: Option<u8>,
    /// Whether the first row of CSV is a record instead of a header.
    pub no_header: bool,
    /// The fields that the job names. A row that contains them is probably the header.
    pub fields: Vec<String>,
}

/// How the sampled bytes relate to the whole input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Whether the sample is the whole input.
    pub is_whole: bool,
    /// Whether the sample is what a pipe has delivered so far. Detection then uses as few lines as possible,
    /// because more may take long to arrive. Its result never depends on how the bytes were split into reads.
    pub is_pipe: bool,
}

/// The result of detection.
#[derive(Clone, Debug, PartialEq)]
pub struct Detected {
    /// The syntax of the records.
    pub syntax: Syntax,
    /// The number of bytes before the first record.
    pub skip: usize,
    /// Notes for the user on anything unusual, such as `semicolons between fields`.
    pub notes: Vec<String>,
}

/// Detects the syntax of text whose byte order mark, if any, has been removed. Returns `None` if a longer
/// sample is needed.
pub fn detect(bytes: &[u8], sample: Sample, hints: &Hints) -> Result<Option<Detected>, InvalidValue> {
    let json = |framing| Detected { syntax: Syntax::Json(framing), skip: 0, notes: Vec::new() };
    let is_whole = sample.is_whole;
    let mut tokens = bytes.iter().copied().filter(|&byte| !json::is_white_space(byte));
    // The first two bytes that are not white space tell JSON from CSV, and an array of records from a record
    // that is an array.
    let framing = match (hints.format, tokens.next(), tokens.next()) {
        (_, None, _) if is_whole && matches!(hints.format, None | Some(InputFormat::Csv)) => {
            return csv::detect(bytes, sample, hints);
        }
        (_, None, _) => is_whole.then_some(Framing::Lines),
        (Some(InputFormat::Csv), ..) => return csv::detect(bytes, sample, hints),
        (Some(InputFormat::JsonLines), Some(b'['), _) => Some(Framing::Lines),
        (_, Some(b'['), None) if !is_whole => None,
        (_, Some(b'['), None | Some(b'[' | b'{' | b']')) => Some(Framing::Array),
        (Some(_), ..) | (_, Some(b'{'), _) | (_, Some(b'['), Some(b'"' | b'-' | b'0'..=b'9')) => {
            framing_of_records(bytes, is_whole)
        }
        (None, ..) => return csv::detect(bytes, sample, hints),
    };
    Ok(framing.map(json))
}

/// Chooses the framing of JSON records that have no array around them, or returns `None` if a longer sample
/// is needed.
///
/// The framing is [`Framing::Sequence`] if the first record is valid and either spans lines or shares a line
/// with the next record. Otherwise it is [`Framing::Lines`].
fn framing_of_records(bytes: &[u8], is_whole: bool) -> Option<Framing> {
    let quoted = quote_non_finite(bytes, false);
    let bytes = quoted.as_deref().unwrap_or(bytes).trim_ascii_start();
    let mut parser = Parser::new(bytes, 0, true);
    let is_valid = parser.record(|_| {}).is_ok();
    let (first, rest) = bytes.split_at(parser.position);
    let Some(line_end) = memchr::memchr(b'\n', rest).or(is_whole.then_some(rest.len())) else {
        return (is_valid && !rest.trim_ascii().is_empty()).then_some(Framing::Sequence);
    };
    let is_alone_on_its_line = !first.contains(&b'\n') && rest[..line_end].trim_ascii().is_empty();
    Some(if is_valid && !is_alone_on_its_line { Framing::Sequence } else { Framing::Lines })
}
