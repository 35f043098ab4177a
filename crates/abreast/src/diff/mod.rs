//! The diff: over the caller's own types here, and over files in [`job`].

mod audit;
pub(crate) mod job;
mod typed;

pub use audit::Audit;
pub use typed::{Diff, Item, Proof, are_equivalent, first_difference};
