//! Shows what a state holds, for `abreast state`. Nothing here takes a lock or changes a file.

mod checkpoint;
mod overview;
mod tasks;

pub use checkpoint::{Checkpoint, OpenRecord};
pub use tasks::Tasks;
