//! The diff's records, and what makes two of them equal.

mod batch;
mod compare;
mod digest;
mod key;
mod record;

pub use batch::{Batch, Entry};
pub use compare::{Comparison, FieldDifference, Record, Values};
pub use digest::Fields;
pub use key::Key;
pub use record::{Arriving, HAND, Hand, Held};
