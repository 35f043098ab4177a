//! The diff, which decides whether two feeds carry the same records for every key.
//!
//! `typed` and `audit` compare the caller's own keys and values. The other modules run a job on files, pipes or
//! topics, in these stages:
//!
//! ```text
//! read ─▶ parse ─▶ cut into rounds ─▶ compare ─▶ collect ─▶ describe ─▶ write
//! └──────────── feeds/ ────────────┘  └──── shards/ ────┘   └── listing/ ──┘
//! ```
//!
//! A *round* is a piece of work that every shard does for its own keys: some records of each feed, the end of a
//! feed, or a timeout. Shards may run ahead of each other, but their rounds are collected in order, so the proof is
//! the first one with any number of threads. `pipeline` decides which stage works next, and `findings/` has the
//! verdict and its evidence. The terms *lag*, *step* and *in step* are defined in [`abreast_core::diff`].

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
pub use findings::entry::{DifferenceEntry, EntryPrinter};
pub use findings::evidence::Evidence;
pub use findings::verdict::{Differences, FieldCount, Verdict};
pub use job::{DiffJob, DiffSide};
pub(crate) use lifecycle::{DiffDetails, DiffRun};
pub use typed::{Diff, Item, Proof, are_equivalent, first_difference};
