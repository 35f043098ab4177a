//! The records and the rows of a pushed join, as its chain takes and gives them.

use abreast_core::join::Incoming;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides};
use abreast_format::join::{Numbered, NumberedRow, RecordView, RowExtras, RowLabels, StoredJoinRecord};
use abreast_format::{Identity, KeyHasher, identity_of};
use serde::{Deserialize, Serialize};

use crate::join::evaluator::{Evaluator, JoinRow, RowOutput};
use crate::join::shards::machine::ChainedRecord;

/// A record that is ahead of the clock.
#[derive(Serialize, Deserialize)]
pub(super) struct PushedRecord {
    pub line: u64,
    /// The number of the layout that the record was parsed with. The chain takes it for the record's partition.
    pub layout: u32,
    /// Empty unless the record's fields are read again.
    #[serde(with = "serde_bytes")]
    pub text: Box<[u8]>,
    #[serde(with = "serde_bytes")]
    pub key: Box<[u8]>,
    /// Empty if the record has no id.
    #[serde(with = "serde_bytes")]
    pub id: Box<[u8]>,
}

/// A record that is about to take effect.
pub(super) struct ArrivingRecord<'a> {
    record: StoredJoinRecord<'a>,
    identity: Option<(u32, Identity)>,
}

impl PushedRecord {
    pub fn arriving(&self, hasher: &KeyHasher) -> ArrivingRecord<'_> {
        ArrivingRecord {
            record: StoredJoinRecord {
                partition: self.layout,
                line: self.line,
                text: &self.text,
                key: &self.key,
            },
            identity: (!self.id.is_empty()).then(|| identity_of(&self.key, &self.id, hasher)),
        }
    }
}

impl Incoming<ChainedRecord> for ArrivingRecord<'_> {
    fn view(&self) -> RecordView<'_> {
        Incoming::<ChainedRecord>::view(&self.record)
    }

    fn has_key_of(&self, held: &ChainedRecord) -> bool {
        self.record.has_key_of(held)
    }

    fn identity(&mut self) -> Option<(u32, Identity)> {
        self.identity.take()
    }

    fn hold<T>(self, put: impl FnOnce(ChainedRecord) -> T) -> T {
        self.record.hold(put)
    }
}

/// Takes each row of a pushed join.
pub type RowCallback<'a> = dyn FnMut(NumberedRow<'_>, &RowLabels<'_>) + 'a;

/// Hands rows to the caller, with each record named by its line.
pub(super) struct CallerOutput<'a, 'b> {
    pub on_row: &'a mut RowCallback<'b>,
    pub extras: &'a RowExtras,
}

impl RowOutput for CallerOutput<'_, '_> {
    fn write(&mut self, _: Turn, row: &JoinRow<'_>, evaluator: &mut Evaluator) {
        let views = Sides::new(row.left, row.right);
        let numbered =
            |side: Side| Some(Numbered { partition: side as u32, line: views[side]?.line(), text: &[] });
        let details = evaluator.details(row);
        (self.on_row)(
            NumberedRow::new(row, Sides::from_fn(numbered), details),
            &RowLabels::of(row, details, self.extras),
        );
    }
}
