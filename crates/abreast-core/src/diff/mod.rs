//! The diff: records come from either feed in any order, and differences come out.
//!
//! [`Machine`] finds the first proof that two feeds differ in order, and does nothing else, as fast as
//! that can be done. [`Auditor`] follows any [`DiffRules`]. Where it can, it leaves to a machine the
//! keys that are in step.
//! In both, keys never affect each other, so several can share the keys between them.

mod auditor;
mod bags;
mod book;
mod keys;
mod lanes;
mod machine;
mod overlap;
mod owned;
mod queues;
mod record;
mod resync;
mod rules;
mod runs;
mod saved;
mod sequence;
mod strays;

pub use auditor::{Arrival, Auditor, LagChanges, Mark};
pub use book::{Aside, Difference, Doubts, Entered, Finding};
pub use machine::{Machine, Outcome, STEPS, bits, side_of, steps_of};
pub use owned::KeptKey;
pub use record::{Fingerprint, Incoming, IncomingKey, Record, Values};
pub use rules::{DiffRules, Mode, Reason};
pub use saved::{SavedKey, SavedQueued};
