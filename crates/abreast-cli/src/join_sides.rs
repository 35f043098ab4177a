//! The flags by which `join` and `profile` read their two sides.

use abreast::JoinSide;
use clap::Arg;

use crate::flags::{self, ForSide, fields, sided};

pub const HEADING: &str = "Matching";

pub fn locations() -> [Arg; 3] {
    flags::locations(
        "What happens first: a file, a pipe, a directory, a quoted glob, - for standard input, or kafka://HOST:PORT/TOPIC",
        "Its counterpart, likewise. It may be the same as LEFT, to split one log with the where flags",
    )
}

/// Those for the key and the time, and those for the filters and the id.
pub fn flags() -> [Vec<Arg>; 2] {
    let key = fields("key", "FIELD[,…]", "The fields that a pair has in common");
    let time = fields("time", "FIELD", "The field with the event's time; DATE,TIME joins two");
    let filters = flags::field_values(
        "where",
        "Take only records with this value; repeat it for more fields or values",
    );
    let id = fields("id", "FIELD", "The field by which a repeated record is told");
    [[key, time], [filters, id]]
        .map(|args| args.into_iter().flat_map(|arg| sided(arg.help_heading(HEADING))).collect())
}

pub fn side(flags: ForSide<'_>) -> JoinSide {
    let mut side = JoinSide::new(flags.input(), flags.list("key"), "");
    side.time = flags.list("time");
    side.id = flags.list("id");
    side.filters = flags.field_values("where");
    side.time_format = flags.value("time-format");
    side.timezone = flags.value("timezone");
    side.date_order = flags.value("date-order");
    side
}
