//! A job's diff, for a caller that pushes the records and keeps them itself.

use std::sync::Arc;

use abreast_core::diff::{Doubts, SavedKey, SavedQueued};
use abreast_core::{Side, Sides};
use abreast_format::diff::{Held, Key};
use abreast_format::{Block, StoredId};
use serde::{Deserialize, Serialize};

use super::pushed::{Lines, check_size, damaged, has_ended, make_pushed, open_snapshot, snapshot};
use crate::base::error::Result;
use crate::diff::checkpoint::{Waiting, close, restore_ends, restore_id, restore_key, restore_queued};
use crate::diff::feeds::Stretch;
use crate::diff::feeds::fields::{doubts, unseen_fields};
use crate::diff::listing::Listed;
use crate::diff::plan::{DiffPlan, side_requests};
use crate::diff::settings::checked_comparison;
use crate::diff::shards::counts::Counts;
use crate::diff::shards::out_of_memory;
use crate::diff::shards::shard::{Finding, Shard, Work};
use crate::diff::{DiffJob, Evidence, Verdict};
use crate::runtime::Inputs;
use crate::source::{FieldCheck, SeenFields, table_layout};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals {
    counts: Counts,
    /// The matched pairs and the doubts from before a snapshot.
    earlier: (u64, Doubts),
    has_ended: Sides<bool>,
    /// For each partition after the plan's own two. A side goes on in a new one when it has more time fields.
    time_fields: Vec<(Side, Vec<String>)>,
    shown: Sides<SeenFields>,
    listed: Listed,
    proof: Option<Evidence>,
}

type OwnedRecords<'a> = (Vec<SavedKey<Key, Held>>, Vec<SavedQueued<Key, Held>>, Vec<StoredId<'a>>);

/// A diff that is pushed JSON, and whose differences name each record by its line.
pub struct PushedDiff {
    plan: DiffPlan,
    shard: [Box<Shard>; 1],
    totals: Totals,
    presence: Sides<FieldCheck>,
    /// What has been loaded and not yet taken.
    loaded: Sides<Option<Stretch>>,
    /// As in a [`PushedJoin`](crate::embed::PushedJoin).
    pub is_share: bool,
}

impl PushedDiff {
    /// Of the job's inputs, only their names count.
    pub fn new(mut job: DiffJob) -> Result<Self> {
        job.sides.iter_mut().for_each(|side| make_pushed(&mut side.input));
        job.resources.threads = Some(1);
        let plan = DiffPlan::new(&job, checked_comparison(&job, false)?, Inputs::list(side_requests(&job))?)?;
        Ok(PushedDiff {
            shard: [Box::new(Shard::new(&plan, 0))],
            totals: Totals::default(),
            presence: Sides::from_fn(|side| plan.presence(side)),
            loaded: Sides::default(),
            is_share: false,
            plan,
        })
    }

    /// Its settings.
    pub fn job(&self) -> &DiffJob {
        &self.plan.job
    }

    fn add_partition(&mut self, side: Side, time_fields: Vec<String>) -> Result<usize> {
        let DiffPlan { partitions, comparer, formats, .. } = &mut self.plan;
        let layout = table_layout(partitions.inputs[side].request.time_style.clone(), time_fields.clone());
        comparer.layouts.push(layout.into());
        formats.push(formats[side as usize].clone());
        self.totals.time_fields.push((side, time_fields));
        partitions.push(partitions[side as usize].clone())
    }

    /// Reads a side's next records, to be [taken](Self::take).
    pub fn load(&mut self, lines: Lines) -> Result<()> {
        let side = lines.side;
        check_size(&self.plan.job.sides[side].input, &lines)?;
        let last = self.totals.time_fields.iter().rposition(|(each, _)| *each == side);
        let partition =
            match lines.more_time_fields(last.map_or(&[], |last| &self.totals.time_fields[last].1)) {
                Some(more) => self.add_partition(side, more)?,
                None => last.map_or(side as usize, |last| last + Side::BOTH.len()),
            };
        let layout = Arc::clone(self.plan.comparer.layouts[partition].get().expect("a table's is known"));
        let batch = self.plan.parse(partition, Block::new(lines.text, lines.first_line, layout));
        if let Some((line, fault)) = &batch.failure {
            return Err(self.plan.partitions[partition].error(Some(*line), fault));
        }
        let range = 0..batch.entries.len();
        if !range.is_empty() && !self.is_share {
            self.presence[side].observe(&self.plan.partitions[partition], &batch.sightings, range.end as u64);
        }
        self.loaded[side] =
            Some(Stretch { batch: Arc::new(batch), range, partition, position: 0, record_bytes: 0 });
        Ok(())
    }

    /// Takes the next of a side's loaded records, and gives the differences that it made certain. After the
    /// proof, if only that is wanted, records are passed over.
    pub fn take(&mut self, side: Side) -> Result<Vec<Evidence>> {
        let loaded = self.loaded[side].as_mut().expect("records have been loaded");
        let nth = loaded.range.next().expect("one of them is left");
        let stretch =
            Stretch { range: nth..nth + 1, position: self.totals.counts.read[side], ..loaded.clone() };
        let [shard] = &self.shard;
        match shard.bytes() {
            _ if self.totals.has_ended[side] => Err(has_ended(side)),
            _ if self.totals.proof.is_some() => Ok(Vec::new()),
            (records, ids) if records + ids > self.plan.budget.for_open() => {
                Err(out_of_memory(&self.plan, &[shard]))
            }
            _ => {
                let (left, right) = side.order(Some(stretch), None);
                Ok(self.play(&Work::Records(Sides::new(left, right))))
            }
        }
    }

    /// Takes the end of a feed. Fails instead if that shows that no record has a field which the job names.
    pub fn end(&mut self, side: Side) -> Result<Vec<Evidence>> {
        let mut has_ended = self.totals.has_ended;
        has_ended[side] = true;
        self.check_fields(has_ended)?;
        let is_over =
            std::mem::replace(&mut self.totals.has_ended[side], true) || self.totals.proof.is_some();
        Ok(if is_over { Vec::new() } else { self.play(&Work::End(side)) })
    }

    /// Ends both feeds, or neither.
    pub fn finish(&mut self) -> Result<Vec<Evidence>> {
        self.check_fields(Sides::new(true, true))?;
        Ok([self.end(Side::Left)?, self.end(Side::Right)?].concat())
    }

    fn play(&mut self, work: &Work) -> Vec<Evidence> {
        let (mut played, finds_all) = (self.shard[0].play(&self.plan, work), self.plan.job.rules.all);
        let mut findings = std::mem::take(&mut played.entered.findings);
        findings.sort_by_key(Finding::order);
        findings.truncate(if finds_all { usize::MAX } else { 1 });
        let proof_step = findings.first().filter(|_| !finds_all).map(|proof| proof.step);
        self.totals.counts.add(work, &mut played, proof_step);
        let found = Vec::from_iter(findings.iter().map(|finding| Evidence::new(&self.plan, finding)));
        match finds_all {
            true => found.iter().for_each(|difference| _ = self.totals.listed.take(difference)),
            false => self.totals.proof = found.first().cloned(),
        }
        found
    }

    /// Forgets all that it has taken, as if for two new feeds. What is loaded stays.
    pub fn restart(&mut self) {
        *self.shard[0] = Shard::new(&self.plan, 0);
        self.totals =
            Totals { time_fields: std::mem::take(&mut self.totals.time_fields), ..Totals::default() };
    }

    fn check_fields(&self, has_ended: Sides<bool>) -> Result<()> {
        let mut unseen = unseen_fields(Sides::from_fn(|side| &self.presence[side]), has_ended);
        let missing = unseen.find(|&(.., is_final)| is_final);
        missing.map_or(Ok(()), |(side, field, _)| Err(self.presence[side].missing(field, true)))
    }

    fn waiting(&self) -> Waiting<'_> {
        Waiting::of(self.shard.iter().map(|shard| &**shard).filter(|_| self.totals.proof.is_none()))
    }

    /// The lines of the records that may yet be in a difference.
    pub fn open_lines(&self) -> Sides<Vec<u64>> {
        let (Waiting { keys, queued, .. }, mut lines) = (self.waiting(), Sides::<Vec<u64>>::default());
        keys.iter().flat_map(SavedKey::records).for_each(|(side, record)| lines[side].push(record.line));
        queued.iter().for_each(|queued| lines[queued.side].push(queued.record.line));
        lines
    }

    fn matched_and_doubts(&self) -> Option<(u64, Doubts)> {
        let ((matched, mut doubts), own) = (self.totals.earlier, self.shard[0].totals()?);
        doubts += own.1;
        Some((matched + own.0, doubts))
    }

    /// The verdict so far.
    pub fn verdict(&self) -> Verdict {
        let Totals { counts, has_ended, listed, proof, .. } = &self.totals;
        let differences = self.plan.job.rules.all.then(|| listed.clone().differences());
        let open = (*has_ended != Sides::new(true, true) && proof.is_none()).then(|| self.shard[0].lag());
        let totals = (counts, self.matched_and_doubts());
        let mut verdict = Verdict::new(&self.plan.job, totals, proof.clone(), differences, open);
        verdict.warnings.extend(doubts(Sides::from_fn(|side| &self.presence[side])));
        verdict
    }

    /// All that it takes to go on from here.
    pub fn snapshot(&self) -> Vec<u8> {
        let totals = Totals {
            earlier: self.matched_and_doubts().unwrap_or_default(),
            shown: Sides::from_fn(|side| self.presence[side].saved()),
            ..self.totals.clone()
        };
        let Waiting { keys, queued, ids } = self.waiting();
        snapshot(&totals, &(keys, queued, ids))
    }

    /// Goes on from the snapshot of a diff with the same job.
    pub fn restore(job: DiffJob, snapshot: &[u8]) -> Result<Self> {
        let (totals, (keys, queued, ids)): (Totals, OwnedRecords<'_>) = open_snapshot(snapshot)?;
        let mut pushed = PushedDiff::new(job)?;
        for (side, time_fields) in &totals.time_fields {
            pushed.add_partition(*side, time_fields.clone())?;
        }
        Side::BOTH
            .into_iter()
            .for_each(|side| pushed.presence[side].restore(&totals.shown[side], &pushed.plan.partitions));
        let PushedDiff { plan, shard, .. } = &mut pushed;
        restore_ends(shard, totals.has_ended);
        let is_sound = keys.into_iter().all(|saved| restore_key(plan, shard, saved))
            && queued.into_iter().all(|saved| restore_queued(plan, shard, saved))
            && close(shard, totals.has_ended);
        ids.iter().for_each(|id| restore_id(plan, shard, id));
        if is_sound { Ok(PushedDiff { totals, ..pushed }) } else { Err(damaged()) }
    }
}
