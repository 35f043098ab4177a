//! Rows that name their records by number, for a program that has the records itself.

use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{Side, Sides};

use super::View;
use crate::Origin;
use crate::json::RecordWriter;

/// A row, with where its records are.
#[derive(Clone, Copy, Debug)]
pub struct NumberedRow<'a> {
    /// What the row says.
    pub kind: Kind,
    /// Its records.
    pub records: Sides<Option<Numbered<'a>>>,
    /// A pair's delay, or how late a record was.
    pub seconds: Option<f64>,
    /// The kind of the earlier row that it withdraws.
    pub corrects: Option<Kind>,
    /// The fields in which a pair disagrees, as a JSON array; or why a record was rejected; or nothing.
    pub remark: &'a str,
}

/// A record of a row.
#[derive(Clone, Copy, Debug)]
pub struct Numbered<'a> {
    /// The job's number for its source.
    pub partition: u32,
    /// The line on which it starts.
    pub line: u64,
    /// A rejected record's bytes. Of any other, its JSON if that is wanted.
    pub text: &'a [u8],
}

/// What comes before a row's texts.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Head {
    lines: [u64; 2],
    /// Not a number if it has none.
    seconds: f64,
    partitions: [u32; 2],
    /// Those of its records' texts and of its remark.
    lengths: [u32; 3],
    /// A place among [`Kind::ALL`].
    corrects: u32,
}

const NONE: u32 = u32::MAX;

const BLANK: Head =
    Head { lines: [0; 2], seconds: f64::NAN, partitions: [NONE; 2], lengths: [0; 3], corrects: NONE };

impl<'a> NumberedRow<'a> {
    /// The delay or the lateness of a row.
    #[inline]
    pub fn seconds_of<L, R>(row: &Row<L, R>) -> Option<f64> {
        let late_by = row.late_by.map(|late_by| late_by.as_nanos() as f64);
        row.delay.map(|delay| delay.as_nanos() as f64).or(late_by).map(|nanos| nanos / 1e9)
    }

    /// The rows of one kind, from the bytes that were written for them.
    pub fn read_all(kind: Kind, mut bytes: &'a [u8]) -> impl Iterator<Item = NumberedRow<'a>> {
        std::iter::from_fn(move || {
            let head: Head = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Head>())?);
            let texts =
                head.lengths.map(|length| bytes.split_off(..length as usize).expect("rows are whole"));
            let record = |side: Side| {
                let (partition, line) = (head.partitions[side as usize], head.lines[side as usize]);
                (partition != NONE).then_some(Numbered { partition, line, text: texts[side as usize] })
            };
            Some(NumberedRow {
                kind,
                records: Sides::from_fn(record),
                seconds: Some(head.seconds).filter(|seconds| !seconds.is_nan()),
                corrects: Kind::ALL.get(head.corrects as usize).copied(),
                remark: if texts[2].is_empty() { "" } else { str::from_utf8(texts[2]).expect("it was text") },
            })
        })
    }

    /// Appends the row of a rejected record.
    pub fn write_rejected(out: &mut Vec<u8>, side: Side, record: Numbered<'_>, reason: &str) {
        let (mut head, side) = (BLANK, side as usize);
        (head.partitions[side], head.lines[side]) = (record.partition, record.line);
        (head.lengths[side], head.lengths[2]) = (record.text.len() as u32, reason.len() as u32);
        [bytemuck::bytes_of(&head), record.text, reason.as_bytes()]
            .into_iter()
            .for_each(|part| out.extend_from_slice(part));
    }
}

#[derive(Clone, Debug)]
pub(super) struct NumberedRows {
    /// For each partition whose records are wanted as JSON.
    writers: Arc<[Option<RecordWriter>]>,
    has_writers: bool,
    scratch: Vec<u32>,
}

impl NumberedRows {
    pub fn new(origins: &[Origin], wants_json: Sides<bool>) -> Self {
        let writer = |origin: &Origin| wants_json[origin.side].then(|| RecordWriter::new(&origin.layout));
        let has_writers = wants_json != Sides::new(false, false);
        NumberedRows { writers: origins.iter().map(writer).collect(), has_writers, scratch: Vec::new() }
    }

    #[inline(never)]
    pub fn write(&mut self, out: &mut Vec<u8>, row: &Row<View<'_>, View<'_>>, fields: &str) {
        let (records, place) =
            ([row.left, row.right], |corrects| Kind::ALL.iter().position(|&kind| kind == corrects));
        let head = Head {
            lines: records.map(|record| record.map_or(0, |record| record.line)),
            seconds: NumberedRow::seconds_of(row).unwrap_or(f64::NAN),
            partitions: records.map(|record| record.map_or(NONE, |record| record.partition)),
            lengths: [0; 3],
            corrects: row.corrects.and_then(place).map_or(NONE, |place| place as u32),
        };
        if self.has_writers || row.disagrees {
            self.write_with_texts(out, head, records, if row.disagrees { fields } else { "" });
        } else {
            out.extend_from_slice(bytemuck::bytes_of(&head));
        }
    }

    #[inline(never)]
    fn write_with_texts(
        &mut self,
        out: &mut Vec<u8>,
        mut head: Head,
        records: [Option<View<'_>>; 2],
        remark: &str,
    ) {
        let start = out.len();
        out.resize(start + size_of::<Head>(), 0);
        for (record, length) in records.into_iter().zip(&mut head.lengths) {
            let before = out.len();
            if let Some(record) = record
                && let Some(writer) = &self.writers[record.partition as usize]
            {
                writer.write(out, record.text, &mut self.scratch);
            }
            *length = (out.len() - before) as u32;
        }
        out.extend_from_slice(remark.as_bytes());
        head.lengths[2] = remark.len() as u32;
        out[start..][..size_of::<Head>()].copy_from_slice(bytemuck::bytes_of(&head));
    }
}
