//! What a diff reports to people and to programs: each difference, and the verdict.

pub(crate) mod entry;
pub(crate) mod evidence;
mod hints;
pub(crate) mod text;
pub(crate) mod verdict;
