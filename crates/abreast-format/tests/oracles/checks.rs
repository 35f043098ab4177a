//! Holds each parser that we wrote against the library that it stands in for. A check takes any
//! bytes and panics on a disagreement; the property tests and the fuzz targets both call these.

use std::sync::Arc;

use abreast_core::diff::IncomingKey;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::compare::{Comparison, Record, Values};
use abreast_format::detect::{Hints, Sample, detect};
use abreast_format::diff::{Arriving, Batch, Comparer, Fields};
use abreast_format::time::{TimeStyle, Zone};
use abreast_format::{
    Block, Cutter, Framing, Hasher, Layout, Malformed, Sameness, Syntax, Table, Types, join,
};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

/// A record's line, key and JSON.
type Read = (u64, String, String);

/// The records up to the first that is unreadable, and that one's line.
#[derive(Debug, Default, PartialEq)]
struct Reading {
    records: Vec<Read>,
    failure: Option<u64>,
}

/// Cuts the bytes into blocks as a reader would that got them `step` at a time.
fn blocks(bytes: &[u8], syntax: &Syntax, step: usize) -> (Vec<Block>, Option<(u64, Malformed)>) {
    let layout = Arc::new(Layout { syntax: syntax.clone(), times: TimeStyle::default(), types: Types::None });
    let (mut cutter, mut buffer, mut blocks, mut line) = (Cutter::new(syntax), Vec::new(), Vec::new(), 1);
    for (chunk, is_last) in bytes.chunks(step).map(|chunk| (chunk, false)).chain([(&[][..], true); 2]) {
        buffer.extend_from_slice(chunk);
        match cutter.cut(&mut buffer, is_last) {
            Ok(length) => {
                blocks.push(Block::new(buffer.drain(..length).collect(), line, Arc::clone(&layout)))
            }
            Err(malformed) => return (blocks, Some((line, malformed))),
        }
        line += blocks.last().unwrap().lines;
    }
    (blocks, None)
}

/// Reads with the field `k` as the key. A composite key keeps the quick tier out of it.
fn read(bytes: &[u8], syntax: &Syntax, step: usize, is_careful: bool) -> Reading {
    let key = vec!["k".to_owned(); 1 + usize::from(is_careful)];
    let fields = Fields::new(Comparison::new(Sides::new(key.clone(), key), Values::AllBut(Vec::new())), &[]);
    let comparer = Comparer {
        fields,
        layouts: [Default::default()].into_iter().collect(),
        hasher: Hasher::default(),
        may_have_types: false,
    };
    let ((blocks, malformed), mut reading) = (blocks(bytes, syntax, step), Reading::default());
    for block in blocks {
        let batch = Batch::parse(block, Side::Left, &comparer.fields, &comparer.hasher);
        comparer.layouts[0].get_or_init(|| batch.layout.clone());
        let (comparer, mut spare) = (&comparer, None);
        let from =
            Arriving { batch: &batch, first: 0, position: 0, side: Side::Left, partition: 0, comparer };
        for nth in 0..batch.entries.len() {
            let hand = from.hand(nth, &mut spare);
            let (mut key, held) = (hand.record(0).into_key().display(), hand.held(0));
            key.truncate(if is_careful { (key.len() - ", ".len()) / 2 } else { key.len() });
            reading.records.push((held.line, key, comparer.to_json(&held)));
        }
        if let Some((line, _)) = batch.failure {
            return Reading { failure: Some(line), ..reading };
        }
    }
    Reading { failure: malformed.map(|(line, _)| line), ..reading }
}

/// The reading, which must not depend on the tier or on where the input is cut.
fn read_every_way(bytes: &[u8], syntax: &Syntax, steps: &[usize]) -> Reading {
    let whole = read(bytes, syntax, usize::MAX, true);
    let tally = |step| {
        let fields = join::Fields::new(&["k".into()], &["a".into()], &[], &[], &Sameness::default());
        let batches = blocks(bytes, syntax, step)
            .0
            .into_iter()
            .map(|block| join::Batch::parse(block, &fields, &Hasher::default()));
        let lines = batches.flat_map(|batch| {
            let wanted = batch
                .entries
                .iter()
                .filter(|entry| entry.is_wanted())
                .map(|entry| (entry.line, Some(entry.time)));
            wanted.chain(batch.rejections.iter().map(|rejection| (rejection.line, None))).collect::<Vec<_>>()
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        lines
    };
    let whole_tally = tally(usize::MAX);
    for &step in steps.iter().chain([&usize::MAX]) {
        assert_eq!(
            read(bytes, syntax, step, false),
            whole,
            "in steps of {step}: {:?}",
            String::from_utf8_lossy(bytes)
        );
        assert_eq!(tally(step), whole_tally, "in steps of {step}: {:?}", String::from_utf8_lossy(bytes));
    }
    whole
}

fn as_key(text: &str) -> String {
    trimmed(text).nfc().collect()
}

fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t'])
}

/// `bytes` are rows of two fields. Returns whether the `csv` crate was a judge of them: it is not
/// where it reads on past a misplaced quote, or takes a bare carriage return for the end of a row.
pub fn csv(bytes: &[u8], steps: &[usize]) -> bool {
    let table = Table {
        delimiter: b',',
        padded: false,
        columns: vec!["a".into(), "k".into()],
        header: Vec::new(),
        guessed_titles: Vec::new(),
    };
    let ours = read_every_way(bytes, &Syntax::Csv(table), steps);
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
    let Ok(rows) = reader.records().collect::<Result<Vec<_>, _>>() else { return false };
    // It is a judge if the input is one of the ways to write the rows that it read.
    let mut rest = bytes;
    for row in &rows {
        rest = &rest[rest.iter().take_while(|&&byte| byte == b'\n').count()..];
        for (number, field) in row.iter().enumerate() {
            let is_quoted = rest.starts_with(b"\"");
            let written =
                if is_quoted { format!("\"{}\"", field.replace('"', "\"\"")) } else { field.to_owned() };
            let endings: &[&[u8]] = if number + 1 < row.len() { &[b","] } else { &[b"\n", b"\r\n"] };
            let after = rest
                .strip_prefix(written.as_bytes())
                .filter(|_| is_quoted || !trimmed(field).starts_with('"'));
            let next = after.and_then(|after| {
                endings
                    .iter()
                    .find_map(|ending| after.strip_prefix(*ending))
                    .or(after.is_empty().then_some(after))
            });
            let Some(next) = next.filter(|_| row.len() == 2 && !trimmed(&row[1]).is_empty()) else {
                return false;
            };
            rest = next;
        }
    }
    if rest.iter().any(|&byte| byte != b'\n') {
        return false;
    }
    let theirs = rows.iter().map(|row| (as_key(&row[1]), serde_json::json!({"a": &row[0], "k": &row[1]})));
    let found =
        ours.records.into_iter().map(|(_, key, json)| (key, serde_json::from_str::<Value>(&json).unwrap()));
    assert_eq!(
        (found.collect::<Vec<_>>(), ours.failure),
        (theirs.collect(), None),
        "{:?}",
        String::from_utf8_lossy(bytes)
    );
    true
}

/// Reads `bytes` as JSON in each framing, and holds each line, and the whole, against `serde_json`.
/// Returns how many records it agreed on.
pub fn json(bytes: &[u8], steps: &[usize]) -> usize {
    let is_valid = |text: &[u8]| {
        str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
    };
    let agree = |(_, key, json): &Read, expected: &Value| {
        assert_eq!(serde_json::from_str::<Value>(json).unwrap(), *expected);
        if let Value::String(text) = &expected["k"] {
            assert_eq!(*key, as_key(text));
        }
    };
    let [lines, _, array] = [Framing::Lines, Framing::Sequence, Framing::Array]
        .map(|framing| read_every_way(bytes, &Syntax::Json(framing), steps));
    let mut agreed = 0;
    for (number, line) in (1..=lines.failure.unwrap_or(u64::MAX)).zip(bytes.split(|&byte| byte == b'\n')) {
        let on_line: Vec<&Read> = lines.records.iter().filter(|record| record.0 == number).collect();
        assert!(on_line.iter().all(|record| is_valid(record.2.as_bytes())), "{on_line:?}");
        match serde_json::from_slice::<Value>(line) {
            Ok(value) if value.is_object() || value.is_array() => {
                assert_eq!((on_line.len(), lines.failure == Some(number)), (1, false), "{value}");
                agree(on_line[0], &value);
                agreed += 1;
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
        array.records.iter().zip(&records).for_each(|(found, expected)| agree(found, expected));
        agreed += containers;
    } else if array.failure.is_none() && !array.records.is_empty() {
        assert!(is_valid(bytes), "{:?}", String::from_utf8_lossy(bytes));
    }
    agreed
}

/// What is detected of a pipe must not depend on how its bytes were grouped on arrival.
pub fn detection(bytes: &[u8], steps: &[usize]) {
    for fields in [vec![], vec!["k".to_owned()]] {
        let hints = Hints { fields, ..Hints::default() };
        let in_steps = |step: usize| {
            let samples =
                (1..).map_while(|nth| bytes.get(..nth * step)).chain([bytes]).map(|start| (start, false));
            samples.chain([(bytes, true)]).find_map(|(start, is_whole)| {
                detect(start, Sample { is_whole, is_pipe: true }, &hints).transpose()
            })
        };
        let first = in_steps(bytes.len() + 1).expect("the whole input settles it");
        steps.iter().for_each(|&step| {
            assert_eq!(in_steps(step).as_ref(), Some(&first), "{:?}", String::from_utf8_lossy(bytes))
        });
        assert!(
            detect(bytes, Sample { is_whole: true, is_pipe: false }, &hints)
                .is_ok_and(|detected| detected.is_some())
        );
    }
}

pub fn parse_time(text: &str, times: TimeStyle) -> Option<Timestamp> {
    let layout = Arc::new(Layout { syntax: Syntax::Json(Framing::Lines), times, types: Types::None });
    let block = Block::new(serde_json::to_vec(&[text]).unwrap(), 1, layout);
    join::survey::first_and_earliest(&block, &["1".to_owned()]).map(|(first, _)| first)
}

/// Holds a time against `jiff`, and the fast path against the general parser. Returns whether it was one.
pub fn time(text: &str) -> bool {
    let ours = parse_time(text, TimeStyle::default());
    // An underscore between the date and the time means the same, and keeps the fast path out of it.
    if let Some((date, rest)) = text.split_at_checked(10).filter(|(date, rest)| {
        date.as_bytes()[4] == b'-' && date.parse::<jiff::civil::Date>().is_ok() && rest.starts_with('T')
    }) {
        assert_eq!(ours, parse_time(&format!("{date}_{}", &rest[1..]), TimeStyle::default()), "{text}");
    }
    let is_leap_second = text.contains("60");
    if let (Some(ours), Ok(theirs), false) = (ours, text.parse::<jiff::Timestamp>(), is_leap_second) {
        assert_eq!(i128::from(ours.as_nanos()), theirs.as_nanosecond(), "{text}");
    }
    for format in ["excel", "epoch-ms", "%d/%m/%y %H:%M%.f %z"] {
        let zone = "America/New_York".parse::<Zone>().ok();
        parse_time(text, TimeStyle { format: format.parse().ok(), zone, ..TimeStyle::default() });
    }
    ours.is_some()
}

/// Holds a duration against `jiff`, where both read it, and against its own printed form.
pub fn span(text: &str) {
    let Ok(ours) = text.parse::<Span>() else { return };
    assert_eq!(ours.to_string().parse(), Ok(ours), "{text}");
    if let Ok(theirs) = text.parse::<jiff::SignedDuration>() {
        assert_eq!(i128::from(ours.as_nanos()), theirs.as_nanos(), "{text}");
    }
}

/// Compares two texts as numbers, and holds that against floats where those are exact enough to judge.
/// Returns whether they were equal.
pub fn numbers(one: &str, other: &str) -> bool {
    let comparison = Comparison {
        numeric: vec!["1".to_owned()],
        ..Comparison::new(Sides::default(), Values::AllBut(Vec::new()))
    };
    let layout =
        Layout { syntax: Syntax::Json(Framing::Lines), times: TimeStyle::default(), types: Types::None };
    let [left, right] = [one, other].map(|text| serde_json::to_vec(&[text]).unwrap());
    let record = |text| Record { layout: &layout, text };
    let are_equal = comparison.differences(Sides::new(record(&left), record(&right))).is_empty();
    let hasher = Hasher::default();
    for may_have_types in [false, true] {
        let print = |side, text| comparison.fingerprint(side, record(text), &hasher, may_have_types).value;
        assert!(!are_equal || print(Side::Left, &left) == print(Side::Right, &right), "{one} and {other}");
    }
    let float = |text: &str| text.parse::<f64>().ok().filter(|float| float.is_normal() && text.len() <= 15);
    if let (Some(left), Some(right)) = (float(one), float(other)) {
        assert_eq!(are_equal, left == right, "{one} and {other}");
    }
    are_equal
}
