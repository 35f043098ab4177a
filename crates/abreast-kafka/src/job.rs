//! What a join and a diff have in common, as far as Kafka goes.

use std::path::PathBuf;

use abreast::connect::{Placement, Publisher, settings_of_diff, settings_of_join};
use abreast::{
    DiffJob, Error, Input, JoinJob, Kind, Live, Reason, Resources, Sides, State, Summary, Tasks, Verdict,
};

/// A [`JoinJob`] or a [`DiffJob`].
pub trait Job: sealed::Job<Found = Self::Outcome> {
    /// Its [`Summary`] or its [`Verdict`].
    type Outcome: Send;
}

impl Job for JoinJob {
    type Outcome = Summary;
}

impl Job for DiffJob {
    type Outcome = Verdict;
}

pub(crate) use sealed::Parts;

mod sealed {
    use super::*;

    pub struct Parts<'a> {
        pub inputs: Sides<&'a mut Input>,
        pub state: &'a mut Option<State>,
        pub live: &'a mut Live,
        pub resources: &'a mut Resources,
        /// Written once, about all of the job.
        pub summary_file: Option<&'a mut Option<PathBuf>>,
        pub has_report: bool,
        pub has_key: bool,
        /// Whether it has a flag that goes by the wall clock.
        pub has_timer: bool,
        pub stops_at_proof: bool,
    }

    pub trait Job: Clone + Send + Sync {
        type Found;

        /// A kind of row that it always has a topic for.
        fn first_kind() -> &'static str;

        fn parts(&mut self) -> Parts<'_>;

        /// A copy that reports to the same [`Progress`](abreast::Progress), and is stopped by it. Use this in place of
        /// `clone`, which does not promise that.
        fn clone_sharing_progress(&self) -> Self;

        fn publish(&self, publisher: &dyn Publisher) -> Result<Self::Found, Error>;

        fn placement(&self) -> Placement;

        /// Its command, and the flags that bear on its rows.
        fn settings(&self) -> (&'static str, Vec<String>);

        fn outcome_of(&self, tasks: Option<&Tasks>) -> Result<Self::Found, Error>;

        fn warnings(outcome: &mut Self::Found) -> &mut Vec<String>;

        fn to_json(outcome: &Self::Found) -> String;
    }
}

impl sealed::Job for JoinJob {
    type Found = Summary;

    fn first_kind() -> &'static str {
        Kind::Matched.name()
    }

    fn parts(&mut self) -> Parts<'_> {
        Parts {
            inputs: self.sides.as_mut().map(|side| &mut side.input),
            state: &mut self.state,
            live: &mut self.live,
            resources: &mut self.resources,
            summary_file: Some(&mut self.summary_file),
            has_report: self.report.is_some(),
            has_key: true,
            has_timer: self.idle.is_some(),
            stops_at_proof: false,
        }
    }

    fn clone_sharing_progress(&self) -> Self {
        let mut copy = self.clone();
        copy.resources.progress = self.resources.progress.clone();
        copy
    }

    fn publish(&self, publisher: &dyn Publisher) -> Result<Summary, Error> {
        self.run_to_publisher(publisher)
    }

    fn placement(&self) -> Placement {
        Placement::of_join(self)
    }

    fn settings(&self) -> (&'static str, Vec<String>) {
        ("join", settings_of_join(self))
    }

    fn outcome_of(&self, tasks: Option<&Tasks>) -> Result<Summary, Error> {
        Tasks::summary(tasks, self)
    }

    fn warnings(summary: &mut Summary) -> &mut Vec<String> {
        &mut summary.warnings
    }

    fn to_json(summary: &Summary) -> String {
        summary.to_json()
    }
}

impl sealed::Job for DiffJob {
    type Found = Verdict;

    fn first_kind() -> &'static str {
        Reason::KINDS[0].name()
    }

    fn parts(&mut self) -> Parts<'_> {
        let has_key = self.sides.iter().all(|side| !side.key.is_empty());
        Parts {
            inputs: self.sides.as_mut().map(|side| &mut side.input),
            state: &mut self.state,
            live: &mut self.live,
            resources: &mut self.resources,
            summary_file: None,
            has_report: self.report.is_some(),
            has_key,
            has_timer: self.max_lag.is_some(),
            stops_at_proof: !self.rules.all,
        }
    }

    fn clone_sharing_progress(&self) -> Self {
        let mut copy = self.clone();
        copy.resources.progress = self.resources.progress.clone();
        copy
    }

    fn publish(&self, publisher: &dyn Publisher) -> Result<Verdict, Error> {
        self.run_to_publisher(publisher)
    }

    fn placement(&self) -> Placement {
        Placement::of_diff(self)
    }

    fn settings(&self) -> (&'static str, Vec<String>) {
        ("diff", settings_of_diff(self))
    }

    fn outcome_of(&self, tasks: Option<&Tasks>) -> Result<Verdict, Error> {
        Tasks::verdict(tasks, self)
    }

    fn warnings(verdict: &mut Verdict) -> &mut Vec<String> {
        &mut verdict.warnings
    }

    fn to_json(verdict: &Verdict) -> String {
        verdict.to_json()
    }
}
