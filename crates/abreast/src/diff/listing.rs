//! The last stages of a diff under `--all`, which describe differences on any thread and write them in order.

use std::collections::VecDeque;

use abreast_core::Side;
use abreast_core::diff::{Difference, Reason};
use abreast_format::message_key;
use abreast_format::typed::record_text;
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

/// How many differences one task describes.
const CHUNK_LENGTH: usize = 512;

/// The name of the file that has the differences of one kind.
pub(crate) fn file_name(kind: Reason) -> String {
    format!("{kind}.jsonl")
}

/// A summary of the differences so far, which a checkpoint stores.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DifferenceSummary {
    by_kind: DifferenceCounts,
    by_field: TopCounter,
    by_key: TopCounter,
    first: Vec<Evidence>,
}

impl DifferenceSummary {
    pub fn total(&self) -> u64 {
        self.by_kind.total()
    }

    /// Counts the next difference, and returns how many there now are of its kind.
    pub fn add(&mut self, difference: &Evidence) -> u64 {
        for field in &difference.fields {
            self.by_field.add(&field.name, 1);
        }
        self.by_key.add(&difference.key, 1);
        if self.first.len() < Differences::FIRST {
            self.first.push(difference.clone());
        }
        self.by_kind.add(difference.reason, 1);
        self.by_kind.get(difference.reason)
    }

    /// Adds the summary of a job that has compared other keys.
    pub fn merge(&mut self, other: &DifferenceSummary) {
        self.by_kind.merge(&other.by_kind);
        self.by_field.add_all(&other.by_field);
        self.by_key.add_all(&other.by_key);
        let room = Differences::FIRST - self.first.len();
        self.first.extend(other.first.iter().take(room).cloned());
    }

    /// Converts the summary to its public form.
    pub fn differences(self) -> Differences {
        Differences {
            by_kind: self.by_kind.of_every_kind(),
            by_field: self.by_field.ranking(),
            by_key: self.by_key.ranking(),
            first: self.first,
        }
    }
}

/// The encodings of a difference that the sink needs.
#[derive(Clone, Copy)]
struct WantedEncodings {
    json_line: bool,
    message: bool,
}

/// A difference that is ready to be written. An encoding that the sink does not need is left empty.
struct DescribedDifference {
    evidence: Evidence,
    json_line: String,
    message: Vec<u8>,
}

impl DescribedDifference {
    fn new(plan: &DiffPlan, finding: &Finding, wanted: WantedEncodings) -> Self {
        let evidence = Evidence::new(plan, finding);
        let json_line = if wanted.json_line { evidence.to_json() } else { String::new() };
        let message = if wanted.message { encode_message(plan, finding, &json_line) } else { Vec::new() };
        DescribedDifference { evidence, json_line, message }
    }
}

/// Encodes a difference with its key and its id, for a publisher.
fn encode_message(plan: &DiffPlan, finding: &Finding, json_line: &str) -> Vec<u8> {
    let Difference { reason, key, records } = &finding.difference;
    let write_id = |out: &mut Vec<u8>| {
        let mut id = RowId::new(out, reason.name());
        let mut position = 0;
        for side in Side::BOTH {
            let Some(record) = &records[side] else { continue };
            id.record(
                side,
                &plan.partitions[record.partition as usize].name,
                record.line,
                &record_text(record.text()),
            );
            position = record.position;
        }
        id.finish(position);
    };
    let key = key.with_bytes(|key| message_key(key.to_vec()));
    let mut message = Vec::new();
    frame(&mut message, Some(&key), write_id, |out| out.extend(json_line.as_bytes()));
    message
}

/// Writes differences to the sink, tells the caller of each, and sums them up.
pub(crate) struct DifferenceWriter<'a> {
    pub sink: Sink<'a>,
    on_difference: Option<&'a (dyn Fn(&Evidence) + Sync)>,
    pub summary: DifferenceSummary,
    /// The first differences of each kind, for the report.
    pub cards: Vec<(Reason, Card)>,
}

impl DifferenceWriter<'_> {
    fn write(&mut self, chunk: Vec<DescribedDifference>) -> Result<()> {
        self.append_to_files(&chunk)?;
        self.write_to_stream(&chunk)?;
        for DescribedDifference { evidence, .. } in chunk {
            if let Some(on_difference) = self.on_difference {
                on_difference(&evidence);
            }
            let count_of_kind = self.summary.add(&evidence);
            if count_of_kind <= CARDS_PER_KIND as u64 {
                self.cards.push((evidence.reason, Card::of_difference(&evidence)));
            }
        }
        Ok(())
    }

    /// Makes sure that every kind has its file, so that an empty one shows that there was no such difference.
    pub fn create_missing_files(&mut self) -> Result<()> {
        self.append_to_files(&[])
    }

    fn append_to_files(&mut self, chunk: &[DescribedDifference]) -> Result<()> {
        let Some(directory) = &mut self.sink.directory else { return Ok(()) };
        for &kind in Reason::KINDS.iter() {
            let of_kind = chunk.iter().filter(|difference| difference.evidence.reason == kind);
            let lines: String = of_kind.map(|difference| difference.json_line.as_str()).collect();
            directory.append_text(&file_name(kind), Vec::new, lines.as_bytes())?;
        }
        Ok(())
    }

    fn write_to_stream(&mut self, chunk: &[DescribedDifference]) -> Result<()> {
        let Some(stream) = &mut self.sink.stream else { return Ok(()) };
        if stream.row_form() == RowForm::Messages {
            for difference in chunk {
                stream.write(difference.evidence.reason.name(), &difference.message)?;
            }
        } else if let Some(first) = chunk.first() {
            let lines: String = chunk.iter().map(|difference| difference.json_line.as_str()).collect();
            stream.write(first.evidence.reason.name(), lines.as_bytes())?;
        }
        stream.end_batch()
    }
}

/// Queues differences, and hands out the tasks that describe and write them.
pub(crate) struct Listing<'a> {
    plan: &'a DiffPlan,
    wanted_encodings: WantedEncodings,
    /// The differences that no task has begun to describe.
    undescribed: VecDeque<Finding>,
    /// How many differences this process has found, whether or not they have been written yet.
    found: DifferenceCounts,
    described: InOrder<Vec<DescribedDifference>>,
    /// The writer, unless a task has it.
    writer: Option<Box<DifferenceWriter<'a>>>,
}

impl<'a> Listing<'a> {
    pub fn new(
        plan: &'a DiffPlan,
        sink: Sink<'a>,
        on_difference: Option<&'a (dyn Fn(&Evidence) + Sync)>,
    ) -> Self {
        let wanted_encodings = WantedEncodings {
            json_line: sink.directory.is_some() || sink.stream.is_some(),
            message: sink.stream.as_ref().is_some_and(|stream| stream.row_form() == RowForm::Messages),
        };
        let writer = DifferenceWriter {
            sink,
            on_difference,
            summary: DifferenceSummary::default(),
            cards: Vec::new(),
        };
        Listing {
            plan,
            wanted_encodings,
            undescribed: VecDeque::new(),
            found: DifferenceCounts::default(),
            described: InOrder::default(),
            writer: Some(Box::new(writer)),
        }
    }

    pub fn push(&mut self, findings: Vec<Finding>) {
        for finding in &findings {
            self.found.add(finding.difference.reason, 1);
        }
        if self.undescribed.is_empty() {
            // The end of a feed can bring millions of findings, so their vector is reused instead of copied.
            self.undescribed = findings.into();
        } else {
            self.undescribed.extend(findings);
        }
    }

    /// How many differences of each kind this process has found.
    pub fn found_by_kind(&self) -> Vec<(Reason, u64)> {
        self.found.of_every_kind()
    }

    pub fn has_room(&self) -> bool {
        self.undescribed.len() < CHUNK_LENGTH
    }

    /// Whether every difference so far has been written.
    pub fn is_idle(&self) -> bool {
        self.undescribed.is_empty() && self.described.is_empty() && self.writer.is_some()
    }

    pub fn task(&mut self) -> Option<Task<'a, Self>> {
        self.write_task().or_else(|| self.describe_task())
    }

    fn write_task(&mut self) -> Option<Task<'a, Self>> {
        if self.described.peek().is_none() || self.writer.is_none() {
            return None;
        }
        let chunk = self.described.pop()?;
        let mut writer = self.writer.take()?;
        let progress = &self.plan.budget.progress;
        let write = move || {
            let result = progress.track_write(|| writer.write(chunk));
            (writer, result)
        };
        Some(Task::new("write", write, |listing: &mut Self, (writer, result)| {
            listing.writer = Some(writer);
            result
        }))
    }

    fn describe_task(&mut self) -> Option<Task<'a, Self>> {
        if self.undescribed.is_empty() || self.described.len() >= self.plan.budget.queue_depth {
            return None;
        }
        let plan = self.plan;
        let wanted = self.wanted_encodings;
        let ticket = self.described.reserve();
        let length = CHUNK_LENGTH.min(self.undescribed.len());
        let chunk: Vec<Finding> = self.undescribed.drain(..length).collect();
        let describe = move || {
            chunk.into_iter().map(|finding| DescribedDifference::new(plan, &finding, wanted)).collect()
        };
        Some(Task::new("describe", describe, move |listing: &mut Self, described| {
            listing.described.fill(ticket, described);
            Ok(())
        }))
    }

    /// The summary of the differences that have been written. The listing must be idle.
    pub fn summary(&self) -> &DifferenceSummary {
        &self.writer.as_ref().expect("the listing is idle, so no task has its writer").summary
    }

    /// The writer. The listing must be idle.
    pub fn writer(&mut self) -> &mut DifferenceWriter<'a> {
        self.writer.as_mut().expect("the listing is idle, so no task has its writer")
    }
}
