//! A record as a difference, a report or a listing of a state shows it.

use serde::{Deserialize, Serialize};

/// A record, and where it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Located {
    /// The file or the topic's partition that it is in.
    pub source: String,
    /// The physical line on which it starts; in a topic, its offset.
    pub line: u64,
    /// The record as JSON: as it came, or for CSV an object of strings.
    pub record: String,
}
