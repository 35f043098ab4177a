//! A diff in a checkpoint: its counts, what waits on each key and at a barrier, and its ids.

use abreast_core::diff::{Doubts, Mark, SavedKey, SavedQueued};
use abreast_core::{Side, Sides};
use abreast_format::StoredId;
use abreast_format::diff::{Held, Key};
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::listing::Listed;
use super::pipeline::DiffPipeline;
use super::plan::{Plan, needs_auditor};
use super::shard::{Audit, Engine, Shard};
use super::shards::Shards;
use super::{DiffJob, Evidence, Verdict};
use crate::error::Result;
use crate::input::Shown;
use crate::state::{FrameReader, FrameWriter, Outputs, Phase, Section, Snapshot};
use crate::storage::Unsynced;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub counts: Counts,
    pub open: Sides<u64>,
    matched: u64,
    doubts: Doubts,
    is_closed: Sides<bool>,
    is_rights_turn: bool,
    shown: Sides<Shown>,
    listed: Listed,
    earlier_differences: u64,
    /// With one, no record is saved.
    pub proof: Option<Evidence>,
}

impl Totals {
    /// How many all runs have found.
    pub fn differences(&self) -> u64 {
        self.earlier_differences + self.listed.total() + u64::from(self.proof.is_some())
    }

    /// Adds those of a job with other partitions, as far as they are shown.
    pub fn add(&mut self, other: Totals) {
        self.counts.add_all(&other.counts);
        self.listed.add(&other.listed);
        self.open = Sides::from_fn(|side| self.open[side] + other.open[side]);
        self.matched += other.matched;
        self.doubts += other.doubts;
        self.proof = self.proof.take().or(other.proof);
    }

    pub fn verdict(&self, job: &DiffJob, has_ended: bool) -> Verdict {
        let differences = job.rules.all.then(|| self.listed.clone().differences());
        let totals = (has_ended && needs_auditor(job)).then_some((self.matched, self.doubts));
        let open = (!has_ended && self.proof.is_none()).then_some(self.open);
        Verdict::new(job, (&self.counts, totals), self.proof.clone(), differences, open)
    }
}

impl DiffPipeline<'_> {
    /// Takes a checkpoint. The pipeline must be at rest, or have its proof.
    pub(super) fn save(&mut self, phase: Phase) -> Result<()> {
        let (outlet, mut unsynced, feeds) = (self.listing.outlet(), Unsynced::default(), &self.feeds);
        let outputs = Outputs { files: outlet.secure(&mut unsynced)?, ..Outputs::default() };
        let (matched, doubts) = self.shards.totals().filter(|_| self.proof.is_none()).unwrap_or_default();
        let totals = Totals {
            counts: self.shards.counts.clone(),
            open: if self.proof.is_none() { self.shards.lag() } else { Sides::default() },
            matched,
            doubts,
            is_closed: feeds.reached().ended,
            is_rights_turn: feeds.is_rights_turn,
            shown: Sides::from_fn(|side| feeds.feeds[side].presence.saved()),
            listed: outlet.listed.clone(),
            earlier_differences: self.earlier_differences,
            proof: self.proof.clone(),
        };
        let snapshot = Snapshot {
            phase,
            outputs,
            unsynced,
            is_closed: totals.is_closed,
            partitions: &self.plan.partitions,
            facts: &feeds.intake.facts,
            positions: feeds.positions(),
            is_resting: &|_| false,
        };
        let store = self.overseer.store.as_mut().expect("only a job with a state saves");
        store.write(snapshot, &mut self.overseer.log, |frames| {
            frames.json(Section::Totals, &totals)?;
            if totals.proof.is_none() { save_shards(&self.shards, frames) } else { Ok(()) }
        })
    }

    pub(super) fn restore(&mut self, mut frames: FrameReader, is_next_run: bool) -> Result<()> {
        let totals: Totals = frames.json(Section::Totals)?;
        for (side, shown) in Side::BOTH.into_iter().zip(&mut totals.shown.iter()) {
            let feed = &mut self.feeds.feeds[side];
            (feed.dealt, feed.has_ended, feed.is_closed) =
                (totals.counts.read[side], totals.is_closed[side], totals.is_closed[side]);
            feed.presence.restore(shown, &self.plan.partitions);
        }
        (self.feeds.is_rights_turn, self.proof) = (totals.is_rights_turn, totals.proof);
        self.earlier_differences = totals.earlier_differences;
        if is_next_run {
            self.earlier_differences += totals.listed.total();
        } else {
            self.listing.outlet().listed = totals.listed;
        }
        self.shards.counts.restore(totals.counts);
        self.shards.earlier = (totals.matched, totals.doubts);
        self.shards.restore(|shards| restore_shards(self.plan, shards, &mut frames, totals.is_closed))
    }
}

fn auditors(shards: &mut [Box<Shard>]) -> impl Iterator<Item = (usize, &mut Audit)> {
    let numbered = shards.iter_mut().enumerate();
    numbered.filter_map(|(number, shard)| {
        if let Engine::Auditor(auditor) = &mut shard.engine { Some((number, &mut **auditor)) } else { None }
    })
}

/// What some shards hold, in an order that does not depend on which has it.
pub(super) struct Waiting<'a> {
    pub keys: Vec<SavedKey<&'a Key, &'a Held>>,
    pub queued: Vec<SavedQueued<&'a Key, &'a Held>>,
    pub ids: Vec<StoredId<'a>>,
}

impl<'a> Waiting<'a> {
    pub fn of(shards: impl Iterator<Item = &'a Shard>) -> Self {
        let (mut keys, mut queued, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        for shard in shards {
            match &shard.engine {
                Engine::Machine(machine) => keys.extend(machine.saved()),
                Engine::Auditor(auditor) => {
                    keys.extend(auditor.saved());
                    queued.extend(auditor.saved_queued());
                    for side in Side::BOTH {
                        ids.extend(auditor.ids(side).map(|(through, identity)| StoredId {
                            through,
                            side,
                            identity,
                        }));
                    }
                }
            }
        }
        keys.sort_by_cached_key(|saved| {
            let first = saved.records().next().map(|(side, record)| (record.position, side));
            first.ok_or_else(|| saved.key.with_bytes(<[u8]>::to_vec))
        });
        queued.sort_unstable_by_key(|queued| (queued.side, queued.record.position));
        ids.sort_unstable();
        ids.dedup();
        Waiting { keys, queued, ids }
    }
}

fn save_shards(shards: &Shards<'_>, frames: &mut FrameWriter) -> Result<()> {
    let Waiting { keys, queued, ids } = Waiting::of(shards.at_rest());
    keys.iter().try_for_each(|saved| frames.add(Section::Keys, saved))?;
    queued.iter().try_for_each(|queued| frames.add(Section::Queued, queued))?;
    ids.iter().try_for_each(|id| frames.add(Section::Ids, id))
}

fn restore_shards(
    plan: &Plan,
    shards: &mut [Box<Shard>],
    frames: &mut FrameReader,
    is_closed: Sides<bool>,
) -> Result<()> {
    restore_ends(shards, is_closed);
    while let Some(frame) = frames.next()? {
        let is_sound = match frame.section {
            Section::Keys => frames.items(&frame)?.into_iter().all(|saved| restore_key(plan, shards, saved)),
            Section::Queued => {
                frames.items(&frame)?.into_iter().all(|saved| restore_queued(plan, shards, saved))
            }
            Section::Ids => {
                frames.items(&frame)?.into_iter().for_each(|id| restore_id(plan, shards, &id));
                true
            }
            _ => false,
        };
        if !is_sound {
            return Err(frames.at_odds());
        }
    }
    if close(shards, is_closed) { Ok(()) } else { Err(frames.at_odds()) }
}

fn closed(is_closed: Sides<bool>) -> impl Iterator<Item = Side> {
    Side::BOTH.into_iter().filter(move |&side| is_closed[side])
}

fn is_known(plan: &Plan, record: &Held) -> bool {
    plan.facts.get(record.partition as usize).is_some_and(Option::is_some)
}

/// The first step of restoring. Those that follow return whether what they were given is sound.
pub(super) fn restore_ends(shards: &mut [Box<Shard>], is_closed: Sides<bool>) {
    auditors(shards).for_each(|(_, auditor)| closed(is_closed).for_each(|side| auditor.restore_end(side)));
}

pub(super) fn restore_key(plan: &Plan, shards: &mut [Box<Shard>], saved: SavedKey<Key, Held>) -> bool {
    if !saved.records().all(|(_, record)| is_known(plan, record)) {
        return false;
    }
    let saved = saved.map_key(|key| key.kept(&plan.comparer.hasher));
    match &mut shards[plan.budget.shard_of(saved.key.hash)].engine {
        Engine::Machine(machine) => machine.restore(saved, &plan.comparer),
        Engine::Auditor(auditor) => auditor.restore(saved, &plan.comparer),
    }
    true
}

pub(super) fn restore_queued(plan: &Plan, shards: &mut [Box<Shard>], saved: SavedQueued<Key, Held>) -> bool {
    let SavedQueued { side, mark, key, record } = saved;
    if !is_known(plan, &record) {
        return false;
    }
    let key = key.kept(&plan.comparer.hasher);
    let own = if mark == Mark::Barrier { 0 } else { plan.budget.shard_of(key.hash) };
    for (number, auditor) in auditors(shards).filter(|&(number, _)| number == own || mark == Mark::Barrier) {
        let mark = if number == own { mark } else { Mark::OthersBarrier };
        auditor.restore_queued(SavedQueued { side, mark, key: key.clone(), record: record.clone() });
    }
    true
}

pub(super) fn restore_id(plan: &Plan, shards: &mut [Box<Shard>], id: &StoredId<'_>) {
    // Every shard has to know a barrier's id, and nothing says which those are.
    let (has_barriers, hasher) = (!plan.job.sides[Side::Left].barrier.is_empty(), &plan.comparer.hasher);
    let hash_key = |key: &[u8]| Key::new(key).kept(hasher).hash;
    let (key_hash, hash, identity) = id.restore(plan.job.sides[id.side].key.len(), hasher, hash_key);
    let own =
        auditors(shards).filter(|&(number, _)| has_barriers || number == plan.budget.shard_of(key_hash));
    own.for_each(|(_, auditor)| auditor.restore_id(id.side, hash, identity.clone(), id.through));
}

/// The last step.
pub(super) fn close(shards: &mut [Box<Shard>], is_closed: Sides<bool>) -> bool {
    shards.iter_mut().all(|shard| match &mut shard.engine {
        Engine::Machine(machine) => closed(is_closed).all(|side| machine.end(side).is_ok()),
        Engine::Auditor(_) => true,
    })
}
