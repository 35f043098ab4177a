//! A job's settings as the command line has them: for a report to show, and for a profile to recommend.

use std::fmt::Display;

use abreast_core::diff::{DiffRules, Mode};
use abreast_core::join::Rules;
use abreast_core::{Side, Sides};
use abreast_format::compare::Tolerance;

use crate::{DiffJob, DiffSide, Input, JoinJob, JoinSide};

/// A command's two inputs, and its flags in order. A switch has no value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub locations: Sides<String>,
    pub flags: Vec<(String, Option<String>)>,
}

fn listed(names: &[String]) -> Option<String> {
    (!names.is_empty())
        .then(|| names.iter().map(|name| name.replace(',', "\\,")).collect::<Vec<_>>().join(","))
}

fn with_values<V: Display>(pairs: &[(String, V)]) -> impl Iterator<Item = String> + '_ {
    pairs.iter().map(|(field, value)| format!("{field}={value}"))
}

impl Flags {
    /// Adds the flag once for each value.
    pub fn add(&mut self, name: &str, values: impl IntoIterator<Item = impl Display>) {
        self.flags.extend(values.into_iter().map(|value| (format!("--{name}"), Some(value.to_string()))));
    }

    /// Adds a connector's flags.
    pub fn extend(&mut self, flags: impl IntoIterator<Item = (&'static str, String)>) {
        flags.into_iter().for_each(|(name, value)| self.add(name, [value]));
    }

    pub fn switch(&mut self, name: &str, is_on: bool) {
        self.flags.extend(is_on.then(|| (format!("--{name}"), None)));
    }

    /// Adds each side's flags; those that are the same for both, once.
    fn sided(&mut self, of_side: impl Fn(&mut Flags, Side)) {
        let [left, right] = Side::BOTH.map(|side| {
            let mut flags = Flags::default();
            of_side(&mut flags, side);
            flags.flags
        });
        let for_side = |side: Side, (name, value): &(String, Option<String>)| {
            (format!("--{side}{}", &name[1..]), value.clone())
        };
        self.flags.extend(
            left.iter()
                .map(|flag| if right.contains(flag) { flag.clone() } else { for_side(Side::Left, flag) }),
        );
        self.flags
            .extend(right.iter().filter(|flag| !left.contains(flag)).map(|flag| for_side(Side::Right, flag)));
    }

    fn inputs(&mut self, inputs: Sides<&Input>, nulls: &[String], ignore_case: bool) {
        self.locations = Sides::from_fn(|side| inputs[side].location.to_string_lossy().into_owned());
        self.sided(|flags, side| {
            let Input { format, encoding, sheet, delimiter, no_header, .. } = inputs[side];
            flags.add("input-format", format.map(|format| format.name()));
            flags.add("encoding", encoding);
            flags.add("sheet", sheet);
            flags.add(
                "delimiter",
                delimiter.map(|byte| if byte == b'\t' { "tab".into() } else { char::from(byte).to_string() }),
            );
            flags.switch("no-header", *no_header);
            flags.extend(inputs[side].topic.iter().flat_map(|topic| topic.flags()));
        });
        let largest = inputs.iter().map(|input| input.max_record_size).max();
        self.add(
            "max-record-size",
            largest.filter(|&size| size != Input::new("").max_record_size).map(|size| size.0),
        );
        self.add("null", nulls);
        self.switch("ignore-case", ignore_case);
    }

    fn comparing(&mut self, numeric: &[String], tolerances: &[(String, Tolerance)], exact: bool) {
        self.add("numeric", listed(numeric));
        self.add("tolerance", with_values(tolerances));
        self.switch("exact", exact);
    }

    /// The flags that say what a join reads, without its rules.
    pub fn of_reading(job: &JoinJob) -> Flags {
        let mut flags = Flags::default();
        flags.sided(|flags, side| {
            let JoinSide { key, time, id, filters, compare, time_format, timezone, date_order, .. } =
                &job.sides[side];
            flags.add("key", listed(key));
            flags.add("time", listed(time));
            flags.add("where", with_values(filters));
            flags.add("id", listed(id));
            flags.add("compare", listed(compare));
            flags.add("time-format", time_format);
            flags.add("timezone", timezone);
            flags.add("date-order", date_order);
        });
        flags.inputs(Sides::from_fn(|side| &job.sides[side].input), &job.nulls, job.ignore_case);
        flags
    }

    pub fn of_join(job: &JoinJob) -> Flags {
        let (mut flags, rules) = (Self::of_reading(job), &job.rules);
        let usual = Rules::new(rules.window, rules.cardinality);
        flags.add("within", [rules.window]);
        flags.add("cardinality", [rules.cardinality]);
        flags.add("disorder", rules.disorder);
        flags.add("disorder", (job.hold_pipes && rules.disorder.is_none()).then_some("all"));
        flags.add("report-after", rules.report_after);
        for (name, span, usual) in [
            ("grace", rules.grace, usual.grace),
            ("max-jump", rules.max_jump, usual.max_jump),
            ("id-for", rules.id_for, usual.id_for),
        ] {
            flags.add(name, (span != usual).then_some(span));
        }
        flags.comparing(&job.numeric, &job.tolerances, job.exact);
        flags
    }

    pub fn of_diff(job: &DiffJob) -> Flags {
        let (mut flags, rules, usual) = (Flags::default(), &job.rules, DiffRules::default());
        flags.sided(|flags, side| {
            let DiffSide { key, compare, id, barrier, deleted, time_format, timezone, date_order, .. } =
                &job.sides[side];
            flags.add("key", listed(key));
            flags.add("compare", listed(compare));
            flags.add("id", listed(id));
            flags.add("barrier", with_values(barrier));
            flags.add("deleted", with_values(deleted));
            flags.add("time-format", time_format);
            flags.add("timezone", timezone);
            flags.add("date-order", date_order);
        });
        flags.add("ignore", listed(&job.ignore));
        flags.comparing(&job.numeric, &job.tolerances, job.exact);
        for (name, mode) in [("unordered", Mode::Unordered), ("last", Mode::Last), ("align", Mode::Aligned)] {
            flags.switch(name, rules.mode == mode);
        }
        flags.switch("all", rules.all);
        flags.add("lookahead", (rules.lookahead != usual.lookahead).then_some(rules.lookahead));
        flags.add("id-for", (rules.id_for != usual.id_for).then_some(rules.id_for));
        flags.inputs(Sides::from_fn(|side| &job.sides[side].input), &job.nulls, job.ignore_case);
        flags
    }

    /// The command, on one line, for a POSIX shell.
    pub fn command(&self, name: &str) -> String {
        let location = |path: &String| {
            quoted(&if path.starts_with('-') && path != "-" { format!("./{path}") } else { path.clone() })
        };
        let words = self.locations.iter().map(location).chain(self.words());
        words.fold(format!("abreast {name}"), |command, word| command + " " + &word)
    }

    /// Each flag with its value, for a POSIX shell.
    pub fn words(&self) -> Vec<String> {
        let flag = |(name, value): &(String, Option<String>)| match value {
            None => name.clone(),
            Some(value) => {
                format!("{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
            }
        };
        self.flags.iter().map(flag).collect()
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-./:,=%@+".contains(character);
    match !word.is_empty() && !word.starts_with('=') && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
