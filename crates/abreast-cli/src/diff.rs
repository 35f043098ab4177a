//! `abreast diff`

use std::io::Write;

use abreast::{DiffJob, DiffSide, Side};
use clap::{Arg, ArgMatches, Command};

use crate::flags::{self, ForSide, fields, sided, switch};
use crate::{Failure, Status, progress, report, terminal};

const AFTER_HELP: &str = "\
Flags that name a field or describe an input have --left- and --right- forms, such as --left-key.

Examples:
  Do two feeds carry each company's trades in the same order?
    abreast diff exchange.csv mirror.csv --key company

  Compare some fields only, one of which the feeds name differently:
    abreast diff trades.jsonl ticker.jsonl --key product --compare trade_id,price,size=last_size

  Compare JSON arrays such as [[\"A\",1],[\"A\",2]] by their first element:
    abreast diff feed1.json feed2.json --key 1 --json

Exit status: 0 equivalent; 1 different; 2 trouble; 3 stopped before a verdict.";

fn comparing_flags() -> Vec<Arg> {
    let lists = [
        fields(
            "key",
            "FIELD[,…]",
            "The fields within which order matters [default: all records share one key]",
        ),
        fields(
            "compare",
            "FIELD[,…]",
            "Compare only these; LEFT=RIGHT pairs different names [default: all but the key]",
        ),
        fields("ignore", "FIELD[,…]", "Compare all but these"),
        fields(
            "numeric",
            "FIELD[,…]",
            "Compare these by decimal value even when both are text, so 1.10 equals 1.1",
        ),
    ];
    let exact = switch("exact", "Values must have the same type and text");
    lists
        .into_iter()
        .flat_map(|arg| sided(arg.help_heading("Comparing")))
        .chain([exact.help_heading("Comparing")])
        .collect()
}

pub fn command() -> Command {
    let json = switch("json", "Print the verdict as one line of JSON").help_heading("Output");
    Command::new("diff")
        .about("Decide in one pass whether two feeds carry the same events in the same order per key")
        .override_usage("abreast diff LEFT RIGHT [--key FIELD] [OPTIONS]")
        .args(flags::locations(
            "One feed: a file, a pipe, a directory, a quoted glob, or - for standard input",
            "The other feed, likewise",
        ))
        .args(flags::side_forms_last([
            comparing_flags(),
            vec![json],
            flags::input_flags(),
            flags::resource_flags().into(),
        ]))
        .after_help(AFTER_HELP)
}

fn job(matches: &ArgMatches) -> DiffJob {
    let [left, right] = Side::BOTH.map(|side| {
        let flags = ForSide(matches, side);
        let own_name = |pair: &String| {
            pair.split_once('=').map_or(&**pair, |(left, right)| side.order(left, right).0).trim().to_owned()
        };
        let mut job = DiffSide::new(flags.input(), flags.list("key"));
        job.compare = flags.list("compare").iter().map(own_name).collect();
        job
    });
    let in_any_form = |name: &str| {
        ["", "left-", "right-"].map(|side| flags::list(matches, &format!("{side}{name}"))).concat()
    };
    let mut job = DiffJob::new(left, right);
    job.ignore = in_any_form("ignore");
    job.numeric = in_any_form("numeric");
    job.exact = matches.get_flag("exact");
    job.nulls = flags::nulls(matches);
    job.ignore_case = matches.get_flag("ignore-case");
    job.resources = flags::resources(matches);
    job
}

pub fn run(matches: &ArgMatches) -> Result<Status, Failure> {
    let job = job(matches);
    let verdict = progress::watch(&job.resources.progress, true, || job.run())?;
    if matches.get_flag("json") {
        let mut output = terminal::JsonOutput::new();
        output
            .write_all(verdict.to_json().as_bytes())
            .and_then(|()| output.flush())
            .map_err(terminal::unwritable)?;
    } else {
        terminal::print(terminal::escaped(&report::describe(&verdict, &job)).as_bytes())?;
        terminal::remark(&verdict.notes, &verdict.warnings);
    }
    progress::tell_timings(matches, &job.resources.progress);
    Ok(if verdict.is_equivalent() { Status::Done } else { Status::Found })
}
