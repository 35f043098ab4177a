//! The diff: over the caller's own types in `typed` and `audit`, and over a job's inputs in the rest.
//!
//! ```text
//! read ─▶ parse ─▶ deal in turn ─▶ compare ─▶ judge ─▶ describe ─▶ write
//!            feeds/                     shards/             listing
//! ```
//!
//! Shards may run ahead of each other, but rounds are judged in order, so the proof is the first one whatever the
//! number of threads. `pipeline` decides which stage works next, and `findings/` has the verdict and its evidence.

mod audit;
pub(crate) mod checkpoint;
pub(crate) mod feeds;
pub(crate) mod findings;
mod job;
mod kind_counts;
mod lifecycle;
pub(crate) mod listing;
mod pipeline;
pub(crate) mod plan;
pub(crate) mod settings;
pub(crate) mod shards;
mod typed;

pub use audit::Audit;
pub use findings::evidence::Evidence;
pub use findings::verdict::{Differences, Verdict};
pub use job::{DiffJob, DiffSide};
pub(crate) use lifecycle::{DiffDetails, DiffRun};
pub use typed::{Diff, Item, Proof, are_equivalent, first_difference};
