//! Writes a join's rows as messages for a publisher, each with a key and an id.

use abreast_core::Side;
use abreast_core::reorder::Turn;
use abreast_format::join::RowEncoder;
use abreast_format::message_key;
use abreast_format::typed::record_text;

use crate::join::evaluator::{Evaluator, JoinRow};
use crate::sink::{RowId, frame};

pub(crate) struct MessageWriter {
    last_turn: Turn,
    /// How many rows with the same turn came before the last row. It keeps their ids apart. It does not depend
    /// on the number of shards, because one shard writes all the rows of a turn.
    index_in_turn: u64,
    /// A buffer for the current row's id.
    id: Vec<u8>,
}

impl MessageWriter {
    pub fn new() -> Self {
        MessageWriter { last_turn: Turn::END, index_in_turn: 0, id: Vec::new() }
    }

    /// Appends a row's message to `out`.
    #[inline(never)]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        turn: Turn,
        row: &JoinRow<'_>,
        encoder: &mut RowEncoder,
        evaluator: &mut Evaluator,
    ) {
        self.index_in_turn = if turn == self.last_turn { self.index_in_turn + 1 } else { 0 };
        self.last_turn = turn;
        self.id.clear();
        let mut id = RowId::new(&mut self.id, row.kind.name());
        let key = message_key(evaluator.key_of(row));
        let details = evaluator.details(row);
        for (side, view) in [(Side::Left, row.left), (Side::Right, row.right)] {
            let Some(view) = view else { continue };
            let (source, line) = encoder.position(view);
            id.record(side, source, line, &record_text(view.text()));
        }
        if let Some(group) = details.group {
            id.group(&group.id);
        }
        id.finish(format_args!("{:x}.{}", turn.rank, self.index_in_turn));
        let write_json = |out: &mut Vec<u8>| {
            encoder
                .write_with_details(out, row, details)
                .expect("messages are JSON, and only a format with fixed columns can refuse a row");
        };
        frame(out, (!key.is_empty()).then_some(&key[..]), |out| out.extend_from_slice(&self.id), write_json);
    }
}
