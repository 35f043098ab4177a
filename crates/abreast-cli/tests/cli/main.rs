//! The command, run as its users run it.
#![cfg(unix)]

mod diff;
mod docs;
mod errors;
mod inputs;
mod join;
mod output;
mod pipes;
mod shell;
