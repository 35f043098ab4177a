//! The command, run as its users run it.
#![cfg(unix)]

mod comparing;
mod diff;
mod diff_modes;
mod docs;
mod errors;
mod explain;
mod forms;
mod inputs;
mod join;
mod limits;
mod output;
mod pipes;
mod profile;
mod report;
mod shell;
