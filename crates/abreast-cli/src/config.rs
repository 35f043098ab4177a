//! `--config`: a TOML file's settings become the flags of the same names, so one parser checks both.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Table, Value};

use crate::Failure;
use crate::flags::path;

const MAX_BYTES: u64 = 1 << 20;

const LOCATIONS: [(&str, &str); 2] = [("left", "LEFT"), ("right", "RIGHT")];

/// A flag with the settings that it overrules besides its own. A replay must not write over the live run's rows.
const OVERRULED: [(&str, &[&str]); 3] = [
    (
        "replay-clock",
        &[
            "follow",
            "idle",
            "max-lag",
            "clock-log",
            "metrics",
            "state",
            "checkpoint-every",
            "at-end",
            "out",
            "summary",
            "report",
            "group",
        ],
    ),
    ("compare", &["ignore"]),
    ("ignore", &["compare"]),
];

pub fn flag() -> Arg {
    path(
        "config",
        "FILE.toml",
        "Take settings from a file, named as the flags are, and 'left' and 'right'; flags win",
    )
}

/// The command line, with what its file of settings adds.
pub fn matches(mut command: Command, mut words: Vec<OsString>) -> Result<ArgMatches, Failure> {
    let given = command.try_get_matches_from_mut(&words).unwrap_or_else(|error| error.exit());
    let Some((name, own)) = given.subcommand() else { return Ok(given) };
    let Ok(Some(file)) = own.try_get_one::<PathBuf>("config") else { return Ok(given) };
    let trouble =
        |problem: String| Failure::new(format!("--config {}: {}", file.display(), problem.trim_end()));
    let mut text = String::new();
    let read = File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|cause| trouble(cause.to_string()))? as u64 > MAX_BYTES {
        return Err(trouble("it is longer than the limit of 1 MiB".to_owned()));
    }
    let settings: Table = text.parse().map_err(|cause: toml::de::Error| {
        // The line itself is not shown, since it may have a secret.
        let line = cause.span().map(|span| {
            format!("line {}: ", text[..text.floor_char_boundary(span.start)].split('\n').count())
        });
        trouble(line.unwrap_or_default() + cause.message())
    })?;
    let subcommand = command.find_subcommand(name).expect("it has just been parsed");
    let (flags, locations) =
        (flags(&settings, subcommand, own).map_err(trouble)?, locations(&settings, own).map_err(trouble)?);

    let has_dashes = words.iter().any(|word| word == "--");
    words.splice(2..2, flags.into_iter().map(OsString::from));
    words.extend((!has_dashes).then(|| "--".into()).into_iter().chain(locations));
    command.try_get_matches_from(words).map_err(|error| trouble(first_paragraph(&error)))
}

/// What is wrong, without the usage that follows.
pub fn first_paragraph(error: &clap::Error) -> String {
    error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

/// Those that the command line lacks.
fn locations(settings: &Table, given: &ArgMatches) -> Result<Vec<OsString>, String> {
    let location = |(name, _): &(&str, &str)| match settings.get(*name) {
        Some(Value::String(location)) => Ok(location.into()),
        Some(_) => Err(format!("'{name}' must be a path, in quotes")),
        None => Err(format!("it has no '{name}', and the command line names no such input either")),
    };
    LOCATIONS.iter().filter(|(_, id)| !given.contains_id(id)).map(location).collect()
}

fn flags(settings: &Table, command: &Command, given: &ArgMatches) -> Result<Vec<String>, String> {
    let find = |name: &str| {
        command.get_arguments().find(|arg| arg.get_long() == Some(name) && !matches!(name, "config" | "help"))
    };
    let is_given =
        |name: &str| find(name).is_some() && given.value_source(name) == Some(ValueSource::CommandLine);
    let mut words = Vec::new();
    for (name, value) in
        settings.iter().filter(|(name, _)| LOCATIONS.iter().all(|location| location.0 != *name))
    {
        let arg = find(name).ok_or_else(|| unknown(name, command))?;
        let own = values(arg, value).ok_or_else(|| format!("'{name}' takes {}", shape(arg)))?;
        // A flag for both sides wins over a setting for one, and one of several modes over another.
        let for_both = name.strip_prefix("left-").or(name.strip_prefix("right-")).unwrap_or(name);
        let mut rivals = command
            .get_groups()
            .filter(|group| group.get_args().any(|id| id == name.as_str()))
            .flat_map(|group| group.get_args());
        let is_overruled =
            OVERRULED.iter().any(|(flag, settings)| is_given(flag) && settings.contains(&for_both));
        // Kafka's properties add up, and of one name the last counts.
        if name.ends_with("kafka")
            || (!is_given(name)
                && !is_given(for_both)
                && !is_overruled
                && !rivals.any(|rival| is_given(rival.as_str())))
        {
            words.extend(own.into_iter().map(|value| format!("--{name}{value}")));
        }
    }
    Ok(words)
}

/// What follows the flag's name, for each time that it is given. `None` if the value has the wrong shape.
fn values(arg: &Arg, value: &Value) -> Option<Vec<String>> {
    match (arg.get_action(), value) {
        (ArgAction::SetTrue, value) => Some(Vec::from_iter(value.as_bool()?.then(String::new))),
        (ArgAction::Append, Value::Array(values)) => {
            values.iter().map(|value| Some(format!("={}", scalar(value)?))).collect()
        }
        (ArgAction::Append, Value::Table(fields)) => named_values("=", fields),
        (_, value) => Some(vec![format!("={}", scalar(value)?)]),
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Each as `NAME=VALUE` after the prefix. TOML makes tables of a name with dots, which are put back.
fn named_values(prefix: &str, table: &Table) -> Option<Vec<String>> {
    let of_entry = |(name, value): (&String, &Value)| match value {
        Value::Table(inner) => named_values(&format!("{prefix}{name}."), inner),
        Value::Boolean(is_on) => Some(vec![format!("{prefix}{name}={is_on}")]),
        _ => Some(vec![format!("{prefix}{name}={}", scalar(value)?)]),
    };
    table.iter().map(of_entry).collect::<Option<Vec<_>>>().map(|each| each.concat())
}

fn shape(arg: &Arg) -> &'static str {
    match arg.get_action() {
        ArgAction::SetTrue => "true or false",
        ArgAction::Append => "a string, or an array of them",
        _ => "one string or number",
    }
}

fn unknown(name: &str, command: &Command) -> String {
    let known = command.get_arguments().filter_map(Arg::get_long).filter(|&long| long != name);
    let scored = known.map(|long| (strsim::jaro_winkler(&name.replace('_', "-"), long), long));
    let closest =
        scored.filter(|&(likeness, _)| likeness >= 0.85).max_by(|one, other| one.0.total_cmp(&other.0));
    let hint = closest.map(|(_, long)| format!("; did you mean '{long}'?")).unwrap_or_default();
    format!("'{name}' is an unknown setting for `abreast {}`{hint}", command.get_name())
}
