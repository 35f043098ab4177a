//! One interface to a join and a diff, so that the rest of the crate is written once for both.

use std::path::PathBuf;

use abreast::connect::{Placement, Publisher, check_join_can_be_divided, settings_of_diff, settings_of_join};
use abreast::{
    DiffJob, Error, Input, JoinJob, Kind, Live, Progress, Resources, Sides, State, Summary, Tasks, Verdict,
};

/// A [`JoinJob`] or a [`DiffJob`].
pub trait Job: sealed::SealedJob<SummaryOrVerdict = Self::Outcome> {
    /// What the job returns: a [`Summary`] for a join, and a [`Verdict`] for a diff.
    type Outcome: Send;
}

impl Job for JoinJob {
    type Outcome = Summary;
}

impl Job for DiffJob {
    type Outcome = Verdict;
}

pub(crate) use sealed::JobParts;

mod sealed {
    use super::*;

    /// The fields that both kinds of job have, and the facts about a job that this crate acts on.
    pub struct JobParts<'a> {
        pub inputs: Sides<&'a mut Input>,
        pub state: &'a mut Option<State>,
        pub live: &'a mut Live,
        pub resources: &'a mut Resources,
        /// The field for `--summary`, which only a join has. A worker writes that file once, about all tasks.
        pub summary_file: Option<&'a mut Option<PathBuf>>,
        pub has_report: bool,
        /// Whether both sides name key fields. A diff may have none.
        pub has_key: bool,
        /// Whether the job has `--idle` or `--max-lag`, whose decisions depend on the wall clock.
        pub uses_wall_clock: bool,
        /// Whether the job is a diff without `--all`, which ends at the first difference.
        pub stops_at_proof: bool,
        /// A kind of row for which the job is sure to have an output topic.
        pub kind_with_a_topic: &'static str,
    }

    pub trait SealedJob: Clone + Send + Sync {
        /// The same type as [`Job::Outcome`], which a supertrait cannot name.
        type SummaryOrVerdict;

        /// The name of the command: `join` or `diff`.
        const COMMAND: &'static str;

        fn parts(&mut self) -> JobParts<'_>;

        fn progress(&self) -> &Progress;

        /// A copy that reports to the same [`Progress`], and is stopped by it. Use this in place of `clone`, which
        /// does not promise that.
        fn clone_sharing_progress(&self) -> Self {
            let mut copy = self.clone();
            copy.parts().resources.progress = self.progress().clone();
            copy
        }

        /// Runs the job, and sends its rows to the publisher.
        fn publish(&self, publisher: &dyn Publisher) -> Result<Self::SummaryOrVerdict, Error>;

        /// Fails if the tasks of a group would not give the job's rows between them.
        fn check_can_be_divided(&self) -> Result<(), Error> {
            Ok(())
        }

        /// An empty record of which partitions the job's keys have been seen in.
        fn placement(&self) -> Placement;

        /// The flags that affect the job's rows, each with its value. All workers of a group must agree on them.
        fn flags_affecting_rows(&self) -> Vec<String>;

        /// The outcome of a whole group, from the checkpoints of its tasks. `tasks` is `None` if no task has one.
        fn outcome_of_tasks(&self, tasks: Option<&Tasks>) -> Result<Self::SummaryOrVerdict, Error>;

        fn warnings_mut(outcome: &mut Self::SummaryOrVerdict) -> &mut Vec<String>;

        fn outcome_to_json(outcome: &Self::SummaryOrVerdict) -> String;
    }
}

impl sealed::SealedJob for JoinJob {
    type SummaryOrVerdict = Summary;

    const COMMAND: &'static str = "join";

    fn parts(&mut self) -> JobParts<'_> {
        JobParts {
            inputs: self.sides.as_mut().map(|side| &mut side.input),
            state: &mut self.state,
            live: &mut self.live,
            resources: &mut self.resources,
            summary_file: Some(&mut self.summary_file),
            has_report: self.report.is_some(),
            has_key: true,
            uses_wall_clock: self.idle.is_some(),
            stops_at_proof: false,
            kind_with_a_topic: Kind::Matched.name(),
        }
    }

    fn progress(&self) -> &Progress {
        &self.resources.progress
    }

    fn publish(&self, publisher: &dyn Publisher) -> Result<Summary, Error> {
        self.run_to_publisher(publisher)
    }

    fn check_can_be_divided(&self) -> Result<(), Error> {
        check_join_can_be_divided(self, "--group")
    }

    fn placement(&self) -> Placement {
        Placement::of_join(self)
    }

    fn flags_affecting_rows(&self) -> Vec<String> {
        settings_of_join(self)
    }

    fn outcome_of_tasks(&self, tasks: Option<&Tasks>) -> Result<Summary, Error> {
        Tasks::summary(tasks, self)
    }

    fn warnings_mut(summary: &mut Summary) -> &mut Vec<String> {
        &mut summary.warnings
    }

    fn outcome_to_json(summary: &Summary) -> String {
        summary.to_json()
    }
}

impl sealed::SealedJob for DiffJob {
    type SummaryOrVerdict = Verdict;

    const COMMAND: &'static str = "diff";

    fn parts(&mut self) -> JobParts<'_> {
        let has_key = self.sides.iter().all(|side| !side.key.is_empty());
        let kind_with_a_topic = self.kinds()[0].name();
        JobParts {
            inputs: self.sides.as_mut().map(|side| &mut side.input),
            state: &mut self.state,
            live: &mut self.live,
            resources: &mut self.resources,
            summary_file: None,
            has_report: self.report.is_some(),
            has_key,
            kind_with_a_topic,
            uses_wall_clock: self.max_lag.is_some(),
            stops_at_proof: !self.rules.all,
        }
    }

    fn progress(&self) -> &Progress {
        &self.resources.progress
    }

    fn publish(&self, publisher: &dyn Publisher) -> Result<Verdict, Error> {
        self.run_to_publisher(publisher)
    }

    fn placement(&self) -> Placement {
        Placement::of_diff(self)
    }

    fn flags_affecting_rows(&self) -> Vec<String> {
        settings_of_diff(self)
    }

    fn outcome_of_tasks(&self, tasks: Option<&Tasks>) -> Result<Verdict, Error> {
        Tasks::verdict(tasks, self)
    }

    fn warnings_mut(verdict: &mut Verdict) -> &mut Vec<String> {
        &mut verdict.warnings
    }

    fn outcome_to_json(verdict: &Verdict) -> String {
        verdict.to_json()
    }
}
