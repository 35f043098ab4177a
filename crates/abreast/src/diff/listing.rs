//! The back of a diff that finds every difference: describes them on any thread, and hands them over in order.

use std::collections::{BTreeMap, VecDeque};

use abreast_core::Side;
use abreast_core::diff::{Difference, Reason};
use abreast_format::message_key;
use serde::{Deserialize, Serialize};

use super::findings::evidence::Evidence;
use super::findings::verdict::Differences;
use super::kind_counts::DifferenceCounts;
use super::plan::DiffPlan;
use super::shards::shard::Finding;
use crate::base::error::Result;
use crate::base::scheduler::{InOrder, Task};
use crate::base::top_counter::TopCounter;
use crate::sink::{CARDS_PER_KIND, Card, RowForm, RowId, Sink, frame};

/// How many differences are described at a time.
const CHUNK: usize = 512;

/// Differences, each with its line of JSON and its message if those are wanted.
type Described = Vec<(Evidence, String, Vec<u8>)>;

/// A difference with its key and its id, for a publisher.
fn message(plan: &DiffPlan, finding: &Finding, line: &str) -> Vec<u8> {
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

pub(crate) fn file_name(kind: Reason) -> String {
    format!("{kind}.jsonl")
}

/// The differences so far, in brief.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Listed {
    by_kind: DifferenceCounts,
    by_field: TopCounter,
    by_key: TopCounter,
    first: Vec<Evidence>,
}

impl Listed {
    pub fn total(&self) -> u64 {
        self.by_kind.total()
    }

    /// Takes the next, and gives how many there are of its kind.
    pub fn take(&mut self, difference: &Evidence) -> u64 {
        let Listed { by_kind, by_field, by_key, first } = self;
        difference.fields.iter().for_each(|field| by_field.add(&field.name, 1));
        by_key.add(&difference.key, 1);
        first.extend((first.len() < Differences::FIRST).then(|| difference.clone()));
        by_kind.add(difference.reason, 1);
        by_kind.get(difference.reason)
    }

    /// Adds those of other keys.
    pub fn add(&mut self, other: &Listed) {
        self.by_kind.merge(&other.by_kind);
        self.by_field.add_all(&other.by_field);
        self.by_key.add_all(&other.by_key);
        self.first.extend(other.first.iter().take(Differences::FIRST - self.first.len()).cloned());
    }

    pub fn differences(self) -> Differences {
        let Listed { by_kind, by_field, by_key, first } = self;
        Differences {
            by_kind: by_kind.of_every_kind(),
            by_field: by_field.ranking(),
            by_key: by_key.ranking(),
            first,
        }
    }
}

pub(crate) struct Outlet<'a> {
    pub sink: Sink<'a>,
    on_difference: Option<&'a (dyn Fn(&Evidence) + Sync)>,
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
        if let Some(stream) = &mut self.sink.stream {
            if stream.row_form() == RowForm::Messages {
                for (difference, _, message) in &described {
                    stream.write(difference.reason.name(), message)?;
                }
            } else if let Some((first, ..)) = described.first() {
                stream.write(first.reason.name(), lines(&|_| true).as_bytes())?;
            }
            stream.end_batch()?;
        }
        for (difference, ..) in described {
            if let Some(on_difference) = self.on_difference {
                on_difference(&difference);
            }
            let is_sampled = self.listed.take(&difference) <= CARDS_PER_KIND as u64;
            self.cards.extend(is_sampled.then(|| (difference.reason, Card::of_difference(&difference))));
        }
        Ok(())
    }

    /// It makes all the files, so that an empty one shows that there was no such difference.
    pub fn write_files(&mut self, lines_of: impl Fn(Reason) -> String) -> Result<()> {
        let Some(directory) = &mut self.sink.directory else { return Ok(()) };
        for &kind in Reason::KINDS.iter() {
            directory.append_text(&file_name(kind), Vec::new, lines_of(kind).as_bytes())?;
        }
        Ok(())
    }
}

pub(crate) struct Listing<'a> {
    plan: &'a DiffPlan,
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
    pub fn new(
        plan: &'a DiffPlan,
        sink: Sink<'a>,
        on_difference: Option<&'a (dyn Fn(&Evidence) + Sync)>,
    ) -> Self {
        let publishes = sink.stream.as_ref().is_some_and(|stream| stream.row_form() == RowForm::Messages);
        let wants_json = sink.directory.is_some() || sink.stream.is_some();
        let outlet = Box::new(Outlet { sink, on_difference, listed: Listed::default(), cards: Vec::new() });
        Listing {
            plan,
            wants_json,
            publishes,
            findings: VecDeque::new(),
            found: BTreeMap::new(),
            described: InOrder::default(),
            outlet: Some(outlet),
        }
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

    pub fn task(&mut self) -> Option<Task<'a, Self>> {
        if self.described.peek().is_some()
            && let Some(mut outlet) = self.outlet.take()
        {
            let described = self.described.pop()?;
            let progress = &self.plan.budget.progress;
            let write = move || (progress.writing(|| outlet.take(described)), outlet);
            return Some(Task::new("write", write, |listing: &mut Self, (written, outlet)| {
                listing.outlet = Some(outlet);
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
        Some(Task::new("describe", work, |listing: &mut Self, described| {
            listing.described.fill(ticket, described);
            Ok(())
        }))
    }

    /// The listing must be idle.
    pub fn listed(&self) -> &Listed {
        &self.outlet.as_ref().expect("an idle listing has its outlet").listed
    }

    /// The listing must be idle.
    pub fn outlet(&mut self) -> &mut Outlet<'a> {
        self.outlet.as_mut().expect("everything has been written")
    }
}
