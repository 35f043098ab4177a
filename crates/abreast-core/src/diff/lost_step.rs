//! Measures the run of dropped or inserted records that has put a key out of step by more than the lookahead.
//!
//! After such a run, every record of one side stands the same distance from its equal on the other side. So the hash
//! of one record of each side is remembered as a *landmark*, until the other side shows that record. That takes
//! constant memory, however long the run is.

use serde::{Deserialize, Serialize};

use crate::{Side, Sides};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Landmark {
    hash: u64,
    /// How many records of its side had been consumed before it.
    index: u64,
}

/// What is known about a key since it failed to get back in step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LostStep {
    /// How many records of each side have been consumed since then.
    consumed: Sides<u64>,
    landmarks: Sides<Option<Landmark>>,
    /// How far the left side's last landmark, or the record equal to the right's, came after its counterpart.
    offset: Option<i64>,
}

impl LostStep {
    pub fn add_pair(&mut self) {
        for side in Side::BOTH {
            self.consumed[side] += 1;
        }
    }

    /// Counts a record that had no equal in its own place. If it is the other side's landmark, returns by how many
    /// records the sides have shifted against each other since the last landmark.
    pub fn add_unpaired(&mut self, side: Side, hash: u64, lookahead: usize) -> Option<u64> {
        let index = self.consumed[side];
        self.consumed[side] += 1;
        // An equal record that is this near is a value that repeats, or else the search would have found it.
        let is_far = |landmark: &Landmark| landmark.index.abs_diff(index) > lookahead as u64;
        let Some(landmark) = self.landmarks[side.other()].filter(|each| each.hash == hash && is_far(each))
        else {
            self.landmarks[side].get_or_insert(Landmark { hash, index });
            return None;
        };
        let (left, right) = side.order(index, landmark.index);
        let offset = left as i64 - right as i64;
        self.landmarks = Sides::default();
        Some(offset.abs_diff(self.offset.replace(offset).unwrap_or(0)))
    }

    /// The longest that the run can have been, if no landmark has shown its length.
    pub fn bound_if_unmeasured(&self) -> Option<u64> {
        self.offset.is_none().then(|| self.consumed[Side::Left].max(self.consumed[Side::Right]))
    }
}
