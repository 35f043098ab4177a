//! Turns the flags into a job's dealings with Kafka.

use std::path::Path;
use std::str::FromStr;

use abreast::{Error, InvalidValue, ProfileJob, Side};
use abreast_kafka::{Job, Kafka, Output, Properties, SharedState, Source};
use clap::ArgMatches;

use super::{is_wanted, topic_of, url};
use crate::flags::ForSide;
use crate::{Failure, Status, state};

/// Not clap, which would quote the text: an address may have a password by mistake.
fn parsed<T: FromStr<Err = InvalidValue>>(what: &str, text: &str) -> Result<T, Failure> {
    text.parse().map_err(|invalid| Failure::new(format!("{what}: {invalid}")))
}

/// Those for every endpoint, and then those for this one.
fn properties(matches: &ArgMatches, endpoint: &str) -> Result<Properties, Failure> {
    let mut properties = Properties::default();
    for id in ["kafka", &format!("{endpoint}-kafka")] {
        for property in matches.get_many::<String>(id).into_iter().flatten() {
            let (name, value) = property.split_once('=').unwrap_or_default();
            properties.set(name.trim(), value)?;
        }
    }
    Ok(properties)
}

fn source(matches: &ArgMatches, side: Side) -> Result<Option<Source>, Failure> {
    let Some(address) = topic_of(matches, side) else { return Ok(None) };
    let (mut source, flags) =
        (Source::new(parsed(&format!("{side} side"), address)?), ForSide(matches, side));
    let bound =
        |name| flags.value::<String>(name).map(|text| parsed(&format!("--{name}"), &text)).transpose();
    (source.from, source.until) = (bound("from")?, bound("until")?);
    (source.properties, source.schema_registry) =
        (properties(matches, side.name())?, flags.value("schema-registry"));
    Ok(Some(source))
}

fn sources(matches: &ArgMatches) -> Result<Kafka, Failure> {
    let mut kafka = Kafka::default();
    (kafka.left, kafka.right) = (source(matches, Side::Left)?, source(matches, Side::Right)?);
    Ok(kafka)
}

/// `otherwise` runs the job, unless its rows go to Kafka.
pub fn run<J: Job>(
    matches: &ArgMatches,
    job: &J,
    otherwise: impl Fn(&J) -> Result<J::Outcome, Error> + Sync,
) -> Result<J::Outcome, Failure> {
    if !is_wanted(matches)? {
        return Ok(otherwise(job)?);
    }
    let mut kafka = sources(matches)?;
    if let Some(address) = url(matches, "out", "kafka") {
        let output = kafka.output.insert(Output::new(parsed("--out", address)?));
        output.properties = properties(matches, "out")?;
        output.delivery =
            matches.get_one::<String>("delivery").map(|name| parsed("--delivery", name)).transpose()?;
    }
    kafka.group = matches.get_one("group").cloned();
    Ok(kafka.run(job, otherwise)?)
}

pub fn connect(matches: &ArgMatches, job: &mut ProfileJob) -> Result<(), Failure> {
    is_wanted(matches)?;
    Ok(sources(matches)?.connect(job.sides.as_mut().map(|side| &mut side.input), &job.resources)?)
}

/// `None` if it is the directory of a single process.
pub fn show_shared_state(path: &Path, is_json: bool) -> Result<Option<Status>, Failure> {
    let Some(shared) = SharedState::open(path)? else { return Ok(None) };
    let tasks = shared.tasks()?;
    let overview = if is_json { tasks.to_json() } else { tasks.describe() };
    state::show(overview, tasks.tally(), shared.records(), is_json).map(Some)
}
