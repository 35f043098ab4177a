//! A diff from start to finish: sets its stages up, runs them, and gives the verdict.

use abreast_core::Sides;
use abreast_core::diff::Reason;

use super::feeds::Feeds;
use super::listing::{Listener, Listing};
use super::overdue::{Script, Timer};
use super::pipeline::DiffPipeline;
use super::plan::Plan;
use super::settings::checked_comparison;
use super::shard::Shard;
use super::shards::Shards;
use super::{DiffJob, Verdict};
use crate::connect::Publisher;
use crate::error::Result;
use crate::flags::Flags;
use crate::input::{Intake, declared_columns, total_bytes, unusual};
use crate::live::{Decision, Ending, Overseer, Reached};
use crate::out_dir::{SUMMARY, write_summary};
use crate::report::{self, DiffDetails};
use crate::state::{Leftover, Phase, Run, Store};
use crate::words::count;
use crate::{AtEnd, scheduler};

pub(super) fn run(job: &DiffJob, mut listener: Listener<'_>) -> Result<Verdict> {
    let (publisher, out, progress) = (listener.publisher(), job.out.as_deref(), &job.resources.progress);
    let (comparison, mut settings) = (checked_comparison(job, publisher.is_some())?, Flags::of_diff(job));
    settings.extend(publisher.into_iter().flat_map(Publisher::flags));
    let open = |state| Store::open(state, Run { command: "diff", settings, out, live: &job.live }, progress);
    let mut overseer = Overseer::new(job.state.as_ref().map(open).transpose()?, progress);
    let plan = &Plan::new(job, comparison, overseer.store.as_mut())?;
    report::check_path(job.report.as_deref(), out, &plan.partitions)?;
    job.live.check_paths([out, job.state.as_ref().map(|state| &*state.directory)], &plan.partitions)?;
    let kinds = Vec::from_iter(Reason::KINDS.iter().map(|kind| kind.name()));
    publisher.iter().try_for_each(|publisher| publisher.prepare(&kinds))?;
    progress.start(total_bytes(&plan.partitions, &plan.facts));
    let parse = |partition, block| plan.parse(partition, block);
    let mut intake = Intake::new(&plan.partitions, plan.facts.clone(), &plan.budget, &parse)
        .with_streams(progress.signal())?;
    intake.prepare(job.state.is_some(), job.live.follow)?;
    let earlier = overseer.store.as_mut().and_then(|store| Some((store.frames.take()?, store.is_next_run)));
    let mut pipeline = DiffPipeline {
        plan,
        feeds: Feeds::new(plan, intake),
        shards: Shards::new(plan),
        listing: Listing::new(plan, listener.reborrow(), &overseer)?,
        overseer,
        timer: job.max_lag.map(Timer::new),
        script: Script::new(plan)?,
        proof: None,
        failure: None,
        earlier_differences: 0,
    };
    let is_resumed = earlier.is_some();
    if let Some((frames, is_next_run)) = earlier {
        pipeline.restore(frames, is_next_run)?;
    }
    pipeline.overseer.begin(&job.live, out, &plan.partitions)?;
    if pipeline.overseer.saves_first(&job.live, &plan.partitions) {
        pipeline.save(Phase::Running)?;
        pipeline.overseer.commit_first()?;
    }
    scheduler::run(pipeline, &plan.budget, progress.signal())?.finish(is_resumed)
}

impl DiffPipeline<'_> {
    fn finish(mut self, is_resumed: bool) -> Result<Verdict> {
        let (job, leftover) = (&self.plan.job, self.overseer.leftover());
        let ending = match (&self.proof, self.feeds.have_ended(), self.feeds.is_finite) {
            (Some(_), ..) | (None, true, true) => Ending::At(AtEnd::Expire),
            (None, true, false) => Ending::At(AtEnd::Keep),
            (None, false, _) => Ending::Stopped,
        };
        if leftover == Leftover::All {
            self.listing.outlet().write_files(|_| String::new())?;
            self.listing.outlet().flush()?;
        }
        if self.overseer.has_to_save() {
            self.save(ending.phase())?;
        }
        self.overseer.store.iter_mut().try_for_each(Store::wait)?;
        // Within what had been read at a proof there is no other, in whatever order a replay reads that.
        let is_replayable = self.proof.is_some() && self.plan.partitions.len() == 2;
        if ending == Ending::Stopped || is_replayable {
            // It comes after the checkpoint, so a run that resumes drops it.
            self.overseer.log.write(|| {
                Decision::StopDiff(Reached { read: self.shards.counts.read, ..self.feeds.reached() })
            })?;
        }

        let (lag, outlet) = (self.shards.lag(), self.listing.outlet());
        let open = (ending == Ending::Stopped
            || (ending == Ending::At(AtEnd::Keep) && lag != Sides::default()))
        .then_some(lag);
        let differences = job.rules.all.then(|| std::mem::take(&mut outlet.listed).differences());
        let mut verdict =
            Verdict::new(job, (&self.shards.counts, self.shards.totals()), self.proof, differences, open);
        verdict.warnings.extend(self.feeds.doubts());
        let out_of_step: usize = self.shards.at_rest().map(Shard::out_of_step).sum();
        verdict.warnings.extend((open.is_some() && out_of_step > 0).then(|| {
            format!(
                "The feeds do differ: they are out of step on {}. Those differences are listed once more records, the end \
                 or --max-lag show what they are.",
                count(out_of_step as u64, "key")
            )
        }));
        verdict.warnings.extend((self.earlier_differences > 0).then(|| {
            format!(
                "This is about this run alone. Earlier runs on the state found {}.",
                count(self.earlier_differences, "difference")
            )
        }));
        verdict.notes = unusual(&self.plan.partitions, &self.feeds.intake.facts);
        verdict.columns = declared_columns(&self.plan.partitions, &self.feeds.intake.facts);
        let details = DiffDetails {
            timeline: self.shards.counts.timeline.unwrap_or_default(),
            cards: std::mem::take(&mut outlet.cards),
        };
        let report = job.report.as_deref().filter(|path| leftover == Leftover::All || !path.exists());
        report::write(report, || report::of_diff(job, &verdict, details, is_resumed))?;
        let out = job.out.as_ref().filter(|_| leftover != Leftover::Nothing);
        out.into_iter().try_for_each(|out| write_summary(&out.join(SUMMARY), &verdict.to_json()))?;
        Ok(verdict)
    }
}
