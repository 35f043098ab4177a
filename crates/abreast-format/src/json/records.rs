//! Writes a record of any syntax as JSON.

use std::sync::Arc;

use super::parser::plain_length;
use super::{write_compact, write_string, write_string_bytes};
use crate::csv::Rows;
use crate::{Layout, Syntax};

/// Writes one partition's records: JSON as it came, and CSV as an object of strings.
#[derive(Clone, Debug)]
pub(crate) struct RecordWriter {
    layout: Arc<Layout>,
    /// What comes before each column's value: `{"id":` and then `,"name":`.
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

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, record: &[u8], scratch: &mut Vec<u32>) {
        let Syntax::Csv(table) = &self.layout.syntax else { return write_compact(out, record) };
        let is_plain = plain_length(record) == record.len();
        let mut rows = Rows::reuse(std::mem::take(scratch), record, table);
        rows.next_row();
        for (column, opening) in self.openings.iter().enumerate() {
            out.extend_from_slice(opening);
            if is_plain {
                out.push(b'"');
                out.extend_from_slice(rows.field(column).of(record));
                out.push(b'"');
            } else {
                write_string_bytes(out, &rows.cell(column).text(record));
            }
        }
        out.push(b'}');
        *scratch = rows.into_memory();
    }
}
