//! The command, run as its users run it.
#![cfg(unix)]

mod diff;
mod docs;
mod errors;
mod forms;
mod inputs;
mod join;
mod limits;
mod output;
mod pipes;
mod shell;
