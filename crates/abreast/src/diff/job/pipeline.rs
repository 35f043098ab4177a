//! Sets the diff's stages up, and decides which of them works next.

use super::feeds::Feeds;
use super::plan::Plan;
use super::shards::{Proof, Shards};
use super::{DiffJob, Evidence, Verdict};
use crate::error::Result;
use crate::input::{Intake, total_bytes, unusual};
use crate::scheduler::{self, Next, Pipeline, Signal, Worker};

pub(super) struct DiffPipeline<'a> {
    pub feeds: Feeds<'a>,
    pub shards: Shards<'a>,
    proof: Option<Proof>,
}

pub(super) fn run(job: &DiffJob) -> Result<Verdict> {
    let plan = Plan::new(job)?;
    plan.budget.progress.start(total_bytes(&plan.partitions, &plan.facts));
    let (signal, parse) = (Signal::default(), |partition, block| plan.parse(partition, block));
    let intake =
        Intake::new(&plan.partitions, plan.facts.clone(), &plan.budget, &parse).with_pipes(&signal)?;
    let pipeline = DiffPipeline { feeds: Feeds::new(&plan, intake), shards: Shards::new(&plan), proof: None };
    let DiffPipeline { feeds, shards, proof } = scheduler::run(pipeline, &plan.budget, &signal)?;
    Ok(Verdict {
        proof: proof.map(|proof| Evidence::new(&plan, &proof)),
        read: shards.read,
        peak_lag: shards.peak_lag,
        warnings: feeds.doubts(),
        notes: unusual(&plan.partitions, &feeds.intake.facts),
    })
}

impl<'a> Pipeline<'a> for DiffPipeline<'a> {
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        self.feeds.intake.poll_pipes();
        while self.proof.is_none() {
            self.proof = self.shards.judge()?;
            if self.proof.is_some() {
                break;
            }
            match self.feeds.deal(self.shards.has_room(), self.shards.idle_lag())? {
                Some(deal) => self.shards.push(deal),
                None if self.feeds.have_ended() && self.shards.idle_lag().is_some() => return Ok(Next::Done),
                None => match self.shards.play(|shard| worker.owns(shard))? {
                    Some(task) => return Ok(Next::Run(task)),
                    None => break,
                },
            }
        }
        if self.proof.is_some() && self.feeds.search_for_fields()? {
            return Ok(Next::Done);
        }
        let task = match self.feeds.read_task() {
            None if self.proof.is_none() => self.shards.play(|_| true)?,
            read => read,
        };
        Ok(task.map_or(Next::Wait(self.feeds.deadline()), Next::Run))
    }
}
