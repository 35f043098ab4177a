//! Checks the readers of what databases send: PostgreSQL's binary and text forms, and Debezium's change events.

use std::sync::Arc;

use abreast_core::Sides;
use abreast_format::compare::{ComparedFields, Comparison, RecordRef};
use abreast_format::debezium::Unwrapper;
use abreast_format::postgres::{CopyDecoder, Decoded, PostgresType};
use abreast_format::time::TimeStyle;
use abreast_format::{Block, Framing, Layout, SourceTypes, Syntax};
use serde::de::IgnoredAny;

fn json_lines(types: SourceTypes) -> Arc<Layout> {
    Arc::new(Layout { syntax: Syntax::Json(Framing::Lines), times: TimeStyle::default(), types })
}

fn is_json(line: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(line).is_ok()
}

fn column_types() -> Vec<PostgresType> {
    use PostgresType::*;
    let scalars = [
        Bool,
        Integer,
        Float32,
        Float64,
        Numeric { scale: None },
        Numeric { scale: Some(2) },
        Date,
        Timestamp { has_zone: true },
        Time,
        Interval,
        Uuid,
        Bytes,
        Text,
        Json,
        BinaryJson,
    ];
    scalars.iter().cloned().chain(scalars.clone().map(|element| Array(Box::new(element)))).collect()
}

/// Checks that the bytes of a value are refused or give valid JSON, whichever type its column has. Returns how many
/// types accept them.
pub fn check_postgres_value(value: &[u8]) -> usize {
    let length = (value.len() as u32).to_be_bytes();
    let stream = [b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0\0\x01", &length[..], value].concat();
    let accepts = |column_type: &PostgresType| {
        let columns = vec![("v".to_owned(), column_type.clone())];
        let mut decoder = CopyDecoder::new(columns, json_lines(SourceTypes::None)).unwrap();
        assert!(matches!(decoder.decode(&stream[..stream.len() - 1]), Ok(Decoded::NeedsMore(1))));
        let Ok(Decoded::Rows(block, used)) = decoder.decode(&stream) else { return false };
        let text = block.into_text().bytes;
        assert!(used == stream.len() && is_json(&text), "{value:?} as {column_type:?}");
        // The same bytes in the place of a row must not make it panic either.
        drop(decoder.decode(value));
        true
    };
    column_types().into_iter().filter(accepts).count()
}

/// Checks that events keep their lines, and that valid JSON stays valid. Returns how many lines have changed.
pub fn check_change_events(bytes: &[u8]) -> usize {
    let names = ["op", "source.ts_ms", "@key"].map(String::from);
    let unwrapper = Unwrapper::new(&names).deleting_by_tombstones(vec!["id".to_owned()]);
    let rows = unwrapper.unwrap(&Block::new(bytes.to_vec(), 1, json_lines(SourceTypes::None))).bytes;
    let [events, rows] = [bytes, &rows].map(|text| Vec::from_iter(text.split(|&byte| byte == b'\n')));
    assert_eq!(events.len(), rows.len());
    let changed = Vec::from_iter(events.into_iter().zip(rows).filter(|(event, row)| event != row));
    for (event, row) in &changed {
        assert!(is_json(row) || !is_json(event), "{}", String::from_utf8_lossy(row));
    }
    changed.len()
}

/// Whether a text that PostgreSQL has written equals some JSON in a column of intervals, or of their arrays. Checks that
/// it is the same on either side.
pub fn check_postgres_text(dumped: &str, json: &serde_json::Value) -> bool {
    let record = serde_json::json!({"v": dumped}).to_string();
    // The annotation that marks a record as PostgreSQL's text.
    let marked = [&[0xFC, 0b10][..], &(record.len() as u32).to_le_bytes(), record.as_bytes()].concat();
    let typed = serde_json::json!({"v": json}).to_string();
    let [plain, intervals] = [SourceTypes::None, SourceTypes::Times(vec!["v".to_owned()])].map(json_lines);
    let dumped = RecordRef { layout: &plain, text: &marked };
    let typed = RecordRef { layout: &intervals, text: typed.as_bytes() };
    let comparison = Comparison::new(Sides::default(), ComparedFields::AllBut(Vec::new()));
    let are_equal = comparison.are_equal(Sides::new(dumped, typed));
    assert_eq!(comparison.differences(Sides::new(typed, dumped)).is_empty(), are_equal);
    are_equal
}
