//! Lists the fields that look like a key or a time, from the start of each side.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::join::survey;
use abreast_format::json::Object;
use abreast_format::message::Envelope;
use abreast_format::time::Evidence;
use abreast_format::{Block, Sameness, excerpt};
use foldhash::HashMap;

use crate::runtime;

use super::ProfileJob;
use super::sample::fixed_hash;
use super::sweep::{Sweep, Taker};
use crate::base::error::Result;
use crate::base::resources::{Budget, JobNeeds};
use crate::base::words::{Align, percent, shortened, table};
use crate::join::plan::side_request;
use crate::runtime::{Conclusion, Ending, Inputs, Job, RunOptions, Start};
use crate::sink::Destination;
use crate::source::{Partitions, SideRequest, closest};
use crate::state::Recovery;

/// How much of each side is read, and how many of its fields are looked at.
const ENOUGH_BYTES: u64 = 32 << 20;
const MAX_FIELDS: usize = 256;
const MAX_NAME_BYTES: usize = 256;

/// A field's values are known by their lowest hashes, which are a fair sample that both sides agree on.
const LOWEST_HASHES: usize = 1_024;

/// How many values of a field are tried as times in each block.
const TRIED_AS_TIMES: u64 = 16;

const LISTED: usize = 5;

/// The fields that look right, the likeliest first. It prints as `abreast profile` shows it to people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggestions {
    /// Pairs of fields that could be the key.
    pub keys: Vec<KeySuggestion>,
    /// Each side's fields that hold times.
    pub times: Sides<Vec<String>>,
    /// The profile with the likeliest of them where the job names none, for a POSIX shell.
    pub command: Option<String>,
}

/// A field of each side, whose values overlap.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeySuggestion {
    /// The fields.
    pub fields: Sides<String>,
    /// About what share of the values, on the side that has fewer, the other has too.
    pub overlap: f64,
    /// About how many different values each has for a record.
    pub uniqueness: Sides<f64>,
}

#[derive(Clone, Default)]
struct Field {
    values: u64,
    lowest: Vec<u64>,
    tried: u64,
    calendar_times: u64,
    epoch_times: u64,
    fractions: u64,
}

impl Field {
    fn take(&mut self, value: &[u8]) {
        self.values += 1;
        self.lowest.push(fixed_hash(value.to_ascii_lowercase()));
        if self.tried < TRIED_AS_TIMES {
            self.tried += 1;
            let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
            self.fractions += u64::from(value.get(digits) == Some(&b'.') && value.last() != Some(&b'0'));
            match Evidence::of(value) {
                Some(Evidence::Calendar { .. } | Evidence::CompactDate) => self.calendar_times += 1,
                // From 2001 to 2065, in seconds or in thousandths of them, and so on.
                Some(_) if [10, 13, 16, 19].contains(&digits) && matches!(value[0], b'1' | b'2') => {
                    self.epoch_times += 1
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, other: Field) {
        self.lowest.extend(other.lowest);
        self.lowest.sort_unstable();
        self.lowest.dedup();
        self.lowest.truncate(LOWEST_HASHES);
        self.values += other.values;
        self.tried += other.tried;
        self.calendar_times += other.calendar_times;
        self.epoch_times += other.epoch_times;
        self.fractions += other.fractions;
    }

    /// It has every hash up to this.
    fn known_up_to(&self) -> u64 {
        self.lowest.get(LOWEST_HASHES - 1).copied().unwrap_or(u64::MAX)
    }

    fn uniqueness(&self) -> f64 {
        (self.lowest.len() as f64 * (u64::MAX as f64 / self.known_up_to() as f64) / self.values as f64)
            .min(1.0)
    }

    fn is_mostly(&self, count: u64) -> bool {
        count * 5 >= self.tried * 4
    }

    fn overlap(&self, other: &Field) -> f64 {
        let limit = self.known_up_to().min(other.known_up_to());
        let [own, others] =
            [self, other].map(|field| &field.lowest[..field.lowest.partition_point(|&hash| hash <= limit)]);
        let common = own.iter().filter(|hash| others.binary_search(hash).is_ok()).count();
        common as f64 / own.len().min(others.len()).max(1) as f64
    }
}

struct Fields<'a> {
    partitions: &'a Partitions,
    sides: Sides<BTreeMap<String, Field>>,
}

impl Taker<Vec<(String, Field)>> for Fields<'_> {
    fn take(&mut self, partition: usize, of_block: Vec<(String, Field)>) -> Result<()> {
        let known = &mut self.sides[self.partitions[partition].side];
        for (name, field) in of_block {
            if known.len() < MAX_FIELDS || known.contains_key(&name) {
                known.entry(name).or_default().add(field);
            }
        }
        Ok(())
    }
}

fn fields_of(block: &Block, filters: &[(String, String)], sameness: &Sameness) -> Vec<(String, Field)> {
    let (mut fields, mut numbers) = (Vec::<(String, Field)>::new(), HashMap::<Vec<u8>, usize>::default());
    survey::values(block, filters, sameness, |name, value| {
        if value.is_empty() || sameness.nulls.iter().any(|null| null.as_bytes() == value) {
            return;
        }
        if !numbers.contains_key(name) && fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES {
            numbers.insert(name.to_vec(), fields.len());
            fields.push((String::from_utf8_lossy(name).into_owned(), Field::default()));
        }
        numbers.get(name).into_iter().for_each(|&number| fields[number].1.take(value));
    });
    fields
}

pub(super) fn suggest(job: &ProfileJob) -> Result<Suggestions> {
    runtime::run(&SuggestJob(job), Destination::default(), |_, ()| String::new())
}

/// The search for the fields of a profile, as a job of its own.
struct SuggestJob<'a>(&'a ProfileJob);

impl Job for SuggestJob<'_> {
    const NAME: &'static str = "profile";

    type Plan = (Arc<Partitions>, Budget);
    type Stages<'a>
        = Sweep<'a, Vec<(String, Field)>, Fields<'a>>
    where
        Self: 'a;
    type Outcome = Suggestions;
    type ReportDetails = ();

    fn options(&self) -> RunOptions<'_> {
        RunOptions::plain(&self.0.resources)
    }

    fn check(&self, _: &Destination<'_>) -> Result<Sides<SideRequest>> {
        Ok(Sides::from_fn(|side| {
            let side = &self.0.sides[side];
            let filtered = side.filters.iter().map(|(field, _)| field);
            let named: Vec<String> = side.key.iter().chain(&side.time).chain(filtered).cloned().collect();
            // Every member is a candidate, so a message's value has to be a record.
            let envelope = Envelope::of_diff(&named, true);
            SideRequest { time_fields: Vec::new(), envelope, ..side_request(side, &named, &self.0.resources) }
        }))
    }

    fn plan(&self, inputs: Inputs, _: &Destination<'_>) -> Result<Self::Plan> {
        let streams = inputs.partitions.iter().filter(|partition| partition.is_read_once()).count();
        let needs = JobNeeds { partitions: streams.max(2), least_shards: 1, block_bytes: 256 << 10 };
        Ok((inputs.partitions, Budget::new(&self.0.resources, needs)?))
    }

    fn start<'a>(&'a self, (partitions, budget): &'a Self::Plan, _: Start<'a>) -> Result<Self::Stages<'a>> {
        let job = self.0;
        let sameness = Sameness { nulls: job.nulls.clone(), ignore_case: job.ignore_case };
        let parse = move |partition: usize, block: Block| {
            fields_of(&block, &job.sides[partitions[partition].side].filters, &sameness)
        };
        let taker = Fields { partitions, sides: Sides::default() };
        Sweep::new(partitions, partitions.detect_formats()?, budget, ENOUGH_BYTES, parse, taker)
    }

    fn conclude<'a>(
        &'a self,
        sweep: Self::Stages<'a>,
        _: Ending,
        _: Recovery,
    ) -> Result<Conclusion<Suggestions, ()>> {
        let (Fields { partitions, sides }, _) = sweep.finish();
        check_named(self.0, partitions, &sides)?;
        let suggestions = suggestions(self.0, sides)?;
        Ok(Conclusion {
            summary: suggestions.to_json(),
            outcome: suggestions,
            report_details: (),
            failure: None,
        })
    }
}

fn suggestions(job: &ProfileJob, sides: Sides<BTreeMap<String, Field>>) -> Result<Suggestions> {
    let (keys, times) = (keys(&sides), Sides::from_fn(|side| times(&sides[side])));
    let mut join = job.join(crate::Rules::new("0".parse()?, crate::Cardinality::ManyToMany));
    for side in Side::BOTH {
        let own = &mut join.sides[side];
        own.key.extend(
            keys.first().filter(|_| job.sides[side].key.is_empty()).map(|key| key.fields[side].clone()),
        );
        own.time.extend(times[side].first().filter(|_| job.sides[side].time.is_empty()).cloned());
    }
    let is_complete = join.sides.iter().all(|side| !side.key.is_empty() && !side.time.is_empty());
    Ok(Suggestions {
        keys,
        times,
        command: is_complete.then(|| join.reading_settings().command_line("profile", &join.locations())),
    })
}

/// Fails if a side with records lacks the key or the time that has been named.
fn check_named(
    job: &ProfileJob,
    partitions: &Partitions,
    sides: &Sides<BTreeMap<String, Field>>,
) -> Result<()> {
    for side in Side::BOTH.into_iter().filter(|&side| !sides[side].is_empty()) {
        let is_known = |name: &&String| {
            let top = name.split('.').next().unwrap_or_default().to_lowercase();
            sides[side]
                .keys()
                .map(|known| known.to_lowercase())
                .any(|known| known == name.to_lowercase() || known.split('.').next() == Some(&top))
        };
        if let Some(name) =
            job.sides[side].key.iter().chain(&job.sides[side].time).find(|name| !is_known(name))
        {
            let known = Vec::from_iter(sides[side].keys().cloned());
            let hint = closest(name, &known)
                .first()
                .map(|known| format!("; did you mean '{}'?", excerpt(known.as_bytes())));
            let partition = &partitions[partitions.of_side(side).next().expect("it has fields")];
            return Err(partition.error(
                None,
                format!("no record has a value in the field '{name}'{}", hint.unwrap_or_default()),
            ));
        }
    }
    Ok(())
}

fn keys(sides: &Sides<BTreeMap<String, Field>>) -> Vec<KeySuggestion> {
    let of_side = |side: Side| sides[side].iter().filter(|(_, field)| !field.is_mostly(field.calendar_times));
    let mut scored = Vec::new();
    for ((left_name, left), (right_name, right)) in
        of_side(Side::Left).flat_map(|left| of_side(Side::Right).map(move |right| (left, right)))
    {
        let (overlap, uniqueness) = (left.overlap(right), Sides::new(left.uniqueness(), right.uniqueness()));
        // Amounts and times can overlap too, and fields that are the same thing tend to share a name.
        let is_measure = left.fractions * 4 > left.tried || left.is_mostly(left.epoch_times);
        let weight = if is_measure { 0.25 } else { 1.0 }
            * if left_name.eq_ignore_ascii_case(right_name) { 1.0 } else { 0.8 };
        let score = overlap * (uniqueness[Side::Left] * uniqueness[Side::Right]).sqrt() * weight;
        let fields = Sides::new(left_name.clone(), right_name.clone());
        scored.extend((overlap > 0.0).then_some((score, KeySuggestion { fields, overlap, uniqueness })));
    }
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let best = scored.first().map_or(0.0, |&(score, _)| score);
    scored.into_iter().filter(|&(score, _)| score * 10.0 >= best).take(LISTED).map(|(_, key)| key).collect()
}

fn times(fields: &BTreeMap<String, Field>) -> Vec<String> {
    let score = |name: &str, field: &Field| {
        let name = name.to_lowercase();
        let has_name_of_time =
            name.contains("time") || name == "ts" || name.ends_with("_ts") || name.ends_with("_at");
        f64::from(u8::from(has_name_of_time) + u8::from(field.is_mostly(field.calendar_times)))
            + field.uniqueness()
    };
    let mut times: Vec<_> = fields
        .iter()
        .filter(|(_, field)| field.is_mostly(field.calendar_times + field.epoch_times))
        .collect();
    times.sort_by(|one, other| score(other.0, other.1).total_cmp(&score(one.0, one.1)));
    times.into_iter().take(LISTED).map(|(name, _)| name.clone()).collect()
}

impl Suggestions {
    /// The suggestions as one line of JSON, as `abreast profile --json` prints them.
    pub fn to_json(&self) -> String {
        let key_to_json = |key: &KeySuggestion| {
            let mut json = Object::new();
            Side::BOTH.into_iter().for_each(|side| json.string(side.name(), &key.fields[side]));
            json.raw("overlap", format!("{:.3}", key.overlap));
            Side::BOTH.into_iter().for_each(|side| {
                json.raw(&format!("{side}_uniqueness"), format!("{:.3}", key.uniqueness[side]))
            });
            json
        };
        let (mut json, mut suggested, mut times) = (Object::new(), Object::new(), Object::new());
        Side::BOTH.into_iter().for_each(|side| times.strings(side.name(), &self.times[side]));
        suggested.objects("key", self.keys.iter().map(key_to_json));
        suggested.object("time", times);
        self.command.iter().for_each(|command| suggested.string("command", command));
        json.object("suggested", suggested);
        json.finish() + "\n"
    }
}

impl fmt::Display for Suggestions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["left", "right", "overlap", "unique left", "unique right"].map(String::from)];
        rows.extend(self.keys.iter().map(|KeySuggestion { fields, overlap, uniqueness }| {
            let rough = |share: f64| percent((share * 100.0).ceil() / 100.0);
            let [left, right] = Side::BOTH.map(|side| shortened(&fields[side], 60));
            [left, right, rough(*overlap), rough(uniqueness[Side::Left]), rough(uniqueness[Side::Right])]
        }));
        if self.keys.is_empty() {
            writeln!(f, "No field looks like a key: the starts of the sides have no value in common.")?;
        } else {
            let aligns = [Align::Left, Align::Left, Align::Right, Align::Right, Align::Right];
            write!(f, "Fields that look like the key, the likeliest first:\n{}", table(&rows, aligns))?;
        }
        let listed = |side: Side| match &self.times[side][..] {
            [] => "none".to_owned(),
            names => names.iter().map(|name| shortened(name, 60)).collect::<Vec<_>>().join(", "),
        };
        let times = Side::BOTH.map(|side| [side.to_string(), listed(side)]);
        write!(f, "\nFields that look like the time:\n{}", table(&times, [Align::Left; 2]))?;
        match &self.command {
            Some(command) => {
                writeln!(f, "\nNothing has been measured yet. If those are right, run:\n{command}")
            }
            None => writeln!(f, "\nNothing has been measured yet. Name the fields with --key and --time."),
        }
    }
}
