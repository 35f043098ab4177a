//! What a join tells people besides its rows: the summary, its warnings, the report's details and a key's story.

pub(crate) mod observer;
pub(crate) mod story;
pub(crate) mod summary;
pub(crate) mod warnings;
pub(crate) mod witness;
