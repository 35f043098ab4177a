//! Writes a join's rows as JSON Lines.

use std::sync::Arc;

use abreast_core::Side;
use abreast_core::join::Row;

use super::encoder::{RejectedRow, records};
use super::{OutputStyle, RecordView, RowDetails, RowExtras};
use crate::Origin;
use crate::json::{Object, RecordWriter, write_seconds, write_string};
use crate::message::partition_number;
use crate::rule::GroupTotal;

#[derive(Clone, Debug)]
pub(super) struct JsonRowWriter {
    style: OutputStyle,
    extras: RowExtras,
    origins: Arc<[Origin]>,
    /// One writer for each partition.
    writers: Arc<[RecordWriter]>,
    /// A buffer for the offsets of CSV fields, reused from row to row.
    scratch: Vec<u32>,
}

impl JsonRowWriter {
    pub fn new(style: OutputStyle, extras: RowExtras, origins: &Arc<[Origin]>) -> Self {
        let writers = origins.iter().map(|origin| RecordWriter::new(&origin.layout)).collect();
        JsonRowWriter { style, extras, origins: Arc::clone(origins), writers, scratch: Vec::new() }
    }

    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        details: RowDetails<'_>,
    ) {
        out.extend_from_slice(b"{\"kind\":\"");
        out.extend_from_slice(row.kind.name().as_bytes());
        if let Some(corrects) = row.corrects {
            out.extend_from_slice(b"\",\"corrects\":\"");
            out.extend_from_slice(corrects.name().as_bytes());
        }
        out.push(b'"');
        if let Some(rule) = self.extras.rule_name(row) {
            write_name(out, "", "rule");
            write_string(out, rule);
        }
        if let Some(group) = details.group {
            write_group(out, group, row.left.is_none() && row.right.is_none(), self.extras.has_currency);
        }
        for (side, record) in records(row) {
            match side {
                Side::Left => out.extend_from_slice(b",\"left\":"),
                Side::Right => out.extend_from_slice(b",\"right\":"),
            }
            self.writers[record.partition as usize].write(out, record.text, &mut self.scratch);
        }
        if let Some(delay) = row.delay {
            out.extend_from_slice(b",\"delay\":");
            write_seconds(out, delay.as_nanos().into());
        }
        if row.disagrees {
            write_name(out, "", "fields");
            out.extend_from_slice(details.fields.as_bytes());
        }
        if self.style.shows_position(row.kind) {
            for (side, record) in records(row) {
                let prefix = if row.delay.is_some() { side.order("left_", "right_").0 } else { "" };
                write_position(out, prefix, &self.origins[record.partition as usize].name, record.line);
            }
        }
        if let Some(late_by) = row.late_by {
            out.extend_from_slice(b",\"late_by\":");
            write_seconds(out, late_by.as_nanos() as i128);
        }
        if row.is_ambiguous {
            out.extend_from_slice(b",\"ambiguous\":true");
        }
        if row.is_cut_short && self.extras.marks_cut_short {
            out.extend_from_slice(b",\"cut_short\":true");
        }
        if row.is_conflict {
            out.extend_from_slice(b",\"conflict\":true");
        }
        out.extend_from_slice(b"}\n");
    }
}

/// Writes the members that name a group, and with `is_total` those of its total.
fn write_group(out: &mut Vec<u8>, group: &GroupTotal, is_total: bool, has_currency: bool) {
    write_name(out, "", "group");
    write_string(out, &group.id);
    if !is_total {
        return;
    }
    write_name(out, "", "key");
    write_string(out, &group.key);
    if has_currency {
        write_name(out, "", "currency");
        write_string(out, &group.currency);
    }
    write_name(out, "", "records");
    out.extend(Object::of_counts(Side::BOTH.map(|side| (side.name(), group.records[side]))).finish().bytes());
    write_name(out, "", "fields");
    out.extend_from_slice(group.fields_json.as_bytes());
}

fn write_name(out: &mut Vec<u8>, prefix: &str, name: &str) {
    for part in [",\"", prefix, name, "\":"] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// Writes a record's source and line. For a message of a topic, also writes its partition and offset.
fn write_position(out: &mut Vec<u8>, prefix: &str, source: &str, line: u64) {
    write_name(out, prefix, "source");
    write_string(out, source);
    write_name(out, prefix, "line");
    out.extend_from_slice(itoa::Buffer::new().format(line).as_bytes());
    if let Some(partition) = partition_number(source) {
        for (name, number) in [("partition", partition.into()), ("offset", line)] {
            write_name(out, prefix, name);
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
    }
}

pub(super) fn write_rejected(out: &mut Vec<u8>, rejected: &RejectedRow<'_>) {
    out.extend_from_slice(b"{\"kind\":\"rejected\",\"side\":");
    write_string(out, rejected.side.name());
    write_position(out, "", rejected.source, rejected.line);
    for (name, value) in
        [("reason", Some(rejected.reason)), ("text", Some(rejected.text)), ("hex", rejected.hex)]
    {
        if let Some(value) = value {
            write_name(out, "", name);
            write_string(out, value);
        }
    }
    out.extend_from_slice(b"}\n");
}
