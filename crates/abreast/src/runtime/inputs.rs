//! Settles which partitions a run has.

use std::sync::Arc;

use abreast_core::Sides;

use super::clock_log::Replay;
use super::live::Live;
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
    /// The inputs of a job that reads them once from their start, without the wall clock or a state.
    pub fn list(requests: Sides<SideRequest>) -> Result<Inputs> {
        Self::settle(requests, &Live::default(), None)
    }

    pub(super) fn settle(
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
        Ok(Inputs { partitions: Arc::new(Partitions::new(sides, partitions)?), mode, mapping, replay })
    }
}
