//! `abreast._native`, on which the Python package is built. Its stub, `_native.pyi`, lists what it has.
//!
//! Records go into the engine as JSON Lines. Rows come back with only the lines of their records, which are
//! then picked from the caller's own data. So a value keeps its type, and every rule has one implementation.

mod caller;
mod columns;
mod equivalence;
mod errors;
mod fields;
mod gather;
mod jobs;
mod json;
mod outcome;
mod pushed;
mod rows;
mod sources;
mod spark;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs a command line, and gives the exit status.
#[pyfunction]
fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| abreast_cli::run(words))
}

#[pyfunction]
fn flags(command: &str) -> Vec<String> {
    abreast_cli::jobs::flags(command)
}

// `equivalence` relies on the GIL.
#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::columns::Columns;
    #[pymodule_export]
    use super::equivalence::are_equivalent;
    #[pymodule_export]
    use super::gather::Picks;
    #[pymodule_export]
    use super::jobs::{check, diff, join, profile};
    #[pymodule_export]
    use super::json::to_json;
    #[pymodule_export]
    use super::pushed::{Diff, Join};
    #[pymodule_export]
    use super::spark::{Labeller, SortedDiff, SortedJoin, add_up};
    #[pymodule_export]
    use super::{flags, run_command};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
