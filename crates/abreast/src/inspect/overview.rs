//! A checkpoint's settings, positions and ledger, for people and for programs.

use abreast_core::join::{Kind, Tally};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::json::Object;
use abreast_format::message::line_word;
use abreast_format::time::display_time;

use super::checkpoint::{Checkpoint, OpenRecord, Totals};
use crate::base::words::{Align, grouped, shortened, table};
use crate::join::findings::summary::add_ledger;
use crate::state::Phase;

/// How many partitions are shown to people: the last ones.
const MAX_PARTITIONS: usize = 40;

fn time(time: Timestamp) -> Option<String> {
    (time != Timestamp::START && time != Timestamp::END).then(|| display_time(time))
}

fn of_sides(counts: Sides<u64>) -> Object {
    Object::of_counts(Side::BOTH.map(|side| (side.name(), counts[side])))
}

impl Checkpoint {
    /// A join's totals. Its records that are ahead of the clock count as open.
    pub fn tally(&self) -> Option<&Tally> {
        if let Totals::Join(totals) = &self.totals { Some(&totals.tally) } else { None }
    }

    fn watermark(&self, partition: usize) -> Option<String> {
        if let Totals::Join(totals) = &self.totals {
            totals.watermark(partition).and_then(time)
        } else {
            None
        }
    }

    /// All but its records as one line of JSON, as `abreast state --json` prints it first.
    pub fn to_json(&self) -> String {
        self.json_of(self.manifest.phase, None)
    }

    /// `tasks` has how many of a group's have begun, and how many it has.
    pub(super) fn json_of(&self, phase: Phase, tasks: Option<(u32, u32)>) -> String {
        let (mut json, manifest) = (Object::new(), &self.manifest);
        json.string("kind", "state");
        json.raw("format", self.frames.version);
        json.string("command", &manifest.command);
        json.strings("settings", &manifest.settings.words());
        json.raw("phase", serde_json::to_string(&phase).expect("it is a name"));
        json.string("written_at", &display_time(manifest.written_at));
        if let Some((begun, count)) = tasks {
            json.object("tasks", Object::of_counts([("all", count.into()), ("begun", begun.into())]));
        }
        manifest.out.iter().for_each(|out| json.string("out", &out.given));
        json.objects(
            "partitions",
            manifest.partitions.iter().enumerate().map(|(number, partition)| {
                let mut json = Object::new();
                json.string("side", partition.side.name());
                json.string("source", &partition.name);
                for coordinate in partition.position.coordinates() {
                    json.raw(coordinate.json_name, coordinate.value);
                }
                json.raw("ended", partition.position.has_ended);
                self.watermark(number).iter().for_each(|watermark| json.string("watermark", watermark));
                json
            }),
        );
        match &self.totals {
            Totals::Join(totals) => {
                time(totals.clock).iter().for_each(|clock| json.string("clock", clock));
                json.object(
                    "rows",
                    Object::of_counts(Kind::ALL.iter().map(|&kind| (kind.name(), totals.tally.rows[kind]))),
                );
                add_ledger(&mut json, &totals.tally);
            }
            Totals::Diff(totals) => {
                json.object("read", of_sides(totals.counts.read));
                json.object("open", of_sides(totals.open));
                json.raw("differences", totals.differences());
            }
        }
        json.finish() + "\n"
    }

    /// All but a join's [`tally`](Self::tally) and the records, as `abreast state` shows it to people.
    pub fn describe(&self) -> String {
        self.description_of(self.manifest.phase, None)
    }

    pub(super) fn description_of(&self, phase: Phase, tasks: Option<(u32, u32)>) -> String {
        let manifest = &self.manifest;
        let phase = match phase {
            Phase::Running => "is running, or will resume",
            Phase::Kept => "has finished, and kept what was not due for the next",
            Phase::Ended => "has ended",
        };
        let mut text = format!(
            "{} is the state of a {} whose run {phase}.\n\n",
            self.directory.display(),
            manifest.command
        );
        let mut line = |name: &str, value: Option<String>| {
            text.extend(value.map(|value| format!("{name:<12}{value}\n")))
        };
        line("settings", Some(manifest.settings.words().join(" ")));
        line(
            "tasks",
            tasks.map(|(begun, count)| {
                format!("{begun} of {count} have begun; the times are of the one furthest behind")
            }),
        );
        line("out", manifest.out.as_ref().map(|out| out.given.clone()));
        let written_at = Timestamp::from_secs(manifest.written_at.as_nanos().div_euclid(1_000_000_000));
        line("checkpoint", Some(format!("{}, format {}", display_time(written_at), self.frames.version)));
        match &self.totals {
            Totals::Join(totals) => line("clock", time(totals.clock)),
            Totals::Diff(totals) => {
                let both = |counts: Sides<u64>| {
                    Some(format!(
                        "{} left, {} right",
                        grouped(counts[Side::Left]),
                        grouped(counts[Side::Right])
                    ))
                };
                line("read", both(totals.counts.read));
                line("open", both(totals.open));
                line("differences", Some(grouped(totals.differences())));
            }
        }
        let left_off = manifest.partitions.len().saturating_sub(MAX_PARTITIONS);
        let mut rows = vec![
            ["side", "source", "next", "", if self.tally().is_some() { "watermark" } else { "" }]
                .map(String::from),
        ];
        for (number, partition) in manifest.partitions.iter().enumerate().skip(left_off) {
            let place = partition.position.coordinates().into_iter();
            let ended = if partition.position.has_ended { "ended" } else { "" };
            let (side, watermark) = (partition.side.to_string(), self.watermark(number).unwrap_or_default());
            rows.push([
                side,
                shortened(&partition.name, 100),
                place.filter_map(|each| Some(each.words?.to_owned() + &grouped(each.value))).collect(),
                ended.to_owned(),
                watermark,
            ]);
        }
        text += &format!("\n{}", table(&rows, [Align::Left; 5]));
        text + &if left_off > 0 {
            format!("  and {} before these; --json lists all\n", grouped(left_off as u64))
        } else {
            String::new()
        }
    }
}

impl OpenRecord {
    /// The record on one line, as `abreast state` shows it to people.
    pub fn describe(&self) -> String {
        let standing = match self.last_row {
            Some(kind) => kind.name(),
            None if self.is_ahead => "ahead",
            None => "open",
        };
        let located = &self.located;
        format!(
            "  {:<5}  {standing:<8}  {} {} {}  {}\n",
            self.side,
            shortened(&located.source, 100),
            line_word(&located.source),
            located.line,
            shortened(&located.record, 600)
        )
    }
}
