//! In-memory implementations of the traits in `abreast::connect`, so that jobs on topics run without a broker.

mod output;
mod topic;

pub use output::{Atomicity, FakeOutput, Fault, FaultEffect, PublishedRow, Step};
pub use topic::FakeTopic;
