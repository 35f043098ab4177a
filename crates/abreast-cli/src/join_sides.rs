//! The flags that tell `join` and `profile` how to read their two sides.

use abreast::{JoinSide, ValidTimes};
use clap::Arg;

use crate::expressions;
use crate::flags::{self, SideFlags, field_list_flag, flag, parsed_as, with_side_forms};

pub const HEADING: &str = "Matching";

pub fn location_args() -> [Arg; 3] {
    flags::location_args(
        "What happens first: a file, a pipe, a directory, a quoted glob, - for standard input, s3://BUCKET/KEY, postgresql://USER@HOST/DB?table=NAME, or kafka://HOST:PORT/TOPIC",
        "Its counterpart, likewise. It may be the same as LEFT, to split one log with the where flags",
    )
}

fn under_heading_with_side_forms(flags: [Arg; 2]) -> Vec<Arg> {
    flags.into_iter().flat_map(|arg| with_side_forms(arg.help_heading(HEADING))).collect()
}

pub fn key_and_time_flags() -> Vec<Arg> {
    let key = field_list_flag("key", "FIELD[,…]", "The fields that a pair has in common");
    let time = field_list_flag("time", "FIELD", "The field with the event's time; DATE,TIME joins two");
    under_heading_with_side_forms([key, time])
}

pub fn filter_and_id_flags() -> Vec<Arg> {
    let id = field_list_flag("id", "FIELD", "The field by which a repeated record is told");
    under_heading_with_side_forms([flags::where_flag(), id])
}

/// The flags that say how times are written, and which ones are valid.
pub fn time_flags() -> Vec<Arg> {
    let help = "Reject records whose time is outside this, such as 2026-01-01..2026-12-31";
    let valid_times = parsed_as::<ValidTimes>(flag("valid-times", "[FROM]..[TO]", help));
    [flags::time_flags(), with_side_forms(valid_times.help_heading(flags::INPUT_HEADING)).into()].concat()
}

/// One side's settings, apart from `--compare`, which `profile` does not have.
pub fn side(flags: SideFlags<'_>) -> JoinSide {
    let mut side = JoinSide::new(flags.input(), flags.list("key"), "");
    side.time = flags.list("time");
    side.id = flags.list("id");
    side.filters = flags.all_values("where");
    (side.derived, side.conditions) = expressions::of_side(flags);
    side.valid_times = flags.value("valid-times");
    side.time_format = flags.value("time-format");
    side.timezone = flags.value("timezone");
    side.date_order = flags.value("date-order");
    side
}
