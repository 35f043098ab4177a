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
            feed.presence.restore(shown);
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

fn auditor(shard: &Shard) -> Option<&Audit> {
    if let Engine::Auditor(auditor) = &shard.engine { Some(auditor) } else { None }
}

fn auditors(shards: &mut [Box<Shard>]) -> impl Iterator<Item = (usize, &mut Audit)> {
    let numbered = shards.iter_mut().enumerate();
    numbered.filter_map(|(number, shard)| {
        if let Engine::Auditor(auditor) = &mut shard.engine { Some((number, &mut **auditor)) } else { None }
    })
}

/// All goes in an order that does not depend on which shard has it.
fn save_shards(shards: &Shards<'_>, frames: &mut FrameWriter) -> Result<()> {
    let mut keys: Vec<SavedKey<&Key, &Held>> = Vec::new();
    for shard in shards.at_rest() {
        match &shard.engine {
            Engine::Machine(machine) => keys.extend(machine.saved()),
            Engine::Auditor(auditor) => keys.extend(auditor.saved()),
        }
    }
    keys.sort_by_cached_key(|saved| {
        let first = saved.records().next().map(|(side, record)| (record.position, side));
        first.ok_or_else(|| saved.key.with_bytes(<[u8]>::to_vec))
    });
    keys.into_iter().try_for_each(|saved| frames.add(Section::Keys, &saved))?;

    let auditors = || shards.at_rest().filter_map(auditor);
    let mut queued = Vec::from_iter(auditors().flat_map(Audit::saved_queued));
    queued.sort_unstable_by_key(|queued| (queued.side, queued.record.position));
    queued.iter().try_for_each(|queued| frames.add(Section::Queued, queued))?;

    let of_side = |side| {
        auditors().flat_map(move |each| each.ids(side)).map(move |(through, identity)| StoredId {
            through,
            side,
            identity,
        })
    };
    let mut ids = Vec::from_iter(Side::BOTH.into_iter().flat_map(of_side));
    ids.sort_unstable();
    ids.dedup();
    ids.iter().try_for_each(|id| frames.add(Section::Ids, id))
}

fn restore_shards(
    plan: &Plan,
    shards: &mut [Box<Shard>],
    frames: &mut FrameReader,
    is_closed: Sides<bool>,
) -> Result<()> {
    let (comparer, closed) = (&plan.comparer, || Side::BOTH.into_iter().filter(|&side| is_closed[side]));
    let is_known = |record: &Held| plan.facts.get(record.partition as usize).is_some_and(Option::is_some);
    auditors(shards).for_each(|(_, auditor)| closed().for_each(|side| auditor.restore_end(side)));
    while let Some(frame) = frames.next()? {
        match frame.section {
            Section::Keys => {
                for saved in frames.items::<SavedKey<Key, Held>>(&frame)? {
                    if !saved.records().all(|(_, record)| is_known(record)) {
                        return Err(frames.at_odds());
                    }
                    let saved = saved.map_key(|key| key.kept(&comparer.hasher));
                    match &mut shards[plan.budget.shard_of(saved.key.hash)].engine {
                        Engine::Machine(machine) => machine.restore(saved, comparer),
                        Engine::Auditor(auditor) => auditor.restore(saved, comparer),
                    }
                }
            }
            Section::Queued => {
                for SavedQueued { side, mark, key, record } in
                    frames.items::<SavedQueued<Key, Held>>(&frame)?
                {
                    if !is_known(&record) {
                        return Err(frames.at_odds());
                    }
                    let key = key.kept(&comparer.hasher);
                    let own = if mark == Mark::Barrier { 0 } else { plan.budget.shard_of(key.hash) };
                    for (number, auditor) in
                        auditors(shards).filter(|&(number, _)| number == own || mark == Mark::Barrier)
                    {
                        let mark = if number == own { mark } else { Mark::OthersBarrier };
                        auditor.restore_queued(SavedQueued {
                            side,
                            mark,
                            key: key.clone(),
                            record: record.clone(),
                        });
                    }
                }
            }
            Section::Ids => {
                // Every shard has to know a barrier's id, and nothing says which those are.
                let has_barriers = !plan.job.sides[Side::Left].barrier.is_empty();
                for id in frames.items::<StoredId<'_>>(&frame)? {
                    let hash_key = |key: &[u8]| Key::new(key).kept(&comparer.hasher).hash;
                    let (key_hash, hash, identity) =
                        id.restore(plan.job.sides[id.side].key.len(), &comparer.hasher, hash_key);
                    let own = auditors(shards)
                        .filter(|&(number, _)| has_barriers || number == plan.budget.shard_of(key_hash));
                    own.for_each(|(_, auditor)| {
                        auditor.restore_id(id.side, hash, identity.clone(), id.through)
                    });
                }
            }
            _ => return Err(frames.at_odds()),
        }
    }
    for shard in shards {
        if let Engine::Machine(machine) = &mut shard.engine {
            closed().try_for_each(|side| machine.end(side)).map_err(|_| frames.at_odds())?;
        }
    }
    Ok(())
}
