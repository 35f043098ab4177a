//! The command, run as its users run it.
#![cfg(unix)]

mod at_end_keep;
mod comparing;
mod config;
mod crashes;
mod diff;
mod diff_modes;
mod docs;
mod documents;
mod errors;
mod explain;
mod exports;
mod expressions;
mod file_variants;
mod following;
mod idle;
mod inputs;
mod join;
mod limits;
mod max_lag;
mod metrics;
mod money;
mod numbers;
mod output;
mod pipes;
mod profile;
mod report;
mod rotation;
mod rules;
mod running;
mod s3;
mod shell;
mod state;
mod times;
