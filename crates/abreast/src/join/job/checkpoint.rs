//! A join in a checkpoint: its totals, its open records, those ahead of the clock, and its ids.

use std::collections::BTreeMap;

use abreast_core::join::{Saved, Tally};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::StoredId;
use abreast_format::join::{Sorted, Stored, StoredAhead};
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::output::Output;
use super::pipeline::JoinPipeline;
use super::plan::Plan;
use super::rejections::Cause;
use super::shards::Shards;
use super::stamp::Stamper;
use crate::error::Result;
use crate::input::Shown;
use crate::state::{FrameReader, FrameWriter, Phase, Section, Snapshot, Store};

/// How many records ahead their slots are loaded while they are saved.
const LOOKAHEAD: usize = 12;

#[derive(Serialize, Deserialize)]
pub(crate) struct Totals {
    pub clock: Timestamp,
    /// Records that are ahead of the clock count as open.
    pub tally: Tally,
    next_order: u64,
    stampers: Vec<Stamper>,
    shown: Sides<Shown>,
    causes: Sides<BTreeMap<String, Cause>>,
    columns: Columns,
    format: Option<String>,
}

impl Totals {
    /// Those of the store's last checkpoint, with the frames that follow them.
    pub(super) fn read(store: &mut Store, plan: &Plan) -> Result<Option<(Totals, FrameReader)>> {
        let Some(mut frames) = store.frames.take() else { return Ok(None) };
        let (mut totals, numbers): (Totals, _) = (frames.json(Section::Totals)?, &plan.lineup.numbers);
        if totals.stampers.len() != numbers.len() {
            return Err(frames.at_odds());
        }
        for side in Side::BOTH {
            for cause in totals.causes[side].values_mut() {
                cause.first_partition =
                    *numbers.get(cause.first_partition).ok_or_else(|| frames.at_odds())?;
            }
        }
        if store.is_next_run {
            totals.tally = totals.tally.carried_forward();
        }
        Ok(Some((totals, frames)))
    }

    pub fn watermark(&self, partition: usize) -> Option<Timestamp> {
        self.stampers
            .get(partition)
            .map(Stamper::watermark)
            .filter(|&watermark| watermark != Timestamp::START)
    }

    /// Adds those of a job with other partitions, as far as they are shown.
    pub fn add(&mut self, other: Totals) {
        self.clock = self.clock.min(other.clock);
        self.tally += &other.tally;
        self.stampers.extend(other.stampers);
        for (own, others) in self.causes.iter_mut().zip(other.causes) {
            for (name, cause) in others {
                own.entry(name).and_modify(|known| known.count += cause.count).or_insert(cause);
            }
        }
    }

    /// Why most of a side's rejected records were.
    pub fn commonest_reason(&self, side: Side) -> Option<&str> {
        self.causes[side].iter().max_by_key(|(_, cause)| cause.count).map(|(name, _)| name.as_str())
    }

    /// Gives the partitions and the output what they need before any record is read.
    pub(super) fn prepare(
        &self,
        plan: &Plan,
        stampers: &mut [Stamper],
        output: &mut Output,
        is_next_run: bool,
    ) {
        plan.lineup
            .numbers
            .iter()
            .zip(&self.stampers)
            .for_each(|(&number, saved)| stampers[number] = saved.clone());
        for (&successor, &predecessor) in &plan.lineup.predecessors {
            stampers[successor].watermark = stampers[predecessor].watermark.clone();
        }
        output.restore(
            self.columns.clone(),
            self.format.as_ref().and_then(|name| name.parse().ok()),
            is_next_run,
        );
    }
}

impl JoinPipeline<'_> {
    /// Takes over everything else from a checkpoint.
    pub(super) fn restore(
        &mut self,
        totals: Totals,
        mut frames: FrameReader,
        is_next_run: bool,
    ) -> Result<()> {
        let Totals { clock, mut tally, next_order, shown, causes, .. } = totals;
        (self.shards.next_order, self.rejections.causes) = (next_order, causes);
        self.feed
            .presence
            .iter_mut()
            .zip(shown)
            .for_each(|(presence, shown)| presence.restore(&shown, &self.plan.partitions));
        let (plan, facts) = (self.feed.plan, &self.feed.intake.facts);
        let renumber = |record: &mut Stored<'_>| {
            let number =
                plan.lineup.numbers.get(record.partition as usize).filter(|&&number| facts[number].is_some());
            number.map(|&number| record.partition = number as u32)
        };
        while let Some(frame) = frames.next()? {
            match frame.section {
                Section::Open => {
                    let mut records: Vec<Saved<Stored<'_>>> = frames.items(&frame)?;
                    let record_bytes =
                        records.iter().map(|saved| saved.this.record.text.len()).sum::<usize>()
                            / records.len().max(1);
                    for saved in &mut records {
                        for each in [&mut saved.this].into_iter().chain(&mut saved.newest) {
                            renumber(&mut each.record).ok_or_else(|| frames.at_odds())?;
                        }
                        if is_next_run {
                            saved.carry_forward();
                        }
                    }
                    for saved in records {
                        let hash = plan.hasher.hash(saved.this.record.key);
                        self.shards.restore(hash, record_bytes, |machine| machine.restore(saved, hash));
                    }
                }
                Section::Ahead | Section::Spilled => {
                    let mut records: Vec<StoredAhead<'_>> = frames.items(&frame)?;
                    for ahead in &mut records {
                        renumber(&mut ahead.record).ok_or_else(|| frames.at_odds())?;
                        self.feed.admitted[ahead.side] += 1;
                    }
                    self.ahead.restore(Sorted::restore(&records, &plan.hasher), frame.section)?;
                }
                Section::Ids => {
                    for id in frames.items::<StoredId<'_>>(&frame)? {
                        let (key_hash, hash, identity) =
                            id.restore(plan.key_fields, &plan.hasher, |key| plan.hasher.hash(key));
                        self.shards.restore(key_hash, 0, |machine| machine.restore_id(&id, hash, identity));
                    }
                }
                _ => return Err(frames.at_odds()),
            }
        }
        // The records ahead of the clock are counted when they take effect.
        for (ledger, &ahead) in tally.ledger.iter_mut().zip(self.feed.admitted.iter()) {
            let less = |count: u64| count.checked_sub(ahead).ok_or_else(|| frames.at_odds());
            (ledger.read, ledger.open) = (less(ledger.read)?, less(ledger.open)?);
        }
        self.feed.tally = tally;
        self.shards.finish_restoring(clock);
        Ok(())
    }

    /// Takes a checkpoint. The pipeline must be at rest.
    pub(super) fn save(&mut self, phase: Phase) -> Result<()> {
        let (tally, feed, format) = (self.tally(), &self.feed, self.output.format());
        let sink = self.outlet.resting_sink().expect("it is at rest");
        let (outputs, unsynced) = sink.secure(format, phase != Phase::Running)?;
        let totals = Totals {
            clock: feed.clock.now(),
            tally,
            next_order: self.shards.next_order,
            stampers: feed.stampers.iter().map(Stamper::saved).collect(),
            shown: Sides::from_fn(|side| feed.presence[side].saved()),
            causes: self.rejections.causes.clone(),
            columns: self.output.columns.clone(),
            format: format.map(|format| format.name().to_owned()),
        };
        let resting: foldhash::HashSet<usize> = feed.clock.resting().collect();
        let snapshot = Snapshot {
            phase,
            outputs,
            unsynced,
            is_closed: Sides::from_fn(|_| totals.clock == Timestamp::END),
            partitions: &feed.plan.partitions,
            facts: &feed.intake.facts,
            positions: feed.intake.positions(),
            is_resting: &|partition| resting.contains(&partition),
        };
        let store = self.overseer.store.as_mut().expect("only a job with a state saves");
        store.write(snapshot, &mut self.overseer.log, |frames| {
            frames.json(Section::Totals, &totals)?;
            save_machines(&self.shards, frames)?;
            self.ahead.save(frames)
        })
    }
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
