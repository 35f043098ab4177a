//! A join in a checkpoint: its totals, its open records, those ahead of the clock, and its ids.

use std::collections::BTreeMap;

use abreast_core::join::{Saved, Tally};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::StoredId;
use abreast_format::join::{Sorted, Stored, StoredAhead};
use serde::{Deserialize, Serialize};

use super::feed::stamp::Stamper;
use super::output::Output;
use super::output::columns::Columns;
use super::output::rejections::Cause;
use super::pipeline::JoinPipeline;
use super::plan::JoinPlan;
use super::shards::Shards;
use crate::base::error::Result;
use crate::source::SeenFields;
use crate::state::{Frame, FrameReader, FrameWriter, Recovery, Section};

/// How many records ahead their slots are loaded while they are saved.
const LOOKAHEAD: usize = 12;

#[derive(Serialize, Deserialize)]
pub(crate) struct JoinTotals {
    pub clock: Timestamp,
    /// Records that are ahead of the clock count as open.
    pub tally: Tally,
    next_order: u64,
    stampers: Vec<Stamper>,
    shown: Sides<SeenFields>,
    causes: Sides<BTreeMap<String, Cause>>,
    columns: Columns,
    format: Option<String>,
}

impl JoinTotals {
    pub fn watermark(&self, partition: usize) -> Option<Timestamp> {
        self.stampers
            .get(partition)
            .map(Stamper::watermark)
            .filter(|&watermark| watermark != Timestamp::START)
    }

    /// Adds those of a job with other partitions, as far as they are shown.
    pub fn add(&mut self, other: JoinTotals) {
        self.clock = self.clock.min(other.clock);
        self.tally += &other.tally;
        self.stampers.extend(other.stampers);
        for (own, other) in self.shown.iter_mut().zip(other.shown.iter()) {
            own.add(other);
        }
        for (own, others) in self.causes.iter_mut().zip(other.causes) {
            for (name, cause) in others {
                own.entry(name).and_modify(|known| known.count += cause.count).or_insert(cause);
            }
        }
    }

    /// How many of each side's records passed `--where`.
    pub fn passed(&self) -> Sides<u64> {
        Sides::from_fn(|side| self.shown[side].passed())
    }

    /// Why most of a side's rejected records were.
    pub fn commonest_reason(&self, side: Side) -> Option<&str> {
        self.causes[side].iter().max_by_key(|(_, cause)| cause.count).map(|(name, _)| name.as_str())
    }
}

/// A join's part of a checkpoint, while it is restored.
pub(crate) struct SavedJoin {
    totals: JoinTotals,
    /// The frames after the totals.
    frames: FrameReader,
    recovery: Recovery,
}

impl SavedJoin {
    pub fn read(mut frames: FrameReader, plan: &JoinPlan, recovery: Recovery) -> Result<Self> {
        let mut totals: JoinTotals = frames.json(Section::Totals)?;
        let numbers = &plan.mapping.numbers;
        if totals.stampers.len() != numbers.len() {
            return Err(frames.inconsistent());
        }
        for cause in totals.causes.iter_mut().flat_map(BTreeMap::values_mut) {
            cause.first_partition =
                *numbers.get(cause.first_partition).ok_or_else(|| frames.inconsistent())?;
        }
        if recovery.has_own_output() {
            totals.tally = totals.tally.carried_forward();
        }
        Ok(SavedJoin { totals, frames, recovery })
    }

    pub fn clock(&self) -> Timestamp {
        self.totals.clock
    }

    /// Gives the partitions and the output what they need before any record is read.
    pub fn prepare(&self, plan: &JoinPlan, stampers: &mut [Stamper], output: &mut Output) {
        for (&number, saved) in plan.mapping.numbers.iter().zip(&self.totals.stampers) {
            stampers[number] = saved.clone();
        }
        for (&successor, &predecessor) in &plan.mapping.predecessors {
            stampers[successor].watermark = stampers[predecessor].watermark.clone();
        }
        let format = self.totals.format.as_ref().and_then(|name| name.parse().ok());
        output.restore(self.totals.columns.clone(), format, self.recovery);
    }

    /// Gives the stages everything else.
    pub fn restore(mut self, pipeline: &mut JoinPipeline<'_>) -> Result<()> {
        while let Some(frame) = self.frames.next()? {
            match frame.section {
                Section::Open => self.restore_open(&frame, pipeline)?,
                Section::Ahead | Section::Spilled => self.restore_ahead(&frame, pipeline)?,
                Section::Ids => self.restore_ids(&frame, pipeline)?,
                _ => return Err(self.frames.inconsistent()),
            }
        }
        let JoinTotals { clock, mut tally, next_order, shown, causes, .. } = self.totals;
        // The records that are ahead of the clock are counted again when they take effect.
        for (ledger, &ahead) in tally.ledger.iter_mut().zip(pipeline.feed.admitted.iter()) {
            let without_ahead =
                |count: u64| count.checked_sub(ahead).ok_or_else(|| self.frames.inconsistent());
            ledger.read = without_ahead(ledger.read)?;
            ledger.open = without_ahead(ledger.open)?;
        }
        pipeline.feed.tally = tally;
        for (check, seen) in pipeline.feed.presence.iter_mut().zip(shown) {
            check.restore(&seen, &pipeline.plan.partitions);
        }
        pipeline.rejections.causes = causes;
        pipeline.shards.next_order = next_order;
        pipeline.shards.finish_restoring(clock);
        Ok(())
    }

    /// Gives a stored record the number that its partition has in this run.
    fn renumber(&self, record: &mut Stored<'_>, pipeline: &JoinPipeline<'_>) -> Result<()> {
        match pipeline.plan.mapping.numbers.get(record.partition as usize) {
            Some(&number) if pipeline.feed.input.formats[number].is_some() => {
                record.partition = number as u32;
                Ok(())
            }
            _ => Err(self.frames.inconsistent()),
        }
    }

    fn restore_open(&self, frame: &Frame, pipeline: &mut JoinPipeline<'_>) -> Result<()> {
        let records: Vec<Saved<Stored<'_>>> = self.frames.items(frame)?;
        let text_bytes: usize = records.iter().map(|saved| saved.this.record.text.len()).sum();
        let record_bytes = text_bytes / records.len().max(1);
        for mut saved in records {
            for admitted in [&mut saved.this].into_iter().chain(&mut saved.newest) {
                self.renumber(&mut admitted.record, pipeline)?;
            }
            if self.recovery.has_own_output() {
                saved.carry_forward();
            }
            let hash = pipeline.plan.hasher.hash(saved.this.record.key);
            pipeline.shards.restore(hash, record_bytes, |machine| machine.restore(saved, hash));
        }
        Ok(())
    }

    fn restore_ahead(&self, frame: &Frame, pipeline: &mut JoinPipeline<'_>) -> Result<()> {
        let mut records: Vec<StoredAhead<'_>> = self.frames.items(frame)?;
        for ahead in &mut records {
            self.renumber(&mut ahead.record, pipeline)?;
            pipeline.feed.admitted[ahead.side] += 1;
        }
        pipeline.ahead.restore(Sorted::restore(&records, &pipeline.plan.hasher), frame.section)
    }

    fn restore_ids(&self, frame: &Frame, pipeline: &mut JoinPipeline<'_>) -> Result<()> {
        let plan = pipeline.plan;
        for id in self.frames.items::<StoredId<'_>>(frame)? {
            let (key_hash, hash, identity) =
                id.restore(plan.key_fields, &plan.hasher, |key| plan.hasher.hash(key));
            pipeline.shards.restore(key_hash, 0, |machine| machine.restore_id(&id, hash, identity));
        }
        Ok(())
    }
}

/// Writes the join's part of a checkpoint. The pipeline must be at rest.
pub(crate) fn save(pipeline: &JoinPipeline<'_>, frames: &mut FrameWriter) -> Result<()> {
    let feed = &pipeline.feed;
    let totals = JoinTotals {
        clock: feed.clock.now(),
        tally: pipeline.tally(),
        next_order: pipeline.shards.next_order,
        stampers: feed.stampers.iter().map(Stamper::saved).collect(),
        shown: Sides::from_fn(|side| feed.presence[side].saved()),
        causes: pipeline.rejections.causes.clone(),
        columns: pipeline.output.columns.clone(),
        format: pipeline.output.format().map(|format| format.name().to_owned()),
    };
    frames.json(Section::Totals, &totals)?;
    save_machines(&pipeline.shards, frames)?;
    pipeline.ahead.save(frames)
}

/// Records go in the order of taking effect, and ids in that of running out, whichever shard has them.
fn save_machines(shards: &Shards<'_>, frames: &mut FrameWriter) -> Result<()> {
    let machines = Vec::from_iter(shards.machines());
    let numbered = (0_u32..).zip(&machines);
    let mut handles = Vec::from_iter(
        numbered.flat_map(|(number, machine)| machine.handles().map(move |handle| (handle, number))),
    );
    handles.sort_unstable();
    for (nth, &(handle, number)) in handles.iter().enumerate() {
        let (upcoming, its_machine) = handles[(nth + LOOKAHEAD).min(handles.len() - 1)];
        machines[its_machine as usize].prefetch_saved(upcoming);
        frames.add(Section::Open, &machines[number as usize].saved(handle))?;
    }
    drop(handles);
    let mut ids = Vec::from_iter(machines.iter().flat_map(|machine| machine.ids()));
    ids.sort_unstable();
    ids.iter().try_for_each(|id| frames.add(Section::Ids, id))
}
