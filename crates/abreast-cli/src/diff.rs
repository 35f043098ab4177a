//! `abreast diff`

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use abreast::{DiffJob, DiffSide, Differences, Evidence, Mode, Side, Span, Verdict};
use clap::{Arg, ArgMatches, Command, value_parser};

use crate::flags::{self, ForSide, field_values, fields, flag, parsed, path, sided, switch};
use crate::{Failure, Status, comparing, kafka, live, progress, terminal};

const MODES: [(&str, Mode, &str); 3] = [
    ("unordered", Mode::Unordered, "A key's values may come in any order"),
    ("last", Mode::Last, "Only each key's final value matters. Memory follows the number of keys"),
    (
        "align",
        Mode::Aligned,
        "Skip what only one feed has before a key's overlap, or after it. Memory follows the number of keys",
    ),
];

const AFTER_HELP: &str = "\
Flags that name a field or describe an input have --left- and --right- forms, such as --left-key.

Examples:
  Do two feeds carry each company's trades in the same order?
    abreast diff exchange.csv mirror.csv --key company

  Compare some fields only, one of which the feeds name differently:
    abreast diff trades.jsonl ticker.jsonl --key product --compare trade_id,price,size=last_size

  List every difference, allowing prices to be half a percent apart:
    abreast diff exchange.csv backup.csv --key company --all --tolerance price=0.5%

  Does a change log end up as a snapshot says?
    abreast diff changes.jsonl snapshot.csv --key id --last --deleted op=delete --ignore op

  Compare JSON arrays such as [[\"A\",1],[\"A\",2]] by their first element:
    abreast diff feed1.json feed2.json --key 1 --json

  Watch a mirror, and fail if it differs or falls ten seconds behind:
    abreast diff exchange.log mirror.log --key company --follow --max-lag 10s

  Has a mirror every message of a topic, byte for byte?
    abreast diff kafka://east:9092/trades kafka://west:9092/trades --key @key --compare @value

Exit status: 0 equivalent; 1 different; 2 trouble; 3 stopped before a verdict, or nothing overlapped.";

fn comparing_flags() -> Vec<Arg> {
    let key = fields(
        "key",
        "FIELD[,…]",
        "The fields within which order matters [default: all records share one key]",
    );
    let [key, ignore] = [key, fields("ignore", "FIELD[,…]", "Compare all but these")]
        .map(|arg| sided(arg.help_heading(comparing::HEADING)).to_vec());
    let shared =
        comparing::flags("Compare only these; LEFT=RIGHT pairs different names [default: all but the key]");
    [key, ignore, shared].concat()
}

fn order_flags() -> Vec<Arg> {
    let heading = |arg: Arg| arg.help_heading("Order and repeats");
    let id_for =
        flag("id-for", "N", "For how many further records of its feed an id is remembered [default: 100000]");
    let markers = [
        field_values("deleted", "With --last, records with this value delete their key"),
        field_values("barrier", "No record may cross one with this value, such as an end-of-day marker"),
        fields("id", "FIELD", "Drop and count records that repeat this field within their key"),
    ];
    let mut args = Vec::from(MODES.map(|(name, _, help)| heading(switch(name, help).group("mode"))));
    args.extend(markers.into_iter().flat_map(|arg| sided(heading(arg))));
    args.push(heading(id_for.value_parser(value_parser!(u64))));
    args
}

fn output_flags() -> [Arg; 5] {
    let lookahead = "How many records of a key --all looks through to get back in step [default: 1000]";
    [
        switch("all", "Go on after the first difference, and report every one"),
        flag("lookahead", "N", lookahead).value_parser(value_parser!(usize)),
        switch(
            "json",
            "Print the verdict as one line of JSON, after one for each difference that --all finds",
        ),
        path("out", "DIR", "With --all, write every difference here, in a file for each kind; or to kafka://HOST:PORT/PREFIX"),
        flags::report(),
    ]
    .map(|arg| arg.help_heading("Output"))
}

pub fn command() -> Command {
    Command::new("diff")
        .about("Decide in one pass whether two feeds carry the same events in the same order per key")
        .override_usage("abreast diff LEFT RIGHT [--key FIELD] [OPTIONS]")
        .args(flags::locations(
            "One feed: a file, a pipe, a directory, a quoted glob, - for standard input, or kafka://HOST:PORT/TOPIC",
            "The other feed, likewise",
        ))
        .args(flags::side_forms_last([
            comparing_flags(),
            order_flags(),
            output_flags().into(),
            live::flags(parsed::<Span>(flag(
                "max-lag",
                "DURATION",
                "A record of a live feed that is still unanswered after this is a difference",
            ))),
            flags::input_flags(),
            flags::time_flags(),
            kafka::flags(),
            flags::resource_flags().into(),
        ]))
        .after_help(AFTER_HELP)
}

fn side(flags: ForSide<'_>) -> DiffSide {
    let mut side = DiffSide::new(flags.input(), flags.list("key"));
    side.compare = comparing::compared(flags);
    side.id = flags.list("id");
    side.barrier = flags.field_values("barrier");
    side.deleted = flags.field_values("deleted");
    side.time_format = flags.value("time-format");
    side.timezone = flags.value("timezone");
    side.date_order = flags.value("date-order");
    side
}

pub fn job(matches: &ArgMatches) -> Result<DiffJob, Failure> {
    let mut job = DiffJob::new(side(ForSide(matches, Side::Left)), side(ForSide(matches, Side::Right)));
    let rules = &mut job.rules;
    rules.mode =
        MODES.iter().find(|(name, ..)| matches.get_flag(name)).map_or(rules.mode, |&(_, mode, _)| mode);
    rules.all = matches.get_flag("all");
    rules.lookahead = matches.get_one("lookahead").copied().unwrap_or(rules.lookahead);
    rules.id_for = matches.get_one("id-for").copied().unwrap_or(rules.id_for);
    if matches.contains_id("lookahead") && !rules.all && rules.mode != Mode::Aligned {
        return Err(Failure::new("--lookahead is how far --all looks to get back in step; pass that too"));
    }
    if matches.contains_id("id-for") && job.sides.iter().all(|side| side.id.is_empty()) {
        return Err(Failure::new("--id-for needs --id to name the field that tells a repeat"));
    }
    job.ignore = flags::list_in_any_form(matches, "ignore");
    job.numeric = flags::list_in_any_form(matches, "numeric");
    job.tolerances = comparing::tolerances(matches);
    job.exact = matches.get_flag("exact");
    job.out = kafka::out_directory(matches).cloned();
    job.report = matches.get_one("report").cloned();
    job.nulls = flags::nulls(matches);
    job.ignore_case = matches.get_flag("ignore-case");
    (job.live, job.max_lag, job.state) =
        (live::live(matches), matches.get_one("max-lag").copied(), live::state(matches)?);
    job.resources = flags::resources(matches);
    Ok(job)
}

fn print_json(matches: &ArgMatches, job: &DiffJob) -> Result<Verdict, Failure> {
    // A bar would be drawn over the differences.
    let shows_bar = !job.rules.all || !terminal::is_stdout();
    let verdict = progress::watch(&job.resources.progress, shows_bar, |_| {
        kafka::run(matches, job, |job| job.run_to_writer(terminal::JsonOutput::new()))
    })?;
    terminal::print_json(&verdict.to_json()).map(|()| verdict)
}

fn print_for_people(matches: &ArgMatches, job: &DiffJob) -> Result<Verdict, Failure> {
    let (found, failure) = (AtomicUsize::new(0), OnceLock::new());
    let verdict = progress::watch(&job.resources.progress, true, |bar| {
        let print = |difference: &Evidence| {
            if found.fetch_add(1, Relaxed) < Differences::FIRST
                && failure.get().is_none()
                && let Err(unwritable) = bar.suspend(|| terminal::print_text(&difference.describe(job)))
            {
                failure.get_or_init(|| unwritable);
            }
        };
        let verdict = kafka::run(matches, job, |job| job.run_with(print))?;
        // Differences that went to Kafka have not been shown.
        let unshown = verdict.differences.iter().filter(|_| job.out.is_none() && matches.contains_id("out"));
        unshown.flat_map(|differences| &differences.first).for_each(print);
        Ok::<_, Failure>(verdict)
    })?;
    failure.into_inner().map_or(Ok(()), Err)?;
    terminal::print_text(&verdict.describe(job))?;
    terminal::remark(&verdict.notes, &verdict.warnings);
    Ok(verdict)
}

pub fn run(matches: &ArgMatches) -> Result<Status, Failure> {
    let job = job(matches)?;
    live::attend(matches, &job.resources.progress)?;
    let verdict =
        if matches.get_flag("json") { print_json(matches, &job) } else { print_for_people(matches, &job) }?;
    progress::tell_timings(matches, &job.resources.progress);
    Ok(match verdict.proof {
        Some(_) => Status::Found,
        None if verdict.is_equivalent() => Status::Done,
        None => Status::Stopped,
    })
}
