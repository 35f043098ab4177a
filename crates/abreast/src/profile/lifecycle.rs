//! A profile's part in a [run](crate::runtime::run()): one pass over the inputs, and then the analysis of its samples.

use abreast_core::join::{Cardinality, Rules, Window};
use abreast_core::{Side, Sides, Span};

use super::ProfileJob;
use super::delays;
use super::findings;
use super::findings::Profile;
use super::gather;
use super::gather::{Gatherer, Parsed};
use super::recommend;
use super::stopped;
use super::sweep::Sweep;
use crate::base::error::{Error, Result};
use crate::join::JoinJob;
use crate::join::findings::warnings;
use crate::join::plan::{JoinPlan, side_requests};
use crate::join::prepare::probe::probe;
use crate::runtime::{Conclusion, Ending, Inputs, Job, RunOptions, Start};
use crate::sink::Destination;
use crate::source::{Partition, PartitionFormat, SideRequest, format_notes};
use crate::state::Recovery;

pub(crate) struct ProfilePlan {
    /// The plan of a join that pairs everything within the horizon.
    join: JoinPlan,
    formats: Vec<Option<PartitionFormat>>,
}

impl ProfileJob {
    fn widest_join(&self) -> Result<JoinJob> {
        if self.horizon <= Span::ZERO {
            return Err(Error::settings("--horizon must be longer than 0"));
        }
        let mut join =
            self.join(Rules::new(Window::new(-self.horizon, self.horizon)?, Cardinality::ManyToMany));
        join.hold_pipes = true;
        Ok(join)
    }
}

impl Job for ProfileJob {
    const NAME: &'static str = "profile";

    type Plan = ProfilePlan;
    type Stages<'a> = Sweep<'a, Parsed, Box<Gatherer<'a>>>;
    type Outcome = Profile;
    type ReportDetails = ();

    fn options(&self) -> RunOptions<'_> {
        RunOptions { report: self.report.as_deref(), ..RunOptions::plain(&self.resources) }
    }

    fn check(&self, _: &Destination<'_>) -> Result<Sides<SideRequest>> {
        side_requests(&self.widest_join()?)
    }

    fn plan(&self, inputs: Inputs, _: &Destination<'_>) -> Result<ProfilePlan> {
        let join = JoinPlan::new(&self.widest_join()?, inputs)?;
        let formats = probe(&join)?.formats;
        Ok(ProfilePlan { join, formats })
    }

    fn start<'a>(
        &'a self,
        ProfilePlan { join, formats }: &'a ProfilePlan,
        _: Start<'a>,
    ) -> Result<Self::Stages<'a>> {
        join.budget.progress.start(join.partitions.bytes_to_read(formats));
        let parse = |partition, block| gather::parse(join, partition, block);
        Sweep::new(
            &join.partitions,
            formats.clone(),
            &join.budget,
            u64::MAX,
            parse,
            Box::new(Gatherer::new(join)),
        )
    }

    fn conclude<'a>(
        &'a self,
        sweep: Self::Stages<'a>,
        _: Ending,
        _: Recovery,
    ) -> Result<Conclusion<Profile, ()>> {
        let (gatherer, formats) = sweep.finish();
        let plan = gatherer.plan;
        let check_not_stopped = || if plan.budget.progress.is_stopping() { Err(stopped()) } else { Ok(()) };
        let mut gathered = gatherer.finish()?;
        let delays = delays::measure(&mut gathered, self.horizon, &plan.budget);
        check_not_stopped()?;
        let mut profile = findings::profile(self, plan, &mut gathered, &delays);
        recommend::recommend(self, plan, &gathered, &delays, &mut profile);
        for side in Side::BOTH {
            profile.warnings.extend(warnings::rejected(
                plan,
                &gathered.tally.ledger[side],
                &gathered.rejections,
                side,
            ));
            profile.warnings.extend(warnings::nothing_to_join(&gathered.tally, side));
        }
        profile.warnings.extend(warnings::time_spellings(plan, &formats));
        if profile.recommended.is_some() && plan.partitions.iter().any(Partition::is_consumed_by_reading) {
            profile
                .notes
                .push("The pipes have been read to their ends, so the command needs new ones.".to_owned());
        }
        profile.notes.extend(format_notes(&plan.partitions, &formats));
        check_not_stopped()?;
        Ok(Conclusion { summary: profile.to_json(), outcome: profile, report_details: (), failure: None })
    }
}
