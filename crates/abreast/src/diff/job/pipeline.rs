//! Sets the diff's stages up, and decides which of them works next.

use super::feeds::Feeds;
use super::listing::{Listener, Listing, write_summary};
use super::plan::Plan;
use super::shard::Finding;
use super::shards::Shards;
use super::{DiffJob, Evidence, Verdict};
use crate::error::{Error, Result};
use crate::input::{Intake, total_bytes, unusual};
use crate::out_dir::withdraw_summary;
use crate::report::{self, DiffDetails};
use crate::scheduler::{self, Next, Pipeline, Signal, Task, Worker};

pub(super) struct DiffPipeline<'a> {
    plan: &'a Plan,
    pub feeds: Feeds<'a>,
    pub shards: Shards<'a>,
    pub listing: Listing<'a>,
    proof: Option<Finding>,
    /// It waits until the differences before it have been listed.
    failure: Option<Error>,
}

pub(super) fn run(job: &DiffJob, mut listener: Listener<'_>) -> Result<Verdict> {
    let plan = &Plan::new(job)?;
    report::check_path(job.report.as_deref(), job.out.as_deref(), &plan.partitions)?;
    let listing = Listing::new(plan, listener.reborrow())?;
    withdraw_summary(job.out.as_deref())?;
    plan.budget.progress.start(total_bytes(&plan.partitions, &plan.facts));
    let (signal, parse) = (Signal::default(), |partition, block| plan.parse(partition, block));
    let intake =
        Intake::new(&plan.partitions, plan.facts.clone(), &plan.budget, &parse).with_pipes(&signal)?;
    let (feeds, shards) = (Feeds::new(plan, intake), Shards::new(plan));
    let pipeline = DiffPipeline { plan, feeds, shards, listing, proof: None, failure: None };
    let DiffPipeline { feeds, shards, listing, proof, .. } = scheduler::run(pipeline, &plan.budget, &signal)?;

    let proof = proof.map(|proof| Evidence::new(plan, &proof.difference));
    let (differences, cards) = job.rules.all.then(|| listing.finish()).transpose()?.unzip();
    let mut verdict = Verdict::new(job, &shards, proof, differences);
    verdict.warnings.extend(feeds.doubts());
    verdict.notes = unusual(&plan.partitions, &feeds.intake.facts);
    let details = DiffDetails {
        timeline: shards.counts.timeline.unwrap_or_default(),
        cards: cards.unwrap_or_default(),
    };
    report::write(job.report.as_deref(), || report::of_diff(job, &verdict, details))?;
    job.out.iter().try_for_each(|directory| write_summary(directory, &verdict.to_json()))?;
    Ok(verdict)
}

impl<'a> Pipeline<'a> for DiffPipeline<'a> {
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        self.feeds.intake.poll_pipes();
        if let Some(task) = self.compare(worker)? {
            return Ok(Next::Run(task));
        }
        if self.failure.is_some() {
            return self.failure.take_if(|_| self.listing.is_idle()).map_or(Ok(Next::Wait(None)), Err);
        }
        let is_done = match self.proof {
            Some(_) => self.feeds.search_for_fields()?,
            None => self.feeds.have_ended() && self.shards.idle_lag().is_some() && self.listing.is_idle(),
        };
        if is_done {
            return Ok(Next::Done);
        }
        let task = match self.feeds.read_task() {
            None if self.proof.is_none() => self.shards.play(|_| true)?,
            read => read,
        };
        Ok(task.map_or(Next::Wait(self.feeds.deadline()), Next::Run))
    }
}

impl<'a> DiffPipeline<'a> {
    /// Judges and deals rounds until there is a task for the stages after parsing, or nothing to do.
    fn compare(&mut self, worker: Worker) -> Result<Option<Task<'a, Self>>> {
        while self.proof.is_none() && self.failure.is_none() {
            match self.shards.judge() {
                Some(Err(failure)) => self.failure = Some(failure),
                Some(Ok(findings)) if self.plan.job.rules.all => self.listing.push(findings),
                Some(Ok(findings)) => self.proof = findings.into_iter().next(),
                None => match self
                    .feeds
                    .deal(self.shards.has_room() && self.listing.has_room(), self.shards.idle_lag())?
                {
                    Some(deal) => self.shards.push(deal),
                    None => {
                        return self.listing.task().map_or_else(
                            || self.shards.play(|shard| worker.owns(shard)),
                            |task| Ok(Some(task)),
                        );
                    }
                },
            }
        }
        Ok(self.listing.task())
    }
}
