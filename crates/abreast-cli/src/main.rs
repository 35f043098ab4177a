//! The `abreast` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(abreast_cli::run(std::env::args_os().collect()))
}
