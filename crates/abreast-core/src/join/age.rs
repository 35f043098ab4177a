//! The order in which a key's candidates count as older or newer.

use std::cmp::Ordering;

use crate::Timestamp;

/// What decides which candidate is oldest or newest: its time, then its number in the order of taking effect.
///
/// An age can only be compared, and tests count the comparisons. Keep the fields private, so that a search
/// through a key's candidates cannot escape that count.
#[derive(Clone, Copy, Debug, Eq)]
pub(super) struct Age {
    time: Timestamp,
    order: u64,
}

impl Age {
    #[inline(always)]
    pub fn new(time: Timestamp, order: u64) -> Self {
        Age { time, order }
    }

    /// Reading the time counts as a comparison.
    #[inline(always)]
    pub fn time(self) -> Timestamp {
        #[cfg(test)]
        crate::work_counter::count();
        self.time
    }
}

impl Ord for Age {
    #[inline(always)]
    fn cmp(&self, other: &Age) -> Ordering {
        #[cfg(test)]
        crate::work_counter::count();
        (self.time, self.order).cmp(&(other.time, other.order))
    }
}

impl PartialOrd for Age {
    #[inline(always)]
    fn partial_cmp(&self, other: &Age) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Age {
    #[inline(always)]
    fn eq(&self, other: &Age) -> bool {
        self.cmp(other).is_eq()
    }
}
