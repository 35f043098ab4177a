//! A binary form of rows that identifies each record by partition and line, for a caller that already has the
//! records, such as the Python package.
//!
//! A row is a fixed-size [`RowHeader`] followed by four texts: the left record, the right record, the
//! remark and the labels. The bytes are read back by the same process, and are never stored.

use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{Side, Sides};

use super::{RecordView, RowDetails, RowExtras, RowLabels};
use crate::Origin;
use crate::json::RecordWriter;

/// A row whose records are identified by partition and line.
#[derive(Clone, Copy, Debug)]
pub struct NumberedRow<'a> {
    /// The kind of the row.
    pub kind: Kind,
    /// The row's record on each side, if it has one.
    pub records: Sides<Option<Numbered<'a>>>,
    /// A pair's delay, or how late a record was, in seconds.
    pub seconds: Option<f64>,
    /// The kind of the earlier row that this row withdraws.
    pub corrects: Option<Kind>,
    /// For a pair that disagrees, the differing fields as a JSON array, and for a total its summed fields.
    /// For a rejected record, the reason.
    /// Otherwise empty.
    pub remark: &'a str,
}

/// One record of a [`NumberedRow`].
#[derive(Clone, Copy, Debug)]
pub struct Numbered<'a> {
    /// The job's number for the record's partition.
    pub partition: u32,
    /// The line on which the record starts.
    pub line: u64,
    /// For a rejected record, its bytes. For any other, its JSON if the caller asked for that, or else
    /// nothing.
    pub text: &'a [u8],
}

/// The fixed-size part of a row, which comes before the row's texts.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct RowHeader {
    lines: [u64; 2],
    /// NaN if the row has neither a delay nor a lateness.
    seconds: f64,
    /// [`NONE`] for a side that has no record in the row.
    partitions: [u32; 2],
    /// The lengths of the left text, the right text, the remark and the labels.
    lengths: [u32; 4],
    /// An index into [`Kind::ALL`], or [`NONE`].
    corrects: u32,
    /// A bit for each of the labels that are true or false.
    marks: u32,
}

const NONE: u32 = u32::MAX;

const EMPTY_HEADER: RowHeader = RowHeader {
    lines: [0; 2],
    seconds: f64::NAN,
    partitions: [NONE; 2],
    lengths: [0; 4],
    corrects: NONE,
    marks: 0,
};

impl<'a> NumberedRow<'a> {
    /// Returns a row's delay or lateness in seconds.
    #[inline]
    pub fn seconds_of<L, R>(row: &Row<L, R>) -> Option<f64> {
        let late_by = row.late_by.map(|late_by| late_by.as_nanos() as f64);
        row.delay.map(|delay| delay.as_nanos() as f64).or(late_by).map(|nanos| nanos / 1e9)
    }

    /// Decodes the rows of one kind from the bytes that were written for them.
    pub fn read_all(kind: Kind, bytes: &'a [u8]) -> impl Iterator<Item = NumberedRow<'a>> {
        Self::read_with_labels(kind, bytes).map(|(row, _)| row)
    }

    /// Returns the form of a row whose records have these numbers.
    pub fn new<T>(row: &Row<T, T>, records: Sides<Option<Numbered<'a>>>, details: RowDetails<'a>) -> Self {
        let seconds = Self::seconds_of(row);
        NumberedRow { kind: row.kind, records, seconds, corrects: row.corrects, remark: details.remark(row) }
    }

    /// As [`read_all`](Self::read_all), with each row's labels.
    pub fn read_with_labels(
        kind: Kind,
        mut bytes: &'a [u8],
    ) -> impl Iterator<Item = (NumberedRow<'a>, RowLabels<'a>)> {
        std::iter::from_fn(move || {
            let header: RowHeader = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<RowHeader>())?);
            let texts = header.lengths.map(|length| {
                bytes
                    .split_off(..length as usize)
                    .expect("a row's texts are written together with its header")
            });
            let record = |side: Side| {
                let partition = header.partitions[side as usize];
                let line = header.lines[side as usize];
                (partition != NONE).then_some(Numbered { partition, line, text: texts[side as usize] })
            };
            let row = NumberedRow {
                kind,
                records: Sides::from_fn(record),
                seconds: Some(header.seconds).filter(|seconds| !seconds.is_nan()),
                corrects: Kind::ALL.get(header.corrects as usize).copied(),
                remark: if texts[2].is_empty() {
                    ""
                } else {
                    str::from_utf8(texts[2]).expect("the remark was written from a `str`")
                },
            };
            Some((row, RowLabels::decode(header.marks, texts[3], row.remark)))
        })
    }

    /// Appends the row of a rejected record.
    pub fn write_rejected(out: &mut Vec<u8>, side: Side, record: Numbered<'_>, reason: &str) {
        let side = side as usize;
        let mut header = EMPTY_HEADER;
        header.partitions[side] = record.partition;
        header.lines[side] = record.line;
        header.lengths[side] = record.text.len() as u32;
        header.lengths[2] = reason.len() as u32;
        out.extend_from_slice(bytemuck::bytes_of(&header));
        out.extend_from_slice(record.text);
        out.extend_from_slice(reason.as_bytes());
    }
}

#[derive(Clone, Debug)]
pub(super) struct NumberedRowWriter {
    /// A writer for each partition whose records are included as JSON.
    writers: Arc<[Option<RecordWriter>]>,
    has_writers: bool,
    extras: RowExtras,
    /// A buffer for the offsets of CSV fields, reused from row to row.
    scratch: Vec<u32>,
}

impl NumberedRowWriter {
    pub fn new(origins: &[Origin], wants_json: Sides<bool>, extras: RowExtras) -> Self {
        let writer = |origin: &Origin| wants_json[origin.side].then(|| RecordWriter::new(&origin.layout));
        let has_writers = wants_json != Sides::new(false, false);
        NumberedRowWriter {
            writers: origins.iter().map(writer).collect(),
            has_writers,
            extras,
            scratch: Vec::new(),
        }
    }

    #[inline(never)]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        details: RowDetails<'_>,
    ) {
        let labels = RowLabels::of(row, details, &self.extras);
        let records = [row.left, row.right];
        let index_of = |corrects| Kind::ALL.iter().position(|&kind| kind == corrects);
        let header = RowHeader {
            lines: records.map(|record| record.map_or(0, |record| record.line)),
            seconds: NumberedRow::seconds_of(row).unwrap_or(f64::NAN),
            partitions: records.map(|record| record.map_or(NONE, |record| record.partition)),
            lengths: [0; 4],
            marks: labels.marks(),
            corrects: row.corrects.and_then(index_of).map_or(NONE, |index| index as u32),
        };
        if self.has_writers || row.disagrees || row.rule.is_some() {
            let labels = labels.encode_texts();
            self.write_with_texts(out, header, records, [details.remark(row).as_bytes(), &labels]);
        } else {
            out.extend_from_slice(bytemuck::bytes_of(&header));
        }
    }

    #[inline(never)]
    fn write_with_texts(
        &mut self,
        out: &mut Vec<u8>,
        mut header: RowHeader,
        records: [Option<RecordView<'_>>; 2],
        [remark, labels]: [&[u8]; 2],
    ) {
        // The header is filled in last, once the lengths of the texts are known.
        let start = out.len();
        out.resize(start + size_of::<RowHeader>(), 0);
        for (record, length) in records.into_iter().zip(&mut header.lengths) {
            let before = out.len();
            if let Some(record) = record
                && let Some(writer) = &self.writers[record.partition as usize]
            {
                writer.write(out, record.text, &mut self.scratch);
            }
            *length = (out.len() - before) as u32;
        }
        out.extend_from_slice(remark);
        out.extend_from_slice(labels);
        header.lengths[2] = remark.len() as u32;
        header.lengths[3] = labels.len() as u32;
        out[start..][..size_of::<RowHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
    }
}
