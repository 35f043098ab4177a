//! Works out which partitions a run has, and in which order.

use std::sync::Arc;

use abreast_core::Sides;

use super::live::Live;
use super::replay::Replay;
use crate::base::error::Result;
use crate::source::{Partitions, RunMode, SideInput, SideRequest};
use crate::state::{PartitionMapping, Recovery, Store};

/// A run's partitions, and what it knows about them from an earlier run.
pub(crate) struct Inputs {
    pub partitions: Arc<Partitions>,
    pub mode: RunMode,
    pub mapping: PartitionMapping,
    pub replay: Replay,
}

impl Inputs {
    /// Lists the inputs of a job that is not live and has no state, and so reads them from their start.
    pub fn list(requests: Sides<SideRequest>) -> Result<Inputs> {
        Self::resolve(requests, &Live::default(), None)
    }

    /// Lists the inputs, and matches them with any clock log to replay or checkpoint to go on from.
    pub(super) fn resolve(
        requests: Sides<SideRequest>,
        live: &Live,
        store: Option<&mut Store>,
    ) -> Result<Inputs> {
        let mode = RunMode {
            is_following: live.follow,
            keeps_state: store.is_some(),
            has_checkpoint: store.as_ref().is_some_and(|store| store.recovery() != Recovery::Fresh),
        };
        let sides = SideInput::for_both(requests)?;
        let mut listed = Vec::new();
        for side in sides.iter() {
            listed.extend(side.list(mode)?);
        }
        let replay = match &live.replay_clock {
            Some(path) => Replay::read(path, &mut listed)?,
            None => Replay::default(),
        };
        let (partitions, mapping) = match store {
            Some(store) => store.match_inputs(&sides, listed)?,
            None => (listed, PartitionMapping::default()),
        };
        let partitions = Arc::new(Partitions::new(sides, partitions)?);
        Ok(Inputs { partitions, mode, mapping, replay })
    }
}
