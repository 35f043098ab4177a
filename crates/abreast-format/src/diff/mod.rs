//! The diff's records on their way in, and while they wait.

mod arriving;
mod batch;
mod digest;
mod held;
mod key;

pub use arriving::{Arriving, HAND, Hand};
pub use batch::{Batch, Entry};
pub use digest::Fields;
pub use held::{Comparer, Held};
pub use key::Key;
