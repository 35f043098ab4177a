//! Writes a record of any syntax as JSON.

use std::sync::Arc;

use super::parser::unescaped_length;
use super::{write_compact, write_string, write_string_bytes};
use crate::annotated::RecordParts;
use crate::csv::RowReader;
use crate::typed::PackedRow;
use crate::{Layout, Syntax};

/// Writes one partition's records as JSON. A JSON record is kept as written, and a CSV record becomes an
/// object of strings.
#[derive(Clone, Debug)]
pub(crate) struct RecordWriter {
    layout: Arc<Layout>,
    /// The text that comes before each column's value, such as `{"id":` and then `,"name":`.
    openings: Vec<Vec<u8>>,
}

impl RecordWriter {
    pub fn new(layout: &Arc<Layout>) -> Self {
        let opening = |(index, name): (usize, &String)| {
            let mut opening = vec![if index == 0 { b'{' } else { b',' }];
            write_string(&mut opening, name);
            opening.push(b':');
            opening
        };
        let columns = layout.syntax.table().map_or(&[][..], |table| &table.columns);
        RecordWriter {
            layout: Arc::clone(layout),
            openings: columns.iter().enumerate().map(opening).collect(),
        }
    }

    /// Appends one record. `scratch` is a buffer that the caller keeps between calls, to avoid allocations.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, record: &[u8], scratch: &mut Vec<u32>) {
        let record = RecordParts::of(record).own();
        let Syntax::Csv(table) = &self.layout.syntax else {
            return match PackedRow::of(record) {
                Some(row) => row.write_json(out),
                None => write_compact(out, record),
            };
        };
        let is_plain = unescaped_length(record) == record.len();
        let mut rows = RowReader::reuse(std::mem::take(scratch), record, table);
        rows.next_row();
        for (column, opening) in self.openings.iter().enumerate() {
            out.extend_from_slice(opening);
            if is_plain {
                out.push(b'"');
                out.extend_from_slice(rows.field(column).slice(record));
                out.push(b'"');
            } else {
                write_string_bytes(out, &rows.cell(column).text(record));
            }
        }
        out.push(b'}');
        *scratch = rows.into_buffer();
    }
}
