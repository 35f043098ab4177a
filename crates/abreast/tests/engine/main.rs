//! The library, held against naive models and known stories.

mod cases;
mod diff_files;
mod diff_model;
mod diff_typed;
mod join_files;
mod join_model;
mod join_story;
mod join_typed;
mod memory;
