//! Checks that a side has the fields that the job names.

use abreast_core::Side;
use abreast_format::join::Batch;
use abreast_format::{Sightings, excerpt};
use serde::{Deserialize, Serialize};

use super::format::PartitionFormat;
use super::interface::Coverage;
use super::partition::{Partition, Partitions};
use crate::base::error::{Error, Result};

/// A join's key and time must turn up within this many records that pass `where`.
const URGENT_WITHIN: u64 = 10_000;

/// So many records of a group's task show as much as a whole side does.
const TELLING_SHARE: u64 = 100;

/// How many of a side's field names are remembered, and how many a message lists.
const MAX_NAMES: usize = 400;
const LISTED_NAMES: usize = 12;

/// A field that a flag names.
#[derive(Clone, Debug)]
pub(crate) struct NamedField {
    pub name: String,
    pub flag: &'static str,
    /// Whether it must turn up early.
    pub is_urgent: bool,
}

impl NamedField {
    /// Whether the sides each need it, and have flags to name it differently.
    pub fn is_of_each_side(&self) -> bool {
        matches!(self.flag, "--key" | "--time" | "--id" | "--compare")
    }
}

/// What one side has shown of the wanted fields.
#[derive(Clone, Debug)]
pub(crate) struct FieldCheck {
    /// The side's first partition that has records.
    witness: Option<Partition>,
    side: Side,
    wanted: Vec<NamedField>,
    seen: Vec<bool>,
    seen_in_time: Vec<bool>,
    passed: u64,
    names: Vec<String>,
    /// Whether headers have shown all the fields that there are.
    has_all_headers: bool,
}

/// What a side has shown, as a checkpoint has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SeenFields {
    seen: Vec<String>,
    seen_in_time: Vec<String>,
    passed: u64,
}

impl SeenFields {
    /// How many records passed `--where`.
    pub fn passed(&self) -> u64 {
        self.passed
    }

    /// Adds the count of a job that has read other partitions of the side.
    pub fn add(&mut self, other: &SeenFields) {
        self.passed += other.passed;
    }
}

impl FieldCheck {
    pub fn saved(&self) -> SeenFields {
        let names = |flags: &[bool]| {
            self.wanted
                .iter()
                .zip(flags)
                .filter(|(_, is_set)| **is_set)
                .map(|(wanted, _)| wanted.name.clone())
                .collect()
        };
        SeenFields { seen: names(&self.seen), seen_in_time: names(&self.seen_in_time), passed: self.passed }
    }

    pub fn restore(&mut self, shown: &SeenFields, partitions: &Partitions) {
        let has_had_records = shown.passed > 0 || !shown.seen.is_empty();
        self.witness = partitions.iter().find(|each| each.side == self.side && has_had_records).cloned();
        let flags =
            |names: &[String]| self.wanted.iter().map(|wanted| names.contains(&wanted.name)).collect();
        (self.seen, self.seen_in_time, self.passed) =
            (flags(&shown.seen), flags(&shown.seen_in_time), shown.passed);
    }

    pub fn new(side: Side, wanted: Vec<NamedField>) -> Self {
        let unseen = vec![false; wanted.len()];
        let (seen, seen_in_time) = (unseen.clone(), unseen);
        FieldCheck {
            witness: None,
            side,
            wanted,
            seen,
            seen_in_time,
            passed: 0,
            names: Vec::new(),
            has_all_headers: false,
        }
    }

    /// Takes the side's next batch that has readable records, `passed` of which passed `where`.
    pub fn observe(&mut self, partition: &Partition, sightings: &Sightings, passed: u64) {
        self.witness.get_or_insert_with(|| partition.clone());
        for field in 0..self.wanted.len() {
            self.seen[field] |= sightings.seen[field];
            self.seen_in_time[field] |=
                sightings.passed_before[field].is_some_and(|n| self.passed + n < URGENT_WITHIN);
        }
        self.passed += passed;
        self.learn_names(&sightings.names);
    }

    /// Takes the side's next batch of a join. Fails if that cannot be trusted, or a field is known to be missing.
    pub fn take_join_batch(
        &mut self,
        partition: &Partition,
        batch: &Batch,
        partitions: &Partitions,
        formats: &[Option<PartitionFormat>],
    ) -> Result<()> {
        if let Some((line, fault)) = batch.failure() {
            return Err(partition.error(Some(line), fault));
        }
        if batch.passed + batch.filtered == 0 {
            return Ok(());
        }
        self.observe(partition, &batch.sightings, batch.passed);
        self.observe_headers(partitions, formats);
        self.check(false)
    }

    /// Takes the headers, if all of the side's partitions are known to be tables and one has records.
    pub fn observe_headers(&mut self, partitions: &Partitions, formats: &[Option<PartitionFormat>]) {
        if self.has_all_headers || self.witness.is_none() {
            return;
        }
        let of_side = partitions.iter().zip(formats).filter(|(partition, _)| partition.side == self.side);
        let Some(tables) =
            of_side.map(|(_, formats)| formats.as_ref()?.layout.syntax.table()).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        self.has_all_headers = true;
        for table in tables {
            self.learn_names(&table.columns);
            for (wanted, seen) in self.wanted.iter().zip(&mut self.seen) {
                *seen |= table.column(&wanted.name).is_some();
            }
        }
    }

    fn learn_names(&mut self, names: &[String]) {
        for name in names {
            if self.names.len() < MAX_NAMES && !self.names.contains(name) {
                self.names.push(name.clone());
            }
        }
    }

    fn overdue(&self) -> Option<usize> {
        (0..self.wanted.len())
            .find(|&field| self.wanted[field].is_urgent && !self.seen_in_time[field])
            .filter(|_| self.passed > 0 && self.witness.is_some())
    }

    /// Whether records have passed `where`, and none of them had some urgent field.
    pub fn is_in_doubt(&self) -> bool {
        self.overdue().is_some()
    }

    /// Whether the side has records, and none so far has this field.
    pub fn lacks(&self, field: usize) -> bool {
        self.witness.is_some() && !self.seen[field]
    }

    pub fn has(&self, name: &str) -> bool {
        self.wanted.iter().zip(&self.seen).any(|(wanted, &seen)| seen && wanted.name == name)
    }

    pub fn passed(&self) -> u64 {
        self.passed
    }

    pub fn wanted(&self) -> &[NamedField] {
        &self.wanted
    }

    /// Whether its end would show which fields the side has. That of a few records of one partition does not.
    fn is_telling(&self) -> bool {
        self.passed >= TELLING_SHARE || self.coverage() == Coverage::Whole
    }

    /// How much of the side this job reads, as far as that matters: a side without records lacks no field.
    pub fn coverage(&self) -> Coverage {
        self.witness.as_ref().map_or(Coverage::Whole, |partition| partition.input.abilities().coverage)
    }

    /// Whether the fields seen so far are all that the side has.
    pub fn is_complete(&self, has_ended: bool) -> bool {
        (has_ended && self.is_telling()) || self.has_all_headers
    }

    /// Fails if a field is known to be missing.
    pub fn check(&self, has_ended: bool) -> Result<()> {
        let has_ended = has_ended && self.is_telling();
        let absent = (0..self.wanted.len()).find(|&field| self.is_complete(has_ended) && self.lacks(field));
        let overdue =
            self.overdue().filter(|_| !self.has_all_headers && (has_ended || self.passed >= URGENT_WITHIN));
        absent.or(overdue).map_or(Ok(()), |field| Err(self.missing(field, has_ended)))
    }

    /// The error for a field that the side lacks.
    pub fn missing(&self, field: usize, has_ended: bool) -> Error {
        let NamedField { name, flag, .. } = &self.wanted[field];
        let mut problem = match (self.has_all_headers, has_ended) {
            (true, _) => format!("the header has no column '{name}'"),
            (false, true) if self.seen[field] => {
                format!("no record that passes --{}-where has the field '{name}'", self.side)
            }
            (false, true) => format!("no record has the field '{name}'"),
            (false, false) => format!("none of the first {URGENT_WITHIN} records has the field '{name}'"),
        };
        problem += &format!(", which {flag} names");
        let quoted = |names: &[&String], between| {
            names
                .iter()
                .map(|name| format!("'{}'", excerpt(name.as_bytes())))
                .collect::<Vec<_>>()
                .join(between)
        };
        let closest = closest(name, &self.names);
        if self.has_all_headers && self.names.iter().any(|name| name.starts_with("{\"")) {
            problem += "; if it is JSON Lines, pass --input-format jsonl";
        } else if !closest.is_empty() {
            problem += &format!("; did you mean {}?", quoted(&closest, " or "));
        } else if self.has_all_headers && name.parse::<u32>().is_ok() {
            problem += "; if the first row is a record, pass --no-header";
        }
        let listed: Vec<&String> = self.names.iter().take(LISTED_NAMES).collect();
        let more = if self.names.len() > LISTED_NAMES { " and more" } else { "" };
        // A checkpoint does not have them.
        if !listed.is_empty() {
            problem += &format!("\n  Its fields are {}{more}.", quoted(&listed, ", "));
        }
        if self.wanted[field].is_of_each_side() {
            let option = flag.trim_start_matches('-');
            problem +=
                &format!("\n  If the sides name it differently, use --left-{option} and --right-{option}.");
        }
        self.witness.as_ref().expect("only a side with records can lack a field").error(None, problem)
    }
}

pub(crate) fn closest<'a>(name: &str, known: &'a [String]) -> Vec<&'a String> {
    let lower = name.to_lowercase();
    let likeness = |other: &String| {
        let other = excerpt(other.as_bytes()).to_lowercase();
        let contains =
            other.len().min(lower.len()) >= 2 && (other.contains(&lower) || lower.contains(&other));
        strsim::jaro_winkler(&lower, &other).max(if contains { 0.8 } else { 0.0 })
    };
    let mut scored: Vec<(f64, &String)> = known.iter().map(|other| (likeness(other), other)).collect();
    scored.retain(|&(likeness, other)| likeness >= 0.8 && other != name);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(3).map(|(_, other)| other).collect()
}
