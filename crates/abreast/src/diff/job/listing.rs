//! The back of a diff that finds every difference: describes them on any thread, and hands them over in order.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;

use abreast_core::Side;
use abreast_core::diff::{Difference, Reason};
use abreast_format::message_key;
use serde::{Deserialize, Serialize};

use super::pipeline::DiffPipeline;
use super::plan::Plan;
use super::shard::Finding;
use super::{Differences, Evidence};
use crate::connect::Publisher;
use crate::error::{Error, Result};
use crate::heaviest::Heaviest;
use crate::live::Overseer;
use crate::out_dir::{Lengths, OutFiles};
use crate::publish::{RowId, frame, send};
use crate::report::{Card, SAMPLED};
use crate::scheduler::{InOrder, Task};
use crate::storage::Unsynced;

/// How many differences are described at a time.
const CHUNK: usize = 512;

/// Who hears of each difference.
pub(super) enum Listener<'a> {
    None,
    Callback(&'a mut (dyn FnMut(&Evidence) + Send)),
    Writer(&'a mut (dyn Write + Send)),
    Publisher(&'a dyn Publisher),
}

impl<'a> Listener<'a> {
    pub fn publisher(&self) -> Option<&'a dyn Publisher> {
        if let Listener::Publisher(publisher) = self { Some(*publisher) } else { None }
    }

    /// The same listener, for no longer than the job's other parts live.
    pub fn reborrow(&mut self) -> Listener<'_> {
        match self {
            Listener::None => Listener::None,
            Listener::Callback(callback) => Listener::Callback(&mut **callback),
            Listener::Writer(writer) => Listener::Writer(&mut **writer),
            Listener::Publisher(publisher) => Listener::Publisher(*publisher),
        }
    }
}

/// Differences, each with its line of JSON and its message if those are wanted.
type Described = Vec<(Evidence, String, Vec<u8>)>;

/// A difference with its key and its id, for a publisher.
fn message(plan: &Plan, finding: &Finding, line: &str) -> Vec<u8> {
    let (Difference { reason, key, records }, mut message) = (&finding.difference, Vec::new());
    let id = |out: &mut Vec<u8>| {
        let (mut id, mut position) = (RowId::new(out, reason.name()), 0);
        for (side, held) in Side::BOTH.into_iter().filter_map(|side| Some((side, records[side].as_ref()?))) {
            id.record(side, &plan.partitions[held.partition as usize].name, held.line, held.text());
            position = held.position;
        }
        id.finish(position);
    };
    let key = key.with_bytes(|key| message_key(key.to_vec()));
    frame(&mut message, Some(&key), id, |out| out.extend(line.as_bytes()));
    message
}

fn name_of(kind: Reason) -> String {
    format!("{kind}.jsonl")
}

/// The differences so far, in brief.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub by_kind: Vec<(Reason, u64)>,
    by_field: Heaviest,
    by_key: Heaviest,
    first: Vec<Evidence>,
}

impl Default for Listed {
    fn default() -> Self {
        let (by_field, by_key, first) = Default::default();
        Listed { by_kind: Reason::KINDS.iter().map(|&kind| (kind, 0)).collect(), by_field, by_key, first }
    }
}

impl Listed {
    pub fn total(&self) -> u64 {
        self.by_kind.iter().map(|(_, count)| count).sum()
    }

    /// Takes the next, and gives how many there are of its kind.
    pub fn take(&mut self, difference: &Evidence) -> u64 {
        let Listed { by_kind, by_field, by_key, first } = self;
        difference.fields.iter().for_each(|field| by_field.add(&field.name, 1));
        by_key.add(&difference.key, 1);
        first.extend((first.len() < Differences::FIRST).then(|| difference.clone()));
        let (_, count) =
            by_kind.iter_mut().find(|(kind, _)| *kind == difference.reason).expect("it is a kind");
        *count += 1;
        *count
    }

    /// Adds those of other keys.
    pub fn add(&mut self, other: &Listed) {
        self.by_kind.iter_mut().zip(&other.by_kind).for_each(|((_, count), (_, more))| *count += more);
        self.by_field.add_all(&other.by_field);
        self.by_key.add_all(&other.by_key);
        self.first.extend(other.first.iter().take(Differences::FIRST - self.first.len()).cloned());
    }

    pub fn differences(self) -> Differences {
        let Listed { by_kind, by_field, by_key, first } = self;
        Differences { by_kind, by_field: by_field.ranking(), by_key: by_key.ranking(), first }
    }
}

pub(super) struct Outlet<'a> {
    listener: Listener<'a>,
    files: Option<OutFiles>,
    pub listed: Listed,
    pub cards: Vec<(Reason, Card)>,
}

impl Outlet<'_> {
    fn take(&mut self, described: Described) -> Result<()> {
        let lines = |is_wanted: &dyn Fn(Reason) -> bool| -> String {
            described
                .iter()
                .filter(|(each, ..)| is_wanted(each.reason))
                .map(|(_, line, _)| line.as_str())
                .collect()
        };
        self.write_files(|kind| lines(&|each| each == kind))?;
        match &mut self.listener {
            Listener::None => {}
            Listener::Callback(callback) => {
                described.iter().for_each(|(difference, ..)| callback(difference))
            }
            Listener::Publisher(publisher) => described.iter().try_for_each(|(difference, _, message)| {
                send(*publisher, difference.reason.name(), message)
            })?,
            Listener::Writer(writer) => {
                (writer.write_all(lines(&|_| true).as_bytes()).and_then(|()| writer.flush()))
                    .map_err(|cause| Error::output("the output", &cause))?
            }
        }
        for (difference, ..) in described {
            let is_sampled = self.listed.take(&difference) <= SAMPLED as u64;
            self.cards.extend(is_sampled.then(|| (difference.reason, Card::of_difference(&difference))));
        }
        Ok(())
    }

    /// It makes all the files, so that an empty one shows that there was no such difference.
    pub fn write_files(&mut self, lines_of: impl Fn(Reason) -> String) -> Result<()> {
        let Some(files) = &mut self.files else { return Ok(()) };
        Reason::KINDS
            .iter()
            .try_for_each(|&kind| files.file(&name_of(kind), Vec::new)?.append(lines_of(kind).as_bytes()))
    }

    pub fn flush(&self) -> Result<()> {
        self.listener.publisher().map_or(Ok(()), Publisher::flush)
    }

    /// Hands a checkpoint all that has been written.
    pub fn secure(&mut self, unsynced: &mut Unsynced) -> Result<Lengths> {
        self.flush()?;
        self.files.as_mut().map_or(Ok(Lengths::new()), |files| files.secure(unsynced))
    }
}

pub(super) struct Listing<'a> {
    plan: &'a Plan,
    wants_json: bool,
    publishes: bool,
    findings: VecDeque<Finding>,
    /// How many this process has had, by [`Reason`].
    pub found: BTreeMap<Reason, u64>,
    described: InOrder<Described>,
    /// `None` while it is writing.
    outlet: Option<Box<Outlet<'a>>>,
}

impl<'a> Listing<'a> {
    /// Fails if writing would destroy an input.
    pub fn new(plan: &'a Plan, listener: Listener<'a>, overseer: &Overseer) -> Result<Self> {
        let (names, kept) = (
            Reason::KINDS.iter().map(|&kind| name_of(kind)),
            overseer.store.as_ref().map(|store| store.kept().files),
        );
        let files =
            plan.job.out.as_deref().map(|out| OutFiles::new(&overseer.storage(), out, names.collect(), kept));
        files.iter().try_for_each(|files| files.protect(&plan.partitions))?;
        let publishes = listener.publisher().is_some();
        let wants_json = files.is_some() || publishes || matches!(listener, Listener::Writer(_));
        let outlet = Box::new(Outlet { listener, files, listed: Listed::default(), cards: Vec::new() });
        Ok(Listing {
            plan,
            wants_json,
            publishes,
            findings: VecDeque::new(),
            found: BTreeMap::new(),
            described: InOrder::default(),
            outlet: Some(outlet),
        })
    }

    pub fn push(&mut self, findings: Vec<Finding>) {
        findings.iter().for_each(|finding| *self.found.entry(finding.difference.reason).or_default() += 1);
        if self.findings.is_empty() {
            // The end of a feed can bring millions, which are not worth copying.
            self.findings = findings.into();
        } else {
            self.findings.extend(findings);
        }
    }

    pub fn has_room(&self) -> bool {
        self.findings.len() < CHUNK
    }

    pub fn is_idle(&self) -> bool {
        self.findings.is_empty() && self.described.is_empty() && self.outlet.is_some()
    }

    pub fn task(&mut self) -> Option<Task<'a, DiffPipeline<'a>>> {
        if self.described.peek().is_some()
            && let Some(mut outlet) = self.outlet.take()
        {
            let described = self.described.pop()?;
            let progress = &self.plan.budget.progress;
            let write = move || (progress.writing(|| outlet.take(described)), outlet);
            return Some(Task::new("write", write, |pipeline: &mut DiffPipeline<'a>, (written, outlet)| {
                pipeline.listing.outlet = Some(outlet);
                written
            }));
        }
        if self.findings.is_empty() || self.described.len() >= self.plan.budget.depth {
            return None;
        }
        let (plan, wants_json, publishes, ticket) =
            (self.plan, self.wants_json, self.publishes, self.described.reserve());
        let chunk: Vec<Finding> = self.findings.drain(..CHUNK.min(self.findings.len())).collect();
        let describe = move |finding: Finding| {
            let evidence = Evidence::new(plan, &finding);
            let line = if wants_json { evidence.to_json() } else { String::new() };
            let message = if publishes { message(plan, &finding, &line) } else { Vec::new() };
            (evidence, line, message)
        };
        let work = move || chunk.into_iter().map(describe).collect();
        Some(Task::new("describe", work, |pipeline: &mut DiffPipeline<'a>, described| {
            pipeline.listing.described.fill(ticket, described);
            Ok(())
        }))
    }

    /// It must be idle.
    pub fn outlet(&mut self) -> &mut Outlet<'a> {
        self.outlet.as_mut().expect("everything has been written")
    }
}
