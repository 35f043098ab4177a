//! Checks the parsing of text into typed values against the comparison that it is a shortcut for.

use std::sync::Arc;

use abreast_core::diff::Incoming;
use abreast_core::{Side, Sides};
use abreast_format::compare::{ComparedFields, Comparison, RecordRef};
use abreast_format::diff::{BatchCursor, Comparer, DiffBatch, DiffFields, KnownPartition};
use abreast_format::time::TimeStyle;
use abreast_format::typed::{PackedRows, RowPacker, RowSchema, ValueKind};
use abreast_format::{Block, Framing, KeyHasher, Layout, SourceTypes, Syntax};

fn row_of<const N: usize>(kind: ValueKind, value: [u8; N]) -> (ValueKind, PackedRows) {
    let schema = RowSchema::register(vec![("v".to_owned(), kind)]).unwrap();
    let mut packer = RowPacker::new(schema, &[schema.fixed_size()]);
    packer.set_fixed(0, [value].into_iter());
    (kind, packer.finish())
}

/// The values that libraries read the text as, rounding it if they have to.
fn nearby_values(text: &str) -> Vec<(ValueKind, PackedRows)> {
    let mut rows = vec![row_of(ValueKind::Bool, [u8::from(text.starts_with('t'))])];
    if let Ok(number) = text.parse::<f64>() {
        rows.extend([
            row_of(ValueKind::Int, text.parse().unwrap_or(number as i64).to_le_bytes()),
            row_of(ValueKind::UInt, text.parse().unwrap_or(number as u64).to_le_bytes()),
            row_of(ValueKind::Float32, text.parse::<f32>().unwrap().to_le_bytes()),
            row_of(ValueKind::Float64, number.to_le_bytes()),
            row_of(ValueKind::Decimal { scale: 2 }, ((number * 100.0).round() as i128).to_le_bytes()),
        ]);
    }
    let without_offset = text.parse::<jiff::civil::DateTime>().ok();
    let since_1970 = match text.parse::<jiff::Timestamp>() {
        Ok(instant) => Some(instant.as_duration()),
        Err(_) => without_offset.map(|time| time.duration_since(jiff::civil::date(1970, 1, 1).into())),
    };
    if let Some(since_1970) = since_1970 {
        let milliseconds = ValueKind::Timestamp { places: 3, is_utc: false };
        rows.push(row_of(milliseconds, (since_1970.as_millis() as i64).to_le_bytes()));
        rows.push(row_of(ValueKind::Date, ((since_1970.as_hours() / 24) as i32).to_le_bytes()));
    }
    rows
}

/// Checks that a text has the digest of a typed value only if the two are equal. Returns how many values it has the
/// digest of.
pub fn check_typed_value(text: &str) -> usize {
    let syntax = Syntax::Json(Framing::Lines);
    let names = Sides::from_fn(|_| vec!["v".to_owned()]);
    let comparison = Comparison::new(Sides::default(), ComparedFields::Listed(names));
    let layout = |types| Arc::new(Layout { syntax: syntax.clone(), times: TimeStyle::default(), types });
    let has_same_digest = |(kind, row): (ValueKind, PackedRows)| {
        let is_time = matches!(kind, ValueKind::Date | ValueKind::Timestamp { .. });
        let typed =
            row.into_block(1, layout(SourceTypes::Times(Vec::from_iter(is_time.then(|| "v".into())))));
        let json = serde_json::json!({"v": text}).to_string();
        let blocks = Sides::new(typed, Block::new(json.into_bytes(), 1, layout(SourceTypes::None)));
        let known = [
            KnownPartition::new(Side::Left, Some(&syntax)).with_typed_columns(vec![("v".to_owned(), kind)]),
            KnownPartition::new(Side::Right, Some(&syntax)),
        ];
        let comparer = Comparer {
            fields: DiffFields::for_partitions(comparison.clone(), &known),
            layouts: Default::default(),
            hasher: KeyHasher::default(),
            may_have_types: true,
        };
        let batches = Sides::from_fn(|side| {
            DiffBatch::parse(blocks[side].clone(), side, &comparer.fields, &comparer.hasher)
        });
        let cursors = Sides::from_fn(|side| BatchCursor {
            batch: &batches[side],
            first: 0,
            position: 0,
            side,
            partition: 0,
            comparer: &comparer,
        });
        let (mut left_spare, mut right_spare) = (None, None);
        let groups =
            [cursors[Side::Left].hand(0, &mut left_spare), cursors[Side::Right].hand(0, &mut right_spare)];
        let is_same = groups[0].record(0).is_surely_same_as(&groups[1].record(0));
        let records =
            Sides::from_fn(|side| RecordRef { layout: &blocks[side].layout, text: &blocks[side].bytes });
        assert!(!is_same || comparison.are_equal(records), "{text:?} as {kind:?}");
        is_same
    };
    nearby_values(text).into_iter().map(has_same_digest).filter(|&is_same| is_same).count()
}
