//! What a running job reports of itself, as typed figures. The metrics are drawn from them.

use abreast_core::diff::Reason;
use abreast_core::join::Tally;
use abreast_core::{Side, Sides, Timestamp};

#[derive(Clone, Debug)]
pub(crate) enum Status {
    Join(Box<JoinStatus>),
    Diff(DiffStatus),
}

#[derive(Clone, Debug)]
pub(crate) struct JoinStatus {
    pub tally: Tally,
    /// The memory of the open records and the remembered ids.
    pub open_bytes: usize,
    /// The memory of the records that are ahead of the clock.
    pub ahead_bytes: usize,
    pub clock: Timestamp,
    /// The partitions that have not ended, furthest behind first.
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Clone, Debug)]
pub(crate) struct PartitionStatus {
    pub side: Side,
    pub name: String,
    pub watermark: Timestamp,
    pub is_idle: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DiffStatus {
    pub read: Sides<u64>,
    /// How many records wait for their counterparts.
    pub open: Sides<u64>,
    /// The memory of those records and of the remembered ids.
    pub open_bytes: usize,
    /// How many differences of each kind this process has found.
    pub differences: Vec<(Reason, u64)>,
}
