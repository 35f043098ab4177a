//! Saves a diff in a checkpoint, and restores it.
//!
//! A checkpoint has the diff's totals, the records that wait on each key, those that are queued at a barrier, and
//! the remembered ids.

use abreast_core::diff::{Doubts, RecordRole, SavedKey, SavedQueued};
use abreast_core::{ContentDigest, Side, Sides};
use abreast_format::diff::{DiffKey, HeldDiffRecord};
use abreast_format::{DigestedIdentity, StoredId};
use serde::{Deserialize, Serialize};

use super::feeds::counts::FeedCounts;
use super::findings::evidence::Evidence;
use super::findings::verdict::Verdict;
use super::job::DiffJob;
use super::listing::DifferenceSummary;
use super::pipeline::DiffPipeline;
use super::plan::{DiffPlan, needs_auditor};
use super::shards::Shards;
use super::shards::counts::Counts;
use super::shards::shard::{Engine, Shard, ShardAuditor};
use crate::base::error::Result;
use crate::source::SeenFields;
use crate::state::{FrameReader, FrameWriter, Recovery, Section};

/// All that a checkpoint has of a diff, apart from its records and ids.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DiffTotals {
    pub counts: Counts,
    /// How many records of each side are waiting.
    pub open: Sides<u64>,
    matched: u64,
    doubts: Doubts,
    is_closed: Sides<bool>,
    is_rights_turn: bool,
    #[serde(rename = "shown")]
    seen_fields: Sides<SeenFields>,
    /// The differences in the output of the run that took the checkpoint.
    listed: DifferenceSummary,
    /// How many differences earlier runs have written to their own outputs.
    earlier_differences: u64,
    /// The proof at which the diff has stopped. If there is one, no records are saved.
    pub proof: Option<Evidence>,
    #[serde(default)]
    feed_counts: FeedCounts,
}

impl DiffTotals {
    /// How many differences all runs have found.
    pub fn differences(&self) -> u64 {
        self.earlier_differences + self.listed.total() + u64::from(self.proof.is_some())
    }

    /// Adds the totals of a job that has read other partitions. Only what is shown to users is added up, so the
    /// sum cannot be restored.
    pub fn merge(&mut self, other: DiffTotals) {
        self.counts.merge(&other.counts);
        self.listed.merge(&other.listed);
        self.feed_counts.merge(&other.feed_counts);
        self.open = Sides::from_fn(|side| self.open[side] + other.open[side]);
        self.matched += other.matched;
        self.doubts += other.doubts;
        if self.proof.is_none() {
            self.proof = other.proof;
        }
    }

    pub fn verdict(&self, job: &DiffJob, has_ended: bool) -> Verdict {
        let differences = job.rules.all.then(|| self.listed.clone().differences());
        let matched_and_doubts = (has_ended && needs_auditor(job)).then_some((self.matched, self.doubts));
        let open = (!has_ended && self.proof.is_none()).then_some(self.open);
        Verdict::new(
            job,
            (&self.counts, matched_and_doubts),
            &self.feed_counts,
            self.proof.clone(),
            differences,
            open,
        )
    }
}

/// Writes the diff's part of a checkpoint. The pipeline must be idle, or have its proof.
pub(crate) fn save(pipeline: &DiffPipeline<'_>, frames: &mut FrameWriter) -> Result<()> {
    let DiffPipeline { feeds, shards, listing, proof, .. } = pipeline;
    let mut totals = DiffTotals {
        counts: shards.counts.clone(),
        open: Sides::default(),
        matched: 0,
        doubts: Doubts::default(),
        is_closed: feeds.progress().ended,
        is_rights_turn: feeds.is_rights_turn,
        seen_fields: Sides::from_fn(|side| feeds.sides[side].field_check.saved()),
        listed: listing.summary().clone(),
        earlier_differences: pipeline.earlier_differences,
        proof: proof.clone(),
        feed_counts: feeds.counts.clone(),
    };
    // After a proof some shards have run further than others, so what they hold means nothing.
    if proof.is_some() {
        return frames.write_json(Section::Totals, &totals);
    }
    totals.open = shards.lag();
    (totals.matched, totals.doubts) = shards.matched_and_doubts().unwrap_or_default();
    frames.write_json(Section::Totals, &totals)?;
    save_shards(shards, frames)
}

/// Gives the stages what [`save`] has written.
pub(crate) fn restore(
    pipeline: &mut DiffPipeline<'_>,
    mut frames: FrameReader,
    recovery: Recovery,
) -> Result<()> {
    let plan = pipeline.plan;
    let totals: DiffTotals = frames.read_json(Section::Totals)?;
    for side in Side::BOTH {
        let feed = &mut pipeline.feeds.sides[side];
        feed.taken = totals.counts.read[side];
        feed.has_ended = totals.is_closed[side];
        feed.is_closed = totals.is_closed[side];
        feed.field_check.restore(&totals.seen_fields[side], &plan.partitions);
    }
    pipeline.feeds.is_rights_turn = totals.is_rights_turn;
    pipeline.feeds.counts = totals.feed_counts;
    pipeline.proof = totals.proof;
    pipeline.earlier_differences = totals.earlier_differences;
    if recovery.starts_new_output() {
        pipeline.earlier_differences += totals.listed.total();
    } else {
        pipeline.listing.writer().summary = totals.listed;
    }
    pipeline.shards.counts.restore(totals.counts);
    pipeline.shards.earlier_matched = totals.matched;
    pipeline.shards.earlier_doubts = totals.doubts;
    pipeline.shards.restore(|shards| restore_shards(plan, shards, &mut frames, totals.is_closed))
}

/// The records and ids that the shards hold, in an order that does not depend on how the keys are divided.
pub(crate) struct ShardContents<'a> {
    /// Each key with the records that wait on it.
    pub keys: Vec<SavedKey<&'a DiffKey, &'a HeldDiffRecord>>,
    /// The records that are queued at a barrier.
    pub queued: Vec<SavedQueued<&'a DiffKey, &'a HeldDiffRecord>>,
    pub ids: Vec<(StoredId<'a>, ContentDigest)>,
}

impl<'a> ShardContents<'a> {
    pub fn of(shards: impl Iterator<Item = &'a Shard>) -> Self {
        let mut keys = Vec::new();
        let mut queued = Vec::new();
        let mut ids = Vec::new();
        for shard in shards {
            match &shard.engine {
                Engine::Machine(machine) => keys.extend(machine.saved()),
                Engine::Auditor(auditor) => {
                    keys.extend(auditor.saved());
                    queued.extend(auditor.saved_queued());
                    for side in Side::BOTH {
                        for (through, DigestedIdentity { identity, digest }) in auditor.ids(side) {
                            ids.push((StoredId { through, side, identity }, *digest));
                        }
                    }
                }
            }
        }
        keys.sort_by_cached_key(|saved| match saved.records().next() {
            Some((side, record)) => KeyOrder::ByFirstRecord { position: record.position, side },
            None => KeyOrder::ByBytes(saved.key.with_bytes(<[u8]>::to_vec)),
        });
        queued.sort_unstable_by_key(|queued| (queued.side, queued.record.position));
        // Every shard remembers the id of a barrier, but it is saved only once.
        ids.sort_unstable();
        ids.dedup();
        ShardContents { keys, queued, ids }
    }
}

/// Where a key goes in a checkpoint. Keys that have records come before those that have none.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeyOrder {
    ByFirstRecord { position: u64, side: Side },
    ByBytes(Vec<u8>),
}

fn save_shards(shards: &Shards<'_>, frames: &mut FrameWriter) -> Result<()> {
    let waiting = ShardContents::of(shards.idle_shards());
    for key in &waiting.keys {
        frames.add(Section::Keys, key)?;
    }
    for queued in &waiting.queued {
        frames.add(Section::Queued, queued)?;
    }
    for id in &waiting.ids {
        frames.add(Section::IdsWithDigests, id)?;
    }
    Ok(())
}

fn restore_shards(
    plan: &DiffPlan,
    shards: &mut [Box<Shard>],
    frames: &mut FrameReader,
    is_closed: Sides<bool>,
) -> Result<()> {
    restore_auditor_ends(shards, is_closed);
    while let Some(frame) = frames.next()? {
        let is_consistent = match frame.section {
            Section::Keys => frames.items(&frame)?.into_iter().all(|saved| restore_key(plan, shards, saved)),
            Section::Queued => {
                frames.items(&frame)?.into_iter().all(|saved| restore_queued(plan, shards, saved))
            }
            Section::Ids | Section::IdsWithDigests => {
                for (id, digest) in frames.ids(&frame)? {
                    restore_id(plan, shards, &id, digest);
                }
                true
            }
            _ => false,
        };
        if !is_consistent {
            return Err(frames.inconsistent());
        }
    }
    if restore_machine_ends(shards, is_closed) { Ok(()) } else { Err(frames.inconsistent()) }
}

/// Each shard's number and its auditor. There are none if the job uses the plain machine.
fn auditors(shards: &mut [Box<Shard>]) -> impl Iterator<Item = (usize, &mut ShardAuditor)> {
    shards.iter_mut().enumerate().filter_map(|(number, shard)| match &mut shard.engine {
        Engine::Auditor(auditor) => Some((number, &mut **auditor)),
        Engine::Machine(_) => None,
    })
}

fn closed_sides(is_closed: Sides<bool>) -> impl Iterator<Item = Side> {
    Side::BOTH.into_iter().filter(move |&side| is_closed[side])
}

/// Whether the plan has the format of a saved record's partition, without which the record cannot be read.
fn has_known_format(plan: &DiffPlan, record: &HeldDiffRecord) -> bool {
    plan.formats.get(record.partition as usize).is_some_and(Option::is_some)
}

/// Tells the auditors which feeds have ended. This is the first step of restoring, and [`close`] is the last.
pub(crate) fn restore_auditor_ends(shards: &mut [Box<Shard>], is_closed: Sides<bool>) {
    for (_, auditor) in auditors(shards) {
        for side in closed_sides(is_closed) {
            auditor.restore_end(side);
        }
    }
}

/// Gives a key's waiting records to its shard. Returns false if they do not fit the plan.
pub(crate) fn restore_key(
    plan: &DiffPlan,
    shards: &mut [Box<Shard>],
    saved: SavedKey<DiffKey, HeldDiffRecord>,
) -> bool {
    if !saved.records().all(|(_, record)| has_known_format(plan, record)) {
        return false;
    }
    let saved = saved.map_key(|key| key.kept(&plan.comparer.hasher));
    match &mut shards[plan.budget.shard_of(saved.key.hash)].engine {
        Engine::Machine(machine) => machine.restore(saved, &plan.comparer),
        Engine::Auditor(auditor) => auditor.restore(saved, &plan.comparer),
    }
    true
}

/// Queues a record in its shard again, or a barrier in every shard. Returns false if it does not fit the plan.
pub(crate) fn restore_queued(
    plan: &DiffPlan,
    shards: &mut [Box<Shard>],
    saved: SavedQueued<DiffKey, HeldDiffRecord>,
) -> bool {
    let SavedQueued { side, mark, key, record } = saved;
    if !has_known_format(plan, &record) {
        return false;
    }
    let key = key.kept(&plan.comparer.hasher);
    let is_barrier = mark == RecordRole::Barrier;
    let owner = if is_barrier { 0 } else { plan.budget.shard_of(key.hash) };
    for (number, auditor) in auditors(shards) {
        if number == owner || is_barrier {
            let mark = if number == owner { mark } else { RecordRole::OthersBarrier };
            auditor.restore_queued(SavedQueued { side, mark, key: key.clone(), record: record.clone() });
        }
    }
    true
}

/// Gives a remembered id to the shards that need it.
pub(crate) fn restore_id(
    plan: &DiffPlan,
    shards: &mut [Box<Shard>],
    id: &StoredId<'_>,
    digest: ContentDigest,
) {
    let hasher = &plan.comparer.hasher;
    let hash_key = |key: &[u8]| DiffKey::new(key).kept(hasher).hash;
    let (key_hash, identity_hash, identity) = id.restore(plan.job.sides[id.side].key.len(), hasher, hash_key);
    for (number, auditor) in auditors(shards) {
        // Every shard has to know the id of a barrier, and a checkpoint does not say which ids those are.
        if plan.job.has_barriers() || number == plan.budget.shard_of(key_hash) {
            auditor.restore_id(
                id.side,
                identity_hash,
                DigestedIdentity { identity: identity.clone(), digest },
                id.through,
            );
        }
    }
}

/// Tells the plain machines which feeds have ended, as the last step of restoring. Returns false if that gives a
/// proof, since a checkpoint with a proof would have had no records.
pub(crate) fn restore_machine_ends(shards: &mut [Box<Shard>], is_closed: Sides<bool>) -> bool {
    shards.iter_mut().all(|shard| match &mut shard.engine {
        Engine::Machine(machine) => closed_sides(is_closed).all(|side| machine.end(side).is_ok()),
        Engine::Auditor(_) => true,
    })
}
