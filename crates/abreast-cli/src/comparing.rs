//! The flags by which both commands compare fields.

use abreast::Tolerance;
use clap::{Arg, ArgAction, ArgMatches};

use crate::flags::{ForSide, fields, flag, sided, switch};

pub const HEADING: &str = "Comparing";

fn tolerance(text: &str) -> Result<(String, Tolerance), String> {
    let (names, tolerance) = text.rsplit_once('=').ok_or("give FIELD=TOLERANCE, such as amount=0.01")?;
    // Either name of a pair such as size=qty stands for both.
    let name = names.split('=').next().map(str::trim).filter(|name| !name.is_empty());
    let tolerance = tolerance.parse::<Tolerance>().map_err(|invalid| invalid.to_string())?;
    Ok((name.ok_or("a field's name is missing")?.to_owned(), tolerance))
}

pub fn flags(what_compare_does: &'static str) -> Vec<Arg> {
    let numeric = "Compare these by decimal value even when both are text, so 1.10 equals 1.1";
    let near = "How far apart a field's values may be: 0.01, 0.5% of the larger, or 5ms for times. It may be repeated";
    let lists = [fields("compare", "FIELD[,…]", what_compare_does), fields("numeric", "FIELD[,…]", numeric)];
    let others = [
        flag("tolerance", "FIELD=LIMIT", near).action(ArgAction::Append).value_parser(tolerance),
        switch("exact", "Values must have the same type and text"),
    ];
    let lists = lists.into_iter().flat_map(|arg| sided(arg.help_heading(HEADING)));
    lists.chain(others.map(|arg| arg.help_heading(HEADING))).collect()
}

/// A side's names of the fields that `--compare` lists.
pub fn compared(flags: ForSide<'_>) -> Vec<String> {
    let own_name = |pair: &String| {
        pair.split_once('=').map_or(&**pair, |(left, right)| flags.1.order(left, right).0).trim().to_owned()
    };
    flags.list("compare").iter().map(own_name).collect()
}

pub fn tolerances(matches: &ArgMatches) -> Vec<(String, Tolerance)> {
    matches.get_many("tolerance").into_iter().flatten().cloned().collect()
}
