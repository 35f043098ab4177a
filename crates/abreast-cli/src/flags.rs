//! The flags that the commands share, and flags that have a form for each side.

use std::path::PathBuf;
use std::str::FromStr;

use abreast::{
    ByteSize, DateOrder, Encoding, Input, InputFormat, InvalidValue, Resources, Side, TimeFormat, Zone,
};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, ValueHint, value_parser};

pub const INPUT: &str = "Input";
const RESOURCES: &str = "Resources";
const ONE_SIDE: &str = "For one side";

/// A flag that takes a value.
pub fn flag(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

pub fn parsed<T: FromStr<Err = InvalidValue> + Clone + Send + Sync + 'static>(arg: Arg) -> Arg {
    arg.value_parser(|text: &str| text.parse::<T>())
}

/// A flag whose values are few enough to list and to complete.
pub fn one_of<T>(arg: Arg, names: impl Into<PossibleValuesParser>) -> Arg
where
    T: FromStr<Err = InvalidValue> + Clone + Send + Sync + 'static,
{
    arg.value_parser(names.into().try_map(|text| text.parse::<T>()))
}

/// A flag that takes a list of fields, and may be repeated.
pub fn fields(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    flag(name, value, help).action(ArgAction::Append).value_parser(split_list)
}

/// `\,` is a comma within a part.
pub fn split_at_commas(text: &str) -> Vec<String> {
    text.replace("\\,", "\0").split(',').map(|part| part.trim().replace('\0', ",")).collect()
}

fn split_list(text: &str) -> Result<Vec<String>, &'static str> {
    let names = split_at_commas(text);
    if names.iter().any(String::is_empty) { Err("a field's name is missing") } else { Ok(names) }
}

/// A flag that takes a field with a value, and may be repeated.
pub fn field_values(name: &'static str, help: &'static str) -> Arg {
    flag(name, "FIELD=VALUE", help).action(ArgAction::Append).value_parser(field_value)
}

fn field_value(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text
        .split_once('=')
        .filter(|(field, _)| !field.is_empty())
        .ok_or("give FIELD=VALUE, such as type=review")?;
    Ok((field.trim().to_owned(), value.to_owned()))
}

/// The flag for both sides, then its `--left-` and `--right-` forms.
pub fn sided(both: Arg) -> [Arg; 3] {
    let [left, right] = Side::BOTH.map(|side| {
        let name = format!("{side}-{}", both.get_id());
        let arg = both.clone().id(&name).long(name).help(format!("--{} for the {side} side", both.get_id()));
        arg.long_help(None)
            .hide_possible_values(both.get_action().takes_values())
            .hide_short_help(true)
            .help_heading(ONE_SIDE)
    });
    [both, left, right]
}

/// The flags as they apply to one side.
#[derive(Clone, Copy)]
pub struct ForSide<'a>(pub &'a ArgMatches, pub Side);

impl ForSide<'_> {
    /// The side's own form of the flag if that was given, else the form for both.
    fn id(self, name: &str) -> String {
        let own = format!("{}-{name}", self.1);
        if self.0.contains_id(&own) { own } else { name.to_owned() }
    }

    pub fn value<T: Clone + Send + Sync + 'static>(self, name: &str) -> Option<T> {
        self.0.get_one(&self.id(name)).cloned()
    }

    pub fn list(self, name: &str) -> Vec<String> {
        list(self.0, &self.id(name))
    }

    /// What the flag for both sides has, and then the side's own.
    pub fn field_values(self, name: &str) -> Vec<(String, String)> {
        let ids = [name.to_owned(), format!("{}-{name}", self.1)];
        ids.iter().flat_map(|id| self.0.get_many(id)).flatten().cloned().collect()
    }

    pub fn is_set(self, name: &str) -> bool {
        self.0.get_flag(name) || self.0.get_flag(&format!("{}-{name}", self.1))
    }

    pub fn input(self) -> Input {
        let location: &PathBuf = self.0.get_one(self.1.order("LEFT", "RIGHT").0).expect("it is required");
        let mut input = Input::new(location);
        input.format = self.value("input-format");
        input.encoding = self.value("encoding");
        input.sheet = self.value("sheet");
        input.delimiter = self.value("delimiter");
        input.no_header = self.is_set("no-header");
        input.max_record_size = self.0.get_one("max-record-size").copied().unwrap_or(input.max_record_size);
        input
    }
}

/// What a flag lists in any of its three forms.
pub fn list_in_any_form(matches: &ArgMatches, name: &str) -> Vec<String> {
    ["", "left-", "right-"].map(|side| list(matches, &format!("{side}{name}"))).concat()
}

fn list(matches: &ArgMatches, id: &str) -> Vec<String> {
    matches.get_many::<Vec<String>>(id).into_iter().flatten().flatten().cloned().collect()
}

/// The two inputs, and the file that may name them instead.
pub fn locations(left: &'static str, right: &'static str) -> [Arg; 3] {
    let [left, right] = [("LEFT", left), ("RIGHT", right)].map(|(name, help)| {
        let location = Arg::new(name).help(help).required_unless_present("config");
        location.value_parser(value_parser!(PathBuf)).value_hint(ValueHint::AnyPath)
    });
    [left, right, crate::config::flag()]
}

pub fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    let hint = if value == "DIR" { ValueHint::DirPath } else { ValueHint::FilePath };
    flag(name, value, help).value_parser(value_parser!(PathBuf)).value_hint(hint)
}

pub fn report() -> Arg {
    path("report", "FILE.html", "Write a report here, as one page that needs nothing else")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("give one ASCII character, or 'tab'"),
    }
}

pub fn input_flags() -> Vec<Arg> {
    let format =
        flag("input-format", "FORMAT", "How the input is written [default: by extension, else by content]");
    let sided_flags = [
        one_of::<InputFormat>(format, ["csv", "jsonl", "json", "parquet", "xlsx"]),
        parsed::<Encoding>(flag(
            "encoding",
            "NAME",
            "The encoding of text [default: UTF-8, UTF-16 or Windows-1252, as detected]",
        )),
        flag("sheet", "NAME", "The sheet of a workbook, by name or number [default: the first]"),
        flag("delimiter", "CHAR", "What stands between CSV fields, or 'tab' [default: detected]")
            .value_parser(delimiter),
        switch("no-header", "The first CSV row is a record; fields are then named 1, 2, …"),
    ];
    let shared_flags = [
        flag("null", "TEXT[,…]", "Texts that mean no value, such as NA,-")
            .action(ArgAction::Append)
            .value_delimiter(',')
            .allow_hyphen_values(true),
        switch("ignore-case", "Keys that differ only in case are equal"),
        parsed::<ByteSize>(flag(
            "max-record-size",
            "SIZE",
            "The size of the longest record [default: 16MiB]",
        )),
    ];
    sided_flags
        .into_iter()
        .flat_map(|arg| sided(arg.help_heading(INPUT)))
        .chain(shared_flags.map(|arg| arg.help_heading(INPUT)))
        .collect()
}

pub fn time_flags() -> Vec<Arg> {
    let flags = [
        parsed::<TimeFormat>(flag(
            "time-format",
            "FORMAT",
            "A strftime pattern, epoch-s, epoch-ms, epoch-us, epoch-ns or excel [default: detected]",
        )),
        parsed::<Zone>(flag(
            "timezone",
            "ZONE",
            "The zone of times that have no offset, such as Europe/Amsterdam [default: UTC]",
        ))
        .allow_hyphen_values(true),
        one_of::<DateOrder>(
            flag(
                "date-order",
                "ORDER",
                "Whether 01/03/2026 has the day or the month first [default: what the data proves]",
            ),
            ["dmy", "mdy"],
        ),
    ];
    flags.into_iter().flat_map(|arg| sided(arg.help_heading(INPUT))).collect()
}

pub fn nulls(matches: &ArgMatches) -> Vec<String> {
    matches.get_many::<String>("null").into_iter().flatten().map(|text| text.trim().to_owned()).collect()
}

pub fn resource_flags() -> [Arg; 4] {
    [
        flag("threads", "N", "How many threads work at once [default: one for each core]")
            .value_parser(value_parser!(usize)),
        parsed::<ByteSize>(flag(
            "memory",
            "SIZE",
            "The memory to stay within, such as 256MiB [default: half of what there is]",
        )),
        path("temp-dir", "DIR", "Where to spill records that wait for the clock and do not fit in memory"),
        switch("timings", "Print each stage's share of the time").hide_short_help(true),
    ]
    .map(|arg| arg.help_heading(RESOURCES))
}

pub fn resources(matches: &ArgMatches) -> Resources {
    let mut resources = Resources::default();
    resources.threads = matches.get_one("threads").copied();
    resources.memory = matches.get_one("memory").copied();
    resources.temp_dir = matches.get_one("temp-dir").cloned();
    resources
}

/// All the flags, with the forms for one side at the end of the help.
pub fn side_forms_last(groups: impl IntoIterator<Item = Vec<Arg>>) -> Vec<Arg> {
    let mut args: Vec<Arg> = groups.into_iter().flatten().collect();
    args.sort_by_key(|arg| arg.get_help_heading() == Some(ONE_SIDE));
    args
}
