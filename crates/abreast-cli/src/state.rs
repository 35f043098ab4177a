//! `abreast state`

use std::io::{self, Write};
use std::path::PathBuf;

use abreast::{Checkpoint, Error, OpenRecord, Tally, escaped};
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};

use crate::flags::switch;
use crate::{Failure, Status, kafka, summary, terminal};

const AFTER_HELP: &str = "\
It reads the last checkpoint, and may do so while a run is using the state. For a group it adds up the tasks.

Examples:
  What will tomorrow's run start with?
    abreast state carried --json | jq -c 'select(.kind == \"open\") | .record'

Exit status: 0 done; 2 trouble.";

/// How much is gathered before it is printed.
const CHUNK_BYTES: usize = 64 << 10;

pub fn command() -> Command {
    let directory = Arg::new("DIR").help("What a join or a diff was given as --state").required(true);
    Command::new("state")
        .about("Show a state's settings, positions and ledger, and list its open records")
        .arg(directory.value_parser(value_parser!(PathBuf)).value_hint(ValueHint::DirPath))
        .arg(switch("json", "Print one line of JSON for the state, then one for each record"))
        .after_help(AFTER_HELP)
}

pub fn run(matches: &ArgMatches) -> Result<Status, Failure> {
    let (path, is_json) =
        (matches.get_one::<PathBuf>("DIR").expect("it is required"), matches.get_flag("json"));
    if let Some(status) = kafka::show_shared_state(path, is_json)? {
        return Ok(status);
    }
    let checkpoint = Checkpoint::open(path)?;
    let (overview, tally) =
        (if is_json { checkpoint.to_json() } else { checkpoint.describe() }, checkpoint.tally().cloned());
    show(overview, tally.as_ref(), checkpoint.into_records(), is_json)
}

pub fn show(
    overview: String,
    tally: Option<&Tally>,
    records: impl Iterator<Item = Result<OpenRecord, Error>>,
    is_json: bool,
) -> Result<Status, Failure> {
    let (mut text, mut heading, show): (_, _, fn(&OpenRecord) -> String) = if is_json {
        (overview, "", OpenRecord::to_json)
    } else {
        let totals = tally.map(|tally| format!("\n{}", summary::describe(tally, None)));
        (overview + &totals.unwrap_or_default(), "\nThe records that it holds:\n", OpenRecord::describe)
    };
    let (mut records, mut output) = (records.peekable(), terminal::JsonOutput::new());
    loop {
        while text.len() < CHUNK_BYTES
            && let Some(record) = records.next()
        {
            text += std::mem::take(&mut heading);
            text += &show(&record?);
        }
        let chunk = if is_json { std::mem::take(&mut text) } else { escaped(&std::mem::take(&mut text)) };
        match output.write_all(chunk.as_bytes()).and_then(|()| output.flush()) {
            Ok(()) if records.peek().is_some() => {}
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                return Err(terminal::unwritable(cause));
            }
            _ => return Ok(Status::Done),
        }
    }
}
