//! The public types that hold what a profile found.

use abreast_core::join::{Cardinality, Rules, Window};
use abreast_core::{Sides, Span, Timestamp};

use super::target::Target;
use crate::base::distribution::Distribution;
use crate::base::resources::ByteSize;
use crate::base::top_counter::Ranking;

/// What a profile found. Its texts may quote the data. `Display` gives the text that `abreast profile` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The job's horizon.
    pub horizon: Span,
    /// The job's target.
    pub target: Target,
    /// If not all keys fitted in memory, the share that did. Counts of pairs, keys and ids are then estimates.
    pub sampled: Option<f64>,
    /// The measurements of each side.
    pub sides: Sides<SideProfile>,
    /// The delays of all pairs within the horizon.
    pub delay: Distribution,
    /// The narrowest cardinality that fits every key, however far apart its records are.
    pub cardinality: Cardinality,
    /// The keys that both sides have, counted by cardinality. For example, a key with one left and three rights counts
    /// as one-to-many.
    pub keys: Vec<(Cardinality, u64)>,
    /// The keys with the most records.
    pub heaviest_keys: Ranking,
    /// Signs that more records belong together than a join would pair.
    pub near_misses: Vec<NearMiss>,
    /// What a join would give under each of a range of windows, with the recommended cardinality.
    pub windows: Vec<TradeOff>,
    /// The settings that meet the target, or `None` if there are no pairs.
    pub recommended: Option<Recommendation>,
    /// Signs that the job is not set up as intended.
    pub warnings: Vec<String>,
    /// What was unusual about how the inputs are written, and whether they were sampled.
    pub notes: Vec<String>,
}

/// The measurements of one side. `read` is the sum of the six counts that follow it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SideProfile {
    /// How many records were read.
    pub read: u64,
    /// The records that are in at least one pair, or that repeat an id on their key.
    pub paired: u64,
    /// The records that are in no pair, although the other side's data covers their whole horizon.
    pub unmatched: u64,
    /// The records that are in no pair, but whose counterpart may lie outside the data. For a left, the right side ends
    /// within its horizon. For a right, the left side begins within its horizon.
    pub unjudged: u64,
    /// The records that are in no pair, because the other side has their key only further away than the horizon.
    pub beyond_horizon: u64,
    /// The records that failed the side's `where`.
    pub filtered: u64,
    /// The records that are unreadable, or have no key or no usable time.
    pub rejected: u64,
    /// The earliest and the latest time that is not wild.
    pub range: Option<(Timestamp, Timestamp)>,
    /// How far each record is behind its partition's high mark. Wild times are left out.
    pub disorder: Distribution,
    /// How many times are wild: over 30 days away from those around them.
    pub wild_count: u64,
    /// The first ten wild times.
    pub wild: Vec<WildTime>,
    /// The repeated ids, if the side has ids.
    pub ids: Option<RepeatedIds>,
}

impl SideProfile {
    /// The six counts that add up to `read`, each with its name.
    pub fn places(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("paired", self.paired),
            ("unmatched", self.unmatched),
            ("unjudged", self.unjudged),
            ("beyond_horizon", self.beyond_horizon),
            ("filtered", self.filtered),
            ("rejected", self.rejected),
        ]
        .into_iter()
    }
}

/// A time that is far from those around it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WildTime {
    /// The file that the record is in.
    pub source: String,
    /// The physical line on which the record starts.
    pub line: u64,
    /// The record's time.
    pub time: Timestamp,
}

/// The ids that one side has more than once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepeatedIds {
    /// How many ids are repeated.
    pub ids: u64,
    /// How many records have one of those ids, not counting the first record with each.
    pub copies: u64,
    /// How many of the repeated ids are on records whose texts differ.
    pub with_different_content: u64,
    /// Up to five of the ids whose records differ.
    pub examples: Vec<String>,
}

/// A sign that records belong together although a join would not pair them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NearMiss {
    /// `case`, `leading-zeros`, `trailing-zero`, `time-zone` or `swapped`.
    pub kind: &'static str,
    /// How many pairs are affected.
    pub pairs: u64,
    /// What was seen, and the likely fix.
    pub description: String,
}

/// What a join would give under one window.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TradeOff {
    /// The window.
    pub within: Window,
    /// The share of the pairs, from 0 to 1, whose delay is within the window.
    pub caught: f64,
    /// How many pairs are outside the window.
    pub lost: u64,
    /// How many matched rows the join would write.
    pub matched: u64,
    /// How many pending rows the join would write.
    pub pending: u64,
    /// How many orphaned rows the join would write.
    pub orphaned: u64,
    /// About the most records that the join would hold at once.
    pub peak_open: u64,
    /// About the most memory that the join would use, with the profile's threads and without spilling.
    pub memory: ByteSize,
}

/// The settings that meet the target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recommendation {
    /// The rules for a [`JoinJob`](crate::JoinJob) of the same sides.
    pub rules: Rules,
    /// The command line that runs that join, quoted for a POSIX shell.
    pub command: String,
}
