//! Checks each of this crate's parsers against an established library that does the same job.
//!
//! A check takes arbitrary input, and panics if the two disagree. Both the property tests and the fuzz
//! targets call these functions: the fuzz package uses this file as its library.

#[path = "databases.rs"]
mod databases;
#[path = "rewriting.rs"]
mod rewriting;
#[path = "typed_values.rs"]
mod typed_values;

use std::sync::Arc;

use abreast_core::diff::IncomingKey;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::compare::{ComparedFields, Comparison, RecordRef};
use abreast_format::detect::{Hints, Sample, detect};
use abreast_format::diff::{BatchCursor, Comparer, DiffBatch, DiffFields};
use abreast_format::join::{JoinBatch, JoinFields, survey};
use abreast_format::time::{TimeStyle, Zone};
use abreast_format::{
    Block, CsvLayout, Cutter, Framing, FramingError, KeyHasher, Layout, SourceTypes, Syntax, TextEquality,
};
pub use databases::{check_change_events, check_postgres_text, check_postgres_value};
pub use rewriting::{check_array_in_document, check_expression, check_rewriting};
use serde_json::Value;
pub use typed_values::check_typed_value;
use unicode_normalization::UnicodeNormalization;

/// One record as this crate's parsers read it.
#[derive(Debug, PartialEq)]
struct ParsedRecord {
    line: u64,
    key: String,
    json: String,
}

/// The records of an input, up to the first that is unreadable.
#[derive(Debug, Default, PartialEq)]
struct ParsedInput {
    records: Vec<ParsedRecord>,
    /// The line of the first unreadable record, if there is one.
    failure: Option<u64>,
}

/// Cuts the bytes into blocks, as a reader would if it received `read_size` bytes at a time. If the input
/// cannot be cut to its end, also returns the line at which cutting failed, and the error.
fn cut_into_blocks(
    bytes: &[u8],
    syntax: &Syntax,
    read_size: usize,
) -> (Vec<Block>, Option<(u64, FramingError)>) {
    let layout =
        Arc::new(Layout { syntax: syntax.clone(), times: TimeStyle::default(), types: SourceTypes::None });
    let mut cutter = Cutter::new(syntax);
    let mut buffer = Vec::new();
    let mut blocks = Vec::new();
    let mut line = 1;
    // The end is given twice: the first call returns the last records, and the second any error after them.
    for (chunk, is_last) in bytes.chunks(read_size).map(|chunk| (chunk, false)).chain([(&[][..], true); 2]) {
        buffer.extend_from_slice(chunk);
        let length = match cutter.cut(&mut buffer, is_last) {
            Ok(length) => length,
            Err(error) => return (blocks, Some((line, error))),
        };
        let block = Block::new(buffer.drain(..length).collect(), line, Arc::clone(&layout));
        line += block.lines;
        blocks.push(block);
    }
    (blocks, None)
}

/// Parses the input as a diff would, with the field `k` as the key.
///
/// With `avoids_fast_path`, the key is `k` twice, because the fast path does not handle composite keys.
fn parse_for_diff(bytes: &[u8], syntax: &Syntax, read_size: usize, avoids_fast_path: bool) -> ParsedInput {
    let key = vec!["k".to_owned(); if avoids_fast_path { 2 } else { 1 }];
    let comparison = Comparison::new(Sides::new(key.clone(), key), ComparedFields::AllBut(Vec::new()));
    let comparer = Comparer {
        fields: DiffFields::new(comparison, &[]),
        layouts: [Default::default()].into_iter().collect(),
        hasher: KeyHasher::default(),
        may_have_types: false,
    };
    let (blocks, framing_error) = cut_into_blocks(bytes, syntax, read_size);
    let mut records = Vec::new();
    for block in blocks {
        let batch = DiffBatch::parse(block, Side::Left, &comparer.fields, &comparer.hasher);
        comparer.layouts[0].get_or_init(|| batch.layout.clone());
        let cursor = BatchCursor {
            batch: &batch,
            first: 0,
            position: 0,
            side: Side::Left,
            partition: 0,
            comparer: &comparer,
        };
        let mut spare = None;
        for nth in 0..batch.entries.len() {
            let group = cursor.hand(nth, &mut spare);
            let mut key = group.record(0).into_key().display();
            if avoids_fast_path {
                // The doubled key displays as `x, x`, and only one `x` is wanted.
                key.truncate((key.len() - ", ".len()) / 2);
            }
            let held = group.held(0);
            records.push(ParsedRecord { line: held.line, key, json: comparer.to_json(&held) });
        }
        if let Some((line, _)) = batch.failure {
            return ParsedInput { records, failure: Some(line) };
        }
    }
    ParsedInput { records, failure: framing_error.map(|(line, _)| line) }
}

/// Parses the input as a join would, with the key `k` and the time `a`. Returns each record's line and time,
/// sorted. A rejected record has no time.
fn parse_for_join(bytes: &[u8], syntax: &Syntax, read_size: usize) -> Vec<(u64, Option<Timestamp>)> {
    let fields = JoinFields::new(&["k".into()], &["a".into()], &[], &[], &TextEquality::default());
    let (blocks, _) = cut_into_blocks(bytes, syntax, read_size);
    let mut lines = Vec::new();
    for block in blocks {
        let batch = JoinBatch::parse(block, &fields, &KeyHasher::default());
        let wanted = batch.entries.iter().filter(|entry| entry.is_wanted());
        lines.extend(wanted.map(|entry| (entry.line, Some(entry.time))));
        lines.extend(batch.rejections.iter().map(|rejection| (rejection.line, None)));
    }
    lines.sort();
    lines
}

/// Parses the input, and asserts that the result depends neither on the fast path nor on the read size.
fn parse_every_way(bytes: &[u8], syntax: &Syntax, read_sizes: &[usize]) -> ParsedInput {
    let expected_for_diff = parse_for_diff(bytes, syntax, usize::MAX, true);
    let expected_for_join = parse_for_join(bytes, syntax, usize::MAX);
    let input = String::from_utf8_lossy(bytes);
    for &size in read_sizes.iter().chain([&usize::MAX]) {
        assert_eq!(
            parse_for_diff(bytes, syntax, size, false),
            expected_for_diff,
            "in reads of {size}: {input:?}"
        );
        assert_eq!(parse_for_join(bytes, syntax, size), expected_for_join, "in reads of {size}: {input:?}");
    }
    expected_for_diff
}

fn normalized_key(text: &str) -> String {
    trimmed(text).nfc().collect()
}

fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t'])
}

/// Checks rows of two fields against the `csv` crate. Returns whether the two could be compared.
///
/// They cannot be compared where their rules differ: the `csv` crate reads on past a misplaced quote, and
/// takes a bare carriage return for the end of a row.
pub fn check_csv(bytes: &[u8], read_sizes: &[usize]) -> bool {
    let table = CsvLayout {
        delimiter: b',',
        padded: false,
        columns: vec!["a".into(), "k".into()],
        header: Vec::new(),
        guessed_titles: Vec::new(),
    };
    let ours = parse_every_way(bytes, &Syntax::Csv(table), read_sizes);
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
    let Ok(rows) = reader.records().collect::<Result<Vec<_>, _>>() else { return false };
    if !is_well_formed_csv_of(&rows, bytes) {
        return false;
    }
    let expected: Vec<(String, Value)> = rows
        .iter()
        .map(|row| (normalized_key(&row[1]), serde_json::json!({"a": &row[0], "k": &row[1]})))
        .collect();
    let found: Vec<(String, Value)> = ours
        .records
        .into_iter()
        .map(|record| (record.key, serde_json::from_str(&record.json).unwrap()))
        .collect();
    assert_eq!((found, ours.failure), (expected, None), "{:?}", String::from_utf8_lossy(bytes));
    true
}

/// Whether `bytes` is a valid way to write `rows`, and each row has two fields and a key.
fn is_well_formed_csv_of(rows: &[csv::StringRecord], bytes: &[u8]) -> bool {
    let mut rest = bytes;
    for row in rows {
        if row.len() != 2 || trimmed(&row[1]).is_empty() {
            return false;
        }
        let blank_lines = rest.iter().take_while(|&&byte| byte == b'\n').count();
        let after_first = strip_field(&rest[blank_lines..], &row[0], &[b","]);
        match after_first.and_then(|rest| strip_field(rest, &row[1], &[b"\n", b"\r\n"])) {
            Some(after_row) => rest = after_row,
            None => return false,
        }
    }
    rest.iter().all(|&byte| byte == b'\n')
}

/// Removes `field`, quoted or not, from the start of `bytes`, and then one of `endings` unless the input
/// ends.
fn strip_field<'a>(bytes: &'a [u8], field: &str, endings: &[&[u8]]) -> Option<&'a [u8]> {
    let is_quoted = bytes.starts_with(b"\"");
    // Only this crate treats a quote after leading spaces as opening a quoted field.
    if !is_quoted && trimmed(field).starts_with('"') {
        return None;
    }
    let written = if is_quoted { format!("\"{}\"", field.replace('"', "\"\"")) } else { field.to_owned() };
    let rest = bytes.strip_prefix(written.as_bytes())?;
    if rest.is_empty() {
        return Some(rest);
    }
    endings.iter().find_map(|ending| rest.strip_prefix(*ending))
}

/// Parses `bytes` as JSON in each framing, and checks each line and the whole input against `serde_json`.
/// Returns the number of records that were compared.
pub fn check_json(bytes: &[u8], read_sizes: &[usize]) -> usize {
    let is_valid = |text: &[u8]| {
        str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
    };
    let assert_agrees = |record: &ParsedRecord, expected: &Value| {
        assert_eq!(serde_json::from_str::<Value>(&record.json).unwrap(), *expected);
        if let Value::String(text) = &expected["k"] {
            assert_eq!(record.key, normalized_key(text));
        }
    };
    let [lines, _, array] = [Framing::Lines, Framing::Sequence, Framing::Array]
        .map(|framing| parse_every_way(bytes, &Syntax::Json(framing), read_sizes));
    let mut compared = 0;
    for (number, line) in (1..=lines.failure.unwrap_or(u64::MAX)).zip(bytes.split(|&byte| byte == b'\n')) {
        let on_line: Vec<&ParsedRecord> =
            lines.records.iter().filter(|record| record.line == number).collect();
        assert!(on_line.iter().all(|record| is_valid(record.json.as_bytes())), "{on_line:?}");
        match serde_json::from_slice::<Value>(line) {
            Ok(value) if value.is_object() || value.is_array() => {
                assert_eq!((on_line.len(), lines.failure == Some(number)), (1, false), "{value}");
                assert_agrees(on_line[0], &value);
                compared += 1;
            }
            _ if on_line.len() == 1 && lines.failure != Some(number) => {
                assert!(is_valid(line), "{on_line:?}")
            }
            _ => {}
        }
    }
    if let Ok(Value::Array(records)) = serde_json::from_slice(bytes) {
        let containers = records.iter().take_while(|record| record.is_object() || record.is_array()).count();
        assert_eq!((array.records.len(), array.failure.is_none()), (containers, containers == records.len()));
        for (found, expected) in array.records.iter().zip(&records) {
            assert_agrees(found, expected);
        }
        compared += containers;
    } else if array.failure.is_none() && !array.records.is_empty() {
        assert!(is_valid(bytes), "{:?}", String::from_utf8_lossy(bytes));
    }
    compared
}

/// Checks that the format detected for a pipe does not depend on how its bytes were split into reads.
pub fn check_detection(bytes: &[u8], read_sizes: &[usize]) {
    for fields in [vec![], vec!["k".to_owned()]] {
        let hints = Hints { fields, ..Hints::default() };
        let detect_in_reads_of = |size: usize| {
            let prefixes = (1..).map_while(|reads| bytes.get(..reads * size)).chain([bytes]);
            let mut samples = prefixes.map(|prefix| (prefix, false)).chain([(bytes, true)]);
            samples.find_map(|(prefix, is_whole)| {
                detect(prefix, Sample { is_whole, is_pipe: true }, &hints).transpose()
            })
        };
        let expected = detect_in_reads_of(bytes.len() + 1)
            .expect("detection always decides once it has the whole input");
        for &size in read_sizes {
            assert_eq!(
                detect_in_reads_of(size).as_ref(),
                Some(&expected),
                "{:?}",
                String::from_utf8_lossy(bytes)
            );
        }
        let as_file = detect(bytes, Sample { is_whole: true, is_pipe: false }, &hints);
        assert!(as_file.is_ok_and(|detected| detected.is_some()));
    }
}

/// Parses one time as a join would, by putting it in a block of one record.
pub fn parse_time(text: &str, times: TimeStyle) -> Option<Timestamp> {
    let layout = Arc::new(Layout { syntax: Syntax::Json(Framing::Lines), times, types: SourceTypes::None });
    let block = Block::new(serde_json::to_vec(&[text]).unwrap(), 1, layout);
    survey::first_and_earliest(&block, &["1".to_owned()]).map(|(first, _)| first)
}

/// Checks a time against `jiff`, and the fast path against the general parser. Returns whether the text is a
/// time.
pub fn check_time(text: &str) -> bool {
    let ours = parse_time(text, TimeStyle::default());
    // An underscore between the date and the time means the same as a `T`, but the fast path declines it.
    if let Some((date, rest)) = text.split_at_checked(10).filter(|(date, rest)| {
        date.as_bytes()[4] == b'-' && date.parse::<jiff::civil::Date>().is_ok() && rest.starts_with('T')
    }) {
        assert_eq!(ours, parse_time(&format!("{date}_{}", &rest[1..]), TimeStyle::default()), "{text}");
    }
    let may_be_leap_second = text.contains("60");
    if !may_be_leap_second
        && let Some(ours) = ours
        && let Ok(theirs) = text.parse::<jiff::Timestamp>()
    {
        assert_eq!(i128::from(ours.as_nanos()), theirs.as_nanosecond(), "{text}");
    }
    // With a stated format, the only check is that parsing does not panic.
    for format in ["excel", "epoch-ms", "%d/%m/%y %H:%M%.f %z"] {
        let zone = "America/New_York".parse::<Zone>().ok();
        parse_time(text, TimeStyle { format: format.parse().ok(), zone, ..TimeStyle::default() });
    }
    ours.is_some()
}

/// Checks a duration against `jiff`, if both can parse it, and checks that its printed form parses back.
pub fn check_duration(text: &str) {
    let Ok(ours) = text.parse::<Span>() else { return };
    assert_eq!(ours.to_string().parse(), Ok(ours), "{text}");
    if let Ok(theirs) = text.parse::<jiff::SignedDuration>() {
        assert_eq!(i128::from(ours.as_nanos()), theirs.as_nanos(), "{text}");
    }
}

/// Compares two texts as numbers, and returns whether they are equal. Checks that equal numbers have equal
/// fingerprints, and that the result agrees with floats where floats are precise enough.
pub fn check_numbers(one: &str, other: &str) -> bool {
    let comparison = Comparison {
        numeric: vec!["1".to_owned()],
        ..Comparison::new(Sides::default(), ComparedFields::AllBut(Vec::new()))
    };
    let layout = Layout {
        syntax: Syntax::Json(Framing::Lines),
        times: TimeStyle::default(),
        types: SourceTypes::None,
    };
    let [left, right] = [one, other].map(|text| serde_json::to_vec(&[text]).unwrap());
    let record = |text| RecordRef { layout: &layout, text };
    let are_equal = comparison.differences(Sides::new(record(&left), record(&right))).is_empty();
    let hasher = KeyHasher::default();
    for may_have_types in [false, true] {
        let fingerprint =
            |side, text| comparison.fingerprint(side, record(text), &hasher, may_have_types).value;
        assert!(
            !are_equal || fingerprint(Side::Left, &left) == fingerprint(Side::Right, &right),
            "{one} and {other}"
        );
    }
    let float = |text: &str| text.parse::<f64>().ok().filter(|float| float.is_normal() && text.len() <= 15);
    if let (Some(left), Some(right)) = (float(one), float(other)) {
        assert_eq!(are_equal, left == right, "{one} and {other}");
    }
    are_equal
}
