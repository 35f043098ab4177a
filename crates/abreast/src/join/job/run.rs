//! A join from start to finish: sets its stages up, runs them, and sums up.

use std::path::Path;

use abreast_core::Timestamp;

use super::ahead::Ahead;
use super::checkpoint::Totals;
use super::feed::Feed;
use super::outlet::Outlet;
use super::output::Output;
use super::pipeline::JoinPipeline;
use super::plan::{Plan, check_live};
use super::probe::probe;
use super::rejections::Rejections;
use super::shards::Shards;
use super::sink::{Destination, Sink};
use super::stamp::Stamper;
use super::survey::{Floors, Questions, survey};
use super::witness::Witnesses;
use super::{JoinJob, Summary, observer, story, warnings};
use crate::connect::Publisher;
use crate::error::Result;
use crate::flags::Flags;
use crate::input::{Facts, Intake, bytes_to_read};
use crate::live::{Ending, Overseer};
use crate::out_dir::{SUMMARY, check_file, withdraw_summary, write_summary};
use crate::state::{Leftover, Phase, Run, Store};
use crate::{AtEnd, report, scheduler};

pub(crate) fn run(job: &JoinJob, mut destination: Destination<'_>) -> Result<Summary> {
    check_live(job)?;
    let (out, progress) = (destination.directory(), &job.resources.progress);
    let mut output = Output::new(job, &destination)?;
    let publisher = destination.publisher();
    let open = |state| {
        Store::open(
            state,
            Run { command: "join", settings: settings(job, publisher), out, live: &job.live },
            progress,
        )
    };
    let mut overseer = Overseer::new(job.state.as_ref().map(open).transpose()?, progress);
    let plan = Plan { publishes: publisher.is_some(), ..Plan::new(job, overseer.store.as_mut())? };
    report::check_path(job.report.as_deref(), out, &plan.partitions)?;
    job.summary_file.iter().try_for_each(|path| check_file("--summary", path, out, &plan.partitions))?;
    job.live.check_paths([out, job.state.as_ref().map(|state| &*state.directory)], &plan.partitions)?;
    let sink = Sink::new(destination.reborrow(), &overseer, &plan.partitions)?;
    let probed = probe(&plan)?;
    publisher.iter().try_for_each(|publisher| publisher.prepare(&job.kinds()))?;

    let is_next_run = overseer.store.as_ref().is_some_and(|store| store.is_next_run);
    let earlier = overseer.store.as_mut().map(|store| Totals::read(store, &plan)).transpose()?.flatten();
    let mut stampers = vec![Stamper::new(&plan.rules); plan.partitions.len()];
    match &earlier {
        Some((totals, _)) => totals.prepare(&plan, &mut stampers, &mut output, is_next_run),
        None => withdraw_summary(&*overseer.storage(), out)?,
    }
    look_ahead(&plan, &probed.facts, &mut stampers, &mut output)?;

    let parse = |partition, block| plan.parse(partition, block);
    let mut intake =
        Intake::new(&plan.partitions, probed.facts, &plan.budget, &parse).with_streams(progress.signal())?;
    intake.prepare(job.state.is_some(), job.live.follow)?;
    let clock = earlier.as_ref().map_or(Timestamp::START, |(totals, _)| totals.clock);
    let mut pipeline = JoinPipeline {
        plan: &plan,
        feed: Feed::new(&plan, intake, stampers, (&probed.first_times, clock))?,
        ahead: Ahead::new(&plan.budget, clock),
        shards: Shards::new(&plan),
        outlet: Outlet::new(&plan.budget, sink),
        rejections: Rejections::default(),
        output,
        witnesses: Witnesses::default(),
        overseer,
    };
    let is_resumed = earlier.is_some() && !is_next_run;
    if let Some((totals, frames)) = earlier {
        pipeline.restore(totals, frames, is_next_run)?;
    }
    pipeline.overseer.begin(&job.live, out, &plan.partitions)?;
    if pipeline.overseer.saves_first(&job.live, &plan.partitions) {
        pipeline.save(Phase::Running)?;
        pipeline.overseer.commit_first()?;
    }
    scheduler::run(pipeline, &plan.budget, progress.signal())?.finish(job, out, is_resumed)
}

/// The flags that a state holds a later run to.
pub(crate) fn settings(job: &JoinJob, publisher: Option<&dyn Publisher>) -> Flags {
    let mut flags = Flags::of_join(job);
    flags.add("format", job.format.map(|format| format.name()));
    flags.switch("positions", job.positions);
    flags.switch("escape-formulas", job.escape_formulas);
    flags.extend(publisher.into_iter().flat_map(Publisher::flags));
    flags
}

/// Makes a first pass over the files that need one.
fn look_ahead(
    plan: &Plan,
    facts: &[Option<Facts>],
    stampers: &mut [Stamper],
    output: &mut Output,
) -> Result<()> {
    let each = || plan.partitions.iter().zip(facts);
    let is_exact = plan.rules.disorder.is_none();
    let known = Vec::from_iter(
        each().map(|(partition, _)| Floors::of_table(is_exact.then_some(&partition.reading)?)),
    );
    let questions = Vec::from_iter(each().zip(&known).map(|((partition, facts), known)| Questions {
        floors: partition.is_file() && is_exact && known.is_none(),
        field_names: partition.is_file() && output.needs_members_of(facts),
    }));
    let bytes = each()
        .zip(&questions)
        .map(|((partition, facts), asked)| Some(bytes_to_read(partition, facts)? << u8::from(asked.any())));
    plan.budget.progress.start(bytes.sum());
    let floors = survey(plan, facts, &questions, &mut output.columns)?;
    for ((stamper, found), known) in stampers.iter_mut().zip(floors).zip(known) {
        stamper.floors = found.or(known);
    }
    Ok(())
}

impl JoinPipeline<'_> {
    fn finish(mut self, job: &JoinJob, out: Option<&Path>, is_resumed: bool) -> Result<Summary> {
        let ending = if self.has_finished() { Ending::At(self.plan.at_end) } else { Ending::Stopped };
        let (tally, leftover, is_whole) =
            (self.tally(), self.overseer.leftover(), self.feed.clock.now() == Timestamp::END);
        let tell = |key: &Vec<u8>| {
            story::tell(self.plan, key, std::mem::take(&mut self.witnesses), self.feed.reached())
        };
        let story = self.plan.explained.as_ref().filter(|_| ending != Ending::Stopped).map(tell);
        let has_left_records = self.feed.stop.as_ref().is_some_and(|stop| stop.has_left_records);
        let summary = Summary {
            warnings: warnings::warnings(self.plan, &tally, &self.feed, &self.rejections),
            notes: crate::input::unusual(&self.plan.partitions, &self.feed.intake.facts),
            story,
            columns: crate::input::declared_columns(&self.plan.partitions, &self.feed.intake.facts),
            ..Summary::of_tally(job, tally, ending == Ending::Stopped || has_left_records)
        };
        self.close(ending, leftover)?;
        let own_summary = out.filter(|_| leftover != Leftover::Nothing).map(|out| out.join(SUMMARY));
        job.summary_file
            .iter()
            .chain(&own_summary)
            .try_for_each(|path| write_summary(path, &summary.to_json()))?;
        let report = job.report.as_deref().filter(|path| leftover == Leftover::All || !path.exists());
        report::write(report, || {
            let (observers, rejected) =
                (self.shards.take_observers(), std::mem::take(&mut self.rejections.cards));
            let details = observer::details(observers, &self.outlet.troubled_keys, rejected);
            report::of_join(job, &summary, details, is_resumed)
        })?;
        let hopeless =
            warnings::all_rejected(self.plan, &summary.tally, self.feed.passed(), &self.rejections);
        hopeless
            .filter(|_| is_whole && !self.plan.is_share && ending == Ending::At(AtEnd::Expire))
            .map_or(Ok(summary), Err)
    }

    /// Closes the files of rows, and takes the last checkpoint.
    fn close(&mut self, ending: Ending, leftover: Leftover) -> Result<()> {
        // A run that goes on must not be held to columns that it has only guessed.
        let may_wait =
            ending == Ending::Stopped && self.overseer.store.is_some() && self.output.encoding.is_none();
        if leftover == Leftover::All && !may_wait {
            self.output.make_encoder(self.plan, &self.feed.intake)?;
            let (style, encoding) =
                self.style().zip(self.output.encoding.as_ref()).expect("it has just been made");
            let goes_on = self.overseer.store.is_some() && self.feed.clock.now() != Timestamp::END;
            let may_get_columns = goes_on
                && ending == Ending::Stopped
                && style.has_header()
                && !encoding.columns.are_all_fixed();
            self.outlet.resting_sink().expect("it is at rest").finish(encoding, style, !may_get_columns)?;
        } else if leftover == Leftover::All {
            self.outlet.resting_sink().expect("it is at rest").begin()?;
        }
        if self.overseer.has_to_save() {
            self.save(ending.phase())?;
        }
        self.overseer.store.iter_mut().try_for_each(Store::wait)?;
        match ending {
            // It comes after the checkpoint, so a run that resumes drops it.
            Ending::Stopped => self.overseer.log.write(|| self.feed.stop_decision()),
            Ending::At(_) => self.outlet.resting_sink().expect("it is at rest").discard_staged(),
        }
    }
}
