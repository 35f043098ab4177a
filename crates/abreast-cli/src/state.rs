//! `abreast state`: prints what a state's last checkpoint holds.

use std::io::{self, Write};
use std::path::PathBuf;

use abreast::{Checkpoint, Error, OpenRecord, Tally, escaped};
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};

use crate::flags::switch;
use crate::{ExitStatus, Failure, kafka, summary, terminal};

const AFTER_HELP: &str = "\
It reads the last checkpoint, and may do so while a run is using the state. For a group it adds up the tasks.

Examples:
  What will tomorrow's run start with?
    abreast state carried --json | jq -c 'select(.kind == \"open\") | .record'

Exit status: 0 done; 2 trouble.";

/// Records are printed in chunks of about this size, so that a large state need not fit in memory as text.
const CHUNK_BYTES: usize = 64 << 10;

pub fn command() -> Command {
    let directory = Arg::new("DIR").help("What a join or a diff was given as --state").required(true);
    Command::new("state")
        .about("Show a state's settings, positions and ledger, and list its open records")
        .arg(directory.value_parser(value_parser!(PathBuf)).value_hint(ValueHint::DirPath))
        .arg(switch("json", "Print one line of JSON for the state, then one for each record"))
        .after_help(AFTER_HELP)
}

pub fn run(matches: &ArgMatches) -> Result<ExitStatus, Failure> {
    let path = matches.get_one::<PathBuf>("DIR").expect("the parser requires DIR");
    let is_json = matches.get_flag("json");
    if let Some(status) = kafka::show_shared_state(path, is_json)? {
        return Ok(status);
    }
    let checkpoint = Checkpoint::open(path)?;
    let overview = if is_json { checkpoint.to_json() } else { checkpoint.describe() };
    let tally = checkpoint.tally().cloned();
    show(overview, tally.as_ref(), checkpoint.into_records(), is_json)
}

/// Prints a state's overview and then its open records. As text, a join's totals come between the two.
pub fn show(
    overview: String,
    tally: Option<&Tally>,
    records: impl Iterator<Item = Result<OpenRecord, Error>>,
    is_json: bool,
) -> Result<ExitStatus, Failure> {
    let mut text = overview;
    if !is_json && let Some(tally) = tally {
        text += &format!("\n{}", summary::describe(tally, &[], None));
    }
    // The heading goes before the first record, so a state without records has none.
    let mut heading = (!is_json).then_some("\nThe records that it holds:\n");
    let mut records = records.peekable();
    let format_record = if is_json { OpenRecord::to_json } else { OpenRecord::describe };
    let mut output = terminal::JsonOutput::new();
    loop {
        while text.len() < CHUNK_BYTES
            && let Some(record) = records.next()
        {
            text += heading.take().unwrap_or_default();
            text += &format_record(&record?);
        }
        let chunk = std::mem::take(&mut text);
        let chunk = if is_json { chunk } else { escaped(&chunk) };
        match output.write_all(chunk.as_bytes()).and_then(|()| output.flush()) {
            Ok(()) if records.peek().is_some() => {}
            Ok(()) => return Ok(ExitStatus::Done),
            // A reader such as `head` may stop early, which is not an error.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitStatus::Done),
            Err(cause) => return Err(terminal::output_failure(cause)),
        }
    }
}
