//! What a diff tells people and programs: each difference, and the verdict.

pub(crate) mod evidence;
pub(crate) mod text;
pub(crate) mod verdict;
