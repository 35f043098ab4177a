//! The diff's records, and what makes two of them equal.

mod batch;
mod compare;
mod digest;

pub use batch::{Arriving, Batch, Entry, Held, Key};
pub use compare::{Comparison, FieldDifference, Record, Values};
pub use digest::Fields;
