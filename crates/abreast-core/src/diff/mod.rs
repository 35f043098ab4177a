//! The diff: records come from either feed in any order, and differences come out.

mod lanes;
mod machine;
mod queues;
mod record;

pub use machine::{Difference, Machine, Outcome, STEPS, side_of, steps_of};
pub use record::{Incoming, IncomingKey};
