//! What a join reads before its stages start: the start of each file, and sometimes whole files.

pub(crate) mod probe;
pub(crate) mod survey;
