//! The looks that a join takes at its inputs before it streams them.

pub(crate) mod probe;
pub(crate) mod survey;
