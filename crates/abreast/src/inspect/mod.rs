//! A look into a state, as `abreast state` gives it. It takes no lock, and changes nothing.

mod checkpoint;
mod overview;
mod tasks;

pub use checkpoint::{Checkpoint, OpenRecord};
pub use tasks::Tasks;
