//! Writes a join's rows as messages for a publisher, each with a key and an id.

use abreast_core::join::Row;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides};
use abreast_format::join::{JoinFields, RecordView, RowEncoder};
use abreast_format::message_key;
use abreast_format::typed::record_text;

use crate::sink::{RowId, frame};

pub(crate) struct MessageWriter {
    fields: Sides<JoinFields>,
    last_turn: Turn,
    /// How many rows with the same turn came before the last row. It keeps their ids apart. It does not depend
    /// on the number of shards, because one shard writes all the rows of a turn.
    index_in_turn: u64,
    /// A buffer for the current row's id.
    id: Vec<u8>,
}

impl MessageWriter {
    pub fn new(fields: &Sides<JoinFields>) -> Self {
        MessageWriter { fields: fields.clone(), last_turn: Turn::END, index_in_turn: 0, id: Vec::new() }
    }

    /// Appends a row's message to `out`. `differences_json` has the fields in which a pair disagrees.
    #[inline(never)]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        turn: Turn,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        encoder: &mut RowEncoder,
        differences_json: &str,
    ) {
        self.index_in_turn = if turn == self.last_turn { self.index_in_turn + 1 } else { 0 };
        self.last_turn = turn;
        self.id.clear();
        let mut id = RowId::new(&mut self.id, row.kind.name());
        let mut key = None;
        for (side, view) in [(Side::Left, row.left), (Side::Right, row.right)] {
            let Some(view) = view else { continue };
            let (source, line) = encoder.position(view);
            let record = encoder.record(view);
            id.record(side, source, line, &record_text(record.text));
            key.get_or_insert_with(|| message_key(self.fields[side].key_of(record)));
        }
        id.finish(format_args!("{:x}.{}", turn.rank, self.index_in_turn));
        let write_json = |out: &mut Vec<u8>| {
            encoder
                .write(out, row, differences_json)
                .expect("messages are JSON, and only a format with fixed columns can refuse a row");
        };
        frame(out, key.as_deref(), |out| out.extend_from_slice(&self.id), write_json);
    }
}
