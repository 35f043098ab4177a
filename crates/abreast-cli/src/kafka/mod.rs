//! The flags for Kafka. They are there in every build, so that one without it can say what it lacks.

#[cfg(not(feature = "kafka"))]
mod absent;
#[cfg(feature = "kafka")]
mod present;

use std::path::PathBuf;

use abreast::Side;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};

use crate::Failure;
use crate::flags::{flag, sided};
#[cfg(not(feature = "kafka"))]
pub use absent::*;
#[cfg(feature = "kafka")]
pub use present::*;

pub const HEADING: &str = "Kafka";

const OF_SOURCES: [&str; 3] = ["from", "until", "schema-registry"];

fn properties(name: &'static str, help: &'static str) -> Arg {
    flag(name, "NAME=VALUE", help).action(ArgAction::Append)
}

/// For the sides that are `kafka://HOST:PORT/TOPIC`.
pub fn source_flags() -> Vec<Arg> {
    let flags = [
        flag("from", "WHERE", "Start a topic at earliest, latest or a time [default: earliest]"),
        flag("until", "WHERE", "End it there, likewise [default: latest, as of the start]"),
        flag("schema-registry", "URL", "Decode values in Avro with this registry's schemas"),
        properties("kafka", "A property of librdkafka; a value may be ${env:NAME} or ${file:PATH}"),
    ];
    let with_short = |arg: Arg| if arg.get_id() == "kafka" { arg.short('X') } else { arg };
    flags.into_iter().flat_map(|arg| sided(arg.help_heading(HEADING))).map(with_short).collect()
}

/// Those, and the ones for the output and for a group.
pub fn flags() -> Vec<Arg> {
    let delivery = "How often a row reaches Kafka after a crash [default: exactly-once with --state]";
    let own = [
        properties("out-kafka", "A property for the output alone"),
        flag("delivery", "HOW", delivery).value_parser(["exactly-once", "at-least-once"]),
        flag("group", "NAME", "Share the partitions with other processes that have this group and --state"),
    ];
    source_flags().into_iter().chain(own.map(|arg| arg.help_heading(HEADING))).collect()
}

fn is_given(matches: &ArgMatches, id: &str) -> bool {
    matches.try_contains_id(id).is_ok() && matches.value_source(id) == Some(ValueSource::CommandLine)
}

/// The value of an argument that is a path, if it begins with this scheme.
fn url<'a>(matches: &'a ArgMatches, id: &str, scheme: &str) -> Option<&'a str> {
    let text = matches.try_get_one::<PathBuf>(id).ok()??.to_str()?;
    text.split_once("://").is_some_and(|(own, _)| own.eq_ignore_ascii_case(scheme)).then_some(text)
}

fn topic_of(matches: &ArgMatches, side: Side) -> Option<&str> {
    url(matches, side.order("LEFT", "RIGHT").0, "kafka")
}

/// `--out`, unless that is in Kafka.
pub fn out_directory(matches: &ArgMatches) -> Option<&PathBuf> {
    matches.get_one("out").filter(|_| url(matches, "out", "kafka").is_none())
}

/// Whether the command has to do with Kafka or S3. Fails if it has a flag that is then of no use.
pub fn is_wanted(matches: &ArgMatches) -> Result<bool, Failure> {
    let (is_topic, has_output) =
        (Side::BOTH.map(|side| topic_of(matches, side).is_some()), url(matches, "out", "kafka").is_some());
    let (has_topic, is_remote) = (is_topic.contains(&true), url(matches, "state", "s3").is_some());
    for (id, scheme, form) in
        [("out", "kafka", "kafka://HOST:PORT/PREFIX"), ("state", "s3", "s3://BUCKET/PREFIX")]
    {
        let text = matches
            .try_get_one::<PathBuf>(id)
            .ok()
            .flatten()
            .map(|path| path.to_string_lossy())
            .unwrap_or_default();
        let is_url = text.contains("://") || text.starts_with(&format!("{scheme}:"));
        if is_url && !text.starts_with(&format!("{scheme}://")) {
            return Err(Failure::new(format!("--{id} takes a directory, or {form}")));
        }
    }
    let mut needs = vec![
        ("kafka".to_owned(), has_topic || has_output, "an input or an --out that is"),
        ("group".to_owned(), has_topic, "inputs that are"),
    ];
    needs.extend(["out-kafka", "delivery"].map(|name| (name.to_owned(), has_output, "an --out that is")));
    needs.extend(OF_SOURCES.map(|name| (name.to_owned(), has_topic, "an input that is")));
    for (side, is_topic) in Side::BOTH.into_iter().zip(is_topic) {
        needs.extend(
            OF_SOURCES
                .iter()
                .chain(&["kafka"])
                .map(|name| (format!("{side}-{name}"), is_topic, "that side to be")),
        );
    }
    // A replay takes the live run's settings, but not its output.
    let is_replay = is_given(matches, "replay-clock");
    if let Some((name, _, what)) =
        needs.iter().find(|(name, is_met, _)| !is_met && !is_replay && is_given(matches, name))
    {
        return Err(Failure::new(format!("--{name} needs {what} kafka://HOST:PORT/TOPIC")));
    }
    if (is_remote || is_given(matches, "group")) && out_directory(matches).is_some() {
        return Err(Failure::new(
            "with --group or a state in S3, a process that has been replaced could still write to a directory; \
             pass --out kafka://HOST:PORT/PREFIX, or leave --out out for standard output",
        ));
    }
    Ok(has_topic || has_output || is_remote)
}
