//! The flags and the set-up for running live and from a state, which `join` and `diff` share.

use std::path::PathBuf;

use abreast::{AtEnd, Live, Progress, Span, State};
use clap::{Arg, ArgMatches};

use crate::flags::{flag, one_of, parsed, path, switch};
use crate::{Failure, metrics};

/// `timer` is the command's own flag that goes by the wall clock.
pub fn flags(timer: Arg) -> Vec<Arg> {
    let at_end = flag(
        "at-end",
        "WHAT",
        "Whether the end of input makes all due, or leaves the rest to a next run [default: expire]",
    );
    let live = [
        switch("follow", "Tail the files and topics, and pick up new partitions, until SIGINT or SIGTERM"),
        timer,
        path("clock-log", "FILE", "Write here every decision that depended on the wall clock"),
        path("replay-clock", "FILE", "Repeat such decisions, so that a backfill gives the live run's result"),
        flag(
            "metrics",
            "[HOST:]PORT",
            "Serve /metrics for Prometheus, and /health; a bare port is on loopback",
        ),
    ];
    let durable = [
        path(
            "state",
            "DIR",
            "Keep checkpoints here, or in s3://BUCKET/PREFIX; the same command resumes from the last",
        ),
        parsed::<Span>(flag(
            "checkpoint-every",
            "DURATION",
            "The time from one checkpoint to the next [default: 10s]",
        )),
        one_of::<AtEnd>(at_end, ["expire", "keep"]),
    ];
    live.map(|arg| arg.help_heading("Live"))
        .into_iter()
        .chain(durable.map(|arg| arg.help_heading("State")))
        .collect()
}

pub fn live(matches: &ArgMatches) -> Live {
    let mut live = Live::default();
    live.follow = matches.get_flag("follow");
    live.clock_log = matches.get_one("clock-log").cloned();
    live.replay_clock = matches.get_one("replay-clock").cloned();
    live
}

pub fn state(matches: &ArgMatches) -> Result<Option<State>, Failure> {
    let (every, at_end) = (matches.get_one("checkpoint-every").copied(), matches.get_one("at-end").copied());
    let Some(mut state) = matches.get_one::<PathBuf>("state").map(State::new) else {
        return match (every, at_end) {
            (_, Some(AtEnd::Keep)) => {
                Err(Failure::new("--at-end keep needs --state DIR, to keep the open records in"))
            }
            (Some(_), _) => {
                Err(Failure::new("--checkpoint-every needs --state DIR, to keep the checkpoints in"))
            }
            _ => Ok(None),
        };
    };
    state.checkpoint_every = every.unwrap_or(state.checkpoint_every);
    state.at_end = at_end.unwrap_or(state.at_end);
    Ok(Some(state))
}

/// Lets signals stop the job, and serves its metrics if they are wanted.
pub fn attend(matches: &ArgMatches, progress: &Progress) -> Result<(), Failure> {
    stop_on_signals(progress.clone())
        .map_err(|cause| Failure::new(format!("cannot listen for signals: {cause}")))?;
    matches.get_one::<String>("metrics").map_or(Ok(()), |address| metrics::serve(address, progress))
}

/// A signal that comes well after the first ends the process at once, for when nothing reads the output.
/// One that comes with it does not: a shell and a supervisor may both pass the same one on.
#[cfg(unix)]
fn stop_on_signals(progress: Progress) -> std::io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let (mut signals, mut first) = (signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?, None);
    let listen = move || {
        for signal in signals.forever() {
            progress.stop();
            if first.get_or_insert_with(std::time::Instant::now).elapsed().as_secs() >= 1 {
                drop(signal_hook::low_level::emulate_default_handler(signal));
            }
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}

#[cfg(not(unix))]
fn stop_on_signals(_: Progress) -> std::io::Result<()> {
    Ok(())
}
