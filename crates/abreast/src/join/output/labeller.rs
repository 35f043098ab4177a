//! Gives a join's rows their keys and ids, for a publisher.

use abreast_core::join::Row;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides};
use abreast_format::join::{Encoder, Fields, View};
use abreast_format::message_key;

use crate::sink::{RowId, frame};

pub(crate) struct Labeller {
    fields: Sides<Fields>,
    /// The turn of the last row, and how many rows had it before. One record's rows are all one shard's.
    last: (Turn, u64),
    id: Vec<u8>,
}

impl Labeller {
    pub fn new(fields: &Sides<Fields>) -> Self {
        Labeller { fields: fields.clone(), last: (Turn::END, 0), id: Vec::new() }
    }

    #[inline(never)]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        (turn, row): (Turn, &Row<View<'_>, View<'_>>),
        encoder: &mut Encoder,
        fields: &str,
    ) {
        self.last = (turn, if self.last.0 == turn { self.last.1 + 1 } else { 0 });
        self.id.clear();
        let (mut id, mut key) = (RowId::new(&mut self.id, row.kind.name()), None);
        for (side, view) in
            Side::BOTH.into_iter().zip([row.left, row.right]).filter_map(|(side, view)| Some((side, view?)))
        {
            let ((source, line), record) = (encoder.position(view), encoder.record(view));
            id.record(side, source, line, record.text);
            key.get_or_insert_with(|| message_key(self.fields[side].key_of(record)));
        }
        id.finish(format_args!("{:x}.{}", turn.rank, self.last.1));
        let json = |out: &mut Vec<u8>| encoder.write(out, row, fields).expect("JSON has no columns to lack");
        frame(out, key.as_deref(), |out| out.extend_from_slice(&self.id), json);
    }
}
