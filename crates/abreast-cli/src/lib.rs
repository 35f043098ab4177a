//! The `abreast` command. It is a library only so that the Python package can run it and share its flags,
//! and nothing here is kept compatible between releases.

mod comparing;
mod config;
mod diff;
mod flags;
pub mod jobs;
mod join;
mod join_sides;
mod kafka;
mod live;
mod metrics;
mod profile;
mod progress;
mod state;
mod summary;
mod terminal;

use std::ffi::OsString;

use abreast::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

/// What the exit status says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    /// The join is done, or the feeds are equivalent.
    Done = 0,
    /// `--fail-on` applies, or the feeds differ.
    Found = 1,
    Trouble = 2,
    /// Stopped before the end of input, or without a verdict.
    Stopped = 3,
}

/// Why a command could not finish.
#[derive(Debug)]
struct Failure {
    status: Status,
    message: String,
}

impl Failure {
    fn new(message: impl Into<String>) -> Self {
        Failure { status: Status::Trouble, message: message.into() }
    }
}

impl From<abreast::Error> for Failure {
    fn from(error: abreast::Error) -> Self {
        match error.kind() {
            ErrorKind::OutputClosed => {
                Failure { status: Status::Stopped, message: "stopped early: the output was closed".into() }
            }
            _ => Failure::new(error.to_string()),
        }
    }
}

fn command() -> Command {
    let completions = Command::new("completions")
        .about("Print a script that completes this command's flags in a shell")
        .arg(Arg::new("SHELL").required(true).value_parser(value_parser!(Shell)))
        .after_help(
            "Example:\n  abreast completions bash > ~/.local/share/bash-completion/completions/abreast",
        );
    Command::new("abreast")
        .version(env!("CARGO_PKG_VERSION"))
        .about(
            "Reconcile two event streams. Every record is accounted for, and a replay gives the same answer.",
        )
        .max_term_width(110)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([join::command(), diff::command(), profile::command(), state::command(), completions])
        .after_help(
            "Examples:\n  \
             abreast profile submissions.csv reviews.csv --key receipt_id --time ts\n  \
             abreast join submissions.csv reviews.csv --key receipt_id --time ts \\\n      \
             --within 10m --cardinality one-to-one --out results\n  \
             abreast diff exchange.csv mirror.csv --key company",
        )
}

fn completions(matches: &ArgMatches) -> Result<Status, Failure> {
    let mut script = Vec::new();
    let shell: Shell = *matches.get_one("SHELL").expect("it is required");
    clap_complete::generate(shell, &mut command(), "abreast", &mut script);
    terminal::print(&script).map(|()| Status::Done)
}

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn run(words: Vec<OsString>) -> u8 {
    let outcome = config::matches(command(), words).and_then(|matches| match matches.subcommand() {
        Some(("join", matches)) => join::run(matches),
        Some(("diff", matches)) => diff::run(matches),
        Some(("profile", matches)) => profile::run(matches),
        Some(("state", matches)) => state::run(matches),
        Some(("completions", matches)) => completions(matches),
        _ => unreachable!("a subcommand is required"),
    });
    let status = outcome.unwrap_or_else(|Failure { status, message }| {
        terminal::tell(&format!("abreast: {message}\n"));
        status
    });
    status as u8
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        super::command().debug_assert();
    }
}
