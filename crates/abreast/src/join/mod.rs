//! The join: over the caller's own types here, and over files in [`job`].

mod collections;
pub(crate) mod job;
pub(crate) mod typed;

pub use collections::{Joined, join};
pub use typed::{Event, Join};
