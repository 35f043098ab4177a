//! The join: over the caller's own types in [`typed`], and over a job's inputs in the rest.
//!
//! ```text
//! read ─▶ parse ─▶ stamp ─▶ sort ─▶ hold ─▶ merge ─▶ match ─▶ collate ─▶ write
//!              feed/                ahead/     shards/           output/
//! ```
//!
//! Each row carries its turn, and rows are written in order of turns. So the output does not depend on how the work
//! was split among threads. `prepare/` looks at the inputs before the stages start, `pipeline` decides which stage
//! works next, and `findings/` has what the join tells people besides its rows.

mod ahead;
pub(crate) mod checkpoint;
mod collections;
mod feed;
pub(crate) mod findings;
mod job;
mod lifecycle;
pub(crate) mod output;
mod pipeline;
pub(crate) mod plan;
pub(crate) mod prepare;
mod settings;
mod shards;
pub(crate) mod typed;

pub use collections::{Joined, join};
pub use findings::summary::Summary;
pub use job::{JoinJob, JoinSide};
pub use typed::{Event, Join};
