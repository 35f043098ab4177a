//! A diff in a checkpoint: its counts, what waits on each key and at a barrier, and its ids.

use abreast_core::diff::{Doubts, Mark, SavedKey, SavedQueued};
use abreast_core::{Side, Sides};
use abreast_format::StoredId;
use abreast_format::diff::{Held, Key};
use serde::{Deserialize, Serialize};

use super::findings::verdict::Verdict;

use super::findings::evidence::Evidence;
use super::job::DiffJob;
use super::listing::Listed;
use super::pipeline::DiffPipeline;
use super::plan::{DiffPlan, needs_auditor};
use super::shards::Shards;
use super::shards::counts::Counts;
use super::shards::shard::Audit;
use super::shards::shard::{Engine, Shard};
use crate::base::error::Result;
use crate::source::SeenFields;
use crate::state::{FrameReader, FrameWriter, Recovery, Section};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DiffTotals {
    pub counts: Counts,
    pub open: Sides<u64>,
    matched: u64,
    doubts: Doubts,
    is_closed: Sides<bool>,
    is_rights_turn: bool,
    shown: Sides<SeenFields>,
    listed: Listed,
    earlier_differences: u64,
    /// With one, no record is saved.
    pub proof: Option<Evidence>,
}

impl DiffTotals {
    /// How many all runs have found.
    pub fn differences(&self) -> u64 {
        self.earlier_differences + self.listed.total() + u64::from(self.proof.is_some())
    }

    /// Adds those of a job with other partitions, as far as they are shown.
    pub fn add(&mut self, other: DiffTotals) {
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

/// Writes the diff's part of a checkpoint. The pipeline must be at rest, or have its proof.
pub(crate) fn save(pipeline: &DiffPipeline<'_>, frames: &mut FrameWriter) -> Result<()> {
    let DiffPipeline { feeds, shards, listing, proof, .. } = pipeline;
    // After a proof some shards have run further than others, so what they hold means nothing.
    let (matched, doubts) = shards.totals().filter(|_| proof.is_none()).unwrap_or_default();
    let totals = DiffTotals {
        counts: shards.counts.clone(),
        open: if proof.is_none() { shards.lag() } else { Sides::default() },
        matched,
        doubts,
        is_closed: feeds.reached().ended,
        is_rights_turn: feeds.is_rights_turn,
        shown: Sides::from_fn(|side| feeds.feeds[side].presence.saved()),
        listed: listing.listed().clone(),
        earlier_differences: pipeline.earlier_differences,
        proof: proof.clone(),
    };
    frames.json(Section::Totals, &totals)?;
    if proof.is_none() { save_shards(shards, frames) } else { Ok(()) }
}

/// Gives the stages what [`save`] has written.
pub(crate) fn restore(
    pipeline: &mut DiffPipeline<'_>,
    mut frames: FrameReader,
    recovery: Recovery,
) -> Result<()> {
    let plan = pipeline.plan;
    let totals: DiffTotals = frames.json(Section::Totals)?;
    for side in Side::BOTH {
        let feed = &mut pipeline.feeds.feeds[side];
        feed.dealt = totals.counts.read[side];
        feed.has_ended = totals.is_closed[side];
        feed.is_closed = totals.is_closed[side];
        feed.presence.restore(&totals.shown[side], &plan.partitions);
    }
    pipeline.feeds.is_rights_turn = totals.is_rights_turn;
    pipeline.proof = totals.proof;
    pipeline.earlier_differences = totals.earlier_differences;
    if recovery.has_own_output() {
        pipeline.earlier_differences += totals.listed.total();
    } else {
        pipeline.listing.outlet().listed = totals.listed;
    }
    pipeline.shards.counts.restore(totals.counts);
    pipeline.shards.earlier = (totals.matched, totals.doubts);
    pipeline.shards.restore(|shards| restore_shards(plan, shards, &mut frames, totals.is_closed))
}

fn auditors(shards: &mut [Box<Shard>]) -> impl Iterator<Item = (usize, &mut Audit)> {
    let numbered = shards.iter_mut().enumerate();
    numbered.filter_map(|(number, shard)| {
        if let Engine::Auditor(auditor) = &mut shard.engine { Some((number, &mut **auditor)) } else { None }
    })
}

/// What some shards hold, in an order that does not depend on which has it.
pub(crate) struct Waiting<'a> {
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
    plan: &DiffPlan,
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
            return Err(frames.inconsistent());
        }
    }
    if close(shards, is_closed) { Ok(()) } else { Err(frames.inconsistent()) }
}

fn closed(is_closed: Sides<bool>) -> impl Iterator<Item = Side> {
    Side::BOTH.into_iter().filter(move |&side| is_closed[side])
}

fn is_known(plan: &DiffPlan, record: &Held) -> bool {
    plan.formats.get(record.partition as usize).is_some_and(Option::is_some)
}

/// The first step of restoring. Those that follow return whether what they were given is sound.
pub(crate) fn restore_ends(shards: &mut [Box<Shard>], is_closed: Sides<bool>) {
    auditors(shards).for_each(|(_, auditor)| closed(is_closed).for_each(|side| auditor.restore_end(side)));
}

pub(crate) fn restore_key(plan: &DiffPlan, shards: &mut [Box<Shard>], saved: SavedKey<Key, Held>) -> bool {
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

pub(crate) fn restore_queued(
    plan: &DiffPlan,
    shards: &mut [Box<Shard>],
    saved: SavedQueued<Key, Held>,
) -> bool {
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

pub(crate) fn restore_id(plan: &DiffPlan, shards: &mut [Box<Shard>], id: &StoredId<'_>) {
    // Every shard has to know a barrier's id, and nothing says which those are.
    let (has_barriers, hasher) = (!plan.job.sides[Side::Left].barrier.is_empty(), &plan.comparer.hasher);
    let hash_key = |key: &[u8]| Key::new(key).kept(hasher).hash;
    let (key_hash, hash, identity) = id.restore(plan.job.sides[id.side].key.len(), hasher, hash_key);
    let own =
        auditors(shards).filter(|&(number, _)| has_barriers || number == plan.budget.shard_of(key_hash));
    own.for_each(|(_, auditor)| auditor.restore_id(id.side, hash, identity.clone(), id.through));
}

/// The last step.
pub(crate) fn close(shards: &mut [Box<Shard>], is_closed: Sides<bool>) -> bool {
    shards.iter_mut().all(|shard| match &mut shard.engine {
        Engine::Machine(machine) => closed(is_closed).all(|side| machine.end(side).is_ok()),
        Engine::Auditor(_) => true,
    })
}
