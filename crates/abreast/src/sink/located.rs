//! A record together with its location, as differences, reports and `abreast state` show it.

use serde::{Deserialize, Serialize};

/// A record, and where in the input it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Located {
    /// The file, or the partition of a topic, that the record is in.
    pub source: String,
    /// The physical line on which the record starts. In a topic, it is the record's offset.
    pub line: u64,
    /// The record as JSON. A JSON record is as it came, and a CSV record becomes an object of strings.
    pub record: String,
}
