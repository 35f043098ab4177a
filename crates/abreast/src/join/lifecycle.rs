//! A join's part in a [run](crate::runtime::run()): it checks its settings, sets its stages up, and sums up.

use abreast_core::{Sides, Timestamp};

use super::ahead::Ahead;
use super::checkpoint::SavedJoin;
use super::feed::Feed;
use super::feed::stamp::Stamper;
use super::findings::observer;
use super::findings::observer::JoinDetails;
use super::findings::story;
use super::findings::summary::Summary;
use super::findings::warnings;
use super::findings::witness::Witnesses;
use super::job::JoinJob;
use super::output::outlet::Outlet;
use super::output::rejections::Rejections;
use super::output::write::file_names;
use super::output::{Output, check_format};
use super::pipeline::JoinPipeline;
use super::plan::{JoinPlan, check_live, side_requests};
use super::prepare::probe::{Probed, probe};
use super::prepare::survey::{Floors, Questions, survey};
use super::shards::Shards;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::runtime::{Conclusion, Directive, Ending, Inputs, Job, RunOptions, Start};
use crate::sink::{Destination, RowForm};
use crate::source::{PartitionFormat, ReadStage, SideRequest, declared_columns, format_notes};
use crate::state::{AtEnd, Recovery};

/// A join's plan, with what the start of its inputs has shown.
pub(crate) struct ProbedPlan {
    plan: JoinPlan,
    probed: Probed,
    row_form: Option<RowForm>,
}

impl Job for JoinJob {
    const NAME: &'static str = "join";

    type Plan = ProbedPlan;
    type Stages<'a> = JoinPipeline<'a>;
    type Outcome = Summary;
    type ReportDetails = JoinDetails;

    fn options(&self) -> RunOptions<'_> {
        RunOptions {
            live: &self.live,
            state: self.state.as_ref(),
            resources: &self.resources,
            summary_file: self.summary_file.as_deref(),
            report: self.report.as_deref(),
        }
    }

    fn check(&self, destination: &Destination<'_>) -> Result<Sides<SideRequest>> {
        check_live(self)?;
        check_format(self, destination.row_form())?;
        side_requests(self)
    }

    fn settings(&self) -> Settings {
        self.all_settings()
    }

    fn plan(&self, inputs: Inputs, destination: &Destination<'_>) -> Result<ProbedPlan> {
        let row_form = destination.row_form();
        let plan =
            JoinPlan { publishes: row_form == Some(RowForm::Messages), ..JoinPlan::new(self, inputs)? };
        let probed = probe(&plan)?;
        Ok(ProbedPlan { plan, probed, row_form })
    }

    fn file_names(&self) -> Vec<String> {
        file_names()
    }

    fn row_kinds(&self) -> Vec<&'static str> {
        self.kinds()
    }

    fn start<'a>(&'a self, probed_plan: &'a ProbedPlan, start: Start<'a>) -> Result<JoinPipeline<'a>> {
        let ProbedPlan { plan, probed, row_form } = probed_plan;
        let saved = start.saved.map(|frames| SavedJoin::read(frames, plan, start.recovery)).transpose()?;
        let mut output = Output::new(self, plan, *row_form);
        let mut stampers = vec![Stamper::new(&plan.rules); plan.partitions.len()];
        let mut clock = Timestamp::START;
        if let Some(saved) = &saved {
            saved.prepare(plan, &mut stampers, &mut output);
            clock = saved.clock();
        }
        look_ahead(plan, &probed.formats, &mut stampers, &mut output)?;

        let parse = |partition, block| plan.parse(partition, block);
        let input = ReadStage::new(&plan.partitions, probed.formats.clone(), &plan.budget, parse);
        let mut pipeline = JoinPipeline {
            plan,
            directive: Directive::Run,
            feed: Feed::new(plan, input.for_last_pass(plan.mode)?, stampers, (&probed.first_times, clock))?,
            ahead: Ahead::new(&plan.budget, clock),
            shards: Shards::new(plan),
            outlet: Outlet::new(&plan.budget, start.sink),
            rejections: Rejections::default(),
            output,
            witnesses: Witnesses::default(),
        };
        if let Some(saved) = saved {
            saved.restore(&mut pipeline)?;
        }
        Ok(pipeline)
    }

    fn conclude<'a>(
        &'a self,
        mut pipeline: JoinPipeline<'a>,
        ending: Ending,
        recovery: Recovery,
    ) -> Result<Conclusion<Summary, JoinDetails>> {
        let plan = pipeline.plan;
        let tally = pipeline.tally();
        let feed = &pipeline.feed;
        let is_stopped = ending == Ending::Stopped;
        let has_left_records = feed.stop.as_ref().is_some_and(|stop| stop.has_left_records);
        let explained = plan.explained.as_ref().filter(|_| !is_stopped);
        let summary = Summary {
            warnings: warnings::warnings(plan, &tally, feed, &pipeline.rejections),
            notes: format_notes(&plan.partitions, &feed.input.formats),
            story: explained.map(|key| story::tell(plan, key, pipeline.witnesses, feed.reached())),
            columns: declared_columns(&plan.partitions, &feed.input.formats),
            ..Summary::of_tally(self, tally, is_stopped || has_left_records)
        };
        let has_seen_all = feed.has_seen_all() && ending == Ending::At(AtEnd::Expire);
        let failure = warnings::all_rejected(plan, &summary.tally, feed.passed(), &pipeline.rejections);
        let report_details = observer::details(
            pipeline.shards.take_observers(),
            &pipeline.outlet.troubled_keys,
            pipeline.rejections.cards,
            recovery != Recovery::Fresh && !recovery.has_own_output(),
        );
        let failure = failure.filter(|_| has_seen_all);
        Ok(Conclusion { summary: summary.to_json(), outcome: summary, report_details, failure })
    }
}

/// Makes a first pass over the partitions that need one: for the watermarks of an exact join, or for the columns of
/// the output.
fn look_ahead(
    plan: &JoinPlan,
    formats: &[Option<PartitionFormat>],
    stampers: &mut [Stamper],
    output: &mut Output,
) -> Result<()> {
    let is_exact = plan.rules.disorder.is_none();
    let mut questions = Vec::new();
    let mut total_bytes = Some(0);
    for ((partition, format), stamper) in plan.partitions.iter().zip(formats).zip(&mut *stampers) {
        stamper.floors = if is_exact { Floors::known_without_reading(partition) } else { None };
        let asked = Questions {
            floors: partition.can_preview() && is_exact && stamper.floors.is_none(),
            field_names: partition.can_preview() && output.needs_members_of(format),
        };
        let passes = if asked.any() { 2 } else { 1 };
        let bytes = partition.bytes_to_read(format.as_ref());
        total_bytes = total_bytes.zip(bytes).map(|(total, bytes)| total + passes * bytes);
        questions.push(asked);
    }
    plan.budget.progress.start(total_bytes);
    let surveyed = survey(plan, formats, &questions, &mut output.columns)?;
    for (stamper, floors) in stampers.iter_mut().zip(surveyed) {
        stamper.floors = floors.or(stamper.floors.take());
    }
    Ok(())
}
